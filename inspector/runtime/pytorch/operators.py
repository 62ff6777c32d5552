"""The ONNX operator that does what an ATen call did, where one does."""

from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace as Call
from typing import Any, NamedTuple

import numpy as np
import torch

from inspector.helpers.arrays import as_array
from inspector.helpers.dtypes import torch_dtype_to_onnx_dtype

# These look only at the shape and the type of a tensor.
BLIND = frozenset(
    [f"{kind}_like" for kind in ("zeros", "ones", "full", "empty", "rand", "randn", "randint")]
    + [f"new_{kind}" for kind in ("zeros", "ones", "full", "empty")]
    + ["zero"]
)
_REDUCTIONS_TAKE_AXES = 18


class Form(NamedTuple):
    """A node. An input is a tensor, a recorded name, an array for a constant, or None."""

    op: str
    inputs: Sequence[Any]
    attributes: Mapping[str, Any] = {}
    domain: str | None = None


class Transposed(NamedTuple):
    tensor: Any


def form_of(call: Call) -> Form | None:
    """The ONNX form of a call.

    `call` has the arguments by their names in the schema, and `op`, `opset` and `results`.
    """
    rule = _RULES.get(call.op)
    try:
        return None if rule is None else rule(call)
    except (AttributeError, TypeError):
        return None  # Another overload, with other arguments.


def _ints(values: Any) -> Any:
    return np.array(values, np.int64)


