"""An edit that is tried on onnxruntime, which knows faults that shape inference does not."""

from contextlib import suppress
from dataclasses import replace

from inspector.base.errors import InspectorError
from inspector.base.progress import SILENT, Progress
from inspector.base.terms import command
from inspector.edit.result import EditResult, refusal
from inspector.edit.table import apply_edit
from inspector.graph.model import Model
from inspector.graph.weights import byte_count
from inspector.runtime.connection import CrashError, ModelError
from inspector.runtime.inputs import InputOptions, prepare_inputs
from inspector.runtime.options import RunOptions
from inspector.runtime.runs import run_model

# The others leave every node as it was.
_CHANGING_NODES = ("set-attribute", "replace-weight", "bypass")
# A run holds the weights in memory, which an edit otherwise never does.
MAX_TRIED_BYTES = 10**9
_AS_WRITTEN = RunOptions(optimize="none")


def tried_edit(model: Model, name: str, argument: str, progress: Progress = SILENT) -> EditResult:
    """`apply_edit`, refused too if generated inputs run before it and fail after it."""
    result = apply_edit(model, name, argument)
    if name not in _CHANGING_NODES or not result.changes:
        return result
    weights = (weight for graph in model.graphs() for weight in graph.initializers)
    if sum(map(byte_count, weights)) > MAX_TRIED_BYTES:
        note = f"The result is too large for a trial run. Try it with {command('run')}."
        return replace(result, changes=(*result.changes, note))
    if failure := _new_failure(model, result.model, progress):
        reason = f"after {name} {argument}, onnxruntime fails: {failure}"
        raise refusal(model, f"{reason}. Choose another edit, or use the graph API.")
    return result


def _new_failure(source: Model, edited: Model, progress: Progress) -> str | None:
    """None too where the source does not run, or nothing is installed to run it."""
    with suppress(InspectorError):
        feeds = prepare_inputs(source, InputOptions()).samples[0]
        try:
            run_model(edited, feeds, None, _AS_WRITTEN, progress)
        except (ModelError, CrashError) as failure:
            run_model(source, feeds, None, _AS_WRITTEN, progress)
            # The cause is onnxruntime's own words, without advice that suits a run.
            return str(failure.__cause__ or failure).rstrip(".")
    return None
