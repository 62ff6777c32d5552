"""Warnings and notes: what a reader must know to trust the figures."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from inspector.analysis.layouts import permuted
from inspector.base.progress import Progress
from inspector.base.terms import option
from inspector.diff.findings import Findings
from inspector.diff.fusions import levels_warning
from inspector.diff.interface.interface import Interface
from inspector.diff.results import Pair
from inspector.diff.sides.onnx_model import ModelSide
from inspector.diff.sides.side import Side
from inspector.diff.verdict.outputs import value_error, values_match
from inspector.diff.verdict.remarks import verdict_remarks
from inspector.diff.verdict.selections import selection_notes
from inspector.diff.verdict.tolerances import Tolerance
from inspector.diff.verdict.verdict import Verdict
from inspector.diff.verdict.workload import Sample
from inspector.graph.model import Model
from inspector.graph.operators import is_random_node
from inspector.graph.value_type import shape_text
from inspector.runtime.inputs import Inputs, absurd_values_warning
from inspector.runtime.nonfinite import first_nonfinite, is_nonfinite

# Of the error between the models. Less than this changes no conclusion.
_NOTABLE_SHARE = 0.25
_NOTABLE_ERROR = 0.01
_LEAST_GAP = 1e-4


@dataclass(frozen=True)
class Remarks:
    warnings: Sequence[str] = ()
    notes: Sequence[str] = ()


def about_verdict(
    reference: ModelSide,
    candidate: Side,
    interface: Interface,
    inputs: Inputs,
    verdict: Verdict,
    progress: Progress,
) -> Remarks:
    warnings = [
        *inputs.warnings,
        absurd_values_warning(inputs, verdict.expected),
        *reference.warnings,
        _tracing_warning(inputs.first, verdict) if reference.is_recorded else None,
        levels_warning(reference, candidate, verdict, progress),
        _random_warning(candidate.model, None)
        if reference.is_recorded and candidate.model
        else _random_warning(reference.model, candidate.model),
    ]
    measured, notes = verdict_remarks(verdict, inputs, looks_inside=candidate.model is not None)
    warnings += measured
    notes += (*reference.notes, *_tf32_note(reference, candidate))
    return Remarks(list(filter(None, warnings)), notes)


def _tracing_warning(first: Sample, verdict: Verdict) -> str | None:
    if verdict.match or not any(r.match for r in verdict.by_sample if r._index == first.index):
        return None
    for name, value in first.feeds.items():
        shapes = np.shape(value), np.shape(verdict.worst.feeds[name])
        if shapes[0] != shapes[1]:
            return (
                f"They agree where {name} is {shape_text(shapes[0])}, and not where it is "
                f"{shape_text(shapes[1])}. Tracing fixes each `if` and `int()` as the example had "
                "it."
            )
    return None


def _tf32_note(*sides: Side) -> Iterator[str]:
    runs = [side.options for side in sides if isinstance(side, ModelSide)]
    names = {str(run.provider).casefold() for run in runs if run.uses_tf32}
    if names:
        switch = option("provider_options", {"use_tf32": 0})
        if any("tensorrt" in name for name in names):
            switch = "NVIDIA_TF32_OVERRIDE=0 in the environment"
        yield (
            "Recent NVIDIA GPUs compute float32 products in TF32, which alone can make errors "
            f"near 0.001. {switch} turns that off."
        )


def _random_warning(reference: Model, candidate: Model | None) -> str | None:
    graphs = (graph for model in (reference, candidate) if model for graph in model.graphs())
    ops = ", ".join(sorted({n.op for graph in graphs for n in graph.nodes if is_random_node(n)}))
    if not ops:
        return None
    if candidate is None:
        return f"Random operators ({ops}) draw other values on another runtime."
    return (
        f"Random operators ({ops}) were given the same values on both sides. "
        "Left alone, such a model differs from itself."
    )


def about_nonfinite(
    reference: ModelSide,
    candidate: Side,
    interface: Interface,
    verdict: Verdict,
    findings: Findings,
    progress: Progress,
) -> Remarks:
    """Where each side's NaNs and infinities come from. Those that both have are traced once."""

    def traced(side: Side, sample: Sample) -> str | None:
        if not isinstance(side, ModelSide) or side.is_recorded:
            return None
        found = first_nonfinite(side.model, sample.feeds, side.options, progress)
        return None if found is None else found.sentence

    sentences = []
    if any(map(is_nonfinite, verdict.expected.values())):
        sentences.append((reference.name, findings.nonfinite or traced(reference, verdict.worst)))
    is_own = not sentences or any(pair.error == math.inf for pair in verdict.outputs)
    if is_own and any(map(is_nonfinite, verdict.got.values())):
        sentences.append(
            (candidate.name, traced(candidate, interface.for_candidate(verdict.worst)))
        )
    return Remarks([f"{name}: {sentence}" for name, sentence in sentences if sentence])


