"""What a graph asks of its inputs, read once for any number of samples."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from inspector.analysis.layouts import Axes
from inspector.graph.model import Model
from inspector.graph.tensor import Tensor
from inspector.graph.value_type import ValueType, declared_type
from inspector.runtime.inputs.roles import Role, role_of

if TYPE_CHECKING:
    from inspector.analysis.shapes import Shapes

_DATA = ("plain", "quiet", "positive")


class Needs:
    """What a model needs of its inputs.

    `other` is a second model that is to run on the same samples.
    """

    def __init__(self, model: Model, other: Model | None = None) -> None:
        self.model = model
        self.types = {tensor.name: declared_type(tensor) for tensor in model.graph.inputs}
        self._other = other
        self._tensors = {tensor.name: tensor for tensor in model.graph.inputs}
        self._suited: dict[str, dict[int, int]] = {}

    @cached_property
    def roles(self) -> dict[str, Role]:
        return {
            name: role_of(self.model, tensor, tensor_type(self.types[name]))
            for name, tensor in self._tensors.items()
        }

    @cached_property
    def one_prompt(self) -> bool:
        """GroupQueryAttention reads only a mask's sum, and continues only a batch of one."""
        graphs = [graph for m in filter(None, (self.model, self._other)) for graph in m.graphs()]
        return any(node.op == "GroupQueryAttention" for graph in graphs for node in graph.nodes)

    def is_read(self, name: str) -> bool:
        """Whether any result depends on an input's values."""
        tensor = self._tensors[name]
        is_output = any(tensor is output for output in self.model.graph.outputs)
        return is_output or any(node.op != "Shape" for node in tensor.consumers)

    def suited_sizes(self, name: str, rank: int) -> dict[int, int]:
        """A size that suits the graph, for each axis on which it has a bearing."""
        from inspector.runtime.inputs.geometry import fitting_sizes

        if name not in self._suited:
            is_data = self.roles[name].kind in _DATA
            tensor = self._tensors[name]
            self._suited[name] = fitting_sizes(self.model, tensor, rank) if is_data else {}
        return self._suited[name]

    def fixed_sizes(self, name: str, rank: int) -> dict[int, int]:
        """The axes that can have only one size, though the file leaves them free."""
        from inspector.runtime.inputs.geometry import feature_sizes

        tensor, kind = self._tensors[name], self.roles[name].kind
        if kind == "cache":
            return self._head_sizes(tensor, rank)
        return feature_sizes(tensor, rank) if kind in _DATA else {}

    @cached_property
    def _shapes(self) -> "Shapes":
        from inspector.analysis.shapes import infer_shapes

        return infer_shapes(self.model)

    def _head_sizes(self, cache: Tensor, rank: int) -> dict[int, int]:
        """The sizes that a cache shares with the longer one that is made of it."""
        joins = [node for node in cache.consumers if node.op.endswith(("Concat", "Attention"))]
        made = (self._shapes.of(t).shape or () for node in joins for t in node.outputs)
        shape = next((shape for shape in made if len(shape) == rank), ())
        return {axis: size for axis, size in enumerate(shape) if isinstance(size, int)}


def tensor_type(value_type: ValueType) -> ValueType:
    """The tensor inside an optional or a sequence."""
    while value_type.kind in ("optional", "sequence") and value_type.element is not None:
        value_type = value_type.element
    return value_type


class Partner(NamedTuple):
    """A second model, and for each of its inputs the first's input and their `Relation.axes`."""

    model: Model
    sources: Mapping[str, tuple[str, Axes]]
