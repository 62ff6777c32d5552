"""Remedies for rounded weights: a scale for each channel, a corrected bias, more bits."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from inspector.analysis.layers import Layer
from inspector.analysis.operands import INT8_COMPUTE, INTEGER_PRODUCTS
from inspector.analysis.quantisation import quantisation_of
from inspector.analysis.values.elements import Array
from inspector.diff.differences.originals import Original, real_values
from inspector.diff.regions.opsets import PER_AXIS_OPSET
from inspector.diff.remedies.working_copy import InPlace, WorkingCopy, takes_bias
from inspector.graph.node import Node
from inspector.graph.tensor import Constant, Tensor, Variable
from inspector.graph.weights import constant_of, element_count, read_values
from inspector.helpers.grids import symmetric_scale, to_real, to_stored

# No channel's step is finer than this share of the old one, so that its bias still fits int32.
_FINEST_STEP = 1 / 256
# Seven bits keep processors without VNNI from overflowing.
_NARROW_TOP = 64


@dataclass(frozen=True, eq=False)
class _Integers:
    """A weight that was quantised again."""

    stored: Array
    # In the weight's rank.
    scales: Array
    zero: int
    # What equalising has multiplied it by.
    factors: tuple[Array | None, Array | None]
    layer: Layer

    def real(self) -> Array:
        """In the reference's terms."""
        real = to_real(self.stored, self.scales, self.zero)
        return np.asarray(real / _equalising(self.layer, real.shape, *self.factors))


