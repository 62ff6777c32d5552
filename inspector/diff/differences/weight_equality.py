"""Whether two weights are equal, but for what their storage explains."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from inspector.diff.differences.weights import Array, Weight, WeightBlock
from inspector.graph.weights import CHUNK_ELEMENTS, read_chunks

GLANCE = 2048
# Another order of the values is tried on the whole weight at once.
MOST_IN_MEMORY = 2**26
# Converters to float16 raise smaller magnitudes to about this.
_FLOAT16_FLOOR = 1.3e-7
# Small enough to stay in the processor's cache.
_BLOCK, _TILE = 2**16, 2**15


class BlockPair(NamedTuple):
    """The same block of two weights, and a mask of where they disagree."""

    reference: Array
    candidate: Array
    wrong: Array


@dataclass(frozen=True)
class WeightPair:
    """Two weights of one layout, read side by side."""

    reference: Weight
    candidate: Weight
    block: int = _BLOCK

    @property
    def rows(self) -> int:
        return next((size for size in self.reference.shape if size > 1), 1)

    def pieces(self, factor: float = 1, shift: float = 0, slack: float = 0) -> Iterator[BlockPair]:
        """Both weights, a block at a time.

        `wrong` marks where the candidate is not `factor` × the reference + `shift`.
        """
        weights = self.reference, self.candidate
        blocks = zip(*(weight.blocks(self.rows, self.block) for weight in weights), strict=True)
        return self._compared(blocks, factor, shift, slack)

    def glance(self) -> Array:
        """`wrong`, for a few elements."""
        if self.reference.shape != self.candidate.shape:
            return next(replace(self, block=GLANCE).pieces()).wrong
        corners = self.reference.corner(GLANCE), self.candidate.corner(GLANCE)
        return next(self._compared([corners], 1, 0, 0)).wrong

    def _compared(
        self, both: Iterable[tuple[WeightBlock, ...]], factor: float, shift: float, slack: float
    ) -> Iterator[BlockPair]:
        precision = max(self.reference.precision, self.candidate.precision)
        if "float16" in (self.reference.dtype, self.candidate.dtype):
            slack += _FLOAT16_FLOOR
        for (expected, expected_slack), (got, got_slack) in both:
            room = expected_slack + got_slack + slack
            if not precision:
                yield BlockPair(expected, got, expected != got)
                continue
            with np.errstate(all="ignore"):
                wanted = expected if (factor, shift) == (1, 0) else expected * factor + shift
                gap = np.abs(got - wanted)
                wrong = ~(gap <= room)
                if wrong.any():
                    allowed = room + precision * np.abs(wanted)
                    alike = (wanted == got) | (np.isnan(wanted) & np.isnan(got))
                    wrong = ~(((gap <= allowed) & np.isfinite(gap)) | alike)
            yield BlockPair(expected, got, wrong)

    def agree(self, factor: float = 1, shift: float = 0, slack: float = 0) -> bool:
        return not any(piece.wrong.any() for piece in self.pieces(factor, shift, slack))


def are_comparable(reference: Weight, candidate: Weight) -> bool:
    """Whether their values can be compared.

    Not so for packed or quantised numbers whose scale is not known.
    """
    return reference.is_real == candidate.is_real


def looks_equal(reference: Weight, candidate: Weight) -> bool:
    """Whether a glance at a large weight shows nothing wrong. A small one gets no glance."""
    reference, candidate = as_stored(reference, candidate)
    if reference.size <= GLANCE or not (
        same_layout(reference, candidate) and are_comparable(reference, candidate)
    ):
        return False
    return not WeightPair(reference, candidate).glance().any()


def as_stored(reference: Weight, candidate: Weight) -> tuple[Weight, Weight]:
    """Both weights in the order of the reference's stored axes.

    Rows and columns are then those of the reference's file, and can be read in pieces.
    """
    if reference.order is None or len(reference.shape) != len(candidate.shape):
        return reference, candidate
    back = tuple(np.argsort(reference.order).tolist())
    return reference.transposed(back), candidate.transposed(back)


def same_bytes(reference: Weight, candidate: Weight) -> bool:
    """Far quicker than a comparison within rounding. Either may be stored transposed."""
    weights = reference, candidate
    if len({(w.dtype, w.shape) for w in weights}) > 1 or any(w.dequantiser for w in weights):
        return False
    if reference.order == candidate.order:
        return all(map(np.array_equal, *(read_chunks(w.constant, _BLOCK) for w in weights)))
    rows = WeightPair(*weights).rows
    bands = zip(*(w.blocks(rows, CHUNK_ELEMENTS) for w in weights), strict=True)
    return all(_equal_by_tiles(first.values, second.values) for first, second in bands)


def _equal_by_tiles(first: Array, second: Array) -> bool:
    """Along whole rows, a transposed matrix would miss the processor's cache at every element."""
    width = max(1, _TILE // len(first))
    return all(
        np.array_equal(first[:, start : start + width], second[:, start : start + width])
        for start in range(0, first.shape[1], width)
    )


def same_layout(reference: Weight, candidate: Weight) -> bool:
    if reference.size != candidate.size:
        return False
    first, second = (
        [size for size in weight.shape if size != 1] for weight in (reference, candidate)
    )
    return first == second or reference.reshaped or candidate.reshaped


def is_reordered(both: WeightPair) -> bool:
    """Whether only the order differs, as a Reshape leaves it where a Transpose was meant."""
    if not both.reference.is_real or both.reference.size > MOST_IN_MEMORY:
        return False
    reference, candidate = (
        next(w.blocks(both.rows, w.size)) for w in (both.reference, both.candidate)
    )
    first, second = (np.sort(block.values, axis=None) for block in (reference, candidate))
    slack = float(np.max(reference.slack) + np.max(candidate.slack)) + _FLOAT16_FLOOR
    return np.allclose(
        second, first, max(both.reference.precision, both.candidate.precision), slack
    )


def is_transposed(reference: Weight, candidate: Weight) -> bool:
    rank = len(candidate.shape)
    if rank < 2 or not 0 < reference.size <= MOST_IN_MEMORY:
        return False
    options = [candidate.transposed()]
    if rank > 2:
        options.append(candidate.transposed((1, 0, *range(2, rank))))
    return any(
        other.shape == reference.shape and WeightPair(reference, other).agree() for other in options
    )
