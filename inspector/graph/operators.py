"""Which operator a node means: its domain, its version, and its schema or local function."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import onnx
from onnx import FunctionProto, ModelProto
from onnx.defs import OpSchema

from inspector.graph.attributes import decode_attribute
from inspector.graph.graph import Function
from inspector.graph.node import Node

# Before opset 13 they took all the axes from `axis` on. For the last, that is the same.
SOFTMAXES = ("Hardmax", "LogSoftmax", "Softmax")
_RANDOM_OPS = frozenset(
    ["Bernoulli", "Multinomial"]
    + [f"Random{kind}{like}" for kind in ("Normal", "Uniform") for like in ("", "Like")]
)


def plain_domain(domain: str | None) -> str:
    """The standard domain has three spellings. This gives "" for each."""
    return "" if domain is None or domain == "ai.onnx" else domain


def opsets_of(proto: ModelProto | FunctionProto) -> dict[str, int]:
    return {plain_domain(entry.domain): entry.version for entry in proto.opset_import}


def schema_of(op: str, domain: str, opset: int) -> OpSchema | None:
    known = 0 < opset < 2**31 and onnx.defs.has(op, opset, domain)
    return onnx.defs.get_schema(op, opset, domain) if known else None


@cache
def attribute_types(op: str, domain: str, opset: int) -> Mapping[str, int]:
    # onnx's stubs do not know that a type is a number.
    attributes: Any = schema.attributes if (schema := schema_of(op, domain, opset)) else {}
    return {name: int(attribute.type) for name, attribute in attributes.items()}


def is_random(domain: str | None, op: str, inputs: Sequence[str]) -> bool:
    # Dropout draws values only when its third input asks for training.
    return not plain_domain(domain) and (op in _RANDOM_OPS or (op == "Dropout" and any(inputs[2:])))


def is_random_node(node: Node) -> bool:
    return is_random(node.domain, node.op, [tensor.name for tensor in node.inputs])


def function_opsets(function: Function) -> dict[str, int]:
    return opsets_of(function._proto) if isinstance(function._proto, FunctionProto) else {}


def function_defaults(function: Function) -> dict[str, Any]:
    """The attributes that hold where a call gives none."""
    if not isinstance(function._proto, FunctionProto) or function._model is None:
        return {}
    origin = function._model._skeleton
    return {a.name: decode_attribute(a, origin) for a in function._proto.attribute_proto}


def function_attributes(function: Function) -> list[str]:
    """The names that a call may set."""
    required = function._proto.attribute if isinstance(function._proto, FunctionProto) else ()
    return [*required, *function_defaults(function)]


def checker_context(ir_version: int, opsets: Mapping[str, int]) -> Any:
    """What onnx's checker needs to judge one node. The numbers may be any that a file holds."""
    context = onnx.checker.C.CheckerContext()
    context.ir_version = min(max(ir_version, 0), onnx.IR_VERSION)
    context.opset_imports = {domain: min(max(n, 0), 2**31 - 1) for domain, n in opsets.items()}
    return context
