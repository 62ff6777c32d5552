"""The card of one node or one tensor."""

from collections.abc import Mapping, Sequence

from inspector.analysis.ensembles import Ensemble, ensemble_of
from inspector.analysis.quantisation import Packing, packing_of
from inspector.analysis.shapes import Shapes
from inspector.analysis.slots import slot_names
from inspector.analysis.source_lines import Source, noted_module, source_of
from inspector.analysis.statistics import Stats
from inspector.base.text import plural, short_bytes
from inspector.graph.graph import Graph
from inspector.graph.links import position_of
from inspector.graph.model import Model
from inspector.graph.names import tensor_address
from inspector.graph.node import Node
from inspector.graph.operators import plain_domain
from inspector.graph.tensor import Constant, Tensor
from inspector.graph.value_type import shape_text
from inspector.graph.weights import (
    byte_count,
    constant_of,
    element_count,
    is_sparse,
    weight_problem,
)
from inspector.panels.figures import and_more, figure_words
from inspector.panels.model.attributes import attribute_text, literal_text
from inspector.panels.parts import (
    Action,
    Column,
    Fields,
    Heading,
    Notice,
    Panel,
    Part,
    Span,
    Table,
    Words,
)

# Past this, a card says how many more there are. A search lists them all.
_LISTED = 40
_TEXT_LENGTH = 300
# The exporter's own notes are long and internal. The card shows their module and line.
_EXPORTER_NOTES = ("pkg.torch.", "pkg.onnxscript.", "namespace")


def node_panel(
    model: Model, node: Node, shapes: Shapes, stats: Mapping[str, Stats | None] | None = None
) -> Panel:
    """`stats` are by tensor name: of the node's weights, and of what a run computed."""
    parts: list[Part] = [Fields(tuple(_node_facts(model, node)))]
    if ensemble := ensemble_of(node):
        parts += [Heading("Trees"), _ensemble_fields(ensemble)]
    if node.attrs:
        rows = tuple((name, _attribute(name, value)) for name, value in node.attrs.items())
        parts += [Heading("Attributes"), Fields(rows)]
    inputs, outputs = slot_names(model, node)
    captured = node.captured
    for title, slots, tensors in (
        ("Inputs", inputs, node.inputs),
        ("Read by its bodies", [""] * len(captured), captured),
        ("Outputs", outputs, node.outputs),
    ):
        if tensors:
            parts += [Heading(title), *_tensor_lines(slots, tensors, shapes, stats or {})]
    return Panel((Span(node.op, "op"), "  ", Span(node.label, "name")), tuple(parts))


def tensor_panel(model: Model, tensor: Tensor, shapes: Shapes, stats: Stats | None = None) -> Panel:
    constant = constant_of(tensor)
    parts: list[Part] = [Fields(tuple(_tensor_facts(model, tensor, shapes)))]
    if constant is not None and (problem := weight_problem(constant)):
        parts.append(Notice(problem))
    if stats is not None:
        heading = Heading("Statistics of its bytes" if packing_of(tensor) else "Statistics")
        parts += [heading, _stats_fields(stats)]
    for title, nodes in (("Made by", tensor.inputs), ("Read by", tensor.consumers)):
        if nodes:
            rows = tuple((Span(node.op, "op"), node_link(node)) for node in nodes[:_LISTED])
            parts += [Heading(title), Table((Column(), Column(shrinks=True)), rows)]
            parts += and_more(len(nodes) - _LISTED)
    return Panel(Span(tensor.name, "name"), tuple(parts))


def node_link(node: Node) -> Span:
    return Span(node.label, "name", Action("select", node.id))


def tensor_link(tensor: Tensor) -> Span:
    return Span(tensor.name, "name", Action("select", tensor_address(tensor)))


def source_rows(source: Source) -> list[tuple[str, Words]]:
    place = source.path, Span(("  " if source.place else "") + source.op, "muted")
    return [("source", place), *([("", _excerpt(source.code))] if source.code else [])]


def _stats_fields(stats: Stats) -> Fields:
    rows: list[tuple[str, Words]] = []
    if stats.min is not None:
        rows.append(("range", Span(f"{_number(stats.min)} to {_number(stats.max)}", "number")))
        rows.append(("mean", Span(_number(stats.mean), "number")))
        rows.append(("std", Span(_number(stats.std), "number")))
    rows.append(("zeros", Span(f"{stats.zeros:,}", "number")))
    odd = (("NaN", stats.nan), ("infinite", stats.inf))
    return Fields((*rows, *((label, Span(f"{n:,}", "error")) for label, n in odd if n)))


def stats_words(stats: Stats) -> tuple[Span, ...]:
    """The same on one line."""
    words = []
    if stats.min is not None:
        spread = f"  mean {_number(stats.mean, 3)}  std {_number(stats.std, 3)}"
        words.append(Span(f"{_number(stats.min, 3)} to {_number(stats.max, 3)}", "number"))
        words.append(Span(spread, "muted"))
    odd = (("NaN", stats.nan), ("infinite", stats.inf))
    return (*words, *(Span(f"  {n:,} {label}", "error") for label, n in odd if n))


def _number(value: float | None, digits: int = 6) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:.{digits}g}"


