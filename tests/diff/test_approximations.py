"""What converters do on purpose is judged by the tolerance. Its near relatives are faults."""

from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

import inspector
from tests.support import conversions
from tests.support.building import parse_model

ROWS = "g (float[16,32] x) => (float[16,32] y) { %s }"
NUMBERS = {"half": 0.5, "one": 1, "root": 2**0.5, "a": 0.044715, "b": 0.7978846, "c": 1.702}
ERF_GELU = "d = Div(x, root) e = Erf(d) f = Add(e, one) h = Mul(x, f) y = Mul(h, half)"
TANH_GELU = """s = Mul(x, x) t = Mul(s, x) u = Mul(t, a) v = Add(x, u) d = Mul(v, b) e = Tanh(d)
    f = Add(e, one) h = Mul(x, f) y = Mul(h, half)"""
ASSETS = Path(__file__).parents[2] / "assets"


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def model(body, **weights):
    made = parse_model(ROWS % body)
    made.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    numbers = {name: np.float32(number) for name, number in NUMBERS.items()}
    read = {name for node in made.graph.node for name in node.input}
    for name, values in (numbers | weights).items():
        if name in read:
            made.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(values), name))
    return made


def compared(reference, candidate):
    return inspector.compare(reference, candidate, {"x": normal(9, 16, 32)}, max_error=1)


def kinds(result):
    return {culprit.kind for culprit in result.culprits} - {"rounding"}


@pytest.mark.parametrize(
    ("exact", "close"),
    [
        ("y = Gelu(x)", 'y = Gelu<approximate="tanh">(x)'),
        (ERF_GELU, 'y = Gelu<approximate="tanh">(x)'),
        (ERF_GELU, "y = com.microsoft.FastGelu(x)"),
        (ERF_GELU, TANH_GELU),
        ("y = Div(x, root)", "k = Constant<value_float=1.414>() y = Div(x, k)"),
        ("y = HardSigmoid<alpha=0.16666667>(x)", "y = HardSigmoid<alpha=0.1666>(x)"),
        ("y = Gelu(x)", TANH_GELU),
        ("y = Gelu(x)", "s = Mul(x, c) t = Sigmoid(s) y = Mul(x, t)"),
    ],
)
def test_a_function_that_stays_close_is_an_approximation(exact, close):
    result = compared(model(exact), model(close))
    assert kinds(result) == {"approximation"} and result.match


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("y = Erf(x)", "y = Tanh(x)"),
        ("y = Sigmoid(x)", "y = HardSigmoid(x)"),
        ("y = Relu(x)", "y = LeakyRelu<alpha=0.001>(x)"),
        ("y = Elu(x)", "y = Elu<alpha=1.005>(x)"),
        ("y = Add(x, small)", "y = Sub(x, small)"),
    ],
)
def test_one_that_is_only_near_on_these_inputs_or_has_a_wrong_number_is_a_fault(right, wrong):
    result = compared(*(model(body, small=np.float32(0.001)) for body in (right, wrong)))
    assert kinds(result) == {"fault"} and result.match is False


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        (lambda w: w + 0.05 * normal(1, 32, 32), "approximation"),
        (lambda w: w + 0.4 * normal(1, 32, 32), "approximation"),
        (lambda w: w * np.float32(1.01), "fault"),
        (lambda w: normal(1, 32, 32), "fault"),
    ],
)
def test_a_weight_may_move_a_little_if_it_has_no_pattern(change, kind):
    w = normal(0, 32, 32)
    result = compared(*(model("y = MatMul(x, w)", w=each) for each in (w, change(w))))
    assert kinds(result) == {kind}


def test_the_gains_of_another_norm_are_a_fault_though_they_are_near():
    pair = (model("y = Mul(x, g)", g=1 + normal(seed, 32) / 10) for seed in (0, 1))
    assert kinds(compared(*pair)) == {"fault"}


@pytest.mark.parametrize("narrow", [np.float16, ml_dtypes.bfloat16])
def test_even_one_number_may_have_passed_through_a_narrow_float(narrow):
    pair = (model("y = Mul(x, k)", k=np.float32(k)) for k in (0.1, narrow(0.1)))
    result = compared(*pair)
    assert kinds(result) == {"approximation"} and np.dtype(narrow).name in result.culprits[0].cause