def about_findings(
    candidate: Side, verdict: Verdict, findings: Findings, match: bool | None
) -> Remarks:
    """`match` is not the verdict's where a hidden fault has overturned that."""
    if not isinstance(candidate, ModelSide):
        return Remarks()
    warnings = [
        *findings.alerts,
        *findings.warnings,
        *_diverging_shapes(verdict.standard.model, findings.pairs),
    ]
    is_rounding = all(suspect.culprit.expected for suspect in findings.suspects)
    notes = [
        *selection_notes(verdict.standard.model, findings.pairs, is_rounding),
        *_float16_note(candidate, findings.pairs),
    ]
    if match == verdict.match and (remark := _stepwise_gap(verdict, findings)):
        # Rounding falls otherwise from one run to the other, which changes no conclusion.
        low, high = sorted(_errors_between(verdict, findings))
        is_notable = low < _NOTABLE_SHARE * high and high > _NOTABLE_ERROR
        (warnings if is_notable else notes).append(remark)
    if not findings.suspects and not all(pair.match for pair in verdict.outputs if pair.judged):
        warnings += _no_culprit(verdict, findings)
    return Remarks(warnings, notes)


def _stepwise_gap(verdict: Verdict, findings: Findings) -> str | None:
    gaps = {
        value_error(whole[name], value): role
        for role, whole, stepwise in (
            ("reference", verdict.expected, findings.expected),
            ("candidate", verdict.got, findings.got),
        )
        for name, value in stepwise.items()
        if name in whole and not values_match(whole[name], value, Tolerance())
    }
    if not gaps or (gap := max(gaps)) < _LEAST_GAP:
        return None
    amount = f"by {gap:.2g}" if gap < math.inf else "in shape, NaNs or infinities"
    return (
        f"Exposing inner tensors changes the {gaps[gap]}'s outputs {amount}. "
        "The verdict is from the unmodified models."
    )


def _errors_between(verdict: Verdict, findings: Findings) -> tuple[float, float]:
    """The largest error of an output: in the whole runs, and node by node."""
    ends = {(pair.reference, pair.candidate) for pair in verdict.outputs}
    stepwise = [pair.error for pair in findings.pairs if (pair.reference, pair.candidate) in ends]
    return max((pair.error for pair in verdict.outputs), default=0), max(stepwise, default=0)


def _no_culprit(verdict: Verdict, findings: Findings) -> Iterator[str]:
    if findings.warnings or findings.coverage is None:
        return
    whole, stepwise = _errors_between(verdict, findings)
    start = "No region creates more error than rounding explains"
    if findings.amplifiers:
        places = [(a.reference_nodes or a.candidate_nodes)[-1] for a in findings.amplifiers]
        yield f"{start}: the model amplifies rounding. The error grows at {', '.join(places)}."
    elif stepwise < _NOTABLE_SHARE * whole:
        yield (
            f"{start}, and node by node the models agree. The difference comes from how "
            f"onnxruntime runs them whole. Try {option('optimize', 'none')}."
        )
    else:
        yield (
            f"{start}: it adds up past the tolerance. {option('max_error')} judges by overall "
            "distance."
        )


def _diverging_shapes(model: Model, pairs: Sequence[Pair]) -> Iterator[str]:
    # That NMS keeps another number of boxes is no surprise.
    kept = {t.name for n in model.graph.nodes if n.op == "NonMaxSuppression" for t in n.outputs}
    for pair in pairs:
        expected, got = pair.reference_shape, pair.candidate_shape
        if expected is not None and got is not None and expected != permuted(got, pair.axes):
            if pair.reference in kept:
                return
            yield (
                f"Shapes first diverge at {pair.reference}: {shape_text(expected)} against "
                f"{shape_text(got)}. From there on, only `created` can be measured."
            )
            return


def _float16_note(candidate: ModelSide, pairs: Sequence[Pair]) -> Iterator[str]:
    on_cpu = (candidate.options.provider or "cpu").casefold().startswith("cpu")
    if on_cpu and any(pair.candidate_dtype == "float16" for pair in pairs):
        yield (
            "On the CPU, onnxruntime computes much of float16 in float32, which hides overflow. "
            "Inner tensors were rounded to float16 at each node, so values beyond 65504 show."
        )
