"""The node that makes a NaN or an infinity, traced back from where it shows."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from inspector.analysis.shapes import infer_shapes
from inspector.analysis.statistics import array_stats, weight_stats
from inspector.base.errors import RunError
from inspector.base.progress import SILENT, Progress
from inspector.graph.model import Model
from inspector.graph.node import node_reads
from inspector.graph.storage.skeleton import skeleton_of
from inspector.graph.tensor import Tensor
from inspector.graph.weights import constant_of
from inspector.runtime.bodies.flattener import Plan
from inspector.runtime.bodies.lookup import flat_names, named_passes, named_tensors
from inspector.runtime.evaluation import Evaluation
from inspector.runtime.gauges import Kind, nonfinite_kinds
from inspector.runtime.options import RunOptions
from inspector.runtime.runs import flat_model, run_model

_DOMAINS = {"Log": 0, "Sqrt": 0, "Pow": 0, "Acosh": 1}


def is_nonfinite(value: Any) -> bool:
    is_float = isinstance(value, np.ndarray) and "float" in value.dtype.name
    return is_float and not np.isfinite(value).all()


def first_nonfinite(
    model: Model,
    feeds: Mapping[str, Any],
    options: RunOptions,
    progress: Progress = SILENT,
    names: Iterable[str] | None = None,
) -> str | None:
    """Where the first of `names` (by default the outputs) that is not finite gets that from.

    The trail runs backwards, so masks of minus infinity that do no harm are never blamed.
    """
    wanted = named_tensors(model, [t.name for t in model.graph.outputs] if names is None else names)
    try:
        flat = flat_model(model, feeds, options, progress, Plan(passes=named_passes(wanted)))
        model = flat.model
        kinds = _kinds(model, feeds, options, progress)
    except RunError:
        return None
    ends = [model.tensor(name) for name in flat_names(flat, wanted).values()]

    def value(name: str) -> Any:
        return run_model(model, feeds, [name], options, progress)[name]

    return _trail(model, ends, kinds, value)


def nonfinite_in(evaluation: Evaluation, progress: Progress) -> str | None:
    """The same for the outputs of a run node by node that has kept its values."""
    model, seen = evaluation.flow.model, evaluation.previews
    held = {
        n: h
        for n in evaluation.flow.varying
        if n in seen and seen[n].exists and (h := evaluation.value(n))
    }
    found = evaluation.stepper.worker.call("nonfinite", [each.key for each in held.values()])
    kinds = {name: kind for name, kind in zip(held, found, strict=True) if kind}

    def value(name: str) -> Any:
        return (known := evaluation.fork().value(name)) and known.fetch()

    return _trail(model, model.graph.outputs, _with_weights(model, kinds, progress), value)


def _trail(
    model: Model, ends: Iterable[Tensor], kinds: Mapping[str, Kind], value: Callable[[str], Any]
) -> str | None:
    spoilt = [tensor for tensor in ends if tensor.name in kinds]
    if not spoilt:
        return None
    end = min(spoilt, key=lambda tensor: kinds[tensor.name] != "NaN")
    order = {id(node): index for index, node in enumerate(model.graph.sorted_nodes())}

    def origin(tensor: Tensor, kind: Kind) -> Tensor:
        while earlier := [read for read in _reads(tensor) if kinds.get(read.name) == kind]:
            tensor = min(earlier, key=lambda read: order.get(id(read.producer), -1))
        return tensor

    tensor = origin(end, kinds[end.name])
    sentence = f"The first {kinds[tensor.name]} comes from {_place(tensor)}"
    if infinite := [read for read in _reads(tensor) if read.name in kinds]:
        source = origin(infinite[0], "infinity")
        sentence += f", which is given infinity by {_place(source)}"
    else:
        source = tensor
    return f"{sentence}{_reason(source, value)}."


def _kinds(
    model: Model, feeds: Mapping[str, Any], options: RunOptions, progress: Progress
) -> dict[str, Kind]:
    """One run in which each float tensor is summed up where it is made, and then let go."""
    shapes = infer_shapes(model, progress=progress)
    dtypes = {
        tensor.name: dtype
        for tensor in model.graph.tensors()
        if "float" in (dtype := shapes.of(tensor).dtype or "")
        # A stored weight is looked at only if the trail reaches it: see `_with_weights`.
        and (tensor.producer is not None or tensor.name in feeds)
    }
    kinds = nonfinite_kinds(skeleton_of(model), dtypes, feeds, options, progress)
    return _with_weights(model, kinds, progress)


def _with_weights(model: Model, kinds: dict[str, Kind], progress: Progress) -> dict[str, Kind]:
    for weight in model.graph.initializers:
        made = (t.name for node in model.graph.readers(weight) for t in node.outputs)
        stats = weight_stats(weight, progress) if any(name in kinds for name in made) else None
        if stats is not None and (stats.nan or stats.inf):
            kinds[weight.name] = "NaN" if stats.nan else "infinity"
    return kinds


def _reads(tensor: Tensor) -> list[Tensor]:
    return [] if tensor.producer is None else node_reads(tensor.producer)


def _place(tensor: Tensor) -> str:
    if constant_of(tensor) is not None:
        return f"the weight {tensor.name!r}"
    node = tensor.producer
    return f"the input {tensor.name!r}" if node is None else f"{node.op} {node.label!r}"


def _reason(tensor: Tensor, value: Callable[[str], Any]) -> str:
    """What about a node's finite inputs leads it there."""
    node = tensor.producer
    if node is None or not node.inputs or not node.inputs[0].name:
        return ""
    read = node.inputs[-1 if node.op == "Div" else 0].name
    try:
        stats = array_stats(np.asarray(value(read)))
    except RunError:
        return ""
    if stats is None or stats.min is None or stats.max is None:
        return ""
    if node.op in ("Div", "Reciprocal") and stats.zeros:
        return ": it divides by zero"
    if stats.min < _DOMAINS.get(node.op, -np.inf):
        return f": its input goes down to {stats.min:.3g}"
    return f": its input spans [{stats.min:.3g}, {stats.max:.3g}]"
