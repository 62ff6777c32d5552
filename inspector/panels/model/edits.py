"""What an edit changed, and the model that was written."""

from collections.abc import Sequence

from inspector.analysis.summary import Summary, Value
from inspector.base.files import PathLike
from inspector.base.text import plural, short_bytes
from inspector.edit.result import Caution, EditResult
from inspector.panels.parts import Fields, Heading, Line, Notice, Panel, Part, Span


def edit_panel(result: EditResult) -> Panel:
    lines = _change_lines(result.changes) or [Line(Span("Nothing changed.", "muted"))]
    return Panel("Changes", tuple(lines))


def written_panel(path: PathLike, summary: Summary, changes: Sequence[str] = ()) -> Panel:
    """For a model whose size and signature the user has yet to see."""
    size = f"{plural(summary.nodes, 'node')}, {short_bytes(summary.weight_bytes)} of weights"
    parts = (
        *_change_lines(changes),
        Line(Span(size, "muted")),
        Heading("Inputs"),
        _signature(summary.inputs),
        Heading("Outputs"),
        _signature(summary.outputs),
    )
    return Panel(f"Wrote {path}", parts)


def _change_lines(changes: Sequence[str]) -> list[Part]:
    return [Notice(text) if isinstance(text, Caution) else Line(text) for text in changes]


def _signature(values: Sequence[Value]) -> Part:
    rows = tuple((value.name, Span(str(value._type), "type")) for value in values)
    return Fields(rows) if rows else Line(Span("none", "muted"))
