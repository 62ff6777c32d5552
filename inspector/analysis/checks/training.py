"""Layers that were exported in training mode."""

from collections.abc import Iterator

from inspector.analysis.checks.results import Problem, warning
from inspector.base.text import plural
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.operators import plain_domain
from inspector.graph.tensor import Tensor
from inspector.graph.weights import constant_of, element_count, read_values, weight_problem

_EFFECTS = {
    "Dropout": "it zeroes values at random, unless the runtime's optimiser removes it",
    "BatchNormalization": "each result depends on the rest of the batch",
}


def training_problems(model: Model) -> Iterator[Problem]:
    """One for each operator, since one forgotten call leaves every layer so."""
    nodes = [node for graph in model.graphs() for node in graph.nodes if is_training(node)]
    for op, effect in _EFFECTS.items():
        if found := [node for node in nodes if node.op == op]:
            others = f" (and {plural(len(found) - 1, 'more node')})" if found[1:] else ""
            message = f"{op} is in training mode{others}: {effect}. Call eval() and export again."
            yield warning("training-mode", found[0], message)


def is_training(node: Node) -> bool:
    """Not where the mode is an input of the model: the caller chooses it."""
    if plain_domain(node.domain) or node.op not in _EFFECTS:
        return False
    if node.op == "BatchNormalization":
        # Before opset 14, asking for the statistics was what set the mode.
        return bool(node.attrs.get("training_mode")) or any(t.name for t in node.outputs[1:])
    return len(node.inputs) > 2 and bool(_scalar(node.inputs[2])) and _scalar(node.inputs[1]) != 0


def _scalar(tensor: Tensor) -> object:
    constant = constant_of(tensor)
    if constant is None or weight_problem(constant) or element_count(constant) != 1:
        return None
    return read_values(constant).item()
