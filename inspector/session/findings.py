"""A comparison, with the lists and look-ups that browsing it needs."""

import math
from functools import cached_property

from inspector.diff.results import Comparison, Pair
from inspector.panels.diff.error_plot import error_plot
from inspector.session.entries import Entries

PAIR_ORDERS = ("error", "created", "graph order")


class ComparisonReport:
    """Made by the job, which is the place for all that is slow."""

    def __init__(self, comparison: Comparison) -> None:
        from inspector.panels.diff.comparison import comparison_panel

        # Two exports are browsed a file at a time.
        self.comparison = comparison = comparison.in_file()
        self.culprits = Entries(comparison.culprits)
        self.samples = Entries(comparison.by_sample)
        self.wants_ranking = comparison._investigation.ranking_runs() > 0
        self.plot = error_plot(comparison)
        # The report may have to work out the static changes, which are then kept.
        comparison_panel(comparison)
        self._sorted: dict[str, Entries] = {"graph order": Entries(comparison.pairs)}

    @cached_property
    def changes(self) -> Entries:
        return Entries(self.comparison.changes)

    def pairs(self, order: str) -> Entries:
        if order not in self._sorted:
            pairs = sorted(self.comparison.pairs, key=lambda p: -_badness(getattr(p, order)))
            self._sorted[order] = Entries(pairs)
        return self._sorted[order]

    def pair_of(self, name: str, in_candidate: bool = False) -> Pair | None:
        """By a key, or by an address. Of a tensor with two partners, the worse pair."""
        return self._by_name[in_candidate].get(name)

    def pair_between(self, reference: str, candidate: str) -> Pair | None:
        names = (reference, candidate)
        return next((p for p in self.comparison.pairs if (p.reference, p.candidate) == names), None)

    def errors(self, in_candidate: bool) -> dict[str, float]:
        return {name: pair.error for name, pair in self._by_name[in_candidate].items()}

    @cached_property
    def _by_name(self) -> tuple[dict[str, Pair], dict[str, Pair]]:
        return self.comparison._pairs_by_address(False), self.comparison._pairs_by_address(True)


def _badness(error: float | None) -> float:
    return -1.0 if error is None else math.inf if math.isnan(error) else error
