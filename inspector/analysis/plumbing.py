"""Tells the nodes that work on the input's values from constants and shape arithmetic."""

from inspector.analysis.dependence import is_determined, value_reads
from inspector.graph.graph import Graph
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.tensor import Constant
from inspector.graph.value_type import declared_type
from inspector.graph.weights import constant_of, element_count

_INDEX_TYPES = frozenset({"int64", "int32", "bool"})
# Exporters put pads and scales in Constant nodes, so only a large one counts as a weight.
_TABLE_ELEMENTS = 1024


class Plumbing:
    """The nodes whose results do not depend on the values of the model's inputs.

    A node that makes an output, has bodies, draws random numbers or looks up a table of weights
    is never plumbing.
    """

    def __init__(self, model: Model) -> None:
        self._nodes: set[int] = set()
        # Each tensor that is known from constants and shapes, with the largest weight behind it.
        self._known: dict[int, Constant | None] = {}
        self._weights: dict[int, list[Constant]] = {}
        for graph in model.graphs():
            self._trace(graph)

    def __contains__(self, node: object) -> bool:
        return id(node) in self._nodes

    def weights(self, node: Node) -> list[Constant]:
        """The weights that a node reads, also through plumbing such as DequantizeLinear."""
        return self._weights.get(id(node), [])

    def _trace(self, graph: Graph) -> None:
        for constant in graph.initializers:
            self._known[id(constant)] = _as_weight(constant, least=2)
        outputs = {id(tensor) for tensor in graph.outputs}
        for node in graph.sorted_nodes():
            behind = map(self._known.get, map(id, node.inputs))
            if weights := {id(weight): weight for weight in behind if weight is not None}:
                self._weights[id(node)] = list(weights.values())
            if self._is_known(node) and not any(id(tensor) in outputs for tensor in node.outputs):
                self._nodes.add(id(node))
                self._known.update(dict.fromkeys(map(id, node.outputs), self._weight_of(node)))

    def _is_known(self, node: Node) -> bool:
        if node.subgraphs or not is_determined(node, lambda t: id(t) in self._known, shapes=True):
            return False
        table = self._known.get(id(node.inputs[0])) if node.op == "Gather" and node.inputs else None
        return table is None or element_count(table) < _TABLE_ELEMENTS

    def _weight_of(self, node: Node) -> Constant | None:
        if node.op == "Constant" and node.outputs:
            constant = constant_of(node.outputs[0])
            return None if constant is None else _as_weight(constant, least=_TABLE_ELEMENTS)
        return max(self.weights(node) if value_reads(node) else (), key=element_count, default=None)


def _as_weight(constant: Constant, least: int) -> Constant | None:
    is_weight = (
        element_count(constant) >= least and declared_type(constant).dtype not in _INDEX_TYPES
    )
    return constant if is_weight else None
