"""Statistics of a tensor of any element type and size, taken a piece at a time."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inspector.base.progress import SILENT, Progress
from inspector.graph.tensor import Constant
from inspector.graph.weights import element_count, read_chunks

# Widened to float64 this is 2 MB, which stays in the processor's cache between passes.
_PIECE = 1 << 18


@dataclass(frozen=True)
class Stats:
    """`min`, `max`, `mean` and `std` are over the finite elements, and None if there are none.

    The other three are counts. Integers keep an exact `min` and `max`. Complex numbers count by
    their modulus, and booleans as 0 and 1.
    """

    min: float | None
    max: float | None
    mean: float | None
    std: float | None
    nan: int
    inf: int
    zeros: int


def array_stats(value: object) -> Stats | None:
    """None for what holds no numbers: strings, sequences, maps and empty optionals."""
    if not isinstance(value, np.ndarray | np.generic):
        return None
    return chunk_stats([np.asarray(value)])


def weight_stats(constant: Constant, progress: Progress = SILENT) -> Stats | None:
    """As `array_stats`, without ever holding the whole weight."""

    def chunks() -> Iterator[NDArray[Any]]:
        done, total = 0, element_count(constant)
        for chunk in read_chunks(constant):
            progress.report("Reading weights", done, total)
            done += chunk.size
            yield chunk

    return chunk_stats(chunks())


def chunk_stats(chunks: Iterable[NDArray[Any]]) -> Stats | None:
    tally = _Moments()
    for chunk in chunks:
        if chunk.dtype.kind in "OSTU":
            return None
        flat = chunk.reshape(-1)
        for start in range(0, flat.size, _PIECE):
            tally.add(flat[start : start + _PIECE])
    return tally.stats()


def as_native(values: NDArray[Any]) -> NDArray[Any]:
    """The same numbers in a real type that numpy computes with quickly."""
    if values.dtype.kind == "c":
        return np.abs(values.astype(np.complex128))
    if values.dtype.kind in "iu" or values.dtype in (np.float32, np.float64):
        return values
    is_integer = values.dtype.name.startswith(("bool", "int", "uint"))
    return values.astype(np.int8 if is_integer else np.float32)


class _Moments:
    """Merges pieces by Chan's method, which loses no digits when the mean is far from zero."""

    def __init__(self) -> None:
        self.count = self.nan = self.inf = self.zeros = 0
        self.low, self.high = math.inf, -math.inf
        self.mean = self.std = 0.0

    def add(self, piece: NDArray[Any]) -> None:
        with np.errstate(invalid="ignore"):  # Widening a signalling NaN raises this flag.
            piece = as_native(piece)
            self.zeros += int(np.count_nonzero(piece == 0))
            low, high = piece.min().item(), piece.max().item()
        if math.isfinite(low) and math.isfinite(high):
            self._add_finite(piece, low, high)
            return
        finite = piece[np.isfinite(piece)]
        nan = int(np.count_nonzero(np.isnan(piece)))
        self.nan += nan
        self.inf += piece.size - finite.size - nan
        if finite.size:
            self._add_finite(finite, finite.min().item(), finite.max().item())

    def _add_finite(self, piece: NDArray[Any], low: float, high: float) -> None:
        # Scaled by a power of two, so that no square of a float64 overflows or vanishes.
        scale = math.ldexp(1.0, math.frexp(max(-low, high))[1] - 1)
        wide = np.divide(piece, scale, dtype=np.float64)
        centre = float(wide.mean())
        wide -= centre
        mean, std = centre * scale, math.sqrt(np.square(wide, out=wide).mean()) * scale

        self.count += piece.size
        new = piece.size / self.count
        old, between = 1 - new, math.sqrt(new * (1 - new))
        self.std = math.hypot(
            self.std * math.sqrt(old), std * math.sqrt(new), mean * between - self.mean * between
        )
        self.mean = self.mean * old + mean * new
        self.low, self.high = min(self.low, low), max(self.high, high)

    def stats(self) -> Stats:
        if not self.count:
            return Stats(None, None, None, None, self.nan, self.inf, self.zeros)
        if self.low == self.high:
            self.mean, self.std = float(self.low), 0.0
        return Stats(self.low, self.high, self.mean, self.std, self.nan, self.inf, self.zeros)
