"""Taking a node out of the data's path."""

from inspector.analysis.dependence import constant_nodes
from inspector.edit.result import EditResult, refusal
from inspector.edit.soundness import verified
from inspector.graph.loader import ModelLike, load
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.tensor import Constant, Tensor

# The first in which Identity takes sequences and optionals.
_IDENTITY_OPSET = 16


def bypass_node(model: ModelLike, node: str) -> EditResult:
    """Remove a node, and give its readers its first input that is not a constant instead."""
    source = load(model)
    edited = source.copy()
    target = edited.node(node)
    graph, label = target.graph, target.label
    assert graph is not None
    ends = {id(tensor) for scope in edited.graphs() for tensor in scope.outputs}
    given, made = _way_through(edited, target, ends)
    change = f"Bypassed the {target.op} node {label!r}: "
    target.inputs = target.outputs = []
    position = next(index for index, other in enumerate(graph.nodes) if other is target)
    del graph.nodes[position]
    if id(made) not in ends:
        _reroute(made, given)
        change += f"its readers now read {given.name!r}."
    elif given.producer is not None and given.graph is graph and id(given) not in ends:
        # Callers know an output by its name, so the input is the one that goes.
        producer = given.producer
        producer.outputs = [made if tensor is given else tensor for tensor in producer.outputs]
        _reroute(given, made)
        change += f"{given.name!r} is now the output {made.name!r}."
    else:
        # A model of ai.onnx.ml operators alone may not import the standard ones.
        edited.opsets.setdefault("", _IDENTITY_OPSET)
        graph.nodes.insert(position, Node("Identity", target.name, None, [given], [made]))
        change += f"an Identity passes {given.name!r} to the output {made.name!r}."
    return verified(source, edited, change, f"bypass {label!r}")


def _way_through(model: Model, node: Node, ends: set[int]) -> tuple[Tensor, Tensor]:
    inputs = [tensor for tensor in node.inputs if tensor.name]
    outputs = [tensor for tensor in node.outputs if tensor.name]
    used = [tensor for tensor in outputs if tensor.outputs or id(tensor) in ends]
    if node.subgraphs or not inputs or not outputs:
        raise refusal(
            model, f"no value passes through the {node.op} node {node.label!r}. Choose another."
        )
    if any(tensor is not outputs[0] for tensor in used):
        raise refusal(
            model,
            f"{node.label!r} also makes {used[-1].name!r}, which is in use and has no stand-in. "
            "Remove its readers first.",
        )
    constants = constant_nodes(other for graph in model.graphs() for other in graph.sorted_nodes())
    varying = (t for t in inputs if not (isinstance(t, Constant) or id(t.producer) in constants))
    return next(varying, inputs[0]), outputs[0]


def _reroute(old: Tensor, new: Tensor) -> None:
    for reader in old.consumers:
        reader.inputs = [new if tensor is old else tensor for tensor in reader.inputs]
