"""The ONNX nodes of one operator, while they are written.

Every tensor is real: a quantised one is rounded by a QuantizeLinear and a DequantizeLinear. Each
may have its axes in another order than the file's, so that images stay channels-first between
convolutions. A Transpose around each would hide what differs from the reference.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

from inspector.base.new_names import NamePool
from inspector.graph.operators import schema_of
from inspector.graph.reader.lite_file import LiteOperator, LiteTensor, Scaling, weight_proto
from inspector.graph.storage.sources import Blob
from inspector.graph.storage.tensors import StoredTensor

Order: TypeAlias = tuple[int, ...]


class Untranslatable(ValueError):
    """An operator, or a use of one, that has no rule."""


class Placed(NamedTuple):
    """The ONNX tensor `name` is the file's tensor, transposed by `order`."""

    name: str
    order: Order


@dataclass
class Tensors:
    """What the operators of one translation share."""

    opset: int
    names: NamePool
    # As a run has shown them: all shapes, and the integers that no input's values move.
    shapes: Mapping[LiteTensor, tuple[int, ...]]
    known: Mapping[LiteTensor, NDArray[Any]]
    placed: dict[LiteTensor, Placed] = field(default_factory=dict)
    initializers: list[TensorProto] = field(default_factory=list)
    blobs: dict[str, Blob] = field(default_factory=dict)
    weights: dict[tuple[LiteTensor, tuple[int, ...]], str] = field(default_factory=dict)

    def shape(self, tensor: LiteTensor) -> tuple[int, ...]:
        return self.shapes.get(tensor, tensor.shape)

    def constant(self, name: str, value: NDArray[Any]) -> str:
        self.initializers.append(numpy_helper.from_array(value, self.names.claim(name)))
        return str(self.initializers[-1].name)

    def weight(self, tensor: LiteTensor, shape: tuple[int, ...]) -> str:
        """A constant of the file, under a shape that keeps the order of its elements."""
        if (tensor, shape) not in self.weights:
            name = self.names.claim(tensor.name)
            if tensor in self.known:
                proto = numpy_helper.from_array(self.known[tensor].reshape(shape), name)
            elif tensor.data is None or tensor.data.source.problem:
                raise Untranslatable(tensor.name)
            else:
                proto = weight_proto(replace(tensor, name=name, shape=shape), self.blobs)
            self.initializers.append(proto)
            self.weights[tensor, shape] = name
        return self.weights[tensor, shape]


