"""One pair of tensors: reference and candidate side by side, and how far apart they are."""

import math
from dataclasses import asdict

from inspector.diff.results import Comparison, OutputPair, Pair
from inspector.graph.model import Model
from inspector.graph.value_type import shape_text
from inspector.panels.figures import error_span, measure_text, measure_title
from inspector.panels.model.attributes import attributes_text
from inspector.panels.parts import (
    Action,
    Column,
    Fields,
    Heading,
    Line,
    Panel,
    Part,
    SideBySide,
    Span,
    Table,
    Words,
)

_MEANINGS = {
    "abs": "largest difference",
    "rel": "largest relative difference",
    "sum": "of all differences",
    "n": "elements",
    "dnan": "NaNs on one side only",
}


def pair_panel(comparison: Comparison, pair: Pair) -> Panel:
    reference = _side(comparison._reference_model, pair.reference, "select")
    candidate = _side(comparison._candidate_model, pair.candidate, "select-candidate")
    reference.insert(1, ("type", _type(pair.reference_dtype, pair.reference_shape)))
    candidate.insert(1, ("type", _type(pair.candidate_dtype, pair.candidate_shape)))
    sides = (
        Panel("Reference", (Fields(tuple(reference)),)),
        Panel("Candidate", (Fields(tuple(candidate)),)),
    )
    parts: list[Part] = [SideBySide(sides), Heading("max_diff"), max_diff_table(pair)]
    for index, culprit in enumerate(comparison.culprits):
        if (culprit.reference, culprit.candidate) == (pair.reference, pair.candidate):
            link = Span(f"Culprit {index + 1}", "warning", Action("culprit", str(index)))
            parts += [Heading(link), Line(culprit.cause)]
    how = f"paired by {pair.paired_by}" + (", in another layout" if pair.axes else "")
    return Panel(("Pair  ", Span(how, "muted")), tuple(parts))


def max_diff_fields(pair: Pair) -> Fields:
    return Fields(tuple((key, figure) for key, figure, _ in _figures(pair)))


def max_diff_table(pair: Pair) -> Table:
    """The same, with what each figure means."""
    rows = ((Span(key, "muted"), n, Span(text, "muted")) for key, n, text in _figures(pair))
    return Table((Column(), Column(), Column()), tuple(rows))


def _figures(pair: Pair) -> list[tuple[str, Span, str]]:
    figures = asdict(pair)
    rows: list[tuple[str, Span, str]] = [
        (key, _figure(key, figures[key]), meaning) for key, meaning in _MEANINGS.items()
    ]
    rows.append(("error", error_span(pair.error), "relative L2 distance"))
    if pair.created is not None:
        rows.append(("created", error_span(pair.created), "the same, from equal inputs"))
    for name, figure in pair.measures.items() if isinstance(pair, OutputPair) else ():
        rows.append((measure_title(name), Span(measure_text(name, figure), "number"), ""))
    return rows


def _figure(key: str, value: float) -> Span:
    if key in ("n", "dnan") and math.isfinite(value):
        return Span(f"{value:,.0f}", "error" if key == "dnan" and value else "number")
    return Span(f"{value:.6g}", "number")


def _type(dtype: str, shape: tuple[int, ...] | None) -> Span:
    return Span(dtype + ("" if shape is None else shape_text(shape)), "type")


def _side(model: Model | None, name: str, command: str) -> list[tuple[str, Words]]:
    if model is None:
        return [("tensor", Span(name, "name"))]
    rows: list[tuple[str, Words]] = [("tensor", Span(name, "name", Action(command, name)))]
    node = model.tensor(name).producer
    if node is not None:
        rows.append(("op", (Span(node.op, "op"), Span(f" {attributes_text(node)}", "muted"))))
        rows.append(("node", Span(node.label, "name", Action(command, node.id))))
    return rows
