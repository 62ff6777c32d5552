"""What the reference's inner tensors hold on the user's data: all that remedies are fitted to."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from inspector.analysis.layers import Layer
from inspector.analysis.spread import Spread
from inspector.analysis.values.elements import Array
from inspector.base.progress import Progress
from inspector.diff.sides.onnx_model import ModelSide
from inspector.runtime.exposure import exposed
from inspector.runtime.inputs.entries import Sample
from inspector.runtime.runs import stream_outputs

_KEPT_BYTES = 200 * 10**6


class Observations:
    """The spread of some tensors, the peaks of some channels, and the mean input of some layers.

    `channels` has each tensor's axis of channels. No other activations are kept.
    """

    def __init__(
        self,
        reference: ModelSide,
        tensors: Collection[str],
        channels: Mapping[str, int],
        layers: Collection[Layer],
        samples: Sequence[Sample],
        progress: Progress,
    ) -> None:
        self.spreads: dict[str, Spread] = defaultdict(Spread)
        self.peaks: dict[str, Array] = {}
        self._means: dict[Layer, list[Array]] = defaultdict(list)
        self._reference, self._samples, self._progress = reference, samples, progress
        self._channels = channels
        self._kept: list[Mapping[str, Array]] = []
        wanted = [*tensors, *channels, *(layer.node.inputs[0].name for layer in layers)]
        for values in self._values(wanted):
            for name in tensors:
                self.spreads[name].add(values[name])
            for name in channels:
                peaks = np.abs(self._by_channel(name, values)).max(1, initial=0)
                self.peaks[name] = np.fmax(self.peaks.get(name, 0), peaks)
            if sum(values[name].nbytes for name in channels) * len(samples) <= _KEPT_BYTES:
                self._kept.append({name: values[name] for name in channels})
            for layer in layers:
                self._means[layer].append(_mean_input(layer, values[layer.node.inputs[0].name]))

    def divided_spreads(self, divisors: Mapping[str, Array]) -> dict[str, Spread]:
        """Of these tensors with each channel divided. Large ones take another run."""
        spreads = {name: Spread() for name in divisors}
        are_kept = len(self._kept) == len(self._samples)
        for values in self._kept if are_kept else self._values(divisors):
            for name, spread in spreads.items():
                spread.add(self._by_channel(name, values) / divisors[name][:, None])
        return spreads

    def _values(self, names: Collection[str]) -> Iterator[Mapping[str, Array]]:
        if not names:
            return
        side, progress = self._reference, self._progress
        feeds = [sample.feeds for sample in self._samples]
        runs = stream_outputs(exposed(side.skeleton, names), feeds, side.options, progress)
        for done, values in enumerate(runs):
            progress.report("Observing the reference", done, len(feeds))
            yield values

    def _by_channel(self, name: str, values: Mapping[str, Array]) -> Array:
        moved = np.moveaxis(values[name], self._channels[name], 0)
        return moved.reshape(len(moved), -1)

    def mean_input(self, layer: Layer) -> Array:
        """The mean of what each element of a channel's weights is multiplied with."""
        return np.asarray(np.mean(self._means[layer], axis=0))


def _mean_input(layer: Layer, value: Array) -> Array:
    if layer.node.op != "Conv":
        return np.asarray(value.reshape(-1, value.shape[-1]).mean(0, np.float32))
    attrs, mean = layer.node.attrs, value.mean(0, np.float32)
    kernel, rank = layer.weight.shape[2:], value.ndim - 2
    pads = attrs.get("pads", [0] * 2 * rank)
    # One axis after the other becomes the kernel's: near a border, a tap sees the padding.
    for axis, (size, taps) in enumerate(zip(value.shape[2:], kernel, strict=True)):
        stride, gap = (attrs.get(key, [1] * rank)[axis] for key in ("strides", "dilations"))
        count = max(size + pads[axis] + pads[rank + axis] - gap * (taps - 1) - 1, 0) // stride + 1
        places = (np.arange(count) * stride + tap * gap - pads[axis] for tap in range(taps))
        # A matrix product would wake the threads of BLAS, which costs more than it does.
        sums = [mean[:, each[(each >= 0) & (each < size)]].sum(1) for each in places]
        mean = np.stack(sums, -1) / count
    return np.asarray(mean, np.float32)
