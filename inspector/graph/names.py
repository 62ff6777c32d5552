"""Finding the nodes and tensors of a model by name or id."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeVar

from inspector.base.errors import UnknownNameError
from inspector.graph.graph import Graph
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor

if TYPE_CHECKING:
    from inspector.graph.model import Model

_ID = re.compile(r"@(?:fn(?P<function>\d{1,9})/)?(?P<path>(?:\d{1,9}/[^/]*/)*\d{1,9})", re.ASCII)
# In a key, it comes before each call and pass that leads to the value: "h#encoder#3".
STEP = "#"

_Item = TypeVar("_Item", Node, Tensor)


class Names:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._nodes: dict[str, list[Node]] | None = None

    def forget(self) -> None:
        self._nodes = None

    def finds(self, node: Node) -> bool:
        """Whether a node's name means that node and no other."""
        named = self._named(node.name)
        return len(named) == 1 and named[0] is node and not is_id(node.name)

    def node(self, name: str) -> Node | None:
        return self._by_key(name, self._node)

    def tensor(self, name: str) -> Tensor | None:
        return self._by_key(name, self._tensor)

    def _by_key(self, key: str, find: Callable[[str], _Item | None]) -> _Item | None:
        for address in _addresses(key):
            found = find(address)
            if found is not None and (address == key or found.graph is not self._model.graph):
                return found
        return None

    def _node(self, name: str) -> Node | None:
        if node := self.node_by_id(name):
            return node
        scope, _, inner = name.partition(":")
        named = self._named(name) or [
            node
            for node in self._all_named(inner)
            if node.graph is not None and scope == scope_name(node.graph)
        ]
        if len(named) > 1:
            ids = ", ".join(node.id for node in named[:5]) + (", …" if len(named) > 5 else "")
            raise UnknownNameError(
                f"{self._model.name}: {len(named)} nodes are named {name!r}. Use an id: {ids}"
            )
        return named[0] if named else None

    def node_by_id(self, name: str) -> Node | None:
        match = _ID.fullmatch(name)
        if match is None:
            return None
        *steps, last = match["path"].split("/")
        try:
            graph = self._model.graph
            if match["function"]:
                graph = self._model.functions[int(match["function"])]
            for position, attribute in zip(steps[::2], steps[1::2], strict=True):
                graph = graph.nodes[int(position)].subgraphs[attribute]
            return graph.nodes[int(last)]
        except LookupError:
            return None

    def _tensor(self, name: str) -> Tensor | None:
        scope, colon, inner = name.partition(":")
        for graph in self._model.graphs():
            tensor = graph._own_tensor(name)
            if tensor is None and colon and scope == scope_name(graph):
                tensor = graph._own_tensor(inner)
            if tensor is not None:
                return tensor
        return None

    def _all_named(self, name: str) -> list[Node]:
        if self._nodes is None:
            nodes: dict[str, list[Node]] = {}
            for graph in self._model.graphs():
                for node in graph.nodes:
                    nodes.setdefault(node.name, []).append(node)
            nodes.pop("", None)
            self._nodes = nodes
        return self._nodes.get(name, [])

    def _named(self, name: str) -> list[Node]:
        named = self._all_named(name)
        # A name in the main graph hides the same name in a body or function.
        if len(named) > 1 and named[0].graph is self._model.graph is not named[1].graph:
            return named[:1]
        return named


def tensor_address(tensor: Tensor) -> str:
    """A name that finds this very tensor. Two bodies can use one name: "@12/else_branch:t"."""
    graph = tensor.graph
    if graph is None or graph._scope_id() == "@":
        return tensor.name
    return f"{scope_name(graph)}:{tensor.name}"


def node_address(node: Node) -> str:
    """Its label, or where only another body has its name too, "@12/else_branch:name"."""
    graph = node.graph
    if graph is None or node.label == node.name or not node.name or graph._scope_id() == "@":
        return node.label
    is_alone = sum(other.name == node.name for other in graph.nodes) == 1
    return f"{scope_name(graph)}:{node.name}" if is_alone else node.id


def scope_name(graph: Graph) -> str:
    """As in "@12/else_branch" or "@fn0"."""
    return graph._scope_id().removesuffix("/")


def is_id(name: str) -> bool:
    return _ID.fullmatch(name) is not None


def steps_of(model: Model, key: str) -> str:
    """The calls and passes that end a key, as in "#encoder#3". A plain name has none."""
    names = model._names
    found = (a for a in _addresses(key) if names._tensor(a) or names._node(a))
    return key.removeprefix(next(found, key))


def _addresses(key: str) -> Iterator[str]:
    """The key, and each start of it that steps could follow, longest first."""
    while key:
        yield key
        key = key.rpartition(STEP)[0]
