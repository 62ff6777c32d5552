"""Faults that conversions really make, planted at random places.

A fault is drawn on the float model. It goes by names, so it can be planted in a converted copy too.
"""

import random
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

_OTHER_OPERATOR = {
    "Add": "Sub",
    "Sub": "Add",
    "Mul": "Add",
    "Div": "Mul",
    "Relu": "Elu",
    "LeakyRelu": "Elu",
    "Erf": "Tanh",
    "Tanh": "Softsign",
    "Sigmoid": "HardSigmoid",
    "Sin": "Cos",
    "Sqrt": "Abs",
    "ReduceMean": "ReduceMax",
    "GlobalAveragePool": "GlobalMaxPool",
}
# Operators spelt out with one slip. Each step is its result, its operator and its inputs.
_WRONG_EXPANSIONS = {
    "Relu": ["m Abs a", "y Add a m"],  # Not halved.
    "Sigmoid": ["s Softplus a", "n Neg s", "y Exp n"],  # Of -a.
    "Softmax": ["e Exp a", "s ReduceSum e", "y Div e s"],  # Over all axes.
    "Sub": ["n Neg a", "y Add n b"],
    "Div": ["s Mul b b", "r Reciprocal s", "y Mul a r"],
}
_DROPPABLE = ("Relu", "LeakyRelu", "Erf", "Tanh", "Add", "Sub", "Mul", "Div", "Sqrt", "Softmax")
# A weight that is read all over the graph would make a hit too easy.
_MOST_READERS = 12


class NoSuchPlace(LookupError):
    """A conversion has taken away the node or the weight."""


@dataclass(frozen=True)
class Fault:
    kind: str
    # The reference's nodes that do their work wrongly now. A region that has one holds the fault.
    nodes: tuple[str, ...]
    # Changes a model whose external data is in the folder.
    plant: Callable[[onnx.ModelProto, Path], None]
    # The candidate's nodes that hold it too, since the reference has no name for them.
    new_nodes: tuple[str, ...] = ()
    # The reference's node that holds it, if a conversion has merged the new nodes into that.
    beside: str | None = None
    # The attribute or the operator that is wrong or passed by, which a cause must name.
    word: str = ""
    # It is in the scale or the zero point of a weight, and so makes that weight wrong.
    in_weight: bool = False


def draw_fault(model: onnx.ModelProto, kind: str, chance: random.Random) -> Fault | None:
    """None if the model has no place for that kind. Shapes must have been inferred."""
    faults = list(KINDS[kind](_Places(model), kind))
    return chance.choice(faults) if faults else None


class _Places:
    def __init__(self, model: onnx.ModelProto) -> None:
        graph = model.graph
        floats = {v.name for v in (*graph.value_info, *graph.output) if _is_float(v)}
        self.live = {value.name for value in graph.input}
        self.maker = {name: node for node in graph.node for name in node.output}
        for node in graph.node:
            if node.op_type != "Shape" and not self.live.isdisjoint(node.input):
                self.live.update(filter(None, node.output))
        self.nodes = [n for n in graph.node if n.output[0] in self.live and n.output[0] in floats]
        self._constants = constants_of(model)

    def weights(self) -> Iterator[tuple[str, list[int], tuple[str, ...]]]:
        """The name, the shape and the readers of each float constant."""
        readers: dict[str, list[str]] = {}
        for node in self.nodes:
            for name in node.input:
                readers.setdefault(name, []).append(node.name)
        for name, tensor in self._constants.items():
            if tensor.data_type == tensor.FLOAT and 0 < len(readers.get(name, ())) <= _MOST_READERS:
                yield name, list(tensor.dims), tuple(readers[name])


def _is_float(value: onnx.ValueInfoProto) -> bool:
    return value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT


def constants_of(model: onnx.ModelProto) -> dict[str, onnx.TensorProto]:
    held = {n.output[0]: n.attribute[0].t for n in model.graph.node if n.op_type == "Constant"}
    return held | {tensor.name: tensor for tensor in model.graph.initializer}


