"""The distribution of a tensor over many samples, and how well a grid suits it."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from inspector.analysis.values.elements import Array
from inspector.helpers.grids import Range

_RANKS = 96
_LOWEST = np.float32(-np.inf)
# The shares of the observed extremes that are tried as the ends of a range.
_ENDS = np.geomspace(1, 1 / 8, 25)
# A smaller rise of the loss may come from rounding the zero point.
_PAST_THE_BEST = 1.1


class Spread:
    """A few hundred values of each sample: exact at the extremes, and coarser between."""

    def __init__(self) -> None:
        self._values: list[Array] = []
        self._counts: list[Array] = []

    def add(self, values: Array) -> None:
        ordered = np.sort(values.astype(np.float32, copy=False), axis=None)
        # NaN sorts last.
        ordered = ordered[ordered.searchsorted(_LOWEST, "right") : ordered.searchsorted(-_LOWEST)]
        if size := len(ordered):
            middles, counts = _bins(size)
            self._values.append(ordered[middles])
            self._counts.append(counts)

    def join(self, other: "Spread") -> None:
        self._values += other._values
        self._counts += other._counts

    def __bool__(self) -> bool:
        return bool(self._values)

    def _points(self) -> tuple[Array, Array]:
        counts = np.concatenate(self._counts)
        return np.concatenate(self._values).astype(np.float64), counts / counts.sum()

    def clipped(self, grid: Range) -> float:
        """The share of the values that lie more than half a step beyond the grid."""
        values, shares = self._points()
        return float(shares[abs(values - values.clip(grid.low, grid.high)) > grid.scale / 2].sum())

    def error(self, grid: Range) -> float:
        """The relative L2 error that the grid makes."""
        values, shares = self._points()
        return float(np.sqrt(_loss(values, shares, grid) / ((shares * values**2).sum() or 1)))

    def fitted(self, old: Range, *, clipping: bool) -> Range:
        """A grid of the same kind, one-sided, symmetric or free, from the least to the greatest.

        With `clipping`, its ends move in for as long as the squared error falls.
        """
        values, shares = self._points()
        low, high = min(values.min(), 0) * (old.low < 0), max(values.max(), 0)

        if high - low < 1e-30:
            return old
        if not clipping:
            return old.spanning(low, high)
        if high:
            high *= _best_end(lambda end: _loss(values, shares, old.spanning(low, high * end)))
        if low:
            low *= _best_end(lambda end: _loss(values, shares, old.spanning(low * end, high)))
        return old.spanning(low, high)


@lru_cache(maxsize=256)
def _bins(size: int) -> tuple[Array, Array]:
    """The middle rank of each bin of so many sorted values, and how many it holds."""
    half = np.geomspace(1, (size + 1) // 2, _RANKS).astype(np.intp)
    edges = np.unique(np.concatenate([[0], half, size - half, [size]]))
    return (edges[:-1] + edges[1:]) // 2, np.diff(edges)


def _best_end(loss_at: Callable[[float], float]) -> float:
    least, best = math.inf, 1.0
    for end in _ENDS:
        if (loss := loss_at(end)) < least:
            least, best = loss, end
        elif loss > least * _PAST_THE_BEST:
            break
    return best


def _loss(values: Array, shares: Array, grid: Range) -> float:
    """Rounding costs a twelfth of a step squared, but never more than the value itself."""
    kept = values.clip(grid.low, grid.high)
    # A dot product of this size would wake the threads of BLAS, which costs more than it does.
    return float((shares * ((values - kept) ** 2 + np.minimum(kept**2, grid.scale**2 / 12))).sum())
