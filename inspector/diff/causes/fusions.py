"""What onnxruntime's optimiser does to a model: it makes a difference, or it hides one.

Each setting is really applied to a session. None is named unless the outputs then match.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any, Literal, NamedTuple

from onnx import ModelProto

from inspector.base.errors import RunError
from inspector.base.progress import Progress
from inspector.diff.measures.nearness import value_error, values_match
from inspector.diff.outputs.figures import tallied
from inspector.diff.outputs.whole import ModelSides, Outputs
from inspector.diff.sides.onnx_model import ModelSide
from inspector.graph.protos import all_nodes
from inspector.runtime.connection import ModelError, Worker, open_worker
from inspector.runtime.inputs.entries import Values
from inspector.runtime.options import OPTIMIZE_LEVELS
from inspector.runtime.runs import load_session
from inspector.runtime.sessions import LoadedModel, explained

# As written, the models must be this many times farther apart than they are as deployed.
_FARTHER = 3
# A longer list is no better advice than a lower level.
_MOST_OPTIMIZERS = 4
# onnxruntime's log names each optimiser that it runs, and whether that changed the graph.
_LOGGED = re.compile(rb"GraphTransformer (\w+) modified: (\d)")
# It does not name the rules that these run. It ignores the name of one that it lacks.
_RULES = {
    "Level1_RuleBasedTransformer": (
        *("EliminateDropout", "EliminateIdentity", "EliminateSlice", "UnsqueezeElimination"),
        *("ExpandElimination", "CastElimination", "PreShapeNodeElimination", "NoopElimination"),
        *("DivMulFusion", "FuseReluClip", "GemmSumFusion", "GemmTransposeFusion"),
        *("NotWhereFusion", "ConvAddFusion", "ConvMulFusion", "ConvBNFusion", "Pad_Fusion"),
        *("MatMul_BatchNormalization_Fusion", "LabelEncoderFusion"),
    ),
    "Level2_RuleBasedTransformer": ("ClipQuantRewrite", "ReluQuantRewrite", "GemmTransposeFusion"),
}
# Settings that keep an optimiser's speed, and only make its result more exact.
_GENTLER = {
    "QDQSelectorActionTransformer": (
        ("session.qdq_matmulnbits_accuracy_level", "1"),
        ("session.x64quantprecision", "1"),
    ),
}


class Fusion(NamedTuple):
    """What makes one side's outputs at `level` differ from those at `plain_level`."""

    side: str
    level: str
    plain_level: str
    error: float
    # Without these, the outputs match. There are none if no setting was proved.
    optimizers: tuple[str, ...] = ()
    # The operators that they take out of the graph, and those that they put in.
    removed: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    # A setting of the session that does as well as turning them off, and keeps their speed.
    config_entry: tuple[str, str] | None = None
    # The error with that setting, or without those optimisers.
    remaining: float | None = None


class Hiding(NamedTuple):
    """Why outputs pass that fail when the models run as they are written."""

    by: Literal["float32", "optimiser", "whole run"]
    optimizers: tuple[str, ...] = ()


def level_gap(
    reference: ModelSide, candidate: ModelSide, outputs: Outputs, progress: Progress
) -> Fusion | None:
    """What the higher of two levels does to the side that runs at it."""
    if outputs.passes or _level_of(reference) == _level_of(candidate):
        return None
    plain, side = sorted((reference, candidate), key=lambda s: OPTIMIZE_LEVELS.index(_level_of(s)))
    return _fusion_in(side, side is candidate, _level_of(plain), outputs, progress)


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
    """Why `side` differs from itself at the lower `plain_level`, if it does on the worst sample."""
    progress.report("Trying onnxruntime's settings")
    with suppress(ModelError), open_worker(progress) as worker:
        runs = _Runs(worker, side, is_candidate, plain_level, outputs)
        usual = runs.outputs()
        if runs.matches(usual):
            return None
        found = side.name, _level_of(side), plain_level, runs.error(usual)
        optimizers = _fewest(runs.optimizers(), runs.matches_without)
        if not optimizers:
            return Fusion(*found)
        config_entry, got = None, runs.outputs(disabled_optimizers=optimizers)
        for entry in _GENTLER.get(optimizers[0], ()):
            if runs.matches(gentler := runs.outputs(config_entries=[entry])):
                config_entry, got = entry, gentler
                break
        fused, unfused = runs.operators(()), runs.operators(optimizers)
        removed, added = tuple(unfused - fused), tuple(fused - unfused)
        return Fusion(*found, optimizers, removed, added, config_entry, runs.error(got))
    return None


