"""Undos: the alterations that give the candidate's region back what the reference has."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import ml_dtypes
import numpy as np

from inspector.analysis.layouts import channel_moves, inverse, permuted
from inspector.analysis.operands import QUANTISING, operands_of, result_of
from inspector.analysis.quantisation import quantisation_at, quantisation_of
from inspector.analysis.values.dequantiser import Dequantiser
from inspector.analysis.values.packing import packed
from inspector.diff.causes.lineup import Operation, is_float_cast
from inspector.diff.causes.trials import Alteration, Supply, Trial, Trials, constantly, fetched
from inspector.diff.differences.weights import Array, Weight
from inspector.diff.pairing.previews import family
from inspector.diff.pairs import SAME, Relation, TensorPair
from inspector.diff.statement import Statement
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor
from inspector.graph.weights import constant_of, read_values
from inspector.helpers.grids import nearest_levels, spread, symmetric_scale
from inspector.runtime.held import Held


@dataclass(frozen=True)
class Difference:
    """Something that the candidate's region has otherwise than the reference's."""

    statement: Statement
    kinds: tuple[str, ...]
    undo: Alteration
    # The nodes that it lies in. The first of the reference, if there is any, heads the culprit.
    reference: Sequence[Node] = ()
    candidate: Sequence[Node] = ()
    # Its undo runs nodes of the reference in place of the candidate's, and so takes away their
    # rounding and all else that is in them.
    is_blunt: bool = False
    # Sound quantisers make such differences on purpose, as GPTQ and bias correction do.
    is_diffuse: bool = False
    # A weight that has moved a little and with no pattern, which converters do on purpose.
    is_slight: bool = False
    # An attribute that chooses a formula, as Gelu's `approximate` does.
    is_mode: bool = False
    # It is only a value worth trying, and no difference unless it is proved.
    is_guess: bool = False
    # The names of the reference's stored weights that it lies in.
    weights: tuple[str, ...] = ()
    # What its undo puts right, where its kind does not say: a size is no weight.
    subject: Statement | None = None


def input_undo(trials: Trials, node: Node, slot: int, tensor: Tensor) -> Alteration:
    """A node reads what the reference's nodes make for `tensor`, of the candidate's values."""
    if slot < len(node.inputs) and (first := _first_conversion(trials, node.inputs[slot], 1)):
        node, slot = first, 0

    def supply(trial: Trial) -> Held | None:
        value = trials.reference_value(tensor.name, _shared_values(trials, trial))
        name = node.inputs[slot].name if slot < len(node.inputs) else ""
        if value is None or not name or (present := trial.value(name)) is None:
            return value
        operand = next((o for o in operands_of(node) if o.slot == slot), None)
        relation = operand and Relation.quantised(quantisation_at(node, operand))
        return _like(trials, value, present, relation or SAME)

    return Alteration(inputs={(id(node), slot): supply})


def output_undo(trials: Trials, pair: TensorPair) -> Alteration:
    """The region ends in what the reference's last nodes make of the candidate's values."""
    end = trials.candidate.flow.model.tensor(pair.candidate)
    is_plain = pair.relation.axes is None and len(pair.relation.scale) < 2
    if is_plain and (first := _first_conversion(trials, end, len(end.consumers))):
        return input_undo(trials, first, 0, trials.reference.flow.model.tensor(pair.reference))

    def supply(trial: Trial) -> Held | None:
        return pair.stand_in(trials.reference_value(pair.reference, _shared_values(trials, trial)))

    return Alteration(values={pair.candidate: supply})


def region_undo(trials: Trials) -> Alteration:
    """All the reference's nodes run in place of the candidate's."""
    values = {p: p.stand_in(trials.reference_value(p.reference, {})) for p in trials.region.outputs}
    return Alteration(values={pair.candidate: constantly(held) for pair, held in values.items()})


def node_undo(trials: Trials, reference: Operation, candidate: Operation) -> Alteration:
    """The reference's node runs in place of the candidate's, on the candidate's operands."""
    last, replaced = _last_part(trials, reference), _last_part(trials, candidate)

    def supplier(wanted: Tensor, result: Tensor) -> Supply:
        def supply(trial: Trial) -> Held | None:
            given = _shared_values(trials, trial)
            for tensor in reference.node.outputs:
                given.pop(tensor.name, None)
            if reference.node.op == candidate.node.op:
                for own, other in zip(reference.node.inputs, candidate.node.inputs, strict=False):
                    if own.name and other.name and (held := _for(trials, trial, own, other)):
                        given[own.name] = held
            value, present = trials.reference_value(wanted.name, given), trial.value(result.name)
            return value and present and _like(trials, value, present, _relation(result, present))

        return supply

    both = ((last.results.get(index), result) for index, result in replaced.results.items())
    return Alteration(values={r.name: supplier(w, r) for w, r in both if w is not None})


