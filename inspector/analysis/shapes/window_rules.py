"""Sizes for the operators that slide a window or resample: convolution, pooling, resizing."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from inspector.analysis.operands import slot_of
from inspector.analysis.shapes.facts import Call, Dim, Element, Shape, ShapeConflict, Undetermined
from inspector.analysis.shapes.layout_rules import Dims, Rule
from inspector.analysis.shapes.sizes import Size, ceil_divide, known_at_least, minimum


def _per_axis(call: Call, kernel: Sequence[Size]) -> list[tuple[Size, Size, int, int, int]]:
    """The size, the window's reach, the stride and the two pads of each spatial axis."""
    sizes = call.shape()[2:]
    ones, count = [1] * len(sizes), len(sizes)
    dilations = call.attrs.get("dilations", ones)
    reaches = [(k - 1) * dilation + 1 for k, dilation in zip(kernel, dilations, strict=True)]
    pads, strides = call.attrs.get("pads", [0] * 2 * count), call.attrs.get("strides", ones)
    return list(zip(sizes, reaches, strides, pads[:count], pads[count:], strict=True))


def _pads_to_same(call: Call) -> bool:
    return call.attrs.get("auto_pad") in ("SAME_UPPER", "SAME_LOWER")


def _window_counts(call: Call, kernel: Sequence[Size]) -> list[Size]:
    counts = []
    for size, reach, stride, before, after in _per_axis(call, kernel):
        room = size + before + after - reach
        if _pads_to_same(call):
            counts.append(ceil_divide(size, stride))
        elif call.attrs.get("ceil_mode"):
            # A last window that would start in the padding is dropped.
            counts.append(minimum(ceil_divide(room, stride), (size + before - 1) // stride) + 1)
        else:
            counts.append(room // stride + 1)
    return counts


def _convolution(call: Call) -> list[Dims]:
    data, weight = call.shape(), call.shape(slot_of(call.op, 1))
    channels = weight[1] * call.attrs.get("group", 1)
    if isinstance(channels, int) and isinstance(data[1], int) and channels != data[1]:
        raise ShapeConflict(f"the input has {data[1]} channels, but the weight is for {channels}")
    counts = [known_at_least(count, 1) for count in _window_counts(call, weight[2:])]
    if any(isinstance(count, int) and count < 1 for count in counts):
        raise ShapeConflict("the kernel is larger than the padded input")
    return [[data[0], weight[0], *counts]]


def _pooling(call: Call) -> list[Dims]:
    return [[*call.shape()[:2], *_window_counts(call, call.attrs["kernel_shape"])]] * 2


def _transposed_convolution(call: Call) -> list[Dims]:
    if "output_shape" in call.attrs:
        raise Undetermined
    data, weight = call.shape(), call.shape(1)
    extras = call.attrs.get("output_padding", [0] * (len(data) - 2))
    sizes = [
        minimum(size * stride, (size - 1) * stride + extra + reach)
        if _pads_to_same(call)
        else (size - 1) * stride + extra + reach - before - after
        for extra, (size, reach, stride, before, after) in zip(
            extras, _per_axis(call, weight[2:]), strict=True
        )
    ]
    return [[data[0], weight[1] * call.attrs.get("group", 1), *sizes]]


def _resize(call: Call) -> list[Dims]:
    shape = call.shape()
    axes = call.attrs.get("axes", range(len(shape)))
    if call.has(3) and call.shape(3) != (0,):
        if call.attrs.get("keep_aspect_ratio_policy", "stretch") != "stretch":
            raise Undetermined
        sizes = call.elements(3)
    else:
        scales = call.elements(2 if call.op == "Resize" and call.opset > 10 else 1, "scales")
        sizes = [_scaled(shape[axis], scale) for axis, scale in zip(axes, scales, strict=True)]
    by_axis = {axis % len(shape): size for axis, size in zip(axes, sizes, strict=True)}
    return [[by_axis.get(axis, size) for axis, size in enumerate(shape)]]


def _scaled(size: Size, scale: Element) -> Dim:
    if not isinstance(scale, int | float):
        return None
    if isinstance(size, int):
        return int(np.float32(size) * np.float32(scale))
    ratio = Fraction(scale).limit_denominator(10_000)
    # A scale that float32 rounded down may lose an element at some sizes and not at others.
    if np.float32(float(ratio)) != np.float32(scale) or ratio > scale:
        return None
    return size * ratio.numerator // ratio.denominator


def _short_time_fourier(call: Call) -> list[Dims]:
    (batch, length, _), (step,) = call.shape(), call.integers(1)
    frame = call.integers(3)[0] if call.has(3) else call.shape(2)[0]
    bins = frame // 2 + 1 if call.attrs.get("onesided", 1) else frame
    return [[batch, known_at_least((length - frame) // step + 1, 1), bins, 2]]


def _attention(call: Call) -> list[Dims]:
    query, key, value = (
        split_heads(call.shape(index), call.attrs.get(name, 1))
        for index, name in enumerate(("q_num_heads", "kv_num_heads", "kv_num_heads"))
    )
    total = key[2] + (call.shape(4)[2] if call.has(4) else 0)
    is_merged = len(call.shape()) == 3
    return [
        [query[0], query[2], query[1] * value[3]] if is_merged else [*query[:3], value[3]],
        [*key[:2], total, key[3]],
        [*value[:2], total, value[3]],
        [*query[:3], total],
    ]


def split_heads(shape: Shape, heads: int) -> Shape:
    """As [batch, heads, sequence, head size]."""
    return shape if len(shape) == 4 else (shape[0], heads, shape[1], shape[2] // heads)


WINDOW_RULES: dict[str, Rule] = {
    **dict.fromkeys(("Conv", "ConvInteger", "QLinearConv"), _convolution),
    **dict.fromkeys(("MaxPool", "AveragePool", "LpPool"), _pooling),
    **dict.fromkeys(("Resize", "Upsample"), _resize),
    "ConvTranspose": _transposed_convolution,
    "STFT": _short_time_fourier,
    "Attention": _attention,
}
