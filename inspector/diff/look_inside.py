"""The look inside, on one sample: pairing, regions and causes in turn."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from inspector.base.meanwhile import importing, meanwhile
from inspector.base.progress import Progress
from inspector.diff.bodies.alignment import flat_sides, pass_borders
from inspector.diff.bodies.branches import Branches
from inspector.diff.bodies.culprits import in_original_terms
from inspector.diff.causes.cause import Cause, ends_of
from inspector.diff.causes.culprits import (
    find_causes,
    value_causes,
    with_crossed_outputs,
    worst_first,
)
from inspector.diff.causes.lost_channels import with_flattened_channels
from inspector.diff.evidence import Evidence
from inspector.diff.findings import Findings, NodeFailure
from inspector.diff.options import CompareOptions
from inspector.diff.outputs.whole import ModelSides
from inspector.diff.pairing.figures import OwnRun
from inspector.diff.pairing.offsets import with_offsets_settled
from inspector.diff.pairing.trace import ReferenceTrace, unequal_ops
from inspector.diff.pairing.walk import pair_tensors
from inspector.diff.pairs import TensorPair
from inspector.diff.regions.amplifiers import amplifiers_of
from inspector.diff.regions.partition import Partition
from inspector.diff.search.unexercised import unexercised_differences
from inspector.graph.operators import schema_of
from inspector.runtime.connection import open_worker
from inspector.runtime.evaluation import Evaluation
from inspector.runtime.inputs.entries import Workload
from inspector.runtime.nonfinite import is_nonfinite, nonfinite_in
from inspector.runtime.stepper import StepCache


def look_inside(
    evidence: Evidence, workload: Workload, options: CompareOptions, progress: Progress
) -> Evidence:
    """The evidence with the findings on its worst sample, as far as the candidate shows them."""
    outputs, reference = evidence.outputs, evidence.graphs[0]
    interface = outputs.standard.interface
    candidate = evidence.candidate.graph(interface.for_candidate(outputs.worst), progress)
    if candidate is None:
        return replace(evidence, findings=_look_at_values(evidence, options, progress))
    if candidate.level != reference.level:
        # Single nodes are never fused, so each side becomes what its level makes.
        reference, candidate = reference.optimized(progress), candidate.optimized(progress)
    whole = ModelSides(reference, candidate, interface, workload, outputs)
    flat, findings = _look_laid_flat(whole, options, progress)
    if setup := evidence.candidate.setup:
        from inspector.diff.runtimes.look import look_at_runtime

        findings = look_at_runtime(evidence.candidate, setup, flat, findings, options, progress)
    return replace(evidence, findings=findings, graphs=(reference, candidate), flat=flat)


def _look_laid_flat(
    whole: ModelSides, options: CompareOptions, progress: Progress
) -> tuple[ModelSides, Findings]:
    """The sides laid flat along the worst sample, and the findings in the originals' terms."""
    sides = flat_sides(whole, progress)
    findings = look_at_graphs(sides, options, progress)
    if fixed := Branches(sides, progress).fixed(findings.causes):
        # The fault is then the lost If, and not what is in its branch.
        sides = flat_sides(whole, progress, closed=[choice.key for choice in fixed])
        findings = replace(look_at_graphs(sides, options, progress), fixed_branches=fixed)
    return sides, in_original_terms(findings, sides.reference.flat, sides.candidate.flat)


