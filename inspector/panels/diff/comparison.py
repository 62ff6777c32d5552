"""The report of a comparison: the verdict and what is to blame, in one screenful."""

import textwrap
from collections.abc import Sequence
from dataclasses import replace

from inspector.base.terms import option
from inspector.base.text import plural, share_text, shorten
from inspector.diff.results import Amplifier, Comparison, OutputPair
from inspector.graph.value_type import shape_text
from inspector.panels.diff.changes import changes_heading, static_changes_table
from inspector.panels.diff.culprit import culprit_entries
from inspector.panels.diff.groups import group_parts
from inspector.panels.figures import error_span, error_text
from inspector.panels.parts import (
    Action,
    Column,
    Heading,
    Line,
    Notice,
    Panel,
    Part,
    Span,
    Table,
    Tone,
    Words,
    spans,
)

# The report fits this many lines on a terminal this narrow.
_LINES, _WIDTH = 40, 80
_OUTPUTS = 5
# Culprits. More than a few are worth listing only if precision does not explain them.
_FEWEST, _MOST = 5, 9
_AMPLIFIERS = 3
_REMARK_LENGTH = 300


def comparison_panel(comparison: Comparison, *, on_command_line: bool = False) -> Panel:
    """The command line has flags to point to, and prints warnings apart, in the room left."""
    head = [*_basis(comparison), *_outputs(comparison)]
    notes = _remarks(comparison.notes, "muted")
    warned = _remarks(comparison.warnings, "warning")
    if comparison.failure is not None:
        warned.insert(0, Notice(comparison.failure, "error"))
    foot = [*_coverage(comparison), *notes]
    title = _verdict(comparison)
    room = _LINES - _height([Line(title), *head, Line(), *foot, *warned])
    groups = group_parts(comparison.groups)
    room -= _height(groups)
    amplifiers = _amplifiers(comparison.amplifiers)
    if comparison.culprits and _height(amplifiers) > room - 10:
        amplifiers = []
    room -= _height(amplifiers)
    body = [
        *_culprits(comparison, room, on_command_line),
        *groups,
        *amplifiers,
        *_changes(comparison, room),
    ]
    foot += [] if on_command_line else warned
    return Panel(title, (*head, *body, *([Line()] if foot else []), *foot))


def outputs_table(outputs: Sequence[OutputPair]) -> Table:
    """The columns from `abs` on are those of `max_diff`."""
    figures: dict[str, Sequence[Words]] = {
        "error": [error_span(pair.error) for pair in outputs],
        "cosine": [_cosine(pair.cosine) for pair in outputs],
        "argmax": [share_text(pair.argmax_agreement) for pair in outputs],
        "abs": [error_text(pair.abs) for pair in outputs],
        "rel": [error_text(pair.rel) for pair in outputs],
        "n": [f"{pair.n:,.0f}" if pair.n < float("inf") else "–" for pair in outputs],
        "dnan": [Span(f"{pair.dnan:,.0f}", "error") if _has_nan(pair) else "–" for pair in outputs],
    }
    shown = {title: cells for title, cells in figures.items() if set(cells) != {"–"}}
    names = [Span(pair.reference, "name", Action("pair", pair.reference)) for pair in outputs]
    marks = [Span("✓", "good") if pair.match else Span("✗", "error") for pair in outputs]
    columns = (Column(), Column("output", shrinks=True), *(Column(t, "right") for t in shown))
    return Table(columns, tuple(zip(marks, names, *shown.values(), strict=True)))


def _has_nan(pair: OutputPair) -> bool:
    return 0 < pair.dnan < float("inf")


def _cosine(cosine: float | None) -> str:
    return "–" if cosine is None else f"{cosine:.4f}"


