"""Layers that exporters spell out as several operators."""

from collections.abc import Sequence

from inspector.analysis.hierarchy.order import NodeLinks
from inspector.analysis.plumbing import Plumbing
from inspector.graph.node import Node

# In flow order, longest first. A star marks an operator that reads a weight.
_IDIOMS = [
    (name, spelling.split())
    for name, spelling in (
        ("LayerNorm", "ReduceMean Sub Pow ReduceMean Add Sqrt Div Mul* Add*"),
        ("LayerNorm", "ReduceMean Sub Pow ReduceMean Add Sqrt Div"),
        ("RMSNorm", "Pow ReduceMean Add Sqrt Reciprocal Mul Mul*"),
        ("RMSNorm", "Pow ReduceMean Add Sqrt Div Mul Mul*"),
        ("GELU", "Pow Mul Add Mul Tanh Add Mul Mul"),
        ("GELU", "Div Erf Add Mul Mul"),
        ("Linear", "MatMulInteger* Cast Mul Mul Add*"),
        ("Linear", "MatMulInteger* Cast Mul* Mul Add*"),
        ("Linear", "MatMul* Add*"),
    )
]
LONGEST_IDIOM = max(len(spelling) for _, spelling in _IDIOMS)
FIRST_OPERATORS = frozenset(spelling[0].rstrip("*") for _, spelling in _IDIOMS)


def idiom_at_start(
    nodes: Sequence[Node], flow: NodeLinks, plumbing: Plumbing
) -> tuple[str, int] | None:
    """The name and length of the layer that `nodes` begin with, if they do."""
    words = [node.op + ("*" if plumbing.weights(node) else "") for node in nodes]
    for name, spelling in _IDIOMS:
        if words[: len(spelling)] == spelling and _is_closed(nodes[: len(spelling)], flow):
            return name, len(spelling)
    return None


def _is_closed(nodes: Sequence[Node], flow: NodeLinks) -> bool:
    """Whether one node feeds them, and only the last is read from outside."""
    inside = {id(node) for node in nodes}
    feeders = {id(feeder) for node in nodes for feeder in flow.feeders[id(node)]}
    readers = {id(reader) for node in nodes[:-1] for reader in flow.readers[id(node)]}
    return len(feeders - inside) <= 1 and readers <= inside
