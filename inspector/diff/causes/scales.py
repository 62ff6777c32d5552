"""Quantised tensors that are read with another scale or zero point than they were written with."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from inspector.analysis.operands import operands_of
from inspector.analysis.quantisation import Quantisation, quantisation_at, writer_of
from inspector.diff.causes.trials import Alteration, Bench, Trial, fetched
from inspector.diff.causes.undos import Difference
from inspector.diff.differences.attributes import value_text
from inspector.diff.differences.weight_patterns import values_difference
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor
from inspector.graph.weights import constant_of, read_values
from inspector.runtime.held import Held


def misread_tensors(bench: Bench) -> Iterator[Difference]:
    for node in bench.region.candidate_closure:
        for operand in operands_of(node):
            tensor = node.inputs[operand.slot]
            read = None if operand.scale is None else quantisation_at(node, operand)
            found = None if read is None else writer_of(tensor)
            if read is None or found is None:
                continue
            writer, made = found
            start, nodes = f"{node.op} reads {tensor.name!r}", [node, writer]
            for kind, slot, wanted, present in (
                ("scale", operand.scale, made.scale, read.scale),
                ("zero point", operand.zero_point, made.zero_point, read.zero_point),
            ):
                if slot is not None and (text := _mismatch(bench, kind, wanted, present)):
                    supply = None if wanted is None else partial(_value, wanted.name)
                    undo = Alteration(inputs={(id(node), slot): supply})
                    yield Difference(f"{start} with {text}.", (kind,), undo, candidate=nodes)
            if _has_other_axis(node, read, made):
                yield Difference(
                    f"{start} with a scale for each place along axis {read.axis}, "
                    f"but it was written with one along axis {made.axis}.",
                    ("scale",),
                    Alteration({(id(node), "axis"): made.axis}),
                    candidate=nodes,
                )


def _mismatch(bench: Bench, kind: str, wanted: Tensor | None, present: Tensor | None) -> str | None:
    if wanted is present:
        return None
    written, read = (_numbers(bench, tensor) for tensor in (wanted, present))
    if written is None or read is None or (written.size == read.size and (written == read).all()):
        return None
    if written.size == read.size > 1 and (found := values_difference(written, read)):
        return f"another {kind} than it was written with: it {found.text}"
    return f"the {kind} {value_text(read)}, but it was written with {value_text(written)}"


def _numbers(bench: Bench, tensor: Tensor | None) -> np.ndarray | None:
    """A zero point that is left out is 0."""
    if tensor is None:
        return np.zeros(1)
    constant = constant_of(tensor)
    value = (
        read_values(constant)
        if constant is not None
        else fetched(bench.candidate.value(tensor.name))
    )
    return None if value is None else np.ravel(value)


def _has_other_axis(node: Node, read: Quantisation, made: Quantisation) -> bool:
    scale = constant_of(read.scale)
    is_by_channel = scale is not None and any(size > 1 for size in scale.shape)
    return node.op == "DequantizeLinear" and is_by_channel and read.axis != made.axis


def _value(name: str, trial: Trial) -> Held | None:
    return trial.value(name)
