"""Relative L2 distance, and the small previews by which tensors are screened.

These run beside onnxruntime, so that activations need not cross to the parent.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inspector.helpers.distance import RELATIVE_FLOOR
from inspector.helpers.masks import MASK, stands_apart

PREVIEW_SIZE = 256

_CHUNK = 1 << 15
# Below this, squares have vanished in float32.
_SMALLEST_SUM = 1e-24


def relative_error(reference: NDArray[Any], candidate: NDArray[Any], whole: bool = False) -> float:
    """‖candidate - reference‖ / ‖reference‖. Infinite if shapes, NaNs or infinities differ.

    Elements that both sides mask are left out: they would drown every other difference.
    With `whole` they must agree too: it is the larger of the errors with and without them.
    """
    if reference.shape != candidate.shape:
        return math.inf
    if reference.size == 0:
        return 0.0
    if "O" in (reference.dtype.kind, candidate.dtype.kind):
        return 0.0 if np.array_equal(reference, candidate) else math.inf
    with np.errstate(all="ignore"):
        if reference.dtype.kind == candidate.dtype.kind == "f":
            gap = scale = 0.0
            for expected, got in _chunks(reference, candidate, np.result_type(reference, "f")):
                difference = got - expected
                gap += float(difference @ difference)
                scale += float(expected @ expected)
            if _is_ordinary(reference, gap, scale):
                return math.sqrt(gap / scale)
        return _careful_error(reference, candidate, whole)


def plain_figures(reference: NDArray[Any], candidate: NDArray[Any]) -> list[float] | None:
    """The relative error and the figures of `max_diff` in one quick pass, for ordinary float32."""
    is_plain = reference.dtype == candidate.dtype == np.float32 and reference.size > 0
    if not is_plain or reference.shape != candidate.shape:
        return None
    squares = scale = largest = relative = total = 0.0
    first, second = reference.ravel(), candidate.ravel()
    with np.errstate(all="ignore"):
        for start in range(0, first.size, _CHUNK):
            expected = first[start : start + _CHUNK]
            gaps, sizes = second[start : start + _CHUNK] - expected, np.abs(expected)
            np.abs(gaps, out=gaps)
            squares, scale = squares + float(gaps @ gaps), scale + float(sizes @ sizes)
            largest, total = max(largest, float(gaps.max())), total + float(gaps.sum())
            sizes += RELATIVE_FLOOR
            relative = max(relative, float(np.divide(gaps, sizes, out=sizes).max()))
    if not _is_ordinary(reference, squares, scale):
        return None
    return [math.sqrt(squares / scale), largest, relative, total, float(first.size), 0.0]


def _is_ordinary(reference: NDArray[Any], gap: float, scale: float) -> bool:
    """Whether two sums of squares can be trusted. A mask would have made the reference's large."""
    is_unmasked = scale < MASK**2 / 2 or reference.min() > MASK
    return bool(math.isfinite(gap + scale) and scale > _SMALLEST_SUM and is_unmasked)


def preview_of(value: NDArray[Any]) -> NDArray[np.float64]:
    """The same elements of any two arrays of one shape."""
    picked = value.flat[_positions(value.size)] if value.size > PREVIEW_SIZE else value.ravel()
    return np.asarray(picked.real, np.float64)


@lru_cache(maxsize=1024)
def _positions(size: int) -> NDArray[np.int64]:
    # Steps of the golden ratio spread evenly, and never fall in with the length of an axis.
    spread = np.arange(PREVIEW_SIZE) * (math.sqrt(5) - 1) / 2 % 1
    return np.sort(spread * size).astype(np.int64)


def _chunks(reference: NDArray[Any], candidate: NDArray[Any], dtype: Any) -> Iterator[Any]:
    if reference.size <= _CHUNK:
        return iter([(np.asarray(reference, dtype).ravel(), np.asarray(candidate, dtype).ravel())])
    return np.nditer(
        (reference, candidate),
        flags=["external_loop", "buffered"],
        op_dtypes=[dtype, dtype],
        casting="unsafe",
        buffersize=_CHUNK,
    )


@dataclass
class _Norms:
    gap: float = 0.0
    scale: float = 0.0
    largest: float = 0.0
    smallest: float = math.inf
    count: int = 0

    def add(self, expected: NDArray[Any], got: NDArray[Any]) -> None:
        if not expected.size:
            return
        self.count += expected.size
        sizes = np.abs(expected)
        self.smallest = min(self.smallest, float(sizes.min()))
        finite = np.isfinite(expected) & np.isfinite(got)
        if not finite.all():
            if not np.array_equal(expected[~finite], got[~finite], equal_nan=True):
                self.gap = math.inf
            expected, got, sizes = expected[finite], got[finite], sizes[finite]
        self.largest = max(self.largest, float(sizes.max(initial=0)))
        self.gap = math.hypot(self.gap, _norm(np.abs(got - expected)))
        self.scale = math.hypot(self.scale, _norm(sizes))


def _norm(sizes: NDArray[np.float64]) -> float:
    top = float(sizes.max(initial=0))
    if not 0 < top < math.inf:
        return top
    return top * float(np.linalg.norm(sizes / top))


def _careful_error(reference: NDArray[Any], candidate: NDArray[Any], whole: bool) -> float:
    kinds = {reference.dtype.kind, candidate.dtype.kind}
    plain, masked = _Norms(), _Norms()
    for expected, got in _chunks(reference, candidate, complex if "c" in kinds else float):
        low = (expected.real <= MASK) & (got.real <= MASK)
        if low.any():
            masked.add(expected[low], got[low])
            expected, got = expected[~low], got[~low]
        plain.add(expected, got)
    together = _ratio(math.hypot(plain.gap, masked.gap), math.hypot(plain.scale, masked.scale))
    if kinds & set("iu") or not plain.count or not stands_apart(masked.smallest, plain.largest):
        return together
    return max(_ratio(plain.gap, plain.scale), together if whole else 0.0)


def _ratio(gap: float, scale: float) -> float:
    if gap in (0, math.inf):
        return gap
    # Against a reference of zeros, the candidate sets the scale.
    return gap / scale if scale else 1.0
