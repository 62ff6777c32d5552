"""Whole runs of a model on onnxruntime."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from onnx import ModelProto
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from inspector.base.files import PathLike
from inspector.base.progress import SILENT, Progress
from inspector.graph.loader import ModelLike, load
from inspector.graph.model import Model
from inspector.graph.protos import all_nodes, all_tensors
from inspector.graph.storage.skeleton import Skeleton, model_from_skeleton, skeleton_of
from inspector.graph.weights import constant_of, read_values
from inspector.runtime.bodies.flat import Flat
from inspector.runtime.bodies.flattener import Plan, flatten
from inspector.runtime.bodies.lookup import (
    Wanted,
    flat_names,
    named_passes,
    named_tensors,
    scope_notes,
)
from inspector.runtime.connection import ModelError, Worker, open_worker
from inspector.runtime.decoding import Continuation, Run
from inspector.runtime.exposure import exposed
from inspector.runtime.inputs import InputOptions, InputSource, Sample, prepare_inputs
from inspector.runtime.inputs.data.dataset import Channels, Preprocess, dataset
from inspector.runtime.options import RunOptions
from inspector.runtime.process import end_idle_child
from inspector.runtime.sessions import LoadedModel, draws_random_values, explained

DEFAULT_OPTIONS = RunOptions()

_OLDEST_OPSET = 7
# Room for a reference, a candidate and its repair. And for the best and the last of many.
_ROOM, _ROOM_IN_TURNS = 3, 2

_is_keeping = ContextVar("is_keeping", default=False)


def run(
    model: ModelLike,
    inputs: InputSource | None = None,
    tensors: Iterable[str] | None = None,
    *,
    text: str | None = None,
    chat: bool = False,
    preprocess: Preprocess | None = None,
    mean: Channels | None = None,
    std: Channels | None = None,
    bgr: bool = False,
    steps: int = 0,
    dims: Mapping[str, int] | None = None,
    seed: int = 0,
    provider: str | None = None,
    provider_options: Mapping[str, object] | None = None,
    optimize: str | None = None,
    custom_ops: PathLike | None = None,
    progress: Progress = SILENT,
) -> dict[str, Any]:
    """Run a model on onnxruntime, and return its outputs or the named `tensors`.

    Inputs that are not given are generated. Of several samples, the first is run. A tensor in a
    loop or a function is taken from the first pass or call, unless its name says which: "h#3".
    With `steps`, the result also has the decoded tokens as "text".
    """
    loaded = load(model)
    options = RunOptions(provider, optimize, custom_ops, provider_options=provider_options)
    data = dataset(inputs, text=text, chat=chat, preprocess=preprocess, mean=mean, std=std, bgr=bgr)
    prepared = prepare_inputs(loaded, InputOptions(data, dims or {}, seed))
    names = [tensors] if isinstance(tensors, str) else tensors
    if not steps:
        return run_model(loaded, prepared.first.feeds, names, options, progress)
    greedy = Continuation(prepared, steps, names)
    with running(skeleton_of(loaded), options, progress) as step:
        prompt, decoded = greedy.continued(step, prepared.first)
    return {**(prompt.expected or {}), "text": decoded[0]}


@contextmanager
def running(skeleton: Skeleton, options: RunOptions, progress: Progress) -> Iterator[Run]:
    """The model as a function of a sample, in a child of its own."""
    with open_worker(progress) as worker:
        next_session = session_source(worker, skeleton, options)

        def outputs(sample: Sample) -> dict[str, Any]:
            session = next_session()
            with explained(skeleton.name):
                return session.outputs(session.start(sample.feeds))

        yield outputs


def session_source(
    worker: Worker, skeleton: Skeleton, options: RunOptions, **settings: Any
) -> Callable[[], LoadedModel]:
    """What gives the session for each run: the same one, unless it draws seeded random numbers.

    A session's random streams go on from run to run, and only a load starts them afresh.
    """

    def load() -> LoadedModel:
        return load_session(worker, skeleton.copy(), options, **settings)

    is_seeded = options.random_seed is not None
    reloads = is_seeded and any(map(draws_random_values, all_nodes(skeleton.proto)))
    return load if reloads else cache(load)


def run_model(
    model: Model,
    feeds: Mapping[str, Any],
    tensors: Iterable[str] | None = None,
    options: RunOptions = DEFAULT_OPTIONS,
    progress: Progress = SILENT,
) -> dict[str, Any]:
    """The outputs, or any `tensors`. Nodes that those do not need are not run."""
    return run_samples(model, [feeds], tensors, options, progress)[0]


def run_samples(
    model: Model,
    samples: Sequence[Mapping[str, Any]],
    tensors: Iterable[str] | None = None,
    options: RunOptions = DEFAULT_OPTIONS,
    progress: Progress = SILENT,
) -> list[dict[str, Any]]:
    """The results of `run_model` for several feeds. The main graph needs only one load."""
    if tensors is None:
        return run_skeleton(skeleton_of(model), samples, options, progress)
    return run_tensors(model, samples, named_tensors(model, tensors), options, progress)[0]


def run_tensors(
    model: Model,
    samples: Sequence[Mapping[str, Any]],
    wanted: Mapping[str, Wanted],
    options: RunOptions,
    progress: Progress,
) -> tuple[list[dict[str, Any]], list[str]]:
    """Each sample's values under the labels of `wanted`, and notes that say which pass or call."""
    if not any(key for _, key in wanted.values()):
        names = {label: name for label, (name, _) in wanted.items()}
        return _run_main_graph(model, samples, names, options, progress), []
    results: list[dict[str, Any]] = []
    notes: list[str] = []
    for feeds in samples:
        flat = flat_model(model, feeds, options, progress, Plan(passes=named_passes(wanted)))
        (values,) = _run_main_graph(
            flat.model, [feeds], flat_names(flat, wanted), options, progress
        )
        results.append({label: values.get(label) for label in wanted})
        notes += scope_notes(flat, wanted)
    return results, list(dict.fromkeys(notes))


