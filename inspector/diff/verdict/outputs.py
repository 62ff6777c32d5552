"""The verdict on one output, over all samples."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from inspector.analysis.statistics import as_native
from inspector.diff.links import Link
from inspector.diff.results import OutputPair
from inspector.diff.verdict.measures import MEASURES
from inspector.diff.verdict.tolerances import Tolerance
from inspector.diff.verdict.workload import Values
from inspector.graph.value_type import name_of_dtype
from inspector.helpers.differences import max_diff
from inspector.helpers.distance import Distance, combined
from inspector.runtime.worker.errors import relative_error

Arrays: TypeAlias = tuple[NDArray[Any], NDArray[Any]]


class OutputJudge:
    """One output's figures so far. It takes a sample at a time, and keeps no array."""

    def __init__(self, link: Link, tolerance: Tolerance) -> None:
        self._link, self._tolerance = link, tolerance
        self._measures = {name: measure() for name, measure in MEASURES.items()}
        self._distance = Distance()
        self._match = True
        # The fields that describe the sample with the largest error.
        self._worst: dict[str, Any] = {"error": -1.0}

    def add(self, reference: Values, candidate: Values) -> tuple[bool, float]:
        """Whether this sample's output passes, and its error."""
        expected, written = reference[self._link.reference], candidate[self._link.candidate]
        relation = self._link.checked(expected, written).relation
        got = relation.to_reference(written)
        passes, error = values_match(expected, got, self._tolerance), value_error(expected, got)
        self._match &= passes
        self._distance = combined([self._distance, Distance(**max_diff(expected, got))])
        if len(leaves := _leaves(expected, got) or []) == 1:
            first, second = leaves[0]
            for measure in self._measures.values():
                if first.dtype.kind in "fiu" and second.dtype != object:
                    measure.add(first, second)
        if error > self._worst["error"]:
            self._worst = {
                "error": error,
                "reference_dtype": _type_name(expected),
                "candidate_dtype": _type_name(got),
                "reference_shape": getattr(expected, "shape", None),
                "candidate_shape": getattr(written, "shape", None),
                "axes": relation.axes,
            }
        return passes, error

    def pair(self) -> OutputPair:
        link = self._link
        figures: dict[str, Any] = {name: measure.figure for name, measure in self._measures.items()}
        return OutputPair(
            link.reference,
            link.candidate,
            link.paired_by,
            *self._distance,
            created=None,
            match=self._match,
            **(self._worst | figures),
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
        if tolerance.scaled_by_candidate:
            expected, got = got, expected
        return np.allclose(got, expected, tolerance.rtol, tolerance.atol, equal_nan=True)


def _type_name(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return name_of_dtype(value.dtype) or ""
    if isinstance(value, list):
        return "sequence"
    return "map" if isinstance(value, dict) else "optional"