# Weights. Each change commutes with quantisation by one scale, and with float16.


def _weight_faults(fits, change):
    def faults(places: _Places, kind: str) -> Iterator[Fault]:
        for name, shape, readers in places.weights():
            if fits(shape):
                yield Fault(kind, readers, partial(change, name))

    return faults


def rewrite(model: onnx.ModelProto, folder: Path, names: list[str], change) -> None:
    constants = constants_of(model)
    tensor = next((constants[name] for name in names if name in constants), None)
    if tensor is None:
        raise NoSuchPlace(names[0])
    values = change(numpy_helper.to_array(tensor, str(folder)).copy())
    tensor.CopyFrom(numpy_helper.from_array(np.asarray(values), tensor.name))


def _rearranged(change):
    return lambda name, model, folder: rewrite(model, folder, [f"{name}_quantized", name], change)


def _scaled(factor: float):
    def change(values):
        return (values * factor).astype(values.dtype)

    def plant(name: str, model: onnx.ModelProto, folder: Path) -> None:
        if any(n.op_type == "QuantizeLinear" and n.input[0] == name for n in model.graph.node):
            raise NoSuchPlace(name)  # Its calibrated range would clip the fault away.
        constants = constants_of(model)
        scales = [f"{name}_scale", f"{name}_quantized_scale"]
        rewrite(model, folder, scales if f"{name}_quantized" in constants else [name], change)

    return plant


