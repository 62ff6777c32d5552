"""Colours boxes by kind of operator, by a cost, or by the error that a comparison found."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from inspector.analysis.cost.results import Cost
from inspector.analysis.operands import converted_input, plain_op
from inspector.analysis.plumbing import Plumbing
from inspector.base.errors import UnknownNameError
from inspector.base.names import file_names
from inspector.base.text import share_text, short_bytes, short_count, small_share_text
from inspector.diff.results import Comparison, Culprit
from inspector.graph.model import Model
from inspector.graph.names import tensor_address
from inspector.graph.node import Node
from inspector.panels.drawing.folds import Unit
from inspector.panels.drawing.kinds import Kind, kind_of_all

# Each ramp is of one hue and darkens evenly, so it reads without colour vision.
_WARM = ("#FFFBEF", "#FEECB8", "#FDD280", "#FBAD52", "#F2823C")
_COOL = ("#F4F8FC", "#D6E6F4", "#B0D0EA", "#84B5DD")
_CULPRIT, _LESSER_CULPRIT, _UNKNOWN = "#F4784A", "#FDDCAE", "#D9D9D9"
CULPRIT_COLOURS = {_CULPRIT: "worst culprits", _LESSER_CULPRIT: "other culprits"}
# Side by side. A sign in each box says the same without colour.
MARK_COLOURS = {
    "changed": ("#EEDD88", "~ changed"),
    "fused": ("#CDB9F0", "» fused: fewer nodes in the same place"),
    "replaced": ("#99DDFF", "≠ replaced by other nodes"),
    "removed": ("#FFAABB", "− only in the reference"),
    "added": ("#9FDDB4", "+ only in the candidate"),
    "equal": ("#F2F2F2", "equal"),
    "mixed": ("#D3D9E3", "folded, with differences"),
}
_SHARES = (0.001, 0.01, 0.05, 0.2)
_ERRORS = (1e-5, 1e-2, 1e-1)
_CULPRITS_STRESSED = 3


@dataclass(frozen=True)
class Paint:
    fill: str
    line: str = ""
    stressed: bool = False
    remark: str = ""  # for the tooltip


@dataclass(frozen=True)
class Colouring:
    """One paint for each unit."""

    paints: list[Paint]
    meanings: dict[str, str]
    note: str = ""

    @property
    def legend(self) -> tuple[tuple[str, str], ...]:
        used = {paint.fill for paint in self.paints}
        return tuple((fill, meaning) for fill, meaning in self.meanings.items() if fill in used)


def by_kind(units: Sequence[Unit], plumbing: Plumbing) -> Colouring:
    paints = [Paint(kind_of_all(unit.nodes, plumbing).colour) for unit in units]
    return Colouring(paints, {each.colour: each.meaning for each in Kind})


_MEASURES: dict[str, tuple[str, str, Callable[[float], str]]] = {
    "macs": ("macs", "multiply-accumulates", lambda count: f"{short_count(count)} MACs"),
    "parameters": ("parameters", "parameters", lambda count: f"{short_count(count)} params"),
    "weight_bytes": ("weight_bytes", "bytes of weights", short_bytes),
    "activation_bytes": ("activation_bytes", "bytes of computed tensors", short_bytes),
    "time": ("seconds", "measured time", lambda seconds: f"{seconds * 1000:,.2f} ms"),
}


def by_cost(units: Sequence[Unit], cost: Cost, measure: str, plumbing: Plumbing) -> Colouring:
    field, words, written = _MEASURES[measure]
    figures = {node_id: getattr(each, field) for node_id, each in cost.by_node.items()}
    whole = sum(filter(None, figures.values())) or 1
    paints = []
    for nodes in _with_hidden_feeders(units, plumbing):
        own = [figures.get(node.id, 0) for node in nodes]
        amount, is_partial = sum(filter(None, own)), None in own and measure != "time"
        if not amount:
            paints.append(Paint(_UNKNOWN, "unknown") if is_partial else Paint(_WARM[0]))
            continue
        line = f"{'over ' if is_partial else ''}{written(amount)} · {share_text(amount / whole, 1)}"
        paints.append(Paint(_WARM[sum(amount / whole >= band for band in _SHARES)], line))
    meanings = _bands(_WARM, [small_share_text(share) for share in _SHARES]) | {_UNKNOWN: "unknown"}
    note = f"share of all {words}, every copy of a repeat counted"
    if cost.dims and measure not in ("parameters", "weight_bytes"):
        note += ", at " + ", ".join(f"{name}={size}" for name, size in cost.dims.items())
    return Colouring(paints, meanings, note)


def _with_hidden_feeders(units: Sequence[Unit], plumbing: Plumbing) -> Iterator[list[Node]]:
    """What hidden nodes cost, such as a weight's DequantizeLinear, goes to their first reader."""
    counted = {id(node) for unit in units for node in unit.nodes}
    for unit in units:
        nodes = list(unit.nodes)
        for node in nodes:
            for feeder in (tensor.producer for tensor in node.inputs):
                if feeder is not None and feeder in plumbing and id(feeder) not in counted:
                    counted.add(id(feeder))
                    nodes.append(feeder)
        yield nodes


