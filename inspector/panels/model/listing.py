"""A model as text, a line for each node."""

from collections.abc import Iterator
from functools import lru_cache

from onnx import ValueInfoProto

from inspector.analysis.shapes import Shapes
from inspector.graph.graph import Graph
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor
from inspector.graph.value_type import UNKNOWN, ValueType
from inspector.helpers.pretty import pretty_onnx
from inspector.panels.model.attributes import attributes_text
from inspector.panels.parts import Line, Span

_COMMA = Span(", ", "muted")


def listing_lines(model: Model, shapes: Shapes) -> Iterator[Line]:
    yield from _graph_lines(model.graph, shapes, 0)
    for function in model.functions:
        yield Line()
        yield Line((Span("function ", "muted"), Span(f"{function.domain}.{function.name}", "op")))
        yield from _graph_lines(function, shapes, 2)


def _graph_lines(graph: Graph, shapes: Shapes, indent: int) -> Iterator[Line]:
    width = max(len("output"), len(graph.nodes[-1].id) if graph.nodes else 0)
    for role, tensors in (("input", graph.inputs), ("weight", graph.initializers)):
        for tensor in tensors:
            yield Line((_margin(role, width), *_value(tensor, shapes)), indent)
    for node in graph.nodes:
        yield Line((_margin(node.id, width), *_node(node, shapes)), indent)
        for name, body in node.subgraphs.items():
            yield Line(Span(f"{name}:", "muted"), indent + 2)
            yield from _graph_lines(body, shapes, indent + 4)
    for tensor in graph.outputs:
        yield Line((_margin("output", width), *_value(tensor, shapes)), indent)


def _margin(text: str, width: int) -> Span:
    return Span(text.ljust(width + 2), "muted")


def _node(node: Node, shapes: Shapes) -> list[Span]:
    words = [span for tensor in node.outputs for span in (_COMMA, *_value(tensor, shapes))][1:]
    words += [Span(" = "), Span(f"{node.domain}.{node.op}" if node.domain else node.op, "op")]
    if attributes := attributes_text(node):
        words.append(Span(f"<{attributes}>", "number"))
    words.append(Span(f"({', '.join(tensor.name or '_' for tensor in node.inputs)})"))
    if node.name:
        words.append(Span(f"  # {node.name}", "muted"))
    return words


def _value(tensor: Tensor, shapes: Shapes) -> tuple[Span, ...]:
    if tensor.is_empty():
        return (Span("_"),)
    return Span(_type_text(shapes.of(tensor)), "type"), Span(tensor.name, "name")


@lru_cache(maxsize=1024)
def _type_text(known: ValueType) -> str:
    if known == UNKNOWN:
        return "? "
    return pretty_onnx(ValueInfoProto(name="_", type=known.to_proto())).removesuffix("_")
