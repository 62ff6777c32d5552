"""The tally: how one output did, in memory that does not grow with the samples."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from inspector.helpers.distance import Distance, combined

# By name. `perplexity` and `accuracy` hold a figure for "reference" and one for "candidate".
Measures: TypeAlias = dict[str, Any]
# By output.
Tallies: TypeAlias = Mapping[str, "Tally"]

# A measure's name, and the side that it is for, if it is for one.
_Key: TypeAlias = tuple[str, str]


@dataclass
class Tally:
    """The figures of one output, on one sample or pooled over many."""

    # How many samples ran as the rows of one batch. With several, `each` keeps them apart.
    batch: int = 1
    # For each measure: its sum over rows, and the count of those rows.
    sums: dict[_Key, tuple[float, float]] = field(default_factory=dict)
    each: dict[_Key, tuple[NDArray[Any], NDArray[Any]]] = field(default_factory=dict)
    # By the element-wise test or `max_error`. Goals are asked of the measures.
    is_near: bool = True
    distance: Distance = field(default_factory=Distance)
    # The largest error and the lowest cosine of any sample.
    error: float = 0.0
    cosine: float | None = None
    # The types and shapes of both sides, on the sample with that error.
    forms: dict[str, Any] = field(default_factory=dict)

    def add(self, name: str, figures: ArrayLike, counts: ArrayLike = 1, side: str = "") -> None:
        """Takes a figure for each row. A name that starts with "_" is no measure of the user's."""
        rows = np.asarray(figures, np.float64)
        count = np.sum(counts) if np.ndim(counts) else np.multiply(counts, rows.size)
        self.sums[name, side] = float(rows.sum()), float(count)
        if self.batch > 1:
            both = rows, np.broadcast_to(counts, rows.shape)
            totals, sizes = (part.reshape(self.batch, -1).sum(1) for part in both)
            self.each[name, side] = totals, sizes

    def absorb(self, other: "Tally") -> None:
        for key, (total, count) in other.sums.items():
            before = self.sums.get(key, (0.0, 0.0))
            self.sums[key] = before[0] + total, before[1] + count
        self.is_near &= other.is_near
        self.distance = combined([self.distance, other.distance])
        self.cosine = min({self.cosine, other.cosine} - {None}, default=None)  # type: ignore[type-var]
        if other.error > self.error or not self.forms:
            self.error, self.forms = other.error, other.forms

    def forget(self, name: str) -> None:
        self.sums = {key: sums for key, sums in self.sums.items() if key[0] != name}

    @property
    def is_empty(self) -> bool:
        """Whether nothing was compared: neither side gave a finite element."""
        return self.mean("_filled") == 0

    def mean(self, name: str) -> float | None:
        total, count = self.sums.get((name, ""), (0, 0))
        return total / count if count else None

    def measures(self) -> Measures:
        """The pooled figures, without those that had nothing to count."""
        found: Measures = {}
        for (name, side), (total, count) in self.sums.items():
            if count and not name.startswith("_"):
                _put(found, name, side, total / count)
        return found

    def measures_of_each(self) -> list[Measures]:
        """The same for each sample of a batch."""
        found: list[Measures] = [{} for _ in range(self.batch)]
        for name, side in self.each:
            means = [] if name.startswith("_") else self.means_of_each(name, side).tolist()
            for measures, mean in zip(found, means, strict=False):
                if side and mean == mean:
                    _put(measures, name, side, mean)
                elif not side:
                    measures[name] = mean
        return found

    def means_of_each(self, name: str, side: str = "") -> NDArray[Any]:
        """NaN for a sample that had nothing to count, such as one with no label."""
        totals, counts = self.each[name, side]
        return np.asarray(totals / np.where(counts, counts, np.nan))


def _put(measures: Measures, name: str, side: str, mean: float) -> None:
    if name == "perplexity":
        mean = math.exp(mean) if mean < 700 else math.inf
    if side:
        measures.setdefault(name, {})[side] = mean
    else:
        measures[name] = mean


def pool(total: dict[str, Tally], *others: Tallies) -> dict[str, Tally]:
    """Adds the others to `total`, output by output, and gives it back."""
    for tallies in others:
        for name, tally in tallies.items():
            if name not in total:
                total[name] = Tally()
            total[name].absorb(tally)
    return total
