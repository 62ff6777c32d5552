"""One side of a region as a graph of its own, joined to tensors of other names and types."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import GraphProto, NodeProto, helper, numpy_helper

from inspector.analysis.layouts import Axes, inverse
from inspector.diff.pairs import SAME, Relation, TensorPair
from inspector.diff.region import Region
from inspector.edit.subgraphs import extract_nodes
from inspector.graph.links import unique
from inspector.graph.model import Model
from inspector.graph.node import Node, node_reads
from inspector.graph.protos import rename_values
from inspector.graph.storage.skeleton import Skeleton, skeleton_of
from inspector.graph.value_type import ValueType, dtype_code


class Port(NamedTuple):
    """A tensor of the region, and the one outside that it stands for."""

    inner: str
    outer: str
    inner_dtype: str | None = None
    outer_dtype: str | None = None
    relation: Relation = SAME
    inner_is_reference: bool = True

    @classmethod
    def from_reference(cls, border: TensorPair) -> "Port":
        """The port for the reference's side among the candidate's tensors."""
        dtypes = border.reference_type.dtype, border.candidate_type.dtype
        return cls(border.reference, border.candidate, *dtypes, border.relation)

    def reversed(self) -> "Port":
        dtypes = self.outer_dtype, self.inner_dtype
        return Port(self.outer, self.inner, *dtypes, self.relation, not self.inner_is_reference)

    @property
    def is_direct(self) -> bool:
        return self.relation == SAME and self.inner_dtype == self.outer_dtype


def reference_skeleton(model: Model, region: Region) -> Skeleton:
    types = {b.reference: b.reference_type for b in (*region.inputs, *region.outputs)}
    return _skeleton(model, region.reference_closure, [b.reference for b in region.outputs], types)


def candidate_skeleton(model: Model, region: Region) -> Skeleton:
    types = {b.candidate: b.candidate_type for b in (*region.inputs, *region.outputs)}
    return _skeleton(model, region.candidate_closure, [b.candidate for b in region.outputs], types)


def _skeleton(
    model: Model, nodes: Sequence[Node], outputs: list[str], types: dict[str, ValueType]
) -> Skeleton:
    made = {tensor.name for node in nodes for tensor in node.outputs}
    if wanted := [name for name in outputs if name in made]:
        # A border stays an input even if constants make it, as they may a loop's start.
        read = unique(t for node in nodes for t in node_reads(node) if t.name in types)
        cuts = [tensor for tensor in read if tensor.producer and tensor.name not in made]
        return skeleton_of(extract_nodes(model, nodes, wanted, types, cuts=cuts))
    # What only the other model does, this one does with no node at all.
    opsets = [helper.make_opsetid(*opset) for opset in model.opsets.items()]
    graph = GraphProto(name="part")
    return Skeleton(helper.make_model(graph, opset_imports=opsets, ir_version=model.ir_version), {})


def embed(
    graph: GraphProto, inputs: Sequence[Port], outputs: Sequence[Port], apart: Callable[[str], str]
) -> dict[str, str]:
    """Make `graph` read and write the ports' outer tensors. `apart` renames all the rest.

    Returns, for each outer output, the tensor that holds its value before any conversion.
    """
    inputs = list({port.inner: port for port in reversed(inputs)}.values())
    names = {port.inner: port.outer if port.is_direct else apart(port.inner) for port in inputs}
    for port in outputs:
        names.setdefault(port.inner, port.outer if port.is_direct else apart(port.inner))
    rename_values(graph, lambda name: names.get(name) or (name and apart(name)))
    for port in inputs:
        if not port.is_direct:
            for node in reversed(_conversion(port._replace(inner=names[port.inner]))):
                graph.node.insert(0, node)
    for port in outputs:
        if names[port.inner] != port.outer:
            graph.node.extend(_conversion(port._replace(inner=names[port.inner]).reversed()))
    return {port.outer: names[port.inner] for port in outputs}


def _conversion(port: Port) -> list[NodeProto]:
    """The nodes from the outer tensor to the inner one."""
    relation = port.relation
    nodes: list[NodeProto] = []
    current, dtype = port.outer, port.outer_dtype

    def add(op: str, *constants: Any, **attributes: Any) -> None:
        nonlocal current
        made = f"{port.inner}.{len(nodes)}"
        names = [f"{made}.{index}" for index in range(len(constants))]
        for name, value in zip(names, map(numpy_helper.from_array, constants), strict=True):
            nodes.append(helper.make_node("Constant", [], [name], value=value))
        nodes.append(helper.make_node(op, [current, *names], [made], **attributes))
        current = made

    def cast(wanted: str | None) -> None:
        nonlocal dtype
        if wanted != dtype:
            add("Cast", to=dtype_code(dtype := wanted))

    def transpose(axes: Axes) -> None:
        if axes is not None:
            add("Transpose", perm=axes)

    transpose(None if port.inner_is_reference else inverse(relation.axes))
    if relation.zero_point is not None and port.inner_is_reference:
        add("DequantizeLinear", relation.factors, np.array(relation.zero_point, dtype))
        dtype = "float32"
    elif relation.zero_point is not None:
        cast("float32")
        add("QuantizeLinear", relation.factors, np.array(relation.zero_point, port.inner_dtype))
        dtype = port.inner_dtype
    elif relation.scale:
        cast("float32")
        add("Mul" if port.inner_is_reference else "Div", relation.factors)
    transpose(relation.axes if port.inner_is_reference else None)
    cast(port.inner_dtype)
    if not nodes:
        add("Identity")
    nodes[-1].output[0] = port.inner
    return nodes