def _each(values: Any, count: int) -> list[int]:
    listed = list(values) if isinstance(values, list | tuple) else [values]
    return listed * (count // len(listed))


def _alike(op: str, dtype: Any, *operands: Any, **attributes: Any) -> Form | None:
    """ONNX promotes no types. A number becomes a constant of the right one."""
    if any(isinstance(x, torch.Tensor) and x.dtype != dtype for x in operands):
        return None
    inputs = [
        as_array(torch.tensor(x).to(dtype) if isinstance(x, int) else torch.tensor(x, dtype=dtype))
        if isinstance(x, int | float)
        else x
        for x in operands
    ]
    return Form(op, inputs, attributes)


def _same(op: str, *names: str, **attributes: Any) -> Callable[[Call], Form | None]:
    """An operator whose operands have the type of its result."""
    return lambda c: _alike(
        op, c.results[0].dtype, *(getattr(c, name) for name in names or ["self"]), **attributes
    )


def _arithmetic(op: str) -> Callable[[Call], Form | None]:
    def rule(c: Call) -> Form | None:
        if getattr(c, "alpha", 1) != 1 or getattr(c, "rounding_mode", None):
            return None
        operands = (c.other, c.self) if c.op == "rsub" else (c.self, c.other)
        return (
            None if c.results[0].dtype == torch.bool else _alike(op, c.results[0].dtype, *operands)
        )

    return rule


def _comparison(op: str) -> Callable[[Call], Form | None]:
    def rule(c: Call) -> Form | None:
        is_plain = c.results[0].dtype == torch.bool and (
            op == "Equal" or c.self.dtype != torch.bool
        )
        return _alike(op, torch.result_type(c.self, c.other), c.self, c.other) if is_plain else None

    return rule


def _logic(op: str, *names: str) -> Callable[[Call], Form | None]:
    return lambda c: _alike(op, torch.bool, *(getattr(c, name) for name in names))


def _reduction(op: str) -> Callable[[Call], Form | None]:
    def rule(c: Call) -> Form | None:
        if c.self.dtype != c.results[0].dtype or c.self.dtype == torch.bool:
            return None
        axes, kept = getattr(c, "dim", None), {"keepdims": int(getattr(c, "keepdim", False))}
        if axes and (c.opset >= _REDUCTIONS_TAKE_AXES or op == "ReduceSum"):
            return Form(op, [c.self, _ints(axes)], kept)
        return Form(op, [c.self], {"axes": axes or None, **kept})

    return rule


def _copy(c: Call) -> Form:
    dtype = c.results[0].dtype
    if dtype == c.self.dtype:
        return Form("Identity", [c.self])
    return Form("Cast", [c.self], {"to": torch_dtype_to_onnx_dtype(dtype)})


def _shaped(op: str) -> Callable[[Call], Form | None]:
    def rule(c: Call) -> Form | None:
        result = c.results[0]
        if result.dtype != c.self.dtype or not result.numel():
            return None
        if result.shape == c.self.shape:
            return Form("Identity", [c.self])
        return Form(op, [c.self, _ints(result.shape)])

    return rule


def _transpose(c: Call) -> Form:
    order = list(range(c.self.ndim))
    if c.op == "permute":
        order = [order[axis] for axis in c.dims]
    elif c.op in ("t", "numpy_T"):
        order.reverse()
    else:
        first, second = (-1, -2) if c.op == "mT" else (c.dim0, c.dim1)
        order[first], order[second] = order[second], order[first]
    return Form("Transpose", [c.self], {"perm": order})


def _slice(c: Call) -> Form:
    end = np.iinfo(np.int64).max if c.end is None else c.end
    return Form("Slice", [c.self, *(_ints([n]) for n in (c.start or 0, end, c.dim, c.step))])


def _split(c: Call) -> Form:
    sizes = [part.shape[c.dim] for part in c.results]
    return Form("Split", [c.self, _ints(sizes)], {"axis": c.dim})


def _concat(c: Call) -> Form | None:
    # torch skips an empty list, whatever the rank of the others.
    parts = [part for part in c.tensors if part.ndim == c.results[0].ndim]
    return _alike("Concat" if parts[1:] else "Identity", c.results[0].dtype, *parts, axis=c.dim)


def _index(c: Call) -> Form | None:
    given = [(axis, index) for axis, index in enumerate(c.indices) if index is not None]
    if len(given) != 1 or given[0][1].dtype not in (torch.int32, torch.int64):
        return None
    return Form("Gather", [c.self, given[0][1]], {"axis": given[0][0]})


def _pad(c: Call) -> Form | None:
    mode = {"replicate": "edge"}.get(mode := getattr(c, "mode", "constant"), mode)
    pads = [*c.pad, *[0] * (2 * c.self.ndim - len(c.pad))]
    form = _alike("Pad", c.self.dtype, c.self, _ints(pads[-2::-2] + pads[::-2]), c.value, mode=mode)
    return None if mode == "circular" else form


def _where(condition: Any, result: Any, *branches: Any) -> Form | None:
    form = _alike("Where", result.dtype, *branches)
    is_plain = form and condition.dtype == torch.bool and result.dtype != torch.bool
    return Form("Where", [condition, *form.inputs]) if form and is_plain else None


def _clamp(c: Call) -> Form | None:
    by_numbers = not any(map(torch.is_tensor, (c.min, c.max)))
    return _alike("Clip", c.results[0].dtype, c.self, c.min, c.max) if by_numbers else None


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
    return _alike(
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
    return Form("Resize", [c.input, None, None, _ints(c.results[0].shape)], attributes)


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
    return _alike("BatchNormalization", c.input.dtype, *operands, epsilon=c.eps, **mode)


def _instance_norm(c: Call) -> Form | None:
    operands = (c.input, *_affine(c, c.input.shape[1:2]))
    form = _alike("InstanceNormalization", c.input.dtype, *operands, epsilon=c.eps)
    return form if c.use_input_stats else None


def _layer_norm(c: Call) -> Form | None:
    operands, axis = (c.input, *_affine(c, c.normalized_shape)), -len(c.normalized_shape)
    return _alike("LayerNormalization", c.input.dtype, *operands, axis=axis, epsilon=c.eps)


def _dropout(c: Call) -> Form:
    """With the very mask that it drew, so that it can be run again."""
    factors = (c.results[0] != 0).to(c.input.dtype) / ((1 - c.p) or 1)
    return Form("Mul", [c.input, as_array(factors)])


def _for_each(ops: str, rule: Callable[[Call], Form | None]) -> dict[str, Any]:
    return dict.fromkeys(ops.split(), rule)


_UNARY = "Abs Atan Ceil Cos Erf Exp Floor HardSwish Log Mish Neg Reciprocal Relu Selu Sigmoid Sign"
_SPATIAL = "conv{0}d conv_transpose{0}d", "max_pool{0}d avg_pool{0}d adaptive_avg_pool{0}d"

_RULES: dict[str, Callable[[Call], Form | None]] = {
    **{op.lower(): _same(op) for op in f"{_UNARY} Sin Sqrt Tan Tanh".split()},
    **{op.lower(): _arithmetic(op) for op in ("Add", "Sub", "Mul", "Div")},
    "rsub": _arithmetic("Sub"),
    "pow": _same("Pow", "self", "exponent"),
    **_for_each("maximum max", _same("Max", "self", "other")),
    **_for_each("minimum min", _same("Min", "self", "other")),
    "eq": _comparison("Equal"),
    "lt": _comparison("Less"),
    "le": _comparison("LessOrEqual"),
    "gt": _comparison("Greater"),
    "ge": _comparison("GreaterOrEqual"),
    **_for_each("and logical_and bitwise_and", _logic("And", "self", "other")),
    **_for_each("or logical_or bitwise_or", _logic("Or", "self", "other")),
    **_for_each("logical_not bitwise_not", _logic("Not", "self")),
    "where": lambda c: _where(c.condition, c.results[0], c.self, c.other),
    "masked_fill": lambda c: _where(c.mask, c.results[0], c.value, c.self),
    "clamp": _clamp,
    "hardtanh": _same("Clip", "self", "min_val", "max_val"),
    "relu6": lambda c: _alike("Clip", c.self.dtype, c.self, 0, 6),
    "hardsigmoid": _same("HardSigmoid", alpha=1 / 6),
    "leaky_relu": lambda c: Form("LeakyRelu", [c.self], {"alpha": float(c.negative_slope)}),
    "elu": lambda c: Form("Elu", [c.self], {"alpha": float(c.alpha)}),
    "softplus": lambda c: Form("Softplus", [c.self]) if c.beta == 1 else None,
    "gelu": lambda c: Form("Gelu", [c.self], {"approximate": c.approximate}),
    "softmax": lambda c: _alike("Softmax", c.results[0].dtype, c.self, axis=c.dim),
    "log_softmax": lambda c: _alike("LogSoftmax", c.results[0].dtype, c.self, axis=c.dim),
    "mean": _reduction("ReduceMean"),
    "sum": _reduction("ReduceSum"),
    "amax": _reduction("ReduceMax"),
    "amin": _reduction("ReduceMin"),
    "cumsum": lambda c: _alike("CumSum", c.results[0].dtype, c.self, _ints(c.dim)),
    "argmax": lambda c: Form("ArgMax", [c.self], {"axis": int(c.dim), "keepdims": int(c.keepdim)}),
    "topk": lambda c: Form("TopK", [c.self, _ints([c.k])], {"axis": c.dim, "largest": +c.largest}),
    **_for_each("clone contiguous to to_copy type_as", _copy),
    **_for_each("view reshape view_as reshape_as unsafe_view", _shaped("Reshape")),
    **_for_each("flatten unflatten squeeze unsqueeze", _shaped("Reshape")),
    **_for_each("expand expand_as broadcast_to", _shaped("Expand")),
    **_for_each("transpose permute t numpy_T mT", _transpose),
    **_for_each("split split_with_sizes chunk", _split),
    **_for_each("cat concat concatenate", _concat),
    **_for_each("pad constant_pad_nd", _pad),
    "repeat": lambda c: (
        Form("Tile", [c.self, _ints(c.repeats)]) if len(c.repeats) == c.self.ndim else None
    ),
    "slice": _slice,
    "select": lambda c: Form("Gather", [c.self, _ints(c.index)], {"axis": c.dim}),
    "index": _index,
    "index_select": lambda c: (
        Form("Gather", [c.self, c.index], {"axis": c.dim}) if c.index.ndim else None
    ),
    "gather": lambda c: Form("GatherElements", [c.self, c.index], {"axis": c.dim}),
    "embedding": lambda c: Form("Gather", [c.weight, c.indices]),
    "tril": lambda c: Form("Trilu", [c.self, _ints(c.diagonal)], {"upper": 0}),
    "triu": lambda c: Form("Trilu", [c.self, _ints(c.diagonal)], {"upper": 1}),
    "matmul": _same("MatMul", "self", "other"),
    **_for_each("mm bmm", _same("MatMul", "self", "mat2")),
    "addmm": lambda c: _same(
        "Gemm", "mat1", "mat2", "self", alpha=1.0 * c.alpha, beta=1.0 * c.beta
    )(c),
    "einsum": lambda c: _alike("Einsum", c.results[0].dtype, *c.tensors, equation=c.equation),
    "linear": _linear,
    **{op: _convolution for axes in "123" for op in _SPATIAL[0].format(axes).split()},
    **{op: _pool for axes in "123" for op in _SPATIAL[1].format(axes).split()},
    **_for_each("upsample_nearest1d upsample_nearest2d upsample_nearest3d", _resize),
    **_for_each("upsample_linear1d upsample_bilinear2d upsample_bicubic2d", _resize),
    "batch_norm": _batch_norm,
    "instance_norm": _instance_norm,
    "layer_norm": _layer_norm,
    **_for_each("dropout feature_dropout", _dropout),
}
