"""Values that float16 cannot hold."""

import math
from collections.abc import Container, Iterator, Mapping

from inspector.analysis.checks.results import Problem, warning
from inspector.graph.model import Model
from inspector.graph.node import node_reads
from inspector.graph.tensor import Tensor
from inspector.graph.value_type import FLOAT16_MAX

KIND = "float16-overflow"


def overflow(tensor: Tensor, extreme: float) -> Problem:
    return warning(
        KIND,
        tensor,
        f"It reaches {extreme:.6g}, and float16 ends at {FLOAT16_MAX}. "
        "If you convert the model, keep this part in float32 or clip it.",
    )


def computed_overflows(
    model: Model, magnitudes: Mapping[str, float], large_weights: Container[str]
) -> Iterator[Problem]:
    """The tensors of a run in which an overflow starts, and not all that inherit it."""
    large = {name for name, size in magnitudes.items() if FLOAT16_MAX < size < math.inf}
    for tensor in model.graph.tensors():
        if tensor.name in large:
            reads = node_reads(tensor.producer) if tensor.producer else []
            if not any(read.name in large or read.name in large_weights for read in reads):
                yield overflow(tensor, magnitudes[tensor.name])
