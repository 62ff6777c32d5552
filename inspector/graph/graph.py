"""One scope of a model: the main graph, a body, or a function."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from onnx import FunctionProto, GraphProto, ValueInfoProto

from inspector.base.displayed import Displayed
from inspector.base.errors import UnknownNameError
from inspector.base.terms import command
from inspector.base.text import did_you_mean, plural, visible
from inspector.graph.links import Watched, WatchedList, position_of, unique
from inspector.graph.node import Node, node_reads
from inspector.graph.tensor import Constant, Tensor, Variable
from inspector.graph.value_type import UNKNOWN, declared_type

if TYPE_CHECKING:
    from inspector.graph.model import Model


class _Members(WatchedList[Any]):
    """Nodes, inputs or initializers, which know the graph that lists them."""

    __slots__ = ("_graph",)

    def __init__(self, graph: Graph, items: Iterable[Any]) -> None:
        self._graph = graph
        self.extend(items)

    def _changed(self, removed: list[Any], added: list[Any]) -> None:
        graph = self._graph
        for item in removed:
            if item._graph is graph and not graph._still_gives(item, self):
                item._graph = None
        for item in added:
            item._graph = graph
        graph._positions = None
        graph._forget_node_names()


class Graph(Displayed):
    """Nodes and the tensors between them. `inputs` are those that the caller must feed."""

    nodes: Watched[Node] = Watched("_nodes")
    inputs: Watched[Tensor] = Watched("_inputs")
    # The stored weights. Any other Constant that a node reads is saved as one too.
    initializers: Watched[Constant] = Watched("_initializers")
    _parent: Node | None = None
    _model: Model | None = None
    _positions: dict[int, int] | None = None
    # What the graph was loaded from, and the tensor that each name meant then.
    _proto: GraphProto | FunctionProto | None = None

    def __init__(
        self,
        nodes: Iterable[Node] = (),
        inputs: Iterable[Tensor] = (),
        outputs: Iterable[Tensor] = (),
        name: str = "graph",
        initializers: Iterable[Constant] = (),
    ) -> None:
        self.name = name
        self.outputs: list[Tensor] = list(outputs)
        self._nodes = _Members(self, nodes)
        self._inputs = _Members(self, inputs)
        self._initializers = _Members(self, initializers)
        self._loaded_names: Mapping[str, Tensor] = {}
        self._tensors_by_name: dict[str, Tensor] = {}

    @property
    def parent(self) -> Node | None:
        """The node whose body this is."""
        return self._parent

    def tensors(self) -> list[Tensor]:
        """The tensors of this scope, with those that it reads and nothing defines."""
        found = [*self._inputs, *self._initializers]
        for node in self._nodes:
            found += [tensor for tensor in node.inputs if tensor.graph is None]
            found += node.outputs
        found += [tensor for tensor in self.outputs if tensor.graph is None]
        return [tensor for tensor in unique(found) if tensor.name]

    def tensor(self, name: str) -> Tensor:
        """A tensor of this scope or, failing that, of a body inside it."""
        tensor = self._tensor_inside(name)
        if tensor is None:
            known = [tensor.name for graph in self._graphs() for tensor in graph.tensors()]
            raise self._unknown("tensor", name, known)
        return tensor

    def node(self, name: str) -> Node:
        """A node of this graph or of a body inside it, by name or id."""
        model = self._root()._model
        if model is not None and self is model.graph:
            return model.node(name)
        for node in self.walk():
            if name in (node.name, node.id):
                return node
        raise self._unknown("node", name, [node.name for node in self.walk()])

    def get_value_info(self, name: str) -> ValueInfoProto | None:
        """A tensor's type, as declared or else inferred. None if nothing is known of it."""
        tensor = self._tensor_inside(name)
        if tensor is None:
            return None
        known = declared_type(tensor)
        if isinstance(tensor, Variable) and known.kind == "tensor" and known.shape is None:
            inferred = tensor._inferred_type()
            known = known if inferred == UNKNOWN else inferred
        return None if known == UNKNOWN else ValueInfoProto(name=name, type=known.to_proto())

    def walk(self) -> Iterator[Node]:
        """Every node, each followed by those of its bodies."""
        for node in self._nodes:
            yield node
            for body in node.subgraphs.values():
                yield from body.walk()

    def readers(self, tensor: Tensor) -> list[Node]:
        """The nodes of this graph that read a tensor, directly or inside their bodies."""
        readers = []
        for consumer in tensor.outputs:
            node: Node | None = consumer
            while node is not None and node._graph is not self:
                node = None if node._graph is None else node._graph._parent
            if node is not None:
                readers.append(node)
        return unique(readers)

    def sorted_nodes(self) -> list[Node]:
        """Producers before readers, else in the present order. Nodes behind a cycle come last."""
        nodes, positions = self._nodes, self._position_map()
        needs = [
            {
                positions.get(id(maker), -1)
                for tensor in node_reads(node)
                for maker in tensor._inputs
            }
            - {-1}
            for node in nodes
        ]
        if all(max(makers, default=-1) < index for index, makers in enumerate(needs)):
            return list(nodes)
        return [nodes[index] for index in _topological_order(needs)]

    def __repr__(self) -> str:
        return f"{type(self).__name__} ({visible(self.name)}): {plural(len(self._nodes), 'node')}"

    def _root(self) -> Graph:
        graph = self
        while graph._parent is not None and graph._parent._graph is not None:
            graph = graph._parent._graph
        return graph

    def _graphs(self) -> Iterator[Graph]:
        yield self
        for node in self._nodes:
            if node._bodies or node._attrs:
                for body in node.subgraphs.values():
                    yield from body._graphs()

    def _scope_id(self) -> str:
        """What the ids of its nodes start with."""
        if self._parent is None:
            return "@"
        slots = self._parent.subgraphs.items()
        return f"{self._parent.id}/{next((key for key, body in slots if body is self), '')}/"

    def _id_of(self, node: Node) -> str:
        return f"{self._scope_id()}{self._position_map()[id(node)]}"

    def _position_map(self) -> dict[int, int]:
        if self._positions is None:
            self._positions = {id(node): index for index, node in enumerate(self._nodes)}
        return self._positions

    def _forget_node_names(self) -> None:
        model = self._root()._model
        if model is not None:
            model._names.forget()

    def _still_gives(self, item: object, left: list[Any]) -> bool:
        """Whether a tensor that left the inputs is among the initializers, or the reverse."""
        if left is self._nodes:
            return False
        other = self._initializers if left is self._inputs else self._inputs
        return position_of(item, other) is not None

    def _own_tensor(self, name: str) -> Tensor | None:
        tensor = self._tensors_by_name.get(name)
        # Renames and new links are not watched, so an answer is checked before it is trusted.
        if tensor is None or tensor.name != name or tensor.graph is not self:
            self._tensors_by_name = {tensor.name: tensor for tensor in self.tensors()}
        return self._tensors_by_name.get(name)

    def _tensor_inside(self, name: str) -> Tensor | None:
        return next(filter(None, (graph._own_tensor(name) for graph in self._graphs())), None)

    def _outer_reads(self) -> list[Tensor]:
        reads = [tensor for node in self._nodes for tensor in node_reads(node)] + self.outputs
        return [
            tensor
            for tensor in reads
            if tensor.graph is not self
            and not (tensor.graph is None and isinstance(tensor, Constant))
        ]

    def _unknown(self, what: str, name: str, known: list[str]) -> UnknownNameError:
        model = self._root()._model
        hint = did_you_mean(name, known, f"Search for it with {command('find')}.")
        return UnknownNameError(f"{(model or self).name}: has no {what} named {name!r}. {hint}")


class Function(Graph):
    """A local function. A node calls it by its domain and, as the operator, its name."""

    domain = ""
    overload = ""
    _index = 0

    def _scope_id(self) -> str:
        return f"@fn{self._index}/"


def graphs_around(graph: Graph) -> Iterator[Graph]:
    """Those that it is a body of, from the inside out."""
    while graph.parent is not None and graph.parent.graph is not None:
        graph = graph.parent.graph
        yield graph


def _topological_order(needs: list[set[int]]) -> list[int]:
    followers: list[list[int]] = [[] for _ in needs]
    for index, makers in enumerate(needs):
        for maker in makers:
            followers[maker].append(index)
    waiting = [len(makers) for makers in needs]
    ready = [index for index, count in enumerate(waiting) if count == 0]
    order = []
    while ready:
        order.append(heapq.heappop(ready))
        for follower in followers[order[-1]]:
            waiting[follower] -= 1
            if waiting[follower] == 0:
                heapq.heappush(ready, follower)
    return order + [index for index, count in enumerate(waiting) if count]
