"""Skeletons whose outputs show what happens inside a run: whole tensors, or one figure of each."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from onnx import TensorProto, helper

from inspector.graph.protos import outer_reads
from inspector.graph.storage.skeleton import Skeleton

_WIDE = ("float32", "float64")


class Gauge(NamedTuple):
    """One figure of a tensor: an operator on each element, and a reduction of its results."""

    name: str
    elementwise: str
    reduction: str
    # How many of the operator's inputs the tensor is.
    operands: int = 1

    def output(self, tensor: str) -> str:
        return f"{tensor}, {self.name}"


PEAK = Gauge("peak", "Abs", "ReduceMax")


def exposed(skeleton: Skeleton, names: Iterable[str]) -> Skeleton:
    """A copy with these as its outputs, and only the nodes that they need.

    If all are outputs already, the model stays as it is.
    """
    result, pending = skeleton.copy(), list(dict.fromkeys(names))
    graph = result.proto.graph
    if {value.name for value in graph.output}.issuperset(pending):
        return result
    del graph.output[:]
    for name in pending:
        graph.output.add(name=name)
    makers = {name: index for index, node in enumerate(graph.node) for name in node.output if name}
    needed: set[int] = set()
    while pending:
        index = makers.get(pending.pop())
        if index is not None and index not in needed:
            needed.add(index)
            pending += [*graph.node[index].input, *outer_reads(graph.node[index])]
    kept = [graph.node[index] for index in sorted(needed)]
    del graph.node[:]
    graph.node.extend(kept)
    return result


def gauged(skeleton: Skeleton, dtypes: Mapping[str, str], *gauges: Gauge) -> Skeleton:
    """A copy whose outputs are the gauges of these float tensors, so that a run keeps none."""
    result = skeleton.copy()
    graph = result.proto.graph
    del graph.output[:]
    for name, dtype in dtypes.items():
        wide = name if dtype in _WIDE else f"{name} widened"
        if wide != name:
            graph.node.append(helper.make_node("Cast", [name], [wide], to=TensorProto.FLOAT))
        for gauge in gauges:
            figure = gauge.output(name)
            each = f"{figure} of each element"
            graph.node.append(helper.make_node(gauge.elementwise, [wide] * gauge.operands, [each]))
            graph.node.append(helper.make_node(gauge.reduction, [each], [figure], keepdims=0))
            graph.output.add(name=figure)
    return result
