"""Looks inside both models: pairs their tensors, and finds where error is made and grows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from inspector.base.errors import InputError
from inspector.base.progress import Progress
from inspector.base.terms import option
from inspector.diff.culprits import Suspects, find_amplifiers, worst_first
from inspector.diff.outputs import value_error
from inspector.diff.pairing.carving import Carving, Span
from inspector.diff.pairing.evaluation import Evaluation
from inspector.diff.pairing.flow import Flow, Step
from inspector.diff.pairing.judging import Match
from inspector.diff.pairing.trace import Trace
from inspector.diff.pairing.walk import Walk
from inspector.diff.pairs import OwnRun, created_by
from inspector.diff.results import Amplifier, Coverage, Culprit, Pair
from inspector.diff.sides import Sides
from inspector.runtime.connection import ModelError, open_worker
from inspector.runtime.stepper import Stepper

# A region with more nodes than this on both sides does not point at anything.
_SMALL_REGION = 12


@dataclass(frozen=True)
class Findings:
    pairs: Sequence[Pair] = ()
    culprits: Sequence[Culprit] = ()
    amplifiers: Sequence[Amplifier] = ()
    coverage: Coverage | None = None
    warnings: Sequence[str] = ()
    # By the candidate's name, with the outputs that are not tensors.
    created: Mapping[str, float | None] = field(default_factory=dict)
    # What each model gave when it ran node by node.
    expected: Mapping[str, Any] = field(default_factory=dict)
    got: Mapping[str, Any] = field(default_factory=dict)


def localise(sides: Sides, mapping: Mapping[str, str], memory: int, progress: Progress) -> Findings:
    """Three runs, node by node: the reference, the candidate on its values, the candidate alone."""
    ours, theirs = sides.reference, sides.candidate
    our_flow, their_flow = Flow(ours.model), Flow(theirs.model)
    given = _given_matches(sides, mapping, our_flow, their_flow)
    with open_worker(progress) as worker:
        worker.submit("limit_memory", memory)
        stepper = Stepper(worker, ours.skeleton, ours.options)
        trace = Trace(Evaluation.start(our_flow, stepper, ours.samples[sides.worst]), progress)
        stepper = Stepper(worker, theirs.skeleton, theirs.options)
        forced = Evaluation.start(their_flow, stepper, theirs.samples[sides.worst])
        matches = Walk(trace, forced, given).run(progress)
        _measure_containers(trace, forced, matches.values())
        carving = Carving(trace, forced, matches)
        alone = Evaluation.start(their_flow, stepper, theirs.samples[sides.worst])
        own = OwnRun(trace, alone, matches.values())
        suspects = Suspects(carving, trace.evaluation, forced)
        culprits = []
        for done, region in enumerate(suspects.regions, 1):
            own.advance(done / len(suspects.regions), progress)
            worker.send()
            culprits.append(suspects.examine(region))
        pairs = own.pairs(progress)
        return Findings(
            pairs=sorted(pairs.values(), key=lambda pair: _position(our_flow, pair.reference)),
            culprits=worst_first(filter(None, culprits)),
            amplifiers=find_amplifiers(carving.spans, pairs),
            coverage=_coverage(trace, their_flow, carving.spans),
            warnings=[*_failures(trace.evaluation, forced)],
            created={name: created_by(match) for name, match in matches.items()},
            expected=_fetched_outputs(trace.evaluation),
            got=_fetched_outputs(alone),
        )


def _fetched_outputs(evaluation: Evaluation) -> dict[str, Any]:
    """Those that could be computed."""
    outputs = {}
    for name in evaluation.flow.outputs:
        try:
            if (held := evaluation.value(name)) is not None:
                outputs[name] = held.fetch()
        except ModelError:
            continue
    return outputs


def _given_matches(
    sides: Sides, mapping: Mapping[str, str], ours: Flow, theirs: Flow
) -> list[Match]:
    links = (*sides.interface.outputs, *sides.interface.inputs)
    given = [Match(k.reference, k.candidate, k.axes, k.paired_by, given=True) for k in links]
    settled = {(match.reference, match.candidate) for match in given}
    for first, second in mapping.items():
        if (first, second) in settled:
            continue
        for flow, name in ((ours, first), (theirs, second)):
            if name not in flow.level:
                raise InputError(
                    f"{option('mapping', {first: second})}: {name!r} is not computed from the "
                    "inputs in the "
                    f"main graph of {flow.model.name}. Name a tensor that is."
                )
        given.insert(0, Match(first, second, None, "map", given=True))
    return given


def _measure_containers(trace: Trace, forced: Evaluation, matches: Iterable[Match]) -> None:
    """The child measures only tensors. Outputs may be sequences or maps too."""
    for match in matches:
        if match.created is None and match.candidate in forced.flow.maker:
            both = trace.evaluation.value(match.reference), forced.value(match.candidate)
            try:
                if both[0] is not None and both[1] is not None:
                    match.created = value_error(both[0].fetch(), both[1].fetch())
            except ModelError:
                continue


def _position(flow: Flow, name: str) -> int:
    return flow.maker[name].index if name in flow.maker else -1


def _coverage(trace: Trace, theirs: Flow, spans: Sequence[Span]) -> Coverage:
    small = [
        span
        for span in spans
        if created_by(span.match) is not None
        and min(len(span.reference_steps), len(span.candidate_steps)) <= _SMALL_REGION
    ]
    ours = trace.flow
    # A repeated node is covered with the one that it repeats.
    made = (name for span in small for step in span.reference_steps for name in step.outputs)
    our_steps = {ours.maker[member] for name in made for member in trace.group(name)}
    partners = {member for span in spans for member in trace.group(span.match.reference)}
    return Coverage(
        reference=_share_of_steps(ours, our_steps),
        candidate=_share_of_steps(theirs, {s for span in small for s in span.candidate_steps}),
        reference_tensors=_share_of_tensors(ours, partners),
        candidate_tensors=_share_of_tensors(theirs, {span.match.candidate for span in spans}),
    )


def _share_of_steps(flow: Flow, covered: set[Step]) -> float:
    live = [step in covered for step in flow.steps if step.live_reads]
    return sum(live) / len(live) if live else 1.0


def _share_of_tensors(flow: Flow, paired: set[str]) -> float:
    live = [name in paired for name in flow.level if name in flow.maker]
    return sum(live) / len(live) if live else 1.0


def _failures(*evaluations: Evaluation) -> Iterable[str]:
    for evaluation in evaluations:
        if failure := evaluation.first_failure():
            step, reason = failure
            yield (
                f"{evaluation.flow.model.name}: {step.node.label} does not run on its own "
                f"({reason}), so little that depends on it was compared."
            )
