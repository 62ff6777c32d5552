"""Measures: each takes an output's arrays one sample at a time, and gives one figure."""

import math
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray


class Measure(Protocol):
    def add(self, expected: NDArray[Any], got: NDArray[Any]) -> None:
        """The two arrays hold numbers, in one shape and layout."""

    @property
    def figure(self) -> float | None:
        """None if no sample suited it."""


class Cosine:
    """The lowest of any sample."""

    figure: float | None = None

    def add(self, expected: NDArray[Any], got: NDArray[Any]) -> None:
        with np.errstate(all="ignore"):
            dot, first, second = (
                np.einsum("i,i", a.ravel(), b.ravel(), dtype=np.float64, casting="unsafe")
                for a, b in ((expected, got), (expected, expected), (got, got))
            )
            cosine = float(dot / np.sqrt(first) / np.sqrt(second))
        if expected.size > 1 and math.isfinite(cosine):
            self.figure = max(-1.0, min(cosine, 1.0 if self.figure is None else self.figure))


class ArgmaxAgreement:
    """The share of rows whose largest element along the last axis is in the same place."""

    _agreed = _rows = 0

    def add(self, expected: NDArray[Any], got: NDArray[Any]) -> None:
        are_scores = expected.dtype.kind == "f" or expected.itemsize == 1
        if are_scores and expected.size and expected.ndim and expected.shape[-1] > 1:
            agreed = expected.argmax(-1) == got.argmax(-1)
            self._agreed += int(agreed.sum())
            self._rows += agreed.size

    @property
    def figure(self) -> float | None:
        return self._agreed / self._rows if self._rows else None


# By the field of `OutputPair` that gets the figure.
MEASURES: dict[str, type[Measure]] = {"cosine": Cosine, "argmax_agreement": ArgmaxAgreement}
