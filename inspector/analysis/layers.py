"""Layers: the products and look-ups that have a weight, with the way in which it reaches them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from inspector.analysis.operands import bias_slot, plain_op, slot_of
from inspector.analysis.quantisation import Quantisation, quantisation_of, tensor_at
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor
from inspector.graph.value_type import declared_type
from inspector.graph.weights import constant_of

# By plain operator: its weight's place, and the weight's axis of the result's channels.
WEIGHTED = {
    "Conv": (1, 0),
    "ConvTranspose": (1, 1),
    "Gather": (0, 0),
    "Gemm": (1, 1),
    "MatMul": (1, 1),
}
_ON_THE_WAY = ("Cast", "DequantizeLinear", "Identity", "QuantizeLinear", "Transpose")


@dataclass(frozen=True, eq=False)
class Layer:
    node: Node
    # As it is stored, and its axis of channels, if each has one place along it.
    weight: Tensor
    axis: int | None
    # The nodes from the weight to `node`, and the DequantizeLinear after a look-up.
    path: tuple[Node, ...]
    # The node that takes the integers with their scale, the tensor that it takes, and its axis.
    taker: Node
    taken: Tensor
    taken_axis: int
    # For the stored layout. None for a weight of floats.
    quantisation: Quantisation | None

    @property
    def bias_slot(self) -> int | None:
        """Where its operator takes a bias, if it does."""
        return bias_slot(self.node.op)

    @property
    def is_look_up(self) -> bool:
        return plain_op(self.node.op) == "Gather"


def layers_of(model: Model) -> list[Layer]:
    nodes = (
        node for graph in model.graphs() for node in graph.nodes if plain_op(node.op) in WEIGHTED
    )
    return [layer for node in nodes for layer in _layer(node)]


def _layer(node: Node) -> Iterator[Layer]:
    position, axis = WEIGHTED[plain_op(node.op)]
    weight = tensor_at(node.inputs, slot_of(node.op, position))
    axis = 0 if node.attrs.get("transB") or node.op == "MatMulNBits" else axis
    if weight is None or not node.outputs:
        return
    path, taker, taken, taken_axis, is_turned = [node], node, weight, axis, False
    while (maker := weight.producer) and maker.op in _ON_THE_WAY and maker.inputs:
        if len(path) > len(_ON_THE_WAY):
            return
        weight = maker.inputs[0]
        path.insert(0, maker)
        if maker.op == "DequantizeLinear":
            taker, taken, taken_axis, is_turned = maker, weight, axis, False
        elif maker.op == "Transpose" and list(maker.attrs.get("perm", [1, 0])) == [1, 0]:
            axis, is_turned = 1 - axis, not is_turned
        elif maker.op == "Transpose":
            return
    constant = constant_of(weight)
    if constant is None or len(constant.shape) < 2:
        return
    if node.op == "Gather":
        readers = node.outputs[0].consumers
        if [reader.op for reader in readers] == ["DequantizeLinear"]:
            taker, taken = readers[0], node.outputs[0]
            path.append(taker)
        elif taker is node and "float" not in str(declared_type(constant).dtype):
            return
    quantisation = quantisation_of(taken)
    if quantisation is not None and is_turned and quantisation.axis is not None:
        quantisation = replace(quantisation, axis=1 - quantisation.axis % 2)
    has_channels = (
        node.attrs.get("group", 1) == 1
        if node.op == "ConvTranspose"
        else "Conv" in node.op
        or node.op == "MatMulNBits"
        or (len(constant.shape) == 2 and not node.attrs.get("axis"))
    )
    channels = axis if has_channels else None
    yield Layer(node, weight, channels, tuple(path), taker, taken, taken_axis, quantisation)
