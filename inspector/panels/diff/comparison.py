"""The report of a comparison: the verdict and what is to blame, in one screenful."""

import textwrap
from collections.abc import Sequence
from dataclasses import replace

from inspector.base.terms import option
from inspector.base.text import plural, share_text, visible
from inspector.diff.results import Amplifier, Comparison
from inspector.panels.diff.changes import changes_heading, static_changes_table
from inspector.panels.diff.culprit import culprit_entries
from inspector.panels.diff.files import file_parts
from inspector.panels.diff.groups import group_parts
from inspector.panels.diff.outputs import output_parts
from inspector.panels.diff.samples import on_generated, sample_parts
from inspector.panels.diff.verdict import reason_parts, verdict_line
from inspector.panels.figures import error_span
from inspector.panels.parts import (
    Action,
    Column,
    Fields,
    Heading,
    Line,
    Notice,
    Panel,
    Part,
    SideBySide,
    Span,
    Table,
    Words,
    spans,
)

# The report fits this many lines on a terminal this narrow.
_LINES, _WIDTH = 40, 80
# Culprits. More than a few are worth listing only if precision does not explain them.
_FEWEST, _MOST = 5, 9
_AMPLIFIERS = 3
_REMARK_LENGTH = 300


def comparison_panel(comparison: Comparison, *, on_command_line: bool = False) -> Panel:
    """The command line has flags to point to, and prints warnings apart, in the room left."""
    whole, comparison = comparison, comparison.in_file()
    head = [*_basis(comparison), *reason_parts(comparison), *output_parts(comparison.outputs)]
    head += [*sample_parts(comparison), *file_parts(comparison)]
    notes = _notes(comparison.notes)
    # Any of them may be the one that matters, so culprits give way instead.
    warned: list[Part] = [Notice(_cut(text), "warning") for text in comparison.warnings]
    if comparison.failure is not None:
        warned.insert(0, Notice(comparison.failure, "error"))
    foot = [*_coverage(comparison), *notes]
    title = verdict_line(comparison)
    room = _LINES - _height([Line(title), *head, Line(), *foot, *warned])
    groups = group_parts(comparison.groups)
    room -= _height(groups)
    amplifiers = _amplifiers(comparison.amplifiers)
    if comparison.culprits and _height(amplifiers) > room - 10:
        amplifiers = []
    room -= _height(amplifiers)
    faulty = dict.fromkeys(
        c.file for c in whole.culprits[len(comparison.culprits) :] if c.kind == "fault"
    )
    body = [
        *_culprits(comparison, room, on_command_line),
        *(part for file in faulty for part in _culprits(whole.in_file(file), 0, False)),
        *groups,
        *amplifiers,
        *_changes(comparison, room),
    ]
    foot += [] if on_command_line else warned
    return Panel(title, (*head, *body, *([Line()] if foot else []), *foot))


def _basis(comparison: Comparison) -> list[Part]:
    if comparison.failure is not None:
        # Not every candidate has a structure that can be compared.
        found = " These differ in structure and weights." if comparison.changes else ""
        return [Line(Span(f"A model could not run.{found}", "muted"), indent=2)]
    if comparison.static:
        return [Line(Span("By structure and weights. Nothing was run.", "muted"), indent=2)]
    basis = f"Judged by {comparison.criterion}"
    if comparison.samples > 1:
        basis += f", over {comparison.samples:,} samples"
    if comparison.generated:
        basis += f", {on_generated(comparison)}"
    return [Line(Span(f"{basis}.", "muted"), indent=2)]


