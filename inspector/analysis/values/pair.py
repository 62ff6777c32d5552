"""The values of two paired tensors, and their difference."""

from dataclasses import dataclass

import numpy as np

from inspector.analysis.statistics import Stats, as_native, chunk_stats
from inspector.analysis.values.elements import Array, Elements
from inspector.analysis.values.overview import Overview, overview_of
from inspector.base.errors import InputError
from inspector.base.progress import SILENT, Progress


@dataclass(frozen=True, eq=False)
class PairValues:
    reference_name: str
    candidate_name: str
    reference: Elements
    candidate: Elements
    difference: Elements
    # These two describe the difference.
    stats: Stats
    overview: Overview

    @property
    def worst_element(self) -> tuple[int, ...] | None:
        """None if the two are equal. A NaN or an infinity on one side is worse than any number."""
        if self.stats.zeros == self.difference.size:
            return None
        negative = -(self.stats.min or 0) > (self.stats.max or 0)
        order = ("NaN", "infinity", "smallest" if negative else "largest")
        return next(self.overview.landmarks[n] for n in order if n in self.overview.landmarks)


def pair_values(
    reference_name: str,
    candidate_name: str,
    reference_value: object,
    candidate_value: object,
    progress: Progress = SILENT,
) -> PairValues:
    """The candidate's value must already be in the reference's layout."""
    reference = Elements.of_value(reference_name, reference_value)
    candidate = Elements.of_value(candidate_name, candidate_value)
    if reference.shape != candidate.shape:
        raise InputError(
            f"{reference_name!r} has the shape {list(reference.shape)} and {candidate_name!r} has "
            f"{list(candidate.shape)}, so no elements pair up. Look at each one alone."
        )
    difference = Elements(
        reference.shape, lambda *span: _difference(reference.read(*span), candidate.read(*span))
    )
    stats = chunk_stats(difference.pieces(progress))
    assert stats is not None
    overview = overview_of(difference, stats, None, progress)
    return PairValues(
        reference_name, candidate_name, reference, candidate, difference, stats, overview
    )


def _difference(reference: Array, candidate: Array) -> Array:
    """Candidate less reference. Equal infinities and two NaNs give 0, and unequal strings 1."""
    if reference.dtype.kind in "OSU" or candidate.dtype.kind in "OSU":
        return np.asarray(reference.astype(object) != candidate.astype(object), np.int8)
    if "c" in (reference.dtype.kind, candidate.dtype.kind):
        return np.asarray(np.abs(candidate - reference), np.float64)
    reference, candidate = as_native(reference), as_native(candidate)
    if reference.dtype.kind in "iu" and candidate.dtype.kind in "iu":
        # Python's integers neither wrap nor round.
        exact = object if max(reference.itemsize, candidate.itemsize) == 8 else np.int64
        return np.asarray(candidate.astype(exact) - reference.astype(exact), np.float64)
    same = (reference == candidate) | (np.isnan(reference) & np.isnan(candidate))
    with np.errstate(invalid="ignore", over="ignore"):
        return np.where(same, 0.0, np.subtract(candidate, reference, dtype=np.float64))
