"""The one table of what the inputs of quantised and fused operators mean."""

import sys
from typing import Any, NamedTuple

from inspector.graph.node import Node
from inspector.graph.tensor import Tensor
from inspector.graph.weights import constant_of


class Operand(NamedTuple):
    """The positions, among a node's inputs, of a value and of its scale and zero point."""

    slot: int
    scale: int | None = None
    zero_point: int | None = None
    # The axis along which a scale of several elements runs, if not the last.
    axis: int | None = None
    # An integer bias is counted in the product of two scales.
    second_scale: int | None = None


class Variant(NamedTuple):
    """An operator as the plain one that it stands for."""

    plain: str
    # The plain operator's inputs, in its order. None: the same as the node's.
    operands: tuple[Operand, ...] | None = None
    # The scale and zero point of its first output.
    result: Operand | None = None


def _operands(*slots: int | tuple[Any, ...]) -> tuple[Operand, ...]:
    return tuple(Operand(s) if isinstance(s, int) else Operand(*s) for s in slots)


_UNARY = ("AveragePool", "GlobalAveragePool", "LeakyRelu", "ReduceMean", "Sigmoid", "Softmax")
_VARIANTS = {
    "ConvInteger": Variant("Conv", _operands((0, None, 2), (1, None, 3, 0))),
    "DequantizeLinear": Variant("DequantizeLinear", _operands((0, 1, 2))),
    "DynamicQuantizeLinear": Variant("DynamicQuantizeLinear", _operands(0)),
    "DynamicQuantizeLSTM": Variant("LSTM", _operands(0, (1, 8, 9), (2, 10, 11), 3, 4, 5, 6, 7)),
    "DynamicQuantizeMatMul": Variant("MatMul", _operands(0, (1, 2, 3), 4)),
    "FusedConv": Variant("Conv"),
    "FusedGemm": Variant("Gemm"),
    "FusedMatMul": Variant("MatMul"),
    "GatherBlockQuantized": Variant("Gather", _operands((0, 2, 3), 1)),
    "MatMulInteger": Variant("MatMul", _operands((0, None, 2), (1, None, 3))),
    "MatMulIntegerToFloat": Variant("MatMul", _operands((0, 2, 4), (1, 3, 5), 6)),
    "MatMulNBits": Variant("MatMul", _operands(0, (1, 2, 3), 5)),
    "QAttention": Variant("Attention", _operands((0, 3, 6), (1, 4, 7), 2, 5)),
    "QGemm": Variant("Gemm", _operands((0, 1, 2), (3, 4, 5), (6, 4, None, 0, 1)), Operand(0, 7, 8)),
    "QLinearConcat": Variant("Concat", (), Operand(0, 0, 1)),
    "QLinearConv": Variant(
        "Conv", _operands((0, 1, 2), (3, 4, 5, 0), (8, 4, None, 0, 1)), Operand(0, 6, 7)
    ),
    "QLinearWhere": Variant("Where", _operands(0, (1, 2, 3), (4, 5, 6)), Operand(0, 7, 8)),
    "QuantizeLinear": Variant("QuantizeLinear", _operands(0), Operand(0, 1, 2)),
    **{f"QLinear{op}": Variant(op, _operands((0, 1, 2)), Operand(0, 3, 4)) for op in _UNARY},
    **{
        f"QLinear{op}": Variant(op, _operands((0, 1, 2), (3, 4, 5)), Operand(0, 6, 7))
        for op in ("Add", "Mul", "MatMul")
    },
}
QUANTISING = frozenset({"QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"})
# Their results are integers whose scale is applied by the nodes that follow.
INTEGER_PRODUCTS = frozenset({"MatMulInteger", "ConvInteger"})
# These quantise their first input themselves, by its own range.
SELF_QUANTISING = frozenset(
    {"DynamicQuantizeLinear", "DynamicQuantizeLSTM", "DynamicQuantizeMatMul"}
)
# Their weight has a few bits for each number, and a scale for each block.
BLOCK_QUANTISED = frozenset({"MatMulNBits", "GatherBlockQuantized"})
# The `accuracy_level` at which a MatMulNBits rounds its input to int8, and multiplies integers.
INT8_COMPUTE = 4
CONVERSIONS = QUANTISING | {"Cast", "CastLike", "Identity"}
COMMUTATIVE = frozenset({"Add", "And", "Equal", "Max", "Mean", "Min", "Mul", "Or", "Sum", "Xor"})


