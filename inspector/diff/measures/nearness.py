"""How near two values are: tensors, or sequences and maps of them."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from inspector.analysis.statistics import as_native
from inspector.diff.measures.tolerances import Tolerance
from inspector.helpers.masks import MASK
from inspector.runtime.worker.errors import relative_error

Arrays: TypeAlias = tuple[NDArray[Any], NDArray[Any]]


def values_match(expected: Any, got: Any, tolerance: Tolerance) -> bool:
    leaves = leaves_of(expected, got)
    return leaves is not None and all(_arrays_match(*both, tolerance) for both in leaves)


def value_error(expected: Any, got: Any) -> float:
    """Relative L2 distance. For a sequence or a map, that of its worst tensor."""
    leaves = leaves_of(expected, got)
    errors = (relative_error(*both, whole=True) for both in leaves or ())
    return math.inf if leaves is None else max(errors, default=0.0)


def is_spoilt(expected: Any, got: Any) -> bool:
    """Whether a number has become NaN or infinity. Minus infinity may stand for a mask."""
    for first, second in leaves_of(expected, got) or ():
        if first.dtype.kind == second.dtype.kind == "f":
            is_mask = (first <= MASK) & np.isneginf(second)
            if np.any(np.isfinite(first) & ~np.isfinite(second) & ~is_mask):
                return True
    return False


def rows_compared(
    expected: NDArray[Any], got: NDArray[Any], tolerance: Tolerance
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """`value_error` and `values_match` for each row. Ordinary ones are taken all at once."""
    count = len(expected)
    first, second = (_plain(side).reshape(count, -1) for side in (expected, got))
    is_done = (first == second).all(1)
    errors, matches = np.zeros(count), is_done.copy()
    if first.dtype.kind == second.dtype.kind and first.dtype.kind in "fi":
        with np.errstate(all="ignore"):
            wide = first.astype(np.float64)
            plain = np.linalg.norm(second - wide, axis=1) / np.linalg.norm(wide, axis=1)
        is_plain = np.isfinite(plain) & (first.min(1, initial=0) > MASK)
        if first.dtype.kind == "f":
            near = _are_close(first, second, tolerance).all(1)
            near = near if tolerance.max_error is None else plain <= tolerance.max_error
            matches |= near & is_plain
        elif first.itemsize == 1:
            is_plain[:] = False
        errors[is_plain] = plain[is_plain]
        is_done |= is_plain
    for row in np.flatnonzero(~is_done).tolist():
        both = expected[row : row + 1], got[row : row + 1]
        errors[row], matches[row] = value_error(*both), values_match(*both, tolerance)
    return errors, matches


def leaves_of(expected: Any, got: Any) -> list[Arrays] | None:
    """The tensors of two values, side by side. None if they differ in structure or shape."""
    if isinstance(expected, dict) and isinstance(got, dict) and expected.keys() == got.keys():
        expected, got = np.array(list(expected.values())), np.array([got[key] for key in expected])
    if isinstance(expected, list) and isinstance(got, list) and len(expected) == len(got):
        items = [leaves_of(*both) for both in zip(expected, got, strict=True)]
        return None if None in items else [both for item in items for both in item or ()]
    if isinstance(expected, np.ndarray) and isinstance(got, np.ndarray):
        return [(_plain(expected), _plain(got))] if expected.shape == got.shape else None
    return [] if expected is None and got is None else None


def _plain(array: NDArray[Any]) -> NDArray[Any]:
    return array.astype(object) if array.dtype.kind in "OSU" else as_native(array)


def _arrays_match(expected: NDArray[Any], got: NDArray[Any], tolerance: Tolerance) -> bool:
    are_numbers = got.dtype != object
    are_floats = are_numbers and expected.dtype.kind in "fc"
    if are_floats and got.dtype.kind in "iu" and got.itemsize > 1:
        are_floats = not np.array_equal(expected, np.rint(expected.real))
    # Bytes are quantised numbers. Wider integers are labels or indices, for which near is wrong.
    are_bytes = are_numbers and expected.dtype.kind in "iu" and expected.itemsize == 1
    if tolerance.max_error is not None and (are_floats or are_bytes):
        return relative_error(expected, got, whole=True) <= tolerance.max_error
    if not are_floats:
        return bool(np.array_equal(expected, got))
    return bool(_are_close(expected, got, tolerance).all())


def _are_close(expected: NDArray[Any], got: NDArray[Any], tolerance: Tolerance) -> NDArray[Any]:
    # In float16, the bound itself would be rounded.
    wide = np.result_type(expected, got, np.float32)
    expected, got = np.asarray(expected, wide), np.asarray(got, wide)
    with np.errstate(all="ignore"):
        if tolerance.scaled_by_candidate:
            expected, got = got, expected
        return np.asarray(np.isclose(got, expected, tolerance.rtol, tolerance.atol, equal_nan=True))
