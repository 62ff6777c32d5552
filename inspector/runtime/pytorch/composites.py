"""Calls that no single ONNX operator stands for, spelt in those that one does.

The exporters split them in much the same way, so the steps in between find partners too. The
recorder uses a spelling only if it gives the call's own result. A call that has none here goes
through torch's own decomposition.
"""

import math
from collections.abc import Callable
from functools import cache
from types import SimpleNamespace as Call
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch.nn import functional

_MOST_COMPARED = 2**24


@cache
def decomposition(func: Any, op: str) -> Callable[..., Any] | None:
    """torch's own spelling. `op` is the call's plain name, so one in place gets its pure twin's."""
    if getattr(func, "namespace", "") != "aten":
        return None
    pure = getattr(getattr(torch.ops.aten, op, None), func._overloadname, func)
    pure = pure if func._schema.is_mutable else func
    if pure._schema.is_mutable:
        return None
    is_composite = pure.has_kernel_for_dispatch_key(torch.DispatchKey.CompositeImplicitAutograd)
    found: Callable[..., Any] | None = (
        pure.decompose if is_composite else decomposition_table.get(pure)
    )
    return found


def _promoted(c: Call) -> Any:
    """Arithmetic on two types, or with a factor."""
    dtype = c.results[0].dtype
    if dtype == torch.bool or getattr(c, "rounding_mode", None):
        return None
    first, second = (x.to(dtype) if torch.is_tensor(x) else x for x in (c.self, c.other))
    alpha = getattr(c, "alpha", 1)
    return getattr(torch, c.op)(first, second if alpha == 1 else second * alpha)


def _widened(c: Call) -> Any:
    """A call with a `dtype`, or on booleans."""
    dtype = c.results[0].dtype
    if c.self.dtype == dtype or getattr(c, "dim", None) is None:
        return None
    kept = {"keepdim": c.keepdim} if hasattr(c, "keepdim") else {}
    return getattr(torch, c.op)(c.self.to(dtype), c.dim, **kept)


def _index(c: Call) -> Any:
    """Indexing by tensors. Several neighbouring axes are indexed as one."""
    start = next(axis for axis, index in enumerate(c.indices) if index is not None)
    flat, *others = indices = c.indices[start:]
    if not others or any(i is None or i.dtype != torch.int64 for i in indices):
        return None
    for size, index in zip(c.self.shape[start + 1 :], others, strict=False):
        flat = flat * size + index
    return c.self.flatten(start, len(c.indices) - 1)[(*[slice(None)] * start, flat)]


def _index_put(c: Call) -> Any:
    """Along one axis, by a list of places."""
    *before, index = c.indices
    if any(i is not None for i in before) or index.ndim != 1 or index.dtype != torch.int64:
        return None
    axis, shape = len(before), list(c.self.shape)
    shape[axis] = len(index)
    places = index.view(-1, *[1] * (len(shape) - axis - 1)).expand(shape)
    scatter = torch.scatter_add if c.accumulate else torch.scatter
    return scatter(c.self, axis, places, c.values.expand(shape))


def _variance(c: Call) -> Any:
    axes = getattr(c, "dim", None) or list(range(c.self.ndim))
    squares = (c.self - c.self.mean(axes, keepdim=True)) ** 2
    total = squares.sum(axes, keepdim=getattr(c, "keepdim", False))
    lost = 1 if c.correction is None else c.correction
    return total / (c.self.numel() // total.numel() - lost)


def _scatter_add(c: Call) -> Any:
    """For opsets whose ScatterElements cannot add: each place sums what is addressed to it."""
    axis = c.dim % c.self.ndim
    if c.index.numel() * c.self.shape[axis] > _MOST_COMPARED:
        return None
    places = torch.arange(c.self.shape[axis]).view(-1, *[1] * (c.self.ndim - axis))
    is_here = c.index.unsqueeze(axis) == places
    return c.self + (is_here.to(c.src.dtype) * c.src.unsqueeze(axis)).sum(axis + 1)


def _gelu(c: Call) -> Any:
    x = c.self
    if c.approximate == "tanh":
        return 0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x * (torch.erf(x / math.sqrt(2)) + 1) * 0.5


def _scaled(x: Any, weight: Any, bias: Any = None) -> Any:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _normalised(x: Any, c: Call) -> Any:
    axes = list(range(-len(c.normalized_shape), 0))
    epsilon = torch.finfo(x.dtype).eps if c.eps is None else c.eps
    return x / torch.sqrt((x**2).mean(axes, keepdim=True) + epsilon)


def _layer_norm(c: Call) -> Any:
    mean = c.input.mean(list(range(-len(c.normalized_shape), 0)), keepdim=True)
    return _scaled(_normalised(c.input - mean, c), c.weight, c.bias)


def _group_norm(c: Call) -> Any:
    x, spread = c.input, (-1, *[1] * (c.input.ndim - 2))
    normal = functional.instance_norm(x.reshape(len(x), c.num_groups, -1), eps=c.eps)
    affine = (None if part is None else part.view(spread) for part in (c.weight, c.bias))
    return _scaled(normal.view(x.shape), *affine)


def _attention(c: Call) -> Any:
    key, value, mask = c.key, c.value, c.attn_mask
    if c.enable_gqa:
        groups = c.query.shape[-3] // key.shape[-3]
        key, value = (
            x.unsqueeze(-3).expand(*x.shape[:-2], groups, -1, -1).flatten(-4, -3)
            for x in (key, value)
        )
    root = math.sqrt(abs(c.query.shape[-1] ** -0.5 if c.scale is None else c.scale))
    scores = (c.query * root) @ (key.transpose(-1, -2) * root)
    if c.is_causal:
        mask = scores.new_ones(scores.shape[-2:], dtype=torch.bool).tril()
    if mask is not None and mask.dtype == torch.bool:
        mask = torch.where(mask, scores.new_zeros(()), -math.inf)
    weights = torch.softmax(scores if mask is None else scores + mask, -1)
    return (functional.dropout(weights, c.dropout_p) if c.dropout_p else weights) @ value


COMPOSITES: dict[str, Callable[[Call], Any]] = {
    **dict.fromkeys(["add", "sub", "mul", "div"], _promoted),
    **dict.fromkeys(["softmax", "log_softmax", "sum", "mean", "cumsum"], _widened),
    "linear": lambda c: None if c.bias is None else functional.linear(c.input, c.weight) + c.bias,
    "rsqrt": lambda c: torch.sqrt(c.self).reciprocal(),
    "ne": lambda c: ~(c.self == c.other),
    "scatter_add": _scatter_add,
    "index": _index,
    "index_put": _index_put,
    "var": _variance,
    "std": lambda c: _variance(c).sqrt(),
    "log1p": lambda c: torch.log(c.self + 1),
    "gelu": _gelu,
    "layer_norm": _layer_norm,
    "rms_norm": lambda c: _scaled(_normalised(c.input, c), c.weight),
    "group_norm": _group_norm,
    "scaled_dot_product_attention": _attention,
    "stack": lambda c: torch.cat([part.unsqueeze(c.dim) for part in c.tensors], c.dim),
    "unbind": lambda c: [c.self.select(c.dim, index) for index in range(len(c.results))],
    "copy": lambda c: c.src.to(c.self.dtype).expand(c.self.shape),
    "fill": lambda c: torch.full_like(c.self, 0) + c.value,
}
