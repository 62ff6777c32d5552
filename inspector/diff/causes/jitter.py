"""The size of the candidate's rounding, measured on the candidate itself.

A weight that was rescaled before it was quantised, as by SmoothQuant or AWQ, has no original whose
rounding could be simulated. Nor has a constant that quantised nodes compute. So the stored integers
are moved as far as rounding moves a value.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from inspector.analysis.operands import plain_inputs, result_of
from inspector.analysis.values.packing import packed
from inspector.diff.causes.trials import Alteration, Supply, Trial, Trials, fetched
from inspector.diff.differences.weights import Array, Weight, weight_behind
from inspector.runtime.held import Held
from inspector.runtime.inputs.elements import integer_range

# Rounding has a variance of a twelfth of a step squared, and so has a move of one in twelve.
_ONE_IN = 12


def jitter_error(trials: Trials, seed: int) -> float:
    """How far the region's results move."""
    chance = np.random.default_rng(seed)
    values: dict[str, Supply] = {}
    for node in trials.region.candidate_closure:
        for weight in map(weight_behind, plain_inputs(node)):
            if weight is not None and weight.levels is not None:
                values[weight.name] = partial(_moved_weight, weight, chance)
        if result_of(node) is not None or node.op == "DynamicQuantizeLinear":
            values[node.outputs[0].name] = partial(_moved_result, node.outputs[0].name, chance)
    return (trials.candidate_change(Alteration(values=values)) or 0.0) if values else 0.0


def _moved_weight(weight: Weight, chance: np.random.Generator, trial: Trial) -> Held:
    assert weight.dequantiser is not None and weight.levels is not None
    numbers = _moved(weight.stored.whole(), weight.levels, chance)
    if packing := weight.dequantiser.quantisation.packing:
        return trial.base.stepper.hold(packed(numbers, packing.bits, weight.constant.shape))
    return trial.base.stepper.hold(numbers.astype(weight.constant.dtype))


def _moved_result(name: str, chance: np.random.Generator, trial: Trial) -> Held | None:
    held = trial.value(name)
    value: Any = fetched(held)
    if value is None or "int" not in value.dtype.name:
        return held
    numbers = _moved(value, integer_range(value.dtype), chance)
    return trial.base.stepper.hold(numbers.astype(value.dtype))


def _moved(stored: Array, levels: range, chance: np.random.Generator) -> Array:
    """Numbers at either end stay: the zeros of a Relu lie there, and those are exact."""
    numbers = stored.astype(np.int32)
    draws = chance.integers(0, 2 * _ONE_IN, stored.shape, np.int8)
    moves = (draws == 0).astype(np.int8) - (draws == 1)
    return np.asarray(numbers + moves * ((levels[0] < numbers) & (numbers < levels[-1])))
