"""The columns and the rows of the lists that the front ends browse."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

from inspector.analysis.hierarchy import ModuleTree
from inspector.analysis.modules import Module, Repeat
from inspector.analysis.shapes import Shapes
from inspector.base.text import plural, share_text, short_count
from inspector.diff.results import Change, Culprit, Pair, SampleResult
from inspector.graph.node import Node
from inspector.graph.tensor import Constant, Tensor
from inspector.graph.weights import element_count
from inspector.panels.figures import mark, measure_text, measure_title
from inspector.panels.parts import Action, Bar, Span, Words

Cell: TypeAlias = Words | Bar
Row: TypeAlias = tuple[Cell, ...]

# An error bar is empty at rounding in float32, and full where nothing is left of the values.
_ERROR_DECADES = 7


@dataclass(frozen=True)
class RowColumn:
    """Widths are fixed, because a list never sees all its rows. The column of names has none."""

    title: str = ""
    width: int = 0
    align: Literal["left", "right"] = "left"
    # Left out where space is short.
    optional: bool = False


_NAME = RowColumn()
_FIGURE = RowColumn(width=7, align="right")
_BAR = RowColumn(width=8, optional=True)
KIND_COLUMN = RowColumn(width=12)
ITEM_COLUMNS = (KIND_COLUMN, _NAME, RowColumn(width=34, optional=True))
WEIGHT_COLUMNS = (_FIGURE, _NAME, RowColumn(width=22, optional=True), _BAR)
TREE_COLUMNS = (_NAME, RowColumn(width=8, align="right"), _BAR)
PAIR_COLUMNS = (
    RowColumn("reference"),
    RowColumn("error", 8, "right"),
    RowColumn("created", 8, "right"),
    _BAR,
)
RECOVERED_COLUMN = RowColumn("recovered", 9, "right")
CULPRIT_COLUMNS = (
    RowColumn(width=3, align="right"),
    RowColumn("region"),
    RowColumn("created", 8, "right"),
    RECOVERED_COLUMN,
    _BAR,
)
SAMPLE_COLUMNS = (
    RowColumn(width=1),
    RowColumn("sample"),
    RowColumn("measure", 14, "right"),
    RowColumn("error", 8, "right"),
)
# A list has room for one figure: the first of these that a sample has.
_TELLING = ("wer", "boxes", "kl", "top1", "cosine")
CHANGE_COLUMNS = (KIND_COLUMN, _NAME)


def unspelt_module(tree: ModuleTree, node: Node) -> str:
    """The path of its module, unless its name is a path already."""
    module = tree.module_of(node)
    return "" if module.parent is None or "/" in node.name else module.path


def item_row(item: Node | Tensor, shapes: Shapes, module: str = "") -> Row:
    if isinstance(item, Node):
        result = next((str(shapes.of(tensor)) for tensor in item.outputs if tensor.name), "")
        name = Span(f"{module} ".lstrip(), "muted"), Span(item.label, "name")
        return Span(item.op, "op"), name, Span(result, "type")
    kind = "weight" if isinstance(item, Constant) else "tensor" if item.producer else "input"
    return Span(kind, "muted"), Span(item.name, "name"), Span(str(shapes.of(item)), "type")


def weight_row(weight: Constant, shapes: Shapes, largest: int) -> Row:
    count = element_count(weight)
    name: Words = Span(weight.name, "name")
    # Exporters name many weights by a number. The reader says what such a weight is for.
    if weight.name.startswith("onnx::") and weight.outputs:
        name = (Span(weight.name, "name"), Span(f" of {weight.outputs[0].label}", "muted"))
    figure, bar = Span(short_count(count), "number"), Bar(count / (largest or 1))
    return figure, name, Span(str(shapes.of(weight)), "type"), bar


def branch_words(branch: Module | Repeat, depth: int, is_open: bool, row: int) -> Words:
    mark = "  " * depth, Span("▾ " if is_open else "▸ ", "muted", Action("triangle", str(row)))
    if isinstance(branch, Repeat):
        return *mark, Span(branch.name, "warning")
    name = branch.name.rpartition("/")[2] if branch.parent is None else branch.name
    return *mark, Span(name, "strong"), Span(f" {branch.kind}".rstrip(), "muted")


def leaf_words(node: Node, depth: int) -> Words:
    """The tree above it spells the start of its name, which often ends in the operator."""
    name = node.label if node.label == node.id else node.label.rpartition("/")[2]
    rest = name.removeprefix(node.op) if name.startswith(node.op) else f" {name}"
    return "  " * (depth + 1), Span(node.op, "op"), Span(rest, "muted")


def pair_row(pair: Pair) -> Row:
    name = Span(pair.reference, "name")
    return name, _error(pair.error), _error(pair.created), _error_bar(pair.error)


def culprit_row(culprit: Culprit, rank: int, name: str) -> Row:
    others = len(culprit.reference_nodes) - 1
    more = Span(f" +{plural(others, 'node')}" if others > 0 else "", "muted")
    region = Span(name, "name" if culprit._is_meant else "error"), more
    recovered, bar = Span("–", "muted"), _error_bar(culprit.created)
    if culprit.recovered is not None:
        recovered = Span(share_text(culprit.recovered), "number")
        bar = Bar(culprit.recovered, "warning")
    return Span(str(rank), "muted"), region, _error(culprit.created), recovered, bar


def sample_row(result: SampleResult) -> Row:
    name = next((name for name in _TELLING if name in result.measures), None)
    figure: Words = ""
    if name is not None:
        text = measure_text(name, result.measures[name])
        figure = Span(f"{measure_title(name)} ", "muted"), Span(text, "number")
    return mark(result.match), Span(result.sample, "name"), figure, _error(result.error)


def failed_row(columns: tuple[RowColumn, ...], reason: str) -> Row:
    return tuple("" if column.width else Span(reason, "error") for column in columns)


def change_row(change: Change) -> Row:
    return Span(change.kind, "op"), Span(change.reference or change.candidate or "", "name")


def _error(error: float | None) -> Span:
    if error is None:
        return Span("–", "muted")
    return Span(f"{error:.2g}", "muted" if error == 0 else "number")


def _error_bar(error: float) -> Bar:
    if not math.isfinite(error):
        return Bar(1, "error")
    return Bar(1 + math.log10(error) / _ERROR_DECADES if error else 0)
