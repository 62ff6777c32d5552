"""The look inside two models that may have bodies and functions."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import TypeVar

from inspector.base.progress import Progress
from inspector.diff.bodies.alignment import counterparts, flat_sides, pass_borders
from inspector.diff.bodies.branches import Branches
from inspector.diff.bodies.culprits import in_original_terms
from inspector.diff.caveats import Caveats
from inspector.diff.findings import Findings
from inspector.diff.look_inside import Brief, look_inside
from inspector.diff.options import CompareOptions
from inspector.diff.outputs.whole import ModelSides
from inspector.diff.pairing.trace import Trace
from inspector.diff.sides.onnx_model import ModelSide
from inspector.runtime.bodies.flat import Choice, Flat, branch_name
from inspector.runtime.connection import open_worker
from inspector.runtime.stepper import StepCache

# Of each kind.
_MOST_CAVEATS = 3

_Item = TypeVar("_Item")


def look_inside_bodies(
    whole: ModelSides, options: CompareOptions, progress: Progress
) -> tuple[ModelSides, Findings, Caveats]:
    """The sides laid flat, the findings in the originals' terms, and caveats on control flow."""

    def look(closed: Collection[str] = ()) -> tuple[ModelSides, Findings]:
        sides = flat_sides(whole, progress, closed)
        taken = {*options.mapping, *options.mapping.values()}
        borders = {name: name for name in pass_borders(sides) if name not in taken}
        given = replace(options, mapping={**borders, **options.mapping})
        found = look_at_graphs(sides, given, progress)
        pairs = [replace(p, paired_by="name") if p.reference in borders else p for p in found.pairs]
        return sides, _in_source_terms(replace(found, pairs=pairs), whole.reference)

    sides, findings = look()
    branches = Branches(sides, progress)
    warnings = _some(branches.warnings())
    suspected = _some(_lone_branches(sides, findings))
    if fixed := [choice for choice in suspected if branches.is_fixed(choice)]:
        # The fault is then the lost If, and not what is in its branch.
        sides, findings = look([choice.key for choice in fixed])
        warnings += map(_fixed_branch, fixed)
    flats = sides.reference.flat, sides.candidate.flat
    caveats = Caveats(_some(_other_ways(*flats)) + warnings, _some(_late_passes(*flats)))
    return sides, in_original_terms(findings, *flats), caveats


def look_at_graphs(sides: ModelSides, options: CompareOptions, progress: Progress) -> Findings:
    reference, candidate, interface = sides.reference, sides.candidate, sides.interface
    given = interface.given_links(options.mapping, reference.flow, candidate.flow)
    brief = Brief(given, options.tolerances.smallest, sides.outputs.passes)
    with open_worker(progress) as worker:
        cache = StepCache(worker, options.memory_bytes)
        trace = Trace(reference.evaluation(cache, sides.worst), progress)
        start = candidate.evaluation(cache, interface.for_candidate(sides.worst))
        return look_inside(trace, start, brief, progress)


def _in_source_terms(findings: Findings, reference: ModelSide) -> Findings:
    if reference.recording is None:
        return findings
    from inspector.diff.causes.torch_source import in_source_terms

    suspects = in_source_terms(findings.suspects, reference.recording, reference.flow)
    if not reference.knows_nodes:
        suspects = [s._replace(culprit=replace(s.culprit, untested=())) for s in suspects]
    return replace(findings, suspects=suspects)


def _some(items: Iterable[_Item]) -> list[_Item]:
    return list(islice(items, _MOST_CAVEATS))


def _lone_branches(sides: ModelSides, findings: Findings) -> Iterator[Choice]:
    """The reference's If nodes that the candidate lacks, and that have a fault in their branch."""
    flat = sides.reference.flat
    paired = {choice for choice, _ in counterparts(flat, sides.candidate.flat)}
    faults = (suspect.culprit for suspect in findings.suspects if not suspect.culprit.expected)
    places = (flat.places.get(label) for culprit in faults for label in culprit.reference_nodes)
    owners = {scope.owner for place in places if place for scope in place.scope.chain}
    for choice in flat.choices.values():
        if choice.op == "If" and choice.place in owners and choice not in paired:
            yield choice


def _fixed_branch(choice: Choice) -> str:
    return (
        f"The reference's {choice.title} {choice.deed}, but the candidate computes its "
        f"{branch_name(not choice.outcome)}: forced that way, the reference agrees. "
        "Tracing keeps only the branch that its example takes."
    )


def _other_ways(reference: Flat, candidate: Flat) -> Iterable[str]:
    """Where the two models go different ways: for each node, the first time."""
    found: dict[str, str] = {}
    for choice, partner in counterparts(reference, candidate):
        if choice.outcome != partner.outcome:
            ways = f"{choice.deed} in the reference, and {partner.deed} in the candidate"
            found.setdefault(choice.place.id, f"{choice.title} {ways}.")
    return found.values()


def _late_passes(reference: Flat, candidate: Flat) -> Iterable[str]:
    choices = (reference if reference.choices else candidate).choices.values()
    return {
        c.place.id: f"{c.title} {c.deed}. Inner tensors were compared in {c.opened} of them."
        for c in choices
        if c.op != "If" and c.opened < c.outcome
    }.values()
