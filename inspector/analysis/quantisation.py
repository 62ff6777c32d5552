"""The scale and zero point of a quantised tensor, from the operators around it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from inspector.analysis.operands import (
    INTEGER_PRODUCTS,
    Operand,
    is_quantised,
    operands_of,
    result_of,
)
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor
from inspector.graph.value_type import declared_type
from inspector.graph.weights import constant_of


class Packing(NamedTuple):
    """Several numbers in each byte, the first in its lowest bits. Each row starts a new byte."""

    bits: int
    # Of the numbers, once unpacked.
    shape: tuple[int, ...]

    @property
    def dtype(self) -> str:
        return f"uint{self.bits}"


@dataclass(frozen=True)
class Quantisation:
    """How stored numbers stand for real ones: real = (stored - zero_point) * scale.

    A scale of several elements runs along `axis`, with one for every `block_size` elements if
    that is not 0. With no `axis`, it broadcasts as numpy does.
    """

    op: str
    scale: Tensor
    zero_point: Tensor | None
    axis: int | None = None
    block_size: int = 0
    # An integer bias is counted in the product of `scale` and this.
    second_scale: Tensor | None = None
    packing: Packing | None = None


# These move stored numbers without changing what they stand for.
_MOVERS = {"Flatten", "Gather", "MaxPool", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"}
_MOST_MOVES = 4


def quantisation_of(tensor: Tensor) -> Quantisation | None:
    """None for a tensor that no operator treats as quantised."""
    return _at(tensor) or next(_beyond_movers(tensor), None)


def writer_of(tensor: Tensor) -> tuple[Node, Quantisation] | None:
    """The node that quantised a tensor's numbers, and how. They may have been moved since."""
    for _ in range(_MOST_MOVES):
        if (node := tensor.producer) is None:
            break
        if (found := _as_output(tensor)) is not None:
            return node, found
        if node.op not in _MOVERS:
            break
        tensor = node.inputs[0]
    return None


def packing_of(tensor: Tensor) -> Packing | None:
    found = quantisation_of(tensor)
    return None if found is None else found.packing


def _at(tensor: Tensor) -> Quantisation | None:
    found = [_as_input(node, tensor) for node in tensor.consumers]
    return next(filter(None, [_as_output(tensor), *found]), None)


def _beyond_movers(tensor: Tensor) -> Iterator[Quantisation]:
    """An embedding table, say, is gathered from first and dequantised after."""
    moved = [tensor]
    for _ in range(_MOST_MOVES):
        moved = [
            node.outputs[0]
            for source in moved
            for node in source.consumers
            if node.op in _MOVERS and node.inputs[0] is source and node.outputs
        ]
        for found in filter(None, map(_at, moved)):
            # A move may reorder the channels, so only a single scale is sure to hold.
            scale = constant_of(found.scale)
            if scale is not None and all(size == 1 for size in scale.shape):
                yield found


def quantisation_at(node: Node, operand: Operand) -> Quantisation | None:
    """How one node takes one of its inputs, or writes its result."""
    if node.op in INTEGER_PRODUCTS:
        return _integer_product_weight(node) if operand.slot == 1 else None
    scale, zero_point = (
        tensor_at(node.inputs, operand.scale),
        tensor_at(node.inputs, operand.zero_point),
    )
    if scale is None:
        return None
    attrs = node.attrs
    if node.op == "MatMulNBits":
        # With `g_idx`, a block's elements are not neighbours.
        if tensor_at(node.inputs, 4) or not {"N", "K"} <= attrs.keys():
            return None
        packing = Packing(attrs.get("bits", 4), (attrs["N"], attrs["K"]))
        return Quantisation(
            node.op, scale, zero_point, 1, attrs.get("block_size", 0), None, packing
        )
    if node.op == "GatherBlockQuantized":
        table, bits = declared_type(node.inputs[0]), attrs.get("bits", 4)
        shape: Any = table.shape
        is_packed = table.dtype == "uint8" and shape and bits in (2, 4, 8)
        packed = Packing(bits, (*shape[:-1], shape[-1] * 8 // bits)) if is_packed else None
        blocks = attrs.get("quantize_axis", 1), attrs.get("block_size", 128)
        return Quantisation(node.op, scale, zero_point, *blocks, None, packed)
    if node.op in ("QuantizeLinear", "DequantizeLinear"):
        axis, block_size = node.attrs.get("axis", 1), node.attrs.get("block_size", 0)
        return Quantisation(node.op, scale, zero_point, axis, block_size)
    axis = 0 if attrs.get("transB") and operand.slot else operand.axis
    second = tensor_at(node.inputs, operand.second_scale)
    return Quantisation(node.op, scale, zero_point, axis, second_scale=second)


def tensor_at(tensors: Sequence[Tensor], position: int | None) -> Tensor | None:
    is_given = position is not None and position < len(tensors) and tensors[position].name
    return tensors[position] if is_given and position is not None else None


def _as_output(tensor: Tensor) -> Quantisation | None:
    node = tensor.producer
    if node is None or node.outputs[0] is not tensor:
        return None
    if node.op == "DynamicQuantizeLinear" and (scale := tensor_at(node.outputs, 1)) is not None:
        return Quantisation(node.op, scale, tensor_at(node.outputs, 2))
    result = result_of(node)
    return None if result is None else quantisation_at(node, result)


def _as_input(node: Node, tensor: Tensor) -> Quantisation | None:
    operands = operands_of(node) if is_quantised(node) else ()
    operand = next((o for o in operands if node.inputs[o.slot] is tensor), None)
    return None if operand is None else quantisation_at(node, operand)


def _integer_product_weight(node: Node) -> Quantisation | None:
    """These take no scale. It is the factor that meets the other operand's scale in a Mul."""
    other = _as_output(node.inputs[0])
    if other is None:
        return None
    for scaling in _readers(_readers([node], "Cast"), "Mul"):
        for both in (factor.producer for factor in scaling.inputs):
            if both is None or both.op != "Mul":
                continue
            rest = [factor for factor in both.inputs if factor is not other.scale]
            if len(rest) == 1:
                axis = 0 if node.op == "ConvInteger" else None
                return Quantisation(node.op, rest[0], tensor_at(node.inputs, 3), axis)
    return None


def _readers(nodes: list[Node], op: str) -> list[Node]:
    outputs = (output for node in nodes for output in node.outputs)
    return [reader for output in outputs for reader in output.consumers if reader.op == op]
