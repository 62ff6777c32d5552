"""Faults that only a quantised model can have: in a scale, a zero point, or packed weights."""

import random
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from tests.support.faults import Fault, constants_of

# The slots of each operator's scales, and of its zero points.
_SLOTS = {
    "DequantizeLinear": ((1,), (2,)),
    "QLinearConv": ((1, 4), (2, 5)),
    "QLinearMatMul": ((1, 4), (2, 5)),
    "QLinearAdd": ((1, 4), (2, 5)),
    "QGemm": ((1, 4), (2, 5)),
    "MatMulInteger": ((), (3,)),
    "ConvInteger": ((), (3,)),
    "MatMulNBits": ((2,), (3,)),
}
# The dynamic quantiser multiplies a weight's scale in by a node whose name ends so.
_SCALES = "_scales_mul"
_Changes = Iterator[tuple[int, Callable[[np.ndarray], np.ndarray]]]


def _scales(node: onnx.NodeProto) -> _Changes:
    slots = _SLOTS.get(node.op_type, ((), ()))[0]
    for slot in (1,) if node.name.endswith(_SCALES) else slots:
        for factor in (0.5, 1.25):
            yield slot, lambda scale, factor=factor: scale * factor


def _zero_points(node: onnx.NodeProto) -> _Changes:
    for slot in _SLOTS.get(node.op_type, ((), ()))[1]:
        yield slot, np.zeros_like
        if node.op_type != "MatMulNBits":
            yield slot, lambda zero: zero ^ 8


def _packings(node: onnx.NodeProto) -> _Changes:
    if node.op_type == "MatMulNBits":
        [rows] = (attribute.i for attribute in node.attribute if attribute.name == "N")
        yield 1, lambda packed: packed << 4 | packed >> 4
        yield 1, lambda packed: packed ^ 0x88  # Stored with a sign, and read without.
        yield 2, lambda scales: scales.reshape(rows, -1).T.reshape(scales.shape)


KINDS = {"wrong scale": _scales, "wrong zero point": _zero_points, "wrong packing": _packings}


def draw_quantiser_fault(model: onnx.ModelProto, kind: str, chance: random.Random) -> Fault | None:
    """None if the quantised model has no place for that kind."""
    constants = constants_of(model)
    reader = {name: node for node in model.graph.node for name in node.input}
    gathers = (node for node in model.graph.node if node.op_type == "Gather")
    weights = {*constants, *(node.output[0] for node in gathers if node.input[0] in constants)}
    faults = []
    for node in model.graph.node:
        for slot, change in KINDS[kind](node):
            operand = constants.get(node.input[slot]) if slot < len(node.input) else None
            # A bias has a zero point of int32, which runtimes do not read.
            if operand is not None and operand.data_type != operand.INT32:
                holders = [node.name, node.name.removesuffix(_SCALES)]
                if node.op_type == "DequantizeLinear" and node.input[0] in constants:
                    holders.append(reader[node.output[0]].name)
                plant = partial(_change_operand, node.name, slot, change)
                in_weight = not _is_of_activation(node, slot, weights)
                faults.append(Fault(kind, (), plant, tuple(holders), in_weight=in_weight))
    return chance.choice(faults) if faults else None


def _is_of_activation(node: onnx.NodeProto, slot: int, weights: set[str]) -> bool:
    """In these operators, each scale and zero point follow the integers that they belong to."""
    has_triples = node.op_type.startswith(("Q", "Dequantize"))
    return has_triples and node.input[slot // 3 * 3] not in weights


def _change_operand(name: str, slot: int, change, model: onnx.ModelProto, folder: Path) -> None:
    """The node gets a changed copy. Its neighbours, which may share the operand, do not."""
    [node] = (node for node in model.graph.node if node.name == name)
    values = numpy_helper.to_array(constants_of(model)[node.input[slot]], str(folder))
    node.input[slot] = "changed operand"
    changed = np.asarray(change(values), values.dtype)
    model.graph.initializer.append(numpy_helper.from_array(changed, node.input[slot]))
