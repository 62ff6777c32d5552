"""The report of a comparison in one screenful: the verdict, what is wrong, and what to run next."""

import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from inspector.base.notes import Aside
from inspector.base.terms import option
from inspector.base.text import plural, share_text, visible
from inspector.diff.repair_results import CulpritGroup
from inspector.diff.results import Amplifier, Comparison, FileResult
from inspector.panels.diff.changes import changes_heading, static_changes_table
from inspector.panels.diff.culprit import culprit_entries
from inspector.panels.diff.next_steps import next_steps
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
_LEAST_ROOM = 10
# Culprits. More than a few are worth listing only if precision does not explain them.
_FEWEST, _MOST = 5, 9
_AMPLIFIERS = _GROUPS = 3
_REMARK_LENGTH = 300
# Shares: of the nodes, above which few can hide, and of the error, below which none matters.
_COVERED, _HARMFUL = 0.95, 0.01
_KINDS = {
    "fault": "by a proved fault",
    "unexplained": "for no known cause",
    "approximation": "by an approximation",
    "rounding": "by rounding",
}


class Sections(NamedTuple):
    """The report in its order. The command line prints the verdict early, and warnings apart."""

    verdict: Panel
    findings: list[Part]
    warnings: list[Part]
    steps: list[Part]


def comparison_panel(comparison: Comparison) -> Panel:
    verdict, findings, warnings, steps = sections(comparison)
    return Panel(verdict.title, (*verdict.parts, *findings, *warnings, *steps))


def verdict_panel(comparison: Comparison) -> Panel:
    outputs = output_parts(comparison.outputs, comparison.samples)
    parts = *_basis(comparison), *reason_parts(comparison), *outputs
    return Panel(verdict_line(comparison), (*parts, *sample_parts(comparison), *_files(comparison)))


def sections(comparison: Comparison, verbose: bool = False) -> Sections:
    whole, comparison = comparison, comparison.in_file()
    outputs = output_parts(whole.outputs, whole.samples)
    head = list(verdict_panel(whole).parts)
    # Any of them may be the one that matters, so culprits give way instead.
    warned: list[Part] = [Notice(_cut(text), "warning") for text in comparison.warnings]
    if comparison.failure is not None:
        warned.insert(0, Notice(comparison.failure, "error"))
    notes = [text for text in comparison.notes if not isinstance(text, Aside)]
    foot = [*_coverage(comparison, verbose), *_notes(notes)]
    steps: list[Part] = [Line(text, indent=2) for text in next_steps(whole)]
    steps = [Line(), Heading("Next"), *steps] if steps else []
    title = verdict_line(comparison)
    room = _LINES - _height([Line(title), *head, Line(), *foot, *warned, *steps[1:]])
    if outputs and room < _LEAST_ROOM:
        # Their legend gives way to the first culprit.
        head.remove(outputs[-1])
        room += _height(outputs[-1:])
    groups = _groups(comparison.groups)
    room -= _height(groups)
    amplifiers = _amplifiers(comparison.amplifiers) if verbose or not comparison.match else []
    if comparison.culprits and _height(amplifiers) > room - _LEAST_ROOM:
        amplifiers = []
    room -= _height(amplifiers)
    body = _culprits(comparison, room, verbose)
    others = whole.culprits[len(comparison.culprits) :]
    for file in dict.fromkeys(culprit.file for culprit in others if culprit.kind == "fault"):
        body += _culprits(whole.in_file(file), 0, verbose)
    body += [*groups, *amplifiers, *_changes(comparison, room)]
    if verbose:
        foot = [*_coverage(comparison, True), *(Notice(text, "muted") for text in comparison.notes)]
    findings = [*([Line()] if body else []), *body, *([Line()] if foot or warned else []), *foot]
    return Sections(Panel(title, tuple(head)), findings, warned, steps)


def _basis(comparison: Comparison) -> list[Part]:
    if comparison.failure is not None:
        # Not every candidate has a structure that can be compared.
        found = " These differ in structure and weights." if comparison.changes else ""
        return [Line(Span(f"A model could not run.{found}", "muted"), indent=2)]
    if comparison.static:
        return [Line(Span("By structure and weights. Nothing was run.", "muted"), indent=2)]
    basis = f"Judged by {comparison.criterion}" if comparison.criterion else "No output was judged"
    if comparison.samples > 1:
        basis += f", over {comparison.samples:,} samples"
    if comparison.generated:
        basis += f", {on_generated(comparison)}"
    parts: list[Part] = [Line(Span(f"{basis}.", "muted"), indent=2)]
    is_meant = comparison.culprits and all(culprit._is_meant for culprit in comparison.culprits)
    if is_meant and [reason.kind for reason in comparison.reasons] == ["output"]:
        is_rounding = all(culprit.expected for culprit in comparison.culprits)
        what = "only precision was lost" if is_rounding else "the changes are slight"
        parts.append(Line(f"No fault was found: {what}, but more than this test allows.", indent=2))
    return parts


