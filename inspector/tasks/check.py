"""`check`: gathers every problem of a model, from the file and from onnxruntime."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from onnx import helper

from inspector.analysis.checks import overflow, specification, target
from inspector.analysis.checks.results import Check, Problem, error
from inspector.analysis.checks.shape_conflicts import STALE, shape_problems
from inspector.analysis.checks.structure import REPEATED, structure_problems
from inspector.analysis.checks.training import training_problems
from inspector.analysis.checks.weights import UNREADABLE, weight_problems
from inspector.analysis.shapes import infer_shapes
from inspector.base.collector import paused_collector
from inspector.base.errors import ModelFileError, RunError
from inspector.base.files import PathLike
from inspector.base.progress import SILENT, Progress
from inspector.graph.loader import ModelLike, load
from inspector.graph.model import Model
from inspector.graph.storage.skeleton import model_from_skeleton, skeleton_of
from inspector.graph.storage.tensors import blob_key
from inspector.graph.weights import byte_count, weight_problem
from inspector.runtime.gauges import peaks
from inspector.runtime.inputs import InputOptions, InputSource, prepare_inputs
from inspector.runtime.options import RunOptions
from inspector.runtime.support import unsupported
from inspector.tasks.sizes import given_dims

_LARGE_BYTES = 64 * 1024


def check(
    model: ModelLike,
    dims: Mapping[str, int] | None = None,
    *,
    max_opset: int | None = None,
    allow_ops: PathLike | Iterable[str] | None = None,
    static_shapes: bool = False,
    inputs: InputSource | None = None,
    seed: int = 0,
    provider: str | None = None,
    provider_options: Mapping[str, object] | None = None,
    optimize: str | None = None,
    custom_ops: PathLike | None = None,
    progress: Progress = SILENT,
) -> Check:
    """All that is wrong with a model.

    Shapes are checked at the sizes of `dims` or `inputs`. With `inputs`, a run also finds the
    computed values that would overflow float16. `max_opset`, `allow_ops` (names, or a file of
    them) and `static_shapes` say what a target runtime accepts.
    """
    loaded = load(model)
    options = RunOptions(
        provider, optimize or "none", custom_ops, provider_options=provider_options
    )
    request = InputOptions(inputs, dims or {}, seed)
    sizes = given_dims(loaded, request)
    with paused_collector():
        problems = [
            *(() if allow_ops is None else target.operator_problems(loaded, allow_ops)),
            *(() if max_opset is None else target.opset_problems(loaded, max_opset)),
            *(target.varying_shapes(loaded, sizes, progress) if static_shapes else ()),
            *_problems_in_file(loaded, sizes, progress),
        ]
    notes = []
    is_readable = all(problem.kind != UNREADABLE for problem in problems)
    try:
        light = _with_weights_as_inputs(loaded)
        lacks = unsupported(light, options, progress)
        if lacks and light is not loaded and is_readable:
            # Some operators take a weight only as a constant, so the file itself decides.
            lacks = unsupported(loaded, options, progress)
    except RunError as failure:
        if provider is not None or custom_ops is not None:
            raise  # The question was about these, and has no answer.
        notes.append(f"What onnxruntime lacks was not checked. {failure}")
    else:
        if not lacks and is_readable:
            problems = list(map(_given_that_it_loads, problems))
        problems += [
            error("unsupported", node and loaded.node(node.id), why) for node, why in lacks
        ]
    if inputs is not None:
        try:
            samples = (sample.feeds for sample in prepare_inputs(loaded, request))
            magnitudes = _largest_magnitudes(loaded, samples, options, progress)
        except (RunError, ModelFileError) as failure:
            notes.append(f"Computed values were not checked. {failure}")
        else:
            large = {problem.where for problem in problems if problem.kind == overflow.KIND}
            problems += overflow.computed_overflows(loaded, magnitudes, large)
    ordered = sorted(dict.fromkeys(problems), key=lambda problem: problem.severity != "error")
    return Check(loaded.name, tuple(ordered), tuple(notes))


def _problems_in_file(model: Model, dims: Mapping[str, int], progress: Progress) -> list[Problem]:
    progress.report("Checking the graph")
    problems = [*structure_problems(model), *training_problems(model)]
    is_wired = all(problem.severity != "error" for problem in problems)
    objections = specification.specification_problems(model, is_wired, progress)
    # Inference would say the same of a malformed node.
    malformed = {problem.where for problem in objections if problem.severity == "error"}
    mismatches = [p for p in shape_problems(model, dims, progress) if p.where not in malformed]
    return [*problems, *objections, *mismatches, *weight_problems(model, progress)]


def _given_that_it_loads(problem: Problem) -> Problem:
    """These are errors only because they stop a model from loading."""
    is_harmless = problem.kind in (specification.KIND, REPEATED, STALE)
    return replace(problem, severity="warning") if is_harmless else problem


def _with_weights_as_inputs(model: Model) -> Model:
    """The same nodes, which onnxruntime can judge without reading large or absent weights."""
    weights = model.graph.initializers
    if all(byte_count(weight) < _LARGE_BYTES and not weight_problem(weight) for weight in weights):
        return model
    skeleton = skeleton_of(model)
    graph = skeleton.proto.graph
    declared, kept = {value.name for value in graph.input}, []
    for weight in graph.initializer:
        blob = skeleton.blobs.get(blob_key(weight) or "")
        if blob is None or (blob.length < _LARGE_BYTES and not blob.source.problem):
            kept.append(weight)
        elif weight.name not in declared:
            graph.input.append(
                helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims)
            )
    graph.ClearField("initializer")
    graph.initializer.extend(kept)
    return model_from_skeleton(skeleton, like=model)


def _largest_magnitudes(
    model: Model, samples: Iterable[Mapping[str, Any]], options: RunOptions, progress: Progress
) -> dict[str, float]:
    """By name, for the float32 tensors that the main graph is fed or computes, over all samples."""
    shapes = infer_shapes(model, progress=progress)
    made = (t for node in model.graph.nodes if node.op != "Constant" for t in node.outputs)
    names = [t.name for t in (*model.graph.inputs, *made) if shapes.of(t).dtype == "float32"]
    runs = list(peaks(skeleton_of(model), names, samples, options, progress))
    return {name: max(run[name] for run in runs) for name in names}
