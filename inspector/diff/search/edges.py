"""Values at which formulas part that agree on all others: ties, halves, zeros and NaN."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from inspector.diff.differences.weights import Array
from inspector.runtime.flow import Flow, Step

# The largest and the smallest come twice in a short row. Its length is a prime, so rows differ.
_ROUND_NUMBERS = (2.5, 2.5, -1.5, -1.5, 0.5, 0, 1, -0.5, 2, -1, 1.5)
_FEWEST_ROWS = 16
# With their largest numbers. Nobody chooses these for the sake of precision, as they do float16,
# and everyday numbers pass their limits, as they do not that of int32.
NARROW_INTEGERS = {"int8": 127, "uint8": 255, "int16": 32_767, "uint16": 65_535}
# A test for NaN below one of these is about its result, and not about the model's inputs.
_MIXING = ("Conv", "Gemm", "MatMul", "Softmax")


def edge_values(like: Mapping[str, Array]) -> Iterator[dict[str, Array]]:
    """Round numbers, and zeros. Tensors of many rows have both at once, to spare a run."""
    if not like:
        return
    edges = {k: np.resize(np.array(_ROUND_NUMBERS, v.dtype), v.shape) for k, v in like.items()}
    if all(math.prod(value.shape[:-1]) >= _FEWEST_ROWS for value in like.values()):
        for value in edges.values():
            value.flat[: value.size // 2] = 0
        yield edges
    else:
        yield from (edges, {name: np.zeros_like(value) for name, value in like.items()})


def missing_values(flow: Flow) -> dict[str, float]:
    """The inputs in which a model expects missing values, each with what stands for one.

    To any other model they are no valid input, and kernels differ in what they make of them.
    """
    found: dict[str, float] = {}
    for step in flow.varying_steps:
        if (value := _handled_by(step)) is not None:
            above, _ = flow.ancestors(step.outputs, lambda n: flow.op_of(n) in _MIXING)
            found |= {n: value for s in above for n in s.live_reads if n not in flow.maker}
    return found


def _handled_by(step: Step) -> float | None:
    if step.op.startswith("TreeEnsemble"):
        directions = step.node.attrs.get("nodes_missing_value_tracks_true", ())
        return math.nan if any(directions) else None
    if step.op == "Imputer":
        return float(step.node.attrs.get("replaced_value_float", 0))
    # Only NaN is not equal to itself.
    is_test = step.op == "IsNaN" or (step.op == "Equal" and len(step.reads) == 1)
    return math.nan if is_test else None
