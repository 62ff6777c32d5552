"""Ranges: the fixed scales and zero points with which a model quantises what it computes."""

from collections import defaultdict

import numpy as np

from inspector.analysis.operands import result_of
from inspector.analysis.quantisation import quantisation_of
from inspector.graph.model import Model
from inspector.graph.tensor import Tensor
from inspector.graph.weights import constant_of, element_count, read_values
from inspector.helpers.grids import Range


def range_of(tensor: Tensor) -> Range | None:
    """None unless it has one constant scale, and a constant zero point of 8 bits or more."""
    found = quantisation_of(tensor)
    if found is None or found.zero_point is None:
        return None
    scale, zero_point = constant_of(found.scale), constant_of(found.zero_point)
    if scale is None or zero_point is None or element_count(scale) * element_count(zero_point) != 1:
        return None
    step, zero = float(read_values(scale).item()), read_values(zero_point)
    is_plain = zero.dtype.kind in "iu" and 0 < step < np.inf
    return Range(step, int(zero.item()), zero.dtype) if is_plain else None


def ranges_of(model: Model) -> dict[Range, list[Tensor]]:
    """The computed tensors of integers. Those on one grid stay together: fusions rely on it."""
    found = defaultdict(list)
    for graph in model.graphs():
        ranged: set[int] = set()
        for node in graph.sorted_nodes():
            if not (node.inputs and node.outputs):
                continue
            is_weight = node.op == "QuantizeLinear" and constant_of(node.inputs[0]) is not None
            # A MaxPool, say, passes the integers on.
            is_integer = result_of(node) is not None or id(node.inputs[0]) in ranged
            for tensor in node.outputs if is_integer and not is_weight else ():
                if (grid := range_of(tensor)) is not None:
                    found[grid].append(tensor)
                    ranged.add(id(tensor))
    return dict(found)
