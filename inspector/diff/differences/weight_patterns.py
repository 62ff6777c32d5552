"""In what way two weights differ."""

import math
import weakref
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from inspector.analysis.layouts import inverse
from inspector.diff.differences.attributes import value_text
from inspector.diff.differences.weight_equality import (
    GLANCE,
    MOST_IN_MEMORY,
    BlockPair,
    WeightPair,
    are_comparable,
    as_stored,
    is_reordered,
    is_transposed,
    same_bytes,
    same_layout,
)
from inspector.diff.differences.weights import NARROW_FLOATS, Array, Weight
from inspector.diff.statement import Statement
from inspector.graph.tensor import Constant
from inspector.graph.value_type import numpy_dtype
from inspector.helpers.grids import spread

_SPELLED_OUT, _SPELLED_OUT_IF_EXACT = 6, 8
# Numbers that somebody chose are short. Learnt ones say nothing, and crowd out the rest.
_LONGEST_SPELLING = 30

# Each pattern that is searched for costs a pass over the weight.
_MOST_SEARCHED = 2**22
_MOST_ROWS = 8
# Four bits move a weight by about 0.1, and two by 0.4. An unrelated one is 1 or more away.
SLIGHT = 0.5
_TINY_DRIFT = 0.05
# Rounding to bfloat16 moves no number farther.
_NARROW_DRIFT = 2**-8


class WeightDifference(NamedTuple):
    """The way in which two weights differ."""

    # Follows the weight's name: "is transposed".
    statement: Statement
    # What else it is, besides a wrong weight: "scale", "zero point", "packing" or "rows".
    kinds: tuple[str, ...] = ()
    # It has no pattern and no place.
    is_diffuse: bool = False
    # It speaks of rows, columns or axes, and so holds for one layout only.
    names_axes: bool = False
    # With no pattern: how far it has moved, as a share of its size. 0 if it is only rounded.
    drift: float = math.inf
    # The first rows that differ, if it has a place.
    rows: tuple[int, ...] = ()


# The static changes and the causes ask about the same weights, which are slow to read. An answer
# is kept while both constants live: a comparison works on its own copies, which nothing edits.
_known: dict[Hashable, WeightDifference | None] = {}


def values_difference(reference: Any, candidate: Any) -> WeightDifference | None:
    """How two computed values differ, such as shapes."""
    if not all(isinstance(value, np.ndarray) for value in (reference, candidate)):
        return None
    return weight_difference(*(Weight(Constant("", value)) for value in (reference, candidate)))


def weight_difference(reference: Weight, candidate: Weight) -> WeightDifference | None:
    """How two weights differ.

    None if they are equal, but for the rounding of the types that they are stored in.
    """
    reference, candidate = as_stored(reference, candidate)
    if reference.size <= GLANCE:
        return _difference(reference, candidate)
    key = tuple(
        (id(weight.constant), weight.order, weight.reshaped) for weight in (reference, candidate)
    )
    if key not in _known:
        _known[key] = _difference(reference, candidate)
        for weight in (reference, candidate):
            weakref.finalize(weight.constant, _known.pop, key, None)
    return _known[key]


