import numpy as np
import pytest
from onnx.helper import make_node

import inspector
from tests.support import conversions
from tests.support.building import make_model, saved
from tests.support.cli import run_cli

WEIGHT = np.random.default_rng(0).normal(0, 1, (32, 8)).astype(np.float32)
X = np.random.default_rng(1).normal(0, 1, (50, 32)).astype(np.float32)


@pytest.fixture
def reference(tmp_path):
    nodes = [make_node("MatMul", ["x", "w"], ["y"], "product")]
    return saved(
        make_model(nodes, {"x": ["n", 32]}, {"y": ["n", 8]}, {"w": WEIGHT}), tmp_path / "f.onnx"
    )


@pytest.mark.parametrize(
    ("convert", "options", "expected"),
    [
        (conversions.with_data_file, {}, ("float32", None, False)),
        (conversions.dynamic_int8, {"per_channel": True}, ("uint8", "channel", True)),
        (conversions.four_bit, {}, ("uint4", "block of 32", False)),
        (conversions.four_bit, {"accuracy_level": 4}, ("uint4", "block of 32", True)),
    ],
)
def test_how_a_layer_is_stored_and_run(reference, convert, options, expected):
    path = convert(reference, reference.with_name("q.onnx"), **options)
    [layer] = inspector.cost(path, layers=True).layers
    assert (layer.type, layer.granularity, layer.in_integers) == expected


def test_what_a_layer_clips_and_creates(reference):
    path = conversions.qoperator(reference, reference.with_name("q.onnx"), [{"x": X}, {"x": X}])
    np.savez(inputs := path.with_name("x.npz"), x=X * 2)
    arguments = "cost", path, "--layers", "--inputs", inputs, "--against", reference
    [layer] = run_cli(*arguments, "--json").json()["layers"]
    got = inspector.run(path, inputs)["y"]
    assert layer["clipped"] == pytest.approx(np.isin(got, [got.min(), got.max()]).mean())
    assert layer["clipped"] > 0.02
    assert layer["error"] > 0.05
    [unfused] = inspector.cost(
        conversions.qdq(reference, path, [{"x": X}]), layers=True, optimize="none"
    ).layers
    assert (unfused.kernel, unfused.in_integers) == ("MatMul", False)
