"""A copy of the candidate while remedies edit it, and what every remedy has."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from inspector.analysis.layers import Layer, layers_of
from inspector.analysis.operands import INTEGER_PRODUCTS
from inspector.analysis.quantisation import quantisation_of, tensor_at
from inspector.analysis.ranges import range_of, ranges_of
from inspector.analysis.values.elements import Array
from inspector.base.new_names import NamePool
from inspector.diff.differences.originals import Original, real_values
from inspector.diff.outputs.whole import ModelSides
from inspector.diff.regions.opsets import raise_opset
from inspector.graph.graph import Graph
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.tensor import Constant, Tensor, Variable
from inspector.graph.weights import constant_of, read_values
from inspector.helpers.grids import to_stored

_PLAIN_PRODUCT = {"alpha": 1, "beta": 1, "transA": 0}


@dataclass(frozen=True, eq=False)
class Edit:
    """One remedy at one place. `nodes` are the candidate's. Edits of one `role` do the same job
    in repeated modules, as every down_proj does.
    """

    kind: ClassVar[str]
    nodes: tuple[str, ...]
    role: str
    detail: str
    _: KW_ONLY
    # The time that it adds, as `Delays` counts it.
    delay: float = 0.0
    # If it goes by the names of flat models: those. Any other edit reaches all branches.
    sides: ModelSides | None = None


class InPlace(Edit):
    """An edit of the candidate's own nodes."""

    # They are applied by rising stage, since each builds on the scales that those before it set.
    stage: ClassVar[int]

    def prepare(self, working: "WorkingCopy") -> None:
        """Tells the edits of earlier stages what they must know."""

    def apply(self, working: "WorkingCopy") -> None:
        raise NotImplementedError


class WorkingCopy:
    """A copy of the candidate, in which edits find their places by name.

    Biases are held as real values, and written last.
    """

    def __init__(self, candidate: Model) -> None:
        self.model = candidate.copy()
        self.layers: dict[str, list[Layer]] = defaultdict(list)
        for layer in layers_of(self.model):
            self.layers[layer.weight.name].append(layer)
        self.ranges = ranges_of(self.model)
        every = [layer for layers in self.layers.values() for layer in layers]
        self._biases = {layer: bias for layer in every if (bias := _real_bias(layer)) is not None}
        self._steps = {layer: _bias_step(layer) for layer in self._biases}
        self._places = {layer: place for layer in every if (place := _bias_place(layer))}
        self._corrected: set[Layer] = set()
        # By the name of each weight that was quantised again: its real values, or None if exact.
        self.requantised: dict[str, Callable[[], Array] | None] = {}
        # By a weight's name: what its output channels are divided by, and its inputs multiplied by.
        self.divisors: dict[str, Array] = {}
        self.multipliers: dict[str, Array] = {}
        self.may_raise_opset = False
        self._floats: dict[str, Constant] = {}
        self._names = NamePool(t.name for graph in self.model.graphs() for t in graph.tensors())

    def constant(self, like: Tensor | str, values: Any) -> Constant:
        stem = like if isinstance(like, str) else like.name
        return Constant(self._names.fresh(f"{stem}_"), np.asarray(values, order="C"))

    def variable(self, like: Tensor) -> Variable:
        return Variable(self._names.fresh(f"{like.name}_"))

    def add(
        self, beside: Node | Tensor, op: str, inputs: list[Tensor], *outputs: Tensor, **attrs: Any
    ) -> Tensor:
        graph: Graph | None = beside.graph
        assert graph is not None
        graph.nodes.append(Node(op, "", attrs, inputs, [*outputs]))
        return outputs[0]

    def in_float(self, dequantised: Tensor, original: Original) -> Constant:
        """The reference's weight, once for all readers. Unless it is turned, it stays on disk."""
        if dequantised.name not in self._floats:
            weight = original.constant.copy()
            if original.is_turned:
                weight.values = np.ascontiguousarray(read_values(weight).T)
            weight.name = self._names.fresh(f"{original.tensor.name}_")
            self._floats[dequantised.name] = weight
        return self._floats[dequantised.name]

    def shift_bias(self, layer: Layer, shift: Array) -> None:
        self._biases[layer] = self._biases.get(layer, np.float32(0)) + shift
        self._corrected.add(layer)

    def finished(self) -> Model:
        for layer, bias in self._biases.items():
            step = _bias_step(layer)
            divisors = self.divisors.get(layer.weight.name)
            if divisors is not None:
                self._write_bias(layer, bias / divisors, step)
            elif layer in self._corrected or not np.array_equal(step, self._steps[layer]):  # type: ignore[arg-type]
                self._write_bias(layer, bias, step)
        if self.may_raise_opset:
            raise_opset(self.model, self.constant)
        return self.model

    def _write_bias(self, layer: Layer, bias: Array, step: Array | None) -> None:
        node, slot = self._places[layer]
        name = f"{layer.weight.name}_bias"
        new: Tensor
        if step is None:
            new = self.constant(name, bias.astype(_float_type(layer)))
        else:
            new = self.constant(name, to_stored(bias, step, 0, np.int32))
            if layer.taker is not node:
                parts = (
                    new,
                    self.constant(name, step),
                    self.constant(name, np.zeros_like(step, "i4")),
                )
                axis = {"axis": 0} if step.ndim else {}
                new = self.add(node, "DequantizeLinear", [*parts], self.variable(new), **axis)
        node.inputs += [Variable.empty() for _ in range(slot + 1 - len(node.inputs))]
        node.inputs[slot] = new