def flat_model(
    model: Model,
    feeds: Mapping[str, Any],
    options: RunOptions = DEFAULT_OPTIONS,
    progress: Progress = SILENT,
    plan: Plan | None = None,
) -> Flat:
    """The model with its calls inlined, and its branches and passes as these feeds run them."""
    quick = replace(options, optimize=options.optimize or "none")
    return flatten(model, lambda flat, names: run_model(flat, feeds, names, quick, progress), plan)


def _run_main_graph(
    model: Model,
    samples: Sequence[Mapping[str, Any]],
    names: Mapping[str, str],
    options: RunOptions,
    progress: Progress,
) -> list[dict[str, Any]]:
    weights = {name: constant_of(model.tensor(name)) for name in names.values()}
    fed = {name for name in weights if all(name in feeds for feeds in samples)}
    known = {name: read_values(weight) for name, weight in weights.items() if weight is not None}
    results: list[dict[str, Any]] = [{}] * len(samples)
    if computed := [name for name in weights if name not in known and name not in fed]:
        results = run_skeleton(exposed(skeleton_of(model), computed), samples, options, progress)
    found = [known | {**feeds, **result} for feeds, result in zip(samples, results, strict=True)]
    return [{label: values[name] for label, name in names.items()} for values in found]


def optimized_model(model: Model, options: RunOptions, progress: Progress = SILENT) -> Model:
    """The graph that onnxruntime really runs under these options."""
    if options.optimize == "none":
        return model
    progress.report(f"Optimising {model.name}")
    skeleton = skeleton_of(model)
    with open_worker(progress) as worker, worker.scratch_folder() as folder:
        path = folder / "optimized.onnx"
        unseeded = replace(options, random_seed=None)
        load_session(worker, skeleton.copy(), unseeded, optimized_path=str(path))
        proto = ModelProto.FromString(path.read_bytes())
    # Weights that it left alone still point into their files.
    originals = {
        (file.relative_to(file.anchor), blob.offset): tensor
        for tensor, blob in skeleton.references()
        if (file := blob.source.path_for_runtime())
    }
    for tensor in filter(uses_external_data, all_tensors(proto)):
        place = ExternalDataInfo(tensor)
        original = originals[Path(place.location), place.offset or 0]
        del tensor.external_data[:]
        tensor.external_data.extend(original.external_data)
    return model_from_skeleton(replace(skeleton, proto=proto), like=model)


@contextmanager
def keeping_sessions(keeps: bool = True) -> Iterator[None]:
    """A block in which the last few models stay loaded between their runs, or none does."""
    token = _is_keeping.set(keeps)
    try:
        yield
    finally:
        _is_keeping.reset(token)
        if keeps:
            end_idle_child()


def load_session(
    worker: Worker, skeleton: Skeleton, options: RunOptions, **settings: Any
) -> LoadedModel:
    # Other settings make a load write files, and a random stream starts with the load.
    is_plain = _is_keeping.get() and settings.keys() <= {"threads"}
    if is_plain and not any(map(draws_random_values, all_nodes(skeleton.proto))):
        settings["room"] = _ROOM_IN_TURNS if settings else _ROOM
    elif not settings:
        settings["room"] = 0
    with explained(skeleton.name, loading=True):
        if not skeleton.proto.graph.output:
            raise ModelError("it has no outputs")
        try:
            return LoadedModel(worker, skeleton, options, **settings)
        except ModelError as error:
            imports = skeleton.proto.opset_import
            old = [o.version for o in imports if not o.domain and o.version < _OLDEST_OPSET]
            if old:
                raise ModelError(f"{error}; opset {old[0]} is too old for it") from error
            raise


def run_skeleton(
    skeleton: Skeleton,
    samples: Sequence[Mapping[str, Any]],
    options: RunOptions,
    progress: Progress,
) -> list[dict[str, Any]]:
    """The outputs for each sample. The skeleton is left as it is."""

    def counted() -> Iterator[Mapping[str, Any]]:
        for done, feeds in enumerate(samples):
            progress.report(f"Running {skeleton.name}", done, len(samples) if samples[1:] else None)
            yield feeds

    return list(stream_outputs(skeleton, counted(), options, progress))


def stream_outputs(
    skeleton: Skeleton,
    samples: Iterable[Mapping[str, Any]],
    options: RunOptions,
    progress: Progress,
) -> Iterator[dict[str, Any]]:
    """The same, one at a time. A sample is taken only when the last outputs have been."""
    with running(skeleton, options, progress) as run:
        for feeds in samples:
            yield dict(run(Sample(skeleton.name, feeds)))
