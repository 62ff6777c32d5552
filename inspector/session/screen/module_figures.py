"""The figure beside each row of the module tree."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from inspector.analysis.cost.results import Cost
from inspector.analysis.modules import modules_in
from inspector.base.text import short_bytes, short_count
from inspector.graph.node import Node
from inspector.session.entries import Branch


class ModuleFigure(NamedTuple):
    title: str
    # The field of a node's figures in a Cost.
    field: str
    text: Callable[[float], str]


# The keys are those of `draw`'s colour_by.
MEASURES = {
    "parameters": ModuleFigure("parameters", "parameters", short_count),
    "macs": ModuleFigure("multiply-accumulates", "macs", short_count),
    "activation_bytes": ModuleFigure("bytes made", "activation_bytes", short_bytes),
    "time": ModuleFigure("time", "seconds", lambda seconds: f"{seconds * 1000:,.2f} ms"),
}


class Total(NamedTuple):
    amount: float
    # False if the cost of some node is not known.
    whole: bool = True


class Totals:
    """A model's cost, added up by module as the rows ask for it."""

    def __init__(self, cost: Cost) -> None:
        self.cost = cost
        self._known: dict[tuple[Branch, str], Total] = {}

    def of(self, subject: Node | Branch, measure: str) -> Total:
        if isinstance(subject, Node):
            figures = self.cost.by_node.get(subject.id)
            amount = 0 if figures is None else getattr(figures, MEASURES[measure].field)
            # A node that onnxruntime folded away has no time, and takes none.
            return Total(amount or 0, whole=amount is not None or measure == "time")
        if (subject, measure) not in self._known:
            nodes = (node for module in modules_in(subject) for node in module.all_nodes())
            totals = [self.of(node, measure) for node in nodes]
            total = Total(sum(t.amount for t in totals), all(t.whole for t in totals))
            self._known[subject, measure] = total
        return self._known[subject, measure]
