"""What a reader must know to trust the figures."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from inspector.base.progress import Progress
from inspector.base.terms import option
from inspector.base.text import plural
from inspector.diff.localising import Findings
from inspector.diff.outputs import value_error, values_match
from inspector.diff.pairing.likeness import moved_shape
from inspector.diff.results import Pair
from inspector.diff.sides import Side, Sides
from inspector.diff.tolerances import Tolerance
from inspector.diff.verdict import Verdict
from inspector.graph.model import Model
from inspector.graph.operators import is_random
from inspector.graph.value_type import shape_text
from inspector.runtime.nonfinite import first_nonfinite, is_nonfinite

# Of the error between the models. Less than this changes no conclusion.
_NOTABLE_SHARE = 0.25


def random_warning(*models: Model) -> Iterator[str]:
    nodes = (node for model in models for graph in model.graphs() for node in graph.nodes)
    ops = {n.op for n in nodes if is_random(n.domain, n.op, [tensor.name for tensor in n.inputs])}
    if ops:
        yield (
            f"Random operators ({', '.join(sorted(ops))}) were given the same values on both "
            "sides. Left alone, such a model differs from itself."
        )


def nonfinite_warning(
    side: Side, sample: int, outputs: Mapping[str, Any], progress: Progress
) -> Iterator[str]:
    if not any(map(is_nonfinite, outputs.values())):
        return
    if found := first_nonfinite(side.model, side.samples[sample], side.options, progress):
        yield f"{side.model.name}: {found.sentence}"


def sample_note(verdict: Verdict, labels: Sequence[str]) -> Iterator[str]:
    if len(labels) > 1:
        yield (
            f"{verdict.failing_samples} of {plural(len(labels), 'sample')} differ. Inner tensors "
            f"were compared on the worst: {labels[verdict.worst]}."
        )


def weigh_findings(
    sides: Sides, verdict: Verdict, findings: Findings
) -> tuple[list[str], list[str]]:
    """Warnings and notes."""
    warnings = [*findings.warnings, *_diverging_shapes(findings.pairs)]
    notes = [*_float16_note(sides.candidate, findings.pairs)]
    between = max((pair.error for pair in verdict.outputs), default=0.0)
    for role, whole, stepwise in (
        ("reference", verdict.expected, findings.expected),
        ("candidate", verdict.got, findings.got),
    ):
        gaps = [
            value_error(whole[name], value)
            for name, value in stepwise.items()
            if name in whole and not values_match(whole[name], value, Tolerance())
        ]
        if gaps:
            gap = max(gaps)
            amount = f"by {gap:.2g}" if gap < math.inf else "in shape, NaNs or infinities"
            (warnings if gap > _NOTABLE_SHARE * between else notes).append(
                f"Exposing inner tensors changes the {role}'s outputs {amount}. "
                "The verdict is from the unmodified models."
            )
    if not findings.culprits and not all(pair.match for pair in verdict.outputs):
        warnings += _no_culprit(verdict, findings)
    return warnings, notes


def _no_culprit(verdict: Verdict, findings: Findings) -> Iterator[str]:
    if findings.warnings or findings.coverage is None:
        return
    stepwise = [
        value_error(findings.expected[pair.reference], findings.got[pair.candidate])
        for pair in verdict.outputs
        if pair.reference in findings.expected and pair.candidate in findings.got
    ]
    start = "No region creates more error than rounding explains"
    if findings.amplifiers:
        places = [(a.reference_nodes or a.candidate_nodes)[-1] for a in findings.amplifiers]
        yield f"{start}: the model amplifies rounding. The error grows at {', '.join(places)}."
    elif max(stepwise, default=0) < _NOTABLE_SHARE * max(pair.error for pair in verdict.outputs):
        yield (
            f"{start}, and node by node the models agree. The difference comes from how "
            f"onnxruntime runs them whole. Try {option('optimize', 'none')}."
        )
    else:
        yield (
            f"{start}: it adds up past the tolerance. {option('max_error')} judges by overall "
            "distance."
        )


def _diverging_shapes(pairs: Sequence[Pair]) -> Iterator[str]:
    for pair in pairs:
        ours, theirs = pair.reference_shape, pair.candidate_shape
        if ours is not None and theirs is not None and ours != moved_shape(theirs, pair.axes):
            yield (
                f"Shapes first diverge at {pair.reference}: {shape_text(ours)} against "
                f"{shape_text(theirs)}. From there on, only `created` can be measured."
            )
            return


def _float16_note(candidate: Side, pairs: Sequence[Pair]) -> Iterator[str]:
    on_cpu = (candidate.options.provider or "cpu").casefold().startswith("cpu")
    if on_cpu and any(pair.candidate_dtype == "float16" for pair in pairs):
        yield (
            "On the CPU, onnxruntime computes much of float16 in float32, which hides overflow. "
            "Inner tensors were rounded to float16 at each node, so values beyond 65504 show."
        )
