"""The remedy for a statically quantised transformer: its products find their ranges as they run.

No fixed range suits all samples, and a few channels are far larger than the rest. So a Mul first
brings the channels to like sizes, and the weights take that back. See Xiao et al., "SmoothQuant",
2023. What lies between the products stays in float, where onnxruntime fuses it.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from inspector.analysis.layers import Layer
from inspector.analysis.values.elements import Array
from inspector.diff.remedies.equalised import channel_factors
from inspector.diff.remedies.ranges import FloatTensor
from inspector.diff.remedies.weights import ChannelScales
from inspector.diff.remedies.working_copy import InPlace, WorkingCopy
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor

# The input and the weight each bear half of the imbalance.
_STRENGTH = 0.5


class Product(NamedTuple):
    """A MatMul between DequantizeLinear nodes, and the reference's tensor that it reads."""

    weight: ChannelScales
    tensor: str

    @staticmethod
    def suits(weight: ChannelScales) -> bool:
        layer = weight.layer
        return (
            [node.op for node in layer.path] == ["DequantizeLinear", "MatMul"]
            and len(weight.nodes) == 1
            and not weight.is_narrow
            and layer.taker.inputs[1].dtype == np.float32
        )


@dataclass(frozen=True, eq=False)
class DynamicProducts(InPlace):
    """The products that read one range quantise their input themselves, and the range goes."""

    kind = "dynamic"
    stage = 2
    floated: FloatTensor
    # Each weight, with what the channels of its input are divided by.
    factors: Mapping[ChannelScales, Array]

    def prepare(self, working: WorkingCopy) -> None:
        for weight, factors in self.factors.items():
            working.multipliers[weight.layer.weight.name] = factors

    def apply(self, working: WorkingCopy) -> None:
        quantised: dict[tuple[str, bytes], list[Tensor]] = {}
        for weight, factors in self.factors.items():
            (layer,) = working.layers[weight.layer.weight.name]
            if (key := (layer.node.inputs[0].name, factors.tobytes())) not in quantised:
                quantised[key] = _quantised(working, layer.node, factors)
            _in_integers(working, layer, *quantised[key])
        self.floated.apply(working)


def _quantised(working: WorkingCopy, product: Node, factors: Array) -> list[Tensor]:
    """The integers of a product's input, their scale and their zero point."""
    source = product.inputs[0]
    inputs = [source, working.constant(source, 1 / factors)]
    evened = working.add(product, "Mul", inputs, working.variable(source))
    parts: list[Tensor] = [working.variable(source) for _ in range(3)]
    working.add(product, "DynamicQuantizeLinear", [evened], *parts)
    return parts


def _in_integers(
    working: WorkingCopy, layer: Layer, integers: Tensor, scale: Tensor, zero_point: Tensor
) -> None:
    """The nodes that `quantize_dynamic` writes, which onnxruntime makes one kernel of."""
    node, result = layer.node, layer.node.outputs[0]
    weight, weight_scale, *weight_zero_point = layer.taker.inputs
    sums = node.outputs[0] = working.variable(result)
    node.op, node.inputs = "MatMulInteger", [integers, weight, zero_point, *weight_zero_point]
    cast = working.add(node, "Cast", [sums], working.variable(result), to=TensorProto.FLOAT)
    step = working.add(node, "Mul", [scale, weight_scale], working.variable(result))
    working.add(node, "Mul", [cast, step], result)


def dynamic_batch(
    floats: Sequence[FloatTensor], products: Sequence[Product], peaks: Mapping[str, Array]
) -> Iterator[InPlace]:
    """All of `floats`, but none gives one of the products a float weight."""
    by_weight = {product.weight.layer.node.inputs[1].name: product for product in products}
    for edit in floats:
        factors = {}
        for weight, tensor in (by_weight[name] for name in edit.weights if name in by_weight):
            if (found := channel_factors(peaks[tensor], _STRENGTH)) is not None:
                factors[weight] = found
        nodes = tuple(node for weight in factors for node in weight.nodes)
        about = nodes, edit.role, "each finds its input's range as it runs"
        yield DynamicProducts(*about, edit, factors, sides=edit.sides) if factors else edit
