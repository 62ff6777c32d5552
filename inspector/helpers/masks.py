"""What counts as a mask: the large negative numbers with which attention leaves scores out."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Masks add -10000, or anything down to minus infinity, to scores of ordinary size.
MASK = -5000.0
# Large negative numbers are a mask only if they stand this many times apart from the others.
_GAP = 10
# Nothing that a model computes comes so near the end of float32.
_VAST = 1e30


def stands_apart(smallest_masked: float, largest_other: float) -> bool:
    """Whether the elements at `MASK` or below are a mask. Both arguments are magnitudes."""
    return smallest_masked >= largest_other * _GAP


def masked(values: NDArray[Any]) -> NDArray[np.bool_]:
    """The elements that are a mask."""
    low = values <= MASK
    smallest = float(-values[low].max()) if low.any() else 0.0
    is_mask = stands_apart(smallest, float(np.abs(values[~low]).max(initial=0)))
    return low if is_mask else np.zeros_like(low)


def is_mask_peak(peak: float) -> bool:
    """Whether a tensor's largest magnitude is the end of its type, with which masks are filled."""
    return peak >= _VAST or peak == float(np.finfo(np.float16).max)
