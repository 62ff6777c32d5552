"""The names and types that given values are matched against."""

from inspector.graph.defaults import defaulted_inputs
from inspector.graph.model import Model
from inspector.graph.value_type import ValueType, declared_type


class Signature(dict[str, ValueType]):
    """The type of each input that can be fed. Those not in `required` have a default."""

    def __init__(self, model: Model) -> None:
        self.required = {tensor.name: declared_type(tensor) for tensor in model.graph.inputs}
        self.outputs = {tensor.name for tensor in model.graph.outputs}
        super().__init__(self.required | defaulted_inputs(model))
