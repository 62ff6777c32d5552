"""Small random models, rewrites of them that compute the same, and changes of one node.

Node k is called "nk" and makes "tk", in bodies too. Every value stays finite.
"""

import random
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tests.support.building import make_model, value

UNARY = ("Tanh", "Sigmoid", "Neg", "Abs", "Relu", "Erf", "Sin", "Cos", "Softplus", "Identity")
BINARY = ("Add", "Sub", "Mul", "Max", "Min")
_FAMILIES = (UNARY, BINARY, ("ReduceMean", "ReduceMax"), ("Greater", "Less"))
_KINDS = (
    *("unary", "unary", "unary", "binary", "binary", "weight", "setting", "product", "turn"),
    *("softmax", "reduce", "half", "int", "where"),
)
_INPUTS = {"x": (4, 4), "z": (4,)}


class Typed(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: str = "float32"


class RandomModel:
    """A model of about ten nodes, with broadcasting, casts, integers, If and Loop."""

    def __init__(self, seed: int) -> None:
        self._chance, self._numbers = random.Random(seed), np.random.default_rng(seed)
        self._weights: dict[str, np.ndarray] = {}
        self._nodes: list[onnx.NodeProto] = []
        self._count = 0
        self.types = {name: Typed(name, shape) for name, shape in _INPUTS.items()}
        self.feeds = {name: self._normal(shape) for name, shape in _INPUTS.items()}
        pool = list(self.types.values())
        for _ in range(self._chance.randint(4, 9)):
            pool.append(self._grown(pool, depth=0))
        read = {name for node in nodes_of(self._nodes) for name in node.input}
        ends = [t for t in pool[len(_INPUTS) :] if t.name not in read]
        self.feeds = {name: feed for name, feed in self.feeds.items() if name in read}
        inputs = {name: _INPUTS[name] for name in self.feeds}
        self.model = make_model(self._nodes, inputs, map(_declared, ends), self._weights, opset=17)

    def _normal(self, shape) -> np.ndarray:
        return np.asarray(self._numbers.standard_normal(shape), np.float32)

    def _constant(self, array) -> Typed:
        array, name = np.asarray(array), f"w{len(self._weights)}"
        self._weights[name] = array
        return Typed(name, array.shape, array.dtype.name)

    def _node(self, op, *inputs: Typed, shape=None, dtype=None, **attributes) -> Typed:
        self._count += 1
        shape = np.broadcast_shapes(*(t.shape for t in inputs)) if shape is None else shape
        made = Typed(f"t{self._count}", shape, dtype or inputs[-1].dtype)
        names = [tensor.name for tensor in inputs]
        self._nodes.append(
            helper.make_node(op, names, [made.name], f"n{self._count}", **attributes)
        )
        self.types[made.name] = made
        return made

    def _cast(self, x: Typed, dtype: str) -> Typed:
        return self._node(
            "Cast", x, dtype=dtype, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        )

    def _grown(self, pool: list[Typed], depth: int) -> Typed:
        """One more float tensor."""
        pick, node = self._chance.choice, self._node
        x, other = pick(pool[-2:] + pool), pick(pool)
        if depth < 2 and self._chance.random() < 0.14:
            return pick([self._if, self._loop])(x, other, depth)
        match pick(_KINDS):
            case "binary":
                return node(pick(BINARY), x, other)
            case "weight":
                return node(pick(BINARY), x, self._constant(self._normal(pick([(), (4,), (4, 1)]))))
            case "setting":
                return node(pick(["LeakyRelu", "Elu"]), x, alpha=pick([0.25, 0.5]))
            case "product" if x.shape[-1] == 4:
                return node("MatMul", x, self._constant(self._normal((4, 4)) / 2), shape=x.shape)
            case "turn" if len(x.shape) == 2:
                return node("Transpose", x, shape=x.shape[::-1], perm=[1, 0])
            case "softmax" if len(x.shape) == 2:
                return node("Softmax", x, axis=pick([0, 1]))
            case "reduce" if x.shape == (4, 4):
                return node(pick(_FAMILIES[2]), x, shape=(4, 1), axes=[1])
            case "half":
                return self._cast(self._cast(x, "float16"), "float32")
            case "int":
                whole = self._cast(node("Mul", x, self._constant(np.float32(3))), "int64")
                more = self._constant(self._numbers.integers(1, 4, pick([(), (4,)])))
                return self._cast(node(pick(BINARY[:3]), whole, more), "float32")
            case "where":
                bound = self._constant(self._normal(()))
                return node("Where", node("Greater", x, bound, dtype="bool"), x, other)
        return node(pick(UNARY), x)

    def _square(self, x: Typed) -> Typed:
        if x.shape == (4, 4):
            return x
        return self._node("Add", x, self._constant(self._normal((4, 4))))

    def _body(self, pool: list[Typed], depth: int, is_loop: bool = False) -> onnx.GraphProto:
        outer, self._nodes = self._nodes, []
        end = self._grown(pool[:1], depth + 1)
        if is_loop or self._chance.random() < 0.6:
            end = self._node(self._chance.choice(BINARY), end, pool[1])
        end = self._square(self._node("Tanh", end) if is_loop else end)
        body, self._nodes = helper.make_graph(self._nodes, "body", [], [_declared(end)]), outer
        return body

    def _if(self, x: Typed, other: Typed, depth: int) -> Typed:
        total = self._node("ReduceSum", other, shape=(), keepdims=0)
        condition = self._node("Greater", total, self._constant(self._normal(())), dtype="bool")
        branches = {name: self._body([x, other], depth) for name in ("then_branch", "else_branch")}
        return self._node("If", condition, shape=(4, 4), dtype="float32", **branches)

    def _loop(self, x: Typed, other: Typed, depth: int) -> Typed:
        is_fixed = self._chance.random() < 0.3
        start = self._constant(self._normal((4, 4))) if is_fixed else self._square(x)
        key = len(self._weights)
        passes = self._constant(np.int64(self._chance.randint(2, 3)))
        state, goes_on = Typed(f"state{key}", (4, 4)), value(f"on{key}", [], bool)
        body = self._body([state, other], depth, is_loop=True)
        body.input.extend([value(f"pass{key}", [], np.int64), goes_on, _declared(state)])
        body.output.insert(0, goes_on)
        return self._node("Loop", passes, self._constant(True), start, shape=(4, 4), body=body)


def _declared(tensor: Typed) -> onnx.ValueInfoProto:
    return value(tensor.name, tensor.shape, tensor.dtype)


def nodes_of(nodes) -> Iterator[onnx.NodeProto]:
    """With those of their bodies."""
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from nodes_of(attribute.g.node)


def _graphs(graph: onnx.GraphProto) -> list[onnx.GraphProto]:
    bodies = (a.g for node in nodes_of(graph.node) for a in node.attribute if a.HasField("g"))
    return [graph, *bodies]


def _copy(model: onnx.ModelProto) -> onnx.ModelProto:
    return onnx.ModelProto.FromString(model.SerializeToString())


def rewritten(made: RandomModel, seed: int) -> onnx.ModelProto:
    """A model that gives the same bits, with about half of its nodes written otherwise."""
    chance, model = random.Random(seed), _copy(made.model)
    for graph in reversed(_graphs(model.graph)):
        nodes = [
            new
            for node in graph.node
            for new in (_equal_nodes(node, made, chance) if chance.random() < 0.5 else [node])
        ]
        del graph.node[:]
        graph.node.extend(nodes)
    for name, number in {"minus one": -1, "zero": 0}.items():
        model.graph.initializer.append(numpy_helper.from_array(np.float32(number), name))
    return model


def _equal_nodes(node: onnx.NodeProto, made: RandomModel, chance: random.Random) -> list:
    op, reads, [end] = node.op_type, list(node.input), node.output
    inner = f"{end}.inner"

    def new(op, inputs, output, **attributes):
        return helper.make_node(op, inputs, [output], f"make {output}", **attributes)

    if op == "If":
        node.input[0] = inner
        first, second = node.attribute
        first.name, second.name = second.name, first.name
        return [new("Not", reads, inner), node]
    if op == "Neg":
        return [new("Mul", [*reads, "minus one"], end)]
    if op == "Relu":
        return [new("Max", [*reads, "zero"], end)]
    if op == "Abs":
        return [new("Neg", reads, inner), new("Max", [*reads, inner], end)]
    if op == "Sub":
        return [new("Neg", reads[1:], inner), new("Add", [reads[0], inner], end)]
    if op == "Greater":
        return [new("Less", reads[::-1], end)]
    if op in BINARY and chance.random() < 0.5:
        return [new(op, reads[::-1], end)]
    node.output[0] = inner
    if made.types[end].dtype != "float32" or chance.random() < 0.5:
        return [node, new("Identity", [inner], end)]
    twice = "Transpose" if len(made.types[end].shape) == 2 and chance.random() < 0.5 else "Neg"
    return [node, new(twice, [inner], f"{end}.turned"), new(twice, [f"{end}.turned"], end)]


def changed(made: RandomModel, seed: int) -> tuple[onnx.ModelProto, str]:
    """The model with another operator, attribute, weight or input at one node, and its name."""
    chance, model = random.Random(seed), _copy(made.model)
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    while True:
        graph = chance.choice([g for g in _graphs(model.graph) for _ in g.node])
        place = chance.randrange(len(graph.node))
        node, kind = graph.node[place], chance.choice(["operator", "attribute", "weight", "wire"])
        slot = chance.randrange(len(node.input))
        name, is_float = node.input[slot], made.types[node.output[0]].dtype != "int64"
        family = next((ops for ops in _FAMILIES if node.op_type in ops), ())
        if kind == "operator" and family and (is_float or family is BINARY):
            node.op_type = chance.choice([op for op in family if op != node.op_type])
        elif kind == "attribute" and node.op_type in ("LeakyRelu", "Elu"):
            node.attribute[0].f *= 1.5
        elif kind == "attribute" and node.op_type == "Softmax":
            node.attribute[0].i = 1 - node.attribute[0].i
        elif kind == "attribute" and node.op_type == "Sub" and len(set(node.input)) == 2:
            node.input.reverse()
        elif kind == "weight" and name in weights and weights[name].data_type != TensorProto.BOOL:
            old = numpy_helper.to_array(weights[name])
            new = chance.choice([old * 2, old + 1, np.roll(old, 1) if old.size > 1 else -old])
            if node.op_type == "Loop" and name == node.input[0]:
                new = old + 1
            weights[name].CopyFrom(numpy_helper.from_array(np.asarray(new, old.dtype), name))
        elif kind == "wire" and name in made.types:
            earlier = [made.types[n.output[0]] for n in graph.node[:place]]
            earlier += [made.types[n] for n in made.feeds]
            alike = [t.name for t in earlier if t[1:] == made.types[name][1:] and t.name != name]
            if not alike:
                continue
            node.input[slot] = chance.choice(alike)
        else:
            continue
        return model, node.name
