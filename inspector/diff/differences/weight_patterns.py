"""In what way two weights differ, in words."""

import math
import weakref
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from inspector.analysis.layouts import inverse
from inspector.base.text import plural
from inspector.diff.differences.attributes import instead_text, value_text
from inspector.diff.differences.weight_equality import (
    GLANCE,
    MOST_IN_MEMORY,
    Piece,
    WeightPair,
    are_comparable,
    as_stored,
    is_reordered,
    is_transposed,
    same_bytes,
    same_layout,
)
from inspector.diff.differences.weights import NARROW_FLOATS, Array, Weight
from inspector.graph.tensor import Constant
from inspector.graph.value_type import numpy_dtype, shape_text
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
    """The way in which two weights differ, in words."""

    # Follows the weight's name: "is transposed".
    text: str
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
    if reference is None or candidate is None:
        return None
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
        return WeightDifference("is transposed")
    if (
        not alike
        and max(reference.size, candidate.size) <= _SPELLED_OUT
        and len(reference.shape) == len(candidate.shape) == 1
    ):
        return WeightDifference(
            f"is {instead_text(candidate.whole().tolist(), reference.whole().tolist())}"
        )
    if not alike:
        return WeightDifference(
            f"has shape {shape_text(candidate.shape)} instead of {shape_text(reference.shape)}",
            names_axes=True,
        )
    survey = _Survey(both)
    if survey.clipped_at is not None:
        return WeightDifference(
            f"is clipped at {survey.clipped_at:.3g} by its {candidate.dtype} range, "
            f"but reaches {survey.largest:.3g}",
            drift=survey.drift if candidate.dequantiser else math.inf,
        )
    if survey.drift < _NARROW_DRIFT and (dtype := _rounded_to(both)):
        return WeightDifference(f"is rounded to {dtype}", is_diffuse=True, drift=0.0)
    if reference.size <= (_SPELLED_OUT if reference.is_real else _SPELLED_OUT_IF_EXACT):
        piece = next(both.pieces())
        if not reference.is_real or len(value_text(piece.reference)) <= _LONGEST_SPELLING:
            drift = _pattern(both, survey).drift if reference.size > 1 else survey.drift
            text = f"is {instead_text(piece.candidate, piece.reference)}"
            return WeightDifference(text, drift=drift)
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
                return WeightDifference("has the right integers, but wrong scales", ("scale",))
            shift = group_sums(values / scale - counts) / group_sums(np.ones_like(counts))
            if fits(scale, counts + np.rint(shift)):
                text = "has the right integers, but wrong zero points"
                return WeightDifference(text, ("zero point",))
        for text, numbers in _repackings(stored, candidate.levels):
            # With few levels, quantisers give up a whole step at one end.
            if fits(scale, counts + numbers - stored, room=1.1):
                return WeightDifference(text, ("packing",))
    return None


