"""Words for an error that rounding explains, and whether a better range would remove it.

A range is tried in the simulation, which has by then reproduced the region's error.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from inspector.analysis.statistics import as_native
from inspector.base.text import small_share_text
from inspector.diff.causes.simulation import Rounding, Simulation
from inspector.diff.causes.trials import Alteration, Bench, Trial, fetched
from inspector.diff.differences.weights import Array
from inspector.diff.links import SAME
from inspector.helpers.grids import Grid

_SAMPLED = 2**14
# A range is wasted when nearly all values share this part of its levels.
_WASTED = 1 / 8
# A better range must take away this share of the simulated error.
_FALL = 1 / 3
_FLOAT16_TINY = 6.1e-5


class Misfit(NamedTuple):
    """What is wrong with a range, and the grid that would put it right."""

    sentence: str
    rounding: Rounding
    grid: Grid


def range_at_fault(
    bench: Bench, simulation: Simulation, roundings: list[Rounding], simulated: float
) -> tuple[Misfit, float] | None:
    """The first misfit whose grid lowers the `simulated` error, with the error that is left."""
    for rounding in roundings:
        for misfit in _misfits(bench, rounding):
            left = simulation.error(roundings, regrid={rounding: misfit.grid})
            if 0 <= left <= (1 - _FALL) * simulated:
                return misfit, left
    return None


def _misfits(bench: Bench, rounding: Rounding) -> Iterator[Misfit]:
    grid = rounding.grid
    if rounding.weight is not None:
        yield from _weight_misfits(rounding)
        return
    if not (grid.levels or isinstance(grid.step, float)) or rounding.relation.scale:
        return
    whole = bench.array(rounding.name)
    if (values := finite_values(whole)) is None:
        return
    least, most = min(float(values.min()), 0.0), max(float(values.max()), 0.0)
    levels = grid.levels or round(grid.high - grid.low) + 1
    step = grid.step or (most - least) / (levels - 1)
    if not step > 0:
        return
    low, high = (least, most) if grid.levels else (grid.low * step, grid.high * step)
    start = f"Quantisation range {span_text(low, high)}"
    if least < low - step or most > high + step:
        share = float(np.mean((values < low - step) | (values > high + step)))
        farthest = least if low - least > most - high else most
        clipped = f"{small_share_text(share)} of the {rounding.role} are clipped"
        yield Misfit(
            f"{start} saturates: {clipped}, as far as {farthest:.3g}.",
            rounding,
            Grid(levels=levels),
        )
    if (used := math.ceil((most - least) / step) + 1) <= levels / 4:
        spanned = f"the {rounding.role} span {span_text(least, most)}"
        sentence = f"{start} is too wide: {spanned}, only {used} of {levels:,} levels."
        yield Misfit(sentence, rounding, Grid(levels=levels))
    yield from _drowned_channels(bench, rounding, whole, step, levels, start)
    yield from _outliers(rounding, values, step, levels, start)


def _weight_misfits(rounding: Rounding) -> Iterator[Misfit]:
    """The misfits of a weight's range. Only one scale for a whole weight can be much too wide."""
    weight, grid = rounding.weight, rounding.grid
    if (
        weight is not None
        and weight.size > 1
        and isinstance(grid.step, float)
        and "32" not in weight.dtype
    ):
        values = np.concatenate([block.values.ravel() for block in weight.sample()])
        levels = round(grid.high - grid.low) + 1
        yield from _outliers(rounding, values, abs(grid.step), levels, "Quantisation range")


def _outliers(
    rounding: Rounding, values: Array, step: float, levels: int, start: str
) -> Iterator[Misfit]:
    # Zeros are stored exactly, so they are no sign of waste.
    sample = values[:: values.size // _SAMPLED | 1]
    sample = np.sort(sample[sample != 0])
    if not sample.size or not step:
        return
    least, most = (float(sample[round(at * (sample.size - 1))]) for at in (0.005, 0.995))
    if (used := math.ceil((most - least) / step) + 1) <= levels * _WASTED:
        shared = f"99% of the {rounding.role} share {used} of {levels:,} levels"
        grid = Grid((most - least or step) / (levels - 1))
        yield Misfit(f"{start} is wasted on outliers: {shared}.", rounding, grid)


def _drowned_channels(
    bench: Bench, rounding: Rounding, value: Array, step: float, levels: int, start: str
) -> Iterator[Misfit]:
    """Channels so small beside the others that they round to nearly nothing."""
    if value.ndim < 2 or rounding.relation != SAME:
        return
    is_convolved = any("Conv" in node.op for node in bench.region.reference_nodes)
    axis = 1 if is_convolved else value.ndim - 1
    others = tuple(other for other in range(value.ndim) if other != axis)
    sizes = np.abs(as_native(value)).max(others)
    drowned = int(np.sum((sizes > 0) & (sizes < step)))
    if drowned >= len(sizes) * _WASTED and value.size >= 4 * len(sizes):
        below = f"{drowned} of {len(sizes)} others stay below one step"
        sentence = f"{start} is wasted on large channels: {below}."
        yield Misfit(sentence, rounding, Grid(levels=levels, axis=axis))


def float_limit(bench: Bench, roundings: list[Rounding]) -> tuple[str, str] | None:
    """The first tensor that a narrow float cannot hold, and a sentence about it."""
    peaks = {
        rounding: float(np.abs(values).max())
        for rounding in roundings
        if rounding.grid.digits
        and (values := finite_values(bench.array(rounding.name))) is not None
    }
    for rounding, peak in peaks.items():
        if peak > (largest := rounding.grid.high or math.inf):
            past = f"{rounding.name!r} reaches {peak:.3g}, past {largest:.5g}"
            return rounding.name, f"{rounding.target} overflows: {past}."
    for rounding, peak in sorted(peaks.items(), key=lambda item: item[1]):
        if 0 < peak < _FLOAT16_TINY:
            within = f"{rounding.name!r} stays within ±{peak:.2g}"
            return rounding.name, f"{rounding.target} underflows: {within}."
    return None


def integer_limit(bench: Bench) -> tuple[str, str] | None:
    """A result that is right but for having wrapped round in a narrower integer, and a sentence."""
    end = bench.region.outputs[0]
    types = end.reference_type.dtype or "", end.candidate_type.dtype or ""
    if end.relation != SAME or types[0] == types[1] or not all("int" in name for name in types):
        return None
    expected = bench.array(end.reference)
    got = fetched(Trial(bench.candidate, bench.candidate_steps, Alteration()).value(end.candidate))
    if expected is None or got is None or not np.array_equal(expected.astype(got.dtype), got):
        return None
    farthest = max(map(int, expected[expected != got]), key=abs)
    return end.reference, f"{types[1]} overflows: {end.reference!r} reaches {farthest:,}."


def finite_values(value: object) -> Array | None:
    if not isinstance(value, np.ndarray) or "float" not in value.dtype.name:
        return None
    flat = as_native(value).ravel()
    if not np.isfinite(flat).all():
        flat = flat[np.isfinite(flat)]
    return flat if flat.size else None


def span_text(low: float, high: float) -> str:
    return f"[{low + 0.0:.3g}, {high:.3g}]"
