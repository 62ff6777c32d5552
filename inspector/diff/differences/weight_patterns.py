"""Whether two weights differ by more than their storage explains, and in what way."""

import math
import weakref
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from inspector.analysis.layouts import inverse
from inspector.base.text import plural
from inspector.diff.differences.attributes import value_text
from inspector.diff.differences.weights import NARROW_FLOATS, Array, Block, Weight
from inspector.graph.tensor import Constant
from inspector.graph.value_type import shape_text
from inspector.graph.weights import read_chunks
from inspector.runtime.worker.grids import spread

_SPELLED_OUT = 6
_GLANCE = 2048
# Another order of the values is tried on the whole weight at once.
_MOST_IN_MEMORY = 2**26
# Converters to float16 raise smaller magnitudes to about this.
_FLOAT16_FLOOR = 1.3e-7


class WeightDifference(NamedTuple):
    # Follows the weight's name: "is transposed".
    text: str
    # What else it is, besides a wrong weight: "scale", "zero point", "packing" or "rows".
    kinds: tuple[str, ...] = ()
    # It has no pattern and no place.
    is_diffuse: bool = False


# The static changes and the causes ask about the same weights, which are slow to read. An answer
# is kept while both constants live: a comparison works on its own copies, which nothing edits.
_known: dict[Hashable, WeightDifference | None] = {}


class _Piece(NamedTuple):
    reference: Array
    candidate: Array
    wrong: Array


@dataclass(frozen=True)
class _Weights:
    reference: Weight
    candidate: Weight
    # Small enough to stay in the processor's cache.
    block: int = 2**16

    @property
    def rows(self) -> int:
        return next((size for size in self.reference.shape if size > 1), 1)

    def pieces(self, factor: float = 1, shift: float = 0, slack: float = 0) -> Iterator[_Piece]:
        """Both weights, a block at a time.

        `wrong` marks where the candidate is not `factor` × the reference + `shift`.
        """
        weights = self.reference, self.candidate
        blocks = zip(*(weight.blocks(self.rows, self.block) for weight in weights), strict=True)
        return self._compared(blocks, factor, shift, slack)

    def glance(self) -> Array:
        """`wrong`, for a few elements."""
        if self.reference.shape != self.candidate.shape:
            return next(replace(self, block=_GLANCE).pieces()).wrong
        corners = self.reference.corner(_GLANCE), self.candidate.corner(_GLANCE)
        return next(self._compared([corners], 1, 0, 0)).wrong

    def _compared(
        self, both: Iterable[tuple[Block, ...]], factor: float, shift: float, slack: float
    ) -> Iterator[_Piece]:
        precision = max(self.reference.precision, self.candidate.precision)
        if "float16" in (self.reference.dtype, self.candidate.dtype):
            slack += _FLOAT16_FLOOR
        for (expected, expected_slack), (got, got_slack) in both:
            room = expected_slack + got_slack + slack
            if not precision:
                yield _Piece(expected, got, expected != got)
                continue
            with np.errstate(all="ignore"):
                wanted = expected if (factor, shift) == (1, 0) else expected * factor + shift
                gap = np.abs(got - wanted)
                wrong = ~(gap <= room)
                if wrong.any():
                    allowed = room + precision * np.abs(wanted)
                    alike = (wanted == got) | (np.isnan(wanted) & np.isnan(got))
                    wrong = ~(((gap <= allowed) & np.isfinite(gap)) | alike)
            yield _Piece(expected, got, wrong)

    def agree(self, factor: float = 1, shift: float = 0, slack: float = 0) -> bool:
        return not any(piece.wrong.any() for piece in self.pieces(factor, shift, slack))


def are_comparable(reference: Weight, candidate: Weight) -> bool:
    """Whether their values can be compared.

    Not so for packed or quantised numbers whose scale is not known.
    """
    return reference.is_real == candidate.is_real


def start_alike(reference: Weight, candidate: Weight) -> bool:
    """A quick look, to tell which of several weights is a weight's twin."""
    reference, candidate = _as_stored(reference, candidate)
    if not (
        reference.size
        and _same_layout(reference, candidate)
        and are_comparable(reference, candidate)
    ):
        return False
    return bool(_Weights(reference, candidate).glance().mean() < 0.5)


def looks_equal(reference: Weight, candidate: Weight) -> bool:
    """Whether a glance at a large weight shows nothing wrong. A small one gets no glance."""
    reference, candidate = _as_stored(reference, candidate)
    if reference.size <= _GLANCE or not (
        _same_layout(reference, candidate) and are_comparable(reference, candidate)
    ):
        return False
    return not _Weights(reference, candidate).glance().any()


