"""The warnings and notes that follow from the pairs' figures."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

from inspector.analysis.layouts import permuted
from inspector.base.notes import Aside
from inspector.base.terms import option
from inspector.base.walks import reachable
from inspector.diff.evidence import Evidence
from inspector.diff.findings import Findings
from inspector.diff.measures.nearness import value_error, values_match
from inspector.diff.measures.tolerances import Tolerance
from inspector.diff.outputs.whole import Outputs
from inspector.diff.pairing.thresholds import ROUNDING
from inspector.diff.results import Pair
from inspector.diff.sides.onnx_model import ModelSide
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor
from inspector.graph.value_type import shape_text
from inspector.helpers.masks import MASK

# Of the error between the models. Less than this changes no conclusion.
_NOTABLE_SHARE = 0.25
_NOTABLE_ERROR = 0.01
_LEAST_GAP = 1e-4
_SELECTORS = ("TopK", "NonMaxSuppression")
_MAGNIFIES = 10


def pairs_warnings(evidence: Evidence) -> Iterator[str]:
    outputs, findings = evidence.outputs, evidence.findings
    # Other inputs or other random numbers account for all of these.
    if evidence.flat is None or evidence.draws_apart or evidence.reference.guessed_inputs:
        return
    yield from _diverging_shapes(outputs.standard.model, findings.pairs)
    if _is_gap_notable(outputs, findings):
        yield from _stepwise_gap(evidence)
    if not findings.causes and not all(pair.match for pair in outputs.pairs if pair.judged):
        yield from _no_culprit(outputs, findings)


def pairs_notes(evidence: Evidence) -> Iterator[str]:
    outputs, findings, candidate = evidence.outputs, evidence.findings, evidence.candidate.editable
    if evidence.flat is None:
        return
    # These help to read the culprits, which matter only where the outputs fail.
    kind = Aside if outputs.passes else str
    if candidate is not None and evidence.graphs[1] is not candidate:
        yield kind(
            "Nodes and changes are those of the graphs that onnxruntime makes at each level."
        )
    is_rounding = all(cause.is_rounding for cause in findings.causes)
    yield from map(kind, _selection_notes(outputs.standard.model, findings.pairs, is_rounding))
    if candidate is not None:
        yield from map(Aside, _float16_note(candidate, findings.pairs))
    if not _is_gap_notable(outputs, findings):
        yield from map(Aside, _stepwise_gap(evidence))


def _is_gap_notable(outputs: Outputs, findings: Findings) -> bool:
    """Rounding falls otherwise from one run to the other, which changes no conclusion."""
    low, high = sorted(_errors_between(outputs, findings))
    return low < _NOTABLE_SHARE * high and high > _NOTABLE_ERROR


def _stepwise_gap(evidence: Evidence) -> Iterator[str]:
    outputs, findings = evidence.outputs, evidence.findings
    # The verdict tells of a gap that hides a difference, and another runtime has gaps of its own.
    if evidence.hiding is not None or evidence.candidate.editable is None:
        return
    gaps = {
        value_error(whole[name], value): role
        for role, whole, stepwise in (
            ("reference", outputs.expected, findings.expected),
            ("candidate", outputs.got, findings.got),
        )
        for name, value in stepwise.items()
        if name in whole and not values_match(whole[name], value, Tolerance())
    }
    if not gaps or (gap := max(gaps)) < _LEAST_GAP:
        return
    amount = f"by an error of {gap:.2g}" if gap < math.inf else "in shape, NaNs or infinities"
    yield (
        f"To look inside, the {gaps[gap]} was also run one node at a time. That moved its outputs "
        f"{amount}, so the culprits' figures are rough. The verdict is from an ordinary run."
    )


def _errors_between(outputs: Outputs, findings: Findings) -> tuple[float, float]:
    """The largest error of an output: in the whole runs, and node by node."""
    ends = {(pair.reference, pair.candidate) for pair in outputs.pairs}
    stepwise = [pair.error for pair in findings.pairs if (pair.reference, pair.candidate) in ends]
    return max((pair.error for pair in outputs.pairs), default=0), max(stepwise, default=0)


def _no_culprit(outputs: Outputs, findings: Findings) -> Iterator[str]:
    if findings.failures or findings.coverage is None:
        return
    whole, stepwise = _errors_between(outputs, findings)
    start = "No region creates more error than rounding explains"
    if findings.amplifiers:
        places = [(a.reference_nodes or a.candidate_nodes)[-1] for a in findings.amplifiers]
        # Only masked elements, which no error counts, can be so far apart at no error.
        masks = (p.reference for p in findings.pairs if p.error <= ROUNDING and p.abs > -MASK)
        if (mask := next(masks, None)) and any(a.error_in == 0 for a in findings.amplifiers):
            yield (
                f"{start}, but the models mask with other values, first at {mask}. That matters "
                f"where a whole row is masked. The error grows at {', '.join(places)}."
            )
        else:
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
                f"{shape_text(got)}. From there on, regions can only be compared one by one."
            )
            return


def _float16_note(candidate: ModelSide, pairs: Sequence[Pair]) -> Iterator[str]:
    on_cpu = (candidate.options.provider or "cpu").casefold().startswith("cpu")
    if on_cpu and any(pair.candidate_dtype == "float16" for pair in pairs):
        yield (
            "On the CPU, onnxruntime computes much of float16 in float32, which hides overflow. "
            "Inner tensors were rounded to float16 at each node, so values beyond 65504 show."
        )


def _selection_notes(model: Model, pairs: Sequence[Pair], is_rounding: bool) -> Iterator[str]:
    """A note on the first TopK or NMS whose choice changes. `is_rounding`: there is no fault."""
    errors = {pair.reference: pair.error for pair in pairs}
    for node in model.graph.nodes:
        if node.op not in _SELECTORS:
            continue
        before = _nearest(node, errors, upstream=True)
        after = _nearest(node, errors, upstream=False)
        if before and after and after > _MAGNIFIES * before:
            yield (
                f"{node.op} {node.label} chooses by rank, which magnifies "
                f"{'rounding' if is_rounding else 'error'}: the error is {before:.2g} before it, "
                f"and {after:.2g} after it."
            )
            return


def _nearest(node: Node, errors: Mapping[str, float], upstream: bool) -> float | None:
    """The largest error of the first paired tensors on each way from the node."""

    def onward(tensor: Tensor) -> Iterable[Tensor]:
        if tensor.name in errors:
            return ()
        if upstream:
            return tensor.producer.inputs if tensor.producer else ()
        return (result for reader in tensor.consumers for result in reader.outputs)

    reached = reachable(node.inputs if upstream else node.outputs, onward)
    return max((errors[tensor.name] for tensor in reached if tensor.name in errors), default=None)
