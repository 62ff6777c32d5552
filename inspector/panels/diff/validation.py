"""The report of `validate`: a Compare line and the figures of `max_diff` for each output."""

from inspector.diff.results import OutputPair
from inspector.graph.value_type import shape_text
from inspector.panels.diff.pair import max_diff_table
from inspector.panels.diff.verdict import reason_parts, verdict_line
from inspector.panels.parts import Heading, Line, Notice, Panel, Part, Span
from inspector.tasks.validate import Validation


def validation_panel(validation: Validation) -> Panel:
    samples = f", over {validation.samples:,} samples" if validation.samples > 1 else ""
    parts: list[Part] = [Line(Span(f"Judged by {validation.criterion}{samples}.", "muted"), 2)]
    parts += reason_parts(validation)
    for index, pair in enumerate(validation.outputs):
        parts += _output(index, pair)
    remarks = [
        *(Notice(text, "muted") for text in validation.notes),
        *(Notice(text) for text in validation.warnings),
    ]
    if remarks:
        parts += [Line(), *remarks]
    return Panel(verdict_line(validation), tuple(parts))


def _output(index: int, pair: OutputPair) -> list[Part]:
    # Scripts look for this line, so it holds nothing else.
    compare = Span(f"Compare {index} {pair.match}", "good" if pair.match else "error")
    kind = Span(f"  {pair.reference_dtype}{shape_text(pair.reference_shape)}", "type")
    return [Heading(compare), Line((Span(pair.reference, "name"), kind)), max_diff_table(pair)]
