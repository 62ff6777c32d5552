"""The graph of a flat model while it grows, and the keys that name its parts."""

from collections import ChainMap, Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, helper

from inspector.base.new_names import unused
from inspector.graph.names import STEP, is_id
from inspector.graph.operators import plain_domain
from inspector.graph.protos import all_graphs, all_nodes, given_names, subgraphs
from inspector.runtime.bodies.flat import Place, Scope

Body = GraphProto | FunctionProto


class Builder:
    """The maker of `graph`, which starts as the main graph of `source` without its nodes."""

    def __init__(self, source: ModelProto, graph: GraphProto) -> None:
        self.graph = graph
        self.places: dict[str, Place] = {}
        self.glue: set[str] = set()
        bodies: list[Body] = [*all_graphs(source), *source.functions]
        self._tensor_counts = Counter(name for body in bodies for name in defined_names(body))
        self._node_counts = Counter(node.name for node in all_nodes(source))
        self._taken = defined_names(source.graph)
        # The key of each constant of a body. All passes and calls share it.
        self._constants: dict[tuple[str, str], str] = {}

    def places_in(self, body: Body, scope: Scope) -> Iterator[tuple[NodeProto, Place]]:
        here = Counter(node.name for node in body.node)
        for position, node in enumerate(body.node):
            place = Place(scope, position, node.name)
            if not node.name or here[node.name] > 1 or is_id(node.name):
                place = place._replace(address=place.id)
            elif scope.graph and self._node_counts[node.name] > 1:
                place = place._replace(address=f"{scope.graph}:{node.name}")
            yield node, place

    def tensor_key(self, name: str, graph: str, steps: str) -> str:
        is_clear = self._tensor_counts[name] == 1 and name + steps not in self._tensor_counts
        return self.fresh((name if is_clear else f"{graph}:{name}") + steps)

    def constant_key(self, name: str, scope: Scope) -> tuple[str, bool]:
        """A constant's name in the flat graph, and whether it is still to be added."""
        is_new = (scope.graph, name) not in self._constants
        if is_new:
            self._constants[scope.graph, name] = self.tensor_key(name, scope.graph, "")
        return self._constants[scope.graph, name], is_new

    def fresh(self, name: str) -> str:
        name = unused(name, self._taken, STEP)
        self._taken.add(name)
        return name

    def add_initializers(self, body: GraphProto, scope: Scope) -> None:
        for tensor in body.initializer:
            scope.names[tensor.name], is_new = self.constant_key(tensor.name, scope)
            if is_new:
                self.graph.initializer.append(tensor)
                self.graph.initializer[-1].name = scope.names[tensor.name]
        for sparse in body.sparse_initializer:
            name = sparse.values.name
            scope.names[name], is_new = self.constant_key(name, scope)
            if is_new:
                self.graph.sparse_initializer.append(sparse)
                self.graph.sparse_initializer[-1].values.name = scope.names[name]

    def add_copy(self, node: NodeProto, place: Place, part: str = "") -> NodeProto:
        """The node as it is, bodies and all, among the flat names."""
        copy: NodeProto = self.graph.node.add()
        copy.CopyFrom(node)
        self._name(copy, place, part)
        self.glue.update([copy.name] if part else [])
        if place.scope.graph or part:
            move_node(copy, place.scope.names, place.scope.attributes, STEP + copy.name)
        return copy

    def add_glue(
        self, op: str, inputs: Sequence[str], place: Place, output: str, **attributes: Any
    ) -> str:
        node = helper.make_node(op, inputs, [output], **attributes)
        self._name(node, place, f"{STEP}{op}.{len(self.glue)}")
        self.graph.node.append(node)
        self.glue.add(node.name)
        return output

    def _name(self, node: NodeProto, place: Place, part: str) -> None:
        name = place.key + part
        # An id would be taken for a position in the flat graph.
        name = f"{name}{STEP}{node.op_type}" if is_id(name) else name
        node.name = unused(name, self.places, STEP)
        self.places[node.name] = place


def defined_names(body: Body) -> set[str]:
    given = given_names(body) if isinstance(body, GraphProto) else set(body.input)
    return given.union(*(node.output for node in body.node)) - {""}


def is_standard(node: NodeProto, *ops: str) -> bool:
    return node.op_type in ops and not plain_domain(node.domain)


def resolved(
    attributes: Iterable[AttributeProto], given: Mapping[str, AttributeProto]
) -> Iterator[AttributeProto]:
    """The attributes, with the call's values in the place of references.

    One that it lacks is left out.
    """
    for attribute in attributes:
        if not attribute.ref_attr_name:
            yield attribute
        elif attribute.ref_attr_name in given:
            value = AttributeProto()
            value.CopyFrom(given[attribute.ref_attr_name])
            value.name = attribute.name
            yield value


def move_node(
    node: NodeProto, names: ChainMap[str, str], given: Mapping[str, AttributeProto], suffix: str
) -> None:
    """The names inside its bodies get the suffix, so that none meets a name of the flat graph."""
    node.input[:] = [names.get(name, name) for name in node.input]
    node.output[:] = [names.get(name, name) for name in node.output]
    if any(attribute.ref_attr_name for attribute in node.attribute):
        values = NodeProto(attribute=resolved(node.attribute, given))
        node.ClearField("attribute")
        node.MergeFrom(values)
    for body in subgraphs(node):
        inner = names.new_child({name: name + suffix for name in defined_names(body)})
        stored = (sparse.values for sparse in body.sparse_initializer)
        for value in (*body.input, *body.output, *body.value_info, *body.initializer, *stored):
            value.name = inner.get(value.name, value.name)
        for member in body.node:
            move_node(member, inner, given, suffix)
