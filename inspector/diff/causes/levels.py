"""What onnxruntime's whole run does to a model: it makes a difference, or it hides one."""

from contextlib import suppress
from dataclasses import replace
from typing import Literal, NamedTuple

from inspector.base.errors import RunError
from inspector.base.progress import Progress
from inspector.diff.causes.fusions import Fusion, find_fusion, level_of
from inspector.diff.outputs.figures import tallied
from inspector.diff.outputs.whole import ModelSides, Outputs
from inspector.diff.sides.onnx_model import ModelSide
from inspector.runtime.connection import ModelError
from inspector.runtime.inputs.entries import Values
from inspector.runtime.options import OPTIMIZE_LEVELS

# As written, the models must be this many times farther apart than they are as deployed.
_FARTHER = 3


class LevelGap(NamedTuple):
    """What the higher of two levels does to the side that runs at it."""

    side: str
    fusion: Fusion


class Hiding(NamedTuple):
    """Why outputs pass that fail when the models run as they are written."""

    by: Literal["float32", "optimiser", "whole run"]
    optimizers: tuple[str, ...] = ()


def level_gap(
    reference: ModelSide, candidate: ModelSide, outputs: Outputs, progress: Progress
) -> LevelGap | None:
    if outputs.passes or level_of(reference) == level_of(candidate):
        return None
    plain, side = sorted((reference, candidate), key=lambda s: OPTIMIZE_LEVELS.index(level_of(s)))
    fusion = _fusion_in(side, side is candidate, level_of(plain), outputs, progress)
    return None if fusion is None else LevelGap(side.name, fusion)


def fail_only_so(outputs: Outputs, expected: Values, got: Values) -> bool:
    """Whether these values of the worst sample fail, and far more so than the whole runs'."""
    standard = outputs.standard
    deployed = tallied(standard, outputs.worst, outputs.got)
    written = tallied(standard, replace(outputs.worst, expected=expected), got)
    failing = standard.failing(written)
    return any(written[name].error > _FARTHER * deployed[name].error for name in failing)


def hiding_in(sides: ModelSides, progress: Progress) -> Hiding:
    """Whether it is the optimiser that hides what a run node by node has shown."""
    samples = sides.worst, sides.interface.for_candidate(sides.worst)
    unoptimised = []
    with suppress(RunError):
        for side, sample in zip((sides.reference, sides.candidate), samples, strict=True):
            with _unoptimised(side).loaded(progress) as run:
                unoptimised.append(run(sample))
        if fail_only_so(sides.outputs, *unoptimised):
            fusion = _fusion_in(sides.candidate.whole, True, "none", sides.outputs, progress)
            return Hiding("optimiser", fusion.optimizers if fusion else ())
    return Hiding("whole run")


def _unoptimised(side: ModelSide) -> ModelSide:
    if side.editable is None:
        return side
    return ModelSide(side.flat.original, replace(side.options, optimize="none"))


def _fusion_in(
    side: ModelSide, is_candidate: bool, plain_level: str, outputs: Outputs, progress: Progress
) -> Fusion | None:
    """`find_fusion` for one side, on the worst sample and by the outputs' tolerances."""
    standard = outputs.standard
    sample = standard.interface.for_candidate(outputs.worst) if is_candidate else outputs.worst
    tolerances = {
        pair.candidate if is_candidate else pair.reference: standard.tolerances[pair.reference]
        for pair in outputs.pairs
        if pair.judged
    }
    with suppress(ModelError):
        return find_fusion(side, sample, plain_level, tolerances, progress)
    return None