def _equalising(
    layer: Layer, shape: tuple[int, ...], divisors: Array | None, multipliers: Array | None
) -> Array:
    """The factor of each element of a weight, in a shape that broadcasts."""
    if divisors is None and multipliers is None:
        return np.ones((), np.float32)
    outputs = shape[layer.axis or 0]
    factors = np.ones((outputs, 1), np.float32) if divisors is None else 1 / divisors[:, None]
    if multipliers is not None:
        groups = layer.node.attrs.get("group", 1)
        factors = factors * multipliers.reshape(groups, -1).repeat(outputs // groups, 0)
    return factors.T if layer.axis else factors.reshape(*factors.shape, *[1] * (len(shape) - 2))


@dataclass(frozen=True, eq=False)
class ChannelScales(InPlace):
    """The reference's weight, quantised again with a symmetric scale for each channel."""

    kind = "channels"
    stage = 1
    layer: Layer
    original: Original
    may_raise_opset: bool
    # Whether it gives up a bit, so that no sum of two products passes 16 bits.
    is_narrow: bool
    # The latest, by the ids of the factors.
    _made: dict[tuple[int, ...], _Integers] = field(default_factory=dict)

    @staticmethod
    def suits(layers: Sequence[Layer], opset: int, *, is_narrow: bool) -> bool:
        """Whether a weight can be quantised again. `layers` are all those of one weight."""
        weight, known = layers[0].weight, {id(node) for layer in layers for node in layer.path}
        passed = (
            node.outputs[0] for layer in layers for node in layer.path if node is not layer.node
        )
        return (
            isinstance(weight, Constant)
            and weight.dtype in (np.int8, np.uint8)
            and (not is_narrow or _may_overflow(layers))
            and len({layer.axis for layer in layers}) == 1
            and all(id(reader) in known for reader in weight.consumers)
            and all(
                id(reader) in known
                for tensor in passed
                if tensor.producer and tensor.producer.op != "DequantizeLinear"
                for reader in tensor.consumers
            )
            and all(
                layer.axis is not None
                and layer.quantisation is not None
                and not layer.quantisation.block_size
                and (scale := constant_of(layer.quantisation.scale)) is not None
                and element_count(scale) in (1, weight.shape[layer.axis])
                and (layer.taker.op != "DequantizeLinear" or opset >= PER_AXIS_OPSET)
                for layer in layers
            )
        )

    @property
    def is_new(self) -> bool:
        """False if the weight has such scales already."""
        assert self.layer.quantisation is not None
        scale = constant_of(self.layer.quantisation.scale)
        return self.is_narrow or (scale is not None and element_count(scale) == 1)

    def _quantised(self, factors: tuple[Array | None, Array | None]) -> _Integers:
        assert isinstance(self.layer.weight, Constant)
        real, old = self.original.read(), read_values(self.layer.weight)
        real = real * _equalising(self.layer, real.shape, *factors)
        zero = 0 if old.dtype == np.int8 else 128
        top = _NARROW_TOP if self.is_narrow or (zero == 0 and _is_narrow(old)) else 127
        others = tuple(axis for axis in range(real.ndim) if axis != self.layer.axis)
        largest = np.maximum(real.max(others, keepdims=True), -real.min(others, keepdims=True))
        scales = symmetric_scale(np.maximum(largest, largest.max() * _FINEST_STEP or 1), top)
        stored = to_stored(real, scales, zero, old.dtype)
        return _Integers(stored, scales, zero, factors, self.layer)

    def apply(self, working: WorkingCopy) -> None:
        name = self.layer.weight.name
        factors = working.divisors.get(name), working.multipliers.get(name)
        if (key := tuple(map(id, factors))) not in self._made:
            self._made.clear()
            self._made[key] = self._quantised(factors)
        made = self._made[key]
        stored, scales, zero = made.stored, made.scales, made.zero
        working.may_raise_opset = self.may_raise_opset
        layers, working.requantised[name] = working.layers[name], made.real
        for layer in {id(layer.taker): layer for layer in layers}.values():
            assert isinstance(layer.weight, Constant) and layer.quantisation is not None
            layer.weight.values = stored
            scale, zero_point = layer.quantisation.scale, layer.quantisation.zero_point
            vector = scales.ravel().astype(scale.dtype or np.float32)
            zeros = np.full(vector.shape, zero, stored.dtype)
            if layer.is_look_up and layer.taken is layer.node.outputs[0]:
                _scale_rows(working, layer, working.constant(scale, vector[:, None]))
                vector, zeros = np.ones((), vector.dtype), zeros[0]
            elif layer.node.op == "ConvInteger":
                vector, zeros = vector.reshape(-1, *[1] * (stored.ndim - 2)), zeros[0]
            elif layer.taker.op == "DequantizeLinear":
                layer.taker.attrs["axis"] = layer.taken_axis
            _replace_scale(layer, scale, working.constant(scale, vector))
            if zero_point is not None:
                _replace_after(
                    layer.taker, layer.taken, zero_point, working.constant(zero_point, zeros)
                )
            elif zero:
                layer.taker.inputs.append(working.constant(scale, zeros))


def _is_narrow(stored: Array) -> bool:
    return max(-int(stored.min()), int(stored.max())) <= _NARROW_TOP


def _may_overflow(layers: Sequence[Layer]) -> bool:
    weight = layers[0].weight
    is_multiplied = not all(layer.is_look_up for layer in layers)
    if not (is_multiplied and isinstance(weight, Constant) and weight.dtype == np.int8):
        return False
    return not _is_narrow(read_values(weight))


def _scale_rows(working: WorkingCopy, layer: Layer, scales: Constant) -> None:
    """Give each row of a table its scale.

    After a look-up no axis tells the rows apart, so their scales are looked up too.
    """
    result = layer.taker.outputs[0]
    layer.taker.outputs[0] = unscaled = working.variable(result)
    found = working.add(
        layer.taker, "Gather", [scales, layer.node.inputs[1]], working.variable(result)
    )
    working.add(layer.taker, "Mul", [unscaled, found], result)


def _replace_scale(layer: Layer, old: Tensor, new: Tensor) -> None:
    if layer.node.op not in INTEGER_PRODUCTS:
        _replace_after(layer.taker, layer.taken, old, new)
        return
    # It takes no scale: that meets the input's in a Mul.
    other = quantisation_of(layer.node.inputs[0])
    for node in old.consumers:
        if other is not None and other.scale in node.inputs:
            node.inputs[node.inputs.index(old)] = new


def _replace_after(node: Node, stored: Tensor, old: Tensor, new: Tensor) -> None:
    """Replace a scale or a zero point.

    Another input may share the constant, but a tensor's own come after it.
    """
    node.inputs[node.inputs.index(old, node.inputs.index(stored) + 1)] = new


@dataclass(frozen=True, eq=False)
class CorrectedBias(InPlace):
    """Adds to the bias what the rounding of the weight takes from each channel, on average."""

    kind = "bias"
    stage = 3
    layer: Layer
    original: Original
    # The mean of what each element of a channel's weights is multiplied with.
    mean_input: Array
    # By what gives the values of a weight that was quantised again.
    _shifts: dict[object, Array] = field(default_factory=dict)

    @staticmethod
    def suits(layers: Sequence[Layer]) -> bool:
        """Layers that share a weight have other inputs, unless each is in a branch of its own."""
        return len({id(layer.node.graph) for layer in layers}) == len(layers) and all(
            takes_bias(layer) and layer.axis is not None and layer.node.op != "ConvTranspose"
            for layer in layers
        )

    def apply(self, working: WorkingCopy) -> None:
        name = self.layer.weight.name
        real = working.requantised.get(name, lambda: real_values(self.layer.weight))
        for layer in working.layers[name]:
            is_float = layer.taker is not layer.node and isinstance(layer.node.inputs[1], Constant)
            if real is not None and not is_float:
                if (key := working.requantised.get(name)) not in self._shifts:
                    self._shifts.clear()
                    self._shifts[key] = self._shift(self.original.read() - real())
                working.shift_bias(layer, self._shifts[key])

    def _shift(self, lost: Array) -> Array:
        lost = np.moveaxis(lost, self.layer.axis or 0, 0)
        groups = self.layer.node.attrs.get("group", 1)
        lost = lost.reshape(groups, len(lost) // groups, -1)
        shifts = np.einsum("gci,gi->gc", lost, self.mean_input.reshape(groups, -1))
        return np.asarray(shifts, np.float32).ravel()


@dataclass(frozen=True, eq=False)
class MoreBits(InPlace):
    """The reference's weight, in the same blocks of a MatMulNBits, with 8 bits."""

    kind = "bits"
    stage = 1
    layer: Layer
    original: Original
    # The names of the reference's nodes.
    sources: tuple[str, ...]

    @staticmethod
    def suits(layers: Sequence[Layer]) -> bool:
        nodes = [layer.node for layer in layers]
        return all(node.op == "MatMulNBits" and node.attrs.get("bits", 4) < 8 for node in nodes)

    @cached_property
    def _quantised(self) -> tuple[Array, Array]:
        real, size = self.original.read(), self.layer.node.attrs["block_size"]
        blocks = np.pad(real, ((0, 0), (0, -real.shape[1] % size))).reshape(len(real), -1, size)
        scales = symmetric_scale(np.abs(blocks).max(-1, keepdims=True), 127)
        return to_stored(blocks, scales, 128, np.uint8), scales[..., 0]

    def apply(self, working: WorkingCopy) -> None:
        stored, scales = self._quantised
        weight = working.constant(self.layer.weight, stored)
        old = self.layer.node.inputs[2]
        scale = working.constant(old, scales.astype(old.dtype))
        for layer in working.layers[self.layer.weight.name]:
            # With no zero point, it is the middle of the range.
            no_zero_point = [Variable.empty()] if layer.node.inputs[4:] else []
            layer.node.inputs[1:4] = [weight, scale, *no_zero_point]
            # Only at this level has onnxruntime a fast kernel for 8 bits.
            layer.node.attrs.update(bits=8, accuracy_level=INT8_COMPUTE)
        working.requantised[self.layer.weight.name] = None
