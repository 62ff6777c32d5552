"""The step to opset 13, the first where a DequantizeLinear has a scale for each channel."""

from collections.abc import Callable

import numpy as np

from inspector.analysis.shapes import infer_shapes
from inspector.analysis.values.elements import Array
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.operators import SOFTMAXES, plain_domain
from inspector.graph.tensor import Tensor

PER_AXIS_OPSET = 13
_OLDEST = 11
# The attributes that became inputs.
_MOVED = {"ReduceSum": "axes", "Split": "split", "Squeeze": "axes", "Unsqueeze": "axes"}


def can_raise(model: Model) -> bool:
    """Whether `raise_opset` keeps the meaning of all its nodes."""
    if not _OLDEST <= model.opsets.get("", 0) < PER_AXIS_OPSET or model.functions:
        return False
    shapes = infer_shapes(model)
    for node in _standard_nodes(model):
        if node.op in SOFTMAXES:
            rank = len(shapes.of(node.inputs[0]).shape or ())
            if node.attrs.get("axis", 1) not in (-1, rank - 1):
                return False
        elif node.attrs.get("coordinate_transformation_mode") == "tf_half_pixel_for_nn":
            return False
    return True


def raise_opset(model: Model, constant: Callable[[Tensor, Array], Tensor]) -> None:
    """In place, and only if a DequantizeLinear needs it."""
    nodes = _standard_nodes(model)
    if not any(node.op == "DequantizeLinear" and "axis" in node.attrs for node in nodes):
        return
    for node in nodes:
        if node.op in SOFTMAXES:
            node.attrs["axis"] = -1
        elif node.op == "Dropout":
            # Outside training, it drops nothing at any ratio.
            node.attrs.pop("ratio", None)
        elif (moved := node.attrs.pop(_MOVED.get(node.op, ""), None)) is not None:
            node.inputs.append(constant(node.outputs[0], np.array(moved, np.int64)))
    model.opsets[""] = PER_AXIS_OPSET


def _standard_nodes(model: Model) -> list[Node]:
    return [node for node in model.graph.walk() if not plain_domain(node.domain)]
