"""The ONNX operator that does what an ATen call did, where one does."""

import math
from types import SimpleNamespace as Call
from typing import Any

import numpy as np
import torch

from inspector.helpers.arrays import as_array
from inspector.helpers.dtypes import torch_dtype_to_onnx_dtype
from inspector.runtime.pytorch.forms import Form, Rule, alike, for_each, ints
from inspector.runtime.pytorch.layers import LAYERS

# These look only at the shape and the type of a tensor.
BLIND = frozenset(
    [f"{kind}_like" for kind in ("zeros", "ones", "full", "empty", "rand", "randn", "randint")]
    + [f"new_{kind}" for kind in ("zeros", "ones", "full", "empty")]
    + ["zero"]
)
_REDUCTIONS_TAKE_AXES = 18
# By torch's name: ONNX's, and the first opset that has it.
_SCATTER_REDUCTIONS = {
    None: (None, 11),
    "sum": ("add", 16),
    "prod": ("mul", 16),
    "amax": ("max", 18),
    "amin": ("min", 18),
}


def form_of(call: Call) -> Form | None:
    """The ONNX form of a call.

    `call` has the arguments by their names in the schema, and `op`, `opset` and `results`.
    """
    rule = _RULES.get(call.op)
    try:
        return None if rule is None else rule(call)
    except (AttributeError, TypeError):
        return None  # Another overload, with other arguments.


def _same(op: str, *names: str, **attributes: Any) -> Rule:
    """An operator whose operands have the type of its result."""
    return lambda c: alike(
        op, c.results[0].dtype, *(getattr(c, name) for name in names or ["self"]), **attributes
    )


def _arithmetic(op: str) -> Rule:
    def rule(c: Call) -> Form | None:
        if getattr(c, "alpha", 1) != 1 or getattr(c, "rounding_mode", None):
            return None
        operands = (c.other, c.self) if c.op == "rsub" else (c.self, c.other)
        return (
            None if c.results[0].dtype == torch.bool else alike(op, c.results[0].dtype, *operands)
        )

    return rule


def _comparison(op: str) -> Rule:
    def rule(c: Call) -> Form | None:
        is_plain = c.results[0].dtype == torch.bool and (
            op == "Equal" or c.self.dtype != torch.bool
        )
        return alike(op, torch.result_type(c.self, c.other), c.self, c.other) if is_plain else None

    return rule


def _logic(op: str, *names: str) -> Rule:
    return lambda c: alike(op, torch.bool, *(getattr(c, name) for name in names))


def _reduction(op: str) -> Rule:
    def rule(c: Call) -> Form | None:
        if c.self.dtype != c.results[0].dtype or c.self.dtype == torch.bool:
            return None
        axes, kept = getattr(c, "dim", None), {"keepdims": int(getattr(c, "keepdim", False))}
        if axes and (c.opset >= _REDUCTIONS_TAKE_AXES or op == "ReduceSum"):
            return Form(op, [c.self, ints(axes)], kept)
        return Form(op, [c.self], {"axes": axes or None, **kept})

    return rule


def _copy(c: Call) -> Form:
    dtype = c.results[0].dtype
    if dtype == c.self.dtype:
        return Form("Identity", [c.self])
    return Form("Cast", [c.self], {"to": torch_dtype_to_onnx_dtype(dtype)})


def _shaped(op: str) -> Rule:
    def rule(c: Call) -> Form | None:
        result = c.results[0]
        if result.dtype != c.self.dtype or not result.numel():
            return None
        if result.shape == c.self.shape:
            return Form("Identity", [c.self])
        return Form(op, [c.self, ints(result.shape)])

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
    return Form("Slice", [c.self, *(ints([n]) for n in (c.start or 0, end, c.dim, c.step))])


def _split(c: Call) -> Form:
    sizes = [part.shape[c.dim] for part in c.results]
    return Form("Split", [c.self, ints(sizes)], {"axis": c.dim})


def _concat(c: Call) -> Form | None:
    # torch skips an empty list, whatever the rank of the others.
    parts = [part for part in c.tensors if part.ndim == c.results[0].ndim]
    return alike("Concat" if parts[1:] else "Identity", c.results[0].dtype, *parts, axis=c.dim)


def _index(c: Call) -> Form | None:
    given = [(axis, index) for axis, index in enumerate(c.indices) if index is not None]
    if len(given) != 1 or given[0][1].dtype not in (torch.int32, torch.int64):
        return None
    return Form("Gather", [c.self, given[0][1]], {"axis": given[0][0]})


def _scatter(c: Call) -> Form | None:
    wanted = "sum" if c.op == "scatter_add" else getattr(c, "reduce", None)
    reduction, opset = _SCATTER_REDUCTIONS.get(wanted, (None, math.inf))
    updates = c.src if hasattr(c, "src") else as_array(c.self.new_full(c.index.shape, c.value))
    if c.opset < opset or updates.shape != c.index.shape or not getattr(c, "include_self", True):
        return None
    return Form(
        "ScatterElements", [c.self, c.index, updates], {"axis": c.dim, "reduction": reduction}
    )


def _flip(c: Call) -> Form:
    start, end, step = ([n] * len(c.dims) for n in (-1, -np.iinfo(np.int64).max, -1))
    return Form("Slice", [c.self, *map(ints, (start, end, c.dims, step))])


