"""Remedies for the range of a computed tensor: fitting it again, and doing without."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from inspector.analysis.layers import Layer
from inspector.analysis.operands import operands_of, plain_op, result_of
from inspector.analysis.quantisation import Quantisation, quantisation_of
from inspector.diff.differences.originals import Original
from inspector.diff.remedies.working_copy import InPlace, WorkingCopy, scaling_of
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor, Variable
from inspector.graph.weights import constant_of, read_values
from inspector.helpers.grids import Range

_QDQ = "QuantizeLinear", "DequantizeLinear"


@dataclass(frozen=True, eq=False)
class FittedRange(InPlace):
    """A new scale and zero point, fitted to the samples, for the tensors of one range."""

    kind = "range"
    stage = 0
    old: Range
    new: Range
    # Whether it gives up the extremes for a finer step.
    clips: bool

    def apply(self, working: WorkingCopy) -> None:
        tensors = working.ranges.get(self.old, [])
        ends = (node for tensor in tensors for node in (*tensor.inputs, *tensor.consumers))
        names = {tensor.name for tensor in tensors}
        new: dict[str, tuple[Tensor, Tensor]] = {}
        for node in {id(node): node for node in ends}.values():
            for slot in _scale_slots(node, names):
                scale, zero_point = node.inputs[slot : slot + 2]
                if scale.name not in new:
                    new[scale.name] = (
                        working.constant(
                            scale, np.array(self.new.scale, scale.dtype or np.float32)
                        ),
                        working.constant(zero_point, np.array(self.new.zero_point, self.new.dtype)),
                    )
                node.inputs[slot : slot + 2] = new[scale.name]


def _scale_slots(node: Node, names: set[str]) -> list[int]:
    """Where a node takes the scales of these tensors, each followed by its zero point."""
    operands = [o for o in operands_of(node) if node.inputs[o.slot].name in names]
    if (result := result_of(node)) is not None and node.outputs[0].name in names:
        operands.append(result)
    return [o.scale for o in operands if o.scale is not None and o.zero_point == o.scale + 1]


@dataclass(frozen=True, eq=False)
class UnsignedRanges(InPlace):
    """Ranges of int8 become uint8, for the same values.

    On x86 onnxruntime does that itself, but not for a tensor that several nodes read, as each
    residual is. The layers beside such a tensor then run in floats.
    """

    kind = "unsigned"
    stage = 4

    @staticmethod
    def suits(ranges: Mapping[Range, Collection[Tensor]]) -> bool:
        signed = [grid for grid in ranges if grid.dtype == np.int8]
        tensors = [tensor for grid in signed for tensor in ranges[grid]]
        readers = ([n for k in t.consumers for n in k.outputs[0].consumers] for t in tensors)
        is_shared = (len(each) > 1 for each in readers)
        return has_zero_points(signed) and is_qdq(tensors) and any(is_shared)

    def apply(self, working: WorkingCopy) -> None:
        signed = (t for grid, each in working.ranges.items() if grid.dtype == np.int8 for t in each)
        for tensor in signed:
            ends = [n for n in (*tensor.inputs, *tensor.consumers) if n.op in _QDQ]
            zero = constant_of(ends[0].inputs[2]) if ends else None
            if zero is not None and isinstance(tensor, Variable):
                moved = working.constant(zero, (read_values(zero).astype(int) + 128).astype("u1"))
                tensor.dtype = np.dtype(np.uint8)
                for node in ends:
                    node.attrs.pop("output_dtype", None)
                    node.inputs[2] = moved


def has_zero_points(ranges: Collection[Range]) -> bool:
    """If all are 0, the model may be for a runtime that takes no other form, such as TensorRT."""
    return any(grid.zero_point for grid in ranges)


def is_qdq(tensors: Collection[Tensor]) -> bool:
    """Whether these integers only pass from a QuantizeLinear to a DequantizeLinear."""
    makers = {node.op for tensor in tensors for node in tensor.inputs}
    readers = {node.op for tensor in tensors for node in tensor.consumers}
    is_output = any(tensor.graph and tensor in tensor.graph.outputs for tensor in tensors)
    return (*makers, *readers) == _QDQ and not is_output


@dataclass(frozen=True, eq=False)
class FloatTensor(InPlace):
    """Takes out a QuantizeLinear and DequantizeLinear. The nodes beside them get float weights."""

    kind = "float"
    stage = 2
    grid: Range
    # By the name of the integers: the bounds of a Relu or Clip that the range had taken over.
    bounds: dict[str, tuple[float, float]]
    # By the name of a DequantizeLinear's result.
    weights: dict[str, Original]
    # Whether every product still runs in integers.
    spares_products: bool
    # The reference's nodes that then compute in floats.
    excluded: tuple[str, ...]
    # Its products that stay in integers, and give floats.
    products: tuple[Node, ...]

    def apply(self, working: WorkingCopy) -> None:
        for tensor in working.ranges.get(self.grid, []):
            source = tensor.i()
            neighbours = [*source.inputs]
            for reader in tensor.consumers:
                neighbours += reader.outputs[0].consumers
                bounds = self.bounds.get(tensor.name, ())
                dtype = reader.inputs[1].dtype or np.float32
                reader.domain, reader.attrs = None, {}
                reader.op = "Relu" if bounds == (0, np.inf) else "Clip" if bounds else "Identity"
                limits = bounds if reader.op == "Clip" else ()
                reader.inputs = [
                    source,
                    *(working.constant(tensor, np.array(n, dtype)) for n in limits),
                ]
                # The Identity is then left only where an output needs its name.
                for node in list(reader.outputs[0].consumers) if not bounds else ():
                    node.inputs[:] = [source if t is reader.outputs[0] else t for t in node.inputs]
            for node in neighbours:
                for slot, read in enumerate(node.inputs):
                    if (original := self.weights.get(read.name)) is not None:
                        node.inputs[slot] = working.in_float(read, original)


@dataclass(frozen=True, eq=False)
class FloatResidual(InPlace):
    """A sum reads a tensor before its QuantizeLinear. Products still read the integers."""

    kind = "float"
    stage = 2
    grid: Range

    @staticmethod
    def sums(tensor: Tensor) -> list[tuple[Node, Tensor]]:
        """Each Add that reads these integers, with what it reads."""
        real = (reader.outputs[0] for reader in tensor.consumers)
        return [(node, read) for read in real for node in read.consumers if node.op == "Add"]

    def apply(self, working: WorkingCopy) -> None:
        for tensor in working.ranges.get(self.grid, []):
            for node, read in self.sums(tensor):
                node.inputs[:] = [tensor.i() if each is read else each for each in node.inputs]


@dataclass(frozen=True, eq=False)
class FloatInput(InPlace):
    """A dynamically quantised product reads its input as it is. Its weight stays in integers."""

    kind = "float"
    stage = 2
    weight: str
    # The reference's nodes.
    sources: tuple[Node, ...]

    @staticmethod
    def suits(layers: Sequence[Layer]) -> bool:
        return any(scaling_of(layer) is not None for layer in layers)

    def apply(self, working: WorkingCopy) -> None:
        layers = working.layers[self.weight]
        real: dict[int, Tensor] = {}
        for layer, last, found in [(k, scaling_of(k), quantisation_of(k.taken)) for k in layers]:
            if last is not None and found is not None:
                if id(layer.taken) not in real:
                    real[id(layer.taken)] = _dequantised(working, layer, found)
                last.op, last.attrs = plain_op(layer.node.op), dict(layer.node.attrs)
                last.inputs = [layer.node.inputs[0].i(), real[id(layer.taken)]]


def _dequantised(working: WorkingCopy, layer: Layer, found: Quantisation) -> Tensor:
    """In the weight's own graph: in a branch, onnxruntime fuses it and misses the weight."""
    scale, zero = (
        read_values(constant).squeeze() if part and (constant := constant_of(part)) else 0
        for part in (found.scale, found.zero_point)
    )
    parts = scale, np.full(np.shape(scale), zero, layer.weight.dtype)
    inputs = [layer.taken, *(working.constant(found.scale, part) for part in parts)]
    axis = {"axis": layer.taken_axis} if np.ndim(scale) else {}
    result = working.variable(layer.taken)
    return working.add(layer.taken, "DequantizeLinear", inputs, result, **axis)
