"""The operations of a graph."""

from __future__ import annotations

from collections.abc import Container, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from onnx import NodeProto

from inspector.base.displayed import Displayed
from inspector.base.text import visible
from inspector.graph.attributes import decode_attribute
from inspector.graph.links import Links, Watched, unique
from inspector.graph.tensor import Constant, Tensor

if TYPE_CHECKING:
    from inspector.graph.graph import Graph
    from inspector.graph.storage.skeleton import Skeleton


class Node(Displayed):
    """An operator with its attributes, the tensors that it reads and those that it makes."""

    inputs: Watched[Tensor] = Watched("_inputs")
    outputs: Watched[Tensor] = Watched("_outputs")
    _graph: Graph | None = None
    # What the node was loaded from. Saving starts from it, so that nothing unknown is lost.
    _proto: NodeProto | None = None
    _origin: Skeleton
    # The graph attributes of a loaded node, built before the others are decoded.
    _bodies: dict[str, Any] | None = None

    def __init__(
        self,
        op: str,
        name: str | None = None,
        attrs: dict[str, Any] | None = None,
        inputs: Iterable[Tensor] | None = None,
        outputs: Iterable[Tensor] | None = None,
        domain: str | None = None,
    ) -> None:
        self.op = op
        self.domain = domain
        self._name = name or ""
        self._attrs: dict[str, Any] | None = {} if attrs is None else attrs
        self._inputs: Links[Tensor] = Links(self, "_outputs")
        self._outputs: Links[Tensor] = Links(self, "_inputs")
        if inputs is not None:
            self.inputs = inputs
        if outputs is not None:
            self.outputs = outputs

    @property
    def name(self) -> str:
        return self._name

    @name.setter
    def name(self, name: str) -> None:
        self._name = name
        if self._graph is not None:
            self._graph._forget_node_names()

    @property
    def attrs(self) -> dict[str, Any]:
        if self._attrs is None:
            assert self._proto is not None
            bodies = self._bodies or {}
            self._attrs = {
                a.name: bodies[a.name] if a.name in bodies else decode_attribute(a, self._origin)
                for a in self._proto.attribute
            }
        return self._attrs

    @attrs.setter
    def attrs(self, attrs: dict[str, Any]) -> None:
        self._attrs = attrs

    @property
    def graph(self) -> Graph | None:
        return self._graph

    @property
    def id(self) -> str:
        """Its scope and position, such as "@12" or "@12/then_branch/3". Empty outside a graph."""
        return "" if self._graph is None else self._graph._id_of(self)

    @property
    def label(self) -> str:
        """Its name, or its id where the name would not find it."""
        model = None if self._graph is None else self._graph._root()._model
        found = self._name if model is None else model._names.finds(self)
        return self._name if found else self.id

    @property
    def doc_string(self) -> str:
        return "" if self._proto is None else str(self._proto.doc_string)

    @property
    def metadata(self) -> dict[str, str]:
        """A copy of what the exporter noted on this node."""
        entries = () if self._proto is None else self._proto.metadata_props
        return {entry.key: entry.value for entry in entries}

    @property
    def subgraphs(self) -> dict[str, Graph]:
        """The bodies, by attribute. One of a list of graphs is named as in "branches[0]"."""
        values = self._bodies if self._attrs is None else self._attrs
        bodies: dict[str, Graph] = {}
        for key, value in values.items() if values else ():
            if _is_graph(value):
                bodies[key] = value
            elif isinstance(value, list | tuple) and value and _is_graph(value[0]):
                bodies.update((f"{key}[{index}]", body) for index, body in enumerate(value))
        for body in bodies.values():
            # An edit of `attrs` cannot be watched, so a new body learns of its node here.
            if body._parent is None:
                body._parent = self
        return bodies

    @property
    def captured(self) -> list[Tensor]:
        """The outer tensors that its bodies read, at any depth."""
        return unique(tensor for body in self.subgraphs.values() for tensor in body._outer_reads())

    def i(self, tensor_idx: int = 0, producer_idx: int = 0) -> Node:
        """The node that makes one of this node's inputs."""
        return self._inputs[tensor_idx].inputs[producer_idx]

    def o(self, consumer_idx: int = 0, tensor_idx: int = 0) -> Node:
        """A node that reads one of this node's outputs."""
        return self._outputs[tensor_idx].outputs[consumer_idx]

    def copy(
        self, inputs: Iterable[Tensor] | None = None, outputs: Iterable[Tensor] | None = None
    ) -> Node:
        """A node like this one, with a copy of `attrs` and only the given links."""
        attrs = {k: v.copy() if isinstance(v, list) else v for k, v in self.attrs.items()}
        twin = Node(self.op, self.name, attrs, inputs, outputs, self.domain)
        if self._proto is not None:
            twin._proto, twin._origin = self._proto, self._origin
        return twin

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Node)
            and (self.op, self.name, self.domain or "")
            == (other.op, other.name, other.domain or "")
            and (self.inputs, self.outputs) == (other.inputs, other.outputs)
            and self.attrs.keys() == other.attrs.keys()
            and all(_same(value, other.attrs[key]) for key, value in self.attrs.items())
        )

    def __repr__(self) -> str:
        inputs = ", ".join(tensor.name for tensor in self._inputs)
        outputs = ", ".join(tensor.name for tensor in self._outputs)
        return visible(f"Node ({self.label}): {outputs} = {self.op}({inputs})")


def node_reads(node: Node) -> list[Tensor]:
    """All that a node depends on: its inputs, and what its bodies read from outside."""
    reads = [tensor for tensor in node._inputs if tensor.name]
    return reads + node.captured if node._bodies or node._attrs else reads


def feeders_of(node: Node, skipped: Container[int] = ()) -> list[Node]:
    """The nodes of its own graph that it reads from, but for the `skipped` tensors' ids."""
    producers = (tensor.producer for tensor in node_reads(node) if id(tensor) not in skipped)
    return [other for other in producers if other is not None and other.graph is node.graph]


def _is_graph(value: object) -> bool:
    # Graph imports this module, so it is known by what it can do.
    return hasattr(value, "_outer_reads")


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, Constant) and isinstance(second, Constant):
        return first is second or (first == second and _same(first.values, second.values))
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return np.array_equal(first, second)
    return bool(first == second)