def plain_op(op: str) -> str:
    return _VARIANTS[op].plain if op in _VARIANTS else op


def operand_of(op: str, position: int) -> Operand:
    """Where an operator takes the input that its plain form takes at `position`.

    If it takes none, the slot is one that no node has.
    """
    operands = _VARIANTS[op].operands if op in _VARIANTS else None
    if op == "QLinearConcat":
        return Operand(slot := 2 + 3 * position, slot + 1, slot + 2)
    if not operands:
        return Operand(position)
    return operands[position] if position < len(operands) else Operand(sys.maxsize)


def slot_of(op: str, position: int) -> int:
    return operand_of(op, position).slot


def bias_slot(op: str) -> int | None:
    """Where a product takes its bias, if it takes one."""
    listed = _VARIANTS[op].operands if op in _VARIANTS else None
    if listed is not None:
        return listed[2].slot if listed[2:] else None
    return 2 if plain_op(op) in ("Conv", "ConvTranspose", "Gemm") else None


def operands_among(op: str, count: int) -> list[Operand]:
    """Those that lie among a node's first `count` inputs."""
    if op not in _VARIANTS:
        return list(map(Operand, range(count)))
    operands = (operand_of(op, position) for position in range(count))
    return [operand for operand in operands if operand.slot < count]


def operands_of(node: Node) -> list[Operand]:
    """The inputs that the plain operator would have, without the omitted ones at the end."""
    operands = operands_among(node.op, len(node.inputs))
    while operands and not node.inputs[operands[-1].slot].name:
        operands.pop()
    return operands


def result_of(node: Node | str) -> Operand | None:
    op = node if isinstance(node, str) else node.op
    return _VARIANTS[op].result if op in _VARIANTS else None


def plain_inputs(node: Node) -> list[Tensor]:
    return [node.inputs[operand.slot] for operand in operands_of(node)]


def is_quantised(node: Node) -> bool:
    return node.op in _VARIANTS and _VARIANTS[node.op].operands is not None


def converted_input(node: Node) -> Tensor | None:
    """For a node that only changes how values are stored, the input that holds them."""
    if not node.inputs:
        return None
    if node.op in CONVERSIONS:
        return node.inputs[0]
    if node.op == "Mul" and len(node.inputs) == 2:
        # An integer product is scaled back by the product of its operands' scales.
        for value, factor in (node.inputs, node.inputs[::-1]):
            if _is_integer_product(value) or _is_dynamic_scale(value):
                return value
            if _is_dynamic_scale(factor) and constant_of(value) is None:
                return value
        if node.outputs and _scales_integer_product(node.outputs[0]):
            return node.inputs[0]
    return None


def before_conversion(tensor: Tensor) -> Tensor | None:
    """The tensor that this one is another storage of, one node back."""
    return None if tensor.producer is None else converted_input(tensor.producer)


def scaled_integer_product(node: Node) -> Node | None:
    """The integer product whose result a Mul scales back."""
    factors = (t for t in node.inputs if node.op == "Mul" and _is_integer_product(t))
    cast = next((factor.producer for factor in factors), None)
    return None if cast is None else cast.inputs[0].producer


def _is_dynamic_scale(tensor: Tensor) -> bool:
    node = tensor.producer
    return node is not None and node.op == "DynamicQuantizeLinear" and node.outputs[0] is not tensor


def _scales_integer_product(tensor: Tensor) -> bool:
    readers = (node for node in tensor.outputs[:1] if node.op == "Mul")
    return any(_is_integer_product(factor) for node in readers for factor in node.inputs)


def _is_integer_product(tensor: Tensor) -> bool:
    cast = tensor.producer
    product = cast.inputs[0].producer if cast and cast.op == "Cast" and cast.inputs else None
    return product is not None and product.op in INTEGER_PRODUCTS
