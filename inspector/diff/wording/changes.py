"""What differs in structure and weights, as users see it."""

from inspector.base.progress import Progress
from inspector.diff.interface.interface import Interface, match_interfaces
from inspector.diff.results import Change
from inspector.diff.static.changes import Deviation, deviations
from inspector.diff.wording.statements import words
from inspector.graph.model import Model

# What most likely changes the numbers comes first.
_KINDS = (
    *("unread", "input", "output", "weight", "attribute", "wiring", "operator"),
    *("removed", "added", "storage", "opset"),
)


def static_changes(
    reference: Model, candidate: Model, progress: Progress, interface: Interface | None = None
) -> tuple[Change, ...]:
    interface = interface or match_interfaces(reference, candidate)
    changes = dict.fromkeys(map(change_of, deviations(reference, candidate, interface, progress)))
    return tuple(sorted(changes, key=lambda change: _KINDS.index(change.kind)))


def change_of(found: Deviation) -> Change:
    return Change(found.kind, found.reference, found.candidate, words(found.statement))
