"""Attribute protos as Python values."""

from dataclasses import dataclass
from typing import Any

import onnx
from onnx import AttributeProto, SparseTensorProto, TensorProto

from inspector.base.text import visible
from inspector.graph.storage.skeleton import Skeleton
from inspector.graph.tensor import stored_constant

_PAYLOADS = ("f", "i", "s", "t", "floats", "ints", "strings")


@dataclass(frozen=True)
class AttributeReference:
    """Inside a function: the value of the calling node's attribute of this name."""

    name: str
    type: int

    def __str__(self) -> str:
        return f"@{visible(self.name)}"


def decode_attribute(attribute: AttributeProto, origin: Skeleton) -> Any:
    """Any attribute but a graph. Text is str, or bytes where it is not UTF-8."""
    if attribute.ref_attr_name:
        return AttributeReference(attribute.ref_attr_name, attribute.type)
    value = onnx.helper.get_attribute_value(attribute)
    if attribute.type == AttributeProto.UNDEFINED:
        # Before IR version 2, only the field in use told an attribute's type.
        for field, held in attribute.ListFields():
            if field.name in _PAYLOADS:
                value = list(held) if hasattr(held, "extend") else held
    if isinstance(value, list):
        return [_decode_item(item, origin) for item in value]
    return _decode_item(value, origin)


def _decode_item(item: Any, origin: Skeleton) -> Any:
    if isinstance(item, TensorProto | SparseTensorProto):
        return stored_constant(origin.stored(item))
    if isinstance(item, bytes):
        try:
            return item.decode()
        except UnicodeDecodeError:
            return item
    return item