def values_difference(reference: Any, candidate: Any) -> str | None:
    """The same for two computed values, such as shapes."""
    if reference is None or candidate is None:
        return None
    if not all(isinstance(value, np.ndarray) for value in (reference, candidate)):
        return None
    found = weight_difference(*(Weight(Constant("", value)) for value in (reference, candidate)))
    return None if found is None else found.text


def weight_difference(reference: Weight, candidate: Weight) -> WeightDifference | None:
    """How two weights differ.

    None if they are equal, but for the rounding of the types that they are stored in.
    """
    reference, candidate = _as_stored(reference, candidate)
    if reference.size <= _GLANCE:
        return _difference(reference, candidate)
    key = tuple(
        (id(weight.constant), weight.order, weight.reshaped) for weight in (reference, candidate)
    )
    if key not in _known:
        _known[key] = _difference(reference, candidate)
        for weight in (reference, candidate):
            weakref.finalize(weight.constant, _known.pop, key, None)
    return _known[key]


def _as_stored(reference: Weight, candidate: Weight) -> tuple[Weight, Weight]:
    """Both weights in the order of the reference's stored axes.

    Rows and columns are then those of the reference's file, and can be read in pieces.
    """
    if reference.order is None or len(reference.shape) != len(candidate.shape):
        return reference, candidate
    back = tuple(np.argsort(reference.order).tolist())
    return reference.transposed(back), candidate.transposed(back)


def _difference(reference: Weight, candidate: Weight) -> WeightDifference | None:
    if not are_comparable(reference, candidate):
        return None
    alike = _same_layout(reference, candidate)
    both = _Weights(reference, candidate)
    if alike and (not reference.size or _same_bytes(reference, candidate) or both.agree()):
        return None
    if _is_transposed(reference, candidate):
        return WeightDifference("is transposed")
    if (
        not alike
        and max(reference.size, candidate.size) <= _SPELLED_OUT
        and len(reference.shape) == len(candidate.shape) == 1
    ):
        return WeightDifference(
            f"is {value_text(candidate.whole().tolist())} instead of "
            f"{value_text(reference.whole().tolist())}"
        )
    if not alike:
        return WeightDifference(
            f"has shape {shape_text(candidate.shape)} instead of {shape_text(reference.shape)}"
        )
    survey = _Survey(both)
    if survey.clipped_at is not None:
        return WeightDifference(
            f"is clipped at {survey.clipped_at:.3g} by its {candidate.dtype} range, "
            f"but reaches {survey.largest:.3g}",
        )
    if reference.size <= _SPELLED_OUT:
        piece = next(both.pieces())
        return WeightDifference(
            f"is {value_text(piece.candidate)} instead of {value_text(piece.reference)}"
        )
    return _linear_change(both, survey) or _quantisation_fault(both) or survey.places()


def _same_bytes(reference: Weight, candidate: Weight) -> bool:
    """Far quicker than a comparison within rounding."""
    forms = [
        (w.dtype, w.order, w.stored.shape, w.dequantiser is None) for w in (reference, candidate)
    ]
    if forms[0] != forms[1] or reference.dequantiser is not None:
        return False
    return all(
        map(np.array_equal, read_chunks(reference.constant), read_chunks(candidate.constant))
    )


def _quantisation_fault(both: _Weights) -> WeightDifference | None:
    """Whether the stored integers are right, and only what is made of them is wrong."""
    reference, candidate, dequantiser = both.reference, both.candidate, both.candidate.dequantiser
    if (
        dequantiser is None
        or reference.shape != candidate.shape
        or reference.size > _MOST_IN_MEMORY
    ):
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

    def fits(step: Array, numbers: Array) -> bool:
        return bool(np.mean(np.abs(numbers * step - values) > 0.75 * np.abs(step)) < 0.01)

    with np.errstate(all="ignore"):
        if candidate.size > 4 * dequantiser.scale.size:
            if fits(group_sums(values * counts) / (group_sums(counts * counts) + 1e-30), counts):
                return WeightDifference("has the right integers, but wrong scales", ("scale",))
            shift = group_sums(values / scale - counts) / group_sums(np.ones_like(counts))
            if fits(scale, counts + np.rint(shift)):
                text = "has the right integers, but wrong zero points"
                return WeightDifference(text, ("zero point",))
        if dequantiser.quantisation.packing and not stored.shape[-1] % 2:
            swapped = stored.reshape(-1, 2)[:, ::-1].reshape(stored.shape)
            if fits(scale, counts + swapped - stored):
                text = "is packed with the two halves of each byte swapped"
                return WeightDifference(text, ("packing",))
    return None


