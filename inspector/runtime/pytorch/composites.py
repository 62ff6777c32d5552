"""Calls that no single ONNX operator stands for, spelt in those that one does.

The exporters split them in much the same way, so the steps in between find partners too. The
recorder uses a spelling only if it gives the call's own result.
"""

import math
from collections.abc import Callable
from types import SimpleNamespace as Call
from typing import Any

import torch
from torch.nn import functional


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
    """Indexing by tensors. Several leading axes are indexed as one."""
    if len(c.indices) < 2 or any(i is None or i.dtype != torch.int64 for i in c.indices):
        return None
    flat = c.indices[0]
    for size, index in zip(c.self.shape[1:], c.indices[1:], strict=False):
        flat = flat * size + index
    return c.self.flatten(0, len(c.indices) - 1)[flat]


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
    "silu": lambda c: c.self * torch.sigmoid(c.self),
    "rsqrt": lambda c: torch.sqrt(c.self).reciprocal(),
    "square": lambda c: c.self**2,
    "ne": lambda c: ~(c.self == c.other),
    "clamp_min": lambda c: torch.clamp(c.self, min=c.min),
    "clamp_max": lambda c: torch.clamp(c.self, max=c.max),
    "index": _index,
    "gelu": _gelu,
    "layer_norm": _layer_norm,
    "rms_norm": lambda c: _scaled(_normalised(c.input, c), c.weight),
    "group_norm": _group_norm,
    "scaled_dot_product_attention": _attention,
    "baddbmm": lambda c: c.batch1 @ c.batch2 + c.self,
    "stack": lambda c: torch.cat([part.unsqueeze(c.dim) for part in c.tensors], c.dim),
    "unbind": lambda c: [c.self.select(c.dim, index) for index in range(len(c.results))],
    "copy": lambda c: c.src.to(c.self.dtype).expand(c.self.shape),
    "fill": lambda c: torch.full_like(c.self, 0) + c.value,
}
