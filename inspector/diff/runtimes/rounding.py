"""How much error rounding alone would make in some steps."""

import math
from collections.abc import Sequence
from contextlib import suppress

from inspector.analysis.operands import result_of
from inspector.diff.causes.trials import Alteration, Trial
from inspector.diff.differences.weights import LEARNT
from inspector.diff.pairing.previews import rounding
from inspector.helpers.grids import Grid
from inspector.runtime.connection import ModelError
from inspector.runtime.evaluation import Evaluation
from inspector.runtime.flow import Step
from inspector.runtime.held import Held

# Finest first. Kernels of float32 differ from each other by a few units in the last place.
FLOAT_GRIDS = {"float32": Grid(digits=20), "float16": Grid(digits=11), "bfloat16": Grid(digits=8)}
BYTE_GRID = Grid(levels=256)

# A runtime rounds in other places than the simulation does, and more often.
_ROOM = 3
# But three times a large error would excuse anything.
_MOST_ROOM = 0.35
# With few elements, or a threshold to cross, one rounding may be lucky.
_DITHERS = (1, 2, 3)
# On the very same values, these have no excuse for another result.
_EXACT = {
    *("ArgMax", "ArgMin", "Cast", "CastLike", "Ceil", "Equal", "Floor", "Greater", "Hardmax"),
    *("GreaterOrEqual", "Less", "LessOrEqual", "Mod", "Round", "Sign", "TopK", "Unique"),
}


def is_rounding(
    evaluation: Evaluation,
    steps: Sequence[Step],
    results: Sequence[str],
    error: float,
    dtype: str,
    weights: Grid | None = None,
    values: Grid | None = None,
) -> bool:
    """Whether computing in `dtype` accounts for an `error` in the steps' `results`.

    `weights` and `values` are coarser grids for those, if there are any.
    """
    previews = [evaluation.preview(name) for name in results]
    if error == 0 or (error <= rounding(dtype) and all(p and "float" in p.dtype for p in previews)):
        return True
    grid = FLOAT_GRIDS[dtype]
    if not math.isfinite(error):
        return False
    exact = Trial(evaluation.fork(), steps, Alteration())
    for dither in _DITHERS:
        made = _simulated(evaluation, steps, weights or grid, values or grid, dither)
        simulated = max(_error(exact.value(name), made.get(name)) for name in results)
        if error <= min(_ROOM * simulated, simulated + _MOST_ROOM) < math.inf:
            return True
    return False


def quantises(step: Step) -> bool:
    return result_of(step.node) is not None or step.op.startswith("DynamicQuantize")


def _simulated(
    evaluation: Evaluation, steps: Sequence[Step], weights: Grid, values: Grid, dither: int
) -> dict[str, Held]:
    run, flow = evaluation.fork(), evaluation.flow
    made: dict[str, Held] = {}
    for step in steps:
        given: dict[str, Held | None] = {name: made[name] for name in step.reads if name in made}
        for name in step.reads:
            preview = run.preview(name)
            if preview is None or "float" not in preview.dtype:
                continue
            if step.op in _EXACT and name not in made:
                continue
            is_live = name in flow.level
            if is_live or math.prod(preview.shape or ()) >= LEARNT:
                held = given.get(name) or run.value(name)
                grid = BYTE_GRID if is_live and quantises(step) else values if is_live else weights
                given[name] = held and held.rounded(grid, dither)
        made |= run.tried(step, given)
    return made


def _error(expected: Held | None, got: Held | None) -> float:
    """A simulation that does not run explains nothing."""
    with suppress(ModelError):
        if expected is not None and got is not None:
            return float(expected.error_of(got).result())
    return 0.0
