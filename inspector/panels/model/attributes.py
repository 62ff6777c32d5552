"""Attribute values and small constants, as short text."""

from typing import Any

import numpy as np

from inspector.base.text import cut, plural
from inspector.graph.graph import Graph
from inspector.graph.node import Node
from inspector.graph.tensor import Constant
from inspector.graph.value_type import declared_type, dtype_name
from inspector.graph.weights import element_count, read_values, weight_problem

_SHOWN_ITEMS = 8
_SHOWN_CHARACTERS = 120
# Attributes whose number is the code of an element type.
_TYPE_CODES = {"to", "dtype", "output_dtype", "output_datatype"}


def attribute_text(name: str, value: Any) -> str:
    if name in _TYPE_CODES and isinstance(value, int):
        return dtype_name(value) or str(value)
    return _text(value)


def attributes_text(node: Node) -> str:
    """All but the bodies: "axis=-1, keepdims=0"."""
    plain = {name: value for name, value in node.attrs.items() if not isinstance(value, Graph)}
    return ", ".join(f"{name}={attribute_text(name, value)}" for name, value in plain.items())


def literal_text(constant: Constant) -> str | None:
    """The values of a constant that is small enough to read at a glance."""
    if element_count(constant) > _SHOWN_ITEMS or weight_problem(constant):
        return None
    values = read_values(constant)
    return _text(values.tolist()) if values.size else "[]"


def _text(value: Any) -> str:
    if isinstance(value, np.ndarray):
        value = Constant("", value)
    if isinstance(value, Constant):
        return literal_text(value) or str(declared_type(value))
    if isinstance(value, Graph):
        return f"graph of {plural(len(value.nodes), 'node')}"
    if isinstance(value, list | tuple):
        more = f", … {len(value):,} in all" if len(value) > _SHOWN_ITEMS else ""
        return f"[{', '.join(map(_text, value[:_SHOWN_ITEMS]))}{more}]"
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, bytes):
        value = value[: _SHOWN_CHARACTERS + 1].decode("utf-8", "backslashreplace")
    return cut(value if isinstance(value, str) else " ".join(str(value).split()), _SHOWN_CHARACTERS)
