"""The rows of a table run many at a time, with the results that each would have had alone."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inspector.analysis.rows import widest_row
from inspector.base.collector import paused_collector
from inspector.diff.measures.meter import map_keys
from inspector.diff.measures.tally import Measures, Tallies
from inspector.diff.measures.ties import holds_scores, tied_rows
from inspector.diff.outputs.figures import tallied
from inspector.diff.outputs.standard import Standard
from inspector.diff.outputs.tallies import ONLY_TIED, CandidateTallies, best_classes, worst_measures
from inspector.diff.results import SampleResult
from inspector.runtime.connection import ModelError
from inspector.runtime.inputs import Inputs
from inspector.runtime.inputs.entries import Sample, Values

# Fewer rows than this take no time, one by one.
_FEWEST_ROWS = 64
_MOST_ROWS = 10_000
# Of any one tensor in a batch.
_MOST_ELEMENTS = 1 << 22


def batches_of(inputs: Inputs, standard: Standard, models: Sequence[Any]) -> list[Sample]:
    """The table in batches. Empty unless the graphs prove that no row depends on another."""
    is_long = (inputs.expected_count or 0) >= _FEWEST_ROWS
    if not (is_long and standard.meter.takes_batches) or standard.greedy or standard.caches:
        return []
    if (table := inputs.stacked()) is None:
        return []
    pairs = (*standard.interface.inputs, *standard.interface.outputs)
    if any(pair.relation.axes and pair.relation.axes[0] for pair in pairs):
        return []
    feeds = inputs.first.feeds, standard.interface.for_candidate(inputs.first).feeds
    widths = [widest_row(*both) for both in zip(models, feeds, strict=True)]
    if not all(widths):
        return []
    count, size = len(inputs.labels), min(_MOST_ROWS, _MOST_ELEMENTS // max(filter(None, widths)))
    if min(size, count) < 4:
        return []
    # As even as can be, so that none is a single row.
    ends = np.linspace(0, count, -(-count // size) + 1).round().astype(int).tolist()
    return [
        Sample(
            table.label,
            {name: value[start:end] for name, value in table.feeds.items()},
            index=start,
            truth=table.truth and table.truth[start:end],
        )
        for start, end in itertools.pairwise(ends)
    ]


class RowTallies(CandidateTallies):
    """The same tallies, from samples that are batches of the table's rows."""

    def __init__(self, standard: Standard, table: Inputs) -> None:
        super().__init__(standard)
        self._table, self._labels = table, table.labels
        self._results: list[SampleResult] = []
        self._ranks: list[NDArray[Any]] = []

    def add(self, sample: Sample, got: Values) -> None:
        standard, expected = self._standard, sample.expected or {}
        for pair in standard.interface.outputs:
            own = pair.relation.to_reference(got[pair.candidate])
            if _shape(expected[pair.reference]) != _shape(own):
                raise ModelError(f"{pair.reference} has another shape in the candidate")
        count = len(next(iter(sample.feeds.values())))
        indices = range(sample.index, sample.index + count)
        with paused_collector():
            tallies = tallied(standard, sample, got, count)
            ranks, errors, measures = _of_each(standard, tallies, expected)
            classes = best_classes(standard, sample, got, count)
            rows = zip(indices, (ranks[0] == 0).tolist(), errors, measures, classes, strict=True)
            self._results += [
                SampleResult(self._labels[n], match, error, own, n, None, None, best)
                for n, match, error, own, best in rows
            ]
        self._ranks.append(ranks)
        row = _worst_first(ranks)[0]
        expected, got = ({n: v[row : row + 1] for n, v in side.items()} for side in (expected, got))
        worst = replace(self._table.sample(indices[row]), expected=expected)
        self._add_pooled(tallies, tuple(ranks[:, row]), worst, got)

    def by_sample(self) -> tuple[SampleResult, ...]:
        return tuple(self._results[row] for row in _worst_first(np.hstack(self._ranks)))


def _shape(value: Any) -> tuple[object, ...]:
    keys = map_keys(value)
    return (len(value), len(keys)) if keys else value.shape


def _of_each(
    standard: Standard, tallies: Tallies, expected: Values
) -> tuple[NDArray[Any], Any, list[Measures]]:
    """What `CandidateTallies` finds for one sample, for each row: rank, error and measures."""
    judged = [tallies[name] for name in standard.judged]
    errors = np.sqrt([tally.means_of_each("_squared") for tally in judged])
    fails = ~np.all([tally.means_of_each("_near") for tally in judged], 0)
    by_error = np.hypot.reduce(errors, 0)
    losses = np.zeros(len(fails)) if standard.aim.goals else by_error
    for name, goal in standard.aim.goals:
        means = partial(tallies[name].means_of_each, goal.measure)
        figures = means("reference") - means("candidate") if goal.measure == "accuracy" else means()
        is_known = ~np.isnan(figures)
        fails |= is_known & ~goal.is_met_by(figures)
        losses += np.where(is_known, goal.loss_at(figures), 0)
    measures, *others = (tally.measures_of_each() for tally in judged)
    if others:
        measures = [worst_measures(standard, row) for row in zip(measures, *others, strict=True)]
    scores = (tallies[name] for name in standard.judged if holds_scores(expected[name]))
    is_near = np.all([tally.means_of_each("_near") for tally in scores], 0)
    levels = np.where(fails & is_near & tied_rows(expected, len(fails)), ONLY_TIED, fails)
    return np.array([levels, losses, by_error]), errors.max(0).tolist(), measures


def _worst_first(ranks: NDArray[Any]) -> list[int]:
    return list(np.lexsort(-ranks[::-1]).tolist())