def _repackings(stored: Array, levels: range | None) -> Iterator[tuple[str, Array]]:
    """The mistakes of packing, each with the numbers that were then meant."""
    if levels is None or len(levels) > 256:
        return
    flipped = (stored - levels[0] + len(levels) // 2) % len(levels) + levels[0]
    yield "has each number's top bit flipped, as when signed and unsigned are mixed up", flipped
    if len(levels) == 16 and not stored.shape[-1] % 2:
        swapped = stored.reshape(-1, 2)[:, ::-1].reshape(stored.shape)
        yield "is packed with the two halves of each byte swapped", swapped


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

    def _add_numbers(self, piece: Piece) -> None:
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
        if len(shape) == 1:
            where = places_text("element", rows) if len(rows) <= shape[0] // 2 else ""
        else:
            where = ", ".join(
                places_text(noun, found)
                for noun, found, size in (("row", rows, shape[0]), ("column", columns, shape[1]))
                # Rounding hides a few elements of a row that differs throughout.
                if len(found) <= size // 2
            )
        # Sorted, the values of any two matrices that are near agree within a coarse rounding.
        is_near = len(shape) > 1 and self._both.candidate.is_coarse and self.drift <= SLIGHT
        is_widespread = not where or self.count > self._both.reference.size / 2
        if is_widespread and not is_near and is_reordered(self._both):
            return WeightDifference("holds the same values in another order")
        if self.zeros == self.count and not self._top:
            return WeightDifference("is all zeros")
        if not where and (scaled := _channel_factors(self._both)):
            return WeightDifference(scaled, is_diffuse=True, names_axes=True)
        is_diffuse, names_axes = not where, bool(where) and len(shape) > 1
        where = where or f"{self.count:,} of {plural(self._both.reference.size, 'element')}"
        text = f"differs in {where}"
        if self.not_finite:
            text = f"is NaN or infinite in {where}"
        elif self.zeros == self.count:
            text = f"is zero in {where}"
        elif self.count == 1 and self._last is not None:
            text += f": {instead_text(self._last[1], self._last[0])}"
        elif self.widest_gap:
            text += f", by up to {self.widest_gap:.3g}"
        if is_diffuse:
            return WeightDifference(text, is_diffuse=True, drift=self.drift)
        first_rows = tuple(rows[:_MOST_ROWS].tolist())
        return WeightDifference(text, ("rows",), names_axes=names_axes, rows=first_rows)


def _linear_change(both: WeightPair, survey: _Survey) -> WeightDifference | None:
    x, y, xx, xy = survey.sums.tolist()
    if not both.reference.is_real or not math.isfinite(x + y + xx + xy):
        return None
    factor, shift = xy / xx if xx else 1.0, (y - x) / both.reference.size
    slack, is_quantised = survey.widest_gap * 0.02, both.candidate.dequantiser is not None
    if factor and both.agree(factor, 0, slack):
        return WeightDifference(
            f"is scaled by {factor_text(factor)}", ("scale",) if is_quantised else ()
        )
    if both.agree(1, shift, slack):
        text = f"is shifted by {shift:+.3g}"
        if is_quantised:
            return WeightDifference(f"{text}, as by a wrong zero point", ("zero point",))
        return WeightDifference(text)
    return None


def _reversal(both: WeightPair) -> WeightDifference | None:
    """Colours in another order, or a kernel that is flipped as a true convolution has it."""
    shape = both.reference.shape
    if len(shape) < 2 or shape != both.candidate.shape or both.reference.size > _MOST_SEARCHED:
        return None
    values = both.reference.whole()
    for axes in dict.fromkeys([*((a,) for a in range(len(shape))), tuple(range(2, len(shape)))]):
        if axes and _holds(both.candidate, np.flip(values, axes)):
            where = f"axis {axes[0]}" if len(axes) == 1 else f"axes {axes[0]}–{axes[-1]}"
            return WeightDifference(
                f"holds the same values in another order: {where} reversed", names_axes=True
            )
    return None


def _channel_factors(both: WeightPair) -> str | None:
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
            span = f"{factor_text(factors.min())} to {factor_text(factors.max())}"
            return f"is scaled along axis {axis}, by factors from {span}"
    return None


def _holds(weight: Weight, values: Array, slack: float = 0) -> bool:
    return WeightPair(Weight(Constant("", np.ascontiguousarray(values))), weight).agree(slack=slack)


def factor_text(factor: float) -> str:
    """A factor as text, with digits enough to tell it from 1."""
    digits = 2 - math.floor(math.log10(max(abs(factor - 1), 1e-9)))
    return f"{factor:.{max(digits, 3)}g}"


def places_text(noun: str, places: Array) -> str:
    """Some places in words, such as "rows 0–3 and 7"."""
    runs = np.split(places, np.flatnonzero(np.diff(places) > 1)[:4] + 1)
    texts = [f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    if len(runs) > 4:
        return f"{plural(len(places), noun)} from {places[0]} to {places[-1]}"
    joined = " and ".join(filter(None, [", ".join(texts[:-1]), texts[-1]]))
    return f"{noun}s {joined}" if len(places) > 1 else f"{noun} {joined}"
