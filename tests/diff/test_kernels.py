"""A processor whose int8 kernels overflow. What is expected depends on the one that runs this."""

import numpy as np
import onnxruntime
from onnxruntime import quantization

import inspector
from tests.diff.test_proof import PRODUCT, model, normal, relative
from tests.support.building import saved


def test_an_overflowing_kernel_is_named_and_a_sound_one_is_not(tmp_path):
    w, x = np.sign(normal(0, 64, 32)) + normal(1, 64, 32, scale=0.03), normal(2, 20, 64)
    reference, candidate = (
        saved(model(PRODUCT % "MatMul(x, w)", w=w), tmp_path / "a"),
        tmp_path / "b",
    )
    quantization.quantize_dynamic(reference, candidate, weight_type=quantization.QuantType.QInt8)
    (got,) = onnxruntime.InferenceSession(candidate).run(None, {"x": x})
    overflows = relative(-x @ w, got) > 0.1
    [culprit] = inspector.compare(reference, candidate, {"x": x}).culprits
    assert culprit.expected != overflows
    assert ("kernel overflows on this processor" in culprit.cause) == overflows


def test_a_fault_is_proved_whether_or_not_its_kernel_overflows_too(tmp_path):
    w, x = np.sign(normal(0, 64, 32)) + normal(1, 64, 32, scale=0.03), normal(2, 20, 64)
    reference, faulty = (
        saved(model(PRODUCT % "MatMul(x, w)", w=each), tmp_path / name)
        for each, name in ((w, "a"), (w[::-1].copy(), "b"))
    )
    candidate = tmp_path / "c"
    quantization.quantize_dynamic(faulty, candidate, weight_type=quantization.QuantType.QInt8)
    (got,) = onnxruntime.InferenceSession(candidate).run(None, {"x": x})
    [culprit] = inspector.compare(reference, candidate, {"x": x}).culprits
    assert "in another order" in culprit.cause
    assert ("kernel overflows" in culprit.cause) == (relative(-x @ w[::-1], got) > 0.1)


def test_a_product_of_constants_is_blamed_on_its_kernel_or_on_rounding(tmp_path):
    queries, x = normal(2, 20, 64), normal(3, 20, 32)
    w = np.sign(normal(0, 64, 32)) + normal(1, 64, 32, scale=0.03)
    text = """g (float[20,32] x) => (float[20,32] y) {
        size = Shape(x)  zeros = ConstantOfShape(size)  zero = ReduceMax(zeros)
        q = Add(queries, zero)  p = MatMul(q, w)  y = Add(x, p) }"""
    reference, candidate = saved(model(text, w=w, queries=queries), tmp_path / "a"), tmp_path / "b"
    quantization.quantize_dynamic(reference, candidate, weight_type=quantization.QuantType.QInt8)
    (got,) = onnxruntime.InferenceSession(candidate).run(None, {"x": x})
    overflows = relative(x + queries @ w, got) > 0.1
    [culprit] = inspector.compare(reference, candidate, {"x": x}).culprits
    assert "make p_quant" in culprit.candidate_nodes and culprit.expected != overflows
    assert ("kernel overflows" in culprit.cause) == overflows
