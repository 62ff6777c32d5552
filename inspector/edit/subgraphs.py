"""Some nodes of a model become a model of their own."""

from collections.abc import Iterable, Mapping, Sequence

from onnx import ModelProto

from inspector.analysis.dependence import constant_nodes
from inspector.base.terms import option
from inspector.base.version import VERSION
from inspector.base.walks import reachable
from inspector.edit.result import refusal
from inspector.graph.graph import Function, Graph, graphs_around
from inspector.graph.links import unique
from inspector.graph.model import Model
from inspector.graph.node import Node, node_reads
from inspector.graph.operators import plain_domain
from inspector.graph.storage.skeleton import Skeleton, model_from_skeleton, skeleton_of
from inspector.graph.tensor import Constant, Tensor, Variable
from inspector.graph.value_type import UNKNOWN, ValueType, declared_type
from inspector.graph.writer.protos import Exporter


def extract_nodes(
    model: Model,
    nodes: Sequence[Node],
    outputs: Iterable[str] | None = None,
    types: Mapping[str, ValueType] = {},
    *,
    cuts: Sequence[Tensor] = (),
    dims: Mapping[str, int] | None = None,
) -> Model:
    """A runnable model of `nodes`, which share a graph, and of the constants that they need.

    All else that they read becomes an input, as does each of `cuts`. `outputs` defaults to what
    the rest of the model reads from them. Types that `types` lacks are inferred.
    """
    if not nodes or (graph := nodes[0].graph) is None:
        raise refusal(model, "no node was chosen, so there is nothing to extract.")
    scopes = [graph, *graphs_around(graph)]
    if isinstance(root := scopes[-1], Function):
        raise refusal(
            model,
            f"{nodes[0].label!r} is in the function {root.name!r}, whose types depend on the call. "
            "Extract a node that calls it.",
        )
    cut = set(map(id, cuts))
    ordered = [node for scope in reversed(scopes) for node in scope.sorted_nodes()]
    constants = constant_nodes(ordered, cut)
    results = (
        _results(graph, nodes, constants) if outputs is None else _named(model, nodes, outputs)
    )
    results = [tensor for tensor in results if id(tensor) not in cut]
    needed = _needed(results, constants.union(map(id, nodes)), cut)
    kept = [node for node in ordered if id(node) in needed]
    made = {id(tensor) for node in kept for tensor in node.outputs} - cut
    read = unique(t for node in kept for t in node_reads(node) if id(t) not in made)
    weights = [t for t in read if isinstance(t, Constant) and id(t) not in cut]
    unstored = set(map(id, read)).difference(map(id, weights))
    # The cuts as they were given, the model's inputs as it has them, then the others.
    fed = unique(t for t in (*cuts, *model.graph.inputs, *read) if id(t) in unstored)

    skeleton = _header(model, kept)
    part = _copied_graph(kept, fed, results, weights, cut)
    Exporter(skeleton.blobs, model.ir_version, sort=False).graph(part, skeleton.proto.graph)
    known = {t.name: types[t.name] for t in (*fed, *results) if t.name in types}
    if missing := [tensor for tensor in (*fed, *results) if tensor.name not in types]:
        from inspector.edit.soundness import Inference

        shapes = Inference(model, dims).shapes
        known.update((tensor.name, shapes.of(tensor)) for tensor in missing)
    for tensor in fed:
        if known[tensor.name].dtype is None and known[tensor.name].kind == "tensor":
            raise refusal(
                model,
                f"the type of {tensor.name!r} is unknown, so it cannot become an input. "
                "Start the part earlier or later.",
            )
    for value in (*skeleton.proto.graph.input, *skeleton.proto.graph.output):
        if known.get(value.name, UNKNOWN) != UNKNOWN:
            value.type.CopyFrom(known[value.name].to_proto())
    return model_from_skeleton(skeleton, like=model)


