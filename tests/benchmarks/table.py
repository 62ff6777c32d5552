"""The results of a benchmark as rows of a Markdown table."""

import importlib
import sys
import time
import traceback

from inspector.base.text import short_bytes
from tests.benchmarks.harness import Result, Unit

_HEADER = ("benchmark", "work", "ours", "beside", "ratio", "target", "verdict")
_VERDICTS = {True: "met", False: "MISSED", None: ""}


def rows_of(name: str) -> list[tuple[str, ...]]:
    """A benchmark that fails gets a row that says so, and the others still run."""
    rows, start = [], time.perf_counter()
    try:
        for result in importlib.import_module(f"tests.benchmarks.bench_{name}").benchmark():
            rows.append((name, *_cells(result)))
            print("  ".join(rows[-1]), file=sys.stderr)
    except Exception as error:
        traceback.print_exc()
        rows.append((name, type(error).__name__, "", "", "", "", "FAILED"))
    print(f"{name} took {time.perf_counter() - start:.0f} s", file=sys.stderr)
    return rows


def _cells(result: Result) -> tuple[str, ...]:
    alone = result.peer is None
    target = ""
    for sign, bound in (("≥", result.at_least), ("≤", result.at_most)):
        if bound is not None:
            target = f"{sign} {_amount(bound, result.unit) if alone else bound}"
    return (
        result.work,
        _amount(result.ours, result.unit),
        "" if alone else f"{_amount(result.peer, result.unit)} {result.peer_name}".strip(),
        "" if alone else f"{result.figure:.3g}",
        target,
        _VERDICTS[result.met],
    )


def _amount(value: float, unit: Unit) -> str:
    match unit:
        case "s":
            return f"{value:.2f} s" if value >= 0.1 else f"{value * 1000:.3g} ms"
        case "bytes":
            return short_bytes(value)
        case "share":
            return f"{value:.1%}"
        case "count":
            return f"{value:,.0f}"
        case "number":
            return f"{value:.4g}"


def table(rows: list[tuple[str, ...]]) -> str:
    widths = [max(map(len, column)) for column in zip(_HEADER, *rows, strict=True)]
    rule = tuple("-" * width for width in widths)
    return "\n".join(
        f"| {' | '.join(map(str.ljust, row, widths))} |" for row in (_HEADER, rule, *rows)
    )
