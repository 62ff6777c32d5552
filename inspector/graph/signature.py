"""The names and types that given values are matched against."""

from onnx import GraphProto

from inspector.graph.model import Model
from inspector.graph.tensor import Constant
from inspector.graph.value_type import ValueType, declared_type
from inspector.graph.writer.declarations import IR_WITH_PLAIN_INITIALIZERS


def defaulted_inputs(model: Model) -> dict[str, ValueType]:
    """The declared types of the weights that the file also lists among the inputs.

    Old files list every weight so, and none of those can be fed.
    """
    graph = model.graph
    if not isinstance(graph._proto, GraphProto) or model.ir_version < IR_WITH_PLAIN_INITIALIZERS:
        return {}
    listed = ((graph._loaded_names.get(value.name), value.type) for value in graph._proto.input)
    return {
        tensor.name: ValueType.from_proto(declared)
        for tensor, declared in listed
        if isinstance(tensor, Constant) and tensor.graph is graph
    }


class Signature(dict[str, ValueType]):
    """The type of each input that can be fed. Those not in `required` have a default."""

    def __init__(self, model: Model) -> None:
        self.required = {tensor.name: declared_type(tensor) for tensor in model.graph.inputs}
        self.outputs = {tensor.name for tensor in model.graph.outputs}
        super().__init__(self.required | defaulted_inputs(model))
