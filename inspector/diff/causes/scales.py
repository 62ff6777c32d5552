"""Quantised tensors that are read with another scale or zero point than they were written with."""

from collections.abc import Iterator
from operator import methodcaller

import numpy as np

from inspector.analysis.operands import operands_of
from inspector.analysis.quantisation import Quantisation, quantisation_at, writer_of
from inspector.diff.causes.trials import Alteration, Trials, fetched
from inspector.diff.causes.undos import Difference
from inspector.diff.differences.weight_patterns import values_difference
from inspector.diff.statement import Statement
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor
from inspector.graph.weights import constant_of, read_values


def misread_tensors(trials: Trials) -> Iterator[Difference]:
    for node in trials.region.candidate_closure:
        for operand in operands_of(node):
            tensor = node.inputs[operand.slot]
            read = None if operand.scale is None else quantisation_at(node, operand)
            found = None if read is None else writer_of(tensor)
            if read is None or found is None:
                continue
            writer, made = found
            nodes = [node, writer]
            for kind, slot, wanted, present in (
                ("scale", operand.scale, made.scale, read.scale),
                ("zero point", operand.zero_point, made.zero_point, read.zero_point),
            ):
                if slot is not None and (how := _mismatch(trials, kind, wanted, present)):
                    supply = None if wanted is None else methodcaller("value", wanted.name)
                    undo = Alteration(inputs={(id(node), slot): supply})
                    said = Statement("misread", op=node.op, tensor=tensor.name, how=how)
                    yield Difference(said, (kind,), undo, candidate=nodes)
            if _has_other_axis(node, read, made):
                how = Statement("other_axis", read=read.axis, written=made.axis)
                said = Statement("misread", op=node.op, tensor=tensor.name, how=how)
                undo = Alteration({(id(node), "axis"): made.axis})
                yield Difference(said, ("scale",), undo, candidate=nodes)


def _mismatch(
    trials: Trials, kind: str, wanted: Tensor | None, present: Tensor | None
) -> Statement | None:
    if wanted is present:
        return None
    written, read = (_numbers(trials, tensor) for tensor in (wanted, present))
    if written is None or read is None or (written.size == read.size and (written == read).all()):
        return None
    if written.size == read.size > 1 and (found := values_difference(written, read)):
        return Statement("other_numbers", what=kind, how=found)
    return Statement("other_number", what=kind, read=read, written=written)


def _numbers(trials: Trials, tensor: Tensor | None) -> np.ndarray | None:
    """A zero point that is left out is 0."""
    if tensor is None:
        return np.zeros(1)
    if (constant := constant_of(tensor)) is not None:
        return np.ravel(read_values(constant))
    value = fetched(trials.candidate.value(tensor.name))
    return None if value is None else np.ravel(value)


def _has_other_axis(node: Node, read: Quantisation, made: Quantisation) -> bool:
    scale = constant_of(read.scale)
    is_by_channel = scale is not None and any(size > 1 for size in scale.shape)
    return node.op == "DequantizeLinear" and is_by_channel and read.axis != made.axis
