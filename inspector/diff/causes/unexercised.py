"""Differences between the graphs that the inputs did not bring out.

A harmless rewrite gives the same results on any values. So each difference is probed with others.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

import numpy as np

from inspector.analysis.operands import is_quantised, plain_op
from inspector.analysis.shapes import Shapes, infer_shapes
from inspector.diff.causes.differences import differences_in, settings_in
from inspector.diff.causes.simulation import Simulation
from inspector.diff.causes.trials import Alteration, Bench, Trial, constantly, inconclusive_on_error
from inspector.diff.causes.undos import Difference
from inspector.diff.differences.weight_equality import start_alike
from inspector.diff.differences.weight_patterns import weight_difference
from inspector.diff.differences.weights import Array, Weight, weight_behind
from inspector.diff.links import Link
from inspector.diff.pairing.previews import is_distinctive
from inspector.diff.regions.partition import SMALL_REGION, Partition, Span
from inspector.diff.regions.region import Region
from inspector.graph.node import Node
from inspector.graph.operators import is_random_node
from inspector.graph.weights import element_count
from inspector.runtime.connection import ModelError
from inspector.runtime.flow import Flow
from inspector.runtime.recording import Recording

# Far enough to pass the bounds that models have, such as the 6 of a Relu6, either way.
_FACTORS = {1: "other", 30: "larger", 1000: "much larger", 0.03: "smaller"}
_REPEATS = 16
# The probes start this many steps above the region, so that it gets values that it could get.
_MOST_ABOVE = 6
_LARGEST = 2**22
# Less than this may be rounding, on values that the model was not made for.
CLEAR, _CLEAR_IF_NARROW, _CLEAR_IF_QUANTISED = 1e-3, 5e-2, 0.2
_MASK = -5000
# A sound model repeats the same few rewrites in every layer.
_MOST_PROBED = 48
_RESHAPING = {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Split"}


def unexercised_differences(
    partition: Partition, skipped: set[str], *, thorough: bool
) -> Iterator[str]:
    """A sentence for each. `skipped` are the candidate's tensors at which a fault ends.

    Unless `thorough`, only attributes are compared.
    """
    yield from _ignored_inputs(partition)
    shapes = cache(lambda: infer_shapes(partition.trace.flow.model))
    probed = 0
    for spans in partition.groups():
        names = [span.link.candidate for span in spans]
        is_large = max(len(spans[0].reference_steps), len(spans[0].candidate_steps)) > SMALL_REGION
        if is_large or any(name in skipped or name in partition.pairing.same for name in names):
            continue
        if not (thorough or _has_other_attributes(spans[0])):
            continue
        region = partition.region(spans, partition.created(spans[0]))
        bench, sentence = Bench(region, partition.trace, partition.evaluation), None
        with inconclusive_on_error():
            found = [d for d in _differences(bench, thorough) if _may_show(d, bench)]
            if shown := thorough and _unread_rows(region):
                sentence = shown
            elif found and (probed := probed + 1) <= _MOST_PROBED:
                how = _probe(bench, shapes)
                sentence = how and f"{_place(found[0])}: {found[0].sentence} That shows with {how}."
        if sentence:
            yield sentence


def _ignored_inputs(partition: Partition) -> Iterator[str]:
    """A mask of ones, say, does not show that the candidate has lost its use."""
    reference, candidate = partition.trace.flow, partition.evaluation.flow
    for tensor in candidate.model.graph.inputs:
        link = partition.pairing.links.get(tensor.name)
        is_used = tensor.name in candidate.outputs or candidate.readers.get(tensor.name)
        if link is not None and not is_used and reference.reading_ops(link.reference):
            yield f"the input {tensor.name}: The candidate never reads it, and the reference does."


def _has_other_attributes(span: Span) -> bool:
    """A quick look, which spares the regions that were only quantised."""
    steps = span.reference_steps, span.candidate_steps
    first, second = (
        {(plain_op(s.op), name, repr(value)) for s in side for name, value in s.node.attrs.items()}
        for side in steps
    )
    shared = set.intersection(*({plain_op(step.op) for step in side} for side in steps))
    return any(op in shared for op, *_ in first ^ second)


def _differences(bench: Bench, thorough: bool) -> list[Difference]:
    """Those that are worth a look. Quantised weights all differ."""
    region = bench.region
    # A channel that held only zeros has no known factor.
    is_scaled = any(len(link.relation.scale) > 1 for link in (*region.inputs, *region.outputs))
    if is_scaled or any(
        map(is_random_node, (*region.reference_closure, *region.candidate_closure))
    ):
        return []
    if thorough and not _is_quantised(region):
        return differences_in(bench, thorough=True)
    return settings_in(bench)


def _may_show(difference: Difference, bench: Bench) -> bool:
    """One in shapes alone shows only at other sizes, and a recording holds at one."""
    ops = {node.op for node in (*difference.reference, *difference.candidate)}
    is_in_shapes = bool(ops) and ops <= _RESHAPING and "wiring" not in difference.kinds
    is_recorded = isinstance(bench.reference.flow.model, Recording)
    return not (difference.is_guess or (is_in_shapes and is_recorded))


def _is_quantised(region: Region) -> bool:
    nodes = (*region.reference_closure, *region.candidate_closure)
    borders = (*region.inputs, *region.outputs)
    return any(map(is_quantised, nodes)) or any(k.relation.zero_point is not None for k in borders)


def _unread_rows(region: Region) -> str | None:
    """Rows of a table that differ. Any may be asked for: by an index, or by a longer input."""
    for node, other in _tables(region.candidate_closure):
        tables = [own for _, own in _tables(region.reference_closure) if own.shape == other.shape]
        alike = [own for own in tables if len(tables) == 1 or start_alike(own, other)]
        found = [weight_difference(own, other) for own in alike]
        if found and all(found) and found[0] and "rows" in found[0].kinds:
            return f"{node.label}: The weight {alike[0].name!r} {found[0].text}."
    return None


def _tables(nodes: Iterable[Node]) -> Iterator[tuple[Node, Weight]]:
    for node in nodes:
        weight = weight_behind(node.inputs[0]) if plain_op(node.op) in ("Gather", "Slice") else None
        if weight is not None:
            yield node, weight


def _place(difference: Difference) -> str:
    nodes = (*difference.candidate, *difference.reference)
    return nodes[0].label if nodes else "an output"


def _probe(bench: Bench, shapes: Callable[[], Shapes]) -> str | None:
    """The kind of values on which the two sides differ, if any is found."""
    read = {name for step in bench.candidate_steps for name in step.live_reads}
    # The probe could not keep two tensors in step of which only one side reads the second.
    if read and any(
        k.candidate not in read for k in bench.region.inputs if _is_live_read(bench, k)
    ):
        return None
    starts = {_start(bench.reference.flow, link.reference) for link in bench.region.inputs}
    values = {name: bench.array(name) for name in sorted(starts)}
    values = {k: v for k, v in values.items() if isinstance(v, np.ndarray) and v.size <= _LARGEST}
    free = {k: v for k, v in values.items() if _is_free(bench, k, v)}
    chance = np.random.default_rng(0)
    bar = _CLEAR_IF_NARROW if Simulation(bench).narrow_float else CLEAR
    if _is_quantised(bench.region):
        # Other values would pass its ranges. Other sizes, of the same values, do not.
        free, bar = {}, _CLEAR_IF_QUANTISED + 2 * bench.region.created
    for factor, kind in _FACTORS.items() if free else ():
        drawn = {
            name: chance.standard_normal(value.shape) * factor * float(np.abs(value).max())
            for name, value in free.items()
        }
        if _differ(bench, {k: v.astype(free[k].dtype) for k, v in drawn.items()}, bar):
            return f"{kind} values"
    if len(values) != 1:
        return None
    [(name, value)] = values.items()
    for axis, size in enumerate(value.shape):
        declared = shapes().of(bench.reference.flow.model.tensor(name)).shape
        if not size or declared is None or len(declared) != value.ndim or declared[axis] == size:
            continue
        for length in (size + 1, size + 2, min(size * _REPEATS, _LARGEST * size // value.size)):
            if _differ(bench, {name: value.take(np.arange(length) % size, axis)}, bar):
                return f"a size of {length} along axis {axis} of {name!r}"
    return None


def _is_live_read(bench: Bench, link: Link) -> bool:
    return any(link.reference in step.live_reads for step in bench.reference_steps)


def _start(flow: Flow, name: str) -> str:
    """A little above a tensor: a Clip after a Sigmoid, say, never sees what it would clip."""
    for _ in range(_MOST_ABOVE):
        step = flow.maker.get(name)
        if step is None or len(step.live_reads) != 1:
            break
        constants = (flow.constants[read] for read in step.reads if read in flow.constants)
        if any(element_count(constant) > 8 for constant in constants):
            break
        name = step.live_reads[0]
    return name


def _is_free(bench: Bench, name: str, value: Array) -> bool:
    """Whether a tensor could hold any numbers. A mask cannot, and nor can an index."""
    preview = bench.trace.evaluation.previews.get(name)
    if value.dtype.kind != "f" or preview is None or not is_distinctive(preview):
        return False
    step = bench.reference.flow.maker.get(name)
    is_open = step is None or len(step.live_reads) > 1 or _start(bench.reference.flow, name) == name
    return is_open and bool(value.min() > _MASK)


def _differ(bench: Bench, values: dict[str, Array], bar: float) -> bool:
    reference, region = bench.reference, bench.region
    borders = [link.reference for link in region.inputs if link.reference not in values]
    above, _ = reference.flow.ancestors(borders, values.__contains__)
    reached, steps = set(values), []
    for step in dict.fromkeys((*above, *bench.reference_steps)):
        if not reached.isdisjoint(step.reads):
            reached.update(step.outputs)
            steps.append(step)
    given = {name: constantly(reference.stepper.hold(value)) for name, value in values.items()}
    first = Trial(reference, steps, Alteration(values=given))
    stand_ins: dict[str, Any] = {}
    for link in region.inputs:
        held, present = first.value(link.reference), bench.candidate.value(link.candidate)
        if held is None or present is None:
            return False
        stand_ins[link.candidate] = constantly(link.relation.held_to_candidate(held, present.type))
    second = Trial(bench.candidate, bench.candidate_steps, Alteration(values=stand_ins))
    for link in region.outputs:
        expected, got = first.value(link.reference), second.value(link.candidate)
        if expected is None or got is None:
            continue
        got = link.relation.held_to_reference(got)
        try:
            error = expected.error_of(got).result()
        except ModelError:
            continue
        # Where one side overflows, a probe has gone too far.
        if bar < error < np.inf or expected.preview().shape != got.preview().shape:
            return True
    return False
