"""`diff` of a graph with itself: its time must follow the count of nodes, in any shape."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx.helper import make_node

from tests.benchmarks.harness import Command, Result, inspector, measure
from tests.support import models
from tests.support.building import make_model, saved
from tests.support.cache import cached

_CHAIN = 10_000
_SHAPE = {"x": ["batch", 8]}


def benchmark() -> Iterator[Result]:
    overflowing = cached("chain-overflowing.onnx", lambda path: saved(_overflowing_chain(), path))
    for what, path in (("", models.chain_model_path(_CHAIN)), (" that overflows", overflowing)):
        compared, listed = measure(_diff(path), inspector("list", path), repeats=3)
        work = f"diff of a {_CHAIN:,}-node chain{what}"
        yield Result(work, compared.seconds, "s", listed.seconds, "list", at_most=8)

    few, many = measure(_diff(_fan(200)), _diff(_fan(2000)), repeats=3)
    yield Result("diff of 2,000 parallel Adds", many.seconds, "s", few.seconds, "200", at_most=8)


def _diff(path: Path) -> Command:
    def write(target: Path) -> None:
        with target.open("wb") as file:
            np.savez(file, x=np.random.default_rng(0).standard_normal((2, 8), np.float32))

    return inspector("diff", path, path, "--inputs", cached("chain-inputs.npz", write))


def _overflowing_chain() -> onnx.ModelProto:
    """With no Tanh and larger weights, its values are NaN from about node 200 on."""
    model = models.chain_model(_CHAIN)
    for node in model.graph.node:
        node.op_type = "Abs" if node.op_type == "Tanh" else node.op_type
    for weight in model.graph.initializer:
        weight.raw_data = (np.frombuffer(weight.raw_data, np.float32) * 10).tobytes()
    return model


def _fan(count: int) -> Path:
    """`count` Adds that all read the input, and one Concat of them."""
    random = np.random.default_rng(0)
    weights = {f"w{index}": random.standard_normal(8, np.float32) for index in range(count)}
    adds = [make_node("Add", ["x", name], [f"{name}+x"], f"add {name}") for name in weights]
    joined = make_node("Concat", [add.output[0] for add in adds], ["y"], "join", axis=1)
    model = make_model([*adds, joined], _SHAPE, {"y": ["batch", 8 * count]}, weights)
    return cached(f"fan-{count}.onnx", lambda path: saved(model, path))
