"""The remedy for a range that large and small channels share, between two layers.

The first layer divides each channel by a factor, and the next multiplies it back, both in their
weights. So it costs no time. See Nagel et al., "Data-Free Quantization Through Weight Equalization
and Bias Correction", 2019. Here the factors come from the values on the user's samples.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from inspector.analysis.layers import Layer
from inspector.analysis.operands import plain_op
from inspector.analysis.values.elements import Array
from inspector.base.walks import reachable
from inspector.diff.region import labels
from inspector.diff.remedies.observations import Observations
from inspector.diff.remedies.ranges import FittedRange
from inspector.diff.remedies.weights import ChannelScales
from inspector.diff.remedies.working_copy import InPlace, WorkingCopy, takes_bias
from inspector.graph.tensor import Tensor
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
    maker: ChannelScales
    readers: tuple[ChannelScales, ...]
    factors: Array
    fit: FittedRange

    @property
    def weights(self) -> tuple[ChannelScales, ...]:
        return self.maker, *self.readers

    def apply(self, working: WorkingCopy) -> None:
        self.fit.apply(working)
        working.divisors[self.maker.layer.weight.name] = self.factors
        for reader in self.readers:
            working.multipliers[reader.layer.weight.name] = self.factors


class Passage(NamedTuple):
    """A layer, the range of its result, and the layers that read that."""

    maker: ChannelScales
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
            axis = 1 if plain_op(maker.layer.node.op) == "Conv" else -1
            yield Passage(maker, grid, readers, list(partners.values())[-1].name, axis, nodes)


def channel_factors(peaks: Array, strength: float) -> Array | None:
    """What to divide channels with these peaks by. None if they are all 0, or one is not finite."""
    if not 0 < peaks.max() < np.inf:
        return None
    return np.asarray(np.maximum(peaks / peaks.max(), _SMALLEST_PEAK) ** strength, np.float32)


def equalised(passages: Sequence[Passage], seen: Observations) -> Iterator[Equalised]:
    factors = {}
    for passage in passages:
        peaks, layer = seen.peaks[passage.tensor], passage.maker.layer
        is_in_order = len(peaks) == (layer.weight.shape or ())[layer.axis or 0]
        if is_in_order and (found := channel_factors(peaks, _STRENGTH)) is not None:
            factors[passage.tensor] = found
    spreads = seen.divided_spreads(factors)
    for passage in (passage for passage in passages if passage.tensor in factors):
        new = spreads[passage.tensor].fitted(passage.range, clipping=True)
        about = passage.nodes, passage.maker.role, "its channels have like sizes"
        fit = FittedRange(*about, passage.range, new, clips=True)
        yield Equalised(*about, passage.maker, passage.readers, factors[passage.tensor], fit)


def _layers_around(
    tensors: Sequence[Tensor], requantised: Mapping[int, ChannelScales]
) -> tuple[ChannelScales, tuple[ChannelScales, ...], tuple[str, ...]] | None:
    """The one layer that makes the tensors of a range, those that read them, and all their nodes.

    None unless all else on the way lets a factor through. `requantised` is by a layer's node's id.
    """

    def neighbours(tensor: Tensor) -> list[Tensor]:
        passing = (node for node in (*tensor.inputs, *tensor.consumers) if node.op in _PASSING)
        return [end for node in passing for end in (node.inputs[0], node.outputs[0])]

    inside = list(reachable(tensors, neighbours))
    graph = tensors[0].graph
    if graph is None or any(t.producer is None or t in graph.outputs for t in inside):
        return None
    before = [node for tensor in inside for node in tensor.inputs]
    after = [node for tensor in inside for node in graph.readers(tensor) if node.op != "Shape"]
    if any(node.op == "QuantizeLinear" and node.outputs[0] not in tensors for node in before):
        return None
    makers, readers = ([n for n in nodes if n.op not in _PASSING] for nodes in (before, after))
    if (
        len(makers) != 1
        or not readers
        or any(id(n) not in requantised for n in (*makers, *readers))
    ):
        return None
    edits = [requantised[id(node)] for node in (*makers, *readers)]
    # A Conv has its channels second, and a product last.
    are_alike = len({plain_op(edit.layer.node.op) == "Conv" for edit in edits}) == 1
    if not (are_alike and all(_is_plain(edit.layer) for edit in edits)):
        return None
    if any(node.inputs[0] not in inside for node in readers):
        return None
    return edits[0], tuple(edits[1:]), tuple(dict.fromkeys(labels((*makers, *before, *readers))))


def _is_plain(layer: Layer) -> bool:
    op = plain_op(layer.node.op)
    return op == "MatMul" or (op in ("Conv", "Gemm") and takes_bias(layer))
