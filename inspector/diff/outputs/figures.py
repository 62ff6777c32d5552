"""One output: its mark on a sample, and its figures over all of them."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from inspector.diff.links import Link
from inspector.diff.measures.nearness import leaves_of, value_error, values_match
from inspector.diff.measures.tally import Tally
from inspector.diff.measures.tolerances import Tolerance
from inspector.diff.results import OutputPair
from inspector.graph.value_type import name_of_dtype
from inspector.helpers.differences import max_diff
from inspector.helpers.distance import Distance, combined


class Mark(NamedTuple):
    """How one output did, on one sample or on several."""

    # By the element-wise test or `max_error`. Goals are asked of the tally.
    is_near: bool
    error: float
    tally: Tally

    @property
    def is_empty(self) -> bool:
        """Whether neither side gave a single element."""
        return self.tally.mean("_filled") == 0

    def joined(self, other: "Mark") -> "Mark":
        tally = Tally.pooled((self.tally, other.tally))
        return Mark(self.is_near and other.is_near, max(self.error, other.error), tally)

    def passes(self, tolerance: Tolerance) -> bool:
        """A goal that had nothing to measure is not missed."""
        measures = self.tally.measures() if tolerance.goals else {}
        return self.is_near and all(goal.holds(measures) is not False for goal in tolerance.goals)


class OutputJudge:
    """One output's figures so far. It takes a sample at a time, and keeps no array."""

    def __init__(self, link: Link, tolerance: Tolerance) -> None:
        self._link, self._tolerance = link, tolerance
        self._distance = Distance()
        self._cosine: float | None = None
        self._agreed = self._rows = 0
        # The fields that describe the sample with the largest error.
        self._worst: dict[str, Any] = {"error": -1.0}

    def add(self, written: tuple[Any, Any], compared: tuple[Any, Any], tally: Tally) -> Mark:
        """The two values as the models gave them, and in one form and order."""
        expected, got = compared
        error = value_error(expected, got)
        tally.add("_squared", error * error, 1)
        self._distance = combined([self._distance, Distance(**max_diff(expected, got))])
        leaves = leaves_of(expected, got)
        tally.add("_filled", leaves is None or any(both[0].size for both in leaves), 1)
        if leaves and len(leaves) == 1:
            self._add_likeness(*leaves[0])
        if error > self._worst["error"]:
            self._worst = {
                "error": error,
                "reference_dtype": _type_name(written[0]),
                "candidate_dtype": _type_name(written[1]),
                "reference_shape": getattr(written[0], "shape", None),
                "candidate_shape": getattr(written[1], "shape", None),
                "axes": self._link.checked(*written).relation.axes,
            }
        tolerance = self._tolerance
        if tolerance.goals and tolerance.max_error is None:
            return Mark(True, error, tally)
        return Mark(values_match(expected, got, tolerance), error, tally)

    def pair(self, tally: Tally, match: bool, judged: bool) -> OutputPair:
        link, measures = self._link, tally.measures()
        along_last = self._agreed / self._rows if self._rows else None
        return OutputPair(
            link.reference,
            link.candidate,
            link.paired_by,
            *self._distance,
            created=None,
            match=match,
            judged=judged,
            cosine=self._cosine,
            argmax_agreement=None if along_last is None else measures.get("top1", along_last),
            measures=measures,
            **self._worst,
        )

    def _add_likeness(self, expected: NDArray[Any], got: NDArray[Any]) -> None:
        if expected.dtype.kind not in "fiu" or got.dtype == object or expected.size < 2:
            return
        with np.errstate(all="ignore"):
            dot, *squares = (
                np.einsum("i,i", a.ravel(), b.ravel(), dtype=np.float64, casting="unsafe")
                for a, b in ((expected, got), (expected, expected), (got, got))
            )
            cosine = float(dot / np.sqrt(squares[0]) / np.sqrt(squares[1]))
        if math.isfinite(cosine):
            self._cosine = max(-1.0, min(cosine, 1.0 if self._cosine is None else self._cosine))
        if (expected.dtype.kind == "f" or expected.itemsize == 1) and expected.shape[-1] > 1:
            agreed = expected.argmax(-1) == got.argmax(-1)
            self._agreed += int(agreed.sum())
            self._rows += agreed.size


def _type_name(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return name_of_dtype(value.dtype) or ""
    if isinstance(value, list):
        return "sequence"
    return "map" if isinstance(value, dict) else "optional"
