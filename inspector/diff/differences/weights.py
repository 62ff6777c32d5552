"""The real values of a weight, however it is stored, a block of rows at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from inspector.analysis.quantisation import Quantisation, quantisation_of
from inspector.analysis.statistics import as_native
from inspector.analysis.values.dequantiser import Dequantiser, stored_numbers
from inspector.analysis.values.elements import Elements
from inspector.graph.tensor import Constant, Tensor
from inspector.graph.value_type import declared_type
from inspector.graph.weights import constant_of
from inspector.runtime.inputs.elements import integer_range

Array: TypeAlias = NDArray[Any]

NARROW_FLOATS = ("float16", "bfloat16")
_SAMPLED_ELEMENTS, _SAMPLED_PLACES = 2**14, 16
_KEEPS_VALUES = ("Cast", "CastLike", "Identity", "DequantizeLinear", "QuantizeLinear")
_KEEPS_ORDER = ("Reshape", "Unsqueeze", "Squeeze", "Flatten")
_LONGEST_CHAIN = 8
# Fewer numbers than this were chosen, as a picture's mean or a Resize's scales are, and not learnt.
LEARNT = 9
# Rounding moves a value by half a step. The rest is room for the quantiser's own arithmetic.
SLACK_STEPS = 0.6


class WeightBlock(NamedTuple):
    """A run of a weight's real values."""

    values: Array
    # How far quantisation may have moved each value.
    slack: Array | float