def _pad(c: Call) -> Form | None:
    mode = {"replicate": "edge"}.get(mode := getattr(c, "mode", "constant"), mode)
    pads = [*c.pad, *[0] * (2 * c.self.ndim - len(c.pad))]
    form = alike("Pad", c.self.dtype, c.self, ints(pads[-2::-2] + pads[::-2]), c.value, mode=mode)
    return None if mode == "circular" else form


def _where(condition: Any, result: Any, *branches: Any) -> Form | None:
    form = alike("Where", result.dtype, *branches)
    is_plain = form and condition.dtype == torch.bool and result.dtype != torch.bool
    return Form("Where", [condition, *form.inputs]) if form and is_plain else None


def _clamp(c: Call) -> Form | None:
    by_numbers = not any(map(torch.is_tensor, (c.min, c.max)))
    return alike("Clip", c.results[0].dtype, c.self, c.min, c.max) if by_numbers else None


_UNARY = "Abs Atan Ceil Cos Erf Exp Floor HardSwish Log Mish Neg Reciprocal Relu Selu Sigmoid Sign"


_RULES: dict[str, Rule] = {
    **LAYERS,
    **{op.lower(): _same(op) for op in f"{_UNARY} Sin Sqrt Tan Tanh".split()},
    **{op.lower(): _arithmetic(op) for op in ("Add", "Sub", "Mul", "Div")},
    "rsub": _arithmetic("Sub"),
    "pow": _same("Pow", "self", "exponent"),
    **for_each("maximum max", _same("Max", "self", "other")),
    **for_each("minimum min", _same("Min", "self", "other")),
    "eq": _comparison("Equal"),
    "lt": _comparison("Less"),
    "le": _comparison("LessOrEqual"),
    "gt": _comparison("Greater"),
    "ge": _comparison("GreaterOrEqual"),
    **for_each("and logical_and bitwise_and", _logic("And", "self", "other")),
    **for_each("or logical_or bitwise_or", _logic("Or", "self", "other")),
    **for_each("logical_not bitwise_not", _logic("Not", "self")),
    "where": lambda c: _where(c.condition, c.results[0], c.self, c.other),
    "masked_fill": lambda c: _where(c.mask, c.results[0], c.value, c.self),
    "clamp": _clamp,
    "hardtanh": _same("Clip", "self", "min_val", "max_val"),
    "hardsigmoid": _same("HardSigmoid", alpha=1 / 6),
    "leaky_relu": lambda c: Form("LeakyRelu", [c.self], {"alpha": float(c.negative_slope)}),
    "elu": lambda c: Form("Elu", [c.self], {"alpha": float(c.alpha)}),
    "softplus": lambda c: Form("Softplus", [c.self]) if c.beta == 1 else None,
    "gelu": lambda c: Form("Gelu", [c.self], {"approximate": c.approximate}),
    "softmax": lambda c: alike("Softmax", c.results[0].dtype, c.self, axis=c.dim),
    "log_softmax": lambda c: alike("LogSoftmax", c.results[0].dtype, c.self, axis=c.dim),
    "mean": _reduction("ReduceMean"),
    "sum": _reduction("ReduceSum"),
    "amax": _reduction("ReduceMax"),
    "amin": _reduction("ReduceMin"),
    "cumsum": lambda c: alike("CumSum", c.results[0].dtype, c.self, ints(c.dim)),
    "argmax": lambda c: Form("ArgMax", [c.self], {"axis": int(c.dim), "keepdims": int(c.keepdim)}),
    "topk": lambda c: Form("TopK", [c.self, ints([c.k])], {"axis": c.dim, "largest": +c.largest}),
    **for_each("clone contiguous to to_copy type_as", _copy),
    **for_each("view reshape view_as reshape_as unsafe_view", _shaped("Reshape")),
    **for_each("flatten unflatten squeeze unsqueeze", _shaped("Reshape")),
    **for_each("expand expand_as broadcast_to", _shaped("Expand")),
    **for_each("transpose permute t numpy_T mT", _transpose),
    **for_each("split split_with_sizes chunk", _split),
    **for_each("cat concat concatenate", _concat),
    **for_each("pad constant_pad_nd", _pad),
    "repeat": lambda c: (
        Form("Tile", [c.self, ints(c.repeats)]) if len(c.repeats) == c.self.ndim else None
    ),
    "slice": _slice,
    "flip": _flip,
    **for_each("scatter scatter_add scatter_reduce", _scatter),
    "select": lambda c: Form("Gather", [c.self, ints(c.index)], {"axis": c.dim}),
    "index": _index,
    "index_select": lambda c: (
        Form("Gather", [c.self, c.index], {"axis": c.dim}) if c.index.ndim else None
    ),
    "gather": lambda c: Form("GatherElements", [c.self, c.index], {"axis": c.dim}),
    "embedding": lambda c: Form("Gather", [c.weight, c.indices]),
    "tril": lambda c: Form("Trilu", [c.self, ints(c.diagonal)], {"upper": 0}),
    "triu": lambda c: Form("Trilu", [c.self, ints(c.diagonal)], {"upper": 1}),
    "matmul": _same("MatMul", "self", "other"),
    **for_each("mm bmm", _same("MatMul", "self", "mat2")),
    "addmm": lambda c: _same(
        "Gemm", "mat1", "mat2", "self", alpha=1.0 * c.alpha, beta=1.0 * c.beta
    )(c),
    "einsum": lambda c: alike("Einsum", c.results[0].dtype, *c.tensors, equation=c.equation),
}
