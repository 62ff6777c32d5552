"""Run the benchmarks and print one Markdown table. Exits 1 if a target is missed."""

import argparse
import compileall
import importlib
import os
import platform
import sys
import traceback
from pathlib import Path

from inspector.base.text import short_bytes
from tests.benchmarks.harness import Result, Unit

_HEADER = ("benchmark", "work", "ours", "beside", "ratio", "target", "verdict")
_VERDICTS = {True: "met", False: "MISSED", None: ""}


def main() -> int:
    known = sorted(p.stem.removeprefix("bench_") for p in Path(__file__).parent.glob("bench_*.py"))
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of: {', '.join(known)}")
    names = parser.parse_args().names or known
    if unknown := [name for name in names if name not in known]:
        parser.error(f"no benchmark {unknown[0]!r}. Choose from: {', '.join(known)}")

    # pip compiles what it installs, but not an editable checkout.
    compileall.compile_dir(Path(__file__).parents[2] / "inspector", quiet=1)
    rows = [row for name in names for row in _run(name)]
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print(_table(rows))
    return int(any(row[-1] in ("MISSED", "FAILED") for row in rows))


def _run(name: str) -> list[tuple[str, ...]]:
    """A benchmark that fails gets a row that says so, and the others still run."""
    rows = []
    try:
        for result in importlib.import_module(f"tests.benchmarks.bench_{name}").benchmark():
            rows.append((name, *_cells(result)))
            print("  ".join(rows[-1]), file=sys.stderr)
    except Exception as error:
        traceback.print_exc()
        rows.append((name, type(error).__name__, "", "", "", "", "FAILED"))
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


def _table(rows: list[tuple[str, ...]]) -> str:
    widths = [max(map(len, column)) for column in zip(_HEADER, *rows, strict=True)]
    rule = tuple("-" * width for width in widths)
    return "\n".join(
        f"| {' | '.join(map(str.ljust, row, widths))} |" for row in (_HEADER, rule, *rows)
    )


if __name__ == "__main__":
    sys.exit(main())
