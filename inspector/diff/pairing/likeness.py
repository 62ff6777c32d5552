"""How alike two tensors are, judged by their samples."""

import math
from collections.abc import Iterable
from functools import cache

import numpy as np

from inspector.diff.regions import Axes
from inspector.runtime.held import Glimpse
from inspector.runtime.worker.errors import relative_error

# The relative error that a few operations in each type can make by rounding alone.
ROUNDING = 1e-5
_COARSE_ROUNDING = {"float16": 2e-3, "bfloat16": 1.6e-2}
_SAME_WEIGHTS = 0.9


@cache
def family(dtype: str) -> str:
    """Tensors pair only within a family: quantised integers stand for no float, nor any index."""
    if dtype in ("float16", "bfloat16", "float32", "float64"):
        return "float"
    return "integer" if dtype in ("int32", "int64", "uint32", "uint64") else dtype.lstrip("u")


def rounding(*dtypes: str | None) -> float:
    return max((_COARSE_ROUNDING.get(dtype or "", ROUNDING) for dtype in dtypes), default=ROUNDING)


def distance(reference: Glimpse, candidate: Glimpse) -> float:
    if reference.sample is None or candidate.sample is None:
        return math.inf
    if reference.fingerprint == candidate.fingerprint:
        return 0.0
    return relative_error(reference.sample, candidate.sample)


def is_telling(glimpse: Glimpse) -> bool:
    """Zeros and ones turn up in many unrelated tensors."""
    sample = glimpse.sample
    return sample is not None and bool((np.isfinite(sample) & (sample != 0) & (sample != 1)).any())


def channel_moves(rank: int) -> list[Axes]:
    """Channels from last to first, and from first to last."""
    if not 3 <= rank <= 5:
        return []
    return list(dict.fromkeys([(0, rank - 1, *range(1, rank - 1)), (0, *range(2, rank), 1)]))


def moved_shape(shape: tuple[int, ...], axes: Axes) -> tuple[int, ...]:
    return shape if axes is None else tuple(shape[axis] for axis in axes)


def share_weights(ours: Iterable[Glimpse], theirs: Iterable[Glimpse]) -> bool:
    """Whether a weight is on both sides. Correlation sees through quantisation."""
    others = list(theirs)
    return any(_correlated(first, second) for first in ours for second in others)


def _correlated(first: Glimpse, second: Glimpse) -> bool:
    if first.shape != second.shape or first.sample is None or second.sample is None:
        return False
    with np.errstate(all="ignore"):
        return bool(np.corrcoef(first.sample, second.sample)[0, 1] > _SAME_WEIGHTS)
