"""Edits that would break a model. onnxruntime is the judge of which do."""

import numpy as np
import onnxruntime
import pytest
from onnx.helper import make_node

import inspector
from inspector import edit
from inspector.base.errors import EditError
from inspector.tasks import edits
from tests.support.building import make_model, parse_model, saved
from tests.support.cli import run_cli

PICKING = """
g (float[2,3] x) => (float[1,3] y) <int64[1] i = {1}> { [pick] y = Gather(x, i) }"""
BRANCHES = """
g (float[2] x, bool flag) => (int64[2] y) {
    y = If(flag) <
        then_branch = yes () => (int64[2] a) { [cast] a = Cast <to = 7> (x) },
        else_branch = no () => (int64[2] b) { b = Cast <to = 7> (x) }>
}"""
LOOP = """
g (float[2] x) => (float[2] y) <int64 n = {2}> {
    y = Loop(n, "", x) <body = b (int64 i, bool c, float[2] v) => (bool d, float[2] w) {
        d = Identity(c)  [cast] w = Cast <to = 1> (v) }>
}"""


def one_node(op, shape, weights, **attrs):
    arrays = {
        f"w{index}": given if isinstance(given, np.ndarray) else np.ones(given, np.float32)
        for index, given in enumerate(weights)
    }
    node = make_node(op, ["x", *arrays], ["y"], "n", **attrs)
    proto = make_model([node], {"x": shape}, [], arrays)
    proto.graph.output.add(name="y")
    return proto


def run_directly(proto):
    feeds = {v.name: np.ones(v.shape, v.dtype) for v in inspector.load(proto).graph.inputs}
    return onnxruntime.InferenceSession(proto.SerializeToString()).run(None, feeds)


BREAKING = [
    (one_node("Conv", [1, 2, 5, 5], [(4, 2, 3, 3)]), "n", "kernel_shape", [2, 2]),
    (one_node("ConvTranspose", [1, 2, 5], [(2, 3, 3), (3,)]), "n", "group", 2),
    (one_node("Gemm", [3, 4], [(4, 5), (5,)]), "n", "transB", 1),
    (one_node("Gemm", [3, 3], [(3, 5), (5,)]), "n", "transB", 1),
    (one_node("LSTM", [3, 1, 2], [(1, 16, 2), (1, 16, 4)], hidden_size=4), "n", "hidden_size", 2),
    (
        one_node("GRU", [3, 1, 2], [(1, 12, 2), (1, 12, 4)], hidden_size=4),
        *("n", "direction", "bidirectional"),
    ),
    (one_node("QuantizeLinear", [2, 3], [(3,), np.zeros(3, np.uint8)]), "n", "axis", 0),
    (parse_model(BRANCHES), "cast", "to", 6),
    (parse_model(LOOP), "cast", "to", 6),
]


@pytest.mark.parametrize(("proto", "node", "name", "value"), BREAKING)
def test_what_onnxruntime_fails_on_is_refused_and_checked(proto, node, name, value):
    run_directly(proto)
    with pytest.raises(EditError, match="would fail"):
        edit.set_attribute(proto, node, name, value)

    forced = inspector.load(proto)
    forced.node(node).attrs[name] = value
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        run_directly(forced.to_proto())
    assert "shape-mismatch" in [problem.kind for problem in inspector.check(forced).problems]


@pytest.mark.parametrize(
    "proto",
    [
        one_node("Conv", [1, 2, 5], [(4, 2, 3), (3,)]),
        one_node("Gemm", [3, 4], [(4, 5), (4,)]),
        one_node("PRelu", [2, 3], [(2,)]),
        one_node("LayerNormalization", [2, 3], [(4,)]),
        one_node("InstanceNormalization", [1, 2, 3], [(3,), (3,)]),
        parse_model("g (float[2] x) => (int64 y) <int64 i = {1}> { s = Shape(x) y = Gather(s, i)}"),
    ],
)
def test_check_finds_weights_that_do_not_fit(proto):
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        run_directly(proto)
    problems = inspector.check(proto).problems
    assert ("error", "shape-mismatch") in [(p.severity, p.kind) for p in problems]


def test_a_constant_keeps_one_value():
    proto = parse_model("g () => (float y) { [c] y = Constant <value = float {1}> () }")
    assert run_directly(edit.set_attribute(proto, "c", "value_float", 2).model.to_proto()) == [2]


@pytest.fixture
def replacing(tmp_path):
    def replace(text, index):
        np.save(tmp_path / "i.npy", [index])
        flag = ("--replace-weight", f"i={tmp_path / 'i.npy'}")
        return run_cli("edit", saved(text, tmp_path / "m.onnx"), *flag, "-o", tmp_path / "out.onnx")

    return replace


def test_a_fault_that_only_a_run_shows_is_refused(replacing, tmp_path):
    assert "out of data bounds" in replacing(PICKING, 5).refusal()
    assert not (tmp_path / "out.onnx").exists()
    assert replacing(PICKING, 0).code == 0


def test_a_model_that_did_not_run_can_still_be_edited(replacing):
    assert replacing(PICKING.replace("{1}", "{7}"), 5).code == 0


def test_a_large_model_is_not_run_and_says_so(replacing, monkeypatch):
    monkeypatch.setattr(edits, "MAX_TRIED_BYTES", 4)
    assert "too large for a trial run" in replacing(PICKING, 5).out
