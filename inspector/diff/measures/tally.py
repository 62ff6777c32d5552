"""Sums from which measures are pooled, in memory that does not grow with the samples."""

import math
from collections.abc import Iterable
from typing import Any, TypeAlias

# By name. `perplexity` and `accuracy` hold a figure for "reference" and one for "candidate".
Measures: TypeAlias = dict[str, Any]

# A measure's name, and the side that it is for, if it is for one.
_Key: TypeAlias = tuple[str, str]


class Tally(dict[_Key, tuple[float, float]]):
    """A sum over rows and the count of those rows, for each measure."""

    def add(self, name: str, total: float, count: float, side: str = "") -> None:
        before = self.get((name, side), (0.0, 0.0))
        self[name, side] = before[0] + float(total), before[1] + float(count)

    def absorb(self, other: "Tally") -> None:
        for (name, side), sums in other.items():
            self.add(name, *sums, side)

    @classmethod
    def pooled(cls, tallies: Iterable["Tally"]) -> "Tally":
        total = cls()
        for tally in tallies:
            total.absorb(tally)
        return total

    def mean(self, name: str) -> float | None:
        total, count = self.get((name, ""), (0, 0))
        return total / count if count else None

    def measures(self) -> Measures:
        """The pooled figures, without those that had nothing to count, and those whose names are
        private.
        """
        found: Measures = {}
        for (name, side), (total, count) in self.items():
            if not count or name.startswith("_"):
                continue
            mean = total / count
            if name == "perplexity":
                mean = math.exp(mean) if mean < 700 else math.inf
            if side:
                found.setdefault(name, {})[side] = mean
            else:
                found[name] = mean
        return found
