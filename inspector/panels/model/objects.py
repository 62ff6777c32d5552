"""The panels by which the objects of a graph show themselves in a notebook."""

from itertools import islice

from inspector.analysis.shapes import Shapes, infer_shapes
from inspector.analysis.shapes.table import AS_DECLARED
from inspector.analysis.statistics import weight_stats
from inspector.analysis.summary import summarize
from inspector.base.text import plural
from inspector.graph.graph import Graph
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor
from inspector.graph.weights import constant_of, weight_problem
from inspector.panels.figures import and_more
from inspector.panels.model.detail import node_panel, tensor_panel
from inspector.panels.model.summary import summary_panel
from inspector.panels.parts import Column, Fields, Line, Panel, Span, Table

_LISTED_NODES = 12
# A repr must be quick, so a larger model shows the shapes that it declares.
_MOST_INFERRED_NODES = 10_000


def model_card(model: Model) -> Panel:
    return summary_panel(summarize(model))


def graph_card(graph: Graph) -> Panel:
    facts = (
        ("inputs", _names(graph.inputs)),
        ("outputs", _names(graph.outputs)),
        ("weights", f"{len(graph.initializers):,}"),
    )
    rows = tuple(
        (Span(node.id, "muted"), Span(node.op, "op"), Span(node.name, "name"))
        for node in islice(graph.nodes, _LISTED_NODES)
    )
    more = and_more(len(graph.nodes) - len(rows))
    return Panel(
        (Span(graph.name, "name"), Span(f"  {plural(len(graph.nodes), 'node')}", "muted")),
        (Fields(facts), Table((Column(), Column(), Column(shrinks=True)), rows), *more),
    )


def node_card(node: Node) -> Panel:
    model = _model_of(node.graph)
    return _bare(node) if model is None else node_panel(model, node, _shapes(model))


def tensor_card(tensor: Tensor) -> Panel:
    model = _model_of(tensor.graph)
    if model is None:
        return _bare(tensor)
    constant = constant_of(tensor)
    stats = None if constant is None or weight_problem(constant) else weight_stats(constant)
    return tensor_panel(model, tensor, _shapes(model), stats)


def _names(tensors: list[Tensor]) -> Span:
    rest = ", …" if len(tensors) > _LISTED_NODES else ""
    return Span(", ".join(tensor.name for tensor in tensors[:_LISTED_NODES]) + rest, "name")


def _model_of(graph: Graph | None) -> Model | None:
    return None if graph is None else graph._root()._model


def _shapes(model: Model) -> Shapes:
    small = len(model.graph.nodes) <= _MOST_INFERRED_NODES
    return infer_shapes(model) if small else AS_DECLARED


def _bare(item: Node | Tensor) -> Panel:
    """For what a script has made, and not yet put in a model."""
    return Panel("", tuple(map(Line, str(item).splitlines())))
