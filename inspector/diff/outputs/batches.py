"""The rows of a table run many at a time, with the results that each would have had alone."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from inspector.analysis.rows import widest_row
from inspector.base.collector import paused_collector
from inspector.diff.measures.meter import map_keys
from inspector.diff.measures.tally import Tallies
from inspector.diff.outputs.figures import tallied
from inspector.diff.outputs.standard import Standard
from inspector.diff.outputs.tallies import CandidateTallies, Rank, best_classes, worst_measures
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
    if (table := getattr(inputs, "stacked", lambda: None)()) is None:
        return []
    links = (*standard.interface.inputs, *standard.interface.outputs)
    if any(link.relation.axes and link.relation.axes[0] for link in links):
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

    def add(self, sample: Sample, got: Values) -> None:
        standard, expected = self._standard, sample.expected or {}
        for link in standard.interface.outputs:
            own = link.relation.to_reference(got[link.candidate])
            if _shape(expected[link.reference]) != _shape(own):
                raise ModelError(f"{link.reference} has another shape in the candidate")
        count = len(next(iter(sample.feeds.values())))
        indices = range(sample.index, sample.index + count)
        with paused_collector():
            tallies = tallied(standard, sample, got, count)
            ranks, errors, measures = _of_each(standard, tallies, count)
            classes = best_classes(standard, sample, got, count)
            self._samples += [
                (rank, SampleResult(self._labels[n], not rank[0], error, own, n, None, None, best))
                for n, rank, error, own, best in zip(
                    indices, ranks, errors, measures, classes, strict=True
                )
            ]
        row = max(range(count), key=ranks.__getitem__)
        expected, got = ({n: v[row : row + 1] for n, v in side.items()} for side in (expected, got))
        worst = replace(self._table.sample(indices[row]), expected=expected)
        self._add_pooled(tallies, ranks[row], worst, got)


def _shape(value: Any) -> tuple[object, ...]:
    keys = map_keys(value)
    return (len(value), len(keys)) if keys else value.shape


def _of_each(
    standard: Standard, tallies: Tallies, count: int
) -> tuple[list[Rank], list[float], list[dict[str, Any]]]:
    """What `CandidateTallies` finds for one sample, for each row: rank, error and measures."""
    measures = {name: tallies[name].measures_of_each() for name in standard.judged}
    errors = np.sqrt([tallies[name].each["_squared", ""][0] for name in standard.judged])
    fails = ~np.all([tallies[name].each["_near", ""][0] for name in standard.judged], 0)
    by_error = np.hypot.reduce(errors, 0)
    losses = np.zeros(count) if standard.aim.goals else by_error
    for name, goal in standard.aim.goals:
        fails |= [goal.holds(own) is False for own in measures[name]]
        losses += [goal.loss(own) for own in measures[name]]
    first, *others = measures.values()
    if others:
        first = [worst_measures(standard, row) for row in zip(first, *others, strict=True)]
    ranks: list[Rank] = list(zip(fails.tolist(), losses.tolist(), by_error.tolist(), strict=True))
    return ranks, errors.max(0).tolist(), first
