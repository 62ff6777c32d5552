"""The real values of any part of a quantised tensor."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from inspector.analysis.quantisation import Quantisation, quantisation_of
from inspector.analysis.values.elements import Array, Elements
from inspector.analysis.values.packing import unpack
from inspector.graph.tensor import Tensor

# Up to this many scales, it is quicker to read them all than to find those that are needed.
_READ_WHOLE = 1 << 14


@dataclass(frozen=True)
class Dequantiser:
    """`scale` and `zero_point` have the tensor's rank: along each axis, one for each block."""

    quantisation: Quantisation
    scale: Elements
    zero_point: Elements | None
    blocks: tuple[int, ...]

    @classmethod
    def fitted(
        cls,
        quantisation: Quantisation,
        shape: tuple[int, ...],
        scale: Elements,
        zero_point: Elements | None,
    ) -> "Dequantiser | None":
        """None if the scale does not fit the shape, in a model that could not run either."""
        axis = quantisation.axis
        if axis is not None:
            axis = axis % len(shape) if -len(shape) <= axis < len(shape) else None
        blocks = tuple(
            max(1, quantisation.block_size) if i == axis else 1 for i in range(len(shape))
        )
        counts = [-(-size // block) for size, block in zip(shape, blocks, strict=True)]
        parts = [_in_rank(part, shape, axis) for part in (scale, zero_point) if part is not None]
        for part in parts:
            if len(part.shape) != len(shape) or any(
                size not in (1, count) for size, count in zip(part.shape, counts, strict=True)
            ):
                return None
        return cls(quantisation, parts[0], None if zero_point is None else parts[1], blocks)

    @property
    def channel_axis(self) -> int | None:
        sizes = zip(self.scale.shape, self.blocks, strict=True)
        varying = [axis for axis, (size, block) in enumerate(sizes) if size > 1 and block == 1]
        return varying[-1] if varying else None

    def real(self, stored: Array, axes: Sequence[range]) -> Array:
        """`stored` is what `Elements.take(axes)` gave."""
        values = stored.astype(np.float64)
        if self.zero_point is not None:
            values = values - self._at(self.zero_point, axes)
        return np.asarray(values * self._at(self.scale, axes))

    def real_elements(self, stored: Elements) -> Elements:
        """All of `stored` as real values. It is read in whole rows."""
        rest = stored.shape[1:]
        row = math.prod(rest)

        def read(start: int, stop: int) -> Array:
            rows = range(start // row, -(-stop // row))
            numbers = stored.read(rows.start * row, rows.stop * row).reshape(-1, *rest)
            real = self.real(numbers, [rows, *map(range, rest)]).ravel()
            return real[start - rows.start * row : stop - rows.start * row]

        return Elements(stored.shape, read)

    def line(self, axes: Sequence[range]) -> tuple[Array, Array]:
        """The scale and the offset at those places: real = stored * scale + offset."""
        scale = self._at(self.scale, axes)
        zero_point = 0 if self.zero_point is None else self._at(self.zero_point, axes)
        return scale.astype(np.float32), np.asarray(-zero_point * scale, np.float32)

    def _at(self, part: Elements, axes: Sequence[range]) -> Array:
        places = [
            np.arange(at.start, at.stop, at.step) // block if size > 1 else np.zeros(1, np.intp)
            for at, block, size in zip(axes, self.blocks, part.shape, strict=True)
        ]
        if part.size <= _READ_WHOLE:
            return np.asarray(part.whole()[np.ix_(*places)], np.float64)
        # Each block's number is read once, however many elements share it.
        found = [np.unique(positions, return_inverse=True) for positions in places]
        values = part.take([blocks for blocks, _ in found]).astype(np.float64)
        for axis, (_, spread) in enumerate(found):
            values = values.take(spread, axis)
        return values


def stored_numbers(
    tensor: Tensor, elements_of: Callable[[Tensor], Elements | None]
) -> tuple[Elements | None, Dequantiser | None]:
    """A tensor's numbers, unpacked, and what makes them real if it is quantised."""
    stored, found = elements_of(tensor), quantisation_of(tensor)
    if stored is None or found is None:
        return stored, None
    parts = found.scale, found.zero_point, found.second_scale
    scale, zero_point, second = read = [None if t is None else elements_of(t) for t in parts]
    if scale is None or [part is None for part in parts] != [part is None for part in read]:
        return stored, None
    if second is not None:
        scale = Elements.of_value("", scale.whole() * second.whole().ravel()[:1].reshape(()))
    if found.packing is not None:
        unpacked = unpack(found, stored, scale, zero_point)
        if unpacked is None:
            return stored, None
        stored, scale, zero_point = unpacked
    return stored, Dequantiser.fitted(found, stored.shape, scale, zero_point)


def _in_rank(part: Elements, shape: tuple[int, ...], axis: int | None) -> Elements:
    ones = (1,) * len(shape)
    if part.size == 1:
        fitted = ones
    elif axis is not None and part.size == max(part.shape) and len(part.shape) != len(shape):
        fitted = (*ones[:axis], part.size, *ones[axis + 1 :])
    elif len(part.shape) == 1 and len(shape) > 1:
        fitted = (*ones[1:], part.size)
    elif len(part.shape) == 2 and len(shape) == 3:  # An LSTM's: by direction and by column.
        fitted = (part.shape[0], 1, part.shape[1])
    else:
        fitted = part.shape
    return Elements(fitted, part.read)
