"""How far apart two arrays are, in memory that does not grow with them."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# Small enough that a chunk's float64 temporaries stay in the processor's cache.
_CHUNK = 1 << 14
# Keeps the relative distance finite where zero is expected.
RELATIVE_FLOOR = 1e-3


class Distance(NamedTuple):
    abs: float = 0.0
    rel: float = 0.0
    sum: float = 0.0
    n: float = 0.0
    dnan: float = 0.0


MISMATCH = Distance(math.inf, math.inf, math.inf, math.inf, math.inf)


def combined(parts: Iterable[Distance]) -> Distance:
    total = Distance()
    for part in parts:
        total = Distance(
            max(total.abs, part.abs),
            max(total.rel, part.rel),
            total.sum + part.sum,
            total.n + part.n,
            total.dnan + part.dnan,
        )
    return total


def array_distance(expected: NDArray[Any], got: NDArray[Any]) -> Distance:
    if expected.shape != got.shape:
        return MISMATCH
    if expected.size == 0:
        return Distance()
    if _holds_text(expected) != _holds_text(got):
        return MISMATCH
    if _holds_text(expected):
        pairs = zip(expected.flat, got.flat, strict=True)
        gap = 0.0 if all(_encoded(one) == _encoded(other) for one, other in pairs) else math.inf
        return Distance(gap, gap, gap, float(expected.size))
    with np.errstate(all="ignore"):
        return combined(_chunk_distance(*pair) for pair in _widened_chunks(expected, got))


def _holds_text(array: NDArray[Any]) -> bool:
    return array.dtype.kind in "OSTU" and isinstance(array.flat[0], str | bytes)


def _encoded(text: Any) -> Any:
    return text.encode("utf-8", "surrogateescape") if isinstance(text, str) else text


def _widened_chunks(*arrays: NDArray[Any]) -> Iterator[Any]:
    """Matching flat pieces of both arrays, whatever their strides."""
    kinds = {array.dtype.kind for array in arrays}
    wide: list[Any]
    if "O" in kinds:  # Python's own numbers, such as integers past 64 bits.
        wide = [object, object]
    elif kinds <= set("biu") and any(array.itemsize == 8 for array in arrays):
        wide = [np.uint64 if array.dtype.kind == "u" else np.int64 for array in arrays]
    else:
        wide = [np.complex128 if "c" in kinds else np.float64] * 2
    return np.nditer(
        arrays,
        flags=["external_loop", "buffered", "refs_ok"],
        op_dtypes=wide,
        casting="unsafe",
        buffersize=_CHUNK,
    )


def _chunk_distance(expected: NDArray[Any], got: NDArray[Any]) -> Distance:
    gaps = _gaps(expected, got)
    if expected.dtype.kind in "iu":
        expected = expected.astype(np.float64)  # The lowest int64 has no absolute value.
    scale = np.abs(expected).astype(np.float64, copy=False)
    count = float(gaps.size)
    largest = float(gaps.max())
    if not math.isfinite(largest):
        expected_nan, got_nan = expected != expected, got != got
        agreed = (expected == got) | (expected_nan & got_nan)
        gaps[agreed] = scale[agreed] = 0
        largest = float(gaps.max())
        if not math.isfinite(largest):
            one_sided = float(np.count_nonzero(expected_nan != got_nan))
            return Distance(math.inf, math.inf, math.inf, count, one_sided)
    if largest == 0:
        return Distance(n=count)
    scale += RELATIVE_FLOOR
    relative = float(np.divide(gaps, scale, out=scale).max())
    return Distance(largest, relative, float(gaps.sum()), count)


def _gaps(expected: NDArray[Any], got: NDArray[Any]) -> NDArray[np.float64]:
    if expected.dtype.kind in "iu":
        # float64 holds each half of a 64-bit integer exactly, so only the result is rounded.
        high = np.subtract(got >> 32, expected >> 32, dtype=np.float64)
        low = np.subtract(got & 0xFFFFFFFF, expected & 0xFFFFFFFF, dtype=np.float64)
        difference = high * 2.0**32 + low
    else:
        difference = got - expected
    return np.asarray(np.abs(difference), dtype=np.float64)