@pytest.mark.parametrize(
    ("stored", "kind"), [(np.asarray, "approximation"), (np.transpose, "fault")]
)
def test_the_weight_of_an_unknown_operator_is_measured(stored, kind, tmp_path):
    w = normal(0, 32, 32)
    onnx.save(model("p = MatMul(x, w) y = Tanh(p)", w=stored(w) / 8), tmp_path / "float.onnx")
    coded = conversions.code_book(tmp_path / "float.onnx", tmp_path / "coded.onnx")
    result = compared(model("p = MatMul(x, w) y = Tanh(p)", w=w / 8), coded)
    assert kinds(result) == {kind} and "as measured on MatMulBnb4" in result.culprits[0].cause


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        (lambda b: b + normal(2, 32) / 5, "approximation"),
        (np.flip, "fault"),
        (np.zeros_like, "fault"),
    ],
)
def test_a_quantiser_may_correct_a_bias_by_more_than_its_size(change, kind):
    w, b = normal(0, 32, 32), normal(1, 32) / 10
    scale = np.abs(w).max() / np.float32(127)
    stored = {"q": np.rint(w / scale).astype(np.int8), "s": scale}
    body = "p = MatMul(x, w) r = Add(p, bias) y = Relu(r)"
    quantised = model(f"w = DequantizeLinear(q, s) {body}", bias=change(b), **stored)
    assert kinds(compared(model(body, w=w, bias=b), quantised)) == {kind}


@pytest.mark.parametrize(
    "narrowing",
    [
        "q = QuantizeLinear(p, half, zero) e = DequantizeLinear(q, half, zero)",
        "q = Cast<to=17>(p) e = Cast<to=1>(q)",
    ],
)
def test_float8_is_called_float8(narrowing):
    zero = np.zeros((), ml_dtypes.float8_e4m3fn)
    narrow = model(f"p = Sin(x) {narrowing} y = Tanh(e)", zero=zero)
    [culprit] = compared(model("p = Sin(x) y = Tanh(p)"), narrow).culprits
    assert culprit.expected and "float8_e4m3fn" in culprit.cause


@pytest.mark.parametrize("is_stored", [False, True])
def test_a_float8_range_that_clips(is_stored):
    w, scale, narrow = normal(0, 32, 32), np.float32(1 / 448), ml_dtypes.float8_e4m3fn
    given = {"w": w, "s": scale, "zero": np.zeros((), narrow)}
    body = "p = MatMul(x, w) q = QuantizeLinear(p, s, zero) y = DequantizeLinear(q, s, zero)"
    if is_stored:
        given["q"] = (w / scale).clip(-448, 448).astype(narrow)
        body = "e = DequantizeLinear(q, s, zero) y = MatMul(x, e)"
    result = compared(model("y = MatMul(x, w)", w=w), model(body, **given))
    [culprit] = result.culprits
    assert result.match and ("is clipped at 1 " if is_stored else "[-1, 1] sat") in culprit.cause
    assert culprit.proof.created < 0.05 < 0.3 < culprit.created


def test_a_repaired_model_has_no_fault(tmp_path):
    reference, rows = ASSETS / "digits.onnx", ASSETS / "digits.npz"
    mended = tmp_path / "mended.onnx"
    assert inspector.repair(
        reference, ASSETS / "digits.int8.onnx", mended, rows, max_error=0.03
    ).met
    result = inspector.compare(reference, mended, rows, max_error=0.03)
    assert result.match and kinds(result) <= {"approximation"}


@pytest.mark.parametrize("activation", ["Clip(p, low, high)", "Relu(p)"])
def test_a_tuned_weight_hides_no_fault_in_its_region(activation):
    w = normal(0, 32, 32) * 0.1
    bounds = {"low": np.float32(0), "high": np.float32(6)} if "Clip" in activation else {}
    reference = model(f"p = Gemm(x, w) y = {activation}", w=w, **bounds)
    fused = 'y = com.microsoft.FusedGemm<activation="Relu">(x, w)'
    candidate = model(fused, w=w * (1 + 0.01 * normal(1, 32, 32)))
    result = inspector.compare(reference, candidate, {"x": normal(3, 16, 32)}, max_error=0.1)
    [culprit] = result.culprits
    assert (result.match, culprit.kind) == ((False, "fault") if bounds else (True, "approximation"))
    assert not (result.match and result.warnings)
