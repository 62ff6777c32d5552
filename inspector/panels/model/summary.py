"""The summary of a model, and of what an edit changed."""

from collections.abc import Sequence
from pathlib import PurePath

from inspector.analysis.caches import folded
from inspector.analysis.summary import Summary, Value
from inspector.base.files import PathLike
from inspector.base.text import cut, plural, short_bytes, short_count
from inspector.edit.result import Caution, EditResult
from inspector.panels.figures import figure_words
from inspector.panels.parts import (
    Action,
    Bar,
    Column,
    Fields,
    Heading,
    Line,
    Notice,
    Panel,
    Part,
    Span,
    Table,
    Words,
)

_CHARTED_OPS = 12
_LISTED_WARNINGS = 3
_TEXT_LENGTH = 200


def summary_panel(summary: Summary) -> Panel:
    parts: list[Part] = [*_warnings(summary), Fields(tuple(_facts(summary))), *_signature(summary)]
    if summary.ops:
        parts += [Heading("Operators"), *_operators(summary.ops)]
    if summary.metadata:
        rows = tuple((key, _excerpt(value)) for key, value in summary.metadata.items())
        parts += [Heading("Metadata"), Fields(rows)]
    return Panel(PurePath(summary.name).name, tuple(parts))


def edit_panel(result: EditResult) -> Panel:
    lines = _change_lines(result.changes) or [Line(Span("Nothing changed.", "muted"))]
    return Panel("Changes", tuple(lines))


def written_panel(path: PathLike, summary: Summary, changes: Sequence[str] = ()) -> Panel:
    """For a model whose size and signature the user has yet to see."""
    size = f"{plural(summary.nodes, 'node')}, {short_bytes(summary.weight_bytes)} of weights"
    parts = (*_change_lines(changes), Line(Span(size, "muted")), *_signature(summary))
    return Panel(f"Wrote {path}", parts)


def _warnings(summary: Summary) -> list[Notice]:
    notices = [Notice(warning) for warning in summary.warnings[:_LISTED_WARNINGS]]
    if (more := len(summary.warnings) - _LISTED_WARNINGS) > 0:
        notices.append(Notice(f"{plural(more, 'more data file')} cannot be read."))
    return notices


def _facts(summary: Summary) -> list[tuple[str, Words]]:
    inner = f"  and {summary.inner_nodes:,} in bodies and functions" if summary.inner_nodes else ""
    rounded = f"  {short_count(summary.parameters)}" if summary.parameters >= 10_000 else ""
    rows: list[tuple[str, Words]] = [
        ("nodes", figure_words(f"{summary.nodes:,}", inner)),
        ("parameters", figure_words(f"{summary.parameters:,}", rounded)),
        ("weights", figure_words(short_bytes(summary.weight_bytes), _by_dtype(summary))),
    ]
    if summary.packed_parameters:
        packed = f"  of which {summary.packed_parameters:,} are stored in blocks of a few bits"
        rows.insert(2, ("unpacked", figure_words(f"{summary.unpacked_parameters:,}", packed)))
    if summary.constant_elements:
        rows.append(
            ("constants", figure_words(f"{summary.constant_elements:,}", "  elements in nodes"))
        )
    if summary.functions:
        rows.append(("functions", figure_words(f"{summary.functions:,}")))
    opsets = ", ".join(f"{domain or 'ai.onnx'} {n}" for domain, n in summary.opsets.items())
    rows.append(("opsets", (opsets, Span(f"  IR {summary.ir_version}", "muted"))))
    texts = (("producer", summary.producer), ("about", summary.doc_string))
    return rows + [(label, _excerpt(text)) for label, text in texts if text]


def _by_dtype(summary: Summary) -> str:
    sizes = summary.bytes_by_dtype
    if len(sizes) == 1:
        return f"  {next(iter(sizes))}"
    return "  " + ", ".join(f"{dtype} {short_bytes(size)}" for dtype, size in sizes.items())


def _excerpt(text: str) -> str:
    return cut(" ".join(text[: 4 * _TEXT_LENGTH].split()), _TEXT_LENGTH)


def _signature(summary: Summary) -> list[Part]:
    return [
        Heading("Inputs"),
        _values(summary.inputs),
        Heading("Outputs"),
        _values(summary.outputs),
    ]


def _values(values: tuple[Value, ...]) -> Part:
    if not values:
        return Line(Span("none", "muted"))
    types = {value.name: value._type for value in values}
    rows = []
    for title, names in folded({name: known.shape for name, known in types.items()}).items():
        action = Action("search", title) if names[1:] else Action("select", title)
        count = Span(f" ×{len(names)}" if len(names) > 1 else "", "muted")
        # Exporters spell one sum of sizes in several ways.
        forms = {tuple(d for d in types[n].shape or () if isinstance(d, int)) for n in names}
        more = Span(" and others" if len(forms) > 1 else "", "muted")
        rows.append(
            ((Span(title, "name", action), count), (Span(str(types[names[0]]), "type"), more))
        )
    return Table((Column(shrinks=True), Column(drops=True)), tuple(rows))


def _operators(ops: dict[str, int]) -> list[Part]:
    counts = list(ops.items())
    rows = tuple(
        (operator_link(op), Span(f"{count:,}", "number"), Bar(count / counts[0][1]))
        for op, count in counts[:_CHARTED_OPS]
    )
    table = Table((Column(), Column(align="right"), Column()), rows)
    return [table, operator_line(rest)] if (rest := counts[_CHARTED_OPS:]) else [table]


def operator_link(op: str) -> Span:
    return Span(op, "op", Action("search", f"op:{op}"))


def operator_line(counts: Sequence[tuple[str, int]]) -> Line:
    words = [
        span
        for op, count in counts
        for span in (Span(", ", "muted"), operator_link(op), Span(f" {count:,}", "number"))
    ]
    return Line(tuple(words[1:]))


def _change_lines(changes: Sequence[str]) -> list[Part]:
    return [Notice(text) if isinstance(text, Caution) else Line(text) for text in changes]
