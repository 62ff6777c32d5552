"""Differences in structure and weights."""

from collections import Counter
from collections.abc import Hashable, Sequence

from inspector.diff.results import Change
from inspector.panels.parts import Action, Column, Heading, Span, Table, Tone

# These follow from a conversion. The other kinds change what is computed.
_ROUTINE = ("storage", "opset")
_REPEATS = 3


def changes_heading(changes: Sequence[Change]) -> Heading:
    counts = Counter(change.kind for change in changes)
    gist = ", ".join(f"{count:,} {kind}" for kind, count in counts.items())
    return Heading(("Changes  ", Span(gist, "muted")))


def static_changes_table(changes: Sequence[Change]) -> Table:
    """Many changes that say the same make one row."""
    alike: dict[Hashable, list[Change]] = {}
    counts = Counter((change.kind, change.detail) for change in changes)
    for change in changes:
        key = change.kind, change.detail
        alike.setdefault(key if counts[key] > _REPEATS else change, []).append(change)
    rows = tuple(
        (
            Span(first.kind, _tone(first)),
            (_place(first), Span(f" and {len(rest):,} more" if rest else "", "muted")),
            first.detail,
        )
        for first, *rest in alike.values()
    )
    return Table((Column(), Column(shrinks=True), Column()), rows)


def _tone(change: Change) -> Tone:
    return "muted" if change.kind in _ROUTINE else "warning"


def _place(change: Change) -> Span:
    name = change.reference or change.candidate or ""
    command = "select" if change.reference else "select-candidate"
    return Span(name, "name", Action(command, name) if name and change.kind != "opset" else None)