def look_at_graphs(sides: ModelSides, options: CompareOptions, progress: Progress) -> Findings:
    """The findings on two main graphs. An If, a loop or a call in them is one node."""
    reference, sample, passes = sides.reference, sides.worst, sides.outputs.passes
    with open_worker(progress) as worker:
        cache = StepCache(worker, options.memory_bytes)
        evaluation = reference.evaluation(cache, sample)
        candidate = sides.candidate.evaluation(cache, sides.interface.for_candidate(sample))
        # The first question about an operator makes onnx load them all.
        later = partial(schema_of, "Add", "", 1), importing("numpy.random")
        forms = (candidate.stepper.form_of(step.node) for step in candidate.flow.steps)
        with meanwhile(*later, partial(list, forms)):
            trace = ReferenceTrace(evaluation, progress, reference.recording)
        given = _given_pairs(sides, options.mapping)
        partition, causes, alone = _culprits(
            trace, candidate, given, options.tolerances.smallest, progress
        )
        pairing = partition.pairing
        will_probe = passes and unequal_ops(trace.flow, candidate.flow)
        with meanwhile(*([lambda: trace.shapes] if will_probe else [])):
            pairs = alone.pairs(progress)
        expected, got = trace.evaluation.fetched_outputs(), alone.evaluation.fetched_outputs()
        converted = _as_in_reference(got, pairing.pairs)
        causes = with_flattened_channels(causes, partition, expected, converted)
        unused = sides.interface.unused
        unexercised, has_unprobed = unexercised_differences(partition, causes, passes, unused)
        is_spoilt = any(map(is_nonfinite, expected.values()))
        nonfinite = nonfinite_in(trace.evaluation, progress) if is_spoilt else None
        # Where the candidate passes, the noise that any two runs in float32 have is no culprit.
        causes = worst_first(cause for cause in causes if not (passes and cause.is_noise))
        if not reference.knows_nodes:
            causes = [replace(cause, untested=()) for cause in causes]
        if trace.recording is not None:
            from inspector.diff.causes.torch_source import in_source_terms

            causes = in_source_terms(causes, trace.recording, trace.flow)
        return Findings(
            pairs=trace.in_order(pairs.values()),
            causes=with_crossed_outputs(causes, expected, converted),
            amplifiers=amplifiers_of(partition, pairs),
            coverage=partition.coverage(),
            by_candidate=pairing.pairs,
            created={name: pairing.created(name) for name in pairing.pairs},
            expected=expected,
            got=got,
            nonfinite=nonfinite,
            failures=list(_failures(trace.evaluation, candidate)),
            unexercised=unexercised,
            has_unprobed=has_unprobed,
        )


def _look_at_values(evidence: Evidence, options: CompareOptions, progress: Progress) -> Findings:
    """The findings on a candidate that has values at most, and no nodes to run."""
    from inspector.diff.causes.ensembles import ensemble_causes

    reference, candidate, outputs = evidence.graphs[0], evidence.candidate, evidence.outputs
    interface, sample = outputs.standard.interface, outputs.worst
    if candidate.layers and candidate.setup:
        from inspector.diff.runtimes.ir import look_at_ir

        return look_at_ir(evidence, candidate.layers, candidate.setup, options, progress)
    by_candidate, pairs, _ = candidate.value_pairs(reference, interface, sample, options, progress)
    causes = worst_first(value_causes(reference.flow, pairs))
    got = _as_in_reference(outputs.got, by_candidate)
    causes = with_crossed_outputs(causes, outputs.expected, got)
    causes = causes or ensemble_causes(reference, candidate, evidence.inputs, outputs, progress)
    return Findings(
        pairs, causes, by_candidate=by_candidate, created={p.candidate: p.created for p in pairs}
    )


def _culprits(
    trace: ReferenceTrace,
    candidate: Evaluation,
    given: Sequence[TensorPair],
    tolerance: float,
    progress: Progress,
) -> tuple[Partition, list[Cause], OwnRun]:
    """Pairs, regions and causes, and all three once more if an error is taken back later on."""
    fresh = candidate.restarted()
    pairing = pair_tensors(trace, candidate, given, progress)
    partition = Partition(trace, candidate, pairing)
    alone = OwnRun(trace, fresh.restarted(), pairing)
    with candidate.stepper.worker.working_off(alone.stretches):
        causes = find_causes(partition, tolerance, progress)
    faulty = ends_of(cause for cause in causes if not cause.is_rounding)
    ranged = ends_of(cause for cause in causes if cause.is_rounding and cause.proof)
    settled = with_offsets_settled(trace, candidate, pairing, faulty, ranged)
    if settled is not pairing:
        partition, alone = Partition(trace, candidate, settled), OwnRun(trace, fresh, settled)
        causes = find_causes(partition, tolerance, progress, earlier=causes)
    return partition, causes, alone


def _given_pairs(sides: ModelSides, mapping: Mapping[str, str]) -> list[TensorPair]:
    """Those that the interface, the user or the passes of a loop settle."""
    taken = {*mapping, *mapping.values()}
    borders = [TensorPair(name, name, "name") for name in pass_borders(sides) if name not in taken]
    flows = sides.reference.flow, sides.candidate.flow
    return [*borders, *sides.interface.given_pairs(mapping, *flows)]


def _as_in_reference(values: Mapping[str, Any], pairs: Mapping[str, TensorPair]) -> dict[str, Any]:
    """Values of the candidate, under their partners' names and in their layouts."""
    paired = (pairs[name] for name in values if name in pairs)
    return {pair.reference: pair.relation.to_reference(values[pair.candidate]) for pair in paired}


def _failures(reference: Evaluation, candidate: Evaluation) -> Iterator[NodeFailure]:
    for side in (reference, candidate):
        if failure := side.first_failure():
            step, reason = failure
            yield NodeFailure(side is candidate, side.flow.model.name, step.node.label, reason)
