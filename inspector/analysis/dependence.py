"""What a node's results depend on: the inputs' values, only their shapes, or nothing."""

from collections.abc import Callable, Container, Iterable

from inspector.graph.node import Node, node_reads
from inspector.graph.operators import is_random_node
from inspector.graph.tensor import Constant, Tensor

# These look only at the shape or the type of their inputs from this position on.
_BLIND_FROM = {"CastLike": 1} | dict.fromkeys(
    ("Shape", "Size", "EyeLike", "RandomNormalLike", "RandomUniformLike"), 0
)


def value_reads(node: Node) -> list[Tensor]:
    """The tensors whose elements matter to a node, and not only their shape or type."""
    return node_reads(node)[: _BLIND_FROM.get(node.op)]


def is_determined(node: Node, is_known: Callable[[Tensor], bool], *, shapes: bool = False) -> bool:
    """Whether the known tensors settle a node's results, with the help of all `shapes` or not."""
    reads = value_reads(node) if shapes else node_reads(node)
    return all(map(is_known, reads)) and not is_random_node(node)


def constant_nodes(nodes: Iterable[Node], fed: Container[int] = ()) -> set[int]:
    """The ids of those that compute from weights alone, such as the DequantizeLinear of a weight.

    The `nodes` are sorted. `fed` holds the ids of tensors that count as inputs.
    """
    found: set[int] = set()

    def is_constant(tensor: Tensor) -> bool:
        is_fixed = isinstance(tensor, Constant) or id(tensor.producer) in found
        return is_fixed and id(tensor) not in fed

    for node in nodes:
        if is_determined(node, is_constant):
            found.add(id(node))
    return found
