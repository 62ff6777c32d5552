"""One side of a region as a graph of its own, joined to tensors of other names and types."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from onnx import GraphProto, NodeProto, helper

from inspector.analysis.layouts import Axes, inverse
from inspector.diff.links import Link
from inspector.diff.regions.region import Region
from inspector.edit.subgraphs import extract_nodes
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.protos import all_graphs
from inspector.graph.storage.skeleton import Skeleton, skeleton_of
from inspector.graph.value_type import ValueType, dtype_code


class Port(NamedTuple):
    """A tensor of the part, and the one outside that it stands for."""

    inner: str
    outer: str
    inner_dtype: str | None = None
    outer_dtype: str | None = None
    # `outer.transpose(axes)` has the inner layout.
    axes: Axes = None

    @classmethod
    def from_reference(cls, border: Link) -> "Port":
        """For the reference's side among the candidate's tensors."""
        dtypes = border.reference_type.dtype, border.candidate_type.dtype
        return cls(border.reference, border.candidate, *dtypes, border.relation.axes)

    def reversed(self) -> "Port":
        return Port(self.outer, self.inner, self.outer_dtype, self.inner_dtype, inverse(self.axes))

    @property
    def is_direct(self) -> bool:
        return self.axes is None and self.inner_dtype == self.outer_dtype


def reference_part(model: Model, region: Region) -> Skeleton:
    types = {b.reference: b.reference_type for b in (*region.inputs, *region.outputs)}
    return _part(model, region.reference_closure, [b.reference for b in region.outputs], types)


def candidate_part(model: Model, region: Region) -> Skeleton:
    types = {b.candidate: b.candidate_type for b in (*region.inputs, *region.outputs)}
    return _part(model, region.candidate_closure, [b.candidate for b in region.outputs], types)


def _part(
    model: Model, nodes: Sequence[Node], outputs: list[str], types: dict[str, ValueType]
) -> Skeleton:
    made = {tensor.name for node in nodes for tensor in node.outputs}
    if wanted := [name for name in outputs if name in made]:
        return skeleton_of(extract_nodes(model, nodes, wanted, types))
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
    _rename(graph, lambda name: names.get(name) or (name and apart(name)))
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
    steps: list[tuple[str, dict[str, Any]]] = []
    if port.axes is not None:
        steps.append(("Transpose", {"perm": port.axes}))
    if port.inner_dtype != port.outer_dtype:
        steps.append(("Cast", {"to": dtype_code(port.inner_dtype)}))
    steps = steps or [("Identity", {})]
    names = [port.outer, *[f"{port.inner}.transposed"] * (len(steps) - 1), port.inner]
    return [
        helper.make_node(op, [source], [target], **attributes)
        for (op, attributes), (source, target) in zip(steps, pairwise(names), strict=True)
    ]


def _rename(root: GraphProto, renamed: Callable[[str], str]) -> None:
    for graph in all_graphs(root):
        stored = (sparse.values for sparse in graph.sparse_initializer)
        for value in (*graph.input, *graph.output, *graph.value_info, *graph.initializer, *stored):
            value.name = renamed(value.name)
        for node in graph.node:
            node.input[:] = map(renamed, list(node.input))
            node.output[:] = map(renamed, list(node.output))
