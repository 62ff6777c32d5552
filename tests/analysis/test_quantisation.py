"""Real values are checked against onnxruntime's kernels, or the floats that it quantised."""

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from onnx.helper import make_node
from onnxruntime import quantization

from inspector.analysis.quantisation import quantisation_of
from inspector.analysis.values.tensor import names_to_compute, tensor_values
from inspector.graph.loader import load
from inspector.runtime.runs import run_model
from tests.support import models
from tests.support.building import make_model, saved

RANDOM = np.random.default_rng(0)
FEEDS = {"x": RANDOM.normal(size=(1, 4, 4, 4)).astype(np.float32)}
# Square, with channels of very different size, so that a wrong axis cannot pass.
SPREAD = np.float32([1, 10, 100, 1000])
WEIGHTS = {
    "conv": RANDOM.normal(size=(4, 4, 1, 1)).astype(np.float32) * SPREAD[:, None, None, None],
    "product": RANDOM.normal(size=(4, 4)).astype(np.float32) * SPREAD,
}


def real_values(tensor, computed=None):
    values = tensor_values(tensor, computed or {})
    axes = [range(size) for size in values.elements.shape]
    return values.dequantiser.real(values.elements.take(axes), axes)


@pytest.mark.parametrize(
    ("scale_shape", "attributes"),
    [
        ((), {}),
        ((5,), {}),
        ((5,), {"axis": 0}),
        ((3,), {"axis": -1}),
        ((5, 3, 3), {"axis": 1, "block_size": 2}),
    ],
)
def test_qdq_agrees_with_onnxruntime(scale_shape, attributes):
    weights = {
        "w": RANDOM.integers(0, 256, (5, 5, 3), np.uint8),
        "scale": RANDOM.uniform(0.1, 1, scale_shape).astype(np.float32),
        "zero": RANDOM.integers(0, 256, scale_shape, np.uint8),
    }
    node = make_node("DequantizeLinear", list(weights), ["y"], **attributes)
    proto = make_model([node], {}, {"y": None}, weights)
    (expected,) = onnxruntime.InferenceSession(proto.SerializeToString()).run(None, {})
    np.testing.assert_allclose(real_values(load(proto).tensor("w")), expected, rtol=1e-6)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.samples = iter([FEEDS])

    def get_next(self):
        return next(self.samples, None)


@pytest.mark.parametrize("form", ["dynamic", "QOperator", "QDQ"])
def test_each_form_of_the_quantiser_gives_its_floats_back(tmp_path, form):
    nodes = [make_node("Conv", ["x", "conv"], ["c"]), make_node("MatMul", ["c", "product"], ["y"])]
    source = saved(
        make_model(nodes, {"x": [1, 4, 4, 4]}, {"y": None}, WEIGHTS), tmp_path / "f.onnx"
    )
    target = tmp_path / "q.onnx"
    if form == "dynamic":
        kind = quantization.QuantType.QUInt8
        quantization.quantize_dynamic(source, target, per_channel=True, weight_type=kind)
    else:
        kind = quantization.QuantFormat[form]
        quantization.quantize_static(source, target, Calibration(), kind, per_channel=True)

    model = load(target)
    for name, expected in WEIGHTS.items():
        found = real_values(model.tensor(f"{name}_quantized"))
        np.testing.assert_allclose(found, expected, atol=np.abs(expected).max() / 100)
    channels = tensor_values(model.tensor("product_quantized")).overview.channels
    np.testing.assert_allclose(
        channels.high / SPREAD, WEIGHTS["product"].max(0) / SPREAD, atol=0.03
    )
    stored = next(node for node in model.tensor("x").consumers).outputs[0]
    found = real_values(stored, run_model(model, FEEDS, names_to_compute(stored)))
    np.testing.assert_allclose(found, FEEDS["x"], atol=0.03)


def test_every_integer_weight_of_minilm_has_its_scale():
    graph = load(models.minilm_int8()).graph
    stored = [weight for weight in graph.initializers if weight.name.endswith("_quantized")]
    assert len(stored) == 6 * 6 + 3
    for weight in stored:
        assert quantisation_of(weight).scale.name == weight.name.replace("_quantized", "_scale")


def test_a_scale_that_does_not_fit_gives_no_real_values():
    weights = {"w": np.zeros((2, 3), np.int8), "scale": np.ones(7, np.float32)}
    node = make_node("DequantizeLinear", list(weights), ["y"])
    model = load(make_model([node], {}, {"y": None}, weights))
    assert tensor_values(model.tensor("w")).dequantiser is None
    assert quantisation_of(model.tensor("scale")) is None


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zero_points", [None, "packed", "float"])
def test_a_packed_matrix_is_what_onnxruntime_multiplies_by(bits, zero_points):
    if zero_points == "float" and bits != 4:
        zero_points = None  # onnxruntime has no such kernel.
    rows, columns, blocks = 40, 5, 3
    weights = {
        "w": RANDOM.integers(0, 256, (columns, blocks, 2 * bits), np.uint8),
        "scale": RANDOM.uniform(0.1, 1, columns * blocks).astype(np.float32),
    }
    if zero_points == "packed":
        weights["zero"] = RANDOM.integers(0, 256, columns * -(-blocks * bits // 8), np.uint8)
    elif zero_points:
        weights["zero"] = RANDOM.uniform(0, 15, columns * blocks).astype(np.float32)
    sizes = {"K": rows, "N": columns, "bits": bits, "block_size": 16}
    node = make_node("MatMulNBits", ["x", *weights], ["y"], domain="com.microsoft", **sizes)
    proto = make_model([node], {"x": (rows, rows)}, {"y": None}, weights)
    proto.opset_import.add(domain="com.microsoft", version=1)
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    (expected,) = session.run(None, {"x": np.eye(rows, dtype=np.float32)})
    np.testing.assert_allclose(real_values(load(proto).tensor("w")).T, expected, atol=1e-4)


@pytest.mark.parametrize("storage", ["uint8", "int4", "uint4"])
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_a_packed_table_is_what_onnxruntime_gathers_from(storage, has_zero_points):
    def stored(width):
        if storage == "uint8":
            return RANDOM.integers(0, 256, (6, width // 2), np.uint8)
        return RANDOM.integers(0, 8, (6, width)).astype(getattr(ml_dtypes, storage))

    weights = {"w": stored(32), "rows": np.arange(6), "scale": RANDOM.random((6, 2), np.float32)}
    weights |= {"zero": stored(2)} if has_zero_points else {}
    node = make_node("GatherBlockQuantized", weights, ["y"], domain="com.microsoft", block_size=16)
    proto = make_model([node], {}, {"y": None}, weights)
    proto.opset_import.add(domain="com.microsoft", version=1)
    (expected,) = onnxruntime.InferenceSession(proto.SerializeToString()).run(None, {})
    np.testing.assert_allclose(real_values(load(proto).tensor("w")), expected, atol=1e-5)
