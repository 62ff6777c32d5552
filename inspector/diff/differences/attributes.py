"""Attributes compared by what they mean: a default is the same whether or not it is written."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import onnx

from inspector.base.text import shorten
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.operators import plain_domain, schema_of
from inspector.graph.tensor import Constant
from inspector.graph.weights import element_count, read_values

# Defaults that depend on the rank, so that no schema can state them.
_NEUTRAL = {"strides": 1, "dilations": 1, "pads": 0, "output_padding": 0}


class AttributeDifference(NamedTuple):
    """An attribute's two values.

    None stands for an attribute that is not set and has no default.
    """

    name: str
    reference: Any
    candidate: Any

    @property
    def values(self) -> tuple[Any, Any]:
        return self.reference, self.candidate


def effective_attributes(model: Model, node: Node) -> dict[str, Any]:
    """A node's attributes, with the defaults of the model's opset, and without bodies."""
    bodies = {name.partition("[")[0] for name in node.subgraphs}
    attributes = default_attributes(model, node) | node.attrs
    return {
        name: value
        for name, value in attributes.items()
        if name not in bodies and not _says_nothing(node, name, value)
    }


def default_attributes(model: Model, node: Node) -> dict[str, Any]:
    domain = plain_domain(node.domain)
    return _defaults(node.op, domain, model.opsets.get(domain, 1))


def attribute_differences(
    reference: dict[str, Any], candidate: dict[str, Any]
) -> Iterator[AttributeDifference]:
    for name in reference | candidate:
        expected, got = reference.get(name), candidate.get(name)
        if not _same(expected, got):
            yield AttributeDifference(name, expected, got)


def value_text(value: Any, digits: int = 7) -> str:
    if isinstance(value, Constant):
        value = read_values(value) if element_count(value) <= 8 else "a tensor"
    if isinstance(value, np.ndarray | np.generic):
        value = value.ravel().tolist() if value.size != 1 else value.item()
    if isinstance(value, list | tuple):
        more = ", …" if len(value) > 8 else ""
        return f"[{', '.join(value_text(item, digits) for item in value[:8])}{more}]"
    if isinstance(value, float):
        return f"{value:.{digits}g}"
    return "unset" if value is None else shorten(str(value), 40)


def _says_nothing(node: Node, name: str, value: Any) -> bool:
    if name in _NEUTRAL and isinstance(value, list | tuple) and node.op != "Pad":
        return all(item == _NEUTRAL[name] for item in value)
    # A convolution's weight states its kernel too.
    return name == "kernel_shape" and "Conv" in node.op


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, Constant) and isinstance(second, Constant):
        return _same(read_values(first), read_values(second))
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return bool(np.array_equal(first, second, equal_nan=first.dtype.kind == "f"))
    # By its text, a NaN equals itself.
    return repr(first) == repr(second)


@cache
def _defaults(op: str, domain: str, opset: int) -> dict[str, Any]:
    if (schema := schema_of(op, domain, opset)) is None:
        return {}
    written = (attribute.default_value for attribute in schema.attributes.values())
    return {
        default.name: _decoded(onnx.helper.get_attribute_value(default))
        for default in written
        if default.type
    }


def _decoded(value: Any) -> Any:
    if isinstance(value, list):
        return [_decoded(item) for item in value]
    return value.decode() if isinstance(value, bytes) else value
