"""Forms: the nodes that calls become, before their inputs have names."""

from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace as Call
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch

from inspector.helpers.arrays import as_array


class Form(NamedTuple):
    """A node. An input is a tensor, a recorded name, an array for a constant, or None."""

    op: str
    inputs: Sequence[Any]
    attributes: Mapping[str, Any] = {}
    domain: str | None = None


# A call has its arguments by their names in the schema, and `op`, `opset` and `results`.
Rule: TypeAlias = Callable[[Call], Form | None]


class Transposed(NamedTuple):
    tensor: Any


class Packed(NamedTuple):
    """A recurrent weight: for each direction, some tensors end to end, with rows in an order."""

    tensors: Sequence[Sequence[Any]]
    order: Any


def ints(values: Any) -> Any:
    return np.array(values, np.int64)


def alike(op: str, dtype: Any, *operands: Any, **attributes: Any) -> Form | None:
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


def for_each(ops: str, rule: Rule) -> dict[str, Rule]:
    return dict.fromkeys(ops.split(), rule)
