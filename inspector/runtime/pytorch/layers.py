"""The ONNX operators of the calls that are layers: products, pools, norms and dropout."""

from collections.abc import Sequence
from types import SimpleNamespace as Call
from typing import Any

import numpy as np

from inspector.helpers.arrays import as_array
from inspector.runtime.pytorch.forms import Form, Rule, Transposed, alike, for_each, ints

_GRID_SAMPLE_OF_ANY_RANK = 20
_SPATIAL = "conv{0}d conv_transpose{0}d", "max_pool{0}d avg_pool{0}d adaptive_avg_pool{0}d"


def _each(values: Any, count: int) -> list[int]:
    listed = list(values) if isinstance(values, list | tuple) else [values]
    return listed * (count // len(listed))


def _linear(c: Call) -> Form | None:
    if c.weight.ndim != 2 or not c.input.dtype == c.weight.dtype == c.results[0].dtype:
        return None
    if c.bias is None:
        return Form("MatMul", [c.input, Transposed(c.weight)])
    return Form("Gemm", [c.input, c.weight, c.bias], {"transB": 1}) if c.input.ndim == 2 else None


def _convolution(c: Call) -> Form | None:
    axes = c.weight.ndim - 2
    if c.input.ndim != c.weight.ndim:
        return None
    kernel, dilations = c.weight.shape[2:], _each(c.dilation, axes)
    if c.padding == "same":
        spans = [(size - 1) * step for size, step in zip(kernel, dilations, strict=True)]
        pads = [span // 2 for span in spans] + [span - span // 2 for span in spans]
    else:
        pads = _each(0 if c.padding == "valid" else c.padding, axes) * 2
    is_transposed = "transpose" in c.op
    return alike(
        "ConvTranspose" if is_transposed else "Conv",
        c.results[0].dtype,
        *(c.input, c.weight, c.bias),
        dilations=dilations,
        group=c.groups,
        kernel_shape=kernel,
        pads=pads,
        strides=_each(c.stride, axes),
        output_padding=_each(c.output_padding, axes) if is_transposed else None,
    )


def _pool(c: Call) -> Form | None:
    axes = int(c.op[-2])
    if c.self.ndim != axes + 2 or getattr(c, "divisor_override", None):
        return None
    if c.op.startswith("adaptive"):
        is_global = c.results[0].shape[2:].numel() == 1
        return Form("GlobalAveragePool", [c.self]) if is_global else None
    attributes: dict[str, Any] = {
        "ceil_mode": int(c.ceil_mode),
        "kernel_shape": _each(c.kernel_size, axes),
        "pads": _each(c.padding, axes) * 2,
        "strides": _each(c.stride or c.kernel_size, axes),
    }
    if c.op.startswith("max"):
        return Form("MaxPool", [c.self], attributes | {"dilations": _each(c.dilation, axes)})
    return Form(
        "AveragePool", [c.self], attributes | {"count_include_pad": int(c.count_include_pad)}
    )


def _resize(c: Call) -> Form:
    transformation = "align_corners" if getattr(c, "align_corners", False) else "pytorch_half_pixel"
    attributes = {"mode": "cubic" if "cubic" in c.op else "linear"}
    if "nearest" in c.op:
        attributes, transformation = {"mode": "nearest", "nearest_mode": "floor"}, "asymmetric"
    attributes["coordinate_transformation_mode"] = transformation
    if factors := c.scale_factors:
        return Form("Resize", [c.input, None, np.array([1, 1, *factors], np.float32)], attributes)
    return Form("Resize", [c.input, None, None, ints(c.results[0].shape)], attributes)


def _grid_sample(c: Call) -> Form:
    mode = ("linear", "nearest", "cubic")[c.interpolation_mode]
    if c.opset < _GRID_SAMPLE_OF_ANY_RANK and mode != "nearest":
        mode = f"bi{mode}"
    padding = ("zeros", "border", "reflection")[c.padding_mode]
    attributes = {"mode": mode, "padding_mode": padding, "align_corners": int(c.align_corners)}
    return Form("GridSample", [c.input, c.grid], attributes)


def _affine(c: Call, shape: Sequence[int]) -> list[Any]:
    """A norm's scale and bias, which torch may leave out."""
    return [
        as_array(c.input.new_full(shape, neutral)) if given is None else given
        for given, neutral in ((c.weight, 1), (c.bias, 0))
    ]


def _batch_norm(c: Call) -> Form | None:
    if c.running_mean is None:
        return None
    operands = (c.input, *_affine(c, c.running_mean.shape), c.running_mean, c.running_var)
    mode = {"training_mode": 1} if c.training else {}
    return alike("BatchNormalization", c.input.dtype, *operands, epsilon=c.eps, **mode)


def _instance_norm(c: Call) -> Form | None:
    operands = (c.input, *_affine(c, c.input.shape[1:2]))
    form = alike("InstanceNormalization", c.input.dtype, *operands, epsilon=c.eps)
    return form if c.use_input_stats else None


def _layer_norm(c: Call) -> Form | None:
    operands, axis = (c.input, *_affine(c, c.normalized_shape)), -len(c.normalized_shape)
    return alike("LayerNormalization", c.input.dtype, *operands, axis=axis, epsilon=c.eps)


def _dropout(c: Call) -> Form:
    """With the very mask that it drew, so that it can be run again."""
    factors = (c.results[0] != 0).to(c.input.dtype) / ((1 - c.p) or 1)
    return Form("Mul", [c.input, as_array(factors)])


LAYERS: dict[str, Rule] = {
    "linear": _linear,
    **{op: _convolution for axes in "123" for op in _SPATIAL[0].format(axes).split()},
    **{op: _pool for axes in "123" for op in _SPATIAL[1].format(axes).split()},
    **for_each("upsample_nearest1d upsample_nearest2d upsample_nearest3d", _resize),
    **for_each("upsample_linear1d upsample_bilinear2d upsample_bicubic2d", _resize),
    "grid_sampler_2d": _grid_sample,
    "batch_norm": _batch_norm,
    "instance_norm": _instance_norm,
    "layer_norm": _layer_norm,
    **for_each("dropout feature_dropout", _dropout),
}
