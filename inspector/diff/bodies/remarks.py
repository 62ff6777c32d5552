"""What a reader must know about the branches and passes that were compared."""

from collections.abc import Iterable, Iterator
from itertools import islice

from inspector.base.progress import Progress
from inspector.diff.bodies.alignment import counterparts
from inspector.diff.bodies.branches import branch_warnings
from inspector.diff.caveats import Remarks
from inspector.diff.findings import Findings
from inspector.diff.sides.onnx_model import ModelSides
from inspector.diff.verdict.tolerances import Tolerances
from inspector.runtime.bodies.flat import Flat

# Of each kind.
_MOST_REMARKS = 3


def about_bodies(
    sides: ModelSides, findings: Findings, tolerances: Tolerances, progress: Progress
) -> Remarks:
    flats = sides.reference.flat, sides.candidate.flat
    return Remarks(
        _some(_other_ways(*flats)) + _some(branch_warnings(sides, tolerances, progress)),
        _some(_lone_branches(*flats, findings)) + _some(_late_passes(*flats)),
    )


def _some(remarks: Iterable[str]) -> list[str]:
    return list(islice(remarks, _MOST_REMARKS))


def _other_ways(reference: Flat, candidate: Flat) -> Iterator[str]:
    for first, second in counterparts(reference, candidate):
        if first.outcome != second.outcome:
            yield (
                f"{first.title} {first.deed} in the reference, and {second.deed} in the candidate."
            )


def _lone_branches(reference: Flat, candidate: Flat, findings: Findings) -> Iterator[str]:
    """A fault in a branch, where the other side has no If: tracing keeps only one branch."""
    faults = [suspect.culprit for suspect in findings.suspects if not suspect.culprit.expected]
    for role, flat, other, labels in (
        ("reference", reference, candidate, [n for c in faults for n in c.reference_nodes]),
        ("candidate", candidate, reference, [n for c in faults for n in c.candidate_nodes]),
    ):
        if flat.choices and all(choice.op != "If" for choice in other.choices.values()):
            owners = {scope.owner for label in labels for scope in flat.places[label].scope.chain}
            for choice in flat.choices.values():
                if choice.op == "If" and choice.place in owners:
                    yield f"The {role}'s {choice.title} {choice.deed}. The other model ran no If."


def _late_passes(reference: Flat, candidate: Flat) -> Iterable[str]:
    choices = (reference if reference.choices else candidate).choices.values()
    return {
        c.place.id: f"{c.title} {c.deed}. From pass {c.opened} on, they were compared as one node."
        for c in choices
        if c.op != "If" and c.opened < c.outcome
    }.values()
