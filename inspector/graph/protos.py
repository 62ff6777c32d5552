"""Walks over the graphs, nodes and tensors inside protos."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    SparseTensorProto,
    TensorProto,
)

from inspector.base.walks import reachable


def subgraphs(node: NodeProto) -> list[GraphProto]:
    bodies: list[GraphProto] = []
    # A slice is a list, which is quicker to walk than protobuf's own container.
    for attribute in node.attribute[:]:
        if attribute.HasField("g"):
            bodies.append(attribute.g)
        elif attribute.type == AttributeProto.GRAPHS:
            bodies += attribute.graphs
    return bodies


def all_graphs(proto: ModelProto | GraphProto | FunctionProto) -> Iterator[GraphProto]:
    """A graph and its bodies at any depth. For a model, the bodies in its functions too."""
    if isinstance(proto, ModelProto):
        for root in (proto.graph, *proto.functions):
            yield from all_graphs(root)
        return
    if isinstance(proto, GraphProto):
        yield proto
    for node in proto.node:
        for body in subgraphs(node):
            yield from all_graphs(body)


def all_nodes(proto: ModelProto | GraphProto | FunctionProto) -> Iterator[NodeProto]:
    if isinstance(proto, ModelProto):
        for root in (proto.graph, *proto.functions):
            yield from all_nodes(root)
        return
    for node in proto.node:
        yield node
        for body in subgraphs(node):
            yield from all_nodes(body)


def all_tensors(model: ModelProto) -> Iterator[TensorProto]:
    """Every tensor that can hold data: initializers and attributes, dense and sparse."""
    yield from _graph_tensors(model.graph)
    for function in model.functions:
        yield from attribute_tensors(function.attribute_proto)
        for node in function.node:
            yield from attribute_tensors(node.attribute)
    for training in model.training_info:
        yield from _graph_tensors(training.initialization)
        yield from _graph_tensors(training.algorithm)


def _graph_tensors(graph: GraphProto) -> Iterator[TensorProto]:
    yield from graph.initializer
    yield from sparse_parts(graph.sparse_initializer)
    for node in graph.node:
        if attributes := node.attribute[:]:
            yield from attribute_tensors(attributes)


def attribute_tensors(attributes: Iterable[AttributeProto]) -> Iterator[TensorProto]:
    for attribute in attributes:
        for field, value in attribute.ListFields():
            match field.name:
                case "t":
                    yield value
                case "tensors":
                    yield from value
                case "sparse_tensor" | "sparse_tensors":
                    yield from sparse_parts(value if field.name == "sparse_tensors" else [value])
                case "g" | "graphs":
                    for body in value if field.name == "graphs" else [value]:
                        yield from _graph_tensors(body)


def sparse_parts(tensors: Iterable[SparseTensorProto]) -> Iterator[TensorProto]:
    for sparse in tensors:
        yield sparse.values
        yield sparse.indices


def given_names(graph: GraphProto) -> set[str]:
    """The names that a graph defines without a node: inputs and initializers."""
    names = {value.name for value in graph.input}
    names.update(tensor.name for tensor in graph.initializer)
    names.update(sparse.values.name for sparse in graph.sparse_initializer)
    return names


def outer_reads(node: NodeProto) -> list[str]:
    """The names that a node's bodies read from outside it, which its inputs do not list."""
    reads: dict[str, None] = {}
    for body in subgraphs(node):
        local = given_names(body).union([""], *(inner.output for inner in body.node))
        used = [name for inner in body.node for name in (*inner.input, *outer_reads(inner))]
        used += [value.name for value in body.output]
        reads.update((name, None) for name in used if name not in local)
    return list(reads)


def rename_values(root: GraphProto, renamed: Callable[[str], str]) -> None:
    for graph in all_graphs(root):
        stored = (sparse.values for sparse in graph.sparse_initializer)
        for value in (*graph.input, *graph.output, *graph.value_info, *graph.initializer, *stored):
            value.name = renamed(value.name)
        for node in graph.node:
            node.input[:] = map(renamed, list(node.input))
            node.output[:] = map(renamed, list(node.output))


def is_sorted(graph: GraphProto | FunctionProto) -> bool:
    pending = {name for node in graph.node for name in node.output if name}
    for node in graph.node:
        if not pending.isdisjoint((*node.input, *outer_reads(node))):
            return False
        pending.difference_update(node.output)
    return True


def needed_nodes(nodes: Sequence[NodeProto], names: Iterable[str]) -> list[NodeProto]:
    """The nodes that these tensors depend on, in the order that they have."""
    makers = {name: index for index, node in enumerate(nodes) for name in node.output if name}

    def making(names: Iterable[str]) -> list[int]:
        return [makers[name] for name in names if name in makers]

    def feeders(index: int) -> list[int]:
        return making((*nodes[index].input, *outer_reads(nodes[index])))

    return [nodes[index] for index in sorted(reachable(making(names), feeders, int))]
