"""Recurrent calls, spelt a layer at a time in ONNX's operators, with weights packed as there."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace as Call
from typing import Any, TypeAlias

import numpy as np
import torch

from inspector.runtime.pytorch.forms import Form, Packed, ints

# It records a node with its results, and returns those.
Add: TypeAlias = Callable[[Form, Sequence[Any]], Sequence[Any]]

# The operator, and which of torch's gates comes at each of its places.
RECURRENT = {
    "lstm": ("LSTM", (0, 3, 1, 2)),
    "gru": ("GRU", (1, 0, 2)),
    "rnn_tanh": ("RNN", (0,)),
    "rnn_relu": ("RNN", (0,)),
}


def recurrent(c: Call, add: Add) -> list[Any] | None:
    """The call's results. None for what ONNX has no form of, such as a projection."""
    directions = 1 + c.bidirectional
    count = directions * (4 if c.has_biases else 2)
    drops = c.train and c.dropout and c.num_layers > 1
    if drops or len(c.params) != count * c.num_layers or c.input.dtype != torch.float32:
        return None

    def made(op: str, inputs: Sequence[Any], result: Any, **attributes: Any) -> Any:
        copy = result.clone(memory_format=torch.contiguous_format)
        return add(Form(op, inputs, attributes), [copy])[0]

    def turned(x: Any, *order: int) -> Any:
        return made("Transpose", [x], x.permute(order), perm=order)

    def rows(state: Any, start: int) -> Any:
        bounds = map(ints, ([start], [start + directions], [0]))
        return made("Slice", [state, *bounds], state[start : start + directions])

    x, ends = turned(c.input, 1, 0, 2) if c.batch_first else c.input, []
    for layer in range(c.num_layers):
        states = list(c.hx) if c.op == "lstm" else [c.hx]
        states = [rows(s, layer * directions) for s in states] if c.num_layers > 1 else states
        y, *last = add(*_layer(c, x, states, c.params[layer * count : (layer + 1) * count]))
        ends.append(last)
        y = turned(y, 0, 2, 1, 3)
        x = made("Reshape", [y, ints([0, 0, -1])], y.flatten(2))
    states = [
        made("Concat", parts, torch.cat(parts), axis=0) if parts[1:] else parts[0]
        for parts in zip(*ends, strict=True)
    ]
    return [turned(x, 1, 0, 2) if c.batch_first else x, *states]


def _layer(c: Call, x: Any, states: list[Any], weights: Sequence[Any]) -> tuple[Form, list[Any]]:
    op, gates = RECURRENT[c.op]
    directions, size = 1 + c.bidirectional, states[0].shape[-1]
    given = states if op == "LSTM" else states[0]
    y, *last = getattr(torch, c.op)(
        x, given, weights, c.has_biases, 1, 0.0, False, c.bidirectional, False
    )
    order = np.concatenate([np.arange(size) + gate * size for gate in gates])
    each = len(weights) // directions
    by_direction = [weights[start : start + each] for start in range(0, len(weights), each)]
    packed = [
        Packed([own[part] for own in by_direction], order) if by_direction[0][part] else None
        for part in (slice(0, 1), slice(1, 2), slice(2, 4))
    ]
    attributes = {
        "hidden_size": size,
        "direction": "bidirectional" if c.bidirectional else "forward",
        "linear_before_reset": 1 if op == "GRU" else None,
        "activations": [c.op[4:].title()] * directions if op == "RNN" else None,
    }
    y = y.unflatten(2, (directions, size)).transpose(1, 2).contiguous()
    return Form(op, [x, *packed, None, *states], attributes), [y, *last]
