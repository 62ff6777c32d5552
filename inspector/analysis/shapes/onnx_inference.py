"""onnx's own inference, asked about one node at a time so that no failure spreads."""

import re
from copy import copy
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, ModelProto, NodeProto, TensorProto
from onnx.defs import OpSchema

from inspector.analysis.shapes.facts import NOTHING, Call, Fact, ShapeConflict
from inspector.analysis.shapes.sizes import Expression
from inspector.graph.operators import checker_context
from inspector.graph.value_type import ValueType, dtype_code

_NOISE = re.compile(r"\[\w+Error\]|Inference error\(s\):|\(op_type:[^)]*\):")


def ask_onnx(call: Call, schema: OpSchema) -> list[Fact]:
    """The outputs. An expression goes in under an alias, and comes out if it is only copied."""
    aliases: dict[Expression, str] = {}
    model = _one_node_model(call, schema, aliases)
    try:
        _check_signature(model.graph.node[0], call.opset)
        inferred = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        message = _NOISE.sub("", str(error)).strip().partition("\n")[0]
        raise ShapeConflict(" ".join(message.split()).rstrip(".")) from error
    sizes = {alias: size for size, alias in aliases.items()}
    facts = {
        value.name: Fact.of(ValueType.from_proto(value.type), sizes.get)
        for value in inferred.graph.value_info
    }
    return [facts.get(name, NOTHING) for name in model.graph.node[0].output]


def _check_signature(node: NodeProto, opset: int) -> None:
    """Inference functions count on the required inputs and attributes being there."""
    bare = copy(node)
    for attribute in bare.attribute:
        if attribute.HasField("t"):
            attribute.t.CopyFrom(TensorProto(data_type=attribute.t.data_type, dims=[0]))
    onnx.checker.check_node(bare, checker_context(onnx.IR_VERSION, {node.domain: opset}))


def _one_node_model(call: Call, schema: OpSchema, aliases: dict[Expression, str]) -> ModelProto:
    model = ModelProto(ir_version=onnx.IR_VERSION)
    model.opset_import.add(domain=call.domain, version=call.opset)
    node = model.graph.node.add(op_type=call.op, domain=call.domain)
    node.input.extend("" if fact is None else f"in{i}" for i, fact in enumerate(call.inputs))
    node.output.extend(f"out{i}" if used else "" for i, used in enumerate(call.outputs))
    # An attribute that the operator does not have is the checker's business.
    for name, formal in schema.attributes.items() if call.attrs else ():
        if name in call.attrs:
            node.attribute.append(_attribute(name, call.attrs[name], formal.type))
    if not schema.has_type_and_shape_inference_function:
        # onnx then infers on the operator's definition, and forgets the defaults that it reads.
        unset = (formal for name, formal in schema.attributes.items() if name not in call.attrs)
        node.attribute.extend(f.default_value for f in unset if f.default_value.name)
    for index in call.given():
        fact, name = call.fact(index), node.input[index]
        if _is_readable(fact):
            model.graph.initializer.append(_tensor(fact, name))
        else:
            known = fact.value_type(lambda size: aliases.setdefault(size, f"s{len(aliases)}"))
            model.graph.input.add(name=name, type=known.to_proto())
    return model


def _is_readable(fact: Fact) -> bool:
    """Some inference functions take every integer input for int64, against their own schema."""
    if fact.values is None or fact.dtype == "int32":
        return False
    return all(isinstance(value, int | float) for value in fact.values)


def _attribute(name: str, value: Any, formal_type: Any) -> AttributeProto:
    if isinstance(value, Fact):
        value = _tensor(value, name)
    elif isinstance(value, ValueType):
        value = value.to_proto()
    elif value == ():  # An empty list does not show its type.
        return AttributeProto(name=name, type=formal_type.value)
    return onnx.helper.make_attribute(name, value)


def _tensor(fact: Fact, name: str) -> TensorProto:
    shape: Any = fact.shape
    if fact.values is not None and None not in fact.values:
        return onnx.numpy_helper.from_array(np.array(fact.values, fact.dtype).reshape(shape), name)
    # Inference reads only the type and shape of such an attribute.
    return TensorProto(name=name, data_type=dtype_code(fact.dtype), dims=shape)
