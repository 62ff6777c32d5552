"""Facts from what a model stores: weights and attributes."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from onnx import TypeProto

from inspector.analysis.shapes.facts import NOTHING, Call, Fact, is_small
from inspector.analysis.shapes.operators import apply_operator
from inspector.analysis.shapes.value_rules import FOLLOWED_TYPES
from inspector.base.errors import FileChangedError, ModelFileError
from inspector.graph.attributes import AttributeReference
from inspector.graph.tensor import Constant
from inspector.graph.value_type import ValueType, declared_type
from inspector.graph.weights import element_count, read_values, weight_problem

# Enough for Resize's scales. Longer float tensors are weights.
_MAX_FLOATS = 8
# A Split has a size for each part, and torch's unbind makes hundreds.
_MAX_PARTS = 4096


def constant_fact(constant: Constant) -> Fact:
    known = declared_type(constant)
    fact = Fact("tensor", known.dtype, tuple(n if n >= 0 else None for n in constant.shape))
    is_list = known.dtype == "int64" and len(constant.shape) == 1
    is_short = is_small(constant.shape) or (is_list and element_count(constant) <= _MAX_PARTS)
    if known.dtype not in FOLLOWED_TYPES or not is_short:
        return fact
    is_weight = "float" in known.dtype and element_count(constant) > _MAX_FLOATS
    if is_weight or weight_problem(constant):
        return fact
    try:
        values = read_values(constant).ravel().tolist()
    except FileChangedError:
        raise
    except ModelFileError:
        return fact
    return fact._replace(values=tuple(map(int, values) if known.dtype == "bool" else values))


def passed_constant(call: Call) -> Fact:
    """A Constant node in a function, whose value is an attribute of the call."""
    (value,) = call.attrs.values() if len(call.attrs) == 1 else (NOTHING,)
    if isinstance(value, Fact):
        return value
    (fact,) = apply_operator(call).outputs[:1] or (NOTHING,)
    values = value if isinstance(value, tuple) else (value,)
    return fact._replace(values=values) if fact.dtype in FOLLOWED_TYPES else fact


def plain_attributes(attrs: Mapping[str, Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    plain = {}
    for name, value in attrs.items():
        value = (
            arguments.get(value.name) if isinstance(value, AttributeReference) else _plain(value)
        )
        if value is not None:
            plain[name] = value
    return plain


def _plain(value: Any) -> Hashable:
    if isinstance(value, int | float | str | bytes):
        return value
    if isinstance(value, list | tuple):
        return tuple(map(_plain, value))
    if isinstance(value, np.ndarray):
        value = Constant("", value)
    if isinstance(value, Constant):
        return constant_fact(value)
    if isinstance(value, TypeProto):
        return ValueType.from_proto(value)
    return value.item() if isinstance(value, np.generic) else None
