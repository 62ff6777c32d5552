"""Nodes that cannot work on their inputs, and declarations that inference contradicts."""

from collections.abc import Iterator, Mapping

from inspector.analysis.checks.results import Problem, error, warning
from inspector.analysis.shapes.engine import trace_model
from inspector.analysis.shapes.facts import Fact, contradicts
from inspector.analysis.shapes.sizes import symbols_in
from inspector.analysis.shapes.symbols import input_symbols, shown_name
from inspector.analysis.shapes.trace import ShapeTrace, TraceStep
from inspector.base.progress import Progress
from inspector.graph.model import Model
from inspector.graph.tensor import Tensor
from inspector.graph.value_type import UNKNOWN, declared_type

MISMATCH = "shape-mismatch"
STALE = "stale-declaration"
_ADVICE = "Correct the declaration, or drop it."


def shape_problems(model: Model, dims: Mapping[str, int], progress: Progress) -> Iterator[Problem]:
    main, _ = trace_model(model, dims, progress)
    free = set(input_symbols(model))
    for step, is_sure in _steps(main):
        if step.failure:
            yield _mismatch(step, is_sure)
        for tensor, fact in zip(step.node.outputs, step.outputs, strict=True):
            if problem := _conflict(tensor, fact, free):
                yield problem


def _steps(main: ShapeTrace) -> Iterator[tuple[TraceStep, bool]]:
    """Each step that may run, and whether it is sure to."""
    seen, waiting = {main}, [(main, True)]
    for trace, is_sure in waiting:
        for step in trace.steps:
            yield step, is_sure
            running = [body for body in step.bodies if body.repeats != 0]
            for body in running:
                if body.trace not in seen:
                    seen.add(body.trace)
                    is_only = len(running) == 1 and body.repeats is not None
                    waiting.append((body.trace, is_sure and is_only))


def _mismatch(step: TraceStep, is_sure: bool) -> Problem:
    inputs = [fact for fact in step.call.inputs if fact is not None]
    types = ", ".join(str(fact.value_type(shown_name)) for fact in inputs[:6])
    message = f"{step.node.op} cannot take ({types}): {step.failure}."
    if any(fact.on_trust for fact in inputs):
        advice = "Those shapes rest on the file's declarations: check these first."
        return warning(MISMATCH, step.node, f"{message} {advice}")
    if not is_sure:
        return warning(MISMATCH, step.node, f"{message} Make sure that this body never runs so.")
    return error(MISMATCH, step.node, f"{message} Mend it, or the nodes that feed it.")


def _conflict(tensor: Tensor, fact: Fact, free: set[str]) -> Problem | None:
    declared = declared_type(tensor)
    if declared == UNKNOWN:
        return None
    inferred = fact.value_type(shown_name)
    both = f"It is declared as {declared}, but its node gives {inferred}."
    if declared.dtype and inferred.dtype and declared.dtype != inferred.dtype:
        return error(STALE, tensor, f"{both} {_ADVICE}")
    if declared.shape is None or fact.shape is None:
        return None
    if contradicts(declared.shape, fact.shape):
        return warning(STALE, tensor, f"{both} {_ADVICE}")
    for stated, found in zip(declared.shape, fact.shape, strict=True):
        if isinstance(stated, int) and (names := symbols_in(found)) and names <= free:
            return warning(STALE, tensor, f"{both} That holds at one size only. {_ADVICE}")
    return None
