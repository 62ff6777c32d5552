"""Values at which formulas part that agree on all others: ties, halves and zeros."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from inspector.diff.differences.weights import Array

# The largest and the smallest come twice in a short row. Its length is a prime, so rows differ.
_ROUND_NUMBERS = (2.5, 2.5, -1.5, -1.5, 0.5, 0, 1, -0.5, 2, -1, 1.5)
_FEWEST_ROWS = 16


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
