"""Results as strict JSON."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from inspector.graph.attributes import AttributeReference
from inspector.graph.graph import Graph
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.tensor import Constant, Tensor
from inspector.graph.value_type import ValueType, declared_type
from inspector.graph.weights import element_count, read_values, weight_problem

if TYPE_CHECKING:
    from inspector.analysis.checks.results import Check
    from inspector.analysis.search import Matches
    from inspector.analysis.shapes import Shapes
    from inspector.analysis.summary import Summary
    from inspector.diff.results import Comparison, Repair, Reproducer
    from inspector.tasks.detail import Detail
    from inspector.tasks.run import Run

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


def detail_json(detail: Detail) -> dict[str, Any]:
    item, shapes, stats = detail.item, detail.shapes, detail.stats

    def tensor_json(tensor: Tensor, **more: object) -> dict[str, Any]:
        return value_json(tensor.name, shapes.of(tensor)) | more | {"stats": stats.get(tensor.name)}

    if isinstance(item, Node):
        return node_json(item) | {
            "attributes": {name: attribute_json(value) for name, value in item.attrs.items()},
            "tensors": [tensor_json(t) for t in (*item.inputs, *item.outputs) if t.name],
        }
    return tensor_json(
        item,
        shape_source=shapes.source(item),
        run_shape=shapes.observed(item),
        producer=None if item.producer is None else item.producer.label,
        consumers=[node.label for node in item.consumers],
    )


def check_json(check: Check) -> dict[str, Any]:
    return {"name": check.name, "ok": check.ok, "problems": check.problems, "notes": check.notes}


def matches_json(matches: Matches) -> dict[str, Any]:
    return {
        "nodes": [node_json(node) for node in matches.nodes],
        "tensors": [value_json(t.name, matches._finder.shapes.of(t)) for t in matches.tensors],
    }


def run_json(run: Run) -> dict[str, Any]:
    """`outputs` are those of the first sample."""
    samples = [
        {
            "inputs": sample.label,
            "outputs": [
                value_json(item.name, item.type) | {"stats": item.stats, "best": item.best}
                for item in sample.computed
            ],
            "text": sample.text,
        }
        for sample in run.samples
    ]
    return {
        "outputs": samples[0]["outputs"],
        "samples": samples,
        "measures": run.measures,
        "notes": run.notes,
        "warnings": run.warnings,
    }


def written_json(path: str, summary: Summary, changes: Sequence[str]) -> dict[str, Any]:
    described = summary_json(summary)
    facts = {key: described[key] for key in ("nodes", "weight_bytes", "inputs", "outputs")}
    return {"path": path, "changes": list(changes), **facts}


def comparison_json(comparison: Comparison) -> dict[str, Any]:
    return public_fields(comparison) | {"changes": comparison.changes}


def repair_json(repair: Repair) -> dict[str, Any]:
    return public_fields(repair) | {"recovered": repair.recovered}


def reproducer_json(reproducer: Reproducer) -> dict[str, Any]:
    return public_fields(reproducer) | {"command": reproducer.command}