def _results(graph: Graph, nodes: Sequence[Node], constants: set[int]) -> list[Tensor]:
    """What leaves the nodes. A node that nothing reads gives all its outputs."""
    inside, final = set(map(id, nodes)), set(map(id, graph.outputs))
    results = []
    for node in [node for node in nodes if id(node) not in constants] or nodes:
        made = [tensor for tensor in node.outputs if tensor.name]
        leaving = [
            tensor
            for tensor in made
            if id(tensor) in final or any(id(r) not in inside for r in graph.readers(tensor))
        ]
        results += leaving if leaving or any(tensor.outputs for tensor in made) else made
    return results


def _named(model: Model, nodes: Sequence[Node], names: Iterable[str]) -> list[Tensor]:
    made = {tensor.name: tensor for node in nodes for tensor in node.outputs}
    try:
        return [made[name] for name in dict.fromkeys(names)]
    except KeyError as error:
        raise refusal(
            model,
            f"no chosen node makes {error.args[0]!r}. Give a {option('sources')} that leads to it.",
        ) from error


def _needed(results: list[Tensor], allowed: set[int], cut: set[int]) -> set[int]:
    """Of the `allowed` nodes, those that the results depend on. All three go by id."""

    def making(tensors: Iterable[Tensor]) -> list[Node]:
        makers = (tensor.producer for tensor in tensors if id(tensor) not in cut)
        return [node for node in makers if node is not None and id(node) in allowed]

    return set(map(id, reachable(making(results), lambda node: making(node_reads(node)))))


def _copied_graph(
    nodes: list[Node],
    fed: list[Tensor],
    results: list[Tensor],
    weights: list[Constant],
    cut: set[int],
) -> Graph:
    """Twins of the nodes and tensors, so that the source model is not touched."""
    constants = [weight.copy() for weight in weights]
    twins: dict[int, Tensor] = dict(zip(map(id, weights), constants, strict=True))
    twins.update((id(tensor), Variable(tensor.name)) for tensor in fed)

    def output(tensor: Tensor, node: Node) -> Tensor:
        if id(tensor) in cut:
            # Its node stays for another output, and must not define the new input again.
            return Variable(f"{tensor.name}.cut")
        # Inner types can be stale, so they come along only where nothing could infer them.
        keeps_type = plain_domain(node.domain) and declared_type(tensor) != UNKNOWN
        return twins.setdefault(id(tensor), tensor.copy() if keeps_type else Variable(tensor.name))

    outputs = [[output(tensor, node) for tensor in node.outputs] for node in nodes]
    copies = [
        node.copy([twins[id(t)] if t.name else Variable.empty() for t in node.inputs], made)
        for node, made in zip(nodes, outputs, strict=True)
    ]
    inputs, ends = ([twins[id(tensor)] for tensor in side] for side in (fed, results))
    return Graph(copies, inputs, ends, "part", constants)


def _header(model: Model, nodes: list[Node]) -> Skeleton:
    """A model with no graph yet: versions, metadata and the functions that the nodes call."""
    proto = ModelProto(
        ir_version=model.ir_version, producer_name="onnx-inspector", producer_version=VERSION
    )
    for domain, version in model.opsets.items():
        proto.opset_import.add(domain=domain, version=version)
    for key, value in model.metadata.items():
        proto.metadata_props.add(key=key, value=value)
    called = _called_functions(model, nodes)
    if not called:
        return Skeleton(proto, {})
    whole = skeleton_of(model)
    pairs = zip(model.functions, whole.proto.functions, strict=True)
    proto.functions.extend(stored for function, stored in pairs if id(function) in called)
    return Skeleton(proto, whole.blobs)


def _called_functions(model: Model, nodes: list[Node]) -> set[int]:
    def inside(node: Node) -> list[Node]:
        graphs = filter(None, (*node.subgraphs.values(), model.function(node)))
        return [inner for graph in graphs for inner in graph.nodes]

    reached = reachable(nodes if model.functions else (), inside)
    return set(map(id, filter(None, map(model.function, reached))))
