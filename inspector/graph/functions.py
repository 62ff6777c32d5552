"""What a local function brings besides its nodes."""

from typing import Any

from onnx import FunctionProto

from inspector.graph.attributes import ProtoContext, decode_attribute
from inspector.graph.graph import Function
from inspector.graph.operators import opsets_of


def function_opsets(function: Function) -> dict[str, int]:
    return opsets_of(function._proto) if isinstance(function._proto, FunctionProto) else {}


def function_defaults(function: Function) -> dict[str, Any]:
    """The attributes that hold where a call gives none."""
    if not isinstance(function._proto, FunctionProto) or function._model is None:
        return {}
    origin = ProtoContext(function._model._skeleton.blobs, function._model.name)
    return {a.name: decode_attribute(a, origin) for a in function._proto.attribute_proto}


def function_attributes(function: Function) -> list[str]:
    """The names that a call may set."""
    required = function._proto.attribute if isinstance(function._proto, FunctionProto) else ()
    return [*required, *function_defaults(function)]
