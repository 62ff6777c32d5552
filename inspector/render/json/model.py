"""The JSON of `summary`, `list` and `show`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor
from inspector.render.json.values import (
    attribute_json,
    graph_json,
    node_json,
    public_fields,
    value_json,
)

if TYPE_CHECKING:
    from inspector.analysis.shapes import Shapes
    from inspector.analysis.statistics import Stats
    from inspector.analysis.summary import Summary


def summary_json(summary: Summary) -> dict[str, Any]:
    document = public_fields(summary)
    for key in ("inputs", "outputs"):
        document[key] = [value_json(value.name, value._type) for value in document[key]]
    return document


def listing_json(model: Model, shapes: Shapes) -> dict[str, Any]:
    return graph_json(model.graph) | {
        "tensors": [value_json(t.name, shapes.of(t)) for t in model.graph.tensors()],
        "functions": [
            {"name": function.name, "domain": function.domain} | graph_json(function)
            for function in model.functions
        ],
    }


def tensor_detail_json(tensor: Tensor, shapes: Shapes, stats: Stats | None) -> dict[str, Any]:
    return value_json(tensor.name, shapes.of(tensor)) | {
        "shape_source": shapes.source(tensor),
        "run_shape": shapes.observed(tensor),
        "producer": None if tensor.producer is None else tensor.producer.label,
        "consumers": [node.label for node in tensor.consumers],
        "stats": stats,
    }


def node_detail_json(node: Node, shapes: Shapes, stats: dict[str, Stats | None]) -> dict[str, Any]:
    tensors = [tensor for tensor in (*node.inputs, *node.outputs) if tensor.name]
    return node_json(node) | {
        "attributes": {name: attribute_json(value) for name, value in node.attrs.items()},
        "tensors": [
            value_json(t.name, shapes.of(t)) | {"stats": stats.get(t.name)} for t in tensors
        ],
    }
