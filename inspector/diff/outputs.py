"""The verdict on one output, over all samples."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from inspector.analysis.statistics import as_native
from inspector.diff.regions import Axes
from inspector.diff.results import OutputPair
from inspector.diff.tolerances import Tolerance
from inspector.graph.value_type import name_of_dtype
from inspector.helpers.differences import max_diff
from inspector.helpers.distance import Distance, combined
from inspector.runtime.worker.errors import relative_error

Arrays: TypeAlias = tuple[NDArray[Any], NDArray[Any]]


def compare_output(
    reference: str,
    candidate: str,
    values: Sequence[tuple[Any, Any]],
    tolerance: Tolerance,
    *,
    paired_by: str = "name",
    axes: Axes = None,
) -> OutputPair:
    """`values` has the reference's and the candidate's for each sample, both in one layout."""
    errors = [value_error(*both) for both in values]
    expected, got = values[errors.index(max(errors))]
    tensors = [arrays[0] for both in values if len(arrays := _leaves(*both) or []) == 1]
    numbers = [both for both in tensors if both[0].dtype.kind in "fiu" and both[1].dtype != object]
    cosines = [cosine for both in numbers if (cosine := _cosine(*both)) is not None]
    shape = getattr(got, "shape", None)
    if shape is not None and axes is not None and len(axes) == len(shape):
        shape = tuple(shape[axis] for axis in np.argsort(axes))
    return OutputPair(
        reference,
        candidate,
        paired_by,
        *combined(Distance(**max_diff(*both)) for both in values),
        error=max(errors),
        created=None,
        reference_dtype=_type_name(expected),
        candidate_dtype=_type_name(got),
        reference_shape=getattr(expected, "shape", None),
        candidate_shape=shape,
        axes=axes,
        match=all(values_match(*both, tolerance) for both in values),
        cosine=min(cosines, default=None),
        argmax_agreement=_argmax_agreement(numbers),
    )


def values_match(expected: Any, got: Any, tolerance: Tolerance) -> bool:
    leaves = _leaves(expected, got)
    return leaves is not None and all(_arrays_match(*both, tolerance) for both in leaves)


def value_error(expected: Any, got: Any) -> float:
    """Relative L2 distance. For a sequence or a map, that of its worst tensor."""
    leaves = _leaves(expected, got)
    return math.inf if leaves is None else max((relative_error(*b) for b in leaves), default=0.0)


def _leaves(expected: Any, got: Any) -> list[Arrays] | None:
    """The tensors of two values, side by side. None if they differ in structure or shape."""
    if isinstance(expected, dict) and isinstance(got, dict) and expected.keys() == got.keys():
        expected, got = np.array(list(expected.values())), np.array([got[key] for key in expected])
    if isinstance(expected, list) and isinstance(got, list) and len(expected) == len(got):
        items = [_leaves(*both) for both in zip(expected, got, strict=True)]
        return None if None in items else [both for item in items for both in item or ()]
    if isinstance(expected, np.ndarray) and isinstance(got, np.ndarray):
        return [(_plain(expected), _plain(got))] if expected.shape == got.shape else None
    return [] if expected is None and got is None else None


def _plain(array: NDArray[Any]) -> NDArray[Any]:
    return array.astype(object) if array.dtype.kind in "OSU" else as_native(array)


def _arrays_match(expected: NDArray[Any], got: NDArray[Any], tolerance: Tolerance) -> bool:
    kinds = {expected.dtype.kind, got.dtype.kind}
    are_floats = "O" not in kinds and not kinds.isdisjoint("fc")
    # Bytes are quantised numbers. Wider integers are labels or indices, for which near is wrong.
    are_bytes = kinds <= set("iu") and expected.itemsize == 1
    if tolerance.max_error is not None and (are_floats or are_bytes):
        return relative_error(expected, got) <= tolerance.max_error
    if not are_floats:
        return bool(np.array_equal(expected, got))
    # In float16, the bound itself would be rounded.
    wide = np.result_type(expected, got, np.float32)
    expected, got = np.asarray(expected, wide), np.asarray(got, wide)
    with np.errstate(all="ignore"):
        return np.allclose(got, expected, tolerance.rtol, tolerance.atol, equal_nan=True)


def _cosine(expected: NDArray[Any], got: NDArray[Any]) -> float | None:
    if expected.size < 2:
        return None
    with np.errstate(all="ignore"):
        dot, first, second = (
            np.einsum("i,i", a.ravel(), b.ravel(), dtype=np.float64, casting="unsafe")
            for a, b in ((expected, got), (expected, expected), (got, got))
        )
        cosine = float(dot / np.sqrt(first) / np.sqrt(second))
    return max(-1.0, min(cosine, 1.0)) if math.isfinite(cosine) else None


def _argmax_agreement(samples: Sequence[Arrays]) -> float | None:
    agreed = [
        np.ravel(expected.argmax(-1) == got.argmax(-1))
        for expected, got in samples
        if expected.size and expected.ndim and expected.shape[-1] > 1
        if expected.dtype.kind == "f" or expected.itemsize == 1
    ]
    return float(np.concatenate(agreed).mean()) if agreed else None


def _type_name(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return name_of_dtype(value.dtype) or ""
    if isinstance(value, list):
        return "sequence"
    return "map" if isinstance(value, dict) else "optional"