def _bias_place(layer: Layer) -> tuple[Node, int] | None:
    """The input that is the layer's bias, or could be: its own, or that of the Add after it."""
    node = layer.node
    if any(node.attrs.get(key, usual) != usual for key, usual in _PLAIN_PRODUCT.items()):
        return None
    if layer.bias_slot is not None:
        return node, layer.bias_slot
    scaling = scaling_of(layer) if node.op == "MatMulInteger" else None
    readers = [] if scaling is None else scaling.outputs[0].consumers
    if [reader.op for reader in readers] != ["Add"]:
        return None
    slots = [slot for slot, tensor in enumerate(readers[0].inputs) if isinstance(tensor, Constant)]
    return (readers[0], slots[0]) if slots else None


def scaling_of(layer: Layer) -> Node | None:
    """The Mul that makes a dynamic product real again."""
    node, maker = layer.node, layer.node.inputs[0].producer
    if node.op not in INTEGER_PRODUCTS or maker is None or maker.op != "DynamicQuantizeLinear":
        return None
    for op in ("Cast", "Mul"):
        readers = node.outputs[0].consumers
        if [reader.op for reader in readers] != [op]:
            return None
        node = readers[0]
    return node


def _real_bias(layer: Layer) -> Array | None:
    """None unless it is a constant vector."""
    place = _bias_place(layer)
    bias = None if place is None else tensor_at(place[0].inputs, place[1])
    values = None
    if bias is not None and bias.producer and bias.producer.op == "DequantizeLinear":
        values = real_values(bias.i())
    elif bias is not None and (constant := constant_of(bias)) is not None:
        values = real_values(bias) if constant.dtype == np.int32 else read_values(constant)
    return values.astype(np.float32) if values is not None and values.ndim == 1 else None


def takes_bias(layer: Layer) -> bool:
    """Whether a remedy can write its bias: it has a constant vector, or a free place for one."""
    if (place := _bias_place(layer)) is None:
        return False
    return tensor_at(place[0].inputs, place[1]) is None or _real_bias(layer) is not None


def _bias_step(layer: Layer) -> Array | None:
    """What an integer kernel takes a bias's unit to be. None if the layer computes in floats."""
    source = layer.node.inputs[0]
    if layer.taker is not layer.node:
        makers = [tensor.producer for tensor in layer.node.inputs[:2]]
        if not all(maker and maker.op == "DequantizeLinear" for maker in makers):
            return None
        source = source.i()
    elif layer.node.op not in ("QGemm", "QLinearConv"):
        return None
    grid, weight = range_of(source), quantisation_of(layer.taken)
    scale = None if weight is None else constant_of(weight.scale)
    if grid is None or scale is None or len(scale.shape) > 1:
        return None
    return np.asarray(np.float32(grid.scale) * read_values(scale), scale.dtype)


def _float_type(layer: Layer) -> Any:
    scale = layer.quantisation.scale if layer.quantisation else layer.node.inputs[2]
    return (constant_of(scale) or scale).dtype or np.float32
