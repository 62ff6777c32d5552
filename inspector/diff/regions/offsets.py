"""Errors that later regions take back, as where channels are scaled and scaled back.

Such a tensor only looks like its partner. So it gets a relation that fits, or loses the partner.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from inspector.analysis.statistics import as_native
from inspector.diff.links import SAME, Link, Relation
from inspector.diff.pairing.thresholds import MOST_UNPAIRED, ROUNDING, SCALED_FIT, TAKEN_BACK
from inspector.diff.regions.partition import Partition, Span
from inspector.runtime.connection import ModelError
from inspector.runtime.held import Held
from inspector.runtime.worker.errors import relative_error

_MOST_TRIED = 64
_EXACT_FIT = 100 * ROUNDING
# Unrelated errors of n elements have a cosine of about 1/√n. Elements are seldom independent.
_DEVIATIONS, _LEAST_FALL = 4, 0.92


def settle_offsets(partition: Partition, faulty: Collection[str], ranged: Collection[str]) -> bool:
    """Whether any link has changed.

    A fault ends at the candidate's `faulty` tensors, and an ill-fitting range at the `ranged`.
    """
    maker = partition.evaluation.flow.maker
    spans = [span for span in partition.spans if span.link.candidate in maker]
    spans.sort(key=lambda span: maker[span.link.candidate].index)
    starts = [index for index, span in enumerate(spans) if span.link.candidate in faulty]
    settled: set[str] = set()
    failures = 0
    for index in starts:
        if spans[index].link.candidate not in settled and failures < _MOST_TRIED:
            try:
                found = _Offset(partition, faulty, ranged).follow(spans[index:])
            except ModelError:
                found = set()
            settled |= found
            failures += not found
    return bool(settled)


class _Offset:
    """One error, followed on the candidate's own values until it has gone, or has not."""

    def __init__(
        self, partition: Partition, faulty: Collection[str], ranged: Collection[str]
    ) -> None:
        self._trace, self._evaluation = partition.trace, partition.evaluation
        self._pairing, self._faulty = partition.pairing, faulty
        # A range that was calibrated on the faulty values suits them better, but mends nothing.
        self._ranged = ranged
        self._is_taken_back = False
        # What the tensors hold that still carry the error.
        self._carrying: dict[str, Held] = {}
        # The new link of each tensor that was looked at, or None, and its new `created`.
        self._outcomes: dict[str, tuple[Link | None, float]] = {}

    def follow(self, spans: Sequence[Span]) -> set[str]:
        """The tensors that it settles: none, unless the error is taken back on every way down."""
        for span in spans:
            is_reached = any(read.candidate in self._carrying for read in span.inputs)
            if (is_reached or not self._outcomes) and not self._take(span.link.candidate):
                return set()
        if not self._is_taken_back:
            return set()
        for name, (link, created) in self._outcomes.items():
            if link is None:
                del self._pairing.links[name]
                self._evaluation.restore(name)
                continue
            self._pairing.links[name], self._pairing.errors[name] = link, created
            if name in self._carrying:
                expected, value_type = self._trace.held(link.reference), self._carrying[name].type
                stand_in = partial(link.relation.held_to_candidate, expected, value_type)
                self._evaluation.replace(name, stand_in)
        # What is left at an end may be the start of the next such stretch.
        ends = {name for name, (_, left) in self._outcomes.items() if left > ROUNDING}
        return set(self._outcomes) - (ends - set(self._carrying))

    def _take(self, name: str) -> bool:
        link, before = self._pairing.links.get(name), self._pairing.created(name)
        held = self._evaluation.fork(self._carrying).recomputed(name)
        if link is None or held is None or before is None:
            return False
        expected = self._trace.held(link.reference)
        error = expected.error_of(link.relation.held_to_reference(held)).result()
        share = _beyond_chance(math.prod(self._trace.preview(link.reference).shape or ()))
        allowed = share * before if name in self._faulty else 1.2 * before
        if self._outcomes and error <= max(allowed, ROUNDING) and np.isfinite(error):
            has_fallen = before > ROUNDING and error <= share * before and name not in self._ranged
            self._is_taken_back |= has_fallen or name in self._faulty
            self._outcomes[name] = link, error
            return True
        if name in self._pairing.given:
            return False
        fit = _scaling(expected.fetch(), held.fetch(), error) if link.relation == SAME else None
        if fit is not None and self._outcomes and before <= ROUNDING and fit[1] > _EXACT_FIT:
            # Factors that nearly fit would make a culprit of a region that creates no error.
            return False
        self._carrying[name] = held
        self._outcomes[name] = None, error
        if fit is not None:
            self._outcomes[name] = replace(link, relation=fit[0]), fit[1]
            self._carrying[name] = fit[0].held_to_candidate(expected, held.type)
        return sum(link is None for link, _ in self._outcomes.values()) <= MOST_UNPAIRED


def _beyond_chance(elements: int) -> float:
    """The share of an error that an unrelated one would hardly bring it down to."""
    share = math.sqrt(max(1 - _DEVIATIONS**2 / max(elements, 1), 0))
    return min(max(share, TAKEN_BACK), _LEAST_FALL)


def _scaling(expected: Any, got: Any, error: float) -> tuple[Relation, float] | None:
    """A factor for each channel that accounts for most of the error, and the error that is left."""
    if not all(isinstance(v, np.ndarray) and v.dtype.kind == "f" for v in (expected, got)):
        return None
    if expected.shape != got.shape or expected.ndim < 2:
        return None
    first, second = (as_native(value).astype(np.float64) for value in (expected, got))
    for axis in dict.fromkeys((expected.ndim - 1, 1)):
        others = tuple(other for other in range(expected.ndim) if other != axis)
        factors = np.sum(first * second, others) / np.sum(second * second, others)
        factors = np.where(np.isfinite(factors) & (factors != 0), factors, 1)
        relation = Relation(scale=tuple(factors.tolist()), trailing_axes=expected.ndim - 1 - axis)
        left = relative_error(expected, relation.to_reference(got))
        # A channel of one element is fitted by any factor.
        if expected.size > len(factors) and left <= SCALED_FIT * error:
            return relation, left
    return None