def _verdict(comparison: Comparison) -> Words:
    reference, candidate = comparison.reference, comparison.candidate
    if reference == candidate:
        reference, candidate = f"the reference ({reference})", "the candidate"
    if comparison.match is None:
        return Span("? Not compared: ", "warning"), f"{candidate} against {reference}"
    if comparison.match:
        return Span("✓ Match: ", "good"), f"{candidate} agrees with {reference}"
    return Span("✗ Mismatch: ", "error"), f"{candidate} differs from {reference}"


def _basis(comparison: Comparison) -> list[Part]:
    if comparison.failure is not None:
        found = "These differ" if comparison.changes else "Nothing differs"
        return [Line(Span(f"A model could not run. {found} in structure and weights.", "muted"), 2)]
    if comparison.static:
        return [Line(Span("By structure and weights. Nothing was run.", "muted"), indent=2)]
    basis = f"Judged by {comparison.criterion}"
    if comparison.samples > 1:
        basis += f", over {comparison.samples:,} samples"
    return [Line(Span(f"{basis}.", "muted"), indent=2)]


def _outputs(comparison: Comparison) -> list[Part]:
    if not comparison.outputs:
        return []
    ranked = sorted(comparison.outputs, key=lambda pair: (pair.match, -pair.error))
    shown, hidden = ranked[:_OUTPUTS], ranked[_OUTPUTS:]
    parts: list[Part] = [Line(), outputs_table(shown)]
    if hidden:
        differing = sum(not pair.match for pair in hidden)
        state = {0: "all match", len(hidden): "all differ"}.get(differing, f"{differing:,} differ")
        parts.append(Line(Span(f"and {len(hidden):,} more: {state}", "muted"), indent=3))
    for pair in [pair for pair in shown if _shapes_differ(pair)][:1]:
        got, expected = shape_text(pair.candidate_shape), shape_text(pair.reference_shape)
        words = f"{shorten(pair.reference, 30)} has shape {got} instead of {expected}."
        parts.append(Line(words, indent=3))
    return parts


def _shapes_differ(pair: OutputPair) -> bool:
    return pair.n == float("inf") and pair.reference_shape != pair.candidate_shape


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
    parts: list[Part] = [Heading(("Culprits  ", Span(gist, "muted")))]
    shown = 0
    for entry in culprit_entries(comparison, min(max(unexplained, _FEWEST), _MOST)):
        if shown and _height([*parts, *entry]) + 2 > room:
            break
        parts += entry
        shown += 1
    advice = [f"And {len(culprits) - shown:,} more."] * (shown < len(culprits))
    unblamed = len(culprits) > 1 and all(culprit.recovered is None for culprit in culprits)
    if has_flags and unblamed and comparison._candidate_model is not None:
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


def _remarks(texts: Sequence[str], tone: Tone) -> list[Part]:
    """As many as fit a quarter of the report."""
    parts: list[Part] = []
    for text in texts:
        cut = text if len(text) <= _REMARK_LENGTH else f"{text[:_REMARK_LENGTH]}…"
        if _height([*parts, Notice(cut)]) >= _LINES // 4:
            return [*parts, Notice(f"And {len(texts) - len(parts)} more.", tone)]
        parts.append(Notice(cut, tone))
    return parts


def _height(parts: Sequence[Part]) -> int:
    lines = 0
    for part in parts:
        if isinstance(part, Table):
            lines += len(part.rows) + any(column.title for column in part.columns)
        elif isinstance(part, Notice):
            # Room for "warning: " before it, as standard error has it.
            lines += _wrapped(part.text, 2 if part.tone == "muted" else 9)
        elif isinstance(part, Line | Heading):
            text = "".join(span.text for span in spans(part.words))
            lines += _wrapped(text, getattr(part, "indent", 0)) + isinstance(part, Heading)
    return lines


def _wrapped(text: str, indent: int) -> int:
    lines = textwrap.wrap(text, _WIDTH - indent, break_on_hyphens=False, break_long_words=False)
    return sum(-(-len(line) // (_WIDTH - indent)) for line in lines) or 1