def _level_of(side: ModelSide) -> str:
    return side.options.optimize or "all"


def _fewest(names: Sequence[str], suffices: Callable[[tuple[str, ...]], bool]) -> tuple[str, ...]:
    """A few of `names` that suffice together, by bisection. Earlier ones are preferred."""
    found: tuple[str, ...] = ()
    suffices = cache(suffices)
    if not suffices(tuple(names)):
        return ()
    while names and len(found) < _MOST_OPTIMIZERS:
        counts = range(1, len(names))
        last = bisect_left(counts, True, key=lambda count: suffices((*found, *names[:count])))
        found, names = (*found, names[last]), names[:last]
        if suffices(found):
            return found
    return ()


class _Runs:
    """Runs of one model on one sample, each with other settings."""

    def __init__(
        self, worker: Worker, side: ModelSide, is_candidate: bool, plain_level: str, whole: Outputs
    ) -> None:
        self._worker, self._side, standard = worker, side, whole.standard
        self._sample = (
            standard.interface.for_candidate(whole.worst) if is_candidate else whole.worst
        )
        # By the side's own names. Only these outputs count.
        self._tolerances = {
            pair.candidate if is_candidate else pair.reference: standard.tolerances[pair.reference]
            for pair in whole.pairs
            if pair.judged
        }
        self._expected = self.outputs(level=plain_level)

    def outputs(self, **settings: Any) -> Values:
        session = self._session(**settings)
        with explained(self._side.name):
            return session.outputs(session.start(self._sample.feeds))

    def error(self, got: Values) -> float:
        return max(value_error(self._expected[name], got[name]) for name in self._tolerances)

    def matches(self, got: Values) -> bool:
        bounds = self._tolerances.items()
        return all(values_match(self._expected[name], got[name], bound) for name, bound in bounds)

    def matches_without(self, optimizers: tuple[str, ...]) -> bool:
        try:
            return self.matches(self.outputs(disabled_optimizers=optimizers))
        except ModelError:
            # One optimiser can make nodes that only the next makes runnable.
            return False

    def optimizers(self) -> list[str]:
        """Those that changed the graph, last first, and then those that could stand in for them.

        A fusion is better advice than the constant folding that made it possible.
        """
        with self._worker.scratch_folder() as folder:
            self._session(log_path=str(folder / "log"))
            logged = _LOGGED.findall((folder / "log").read_bytes())
        busy = [name for name, changed in logged if changed != b"0"]
        names = [name.decode() for name in (*reversed(busy), *(name for name, _ in logged))]
        return list(dict.fromkeys(rule for n in names for rule in (*_RULES.get(n, ()), n)))

    def operators(self, disabled: tuple[str, ...]) -> Counter[str]:
        with self._worker.scratch_folder() as folder:
            path = folder / "optimized.onnx"
            self._session(optimized_path=str(path), disabled_optimizers=disabled)
            nodes = all_nodes(ModelProto.FromString(path.read_bytes()))
            return Counter(node.op_type for node in nodes if node.op_type != "Constant")

    def _session(self, level: str | None = None, **settings: Any) -> LoadedModel:
        options = replace(self._side.options, optimize=level or self._side.options.optimize)
        return load_session(self._worker, self._side.skeleton.copy(), options, **settings)