def _files(comparison: Comparison) -> list[Part]:
    if not comparison.files:
        return []
    rows = [_file_row(file) for file in comparison.files]
    columns = [Column("recovered", "right"), Column("candidate"), Column("reference", shrinks=True)]
    gist = "the error that goes when one is swapped for the reference's"
    if all(file.recovered is None for file in comparison.files):
        rows, columns = [row[1:] for row in rows], columns[1:]
        gist = f"{plural(len(rows), 'file')} taken from each folder"
    return [Heading(("Files  ", Span(gist, "muted"))), Table(tuple(columns), tuple(rows))]


def _file_row(file: FileResult) -> tuple[Words, ...]:
    if not file.differs:
        return "", file.file, (file.reference, Span("  the same bytes", "muted"))
    share = Span(share_text(max(file.recovered or 0, 0)), "number")
    return share, Span(file.file, "name", Action("file", file.file)), file.reference


def _culprits(comparison: Comparison, room: int, verbose: bool) -> list[Part]:
    culprits = comparison.culprits
    if not (places := _worth_listing(comparison, verbose)):
        return []
    counts = Counter(str(culprit.kind) for culprit in culprits)
    kinds = [f"{counts[kind]:,} {how}" for kind, how in _KINDS.items() if counts[kind]]
    gist = f"{plural(len(culprits), 'region of the graph adds', 'regions of the graph add')} error"
    gist += f": {', '.join(kinds)}" if kinds[1:] else f" {_KINDS[culprits[0].kind]}"
    if culprits[0].file is not None:
        gist = f"in {culprits[0].file}, {gist}"
    parts: list[Part] = [Heading(("Culprits  ", Span(gist, "muted")))]
    shown = 0
    for entry in culprit_entries(comparison, places):
        if shown and _height([*parts, *entry]) + 1 > room:
            break
        parts += entry
        shown += 1
    rest = len(culprits) - shown
    advice = [f"And {plural(rest, 'more culprit')}."] if rest else []
    if rest and places[0] and all(culprit.expected for culprit in culprits[: places[0]]):
        advice.append("Those that rank higher are rounding.")
    is_untried = culprits[1:] and any(culprit.recovered is None for culprit in culprits)
    if is_untried and not comparison.match and comparison._investigation.can_blame:
        advice.append(f"Use {option('blame')} to measure the harm of each.")
    return parts + ([Line(Span(" ".join(advice), "muted"))] if advice else [])


def _worth_listing(comparison: Comparison, verbose: bool) -> list[int]:
    """The places of the mistakes, and of what was measured to do harm. Failing those, the first."""
    culprits = comparison.culprits
    harmful = [
        place
        for place, culprit in enumerate(culprits)
        if not culprit._is_meant or (culprit.recovered or 0) >= _HARMFUL
    ]
    if harmful and not verbose:
        return harmful[: _FEWEST if culprits[harmful[0]]._is_meant else _MOST]
    spares_rounding = comparison.match and not verbose
    places = [place for place, c in enumerate(culprits) if not (spares_rounding and c.expected)]
    return places[: _MOST if verbose else _FEWEST]


def _groups(groups: Sequence[CulpritGroup]) -> list[Part]:
    rows = tuple(
        (
            share_text(group.recovered),
            Span(f"all {group.culprits:,}", "muted"),
            Span(group.role, "name"),
        )
        for group in groups[:_GROUPS]
        if group.recovered > 0
    )
    gist = Span("what is recovered if the same layer is put right in every block", "muted")
    columns = Column(align="right"), Column(), Column(shrinks=True)
    return [Heading(("Groups  ", gist)), Table(columns, rows)] if rows else []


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
    gist = Span("nodes that magnify error: from what reaches them, to what leaves", "muted")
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


def _coverage(comparison: Comparison, verbose: bool) -> list[Part]:
    """It matters where a culprit may hide in what was not covered."""
    if (coverage := comparison.coverage) is None:
        return []
    shares = {"reference": coverage.reference}
    if comparison._candidate_model is not None:
        shares["candidate"] = coverage.candidate
    if not verbose and (comparison.match or min(shares.values()) > _COVERED):
        return []
    covered = " and ".join(f"{share_text(share)} of the {side}" for side, share in shares.items())
    pairs = plural(len(comparison.pairs), "pair")
    return [Notice(f"The search for culprits covered {covered}, in {pairs} of tensors.", "muted")]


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
        elif isinstance(part, Fields):
            lines += sum(_wrapped(_text(words), 12) for _, words in part.rows)
        elif isinstance(part, SideBySide):
            lines += 2 * max(_height(panel.parts) for panel in part.panels)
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
