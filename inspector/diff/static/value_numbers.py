"""Value numbering: tensors that are computed alike get one number, in either model."""

import hashlib
from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np

from inspector.base.progress import Progress
from inspector.diff.differences.attributes import effective_attributes
from inspector.graph.graph import Graph
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.operators import SOFTMAXES, function_defaults, plain_domain
from inspector.graph.tensor import Constant, Tensor
from inspector.graph.value_type import ValueType, declared_type
from inspector.graph.weights import constant_of, element_count, read_chunks, weight_problem

_SMALL = 4096


class Numbering:
    """The numbers of one model's tensors. Two models share the `table`."""

    def __init__(
        self, model: Model, other: Model, table: dict[Hashable, int], progress: Progress
    ) -> None:
        self._other = other
        self.model = model
        self._table = table
        self._progress = progress
        self._numbers: dict[int, int] = {}
        self._functions: dict[int, Hashable] = {}
        # Why weights could not be read. Only their types were then compared.
        self.unread: dict[str, None] = {}

    def number(self, key: Hashable) -> int:
        return self._table.setdefault(key, len(self._table))

    def of(self, tensor: Tensor) -> int:
        if id(tensor) not in self._numbers:
            constant = constant_of(tensor)
            key = ("undefined", not tensor.name) if constant is None else self._content(constant)
            self._numbers[id(tensor)] = self.number(key)
        return self._numbers[id(tensor)]

    def assign(self, tensor: Tensor, number: int) -> None:
        if tensor.name:
            self._numbers[id(tensor)] = number

    def computation(self, node: Node, depth: int = 0) -> int:
        """The number of what a node computes. Its inputs must have theirs."""
        inputs = list(node.inputs)
        while inputs and not inputs[-1].name:
            inputs.pop()
        attributes = self.attributes(node)
        return self.number(
            (
                node.op,
                plain_domain(node.domain),
                tuple(map(self.of, inputs)),
                output_count(node),
                tuple((name, self._frozen(attributes[name])) for name in sorted(attributes)),
                frozenset((n, self._graph(body, depth + 1)) for n, body in node.subgraphs.items()),
                self._function(node),
                self.flattens(node),
            )
        )

    def flattens(self, node: Node) -> bool:
        """Whether it is a Softmax from before opset 13, which spans all axes from its own on.

        Other new meanings of an operator show in its attributes or its inputs.
        """
        is_softmax = node.op in SOFTMAXES and not plain_domain(node.domain)
        return is_softmax and self.model.opsets.get("", 1) < 13 and node.attrs.get("axis") != -1

    def attributes(self, node: Node) -> dict[str, Any]:
        """A node's attributes, with the defaults of its operator or function."""
        function = self.model.function(node)
        defaults = {} if function is None else function_defaults(function)
        return defaults | effective_attributes(self.model, node)

    def number_outputs(self, node: Node, computation: int) -> None:
        for slot, tensor in enumerate(node.outputs):
            self.assign(tensor, self.number((computation, slot)))

    def _graph(self, graph: Graph, depth: int) -> Hashable:
        for position, tensor in enumerate(graph.inputs):
            self.assign(tensor, self.number(("argument", depth, position)))
        computations = []
        for node in working_nodes(graph):
            computations.append(self.computation(node, depth))
            self.number_outputs(node, computations[-1])
        return tuple(sorted(computations)), tuple(map(self.of, graph.outputs))

    def _function(self, node: Node) -> Hashable:
        function = self.model.function(node)
        if function is None:
            return None
        if id(function) not in self._functions:
            self._functions[id(function)] = "recursive"
            self._functions[id(function)] = self.number(self._graph(function, 0))
        return self._functions[id(function)]

    def _frozen(self, value: Any) -> Hashable:
        if isinstance(value, list | tuple):
            return tuple(map(self._frozen, value))
        if isinstance(value, np.ndarray):
            value = Constant("", value)
        return self._content(value) if isinstance(value, Constant) else repr(value)

    @cached_property
    def _rival_types(self) -> set[ValueType]:
        held = (
            value
            for graph in self._other.graphs()
            for value in (*graph.initializers, *(v for n in graph.nodes for v in n.attrs.values()))
        )
        constants = (Constant("", v) if isinstance(v, np.ndarray) else v for v in held)
        return {declared_type(value) for value in constants if isinstance(value, Constant)}

    def _content(self, constant: Constant) -> Hashable:
        if problem := weight_problem(constant):
            self.unread[problem] = None
            return declared_type(constant)
        is_large = constant.graph is not None and element_count(constant) > _SMALL
        if is_large and declared_type(constant) not in self._rival_types:
            # It has no equal, which saves reading it.
            return id(constant)
        digest = hashlib.sha1(usedforsecurity=False)
        for chunk in read_chunks(constant):
            self._progress.check()
            digest.update(
                repr(chunk.tolist()).encode() if chunk.dtype.hasobject else chunk.tobytes()
            )
        return declared_type(constant), digest.digest()


def output_count(node: Node) -> int:
    """How many outputs a node has. It can change every output: a Split makes that many parts."""
    return max((slot + 1 for slot, tensor in enumerate(node.outputs) if tensor.name), default=0)


def working_nodes(graph: Graph) -> list[Node]:
    """A graph's nodes, in an order in which they can run.

    A Constant node counts as a weight, not as a node.
    """
    return [
        node
        for node in graph.sorted_nodes()
        if not (node.op == "Constant" and node.outputs and constant_of(node.outputs[0]) is not None)
    ]