def weight_undo(trials: Trials, reference: Weight, candidate: Weight, node: Node) -> Alteration:
    """The candidate's constant holds the reference's values, stored in the candidate's way."""

    def supply(trial: Trial) -> Held:
        values = reference.whole()
        if reference.size == candidate.size and (reference.reshaped or candidate.reshaped):
            values = values.reshape(candidate.shape)
        if values.ndim == len(candidate.shape):
            values = values.transpose(inverse(candidate.order) or range(values.ndim))
        if candidate.dequantiser is None:
            stored = values.astype(candidate.constant.dtype)
        elif values.size == candidate.size:
            stored = _quantised(trial, values.reshape(candidate.stored.shape), candidate, node)
        else:
            stored = read_values(candidate.constant)
        return trial.base.stepper.hold(stored)

    return Alteration(values={candidate.name: supply})


def _quantised(trial: Trial, values: Array, weight: Weight, node: Node) -> Array:
    """The numbers to store. Where its scales do not suit the values, the trial gets others."""
    dequantiser, levels = weight.dequantiser, weight.levels
    assert dequantiser is not None
    found = dequantiser.quantisation
    scale, zero = dequantiser.scale.whole().astype(np.float32), _zero_points(dequantiser)
    if found.second_scale is not None:
        # The weight's scale may just have been changed.
        own, second = (fetched(trial.value(t.name)) for t in (found.scale, found.second_scale))
        scale = (own * second.reshape(())).reshape(scale.shape)
    counts = values / spread(scale, dequantiser.blocks, values.shape) + spread(
        zero, dequantiser.blocks, values.shape
    )
    if found.second_scale is None:
        span = levels or _float_span(weight)
        is_held = span[0] - 1 <= counts.min() and counts.max() <= span[-1] + 1
        # A bias uses few of the levels of int32, and needs no more.
        if not is_held or np.ptp(counts) < min(len(span), 256) / 4:
            scale, middle = _refitted(trial, values, weight, span, node)
            counts = values / spread(scale, dequantiser.blocks, values.shape) + middle
    if levels is not None:
        counts = nearest_levels(counts, levels)
    if found.packing is not None:
        return packed(counts, found.packing.bits, weight.constant.shape)
    return np.asarray(counts).astype(weight.constant.dtype)


def _float_span(weight: Weight) -> range:
    largest = int(ml_dtypes.finfo(weight.constant.dtype).max)  # type: ignore[no-untyped-call]
    return range(-largest, largest + 1)