def _culprits(comparison: Comparison, room: int, has_flags: bool) -> list[Part]:
    culprits = comparison.culprits
    if not culprits:
        return []
    unexplained = sum(not culprit.expected for culprit in culprits)
    gist = f"{plural(len(culprits), 'region creates', 'regions create')} error"
    if not unexplained:
        gist += ", by lower precision alone"
    elif unexplained < len(culprits):
        gist += f", {unexplained:,} beyond what lower precision explains"
    if culprits[0].file is not None:
        gist = f"in {culprits[0].file}, {gist}"
    parts: list[Part] = [Heading(("Culprits  ", Span(gist, "muted")))]
    shown = 0
    for entry in culprit_entries(comparison, min(max(unexplained, _FEWEST), _MOST)):
        if shown and _height([*parts, *entry]) + 2 > room:
            break
        parts += entry
        shown += 1
    advice = [f"And {len(culprits) - shown:,} more."] if shown < len(culprits) else []
    unblamed = len(culprits) > 1 and all(culprit.recovered is None for culprit in culprits)
    if has_flags and unblamed and comparison._investigation.can_blame:
        advice.append(f"{option('blame')} measures which of them harm the outputs.")
    return parts + ([Line(Span(" ".join(advice), "muted"), indent=3)] if advice else [])


def _amplifiers(amplifiers: Sequence[Amplifier]) -> list[Part]:
    if not amplifiers:
        return []
    rows = tuple(
        (
            error_span(amplifier.error_in),
            Span("→", "muted"),
            error_span(amplifier.error_out),
            Span(name, "name", Action("select", name)),
        )
        for amplifier in amplifiers[:_AMPLIFIERS]
        for name in amplifier.reference_nodes[-1:]
    )
    columns = (Column(align="right"), Column(), Column(), Column(shrinks=True))
    gist = Span("nodes that magnify the error that reaches them", "muted")
    return [Heading(("Amplifiers  ", gist)), Table(columns, rows)]


def _changes(comparison: Comparison, room: int) -> list[Part]:
    # They are slow to find, and culprits say more.
    if comparison.culprits or comparison.match or not (changes := comparison.changes):
        return []
    heading = changes_heading(changes)
    count = max(room - _height([heading]) - 2, 3)
    table = static_changes_table(changes)
    parts: list[Part] = [heading, replace(table, rows=table.rows[:count])]
    if len(table.rows) > count:
        parts.append(Line(Span(f"And {len(table.rows) - count:,} more.", "muted")))
    return parts


def _coverage(comparison: Comparison) -> list[Part]:
    coverage = comparison.coverage
    if coverage is None:
        return []
    text = f"{plural(len(comparison.pairs), 'pair')} of tensors, covering "
    text += f"{share_text(coverage.reference)} of the reference"
    if comparison._candidate_model is not None:
        text += f" and {share_text(coverage.candidate)} of the candidate"
    return [Notice(f"{text}.", "muted")]


def _notes(texts: Sequence[str]) -> list[Part]:
    """As many as fit a quarter of the report."""
    parts: list[Part] = []
    for cut in map(_cut, texts):
        if _height([*parts, Notice(cut)]) >= _LINES // 4:
            return [*parts, Notice(f"And {len(texts) - len(parts)} more.", "muted")]
        parts.append(Notice(cut, "muted"))
    return parts


def _cut(text: str) -> str:
    return text if len(text) <= _REMARK_LENGTH else f"{text[:_REMARK_LENGTH]}…"


def _height(parts: Sequence[Part]) -> int:
    lines = 0
    for part in parts:
        if isinstance(part, Table):
            lines += len(part.rows) + any(column.title for column in part.columns)
        elif isinstance(part, SideBySide):
            lines += 2 * max(_height(panel.parts) for panel in part.panels)
        elif isinstance(part, Fields):
            lines += sum(_wrapped(_text(words), 12) for _, words in part.rows)
        elif isinstance(part, Notice):
            # Room for "warning: " before it, as standard error has it.
            lines += _wrapped(part.text, 2 if part.tone == "muted" else 9)
        elif isinstance(part, Line | Heading):
            text = _text(part.words)
            lines += _wrapped(text, getattr(part, "indent", 0)) + isinstance(part, Heading)
    return lines


def _text(words: Words) -> str:
    return visible("".join(span.text for span in spans(words)))


def _wrapped(text: str, indent: int) -> int:
    lines = textwrap.wrap(text, _WIDTH - indent, break_on_hyphens=False, break_long_words=False)
    return sum(-(-len(line) // (_WIDTH - indent)) for line in lines) or 1
