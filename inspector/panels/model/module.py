"""The card of a module, or of a run of modules that are alike."""

from collections import Counter
from collections.abc import Sequence

from inspector.analysis.hierarchy import ModuleTree
from inspector.analysis.modules import Module, Repeat, modules_in
from inspector.analysis.shapes import Shapes
from inspector.base.text import share_text, short_count
from inspector.graph.links import unique
from inspector.graph.node import node_reads
from inspector.graph.tensor import Constant, Tensor
from inspector.graph.weights import element_count
from inspector.panels.figures import and_more, figure_words
from inspector.panels.model.detail import tensor_link
from inspector.panels.model.summary import operator_line
from inspector.panels.parts import Column, Fields, Heading, Panel, Part, Span, Table, Words

_LISTED = 8


def module_panel(tree: ModuleTree, branch: Module | Repeat, shapes: Shapes) -> Panel:
    modules = modules_in(branch)
    nodes = [node for module in modules for node in module.all_nodes()]
    working = [node for node in nodes if node not in tree.constants]
    inside = set(map(id, nodes))
    reads = unique(tensor for node in working for tensor in node_reads(node))
    inputs = [t for t in reads if id(t.producer) not in inside and _carries_data(tree, t)]
    outputs = [t for node in working for t in node.outputs if _leaves(t, inside)]
    weights = unique(weight for node in working for weight in tree.constants.weights(node))
    weights.sort(key=element_count, reverse=True)

    parts: list[Part] = [Fields(tuple(_facts(tree, branch, len(nodes) - len(working))))]
    for title, tensors in (("Inputs", inputs), ("Outputs", outputs), ("Weights", weights)):
        parts += _tensor_table(title, tensors, shapes)
    if working:
        parts += [Heading("Operators"), operator_line(Counter(n.op for n in working).most_common())]
    first = modules[0].path
    title = first.rpartition("/")[0] + "/" + branch.name if isinstance(branch, Repeat) else first
    return Panel(Span(title, "name"), tuple(parts))


def _facts(tree: ModuleTree, branch: Module | Repeat, plumbing: int) -> list[tuple[str, Words]]:
    share = f"  {share_text(branch.parameters / (tree.root.parameters or 1), 1)} of the model"
    aside = f"  {plumbing:,} for constants and shapes" if plumbing else ""
    rows: list[tuple[str, Words]] = [
        ("parameters", figure_words(f"{branch.parameters:,}", share)),
        ("nodes", figure_words(f"{branch.node_count:,}", aside)),
    ]
    module = modules_in(branch)[0]
    if isinstance(branch, Repeat):
        each = f"  of {short_count(module.parameters)} parameters each"
        rows.insert(0, ("copies", figure_words(f"{len(branch.members):,}", each)))
    if module.kind:
        rows.append(("kind", module.kind))
    if module.inferred:
        rows.append(("found by", Span("its structure: the file does not name it", "muted")))
    return rows


def _carries_data(tree: ModuleTree, tensor: Tensor) -> bool:
    producer = tensor.producer
    return not isinstance(tensor, Constant) and (producer is None or producer not in tree.constants)


def _leaves(tensor: Tensor, inside: set[int]) -> bool:
    is_output = tensor.graph is not None and any(tensor is t for t in tensor.graph.outputs)
    return is_output or any(id(reader) not in inside for reader in tensor.consumers)


def _tensor_table(title: str, tensors: Sequence[Tensor], shapes: Shapes) -> list[Part]:
    rows = tuple((tensor_link(t), Span(str(shapes.of(t)), "type")) for t in tensors[:_LISTED])
    table = Table((Column(shrinks=True), Column(drops=True)), rows)
    return [Heading(title), table, *and_more(len(tensors) - _LISTED)] if tensors else []
