"""A plane of any size, reduced to the cells of a picture."""

import math
from dataclasses import dataclass

import numpy as np

from inspector.analysis.values.elements import Array
from inspector.analysis.values.slices import Plane
from inspector.helpers.masks import masked

# A plane with more elements than this is sampled.
_MOST_READ = 1 << 20


def sampled(plane: Plane) -> Plane:
    """The plane, or evenly spaced rows and columns of it if it is large."""
    spread = plane.spread
    steps = dict.fromkeys(spread, 1)

    def length(axis: int) -> int:
        return len(spread[axis][:: steps[axis]])

    while math.prod(map(length, spread)) > _MOST_READ:
        steps[max(spread, key=length)] *= 2
    return plane.replacing({axis: spread[axis][::step] for axis, step in steps.items()})


def pooled(values: Array, most: tuple[int, ...]) -> Array:
    """At most `most` cells along each axis. The largest magnitude stands for its block."""
    high = low = values
    for axis, limit in enumerate(most):
        starts = np.arange(0, values.shape[axis], block_length(values.shape[axis], limit))
        high, low = np.maximum.reduceat(high, starts, axis), np.minimum.reduceat(low, starts, axis)
    return np.where(np.abs(low) > np.abs(high), low, high)


def block_length(length: int, limit: int) -> int:
    return math.ceil(length / limit)


@dataclass(frozen=True)
class ColourRange:
    low: float
    high: float
    # Whether values that look like an attention mask were left out.
    masked: bool

    @classmethod
    def of(cls, *arrays: Array) -> "ColourRange":
        finite = np.concatenate([array[np.isfinite(array)] for array in arrays])
        usual = finite[~masked(finite)]
        kept = usual if usual.any() else finite
        if not kept.size:
            return cls(0.0, 0.0, masked=False)
        return cls(float(kept.min()), float(kept.max()), masked=kept.size < finite.size)

    @property
    def reach(self) -> float:
        return max(abs(self.low), abs(self.high))
