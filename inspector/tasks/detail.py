"""All that is known of one node or tensor, with or without a run."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from inspector.analysis.shapes import Shapes, infer_shapes
from inspector.analysis.statistics import Stats, array_stats, weight_stats
from inspector.analysis.values.tensor import names_to_compute
from inspector.base.progress import Progress
from inspector.graph.links import unique
from inspector.graph.model import Model
from inspector.graph.names import tensor_address
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor
from inspector.graph.value_type import name_of_dtype
from inspector.graph.weights import constant_of, weight_problem
from inspector.runtime.bodies.lookup import Wanted, key_of
from inspector.runtime.inputs import InputOptions, prepare_inputs
from inspector.runtime.options import RunOptions
from inspector.runtime.runs import run_tensors
from inspector.tasks.sizes import given_dims


@dataclass(frozen=True)
class Detail:
    """`stats` and `computed` are by tensor name."""

    item: Node | Tensor
    shapes: Shapes
    stats: dict[str, Stats | None]
    computed: dict[str, Any]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]


def detail_of(
    model: Model, name: str, inputs: InputOptions, run: RunOptions | None, progress: Progress
) -> Detail:
    """With `run`, the tensors that are not weights are computed, on the first sample."""
    item = model.find(name)
    around = [item] if isinstance(item, Tensor) else [*item.inputs, *item.outputs]
    tensors = [tensor for tensor in unique(around) if tensor.name]
    shapes = infer_shapes(model, given_dims(model, inputs), progress=progress)
    computed: dict[str, Any] = {}
    notes: tuple[str, ...] = ()
    warnings: list[str] = []
    key = key_of(model, name, item)
    wanted = {name: Wanted(name, key) for tensor in tensors for name in names_to_compute(tensor)}
    if run is not None and wanted:
        prepared = prepare_inputs(model, inputs)
        (computed,), places = run_tensors(model, [prepared.first.feeds], wanted, run, progress)
        notes, warnings = (*prepared.notes, *places), list(prepared.warnings)
        values = {tensor_address(tensor): computed.get(tensor.name) for tensor in tensors}
        arrays = {name: v for name, v in values.items() if isinstance(v, np.ndarray)}
        shapes = shapes.with_run({n: (name_of_dtype(v.dtype), v.shape) for n, v in arrays.items()})
    stats = {name: array_stats(value) for name, value in computed.items()}
    for tensor in tensors:
        if (constant := constant_of(tensor)) is None:
            continue
        if problem := weight_problem(constant):
            warnings.append(problem)
        else:
            stats[tensor.name] = weight_stats(constant, progress)
    return Detail(item, shapes, stats, computed, notes, tuple(dict.fromkeys(warnings)))
