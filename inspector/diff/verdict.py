"""The verdict: match, mismatch or not shown. It is decided here, once, from all the evidence."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from inspector.diff.evidence import Evidence, guessed_inputs
from inspector.diff.outputs.whole import Outputs
from inspector.diff.results import OutputPair
from inspector.diff.statement import Statement

# One bad file in a folder is normal. With more than one in this many, the rest are another test.
_SKIPPED_ONE_IN = 20
_OF_VALUES = ("output", "found sample", "not finite")
_OF_NODES = ("fault", "hidden", "branch")


class Verdict(NamedTuple):
    """`match` is None where neither a match nor a difference was shown."""

    match: bool | None
    # Why it is no match. The differences come first.
    reasons: tuple[Statement, ...] = ()


def decide(evidence: Evidence) -> Verdict:
    differences, doubts = tuple(_differences(evidence)), tuple(_doubts(evidence))
    if differences and (names := guessed_inputs(evidence.reference, evidence.candidate)):
        return _verdict((), (Statement("unknown inputs", names=names), *doubts))
    is_noise = any(s.kind in _OF_VALUES for s in differences) and evidence.draws_apart
    if is_noise or evidence.has_noisy_fault:
        differences = tuple(s for s in differences if s.kind not in _OF_VALUES)
        doubts = Statement("random"), *doubts
    return _verdict(differences, doubts)


def decide_file(evidence: Evidence | None, failure: str | None) -> Verdict:
    """On one file of an export. Its own outputs count only by what they do to the export's."""
    if evidence is None:
        return decide_unrun(0, failure)
    differences = (s for s in _differences(evidence) if s.kind in _OF_NODES or evidence.is_found)
    return _verdict(tuple(differences), tuple(s for s in _doubts(evidence) if s.kind in _OF_NODES))


def decide_export(settings: Sequence[str], files: Sequence[str]) -> Verdict:
    """On what differs between two exports and was not run: the candidate's settings, or files."""
    unrun = {"settings": settings, "unrun file": files}
    return _verdict((), tuple(Statement(kind, names=n) for kind, n in unrun.items() if n))


def joined_match(matches: Sequence[bool | None]) -> bool | None:
    return False if False in matches else None if None in matches else True


def _verdict(differences: tuple[Statement, ...], doubts: tuple[Statement, ...]) -> Verdict:
    if differences:
        return Verdict(False, differences + doubts)
    return Verdict(None if doubts else True, doubts)


def decide_unrun(changes: int, failure: str | None) -> Verdict:
    """With no run, the verdict is on structure and weights, unless a run was tried and failed."""
    if failure is not None:
        return Verdict(None, (Statement("failure", message=failure),))
    return Verdict(False, (Statement("changes", count=changes),)) if changes else Verdict(True)


def failing_outputs(outputs: Outputs) -> list[OutputPair]:
    """With any of these the verdict is a mismatch, unless the sides draw random numbers."""
    return [pair for pair in outputs.pairs if pair.judged and not pair.match]


def _differences(evidence: Evidence) -> Iterator[Statement]:
    """What the runs have shown the candidate to get wrong."""
    outputs, standard = evidence.outputs, evidence.outputs.standard
    failing, keys = failing_outputs(outputs), evidence.reference.keys
    found = outputs.worst.label if evidence.is_found else None
    if failing and found:
        yield Statement("found sample", name=failing[0].reference, found=found)
    elif failing:
        yield Statement("output", names=[keys.get(p.reference, p.reference) for p in failing])
    if spoilt := [p.reference for p in failing if _is_spoilt(p, outputs)]:
        yield Statement("not finite", names=[keys.get(name, name) for name in spoilt])
    if not standard.is_complete:
        lost = [keys.get(name, name) for name in standard.interface.lost]
        yield Statement("lost output", side=evidence.candidate.name, names=lost)
    if outputs.refused:
        (sample, reason), *others = outputs.refused
        yield Statement("refused sample", sample=sample.label, others=len(others), reason=reason)
    if evidence.failing_faults:
        yield Statement("fault", evidence=evidence, found=found)
    elif evidence.hiding is not None:
        yield Statement("hidden", hiding=evidence.hiding)


def _is_spoilt(pair: OutputPair, outputs: Outputs) -> bool:
    """Where goals alone judge an output, only a NaN or an infinity makes it not near."""
    tolerance = outputs.standard.tolerances[pair.reference]
    return tolerance.has_only_goals and not outputs.tallies[pair.reference].is_near


def _doubts(evidence: Evidence) -> Iterator[Statement]:
    """What a match would rest on, and was not compared or had to be guessed."""
    outputs, skipped = evidence.outputs, evidence.skipped
    interface = outputs.standard.interface
    if evidence.blank:
        yield Statement(
            "nothing compared", names=evidence.blank, generated=evidence.inputs.generated
        )
    for name, goal in outputs.standard.unmeasured(outputs.tallies)[:1]:
        yield Statement("unmeasured goal", name=name, goal=goal)
    total = outputs.samples + skipped
    if skipped > 1 and skipped * _SKIPPED_ONE_IN > total:
        yield Statement("skipped", count=skipped, total=total)
    for branch in evidence.unrun_branches:
        if not any(branch.choice.place.id in ids for ids in evidence.allowed):
            yield Statement("branch", branch=branch)
    for kind, pairs in (("order", interface.crossing), ("layout", interface.moved)):
        if pairs:
            yield Statement(kind, pairs=pairs, mapping={p.reference: p.candidate for p in pairs})
