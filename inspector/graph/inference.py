"""A model made fit for shape inference, and onnx's own inference on it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import onnx
from onnx import GraphProto, ModelProto, TensorProto

from inspector.graph.graph import Graph
from inspector.graph.protos import all_graphs, subgraphs
from inspector.graph.storage.references import point_at
from inspector.graph.storage.skeleton import skeleton_of
from inspector.graph.tensor import Tensor
from inspector.graph.value_type import ValueType

if TYPE_CHECKING:
    from inspector.graph.model import Model


def inference_copy(model: Model) -> ModelProto:
    """A skeleton with nodes as in `sorted_nodes()`, no negative sizes and no sparse weights."""
    skeleton = skeleton_of(model, sort=True)
    skeleton.inline_settings()
    proto = skeleton.proto
    for graph in all_graphs(proto):
        for value in (*graph.input, *graph.output, *graph.value_info):
            for dimension in value.type.tensor_type.shape.dim:
                if dimension.dim_value < 0:
                    dimension.ClearField("dim_value")
        for sparse in graph.sparse_initializer:
            values = sparse.values
            dense = TensorProto(name=values.name, data_type=values.data_type, dims=sparse.dims)
            # Marked as external, its absent values are never looked for.
            point_at(dense, [("location", "sparse")])
            graph.initializer.append(dense)
        graph.ClearField("sparse_initializer")
    return proto


def inferred_types(model: Model) -> dict[int, tuple[Tensor, ValueType]]:
    """By the id of each tensor, which the entry keeps alive."""
    proto = inference_copy(model)
    try:
        proto = onnx.shape_inference.infer_shapes(proto, data_prop=True)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        return {}
    return {id(tensor): (tensor, known) for tensor, known in _types(model.graph, proto.graph)}


def _types(graph: Graph, proto: GraphProto) -> Iterator[tuple[Tensor, ValueType]]:
    declared = {
        value.name: value.type for value in (*proto.input, *proto.value_info, *proto.output)
    }
    for tensor in graph.tensors():
        yield tensor, _without_invented_symbols(ValueType.from_proto(declared.get(tensor.name)))
    for node, node_proto in zip(graph.sorted_nodes(), proto.node, strict=True):
        for body, body_proto in zip(node.subgraphs.values(), subgraphs(node_proto), strict=False):
            yield from _types(body, body_proto)


def _without_invented_symbols(known: ValueType) -> ValueType:
    if known.shape is None:
        return known
    return replace(
        known, shape=tuple(None if str(d).startswith("unk__") else d for d in known.shape)
    )
