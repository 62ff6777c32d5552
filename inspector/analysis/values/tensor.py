"""The values of one weight or computed tensor, ready to be looked at."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from types import MappingProxyType

import numpy as np

from inspector.analysis.quantisation import quantisation_of
from inspector.analysis.statistics import Stats, chunk_stats
from inspector.analysis.values.dequantiser import Dequantiser, stored_numbers
from inspector.analysis.values.elements import Elements
from inspector.analysis.values.overview import Channels, Overview, overview_of
from inspector.base.errors import InputError
from inspector.base.progress import SILENT, Progress
from inspector.graph.tensor import Tensor
from inspector.graph.weights import constant_of


@dataclass(frozen=True, eq=False)
class TensorValues:
    """`stats` and `overview` are None for strings.

    Of a quantised tensor they describe the stored numbers, but the channels' ranges are real.
    """

    name: str
    elements: Elements
    is_weight: bool
    stats: Stats | None
    overview: Overview | None
    dequantiser: Dequantiser | None
    # The bytes as the file has them, if `elements` were unpacked from them.
    packed: Elements | None = None


def names_to_compute(tensor: Tensor) -> list[str]:
    """What a run must give `tensor_values`. A weight needs no run."""
    if constant_of(tensor) is not None:
        return []
    found = quantisation_of(tensor)
    related = [] if found is None else [found.scale, found.zero_point, found.second_scale]
    return [t.name for t in (tensor, *related) if t is not None and constant_of(t) is None]


def tensor_values(
    tensor: Tensor,
    computed: Mapping[str, object] = MappingProxyType({}),
    progress: Progress = SILENT,
) -> TensorValues:
    """Reads the tensor twice, a piece at a time. Looking at a slice of the result is quick."""
    elements, dequantiser = stored_numbers(tensor, partial(_elements, computed=computed))
    if elements is None:
        raise InputError(f"{tensor.name!r} is not a weight. Run the model to see its values.")
    is_weight = constant_of(tensor) is not None
    stats = None if elements.is_text else chunk_stats(elements.pieces(progress))
    if stats is None:
        return TensorValues(tensor.name, elements, is_weight, None, None, None)
    axis = None if dequantiser is None else dequantiser.channel_axis
    if axis is None:
        axis = _channel_axis(tensor, elements.shape, is_weight)
    overview = overview_of(elements, stats, axis, progress)
    if dequantiser is not None and overview.channels is not None:
        channels = _real_channels(dequantiser, overview.channels)
        if channels is None:
            # With no range, only the channels are measured.
            real, unranged = dequantiser.real_elements(elements), replace(stats, min=None, max=None)
            channels = overview_of(real, unranged, axis, progress).channels
        overview = replace(overview, channels=channels)
    is_packed = dequantiser is not None and dequantiser.quantisation.packing is not None
    packed = _elements(tensor, computed) if is_packed else None
    return TensorValues(tensor.name, elements, is_weight, stats, overview, dequantiser, packed)


def _elements(tensor: Tensor, computed: Mapping[str, object]) -> Elements | None:
    if (constant := constant_of(tensor)) is not None:
        return Elements.of_weight(constant)
    if tensor.name in computed:
        return Elements.of_value(tensor.name, computed[tensor.name])
    return None


def _channel_axis(tensor: Tensor, shape: tuple[int, ...], is_weight: bool) -> int | None:
    """The axis along which a quantiser would give each position its own scale."""
    if sum(size > 1 for size in shape) < 2 or 0 in shape:
        return None
    neighbours = [node for node in (tensor.producer, *tensor.consumers) if node is not None]
    convolved = any("Conv" in node.op for node in neighbours)
    if not is_weight:
        axis = 1 if convolved or len(shape) > 3 else len(shape) - 1
    elif any(node.op == "ConvTranspose" for node in neighbours):
        axis = 1
    else:
        by_rows = convolved or any(node.attrs.get("transB") for node in neighbours)
        axis = 0 if by_rows else len(shape) - 1
    return axis if shape[axis] > 1 else None


def _real_channels(dequantiser: Dequantiser, channels: Channels) -> Channels | None:
    """None if the scale varies within a channel, whose stored range then says nothing."""
    if any(size > 1 for i, size in enumerate(dequantiser.scale.shape) if i != channels.axis):
        return None
    shape = [len(channels.low) if i == channels.axis else 1 for i in range(len(dequantiser.blocks))]
    ends = [
        dequantiser.real(end.reshape(shape), list(map(range, shape))).ravel()
        for end in (channels.low, channels.high)
    ]
    return Channels(channels.axis, np.minimum(*ends), np.maximum(*ends))
