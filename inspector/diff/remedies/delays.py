"""What a remedy costs in time, by counting. A clock would choose otherwise on a busy machine."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from inspector.analysis.cost.charges import Ledger
from inspector.analysis.layers import layers_of
from inspector.analysis.shapes.engine import trace_model
from inspector.analysis.shapes.symbols import input_sizes
from inspector.base.progress import Progress
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.weights import constant_of, element_count

# onnxruntime's float products take about three times as long as those of int8.
_EXTRA_IN_FLOAT = 2
# Dequantising an element takes as long as this many multiply-accumulates of int8.
_DEQUANTISING = 50


class Delays:
    """Added time, as a share of what the reference's products would take in integers."""

    def __init__(self, reference: Model, feeds: Mapping[str, Any], progress: Progress) -> None:
        trace, _ = trace_model(reference, input_sizes(reference, feeds), progress)
        self._macs = Counter[int]()
        for charge in Ledger().charges(trace):
            self._macs[id(charge.node)] += charge.figures.macs or 0
        # Where sizes depend on data, a layer uses each weight at least once.
        for layer in layers_of(reference):
            if not layer.is_look_up and (weight := constant_of(layer.weight)) is not None:
                self._macs[id(layer.node)] = self._macs[id(layer.node)] or element_count(weight)
        self._total = self._macs.total() or 1

    def share(self, nodes: Iterable[Node]) -> float:
        """Of the reference's work, that which these nodes do."""
        return sum(self._macs[key] for key in set(map(id, nodes))) / self._total

    def in_float(self, nodes: Iterable[Node]) -> float:
        """Of computing these nodes of the reference in floats."""
        return _EXTRA_IN_FLOAT * self.share(nodes)

    def dequantising(self, elements: int) -> float:
        return _DEQUANTISING * elements / self._total
