"""Which steps another runtime computes otherwise than onnxruntime: alone, or only together."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from difflib import SequenceMatcher
from typing import Any, NamedTuple

import numpy as np

from inspector.analysis.operands import plain_op
from inspector.base.errors import RunError
from inspector.base.progress import Progress
from inspector.diff.causes.cause import PassedTrial
from inspector.diff.results import CulpritKind
from inspector.diff.runtimes.bisection import fewest_steps, running_order, with_constants
from inspector.diff.runtimes.distance import LEFT, NOTICEABLE, largest_error
from inspector.diff.runtimes.rounding import FLOAT_GRIDS, is_rounding, quantises
from inspector.diff.runtimes.variants import variant_like
from inspector.diff.statement import Statement
from inspector.graph.operators import is_random_node
from inspector.runtime.connection import CrashError, ModelError
from inspector.runtime.flow import Step
from inspector.runtime.foreign.excerpts import ExcerptRunner, Steps
from inspector.runtime.foreign.setups import Setup

# More than this is seldom rounding of float32, and is not simulated until it is narrowed down.
_MOST_FLOAT32 = 0.01
# Fast forms of Exp, Erf and Tanh, and Winograd's convolution, stay below this.
_CLOSE = 1e-3
# What one load may hold.
_BATCH_STEPS, _BATCH_ELEMENTS = 256, 2**25
_MOST_FUSIONS = 4
# Two refusals are the same one if this share of their messages is.
_ALIKE = 0.7
# A kernel that writes past its memory may bring down only a later run.
_RUNS_TO_CRASH = 4
_PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")


class WrongSteps(NamedTuple):
    """Steps that create error on the runtime, with what is known of the cause."""

    steps: Steps
    created: float
    kind: CulpritKind
    statements: Sequence[Statement]
    proof: PassedTrial | None = None


class KernelSearch:
    """The trials of one model on one runtime. Each excerpt is fed onnxruntime's values."""

    def __init__(self, runner: ExcerptRunner, setup: Setup, progress: Progress) -> None:
        self.runner, self._setup, self._progress = runner, setup, progress
        self._title = setup.runtime.title
        # No two runtimes draw the same random values.
        self.steps = tuple(s for s in running_order(runner.flow) if not is_random_node(s.node))
        # The type that the runtime computes in.
        self.dtype = "float32"
        self._errors: dict[tuple[Steps, bool], float | None] = {}

    def with_free_sizes(self) -> "KernelSearch":
        """A runtime has other kernels for sizes that it does not know when it compiles."""
        other = copy(self)
        other.runner = replace(self.runner, free_sizes=True)
        return other

    def inner_values(self, names: Sequence[str]) -> dict[str, Any]:
        """These tensors of the runtime's own run, if it will show them."""
        with suppress(ModelError, CrashError):
            if names and self.runner.can_run(self.steps):
                return self.runner.run([self.steps], self._setup, names)[0]
        return {}

    def each_alone(self) -> dict[Step, float]:
        """What each live step creates, but for those that do not run on their own."""
        flow = self.runner.flow
        created: dict[Step, float] = {}
        excerpts = [with_constants(flow, step) for step in self.steps if step.live_reads]
        pending = list(self._batches(list(filter(self.runner.can_run, excerpts))))[::-1]
        while pending:
            self._progress.report(
                f"Running each node on {self._title}", len(created), len(excerpts)
            )
            batch = pending.pop()
            try:
                results = self.runner.run(batch, self._setup)
            except (ModelError, CrashError):
                half = len(batch) // 2
                pending += [batch[half:], batch[:half]] if half else []
                continue
            for steps, got in zip(batch, results, strict=True):
                created[steps[-1]] = self._error_of(steps, got)
        return created

    def learn_dtype(self, created: dict[Step, float]) -> None:
        """A runtime that computes in a narrow type does so in most products."""
        steps = [step for step in created if plain_op(step.op) in _PRODUCTS] or list(created)
        for dtype in FLOAT_GRIDS:
            explained = sum(self._is_rounding((step,), created[step], dtype) for step in steps)
            if 2 * explained > len(steps):
                self.dtype = dtype
                return

    def wrong_kernels(self, created: dict[Step, float]) -> Iterator[WrongSteps]:
        for step, error in created.items():
            steps = with_constants(self.runner.flow, step)
            # Side by side with others, a step may have been run in another way.
            if not self._is_rounding(steps, error) and self._is_wrong(steps, 0):
                yield self._explained(fewest_steps(steps, lambda some: self._is_wrong(some, 0)))

    def wrong_together(self, known: Sequence[WrongSteps]) -> Iterator[WrongSteps]:
        """What is wrong in the rest of the model: fusions, and arithmetic on shapes."""
        left_out = {step for wrong in known for step in wrong.steps}
        for _ in range(_MOST_FUSIONS):
            rest = tuple(step for step in self.steps if step not in left_out)
            if not self._is_wrong(rest):
                return
            found = fewest_steps(rest, self._is_wrong)
            left_out.update(found)
            yield self._explained(found)

    def reproduces(self, error: float) -> bool:
        """Whether all steps together show the `error` that the file's outputs have."""
        return (self._error(self.steps) or 0) > LEFT * min(error, 1)

    def worst_rounding(self, created: dict[Step, float]) -> Iterator[WrongSteps]:
        for step in sorted(created, key=created.__getitem__)[-1:]:
            said = self._statement("rounds_otherwise", (step,))
            yield WrongSteps((step,), created[step], "rounding", [said])

    def failing(self, failure: BaseException) -> WrongSteps | None:
        """The fewest steps on which the runtime fails as it does on the whole model."""
        is_crash = isinstance(failure, CrashError)

        def fails(steps: Steps) -> bool:
            try:
                for _ in range(_RUNS_TO_CRASH if is_crash else 1):
                    self._results(steps, self._setup)
            except CrashError:
                return is_crash
            except ModelError as error:
                return SequenceMatcher(None, str(error), str(failure)).ratio() > _ALIKE
            if is_crash:
                self.runner.child.discard()
            return False

        if not fails(self.steps):
            return None
        steps = fewest_steps(self.steps, fails)
        said = self._statement("crashes" if is_crash else "refuses", steps)
        wrong = WrongSteps(steps, math.inf, "fault", [said])
        # A run that escapes a crash may only have been lucky.
        return wrong if is_crash else self._with_workaround(wrong)

    def _explained(self, steps: Steps) -> WrongSteps:
        got = self._results(steps, self._setup) or {}
        error = self._error_of(steps, got)
        if self._is_rounding(steps, error):
            said = self._statement("magnified_rounding", steps, dtype=self.dtype)
            return WrongSteps(steps, error, "rounding", [said])
        if len(steps) > 1:
            alone = max(self._error((step,)) or 0.0 for step in steps)
            proof = PassedTrial(Statement("one_at_a_time"), alone, ("fusion",))
            said = self._statement("wrong_together", steps)
            return self._with_workaround(WrongSteps(steps, error, "fault", [said], proof))
        enough = min(error, 1) * LEFT
        if variant := variant_like(self.runner.evaluation, steps, got, enough, self._progress):
            said = variant.statement(self._title)
            return WrongSteps(steps, error, "fault", [said], variant.proof("kernel"))
        if error <= _CLOSE and all(value.dtype.kind == "f" for value in got.values()):
            return WrongSteps(steps, error, "approximation", [self._statement("inexact", steps)])
        statements = [self._statement("wrong_alone", steps), *self._symptoms(got)]
        return self._with_workaround(WrongSteps(steps, error, "fault", statements))

    def _with_workaround(self, wrong: WrongSteps) -> WrongSteps:
        for properties in (*self._setup.unfused, *self._setup.exact):
            if self._setup.changed(properties) == self._setup:
                continue
            with suppress(RunError):
                got = self._results(wrong.steps, self._setup.changed(properties))
                if got and self._error_of(wrong.steps, got) < min(wrong.created, 1) * LEFT:
                    said = Statement("workaround", setting=properties)
                    return wrong._replace(statements=[*wrong.statements, said])
        return wrong

    def _symptoms(self, got: dict[str, Any]) -> Iterator[Statement]:
        for name, value in got.items():
            expected = self.runner.value(name)
            if np.shape(value) != expected.shape:
                yield Statement("result_shape", got=np.shape(value), wanted=expected.shape)
            elif _is_finite(expected) and not _is_finite(value):
                yield Statement("result_not_finite")

    def _statement(self, kind: str, steps: Steps, **figures: Any) -> Statement:
        return Statement(kind, runtime=self._title, ops=[step.op for step in steps], **figures)

    def _is_wrong(self, steps: Steps, least: float = NOTICEABLE) -> bool:
        error = self._error(steps)
        if error is None or error <= least:
            return False
        is_coarse = self._dtype_of(steps) != "float32" or any(map(quantises, steps))
        return not ((is_coarse or error < _MOST_FLOAT32) and self._is_rounding(steps, error))

    def _is_rounding(self, steps: Steps, error: float, dtype: str | None = None) -> bool:
        runner = self.runner
        dtype = dtype or self._dtype_of(steps)
        return is_rounding(runner.evaluation, steps, runner.results(steps), error, dtype)

    def _dtype_of(self, steps: Steps) -> str:
        """The coarsest of the runtime's own type and those of the steps' tensors."""
        previews = self.runner.evaluation.previews
        names = (name for step in steps for name in (*step.reads, *step.outputs))
        used = {self.dtype, *(previews[name].dtype for name in names if name in previews)}
        return [dtype for dtype in FLOAT_GRIDS if dtype in used][-1]

    def _error(self, steps: Steps) -> float | None:
        """None if they do not run on their own, which says nothing about their kernels."""
        key = steps, self.runner.free_sizes
        if key not in self._errors:
            self._errors[key] = None
            with suppress(ModelError, CrashError):
                if got := self._results(steps, self._setup):
                    self._errors[key] = self._error_of(steps, got)
        return self._errors[key]

    def _results(self, steps: Steps, setup: Setup) -> dict[str, Any] | None:
        self._progress.report(f"Narrowing it down on {self._title}")
        return self.runner.run([steps], setup)[0] if self.runner.can_run(steps) else None

    def _error_of(self, steps: Steps, got: dict[str, Any]) -> float:
        expected = {name: self.runner.value(name) for name in got}
        if sum(bool(step.live_reads) for step in steps) > 1:
            got = {name: _where_finite(expected[name], value) for name, value in got.items()}
        return largest_error(expected, got, self.runner.flow.exposed)

    def _batches(self, excerpts: list[Steps]) -> Iterator[list[Steps]]:
        batch: list[Steps] = []
        elements = 0
        for steps in excerpts:
            batch.append(steps)
            names = (*self.runner.reads(steps), *steps[-1].outputs)
            elements += sum(map(self.runner.size, names))
            if len(batch) >= _BATCH_STEPS or elements >= _BATCH_ELEMENTS:
                yield batch
                batch, elements = [], 0
        if batch:
            yield batch


def _is_finite(value: Any) -> bool:
    return getattr(value, "dtype", np.dtype(int)).kind != "f" or bool(np.isfinite(value).all())


def _where_finite(expected: Any, got: Any) -> Any:
    """A fused kernel may escape an overflow that lies between onnxruntime's nodes."""
    if _is_finite(expected) or np.shape(got) != expected.shape:
        return got
    return np.where(np.isfinite(expected), got, expected)