class OperatorDraft:
    """What a rule asks about its operator, and adds its nodes to. Inputs go by their slots."""

    def __init__(self, operator: LiteOperator, tensors: Tensors) -> None:
        self.operator, self.options, self._tensors = operator, operator.options, tensors
        self.nodes: list[NodeProto] = []
        self.output = operator.outputs[0]
        self.output_shapes = [tensors.shape(tensor) for tensor in operator.outputs]
        self.output_shape = self.output_shapes[0]

    def has(self, slot: int) -> bool:
        return slot < len(self.operator.inputs) and self.operator.inputs[slot] is not None

    def input(self, slot: int) -> LiteTensor:
        if (tensor := self.operator.inputs[slot]) is None:
            raise Untranslatable(slot)
        return tensor

    def shape(self, slot: int = 0) -> tuple[int, ...]:
        return self._tensors.shape(self.input(slot))

    def is_constant(self, slot: int) -> bool:
        return self.input(slot) not in self._tensors.placed

    def numbers(self, slot: int) -> NDArray[Any]:
        """The stored values of an input that must be a constant."""
        tensor = self.input(slot)
        if tensor in self._tensors.known:
            return self._tensors.known[tensor]
        if tensor.data is None or tensor.data.source.problem:
            raise Untranslatable(tensor.name)
        blobs: dict[str, Blob] = {}
        return StoredTensor(weight_proto(tensor, blobs), blobs, tensor.name).read()

    def order(self, *slots: int) -> Order:
        """The layout in which these inputs can be read with the least moving."""
        rank = max(len(self.shape(slot)) for slot in slots)
        tensors = (self.input(slot) for slot in slots if not self.is_constant(slot))
        orders = [self._tensors.placed[tensor].order for tensor in tensors]
        # An operand of a lower rank broadcasts from the file's last axis.
        if any(0 < len(order) < rank for order in orders):
            return plain(rank)
        return next((order for order in orders if order != plain(len(order))), plain(rank))

    def read(self, slot: int, order: Order | None = None, scaling: Scaling | None = None) -> str:
        """An input's real values, in the file's layout unless another is asked for."""
        tensor, shape = self.input(slot), self.shape(slot)
        order = plain(len(shape)) if order is None else order
        if not self.is_constant(slot):
            placed = self._tensors.placed[tensor]
            return self.moved(placed, order) if shape else placed.name
        padded = (1,) * (len(order) - len(shape)) + shape
        # A single number broadcasts in any layout.
        is_free = len(shape) < len(order) and set(shape) <= {1}
        is_reshape = keeps_elements(padded, order)
        seen = shape if is_free else tuple(padded[a] for a in order) if is_reshape else padded
        name = self._tensors.weight(tensor, seen)
        if scaling := scaling or tensor.scaling:
            axis = min(scaling.axis, len(shape) - 1) + len(padded) - len(shape)
            along = (
                {"axis": order.index(axis) if is_reshape else axis}
                if scaling.scale[1:].size
                else {}
            )
            name = self.node("DequantizeLinear", name, *self.scaled(tensor, scaling), **along)
        return name if is_reshape else self.node("Transpose", name, perm=order)

    def moved(self, placed: Placed, order: Order) -> str:
        if placed.order == order:
            return placed.name
        return self.node("Transpose", placed.name, perm=[placed.order.index(a) for a in order])

    def scaled(self, tensor: LiteTensor, scaling: Scaling) -> list[str]:
        """The scale and the zero point, as inputs of a node."""
        zero_point = scaling.zero_point.astype(helper.tensor_dtype_to_np_dtype(tensor.dtype))
        parts = {"scale": scaling.scale, "zero_point": zero_point}
        return [self._tensors.constant(f"{tensor.name}_{k}", v.squeeze()) for k, v in parts.items()]

    def number(self, value: float) -> NDArray[Any]:
        """A scalar of the type that the operator computes in."""
        dtype = TensorProto.FLOAT if self.output.grid else self.output.dtype
        return np.array(value, helper.tensor_dtype_to_np_dtype(dtype))

    def node(self, op: str, *inputs: str | NDArray[Any], **settings: Any) -> str:
        return self.node_with(1, op, *inputs, **settings)[0]

    def node_with(
        self, count: int, op: str, *inputs: str | NDArray[Any], domain: str = "", **settings: Any
    ) -> list[str]:
        """The outputs of a node. A setting is an attribute or an input, as the opset has it."""
        tensors, title = self._tensors, self.operator.name
        schema = schema_of(op, domain, tensors.opset)
        given = list(inputs)
        for slot, formal in enumerate(schema.inputs if schema else ()):
            if formal.name in settings:
                given += [""] * (slot - len(given))
                given.append(np.array(settings.pop(formal.name), np.int64))
        reads = [
            x if isinstance(x, str) else tensors.constant(f"{title}:{op}_setting", x) for x in given
        ]
        name = tensors.names.claim(f"{title}:{op}")
        outputs = [tensors.names.claim(f"{name}_output") for _ in range(count)]
        self.nodes.append(helper.make_node(op, reads, outputs, name, domain=domain, **settings))
        return outputs


def plain(rank: int) -> Order:
    return tuple(range(rank))


def keeps_elements(shape: Sequence[int], order: Order) -> bool:
    """Whether a transposition moves only axes of size 1."""
    long = [axis for axis in order if shape[axis] != 1]
    return long == sorted(long)