@dataclass(frozen=True, eq=False)
class Weight:
    """A constant as an operator sees it."""

    constant: Constant
    # The stored axes in the order in which the operator sees them, if that is another.
    order: tuple[int, ...] | None = None
    # A Reshape lies on the way, so its stored shape says nothing.
    reshaped: bool = False
    # What the graph reads. A Constant node's value has no name and no readers of its own.
    tensor: Tensor | None = None
    # What a QuantizeLinear on the way makes of it.
    quantised: Tensor | None = None

    @property
    def name(self) -> str:
        return "" if self.tensor is None else self.tensor.name

    @cached_property
    def dtype(self) -> str:
        return declared_type(self.constant).dtype or "?"

    @cached_property
    def shape(self) -> tuple[int, ...]:
        stored = self.stored.shape
        return stored if self.order is None else tuple(stored[axis] for axis in self.order)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_real(self) -> bool:
        return "float" in self.dtype or self.dequantiser is not None

    @property
    def precision(self) -> float:
        """The relative error that storing a value in this type may bring."""
        if "float" not in self.dtype:
            return 1e-6 if self.is_real else 0.0
        limits = ml_dtypes.finfo(self.constant.dtype)  # type: ignore[no-untyped-call]
        return max(float(limits.eps), 1e-13 if self.dtype == "float64" else 1e-6)

    @property
    def stored(self) -> Elements:
        """Its numbers, unpacked."""
        return self._numbers[0]

    @property
    def dequantiser(self) -> Dequantiser | None:
        return self._numbers[1]

    @cached_property
    def rounder(self) -> tuple[Dequantiser, range | None] | None:
        """The scales and the integers that it is rounded to: as stored, or by a node on the way."""
        if self.dequantiser is not None:
            return self.dequantiser, self.levels
        found = None if self.quantised is None else quantisation_of(self.quantised)
        if found is None or (dequantiser := dequantiser_for(found, self.stored.shape)) is None:
            return None
        zero_points = dequantiser.zero_point
        dtype = np.dtype(np.uint8) if zero_points is None else zero_points.dtype
        return dequantiser, integer_range(dtype) if "int" in dtype.name else None

    @property
    def is_coarse(self) -> bool:
        """Whether it is quantised, even if by a scale that is not known."""
        return self.rounder is not None or self.dtype in ("int8", "uint8")

    @cached_property
    def relative_step(self) -> float:
        """The typical step of its rounding, as a share of its typical value."""
        if self.is_coarse and self.rounder is None:
            return 1 / (float(np.std(self.stored.whole())) or 1)
        if self.rounder is None or self.rounder[1] is None:
            return self.precision
        scale = self.rounder[0].scale.whole()
        values = np.concatenate([block.values.ravel() for block in self.sample()])
        steps, sizes = (np.mean(np.square(a, dtype=np.float64)) for a in (scale, values))
        return math.sqrt(steps / sizes) if sizes else 0.0

    def whole(self) -> Array:
        """All its real values."""
        values = self._read(0, (self.stored.shape or (1,))[0]).values
        return values.transpose(self.order or range(values.ndim))

    @property
    def levels(self) -> range | None:
        """The integers that can be stored, if it is quantised to integers."""
        if self.dequantiser is None or "int" not in self.dtype:
            return None
        packing = self.dequantiser.quantisation.packing
        return range(2**packing.bits) if packing else integer_range(self.constant.dtype)

    @cached_property
    def _numbers(self) -> tuple[Elements, Dequantiser | None]:
        plain = Elements.of_weight(self.constant)
        if self.tensor is None or self.dtype in ("float32", "int64"):
            return plain, None
        stored, dequantiser = stored_numbers(self.tensor, constant_elements)
        return stored or plain, dequantiser

    def transposed(self, order: tuple[int, ...] | None = None) -> "Weight":
        """The weight with its axes in another order. By default, with its last two axes swapped."""
        rank = len(self.shape)
        order = order or (*range(rank - 2), rank - 1, rank - 2)
        if rank < 2 or sorted(order) != list(range(rank)):
            return self
        joined = tuple((self.order or range(rank))[axis] for axis in order)
        moved = replace(self, order=None if joined == tuple(range(rank)) else joined)
        vars(moved)["_numbers"] = self._numbers
        return moved

    def blocks(self, rows: int, elements: int) -> Iterator[WeightBlock]:
        """The values as a matrix of as many rows, in pieces that do not depend on the storage."""
        width = self.size // rows
        height = max(1, elements // width)
        streams = self.order is None and self.shape[:1] == (rows,)
        whole = None if streams else self._whole(rows)
        for start in range(0, rows, height):
            stop = min(start + height, rows)
            if whole is not None:
                yield WeightBlock(whole.values[start:stop], _rows_of(whole.slack, start, stop))
                continue
            values, slack = self._read(start, stop)
            if np.ndim(slack):
                slack = np.broadcast_to(slack, values.shape).reshape(-1, width)
            yield WeightBlock(values.reshape(-1, width), slack)

    def corner(self, elements: int) -> WeightBlock:
        """About so many of its first values, which are quick to read however it is stored."""
        sizes = [size for size in self.shape if size > 1]
        side = math.ceil(elements ** (1 / len(sizes[:2]))) if sizes else 1
        rows = min(side, (self.stored.shape or (1,))[0])
        values, slack = self._read(0, rows, side)
        parts = values, np.broadcast_to(slack, values.shape)
        return WeightBlock(*(part.transpose(self.order or range(part.ndim)) for part in parts))

    def sample(self) -> Iterator[WeightBlock]:
        """Some stored rows from all over the weight."""
        rows = (self.stored.shape or (1,))[0]
        height = max(1, _SAMPLED_ELEMENTS // _SAMPLED_PLACES // (self.size // rows))
        for start in range(0, rows, max(height, rows // _SAMPLED_PLACES)):
            yield self._read(start, min(start + height, rows))

    def _whole(self, rows: int) -> WeightBlock:
        values, slack = self._read(0, (self.stored.shape or (1,))[0])

        def arranged(array: Array) -> Array:
            return array.transpose(self.order or range(array.ndim)).reshape(rows, -1)

        if np.ndim(slack):
            slack = arranged(np.broadcast_to(slack, values.shape))
        return WeightBlock(arranged(values), slack)

    def _read(self, start: int, stop: int, most: int | None = None) -> WeightBlock:
        """Stored rows `start` to `stop`, with at `most` so many places along each other axis."""
        shape = self.stored.shape
        width = math.prod(shape[1:])
        stored = self.stored.read(start * width, stop * width)
        stored = stored if self.dtype == "string" else as_native(stored)
        stored = stored.reshape((stop - start, *shape[1:]) if shape else ())
        stored = stored[(..., *[slice(most)] * (stored.ndim - 1))]
        if self.dequantiser is None:
            return WeightBlock(
                stored.astype(np.float32) if stored.dtype == np.float16 else stored, 0.0
            )
        places = [range(start, stop), *map(range, stored.shape[1:])][: len(shape)]
        scale, offset = (most is None and self._common_line) or self.dequantiser.line(places)
        values = np.asarray(stored, np.float32) * scale
        values += offset
        slack = np.abs(scale) * SLACK_STEPS
        if self.dequantiser.quantisation.packing and (levels := self.levels):
            # With so few levels, quantisers give up a step at one end to use them all.
            slack = np.where((stored == 0) | (stored == levels[-1]), 1.8 * slack, slack)
        return WeightBlock(np.asarray(values), slack if slack.size > 1 else slack.item())

    @cached_property
    def _common_line(self) -> tuple[Array, Array] | None:
        """That of all rows, unless each has a scale of its own."""
        found = self.dequantiser
        if found is None or found.scale.shape[:1] > (1,):
            return None
        return found.line([range(1), *map(range, self.stored.shape[1:])][: len(self.stored.shape)])


def weight_behind(tensor: Tensor) -> Weight | None:
    """The constant that a tensor is, or is made from by conversions and changes of shape."""
    orders: list[tuple[int, ...] | None] = []
    reshaped, quantised = False, None
    for _ in range(_LONGEST_CHAIN):
        if (constant := constant_of(tensor)) is not None:
            weight = Weight(constant, reshaped=reshaped, tensor=tensor, quantised=quantised)
            # It stores a row for each column of the matrix that it stands for.
            if weight.dequantiser and weight.dequantiser.quantisation.op == "MatMulNBits":
                weight = weight.transposed()
            for order in reversed(orders):
                weight = weight.transposed(order or tuple(reversed(range(len(weight.shape)))))
            return weight
        node = tensor.producer
        if node is None or not node.inputs:
            break
        quantised = tensor if node.op == "QuantizeLinear" else quantised
        if node.op == "Transpose":
            orders.append(tuple(node.attrs.get("perm", ())))
        elif node.op in _KEEPS_ORDER and not orders:
            reshaped = True
        elif node.op not in _KEEPS_VALUES:
            break
        tensor = node.inputs[0]
    return None


def dequantiser_for(found: Quantisation, shape: tuple[int, ...]) -> Dequantiser | None:
    """What makes a tensor of this shape real.

    None unless the scale and the zero point are constants.
    """
    scale = constant_elements(found.scale)
    zero_point = None if found.zero_point is None else constant_elements(found.zero_point)
    if scale is None or (zero_point is None) != (found.zero_point is None):
        return None
    return Dequantiser.fitted(found, shape, scale, zero_point)


def constant_elements(tensor: Tensor) -> Elements | None:
    constant = constant_of(tensor)
    return None if constant is None else Elements.of_weight(constant)


def _rows_of(slack: Array | float, start: int, stop: int) -> Array | float:
    return slack[start:stop] if isinstance(slack, np.ndarray) else slack
