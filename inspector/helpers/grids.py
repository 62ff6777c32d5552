"""Grids: the numbers that a narrow type or a quantisation can hold, and values rounded to them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]


class Grid(NamedTuple):
    """Multiples of a step, from `low` to `high` steps. One of the first four fields sets it."""

    # One for all, or an array of the value's rank, with one for each of `blocks` along each axis.
    step: Any = None
    # A float with this many binary digits. Its step is at least `finest`. With a `step` too, as
    # float8 has, it is a float times that scale.
    digits: int = 0
    # This many levels over the range of the values: of all, or of each channel along `axis`.
    levels: int = 0
    # This share of the values' root mean square.
    share: float = 0.0
    # None: nothing is clipped. Of a float, these are numbers, and with no `low` the rest overflows.
    low: Any = None
    high: Any = None
    finest: float = 0.0
    axis: int | None = None
    blocks: tuple[int, ...] = ()
    # The order of the value's axes that `step` is written for.
    axes: tuple[int, ...] | None = None

    def unbounded(self) -> "Grid":
        return self._replace(low=None, high=None, finest=0.0)

    @property
    def is_even(self) -> bool:
        """Whether it is one range, in equal steps."""
        return isinstance(self.step, float) and not self.digits


@dataclass(frozen=True)
class Range:
    """The values that an integer type stands for: (stored - zero_point) * scale."""

    scale: float
    zero_point: int
    dtype: np.dtype[Any]

    @property
    def low(self) -> float:
        return (int(np.iinfo(self.dtype).min) - self.zero_point) * self.scale

    @property
    def high(self) -> float:
        return (int(np.iinfo(self.dtype).max) - self.zero_point) * self.scale

    def spanning(self, low: float, high: float) -> "Range":
        """One of the same kind, symmetric or not, from `low` to `high`, which have 0 between."""
        limits = np.iinfo(self.dtype)
        if limits.min and self.zero_point == 0:
            return Range(float(np.float32(max(-low, high) / limits.max)), 0, self.dtype)
        scale = float(np.float32((high - low) / (int(limits.max) - int(limits.min))))
        return Range(scale, int(limits.min) + round(-low / scale), self.dtype)


@np.errstate(all="ignore")
def rounded(value: Array, grid: Grid, dither: int = 0) -> Array:
    """A value on the grid.

    With a seed for `dither`, each element moves at random within its step instead.
    """
    if not isinstance(value, np.ndarray) or value.dtype.kind != "f" or not value.size:
        return value
    x = np.asarray(value if grid.axes is None else value.transpose(grid.axes))
    x = x.astype(np.promote_types(x.dtype, np.float32), copy=False)
    if grid.digits and grid.step is not None:
        scale = spread(grid.step, grid.blocks, x.shape)
        stored = np.asarray(
            x / scale if grid.low is None else (x / scale).clip(grid.low, grid.high)
        )
        counts = rounded(stored, grid._replace(step=None, low=None, axes=None), dither) * scale
    else:
        counts = _rounded(x, grid, dither)
    result = counts if grid.axes is None else counts.transpose(np.argsort(grid.axes))
    return np.asarray(result, value.dtype, order="C")


def _rounded(x: Array, grid: Grid, dither: int) -> Array:
    step = _step(x, grid)
    counts = np.asarray(x / step)
    if dither or grid.share:
        noise = np.random.default_rng(dither).random(x.shape, np.float32) - np.float32(0.5)
        # Zeros, masks and counts are exact in every type, and much may hang on that.
        counts += noise * (x != np.rint(x))
    else:
        np.rint(counts, out=counts)
    if grid.low is not None:
        np.clip(
            counts,
            *(spread(end, grid.blocks, x.shape) for end in (grid.low, grid.high)),
            out=counts,
        )
    counts *= step
    if grid.digits and grid.high is not None:
        counts = np.where(np.abs(counts) > grid.high, counts * np.inf, counts)
    elif grid.low is None and not np.isfinite(counts.sum()):
        counts = np.where(np.isfinite(counts), counts, x)
    return counts


def _step(x: Array, grid: Grid) -> Any:
    if grid.digits:
        step = np.ldexp(x.dtype.type(1), np.frexp(x)[1] - grid.digits)
        return np.maximum(step, max(grid.finest, float(np.finfo(x.dtype).tiny)))
    if grid.share:
        step = grid.share * np.sqrt(np.mean(np.square(x)))
    elif grid.levels and grid.blocks:
        # Each block along the last axis has a range of its own, around zero.
        starts = np.arange(0, x.shape[-1], grid.blocks[-1])
        largest = np.maximum.reduceat(np.abs(x), starts, axis=-1) / (grid.levels // 2 - 1)
        step = np.repeat(largest, grid.blocks[-1], axis=-1)[..., : x.shape[-1]]
    elif grid.levels:
        others = None if grid.axis is None else tuple(np.delete(range(x.ndim), grid.axis))
        ends = (end(x, others, keepdims=True, initial=0) for end in (np.max, np.min))
        step = np.subtract(*(end / (grid.levels - 1) for end in ends))
    else:
        step = spread(grid.step, grid.blocks, x.shape)
    return np.where(np.isfinite(step) & (step != 0), step, 1e-30).astype(x.dtype)


def spread(part: Any, blocks: tuple[int, ...], shape: tuple[int, ...]) -> Any:
    """What each block has, for each of its elements."""
    for axis, block in enumerate(blocks if np.ndim(part) else ()):
        if block > 1 and part.shape[axis] > 1:
            part = np.repeat(part, block, axis)[(*[slice(None)] * axis, slice(shape[axis]))]
    return part


@np.errstate(all="ignore")
def to_real(stored: Array, scale: Any, zero_point: int) -> Array:
    return np.asarray((stored.astype(np.float32) - zero_point) * np.asarray(scale, np.float32))


@np.errstate(all="ignore")
def to_stored(real: Array, scale: Any, zero_point: int, dtype: DTypeLike) -> Array:
    scale = np.asarray(scale, np.float32)
    if np.dtype(dtype).kind not in "iu":
        return np.asarray(real / scale, dtype)
    limits: Any = np.iinfo(np.dtype(dtype).name)
    levels = range(limits.min - zero_point, limits.max + 1 - zero_point)
    return np.asarray(nearest_levels(real / scale, levels) + zero_point, dtype, order="C")


def nearest_levels(counts: Array, levels: range) -> Array:
    """Whole numbers within the levels, as floats."""
    # float32 would round the ends of a wide type out of its range.
    exact = np.float64 if levels.stop > 2**16 else np.float32
    return np.asarray(np.rint(counts).astype(exact, copy=False).clip(levels[0], levels[-1]))


def symmetric_scale(largest: Array, top: int) -> Array:
    """The step with which `top` steps on either side of zero reach the `largest` magnitudes."""
    return np.maximum(largest / top, 1e-30).astype(np.float32)
