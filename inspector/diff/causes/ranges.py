"""Whether a better range, or a wider type, would remove an error that rounding explains.

A range is tried in the simulation, which has by then reproduced the region's error.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from inspector.analysis.statistics import as_native
from inspector.diff.causes.simulation import Rounding, Simulation
from inspector.diff.causes.trials import Trials, fetched
from inspector.diff.differences.weights import Array
from inspector.diff.pairs import SAME
from inspector.diff.statement import Statement
from inspector.helpers.grids import Grid

_SAMPLED = 2**14
# A range is wasted when nearly all values share this part of its levels.
_WASTED = 1 / 8
# A better range must take away this share of the simulated error.
_FALL = 1 / 3
_FLOAT16_TINY = 6.1e-5


class Misfit(NamedTuple):
    """What is wrong with a range, and the grid that would put it right."""

    statement: Statement
    rounding: Rounding
    grid: Grid


def range_at_fault(
    trials: Trials, simulation: Simulation, roundings: list[Rounding], simulated: float
) -> tuple[Misfit, float] | None:
    """The first misfit whose grid lowers the `simulated` error, with the error that is left."""
    for rounding in roundings:
        for misfit in _misfits(trials, rounding):
            left = simulation.error(roundings, regrid={rounding: misfit.grid})
            if 0 <= left <= (1 - _FALL) * simulated:
                return misfit, left
    return None


def _misfits(trials: Trials, rounding: Rounding) -> Iterator[Misfit]:
    grid = rounding.grid
    if rounding.weight is not None and not grid.digits:
        yield from _weight_misfits(rounding)
        return
    if not (grid.levels or isinstance(grid.step, float)):
        return
    whole, relation = trials.array(rounding.name), rounding.relation
    if relation.scale and whole is not None:
        whole = relation.to_candidate(whole) / relation.factors
    if (values := finite_values(whole)) is None:
        return
    least, most = float(values.min(initial=0)), float(values.max(initial=0))
    levels = grid.levels or round(grid.high - (grid.low or 0)) + 1
    spacing, (low, high) = range_of(grid, values)
    if not spacing > 0:
        return
    title, role = Statement("the_range", span=(low, high)), rounding.role
    if least < low - spacing or most > high + spacing:
        share = float(np.mean((values < low - spacing) | (values > high + spacing)))
        farthest = least if low - least > most - high else most
        said = Statement("saturates", range=title, share=share, role=role, farthest=farthest)
        yield Misfit(said, rounding, grid.unbounded() if grid.digits else Grid(levels=levels))
    if grid.digits:
        # A float is as fine for small values as for large ones, so none of its range is wasted.
        return
    if (used := math.ceil((most - least) / spacing) + 1) <= levels / 4:
        said = Statement(
            "too_wide", range=title, role=role, span=(least, most), used=used, levels=levels
        )
        yield Misfit(said, rounding, Grid(levels=levels))
    yield from _drowned_channels(trials, rounding, whole, spacing, levels, title)
    yield from _outliers(rounding, values, spacing, levels, title)


def range_of(grid: Grid, values: Array) -> tuple[float, tuple[float, float]]:
    """The spacing and the ends of a range that is fixed, or that is taken from the values."""
    if not grid.levels:
        lowest = -grid.high if grid.digits else grid.low
        return grid.step, (lowest * grid.step, grid.high * grid.step)
    low, high = float(values.min(initial=0)), float(values.max(initial=0))
    return (high - low) / (grid.levels - 1), (low, high)


def _weight_misfits(rounding: Rounding) -> Iterator[Misfit]:
    """The misfits of a weight's range. Only one scale for a whole weight can be much too wide."""
    weight, grid = rounding.weight, rounding.grid
    if weight is not None and weight.size > 1 and grid.is_even and "32" not in weight.dtype:
        values = np.concatenate([block.values.ravel() for block in weight.sample()])
        levels = round(grid.high - grid.low) + 1
        yield from _outliers(
            rounding, values, abs(grid.step), levels, Statement("the_weight_range")
        )


def _outliers(
    rounding: Rounding, values: Array, spacing: float, levels: int, title: Statement
) -> Iterator[Misfit]:
    # Zeros are stored exactly, so they are no sign of waste.
    sample = values[:: values.size // _SAMPLED | 1]
    sample = np.sort(sample[sample != 0])
    if not sample.size or not spacing:
        return
    least, most = (float(sample[round(at * (sample.size - 1))]) for at in (0.005, 0.995))
    if (used := math.ceil((most - least) / spacing) + 1) <= levels * _WASTED:
        said = Statement("outliers", range=title, role=rounding.role, used=used, levels=levels)
        grid = Grid((most - least or spacing) / (levels - 1))
        yield Misfit(said, rounding, grid)


def _drowned_channels(
    trials: Trials, rounding: Rounding, value: Array, spacing: float, levels: int, title: Statement
) -> Iterator[Misfit]:
    """Channels so small beside the others that they round to nearly nothing."""
    if value.ndim < 2 or rounding.relation != SAME:
        return
    is_convolved = any("Conv" in node.op for node in trials.region.reference_nodes)
    axis = 1 if is_convolved else value.ndim - 1
    others = tuple(other for other in range(value.ndim) if other != axis)
    sizes = np.abs(as_native(value)).max(others)
    drowned = int(np.sum((sizes > 0) & (sizes < spacing)))
    if drowned >= len(sizes) * _WASTED and value.size >= 4 * len(sizes):
        said = Statement("drowned", range=title, drowned=drowned, count=len(sizes), axis=axis)
        yield Misfit(said, rounding, Grid(levels=levels, axis=axis))


def float_limit(trials: Trials, roundings: list[Rounding]) -> tuple[str, Statement] | None:
    """The first tensor that a narrow float cannot hold, and how it does not."""
    peaks = {
        rounding: float(np.abs(values).max())
        for rounding in roundings
        if rounding.grid.digits
        and rounding.grid.step is None
        and (values := finite_values(trials.array(rounding.name))) is not None
    }
    for rounding, peak in peaks.items():
        if peak > (largest := rounding.grid.high or math.inf):
            name, dtype = rounding.name, rounding.target
            return name, Statement("overflows", dtype=dtype, tensor=name, peak=peak, limit=largest)
    for rounding, peak in sorted(peaks.items(), key=lambda item: item[1]):
        if 0 < peak < _FLOAT16_TINY:
            name, dtype = rounding.name, rounding.target
            return name, Statement("underflows", dtype=dtype, tensor=name, peak=peak)
    return None


def integer_limit(trials: Trials) -> tuple[str, Statement] | None:
    """A result that is right but for having wrapped round in a narrower integer."""
    end = trials.region.outputs[0]
    types = end.reference_type.dtype or "", end.candidate_type.dtype or ""
    if end.relation != SAME or types[0] == types[1] or not all("int" in name for name in types):
        return None
    expected = trials.array(end.reference)
    got = fetched(trials.result(end.candidate))
    if expected is None or got is None or not np.array_equal(expected.astype(got.dtype), got):
        return None
    farthest = max(map(int, expected[expected != got]), key=abs)
    return end.reference, Statement("wraps", dtype=types[1], tensor=end.reference, peak=farthest)


def finite_values(value: object) -> Array | None:
    if not isinstance(value, np.ndarray) or "float" not in value.dtype.name:
        return None
    flat = as_native(value).ravel()
    if not np.isfinite(flat).all():
        flat = flat[np.isfinite(flat)]
    return flat if flat.size else None