class ComparisonMarks:
    """A comparison, seen from one of its two models. `beside` says that both are drawn."""

    def __init__(self, model: Model, comparison: Comparison, beside: bool = False) -> None:
        on_right = is_candidate(model, comparison)
        self._other = file_names(comparison.reference, comparison.candidate)[not on_right]
        pairs = comparison._pairs_by_address(on_right)
        self._errors = {address: pair.error for address, pair in pairs.items()}
        self._culprits = comparison.culprits
        # A fault outshines ordinary rounding, however little error it creates.
        worst = self._culprits[:_CULPRITS_STRESSED]
        # So does a culprit that recovers ten times as much as the next.
        if worst and (most := worst[0].recovered or 0) > 0:
            worst = tuple(c for c in worst if not c._is_meant or (c.recovered or 0) >= most / 10)
        self._stressed = sum(not culprit._is_meant for culprit in worst) or len(worst)
        self._ranks: dict[int, int] = {}
        self._heads: set[int] = set()
        self.worst_nodes: list[Node] = []
        for rank, culprit in enumerate(self._culprits):
            sides = culprit.reference_nodes, culprit.candidate_nodes
            if beside and not sides[on_right] and any(sides):
                continue
            nodes = _nodes_of(culprit, model, on_right)
            nodes.sort(key=partial(_distance_from_fault, _at_fault(comparison, culprit)))
            self._heads.update(map(id, nodes[:1]))
            for node in nodes:
                self._ranks.setdefault(id(node), rank)
                if rank < self._stressed:
                    self.worst_nodes.append(node)

    def colouring(self, units: Sequence[Unit]) -> Colouring:
        meanings = CULPRIT_COLOURS | _bands(_COOL, [f"{error:g}" for error in _ERRORS], "error ")
        note = f"against {self._other}" + ("" if self._culprits else ": no culprits")
        return Colouring(list(map(self._paint, units)), meanings | {_UNKNOWN: "not paired"}, note)

    def verdict(self, nodes: Sequence[Node]) -> Paint | None:
        """That of the worst culprit that any of them is in."""
        rank = min((self._ranks[id(n)] for n in nodes if id(n) in self._ranks), default=None)
        if rank is None:
            return None
        is_worst, culprit = rank < self._stressed, self._culprits[rank]
        fill = _CULPRIT if is_worst else _LESSER_CULPRIT
        if not any(id(node) in self._heads and self._ranks[id(node)] == rank for node in nodes):
            return Paint(fill, f"part of #{rank + 1}", remark=culprit.cause)
        return Paint(fill, _verdict(rank, culprit), is_worst, culprit.cause)

    def _paint(self, unit: Unit) -> Paint:
        if (paint := self.verdict(unit.nodes)) is not None:
            return paint
        results = (
            tensor_address(tensor) for node in reversed(unit.nodes) for tensor in node.outputs
        )
        error = next((self._errors[name] for name in results if name in self._errors), None)
        if error is None:
            return Paint(_UNKNOWN)
        band = sum(error >= limit or math.isnan(error) for limit in _ERRORS)
        return Paint(_COOL[band], f"error {error:.2g}" if band else "")


def is_candidate(model: Model, comparison: Comparison) -> bool:
    return model is not comparison._reference_model and (
        model is comparison._candidate_model
        or comparison.reference != model.name == comparison.candidate
    )


def _nodes_of(culprit: Culprit, model: Model, on_right: bool) -> list[Node]:
    """A region with no nodes on this side, such as an added quantiser, is shown at its tensor:
    on the node that makes it, or for an input of the model on those that read it.
    """
    names = culprit.candidate_nodes if on_right else culprit.reference_nodes
    # Under two settings, names are those of onnxruntime's own rewrite of the graph.
    with suppress(UnknownNameError):
        end = culprit.candidate if on_right else culprit.reference
        if names:
            return [model.node(name) for name in names]
        tensor = model.tensor(end)
        return list(tensor.inputs or tensor.consumers)
    return []


def _at_fault(comparison: Comparison, culprit: Culprit) -> Node | None:
    model = comparison._candidate_model if culprit.in_candidate else comparison._reference_model
    with suppress(UnknownNameError):
        if model is not None and culprit.node:
            return model.node(culprit.node)
    return None


def _distance_from_fault(fault: Node | None, node: Node) -> tuple[bool, bool, bool]:
    """In the other model, a node with its operator stands for it, or else one that does work."""
    is_alike = fault is not None and plain_op(node.op) == plain_op(fault.op)
    return node is not fault, not is_alike, converted_input(node) is not None


def _verdict(rank: int, culprit: Culprit) -> str:
    recovered = "" if culprit.recovered is None else f" · recovers {share_text(culprit.recovered)}"
    return f"#{rank + 1} creates {culprit.created:.2g}{recovered}"


def _bands(ramp: Sequence[str], limits: Sequence[str], prefix: str = "") -> dict[str, str]:
    meanings = [f"{prefix}under {limits[0]}", *(f"{prefix}from {limit}" for limit in limits)]
    return dict(zip(ramp, meanings, strict=True))
