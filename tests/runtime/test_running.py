import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

from inspector.base.errors import InputError, RunError, UnknownNameError
from inspector.base.sample import SAMPLE_INPUTS, SAMPLE_MODEL
from inspector.graph.loader import load
from inspector.runtime import run
from inspector.runtime.options import RunOptions
from inspector.runtime.runs import run_model, run_samples
from inspector.runtime.support import unsupported
from tests.support.building import make_model, parse_model

X = np.array([[1, -2, 3], [-4, 5, -6]], np.float32)
CHAIN = """
    g (float[n,3] x) => (float[n,3] y) <float[3] w = {1, 2, 3}> {
        [first] a = Relu(x)
        [second] b = Mul(a, w)
        [third] y = Neg(b)
    }"""
BRANCHES = """
    g (float[n,3] x, bool c) => (float[n,3] y) {
        a = Relu(x)
        [choice] y = If(c) <
            then_branch = t () => (float[n,3] yes) { yes = Neg(a) },
            else_branch = e () => (float[n,3] no) { no = Abs(x) }>
    }"""


def model(text, opset=21):
    return load(parse_model(text, opset))


def refusal(call, kind=RunError):
    with pytest.raises(kind) as raised:
        call()
    assert "\n" not in str(raised.value)
    return str(raised.value)


def test_outputs_equal_those_of_onnxruntime():
    feeds = dict(np.load(SAMPLE_INPUTS))
    expected = onnxruntime.InferenceSession(SAMPLE_MODEL).run(None, feeds)[0]
    np.testing.assert_array_equal(run(SAMPLE_MODEL, feeds)["logits"], expected)


def test_any_tensor_can_be_asked_for():
    found = run_model(model(CHAIN), {"x": X}, ["b", "x", "w", "a"])
    assert list(found) == ["b", "x", "w", "a"]
    np.testing.assert_array_equal(found["b"], np.maximum(X, 0) * [1, 2, 3])
    np.testing.assert_array_equal(found["w"], [1, 2, 3])


def test_a_tensor_before_a_failing_node_is_computed():
    broken = model("""g (float[n,3] x) => (float[7] y) <int64[1] s = {7}> {
        a = Relu(x)
        [bad] y = Reshape(a, s) }""")
    assert run_model(broken, {"x": X}, ["a"])["a"].shape == (2, 3)
    message = refusal(lambda: run_model(broken, {"x": X}))
    assert "'bad'" in message
    assert "cannot be reshaped" in message
    assert "::" not in message
    assert ".h:" not in message


def test_tensors_that_cannot_be_shown_are_refused():
    feeds = {"x": X, "c": np.array(True)}
    assert "choice" in refusal(lambda: run_model(model(BRANCHES), feeds, ["no"]), InputError)
    assert "'yes'" in refusal(lambda: run_model(model(BRANCHES), feeds, ["yess"]), UnknownNameError)


def test_what_a_body_reads_is_kept_for_an_inner_tensor():
    found = run_model(model(BRANCHES), {"x": X, "c": np.array(True)}, ["y", "a"])
    np.testing.assert_array_equal(found["y"], -np.maximum(X, 0))


@pytest.mark.parametrize(
    "dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.int4, np.float16]
)
def test_narrow_types_go_in_and_come_out(dtype):
    code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    nodes = [
        helper.make_node("Cast", ["x"], ["wide"], to=TensorProto.FLOAT),
        helper.make_node("Neg", ["wide"], ["negated"]),
        helper.make_node("Cast", ["negated"], ["y"], to=code),
    ]
    narrow = load(make_model(nodes, {"x": (code, [2, 3])}, {"y": (code, [2, 3])}))
    for tensors in (None, ["y", "negated"]):
        y = run_model(narrow, {"x": X.astype(dtype)}, tensors)["y"]
        assert y.dtype == dtype
        np.testing.assert_array_equal(y.astype(np.float32), -X)


def test_sequences_strings_and_optionals():
    mixed = model("""
        g (seq(float[n]) s, string[2] t, optional(float[1]) o)
            => (seq(float[n]) more, string[4] twice, bool has) <int64 zero = {0}> {
            first = SequenceAt(s, zero)
            more = SequenceInsert(s, first)
            twice = Concat<axis = 0>(t, t)
            has = OptionalHasElement(o)
        }""")
    found = run_model(mixed, {"s": [X[0], X[1, :2]], "t": np.array(["é", "$"]), "o": None})
    assert [item.tolist() for item in found["more"]] == [[1, -2, 3], [-4, 5], [1, -2, 3]]
    assert found["twice"].tolist() == ["é", "$", "é", "$"]
    assert not found["has"]


def test_maps_keep_their_integer_keys():
    node = helper.make_node("ZipMap", ["x"], ["y"], domain="ai.onnx.ml", classlabels_int64s=[7, 8])
    output = helper.make_empty_tensor_value_info("y")
    zipped = load(make_model([node], {"x": [1, 2]}, [output], domains={"ai.onnx.ml": 3}))
    assert run_model(zipped, {"x": X[:1, :2]})["y"] == [{7: 1.0, 8: -2.0}]


@pytest.mark.parametrize("x", [X[:0], X.T.copy().T, X[::-1]], ids=["empty", "fortran", "reversed"])
def test_any_array_crosses_the_pipe(x):
    np.testing.assert_array_equal(run_model(model(CHAIN), {"x": x}, ["a"])["a"], np.maximum(x, 0))


def test_repeated_node_names_do_not_stop_a_run():
    repeated = model(CHAIN.replace("[second]", "[first]"))
    assert run_model(repeated, {"x": X})["y"][0].tolist() == [-1, 0, -9]


def test_a_seed_gives_every_sample_the_same_draws():
    noisy = model("g (float[n,3] x) => (float[n,3] y) { y = RandomNormalLike(x) }")
    first, second = run_samples(noisy, [{"x": X}] * 2)
    assert not np.array_equal(first["y"], second["y"])
    first, second = run_samples(noisy, [{"x": X}] * 2, options=RunOptions(random_seed=1))
    np.testing.assert_array_equal(first["y"], second["y"])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (RunOptions(provider="abacus"), "no provider 'abacus'. Choose from"),
        (RunOptions(custom_ops="absent.so"), "absent.so: no such file"),
        (RunOptions(custom_ops=__file__), "is not a library of custom operators"),
    ],
)
def test_bad_settings_are_named(options, words):
    assert words in refusal(lambda: run_model(model(CHAIN), {"x": X}, options=options))


@pytest.mark.parametrize("provider", ["cpu", "CPUExecutionProvider"])
def test_providers_go_by_short_or_full_names(provider):
    assert run_model(model(CHAIN), {"x": X}, options=RunOptions(provider))["y"].shape == (2, 3)


def test_a_refused_model_gets_one_line():
    message = refusal(lambda: run_model(model(CHAIN.replace("Neg", "Nag")), {"x": X}))
    assert "refuses" in message
    assert "Nag" in message


def test_every_missing_operator_and_version_is_listed():
    assert unsupported(model(CHAIN)) == []
    lacks = unsupported(model(CHAIN.replace("Neg", "Nag").replace("Relu", "Rule"), opset=99))
    assert [node and node.name for node, _ in lacks] == [None, "first", "third"]
    assert "opset 99" in lacks[0][1]


def test_a_missing_kernel_is_placed_at_its_node():
    [(node, message)] = unsupported(model("g (bfloat16[2] x) => (y) { [odd] y = Tan(x) }", 22))
    assert node.name == "odd"
    assert "refuses" in message