def _with_rows_repeated(values: np.ndarray) -> np.ndarray:
    count = max(1, len(values) // 16)
    values[:count] = values[-count:]
    return values


def _can_be_transposed(shape: list[int]) -> bool:
    return len(shape) >= 2 and shape[0] == shape[1] > 1


# Nodes


def _node_faults(changes):
    """`changes` yields a word for each change, and the function that makes it."""

    def faults(places: _Places, kind: str) -> Iterator[Fault]:
        for node in places.nodes:
            for word, change in changes(node, places):
                plant = partial(_change_node, node.name, change)
                yield Fault(kind, (node.name,), plant, word=word)

    return faults


def _change_node(name: str, change, model: onnx.ModelProto, folder: Path) -> None:
    change(_find(model, name))


def _find(model: onnx.ModelProto, name: str) -> onnx.NodeProto:
    for node in model.graph.node:
        if node.name in (name, f"{name}_quant"):
            return node
    raise NoSuchPlace(name)


def _setting(name: str, value):
    def change(node: onnx.NodeProto) -> None:
        kept = [attribute for attribute in node.attribute if attribute.name != name]
        del node.attribute[:]
        node.attribute.extend([*kept, helper.make_attribute(name, value)])

    return name, change


def _attribute_changes(node: onnx.NodeProto, places: _Places):
    old = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    match node.op_type:
        case "Softmax":
            yield _setting("axis", 2 if old.get("axis", -1) in (-1, 3) else -1)
        case "LeakyRelu":
            yield _setting("alpha", old.get("alpha", 0.01) + 0.1)
        case "LayerNormalization":
            yield _setting("epsilon", 0.05)
        case "ReduceMean" if "axes" in old:
            yield _setting("axes", [1])
        case "Gemm":
            yield _setting("alpha", 0.9)
        case "Conv" | "MaxPool" if any(old.get("pads", ())):
            half = len(old["pads"]) // 2
            totals = [a + b for a, b in zip(old["pads"][:half], old["pads"][half:], strict=True)]
            yield _setting("pads", [0] * half + totals)


def _operator_changes(node: onnx.NodeProto, places: _Places):
    if other := _OTHER_OPERATOR.get(node.op_type):
        yield other, lambda node: setattr(node, "op_type", other)


def _swaps(node: onnx.NodeProto, places: _Places):
    if node.op_type in ("Sub", "Div"):
        yield "", lambda node: node.input.reverse()


def _rewirings(places: _Places, kind: str) -> Iterator[Fault]:
    """An input comes from one node too early. If nothing else reads that node, it is dropped."""

    def rewire(slot: int, name: str, node: onnx.NodeProto) -> None:
        node.input[slot] = name

    readers = Counter(name for node in places.nodes for name in node.input)
    for node in (node for node in places.nodes if node.op_type == "Add"):
        for slot, name in enumerate(node.input):
            maker = places.maker.get(name)
            if name in places.live and maker and maker.op_type in _DROPPABLE:
                earlier = next(read for read in maker.input if read in places.live)
                plant = partial(_change_node, node.name, partial(rewire, slot, earlier))
                nodes = (node.name, maker.name) if readers[name] == 1 else (node.name,)
                yield Fault(kind, nodes, plant, word=maker.op_type)


def _drops(node: onnx.NodeProto, places: _Places):
    def bypass(slot: int, node: onnx.NodeProto) -> None:
        node.op_type, node.input[:] = "Identity", [node.input[slot]]
        del node.attribute[:]

    if node.op_type in _DROPPABLE:
        yield "", partial(bypass, [name in places.live for name in node.input].index(True))


def _insertions(places: _Places, kind: str) -> Iterator[Fault]:
    def insert(name: str, op: str, model: onnx.ModelProto, folder: Path) -> None:
        node = _find(model, name)
        if node.op_type.endswith("Integer"):
            raise NoSuchPlace(name)
        index = list(model.graph.node).index(node)
        made, node.output[0] = node.output[0], "before the extra node"
        model.graph.node.insert(
            index + 1, helper.make_node(op, node.output[:1], ["extra"], "extra")
        )
        model.graph.node.insert(index + 2, helper.make_node("Identity", ["extra"], [made], "same"))

    for node in places.nodes:
        if node.op_type not in ("MatMul", "Conv", "Gemm", "LSTM", "Gather"):
            for op in ("Relu", "Softsign"):
                yield Fault(kind, (), partial(insert, node.name, op), ("extra",), node.name, op)


def _expansions(places: _Places, kind: str) -> Iterator[Fault]:
    def expand(name: str, steps: list[str], model: onnx.ModelProto, folder: Path) -> None:
        node, nodes = _find(model, name), model.graph.node
        if node.name != name:
            raise NoSuchPlace(name)
        names = dict(zip("ab", node.input, strict=False)) | {"y": node.output[0]}
        index = list(nodes).index(node)
        del nodes[index]
        for offset, step in enumerate(steps):
            made, op, *read = step.split()
            names.setdefault(made, f"step {made}")
            new = helper.make_node(op, [names[r] for r in read], [names[made]], f"step{offset}")
            nodes.insert(index + offset, new)

    for node in places.nodes:
        if steps := _WRONG_EXPANSIONS.get(node.op_type):
            new = tuple(f"step{offset}" for offset in range(len(steps)))
            yield Fault(kind, (node.name,), partial(expand, node.name, steps), new)


KINDS = {
    "transposed weight": _weight_faults(
        _can_be_transposed, _rearranged(lambda w: w.swapaxes(0, 1))
    ),
    "scaled weight": _weight_faults(lambda shape: np.prod(shape) > 1, _scaled(1.1)),
    "rolled weight": _weight_faults(
        lambda shape: np.prod(shape) > 1, _rearranged(lambda w: np.roll(w, 1))
    ),
    "overwritten rows": _weight_faults(
        lambda shape: len(shape) >= 2 and shape[0] > 1, _rearranged(_with_rows_repeated)
    ),
    "wrong constant": _weight_faults(lambda shape: np.prod(shape) == 1, _scaled(3)),
    "wrong attribute": _node_faults(_attribute_changes),
    "wrong operator": _node_faults(_operator_changes),
    "swapped inputs": _node_faults(_swaps),
    "wrong input": _rewirings,
    "dropped node": _node_faults(_drops),
    "extra node": _insertions,
    "several nodes for one": _expansions,
}