def _node_facts(model: Model, node: Node) -> list[tuple[str, Words]]:
    domain = plain_domain(node.domain)
    version = f", opset {model.opsets[domain]}" if domain in model.opsets else ""
    rows: list[tuple[str, Words]] = [
        ("node", (node.id, Span(f"  {domain or 'ai.onnx'}{version}", "muted")))
    ]
    if node.name and node.name != node.label:
        rows.append(("name", (node.name, Span("  not unique", "warning"))))
    if module := noted_module(node):
        rows.append(("module", module))
    if source := source_of(node):
        rows += source_rows(source)
    if node.graph is not None and node.graph.parent is not None:
        rows.append(("inside", node_link(node.graph.parent)))
    if function := model.function(node):
        rows.append(
            ("calls", _graph_link(function, f"function of {plural(len(function.nodes), 'node')}"))
        )
    notes = {"about": node.doc_string} | node.metadata
    return rows + [
        (key, _excerpt(text))
        for key, text in notes.items()
        if text and not key.startswith(_EXPORTER_NOTES)
    ]


def _ensemble_fields(ensemble: Ensemble) -> Fields:
    most = ", ".join(f"{feature} ({count:,})" for feature, count in ensemble.splits.most_common(5))
    rows = (
        ("trees", ensemble.trees, ""),
        ("depth", ensemble.depth, "  splits at most, from a root to a leaf"),
        ("leaves", ensemble.leaves, ""),
        ("features", len(ensemble.splits), most and f"  in use. With the most splits: {most}"),
    )
    return Fields(tuple((k, figure_words(f"{n:,}", text)) for k, n, text in rows))


def _excerpt(text: str) -> Span:
    line = " ".join(text[:_TEXT_LENGTH].split())
    return Span(line + ("…" if len(text) > _TEXT_LENGTH else ""), "muted")


def _graph_link(graph: Graph, text: str) -> Span:
    return Span(text, "name", Action("select", graph.nodes[0].id) if graph.nodes else None)


def _attribute(name: str, value: object) -> Words:
    text = attribute_text(name, value)
    return _graph_link(value, text) if isinstance(value, Graph) else Span(text, "number")


def _tensor_lines(
    slots: Sequence[str],
    tensors: Sequence[Tensor],
    shapes: Shapes,
    stats: Mapping[str, Stats | None],
) -> list[Part]:
    """The type has a line of its own, so that neither it nor the name is cut in a narrow card."""
    rows: list[tuple[str, Words]] = []
    for slot, tensor in zip(slots, tensors[:_LISTED], strict=False):
        if tensor.is_empty():
            rows.append((slot, Span("omitted", "muted")))
            continue
        constant = constant_of(tensor)
        literal = None if constant is None else literal_text(constant)
        rows.append((slot, tensor_link(tensor)))
        rows.append(("", (Span(str(shapes.of(tensor)), "type"), *_aside(tensor, literal, shapes))))
        if packing := packing_of(tensor):
            rows.append(("", (Span("packs ", "muted"), _packed_type(packing))))
        elif literal is None and (figures := stats.get(tensor.name)):
            rows.append(("", stats_words(figures)))
    return [Fields(tuple(rows)), *and_more(len(tensors) - _LISTED)]


def _packed_type(packing: Packing) -> Span:
    return Span(packing.dtype + shape_text(packing.shape), "type")


def _aside(tensor: Tensor, literal: str | None, shapes: Shapes) -> list[Span]:
    if literal is not None:
        return [Span(" = ", "muted"), Span(literal, "number")]
    if isinstance(tensor, Constant):
        if weight_problem(tensor):
            return [Span("  weight, cannot be read", "warning")]
        return [Span(f"  weight, {short_bytes(byte_count(tensor))}", "muted")]
    seen = shapes.observed(tensor)
    if seen is not None and seen != shapes.of(tensor).shape:
        return [Span(f"  {shape_text(seen)} in this run", "muted")]
    return []


def _tensor_facts(model: Model, tensor: Tensor, shapes: Shapes) -> list[tuple[str, Words]]:
    rows: list[tuple[str, Words]] = [
        ("type", Span(str(shapes.of(tensor)), "type")),
        ("known by", Span(shapes.source(tensor), "muted")),
        ("role", _role(model, tensor)),
    ]
    if (seen := shapes.observed(tensor)) is not None:
        rows.append(("this run", Span(shape_text(seen), "type")))
    if (constant := constant_of(tensor)) is not None:
        elements = plural(element_count(constant), "element")
        rows.append(("size", f"{elements}, {short_bytes(byte_count(constant))}"))
        if packing := packing_of(tensor):
            rows.append(("packs", _packed_type(packing)))
        if literal := literal_text(constant):
            rows.append(("value", Span(literal, "number")))
    return rows


def _role(model: Model, tensor: Tensor) -> Words:
    graph = tensor.graph
    if graph is None:
        return Span("nothing defines it", "error")
    owner = "model" if graph is model.graph else "function" if graph.parent is None else "body"
    if isinstance(tensor, Constant):
        role = "sparse weight" if is_sparse(tensor) else "weight"
    elif tensor.producer is None:
        role = f"input of the {owner}"
    else:
        role = "computed" if constant_of(tensor) is None else "constant"
    is_output = position_of(tensor, graph.outputs) is not None
    return f"{role}, output of the {owner}" if is_output else role
