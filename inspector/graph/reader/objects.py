"""Protos become graph objects."""

from collections import ChainMap
from typing import Any

from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto

from inspector.base.collector import paused_collector
from inspector.graph.graph import Function, Graph
from inspector.graph.node import Node
from inspector.graph.storage.skeleton import Skeleton
from inspector.graph.tensor import Tensor, Variable, loaded_variable, stored_constant

Scopes = ChainMap[str, Tensor]

# Both ends of a link are written here directly, which is several times faster than an edit.
_link = list.append


def build_graph(proto: GraphProto, origin: Skeleton) -> Graph:
    with paused_collector():
        return _graph(proto, ChainMap(), origin)


def build_function(proto: FunctionProto, index: int, origin: Skeleton) -> Function:
    function = Function(name=proto.name)
    function.domain, function.overload, function._index = proto.domain, proto.overload, index
    scopes: Scopes = ChainMap({name: loaded_variable(name) for name in proto.input})
    function.inputs = [scopes[name] for name in proto.input]
    _fill(function, proto, list(proto.output), scopes, origin)
    return function


def _graph(proto: GraphProto, scopes: Scopes, origin: Skeleton) -> Graph:
    stored = map(origin.stored, (*proto.initializer, *proto.sparse_initializer))
    graph = Graph(name=proto.name, initializers=map(stored_constant, stored))
    weights = {constant.name: constant for constant in graph.initializers}
    fed = [value.name for value in proto.input if value.name not in weights]
    scopes.update({name: loaded_variable(name) for name in fed})
    scopes.update(weights)
    graph.inputs = [scopes[name] for name in fed]
    _fill(graph, proto, [value.name for value in proto.output], scopes, origin)
    return graph


def _fill(
    graph: Graph,
    proto: GraphProto | FunctionProto,
    outputs: list[str],
    scopes: Scopes,
    origin: Skeleton,
) -> None:
    local = scopes.maps[0]
    # All outputs first: the nodes need not be sorted.
    nodes = [_node(node_proto, local, origin) for node_proto in proto.node]
    for node, node_proto in zip(nodes, proto.node, strict=True):
        for name in node_proto.input[:]:
            tensor = (local.get(name) or _resolve(name, scopes)) if name else Variable.empty()
            _link(node._inputs, tensor)
            _link(tensor._outputs, node)
        if node_proto.attribute:
            _build_bodies(node, node_proto, scopes, origin)
    graph.nodes = nodes
    graph.outputs = [_resolve(name, scopes) for name in outputs]
    graph._proto = proto
    graph._loaded_names = scopes
    declarations = list(proto.value_info)
    if isinstance(proto, GraphProto):
        declarations = [*proto.input, *proto.output, *declarations]
    for value in declarations:
        declared = local.get(value.name)
        if declared is not None and declared._type_proto is None and value.type.ListFields():
            declared._type_proto = value.type


def _node(proto: NodeProto, local: Any, origin: Skeleton) -> Node:
    node = Node(proto.op_type, proto.name, domain=proto.domain)
    node._proto, node._origin, node._attrs = proto, origin, None
    for name in proto.output[:]:
        tensor = local.get(name) if name else Variable.empty()
        if tensor is None:
            tensor = local[name] = loaded_variable(name)
        _link(node._outputs, tensor)
        _link(tensor._inputs, node)
    return node


def _resolve(name: str, scopes: Scopes) -> Tensor:
    if name not in scopes:
        # Nothing defines it. All its readers share one tensor, in the outermost scope.
        scopes.maps[-1][name] = loaded_variable(name)
    return scopes[name]


def _build_bodies(node: Node, proto: NodeProto, scopes: Scopes, origin: Skeleton) -> None:
    def body(graph_proto: GraphProto) -> Graph:
        graph = _graph(graph_proto, scopes.new_child(), origin)
        graph._parent = node
        return graph

    bodies: dict[str, Any] = {}
    for attribute in proto.attribute:
        if attribute.HasField("g"):
            bodies[attribute.name] = body(attribute.g)
        elif attribute.type == AttributeProto.GRAPHS:
            bodies[attribute.name] = [body(graph) for graph in attribute.graphs]
    if bodies:
        node._bodies = bodies
