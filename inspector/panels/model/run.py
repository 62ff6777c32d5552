"""What a run computed."""

from inspector.analysis.caches import folded
from inspector.base.text import plural
from inspector.diff.measures.meter import as_table
from inspector.helpers import string_type
from inspector.panels.figures import measure_text
from inspector.panels.model.attributes import attribute_text
from inspector.panels.model.detail import stats_words
from inspector.panels.parts import (
    Column,
    Fields,
    Heading,
    Line,
    Panel,
    Part,
    Span,
    Table,
    Words,
    spans,
)
from inspector.tasks.run import SHOWN_SAMPLES, Computed, Outcome, Run

_SPELLED_OUT = 8


def run_panel(run: Run) -> Panel:
    parts: list[Part] = []
    for sample in run.samples[:SHOWN_SAMPLES]:
        if len(run.samples) > 1:
            parts.append(Heading(sample.label))
        parts.append(_table(sample))
        if sample.text is not None:
            # Apart, since a tokenizer may drop the space before the first new word.
            texts = (("prompt", sample.prompt), ("decoded", sample.text))
            parts.append(Fields(tuple((k, f"“{text}”") for k, text in texts if text is not None)))
    if (hidden := len(run.samples) - SHOWN_SAMPLES) > 0:
        parts += [Line(), Line(Span(f"and {plural(hidden, 'more sample')}", "muted"))]
    figures = [
        Line((Span(name, "name"), f"  {title} ", Span(measure_text(title, figure), "number")))
        for name, measures in run.measures.items()
        for title, figure in measures.items()
    ]
    return Panel(run.model, (*parts, *([Line()] if figures else []), *figures))


def _table(sample: Outcome) -> Table:
    items = {item.name: item for item in sample.computed}
    rows = []
    for title, names in folded({name: item.type.shape for name, item in items.items()}).items():
        first = items[names[0]]
        gist = Span(plural(len(names), "tensor"), "muted") if names[1:] else _gist(first)
        best = (
            ()
            if first.best is None
            else (Span("  best ", "muted"), Span(str(first.best), "strong"))
        )
        rows.append((Span(title, "name"), Span(str(first.type), "type"), (*spans(gist), *best)))
    return Table((Column(shrinks=True), Column(), Column()), tuple(rows))


def _gist(item: Computed) -> Words:
    if 0 < getattr(value := as_table(item.value), "size", 0) <= _SPELLED_OUT:
        return Span(attribute_text("", value.ravel().tolist()), "number")
    if item.stats is not None:
        return stats_words(item.stats)
    return Span(string_type(item.value, with_shape=True, ignore=True, limit=4), "muted")
