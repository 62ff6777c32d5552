"""What a run computed."""

from inspector.base.text import plural
from inspector.helpers import string_type
from inspector.panels.model.attributes import attribute_text
from inspector.panels.model.detail import stats_words
from inspector.panels.parts import Column, Heading, Line, Panel, Part, Span, Table, Words
from inspector.tasks.run import Computed, Run

_SAMPLES = 8
_SPELLED_OUT = 8


def run_panel(run: Run) -> Panel:
    parts: list[Part] = []
    for label, sample in zip(run.labels[:_SAMPLES], run.samples, strict=False):
        if len(run.samples) > 1:
            parts.append(Heading(label))
        rows = tuple((Span(c.name, "name"), Span(str(c.type), "type"), _gist(c)) for c in sample)
        parts.append(Table((Column(shrinks=True), Column(), Column()), rows))
    if (hidden := len(run.samples) - _SAMPLES) > 0:
        parts += [Line(), Line(Span(f"and {plural(hidden, 'more sample')}: see --json", "muted"))]
    return Panel(run.model, tuple(parts))


def _gist(item: Computed) -> Words:
    if 0 < getattr(item.value, "size", 0) <= _SPELLED_OUT:
        return Span(attribute_text("", item.value.ravel().tolist()), "number")
    if item.stats is not None:
        return stats_words(item.stats)
    return Span(string_type(item.value, with_shape=True, ignore=True, limit=4), "muted")
