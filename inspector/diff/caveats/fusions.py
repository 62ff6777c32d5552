"""The fusion that makes two optimisation levels differ, and the setting that turns it off.

Each setting is really applied to a session. None is named unless the outputs then match.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from onnx import ModelProto

from inspector.base.progress import Progress
from inspector.base.text import listed
from inspector.diff.measures.nearness import value_error, values_match
from inspector.diff.measures.tolerances import Tolerance
from inspector.diff.outputs.whole import Outputs
from inspector.diff.sides.onnx_model import ModelSide
from inspector.diff.sides.side import Side
from inspector.graph.protos import all_nodes
from inspector.runtime.connection import ModelError, Worker, open_worker
from inspector.runtime.inputs.entries import Sample, Values
from inspector.runtime.options import OPTIMIZE_LEVELS
from inspector.runtime.runs import load_session
from inspector.runtime.sessions import LoadedModel, explained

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


@dataclass(frozen=True)
class Fusion:
    """What makes one model's outputs at `level` differ from those at `plain_level`."""

    level: str
    plain_level: str
    error: float
    # Without these, the outputs match. There are none if no setting was proved.
    optimizers: tuple[str, ...] = ()
    # The operators that they take out of the graph, and those that they put in.
    removed: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    # As it is written in Python, and the error with it.
    setting: str | None = None
    remaining: float | None = None

    def __str__(self) -> str:
        start = f"onnxruntime's level {self.level} gives other outputs than {self.plain_level}"
        if self.setting is None:
            return f"{start}. No setting was found that removes the difference."
        removed, added = listed(self.removed), listed(self.added)
        change = f"{removed} to {added}" if removed and added else f"adding {added}"
        change = change if added else f"removing {removed}" if removed else "rewiring nodes"
        return (
            f"{start}, because of {', '.join(self.optimizers)} ({change}). With {self.setting} "
            f"they match: on this sample the error falls from {self.error:.2g} to "
            f"{self.remaining:.2g}."
        )


def levels_warning(
    reference: ModelSide, candidate: Side, outputs: Outputs, progress: Progress
) -> str | None:
    """The warning for sides that fail at two levels: what the higher level does to its side."""
    if outputs.passes or reference.editable is None or not isinstance(candidate, ModelSide):
        return None
    if _level(reference) == _level(candidate):
        return None
    plain, side = sorted((reference, candidate), key=lambda s: OPTIMIZE_LEVELS.index(_level(s)))
    fusion = fusion_in(side, side is candidate, _level(plain), outputs, progress)
    return None if fusion is None else f"{side.name}: {fusion}"


def fusion_in(
    side: ModelSide, is_candidate: bool, plain_level: str, outputs: Outputs, progress: Progress
) -> Fusion | None:
    """`find_fusion` for one side of a verdict, on its worst sample and by its tolerances."""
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


def find_fusion(
    side: ModelSide,
    sample: Sample,
    plain_level: str,
    tolerances: Mapping[str, Tolerance],
    progress: Progress,
) -> Fusion | None:
    """Why `side` differs from itself at the lower `plain_level`. None if it does not.

    `sample` and `tolerances` go by the side's own names. Only those outputs count.
    """
    progress.report("Trying onnxruntime's settings")
    with open_worker(progress) as worker:
        runs = _Runs(worker, side, sample, plain_level, tolerances)
        usual = runs.outputs()
        if runs.matches(usual):
            return None
        levels, error = (_level(side), plain_level), runs.error(usual)
        optimizers = _fewest(runs.optimizers(), runs.matches_without)
        if not optimizers:
            return Fusion(*levels, error)
        setting = f"InferenceSession(..., disabled_optimizers={list(optimizers)})"
        got = runs.outputs(disabled_optimizers=optimizers)
        for entry in _GENTLER.get(optimizers[0], ()):
            if runs.matches(gentler := runs.outputs(config_entries=[entry])):
                setting, got = f"SessionOptions.add_session_config_entry{entry}", gentler
                break
        fused, unfused = runs.operators(()), runs.operators(optimizers)
    removed, added = tuple(unfused - fused), tuple(fused - unfused)
    return Fusion(*levels, error, optimizers, removed, added, setting, runs.error(got))


def _level(side: ModelSide) -> str:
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
        self,
        worker: Worker,
        side: ModelSide,
        sample: Sample,
        plain_level: str,
        tolerances: Mapping[str, Tolerance],
    ) -> None:
        self._worker, self._side, self._sample, self._tolerances = worker, side, sample, tolerances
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