def _difference(reference: Weight, candidate: Weight) -> WeightDifference | None:
    if not are_comparable(reference, candidate):
        return None
    alike = same_layout(reference, candidate)
    both = WeightPair(reference, candidate)
    if alike and (not reference.size or same_bytes(reference, candidate) or both.agree()):
        return None
    if is_transposed(reference, candidate):
        return WeightDifference(Statement("is_transposed"))
    if not alike:
        if all(len(w.shape) == 1 and w.size <= _SPELLED_OUT for w in (reference, candidate)):
            values = reference.whole().tolist(), candidate.whole().tolist()
            return WeightDifference(Statement("is_instead", values=values))
        said = Statement("has_shape", got=candidate.shape, wanted=reference.shape)
        return WeightDifference(said, names_axes=True)
    survey = _Survey(both)
    if (level := survey.clipped_at) is not None:
        said = Statement("is_clipped", level=level, dtype=candidate.dtype, peak=survey.largest)
        return WeightDifference(said, drift=survey.drift if candidate.dequantiser else math.inf)
    if survey.drift < _NARROW_DRIFT and (dtype := _rounded_to(both)):
        return WeightDifference(Statement("is_rounded", dtype=dtype), is_diffuse=True, drift=0.0)
    if reference.size <= (_SPELLED_OUT if reference.is_real else _SPELLED_OUT_IF_EXACT):
        piece = next(both.pieces())
        if not reference.is_real or len(value_text(piece.reference)) <= _LONGEST_SPELLING:
            drift = _pattern(both, survey).drift if reference.size > 1 else survey.drift
            said = Statement("is_instead", values=(piece.reference, piece.candidate))
            return WeightDifference(said, drift=drift)
    return _pattern(both, survey)


def _rounded_to(both: WeightPair) -> str | None:
    """A narrow float that it has passed through, though it is stored in a wide one."""
    for dtype in NARROW_FLOATS:
        narrow = numpy_dtype(dtype)
        if all((p.reference.astype(narrow) == p.candidate).all() for p in both.pieces()):
            return dtype
    return None


def _pattern(both: WeightPair, survey: "_Survey") -> WeightDifference:
    found = _linear_change(both, survey) or _reversal(both) or _quantisation_fault(both)
    return found or survey.places()


def _quantisation_fault(both: WeightPair) -> WeightDifference | None:
    """Whether the stored integers are right, and only what is made of them is wrong."""
    reference, candidate, dequantiser = both.reference, both.candidate, both.candidate.dequantiser
    if dequantiser is None or reference.shape != candidate.shape or reference.size > MOST_IN_MEMORY:
        return None
    back = inverse(candidate.order) or range(len(candidate.shape))
    values, stored = reference.whole().transpose(back), candidate.stored.whole().astype(np.float32)
    scale = spread(dequantiser.scale.whole(), dequantiser.blocks, stored.shape)
    zero = 0 if dequantiser.zero_point is None else dequantiser.zero_point.whole().astype("f")
    counts = stored - spread(zero, dequantiser.blocks, stored.shape)

    def group_sums(array: Array) -> Any:
        for axis, count in enumerate(dequantiser.scale.shape):
            starts = np.arange(count) * dequantiser.blocks[axis] if count > 1 else [0]
            array = np.add.reduceat(array, starts, axis)
        return spread(array, dequantiser.blocks, stored.shape)

    def fits(step: Array, numbers: Array, room: float = 0.75) -> bool:
        return bool(np.mean(np.abs(numbers * step - values) > room * np.abs(step)) < 0.01)

    with np.errstate(all="ignore"):
        if candidate.size > 4 * dequantiser.scale.size:
            if fits(group_sums(values * counts) / (group_sums(counts * counts) + 1e-30), counts):
                return WeightDifference(Statement("has_wrong", what="scale"), ("scale",))
            shift = group_sums(values / scale - counts) / group_sums(np.ones_like(counts))
            if fits(scale, counts + np.rint(shift)):
                return WeightDifference(Statement("has_wrong", what="zero point"), ("zero point",))
        for said, numbers in _repackings(stored, candidate.levels):
            # With few levels, quantisers give up a whole step at one end.
            if fits(scale, counts + numbers - stored, room=1.1):
                return WeightDifference(said, ("packing",))
    return None


