"""Edits that change no result: dropping what is dead, and sorting."""

from onnx import ModelProto

from inspector.analysis.selection import upstream
from inspector.base.terms import command
from inspector.base.text import listed, plural, short_bytes
from inspector.edit.result import EditResult, refusal
from inspector.graph.loader import ModelLike, load
from inspector.graph.model import Model
from inspector.graph.node import Node, node_reads
from inspector.graph.protos import all_graphs, all_nodes
from inspector.graph.storage.skeleton import model_from_skeleton, skeleton_of
from inspector.graph.tensor import Constant
from inspector.graph.weights import byte_count

_NAMES_SHOWN = 5


def remove_dead_nodes(model: ModelLike) -> EditResult:
    """Drop the nodes and weights that no output depends on, in every graph. Inputs stay."""
    source = load(model)
    edited = model_from_skeleton(skeleton_of(source), like=source)
    labels = {id(node): node.label for graph in edited.graphs() for node in graph.nodes}
    nodes, weights = _prune(edited)
    changes = []
    if nodes:
        shown = listed([repr(labels[id(node)]) for node in nodes], _NAMES_SHOWN)
        changes.append(f"Removed {plural(len(nodes), 'dead node')}: {shown}.")
    if weights:
        size = short_bytes(sum(map(byte_count, weights)))
        shown = listed([repr(weight.name) for weight in weights], _NAMES_SHOWN)
        changes.append(f"Removed {plural(len(weights), 'unused weight')} ({size}): {shown}.")
    # The copy forgets the links of the removed nodes.
    return EditResult(edited.copy(), tuple(changes))


def sort_nodes(model: ModelLike) -> EditResult:
    """Put every node after those that it reads from, and otherwise keep the order."""
    source = load(model)
    moved = 0
    for graph in source.graphs():
        ordered = graph.sorted_nodes()
        if stuck := _first_before_its_producer(ordered):
            raise refusal(
                source,
                f"{stuck.label!r} is in or behind a cycle, so no order fits. "
                f"{command('check')} names the cycle.",
            )
        moved += sum(new is not old for new, old in zip(ordered, graph.nodes, strict=True))
    changes = (f"Sorted the nodes: {moved:,} changed place.",) if moved else ()
    return EditResult(model_from_skeleton(skeleton_of(source, sort=True), like=source), changes)


def tidied(model: Model) -> Model:
    """Sorted and without dead nodes, in one copy, whose tensors still list their dead readers."""
    edited = model_from_skeleton(skeleton_of(model, sort=True), like=model)
    _prune(edited)
    return edited


def _prune(model: Model) -> tuple[list[Node], list[Constant]]:
    """Gives the nodes and weights that it took out."""
    pinned = _named_elsewhere(model._skeleton.proto)
    dead: list[Node] = []
    unread: list[Constant] = []
    # Bodies first: what only their dead nodes read is dead too.
    for graph in reversed(list(model.graphs())):
        roots = [*graph.outputs, *(tensor for tensor in graph.tensors() if tensor.name in pinned)]
        live = {id(node) for node in upstream(root for root in roots if root.graph is graph)}
        dead[:0] = [node for node in graph.nodes if id(node) not in live]
        graph.nodes = [node for node in graph.nodes if id(node) in live]
        read = {id(t) for node in graph.nodes for t in node_reads(node)} | set(map(id, roots))
        unread[:0] = [weight for weight in graph.initializers if id(weight) not in read]
        graph.initializers = [weight for weight in graph.initializers if id(weight) in read]
    return dead, unread


def _named_elsewhere(proto: ModelProto) -> set[str]:
    """Tensors that training graphs and quantisation annotations need, though no output does."""
    names: set[str] = set()
    for training in proto.training_info:
        names.update(name for node in all_nodes(training.algorithm) for name in node.input)
        names.update(b.key for b in (*training.initialization_binding, *training.update_binding))
    for graph in all_graphs(proto):
        for annotation in graph.quantization_annotation:
            names.update(entry.value for entry in annotation.quant_parameter_tensor_names)
    return names


def _first_before_its_producer(nodes: list[Node]) -> Node | None:
    waiting = set(map(id, nodes))
    for node in nodes:
        if any(id(tensor.producer) in waiting for tensor in node_reads(node)):
            return node
        waiting.remove(id(node))
    return None
