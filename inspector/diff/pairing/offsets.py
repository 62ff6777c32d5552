"""Errors that later regions take back, as where channels are scaled and scaled back.

Such a tensor only looks like its partner. So it gets a relation that fits, or loses the partner.
"""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from inspector.analysis.statistics import as_native
from inspector.diff.pairing.borders import Borders, with_repeats_told_apart
from inspector.diff.pairing.pairing import Pairing
from inspector.diff.pairing.thresholds import MOST_UNPAIRED, ROUNDING, SCALED_FIT, TAKEN_BACK
from inspector.diff.pairing.trace import ReferenceTrace
from inspector.diff.pairs import SAME, Relation, TensorPair
from inspector.runtime.connection import ModelError
from inspector.runtime.evaluation import Evaluation
from inspector.runtime.held import Held
from inspector.runtime.worker.errors import relative_error

_MOST_TRIED = 64
_EXACT_FIT = 100 * ROUNDING
# Unrelated errors of n elements have a cosine of about 1/√n. Elements are seldom independent.
_DEVIATIONS, _LEAST_FALL = 4, 0.92


@np.errstate(all="ignore")
def with_offsets_settled(
    trace: ReferenceTrace,
    candidate: Evaluation,
    pairing: Pairing,
    faulty: Collection[str],
    ranged: Collection[str],
) -> Pairing:
    """The pairing without such errors, or `pairing` itself if it has none.

    A fault ends at the candidate's `faulty` tensors, and an ill-fitting range at the `ranged`.
    """
    if not faulty:
        return pairing
    maker, borders = candidate.flow.maker, Borders(trace, candidate.flow, pairing.pairs)
    names = sorted(filter(maker.__contains__, borders.ends), key=lambda name: maker[name].index)
    reads = {name: borders.candidate_steps([pairing.pairs[name]])[1] for name in names}
    settled: set[str] = set()
    failures = 0
    for index, name in enumerate(names):
        if name not in faulty or name in settled or failures == _MOST_TRIED:
            continue
        offset = _Offset(trace, candidate, pairing, faulty, ranged)
        if offset.is_taken_back(names[index:], reads):
            pairing = offset.settle()
            settled |= offset.finished
        else:
            failures += 1
    return with_repeats_told_apart(trace, candidate.flow, pairing) if settled else pairing


@dataclass
class _Offset:
    """One error, followed on the candidate's own values until it has gone, or has not."""

    _trace: ReferenceTrace
    _evaluation: Evaluation
    _pairing: Pairing
    _faulty: Collection[str]
    # A range that was calibrated on the faulty values suits them better, but mends nothing.
    _ranged: Collection[str]
    _has_fallen: bool = False
    # What the tensors hold that still carry the error.
    _carrying: dict[str, Held] = field(default_factory=dict)
    # The new pair of each tensor that was looked at, or None, and its new `created`.
    _outcomes: dict[str, tuple[TensorPair | None, float]] = field(default_factory=dict)

    def is_taken_back(self, names: Iterable[str], reads: Mapping[str, list[TensorPair]]) -> bool:
        """Whether the error at the first of `names` is taken back on every way down."""
        try:
            for name in names:
                is_reached = any(read.candidate in self._carrying for read in reads[name])
                if (is_reached or not self._outcomes) and not self._take(name):
                    return False
        except ModelError:
            return False
        return self._has_fallen

    @property
    def finished(self) -> set[str]:
        """The tensors that it settles. What is left at an end may start another such error."""
        outcomes = self._outcomes.items()
        return {name for name, (_, left) in outcomes if left <= ROUNDING or name in self._carrying}

    def settle(self) -> Pairing:
        pairs, errors = dict(self._pairing.pairs), dict(self._pairing.errors)
        for name, (pair, created) in self._outcomes.items():
            if pair is None:
                del pairs[name]
                self._evaluation.restore(name)
                continue
            pairs[name], errors[name] = pair, created
            if name in self._carrying:
                expected, value_type = self._trace.held(pair.reference), self._carrying[name].type
                stand_in = partial(pair.relation.held_to_candidate, expected, value_type)
                self._evaluation.replace(name, stand_in)
        return replace(self._pairing, pairs=pairs, errors=errors)

    def _take(self, name: str) -> bool:
        pair, before = self._pairing.pairs.get(name), self._pairing.created(name)
        held = self._evaluation.fork(self._carrying).recomputed(name)
        if pair is None or held is None or before is None:
            return False
        expected = self._trace.held(pair.reference)
        error = expected.error_of(pair.relation.held_to_reference(held)).result()
        share = _beyond_chance(math.prod(self._trace.preview(pair.reference).shape or ()))
        allowed = share * before if name in self._faulty else 1.2 * before
        if self._outcomes and error <= max(allowed, ROUNDING) and np.isfinite(error):
            has_fallen = before > ROUNDING and error <= share * before and name not in self._ranged
            self._has_fallen |= has_fallen or name in self._faulty
            self._outcomes[name] = pair, error
            return True
        if name in self._pairing.given:
            return False
        fit = _scaling(expected.fetch(), held.fetch(), error) if pair.relation == SAME else None
        if fit is not None and self._outcomes and before <= ROUNDING and fit[1] > _EXACT_FIT:
            # Factors that nearly fit would make a culprit of a region that creates no error.
            return False
        self._carrying[name] = held
        self._outcomes[name] = None, error
        if fit is not None:
            self._outcomes[name] = replace(pair, relation=fit[0]), fit[1]
            self._carrying[name] = fit[0].held_to_candidate(expected, held.type)
        return sum(pair is None for pair, _ in self._outcomes.values()) <= MOST_UNPAIRED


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
    fits = []
    for axis in dict.fromkeys((expected.ndim - 1, 1)):
        others = tuple(other for other in range(expected.ndim) if other != axis)
        factors = np.sum(first * second, others) / np.sum(second * second, others)
        factors = np.where(np.isfinite(factors) & (factors != 0), factors, 1)
        relation = Relation(scale=tuple(factors.tolist()), trailing_axes=expected.ndim - 1 - axis)
        left = relative_error(expected, relation.to_reference(got))
        # A channel of one element is fitted by any factor.
        if expected.size > len(factors) and left <= SCALED_FIT * error:
            fits.append((relation, left))
    # Where the factors are large, those along any axis take most of the error away.
    return min(fits, key=lambda fit: fit[1], default=None)
