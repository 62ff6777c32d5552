"""The remedy for a range that large and small channels share, before a layer.

The first layer divides each channel by a factor, and the next multiplies it back, both in their
weights. So it costs no time. See Nagel et al., "Data-Free Quantization Through Weight Equalization
and Bias Correction", 2019. Where no layer comes first, as after a norm, a Mul divides: see Xiao
et al., "SmoothQuant", 2023. Here the factors come from the values on the user's samples.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from inspector.analysis.layers import WEIGHTED, Layer, input_at
from inspector.analysis.operands import plain_op
from inspector.analysis.values.elements import Array
from inspector.base.walks import reachable
from inspector.diff.region import labels
from inspector.diff.remedies.observations import Observations
from inspector.diff.remedies.ranges import FittedRange
from inspector.diff.remedies.weights import ChannelScales
from inspector.diff.remedies.working_copy import InPlace, WorkingCopy, bias_place, real_bias
from inspector.graph.tensor import Constant, Tensor
from inspector.helpers.grids import Range

# At 1 all channels would peak alike, and the next layer's weights bear all of the imbalance.
_STRENGTH = 0.8
# A channel that is quiet on a few samples may not be on others.
_SMALLEST_PEAK = 0.03
_PASSING = ("QuantizeLinear", "DequantizeLinear", "Relu")


@dataclass(frozen=True, eq=False)
class Equalised(InPlace):
    """One range with its channels brought to like sizes, and the weights on both sides of it."""

    kind = "equalised"
    stage = 0
    maker: ChannelScales | None
    readers: tuple[ChannelScales, ...]
    factors: Array
    fit: FittedRange

    @property
    def weights(self) -> tuple[ChannelScales, ...]:
        return (self.maker, *self.readers) if self.maker else self.readers

    def apply(self, working: WorkingCopy) -> None:
        self.fit.apply(working)
        if self.maker:
            working.divisors[self.maker.layer.weight.name] = self.factors
        else:
            (node,) = working.ranges[self.fit.old][0].inputs
            source, scale = node.inputs[:2]
            shares = (1 / self.factors).astype(scale.dtype)
            inputs = [source, working.constant(source, shares)]
            node.inputs[0] = working.add(node, "Mul", inputs, working.variable(source))
        for reader in self.readers:
            working.multipliers[reader.layer.weight.name] = self.factors


class Passage(NamedTuple):
    """A layer, the range of its result, and the layers that read that."""

    maker: ChannelScales | None
    range: Range
    readers: tuple[ChannelScales, ...]
    # The reference's tensor that they read, and its axis of channels.
    tensor: str
    axis: int
    # The candidate's, from the maker to the readers.
    nodes: tuple[str, ...]


def passages_of(
    ranges: Mapping[Range, Mapping[Tensor, Tensor]], weights: Sequence[ChannelScales]
) -> Iterator[Passage]:
    """`ranges` has the candidate's tensors of integers with their partners."""
    by_node = {id(edit.layer.node): edit for edit in weights[::-1] if len(edit.nodes) == 1}
    for grid, partners in ranges.items():
        if found := _layers_around(list(partners), by_node):
            maker, readers, nodes = found
            axis = 1 if _is_conv(readers[0].layer) else -1
            yield Passage(maker, grid, readers, list(partners.values())[-1].name, axis, nodes)


def equalised(passages: Sequence[Passage], seen: Observations) -> Iterator[Equalised]:
    factors = {}
    for passage in passages:
        peaks = seen.peaks[passage.tensor]
        if len(peaks) == _input_channels(passage.readers[0].layer) and 0 < peaks.max() < np.inf:
            shares = np.maximum(peaks / peaks.max(), _SMALLEST_PEAK)
            factors[passage.tensor] = np.asarray(shares**_STRENGTH, np.float32)
    spreads = seen.divided_spreads(factors)
    for passage in (passage for passage in passages if passage.tensor in factors):
        new = spreads[passage.tensor].fitted(passage.range, clipping=True)
        about = passage.nodes, passage.readers[0].role, "its channels have like sizes"
        fit = FittedRange(*about, passage.range, new, clips=True)
        yield Equalised(*about, passage.maker, passage.readers, factors[passage.tensor], fit)


def _layers_around(
    tensors: Sequence[Tensor], requantised: Mapping[int, ChannelScales]
) -> tuple[ChannelScales | None, tuple[ChannelScales, ...], tuple[str, ...]] | None:
    """The layer that makes the tensors of a range, if any, those that read them, and their nodes.

    None unless all else on the way lets a factor through. `requantised` is by a layer's node's id.
    """

    def neighbours(tensor: Tensor) -> list[Tensor]:
        passing = (node for node in (*tensor.inputs, *tensor.consumers) if node.op in _PASSING)
        return [end for node in passing for end in (node.inputs[0], node.outputs[0])]

    graph, inside = tensors[0].graph, list(reachable(tensors, neighbours))
    makers = [node for tensor in inside for node in tensor.inputs if node.op not in _PASSING]
    if graph is None or len(makers) != 1:
        return None
    maker = requantised.get(id(makers[0]))
    if maker is None:
        # A Mul before the QuantizeLinear must not come between a product and its range.
        quantisers = [node.op for tensor in tensors for node in tensor.inputs]
        if quantisers != ["QuantizeLinear"] or plain_op(makers[0].op) in WEIGHTED:
            return None
        inside, makers = (
            [*tensors, *(n.outputs[0] for n in tensors[0].consumers if n.op in _PASSING)],
            [],
        )
    before = [node for tensor in inside for node in tensor.inputs]
    after = [node for tensor in inside for node in graph.readers(tensor) if node.op != "Shape"]
    readers = [node for node in after if node.op not in _PASSING or node.outputs[0] not in inside]
    if (
        any(tensor in graph.outputs for tensor in inside)
        or any(node.op == "QuantizeLinear" and node.outputs[0] not in tensors for node in before)
        or not readers
        or any(id(node) not in requantised or node.inputs[0] not in inside for node in readers)
    ):
        return None
    layers = [requantised[id(node)].layer for node in (*makers, *readers)]
    # A Conv has its channels second, and a product last.
    if len(set(map(_is_conv, layers))) > 1 or not all(map(_is_plain, layers)):
        return None
    # Before a Conv there is mostly an Add or an activation in integers, which a Mul would undo.
    if maker is None and _is_conv(layers[0]):
        return None
    nodes = tuple(dict.fromkeys(labels((*makers, *before, *readers))))
    return maker, tuple(requantised[id(node)] for node in readers), nodes


def _is_conv(layer: Layer) -> bool:
    return plain_op(layer.node.op) == "Conv"


def _input_channels(layer: Layer) -> int:
    assert isinstance(layer.weight, Constant)
    return int(layer.weight.shape[0 if layer.axis else 1] * layer.node.attrs.get("group", 1))


def _is_plain(layer: Layer) -> bool:
    if plain_op(layer.node.op) == "MatMul":
        return True
    place = bias_place(layer)
    if place is None or plain_op(layer.node.op) not in ("Conv", "Gemm"):
        return False
    return input_at(*place) is None or real_bias(layer) is not None
