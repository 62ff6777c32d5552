"""`diff` on a long table beside a plain script, and on many outputs beside fewer."""

import tempfile
from pathlib import Path

import numpy as np
from onnx import TensorProto
from onnx.helper import make_node

from tests.benchmarks.harness import Result, inspector, measure, python
from tests.support.building import make_model, saved

_SCRIPT = """
import sys, numpy as np, onnxruntime
rows = np.loadtxt(sys.argv[3], np.float32, delimiter=",", skiprows=1)
first, second = (
    onnxruntime.InferenceSession(path).run(None, {"x": rows})[0] for path in sys.argv[1:3]
)
print(np.mean(first.argmax(1) == second.argmax(1)))
"""
_COLUMNS, _ROWS = 20, 100_000


def benchmark():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        yield _long_table(folder)
        yield _many_outputs(folder)


def _long_table(folder: Path) -> Result:
    table, header = folder / "rows.csv", ",".join(f"x{n}" for n in range(_COLUMNS))
    rows = np.random.default_rng(0).normal(size=(_ROWS, _COLUMNS))
    np.savetxt(table, rows, "%.5f", ",", header=header, comments="")
    pair = [_classifier(folder / f"{n}.onnx", kind) for n, kind in enumerate(("f4", "f2"))]
    ours, plain = measure(
        inspector("diff", *pair, "--inputs", table, "--min-top1", 0.99),
        python(_SCRIPT, *pair, table),
        repeats=3,
    )
    work = f"diff, a classifier on {_ROWS:,} rows of CSV"
    return Result(work, ours.seconds, "s", plain.seconds, "plain script", at_most=5)


def _classifier(path: Path, stored_as: str) -> Path:
    rng = np.random.default_rng(1)
    shapes = {"v.stored": (_COLUMNS, 64), "w.stored": (64, 5)}
    weights = {n: rng.normal(0, 0.3, s).astype(stored_as) for n, s in shapes.items()}
    nodes = [
        *(make_node("Cast", [f"{name}.stored"], [name], to=TensorProto.FLOAT) for name in "vw"),
        make_node("MatMul", ["x", "v"], ["hidden"]),
        make_node("Relu", ["hidden"], ["active"]),
        make_node("MatMul", ["active", "w"], ["logits"]),
        make_node("Softmax", ["logits"], ["odds"]),
    ]
    return saved(make_model(nodes, {"x": ["n", _COLUMNS]}, {"odds": ["n", 5]}, weights), path)


def _many_outputs(folder: Path) -> Result:
    models = (_fan(folder / f"fan{count}.onnx", count) for count in (5000, 500))
    many, few = measure(*(inspector("diff", model, model) for model in models), repeats=1)
    return Result("diff, 5,000 outputs", many.seconds, "s", few.seconds, "500 outputs", at_most=10)


def _fan(path: Path, count: int) -> Path:
    """Each output has four columns, as boxes do."""
    nodes = [make_node("Mul", ["x", f"w{n}"], [f"y{n}"]) for n in range(count)]
    weights = {f"w{n}": np.float32(n + 1) for n in range(count)}
    outputs = {f"y{n}": [1, 4] for n in range(count)}
    return saved(make_model(nodes, {"x": [1, 4]}, outputs, weights), path)