def _refitted(
    trial: Trial, values: Array, weight: Weight, levels: range, node: Node
) -> tuple[Array, Any]:
    """Scales that fit, around a zero point in the middle. The trial is given both."""
    dequantiser = weight.dequantiser
    assert dequantiser is not None
    found, old = dequantiser.quantisation, dequantiser.scale.whole()
    largest = np.abs(values)
    for axis, (count, block) in enumerate(zip(old.shape, dequantiser.blocks, strict=True)):
        starts = np.arange(count) * block if count > 1 else [0]
        largest = np.maximum.reduceat(largest, starts, axis)
    scale = symmetric_scale(largest, len(levels) // 2 - 1)
    _replace(trial, found.scale, scale)
    for operand in operands_of(node):
        bias = constant_of(node.inputs[operand.slot]) if operand.second_scale is not None else None
        if bias is not None:
            # It is counted in the weight's scale, and must keep its worth.
            counts = np.rint(read_values(bias) * (old / scale).ravel())
            _replace(trial, node.inputs[operand.slot], counts)
    if found.zero_point is None:
        return scale, _zero_points(dequantiser)
    middle = levels[len(levels) // 2]
    zero_point = constant_of(found.zero_point)
    assert zero_point is not None
    is_packed = found.packing is not None and zero_point.dtype == np.uint8
    filling = middle * (255 // levels[-1]) if is_packed else middle
    _replace(trial, found.zero_point, np.full(zero_point.shape, filling))
    return scale, middle


def _replace(trial: Trial, tensor: Tensor, values: Array) -> None:
    constant = constant_of(tensor)
    assert constant is not None
    stored = values.reshape(constant.shape).astype(constant.dtype)
    trial.values[tensor.name] = trial.base.stepper.hold(stored)


def _zero_points(dequantiser: Dequantiser) -> Array:
    zero_point = dequantiser.zero_point
    return np.zeros(()) if zero_point is None else zero_point.whole().astype(np.float32)


def _first_conversion(trials: Trials, tensor: Tensor, readers: int) -> Node | None:
    """The first of the conversions that make a tensor. An undo keeps their rounding."""
    inside = {id(node) for node in trials.region.candidate_nodes}
    first = None
    while (maker := tensor.producer) is not None and id(maker) in inside:
        is_conversion = maker.op in QUANTISING or is_float_cast(maker)
        if maker.op == "Cast" and (held := trials.candidate.value(maker.inputs[0].name)):
            # What is cast from an integer has lost more than a rounding.
            is_conversion &= family(held.type.dtype or "") == "float"
        if not is_conversion or len(tensor.consumers) > readers:
            break
        first, tensor, readers = maker, maker.inputs[0], 1
        if maker.op == "DynamicQuantizeLinear":
            break
    return first


def _shared_values(trials: Trials, trial: Trial) -> dict[str, Held]:
    """The candidate's results so far, for the tensors of the reference that they stand for."""
    values = {}
    for pair in trials.region.inputs:
        # Only a probe gives the inputs other values.
        if held := trial.values.get(pair.candidate):
            wanted = replace(pair.reference_type, shape=None)
            values[pair.reference] = pair.relation.held_to_reference(held).converted(wanted)
    for reference, candidate in trials.lineup.pairs:
        for index, result in candidate.results.items():
            own = reference.results.get(index)
            if result.name not in trial.values and result_of(candidate.node) is not None:
                # It has not been dequantised yet.
                result = candidate.node.outputs[index]
            is_made = candidate.is_live and result.name in trial.values
            if own is not None and is_made and (held := _for(trials, trial, own, result)):
                values[own.name] = held
    return values


def _for(trials: Trials, trial: Trial, reference: Tensor, candidate: Tensor) -> Held | None:
    """A value of the candidate in the type and layout of the reference's tensor."""
    held, own = trial.value(candidate.name), trials.reference.value(reference.name)
    if held is None or own is None:
        return None
    if family(own.type.dtype or "") == "float":
        held = _relation(candidate, held).held_to_reference(held)
    return _like(trials, held, own, SAME)


def _relation(tensor: Tensor, held: Held) -> Relation:
    is_float = family(held.type.dtype or "") == "float"
    return SAME if is_float else Relation.quantised(quantisation_of(tensor)) or SAME


def _like(trials: Trials, value: Held, model: Held, relation: Relation) -> Held:
    """A value in the type of `model` and, in a region between two layouts, in its layout too."""
    if value.type.kind != "tensor" or model.type.kind != "tensor":
        return value
    if any(pair.relation.axes for pair in trials.region.borders):
        shape, wanted = value.preview().shape or (), model.preview().shape
        fitting = (a for a in (None, *channel_moves(len(shape))) if permuted(shape, a) == wanted)
        value = value.converted(value.type, next(fitting, None))
    return relation.held_to_candidate(value, model.type)


def _last_part(trials: Trials, operation: Operation) -> Operation:
    sides = trials.lineup.reference, trials.lineup.candidate
    return [o for side in sides for o in side.operations if o.node is operation.node][-1]
