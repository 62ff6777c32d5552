"""The table of layers: how each is stored, what runs it, and what it loses."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from inspector.analysis.cost.results import LayerFigures
from inspector.analysis.layers import Layer, layers_of
from inspector.analysis.ranges import range_of
from inspector.base.progress import Progress
from inspector.diff.results import Comparison
from inspector.graph.model import Model
from inspector.graph.storage.skeleton import skeleton_of
from inspector.graph.tensor import Tensor
from inspector.graph.value_type import declared_type
from inspector.graph.weights import constant_of, element_count
from inspector.runtime.connection import open_worker
from inspector.runtime.exposure import exposed
from inspector.runtime.inputs import InputOptions, prepare_inputs
from inspector.runtime.kernels import LoadedKernels
from inspector.runtime.options import RunOptions
from inspector.runtime.runs import stream_outputs

_MOST_SAMPLES = 32
# What may lie between a layer and its result: a scale, a bias, a rounding.
_FINISHING = ("Add", "Cast", "DequantizeLinear", "Mul", "QuantizeLinear", "Relu")
_LONGEST_FINISH = 5


def layer_table(
    model: Model,
    inputs: InputOptions,
    options: RunOptions,
    comparison: Comparison | None,
    progress: Progress,
) -> tuple[LayerFigures, ...]:
    """Clipping is counted on given inputs only. The `comparison` has `model` as its candidate."""
    layers = layers_of(model)
    progress.report(f"Optimising {model.name}")
    with open_worker(progress) as worker, worker.scratch_folder() as folder:
        plan = LoadedKernels(model, worker, options, folder)
    kernels = {
        plan.origins[tag].node: kernel
        for kernel in plan.walk()
        for tag in kernel.tags
        if not kernel.is_adapter
    }
    results = {layer: next(filter(range_of, _finish(layer, 2)), None) for layer in layers}
    clipped: Mapping[str, float] = {}
    if inputs.source is not None:
        samples = (sample.feeds for sample in prepare_inputs(model, inputs))
        tensors = [t for t in results.values() if t is not None and t.graph is model.graph]
        clipped = _clipped(model, tensors, samples, options, progress)
    created = (
        {pair.candidate: pair.created for pair in comparison.pairs}
        if comparison is not None
        else {}
    )
    rows = []
    for layer, result in results.items():
        node, kernel = layer.node, kernels.get(layer.node.id)
        errors = (created.get(tensor.name) for tensor in _finish(layer, _LONGEST_FINISH))
        rows.append(
            LayerFigures(
                node.id,
                node.label,
                node.op,
                *_storage(layer),
                kernel=None if kernel is None else kernel.op,
                in_integers=None if kernel is None else kernel.in_integers,
                clipped=None if result is None else clipped.get(result.name),
                error=next((error for error in errors if error is not None), None),
            )
        )
    return tuple(rows)


def _finish(layer: Layer, most: int) -> Iterator[Tensor]:
    """Its output, and what is made of that alone."""
    tensor = layer.node.outputs[0]
    for _ in range(most):
        yield tensor
        readers = tensor.consumers
        if len(readers) != 1 or readers[0].op not in _FINISHING:
            return
        tensor = readers[0].outputs[0]


def _storage(layer: Layer) -> tuple[str, str | None]:
    found, weight = layer.quantisation, constant_of(layer.weight) or layer.weight
    dtype = str(declared_type(weight).dtype)
    if found is None:
        return dtype, None
    if found.packing is not None:
        dtype = f"uint{found.packing.bits}"
    elif "float" in dtype and found.zero_point is not None:
        dtype = str(declared_type(constant_of(found.zero_point) or found.zero_point).dtype)
    scale = constant_of(found.scale)
    if found.block_size:
        return dtype, f"block of {found.block_size}"
    return dtype, "tensor" if scale is not None and element_count(scale) == 1 else "channel"


def _clipped(
    model: Model,
    tensors: list[Tensor],
    samples: Iterable[Mapping[str, Any]],
    options: RunOptions,
    progress: Progress,
) -> dict[str, float]:
    """A range that starts at zero does the work of a Relu, so that end does not count."""
    grids = {tensor.name: grid for tensor in tensors if (grid := range_of(tensor))}
    if not grids:
        return {}
    skeleton, counts = exposed(skeleton_of(model), grids), {name: np.zeros(2) for name in grids}
    runs = stream_outputs(skeleton, itertools.islice(samples, _MOST_SAMPLES), options, progress)
    for done, values in enumerate(runs):
        progress.report("Counting what is clipped", done)
        for name, grid in grids.items():
            stored, limits = values[name], np.iinfo(grid.dtype)
            at_end = (stored == limits.max) | ((stored == limits.min) & (grid.low < 0))
            counts[name] += np.count_nonzero(at_end), stored.size
    return {name: float(ends / size) for name, (ends, size) in counts.items() if size}
