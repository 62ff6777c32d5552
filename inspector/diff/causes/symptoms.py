"""A pattern in a region's result, which points the way where no narrow cause does."""

import numpy as np

from inspector.analysis.statistics import as_native
from inspector.diff.causes.trials import Trials
from inspector.diff.differences.weights import Array
from inspector.diff.statement import Statement

# A pattern must account for all but this share of the difference.
_UNEXPLAINED = 0.01
# Sorted, the values of a result in another order differ by rounding alone.
_ROUNDING = 1e-4


def symptom_of(trials: Trials) -> Statement | None:
    expected, got = trials.array(trials.region.outputs[0].reference), trials.results_on({})[1]
    if not all(isinstance(v, np.ndarray) and v.dtype.kind in "fViu" for v in (expected, got)):
        return None
    x, y = (as_native(value).astype(np.float64) for value in (expected, got))
    if x.shape != y.shape:
        kind = "result_reshaped" if x.size == y.size and _are_reordered(x, y) else "result_shape"
        return Statement(kind, got=y.shape, wanted=x.shape)
    if not np.isfinite(x).all() or not x.any():
        return None
    if not np.isfinite(y).all():
        return Statement("result_not_finite")
    room = np.linalg.norm(y - x) * _UNEXPLAINED
    factor, shift = np.vdot(x, y) / np.vdot(x, x), np.mean(y - x)
    if np.linalg.norm(y - factor * x) < room:
        return Statement("result_scaled", factor=float(factor))
    if np.linalg.norm(y - x - shift) < room:
        return Statement("result_shifted", shift=shift)
    if room < _ROUNDING * np.linalg.norm(x) or not _are_reordered(x, y):
        return None
    axis = next((axis for axis in range(x.ndim) if _are_reordered(x, y, axis)), None)
    return Statement("result_reordered") if axis is None else Statement("axis_reordered", axis=axis)


def _are_reordered(expected: Array, got: Array, axis: int | None = None) -> bool:
    gap = np.linalg.norm(np.sort(got, axis) - np.sort(expected, axis))
    return bool(gap < _ROUNDING * np.linalg.norm(expected))
