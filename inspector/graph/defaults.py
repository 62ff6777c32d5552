"""Inputs that have a default: weights which the file also lists among the inputs."""

from onnx import GraphProto

from inspector.graph.model import Model
from inspector.graph.tensor import Constant
from inspector.graph.value_type import ValueType
from inspector.graph.writer.declarations import IR_WITH_PLAIN_INITIALIZERS


def defaulted_inputs(model: Model) -> dict[str, ValueType]:
    """Their declared types. Old files list every weight so, and none of those can be fed."""
    graph = model.graph
    if not isinstance(graph._proto, GraphProto) or model.ir_version < IR_WITH_PLAIN_INITIALIZERS:
        return {}
    listed = ((graph._loaded_names.get(value.name), value.type) for value in graph._proto.input)
    return {
        tensor.name: ValueType.from_proto(declared)
        for tensor, declared in listed
        if isinstance(tensor, Constant) and tensor.graph is graph
    }
