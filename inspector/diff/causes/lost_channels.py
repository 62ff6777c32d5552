"""Ranges that flatten small channels, while large ones hide that in the norm."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from inspector.analysis.operands import result_of
from inspector.analysis.statistics import as_native
from inspector.diff.causes.cause import Cause, PassedTrial
from inspector.diff.causes.ranges import finite_values, range_of
from inspector.diff.causes.simulation import Simulation
from inspector.diff.causes.trials import Trials, fetched, inconclusive_on_error
from inspector.diff.differences.weights import Array
from inspector.diff.regions.partition import Partition
from inspector.diff.statement import Statement
from inspector.helpers.grids import Grid, rounded

# Fewer elements say nothing about a channel.
_FEWEST = 8
# A channel is lost when its error is this share of its own size.
_LOST = 0.5
# Any layer has a few channels that are nearly dead.
_LEAST_SHARE = 0.04
# With more error than this, nothing is hidden.
_PLAIN_ERROR = 0.2
# Each costs a run of the rest of the reference.
_MOST_TRIED = 8


def with_flattened_channels(
    causes: Sequence[Cause],
    partition: Partition,
    expected: Mapping[str, Any],
    got: Mapping[str, Any],
) -> list[Cause]:
    """The causes, with a fault in the place of each rounding that ruins channels of an output.

    `expected` and `got` are the outputs, both by the reference's names.
    """
    faults: dict[Cause, Cause] = {}
    with inconclusive_on_error():
        lost = {k: v for k, v in expected.items() if _has_lost_channels(v, got.get(k))}
        # Every product has a range that is set at run time, so those wait for a surer sign.
        is_sure = any(_has_constant_channels(value, got[name]) for name, value in lost.items())
        found = (
            (cause, trials, *flattening)
            for cause in (causes if lost else ())
            if cause.is_rounding and (is_sure or any(map(result_of, cause.region.candidate_nodes)))
            for trials in [Trials(cause.region, partition)]
            for flattening in _flattened_channels(trials)
        )
        for cause, trials, fault, name, damaged in islice(found, _MOST_TRIED):
            if output := _ruined_output(trials, name, damaged, lost):
                faults[cause] = replace(fault, flattens=output)
    return [faults.get(cause, cause) for cause in causes]


def _has_lost_channels(expected: Any, got: Any) -> bool:
    """Whether an output, or some of its channels, says nothing of the reference's any more."""
    arrays = [v for v in (expected, got) if isinstance(v, np.ndarray) and v.dtype.kind == "f"]
    if len(arrays) < 2 or expected.shape != got.shape or not expected.size:
        return False
    return any(_lost(expected.reshape(1, -1), got.reshape(1, -1))) or any(
        _lost_along(expected, got, axis).mean() >= _LEAST_SHARE for axis in _channel_axes(expected)
    )


def _has_constant_channels(expected: Array, got: Array) -> bool:
    """Whether some channels of an output that has lost some do not vary at all."""
    rows = (_by_channel(got, axis)[_lost_along(expected, got, axis)] for axis in _channel_axes(got))
    return any((np.ptp(lost, axis=1) == 0).any() for lost in rows)


def _flattened_channels(trials: Trials) -> Iterator[tuple[Cause, str, Array]]:
    """Each range that flattens channels: its cause, tensor, and value with that damage alone."""
    simulation = Simulation(trials)
    for rounding in simulation.values if trials.region.created < _PLAIN_ERROR else ():
        grid, node = rounding.grid, rounding.node
        is_one_range = grid.is_even or (grid.levels and not grid.blocks)
        if node is None or not is_one_range or rounding.relation.scale:
            continue
        value = trials.array(rounding.name)
        if (values := finite_values(value)) is None:
            continue
        spacing, span = range_of(grid, values)
        stored = rounded(value := as_native(value), grid)
        for axis in _channel_axes(value):
            rows = _by_channel(value, axis)
            flat = (np.ptp(rows, axis=1) <= 2 * spacing) & _lost_along(value, stored, axis)
            if rows.shape[1] < _FEWEST:
                flat &= _whole_parts(trials, rounding.name, flat)
            if _LEAST_SHARE <= flat.mean() < 1:
                said = Statement(
                    "flattens",
                    range=Statement("the_range", span=span),
                    channels=np.flatnonzero(flat),
                    tensor=rounding.name,
                    axis=axis,
                    peak=np.abs(rows[flat]).max(),
                    spacing=spacing,
                )
                own = dict.fromkeys(simulation.values, Grid(levels=256, axis=axis))
                left = simulation.error(simulation.values, regrid=own)
                proof = PassedTrial(Statement("channel_ranges"), left, ("range",), [node])
                chosen = flat.reshape([-1 if a == axis else 1 for a in range(value.ndim)])
                cause = Cause(trials.region, "fault", [said], proof, candidate=[node])
                yield cause, rounding.name, np.where(chosen, stored, value)
                break


def _whole_parts(trials: Trials, name: str, flat: Array) -> Array:
    """The channels of those inputs of a Concat that are `flat` throughout.

    Any other few numbers may be small by chance.
    """
    maker = trials.reference.flow.maker.get(name)
    parts = maker.node.inputs if maker is not None and maker.op == "Concat" else ()
    sizes = np.array([np.size(trials.array(part.name)) for part in parts], int)
    counts = sizes * len(flat) // max(sizes.sum(), 1)
    if counts.sum() != len(flat):
        return np.zeros_like(flat)
    return np.repeat([part.all() for part in np.split(flat, np.cumsum(counts)[:-1])], counts)


def _ruined_output(
    trials: Trials, name: str, damaged: Array, outputs: Mapping[str, Any]
) -> str | None:
    """One of the reference's `outputs` that loses channels when one tensor alone is `damaged`."""
    if (held := trials.reference.value(name)) is None:
        return None
    given = {name: trials.reference.stepper.hold(damaged).converted(held.type)}
    results = trials.reference_on(given, trials.reference.flow.varying_steps).values
    return next(
        (o for o in outputs if _has_lost_channels(outputs[o], fetched(results.get(o)))), None
    )


def _channel_axes(value: Array) -> list[int]:
    """Any but the batch's: those with elements enough in each position, or else the last."""
    axes = [axis for axis, size in enumerate(value.shape) if axis and size > 1]
    return [axis for axis in axes if value.size >= _FEWEST * value.shape[axis]] or axes[-1:]


def _lost_along(expected: Array, got: Array, axis: int) -> Array:
    """Whether each channel is lost. With few elements, only a zero shows that."""
    rows, others = _by_channel(expected, axis), _by_channel(got, axis)
    return _lost(rows, others) & (rows.shape[1] >= _FEWEST or ~others.any(axis=1))


def _by_channel(value: Array, axis: int) -> Array:
    return np.moveaxis(value, axis, 0).reshape(value.shape[axis], -1).astype(np.float32)


def _lost(expected: Array, got: Array) -> Array:
    """Whether each row is lost. One of mostly zeros, as after a Relu, was never of much use."""
    error = np.linalg.norm(got - expected, axis=1)
    is_gone = error >= _LOST * np.linalg.norm(expected, axis=1)
    is_constant = (np.ptp(got, axis=1) == 0) & (
        np.ptp(expected, axis=1) > 0.1 * np.abs(expected).max(1)
    )
    return np.asarray(
        (is_gone | is_constant) & (error > 0) & (np.mean(expected != 0, axis=1) > 0.5)
    )
