"""The table of layers."""

from collections.abc import Sequence

from inspector.analysis.cost.results import LayerFigures
from inspector.base.terms import option
from inspector.base.text import plural, share_text
from inspector.panels.figures import error_span
from inspector.panels.parts import Action, Column, Line, Part, Span, Table, Tone, Words

_MUCH_CLIPPED = 0.01


def layer_parts(layers: Sequence[LayerFigures], select: str = "select") -> list[Part]:
    """`select` is the command that a click on a name sends."""
    if not layers:
        return [Line("No node multiplies with a weight, or looks one up.")]
    products = [layer for layer in layers if layer.kernel and "Gather" not in layer.op]
    integer = sum(bool(layer.in_integers) for layer in products)
    parts: list[Part] = [
        Line(f"{integer:,} of {plural(len(products), 'product')} run in integers.")
    ]
    has_clipped = any(layer.clipped is not None for layer in layers)
    columns = [Column(shrinks=True), *map(Column, ("weight", "scales", "kernel", "in"))]
    rows = [_cells(layer, select) for layer in layers]
    for name, cell in (("clipped", _clipped), ("error", error_span)):
        figures = [getattr(layer, name) for layer in layers]
        if any(figure is not None for figure in figures):
            columns.append(Column(name, "right"))
            rows = [(*row, cell(figure)) for row, figure in zip(rows, figures, strict=True)]
    parts.append(Table(tuple(columns), tuple(rows)))
    if not has_clipped and any(str(layer.kernel).startswith("Q") for layer in layers):
        parts.append(Line(Span(f"With {option('inputs')}, what is clipped is counted.", "muted")))
    return parts


def _cells(layer: LayerFigures, select: str) -> tuple[Words, ...]:
    arithmetic = Span("floats", "warning" if layer.granularity else "muted")
    if layer.in_integers or layer.kernel is None or "Gather" in layer.op:
        arithmetic = Span("integers" if layer.in_integers else "", "good")
    return (
        Span(layer.name, "name", Action(select, layer.id)),
        Span(layer.type, "type"),
        layer.granularity or Span("·", "muted"),
        Span(layer.kernel or "–", "op"),
        arithmetic,
    )


def _clipped(share: float | None) -> Span:
    if not share:
        return Span("–" if share is None else "0", "muted")
    tone: Tone = "warning" if share >= _MUCH_CLIPPED else "number"
    return Span(share_text(share, 2) if share >= 1e-4 else "<0.01%", tone)