def _repackings(stored: Array, levels: range | None) -> Iterator[tuple[Statement, Array]]:
    """The mistakes of packing, each with the numbers that were then meant."""
    if levels is None or len(levels) > 256:
        return
    flipped = (stored - levels[0] + len(levels) // 2) % len(levels) + levels[0]
    yield Statement("has_flipped"), flipped
    if len(levels) == 16 and not stored.shape[-1] % 2:
        swapped = stored.reshape(-1, 2)[:, ::-1].reshape(stored.shape)
        yield Statement("has_swapped_halves"), swapped


class _Survey:
    """One pass over two weights that differ."""

    def __init__(self, both: WeightPair) -> None:
        self._both = both
        self.count = self.zeros = self.not_finite = 0
        self.widest_gap = self.largest = 0.0
        # Sums of x, y, x² and xy, for a least-squares line.
        self.sums = np.zeros(4)
        self._squared_gaps = 0.0
        self._columns = np.zeros(both.reference.size // both.rows, bool)
        rows = []
        self._kept: set[float] = set()
        self._only_shrunk = True
        self._top = 0.0
        # The two values of an element that differs.
        self._last: tuple[float, float] | None = None
        for piece in both.pieces():
            rows.append(piece.wrong.any(axis=1))
            self._columns |= piece.wrong.any(axis=0)
            self.count += int(piece.wrong.sum())
            if both.reference.dtype != "string" and "complex" not in both.reference.dtype:
                self._add_numbers(piece)
        self._rows = np.concatenate(rows)

    def _add_numbers(self, piece: BlockPair) -> None:
        x, y = piece.reference.astype(float).ravel(), piece.candidate.astype(float).ravel()
        reference, candidate = x[piece.wrong.ravel()], y[piece.wrong.ravel()]
        with np.errstate(all="ignore"):
            # A dot product would wake the threads of BLAS, which then spin.
            self.sums += (x.sum(), y.sum(), (x * x).sum(), (x * y).sum())
            self._squared_gaps += np.square(y - x).sum()
            self.widest_gap = max(self.widest_gap, np.abs(candidate - reference).max(initial=0))
            self._only_shrunk &= bool(np.all(np.abs(candidate) < np.abs(reference)))
        self._last = (reference[-1], candidate[-1]) if reference.size else self._last
        self.zeros += int((candidate == 0).sum())
        self.not_finite += int((~np.isfinite(candidate)).sum())
        self.largest = max(self.largest, np.abs(reference).max(initial=0))
        self._top = max(self._top, np.abs(y).max(initial=0))
        self._kept.update(sorted(set(candidate[:1000].tolist()))[:3])

    @property
    def drift(self) -> float:
        """The relative distance. Whole numbers do not drift."""
        x, _, xx, _ = self.sums.tolist()
        if not (self._both.reference.is_real and math.isfinite(self._squared_gaps)):
            return math.inf
        drift = math.sqrt(self._squared_gaps / max(xx, 1e-30))
        # The gains of any two norms are near, as all are about 1. Their spread tells them apart.
        is_unrelated = self._squared_gaps > xx - x * x / self._both.reference.size
        return max(drift, 1) if is_unrelated and drift > _TINY_DRIFT else drift

    @property
    def clipped_at(self) -> float | None:
        """The magnitude at which narrow storage cut off every value that is wrong."""
        candidate = self._both.candidate
        level = max(map(abs, self._kept), default=0)
        if candidate.dtype in NARROW_FLOATS:
            is_narrow = candidate.dtype != self._both.reference.dtype and level >= 1e4
        else:
            is_narrow = candidate.dequantiser is not None and self.count * 2 < candidate.size
        is_cut = len(self._kept) <= 2 and level == self._top > 0
        return level if is_narrow and is_cut and (self._only_shrunk or math.isinf(level)) else None

    def places(self) -> WeightDifference:
        shape = [size for size in self._both.reference.shape if size > 1]
        rows, columns = np.flatnonzero(self._rows), np.flatnonzero(self._columns)
        if len(shape) > 2:
            columns = np.unique(columns // math.prod(shape[2:]))
        axes = {"row": rows, "column": columns} if len(shape) > 1 else {"element": rows}
        places = {
            noun: found
            for (noun, found), size in zip(axes.items(), shape, strict=False)
            # Rounding hides a few elements of a row that differs throughout.
            if len(found) <= size // 2
        }
        # Sorted, the values of any two matrices that are near agree within a coarse rounding.
        is_near = len(shape) > 1 and self._both.candidate.is_coarse and self.drift <= SLIGHT
        is_widespread = not places or self.count > self._both.reference.size / 2
        if is_widespread and not is_near and is_reordered(self._both):
            return WeightDifference(Statement("is_reordered"))
        if self.zeros == self.count and not self._top:
            return WeightDifference(Statement("is_all_zeros"))
        if not places and (scaled := _channel_factors(self._both)):
            return WeightDifference(scaled, is_diffuse=True, names_axes=True)
        if not places:
            where = Statement("some_elements", count=self.count, size=self._both.reference.size)
            return WeightDifference(self._statement(where), is_diffuse=True, drift=self.drift)
        said, first = (
            self._statement(Statement("places", places=places)),
            rows[:_MOST_ROWS].tolist(),
        )
        return WeightDifference(said, ("rows",), names_axes=len(shape) > 1, rows=tuple(first))

    def _statement(self, where: Statement) -> Statement:
        if self.not_finite:
            return Statement("is_not_finite_in", where=where)
        if self.zeros == self.count:
            return Statement("is_zero_in", where=where)
        if self.count == 1 and self._last is not None:
            return Statement("differs_once", where=where, values=self._last)
        return Statement("differs_in", where=where, gap=self.widest_gap)


def _linear_change(both: WeightPair, survey: _Survey) -> WeightDifference | None:
    x, y, xx, xy = survey.sums.tolist()
    if not both.reference.is_real or not math.isfinite(x + y + xx + xy):
        return None
    factor, shift = xy / xx if xx else 1.0, (y - x) / both.reference.size
    slack, is_quantised = survey.widest_gap * 0.02, both.candidate.dequantiser is not None
    if factor and both.agree(factor, 0, slack):
        said = Statement("is_scaled", factor=factor)
        return WeightDifference(said, ("scale",) if is_quantised else ())
    if both.agree(1, shift, slack):
        said = Statement("is_shifted", shift=shift, is_quantised=is_quantised)
        return WeightDifference(said, ("zero point",) if is_quantised else ())
    return None


def _reversal(both: WeightPair) -> WeightDifference | None:
    """Colours in another order, or a kernel that is flipped as a true convolution has it."""
    shape = both.reference.shape
    if len(shape) < 2 or shape != both.candidate.shape or both.reference.size > _MOST_SEARCHED:
        return None
    values = both.reference.whole()
    for axes in dict.fromkeys([*((a,) for a in range(len(shape))), tuple(range(2, len(shape)))]):
        if axes and _holds(both.candidate, np.flip(values, axes)):
            return WeightDifference(Statement("is_reversed", axes=axes), names_axes=True)
    return None


def _channel_factors(both: WeightPair) -> Statement | None:
    """One half of an equalisation or a smoothing."""
    shape = both.reference.shape
    is_matrix = sum(size > 1 for size in shape) > 1 and shape == both.candidate.shape
    if not is_matrix or not both.reference.is_real or both.reference.size > _MOST_SEARCHED:
        return None
    first, second = both.reference.whole(), both.candidate.whole()
    for axis in (0, 1):
        others = tuple(other for other in range(len(shape)) if other != axis)
        sums = (np.sum(first * each, others, keepdims=True) for each in (second, first))
        with np.errstate(all="ignore"):
            factors = np.nan_to_num(np.divide(*sums), nan=1)
        # Factors that were fitted to rounded numbers are a little off.
        slack = 0.02 * float(np.abs(second - first).max())
        if first.size >= 4 * factors.size and _holds(both.candidate, first * factors, slack):
            return Statement("has_factors", axis=axis, least=factors.min(), most=factors.max())
    return None


def _holds(weight: Weight, values: Array, slack: float = 0) -> bool:
    return WeightPair(Weight(Constant("", np.ascontiguousarray(values))), weight).agree(slack=slack)
