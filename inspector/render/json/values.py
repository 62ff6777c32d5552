"""Strict JSON, and the objects that several commands share."""

from __future__ import annotations

import json
import math
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from inspector.graph.attributes import AttributeReference
from inspector.graph.graph import Graph
from inspector.graph.node import Node
from inspector.graph.tensor import Constant
from inspector.graph.value_type import ValueType, declared_type
from inspector.graph.weights import element_count, read_values, weight_problem

_LISTED_ELEMENTS = 256


def dumps(document: Any) -> str:
    """A result gives its public fields. NaN and the infinities become "nan", "inf" and "-inf"."""
    return json.dumps(_strict(document), indent=2, allow_nan=False)


def _strict(value: Any) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(float(value))
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if is_dataclass(value):
        return _strict(public_fields(value))
    if isinstance(value, np.ndarray | np.generic):
        return _strict(value.tolist())
    return value.decode("utf-8", "backslashreplace") if isinstance(value, bytes) else str(value)


def public_fields(result: Any) -> dict[str, Any]:
    return {f.name: getattr(result, f.name) for f in fields(result) if not f.name.startswith("_")}


def value_json(name: str, known: ValueType) -> dict[str, Any]:
    """`type` is the whole type as text, which a sequence, map or optional needs."""
    return {"name": name, "dtype": known.dtype, "shape": known.shape, "type": str(known)}


def node_json(node: Node, *, bodies: bool = False) -> dict[str, Any]:
    document: dict[str, Any] = {
        "id": node.id,
        "name": node.label,
        "op": node.op,
        "domain": node.domain or "",
        "inputs": [tensor.name for tensor in node.inputs],
        "outputs": [tensor.name for tensor in node.outputs],
    }
    if bodies and node.subgraphs:
        document["bodies"] = {name: graph_json(body) for name, body in node.subgraphs.items()}
    return document


def graph_json(graph: Graph) -> dict[str, Any]:
    return {
        "inputs": [tensor.name for tensor in graph.inputs],
        "outputs": [tensor.name for tensor in graph.outputs],
        "nodes": [node_json(node, bodies=True) for node in graph.nodes],
    }


def attribute_json(value: Any) -> Any:
    """A tensor is a value, with `values` when it is small."""
    if isinstance(value, list):
        return [attribute_json(item) for item in value]
    if isinstance(value, Graph):
        return graph_json(value)
    if isinstance(value, AttributeReference):
        return {"reference": value.name}
    if isinstance(value, Constant):
        listed = 0 < element_count(value) <= _LISTED_ELEMENTS and not weight_problem(value)
        values = read_values(value).tolist() if listed else None
        return value_json(value.name, declared_type(value)) | {"values": values}
    return value