def _same_layout(reference: Weight, candidate: Weight) -> bool:
    if reference.size != candidate.size:
        return False
    first, second = (
        [size for size in weight.shape if size != 1] for weight in (reference, candidate)
    )
    return first == second or reference.reshaped or candidate.reshaped


def _is_transposed(reference: Weight, candidate: Weight) -> bool:
    rank = len(candidate.shape)
    if rank < 2 or not 0 < reference.size <= _MOST_IN_MEMORY:
        return False
    options = [
        candidate.transposed(),
        *[candidate.transposed((1, 0, *range(2, rank)))] * (rank > 2),
    ]
    return any(
        other.shape == reference.shape and _Weights(reference, other).agree() for other in options
    )


class _Survey:
    """One pass over two weights that differ."""

    def __init__(self, both: _Weights) -> None:
        self._both = both
        self.count = self.zeros = self.not_finite = 0
        self.widest_gap = self.largest = 0.0
        # Sums of x, y, x² and xy, for a least-squares line.
        self.sums = np.zeros(4)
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

    def _add_numbers(self, piece: _Piece) -> None:
        x, y = piece.reference.astype(float).ravel(), piece.candidate.astype(float).ravel()
        reference, candidate = x[piece.wrong.ravel()], y[piece.wrong.ravel()]
        with np.errstate(all="ignore"):
            self.sums += (x.sum(), y.sum(), x @ x, x @ y)
            self.widest_gap = max(self.widest_gap, np.abs(candidate - reference).max(initial=0))
            self._only_shrunk &= bool(np.all(np.abs(candidate) < np.abs(reference)))
        self._last = (reference[-1], candidate[-1]) if reference.size else self._last
        self.zeros += int((candidate == 0).sum())
        self.not_finite += int((~np.isfinite(candidate)).sum())
        self.largest = max(self.largest, np.abs(reference).max(initial=0))
        self._top = max(self._top, np.abs(y).max(initial=0))
        self._kept.update(np.unique(candidate[:1000])[:3].tolist())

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
            where = places_text("element", rows) if len(rows) < shape[0] else ""
        else:
            where = ", ".join(
                places_text(noun, found)
                for noun, found, size in (("row", rows, shape[0]), ("column", columns, shape[1]))
                # Rounding hides a few elements of a row that differs throughout.
                if len(found) <= size // 2
            )
        if (not where or self.count > self._both.reference.size / 2) and _is_reordered(self._both):
            return WeightDifference("holds the same values in another order")
        kinds, is_diffuse = ("rows",) * bool(where), not where
        where = where or f"{self.count:,} of {plural(self._both.reference.size, 'element')}"
        text = f"differs in {where}" + (f", by up to {self.widest_gap:.3g}" * bool(self.widest_gap))
        if self.not_finite:
            text = f"is NaN or infinite in {where}"
        elif self.zeros == self.count:
            text = f"is zero in {where}"
        elif self.count == 1 and self._last is not None:
            text = (
                f"differs in {where}: {value_text(self._last[1])} instead of "
                f"{value_text(self._last[0])}"
            )
        return WeightDifference(text, kinds, is_diffuse)


def _linear_change(both: _Weights, survey: _Survey) -> WeightDifference | None:
    x, y, xx, xy = survey.sums.tolist()
    if not both.reference.is_real or not math.isfinite(x + y + xx + xy):
        return None
    factor, shift = xy / xx if xx else 1.0, (y - x) / both.reference.size
    slack, is_quantised = survey.widest_gap * 0.02, both.candidate.dequantiser is not None
    if factor and both.agree(factor, 0, slack):
        return WeightDifference(f"is scaled by {_near_one(factor)}", ("scale",) * is_quantised)
    if both.agree(1, shift, slack):
        return WeightDifference(f"is shifted by {shift:+.3g}", ("zero point",) * is_quantised)
    return None


def _is_reordered(both: _Weights) -> bool:
    """Whether only the order differs, as a Reshape leaves it where a Transpose was meant."""
    if not both.reference.is_real or both.reference.size > _MOST_IN_MEMORY:
        return False
    reference, candidate = (
        next(w.blocks(both.rows, w.size)) for w in (both.reference, both.candidate)
    )
    first, second = (np.sort(block.values, axis=None) for block in (reference, candidate))
    slack = float(np.max(reference.slack) + np.max(candidate.slack)) + _FLOAT16_FLOOR
    return np.allclose(
        second, first, max(both.reference.precision, both.candidate.precision), slack
    )


def _near_one(factor: float) -> str:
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
    return f"{noun}{'s' * (len(places) > 1)} {joined}"
