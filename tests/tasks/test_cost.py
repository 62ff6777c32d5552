import numpy as np
import onnx
import pytest
from onnx.helper import make_node

import inspector
from tests.support import models
from tests.support.building import make_model, parse_model, saved
from tests.support.cli import run_cli
from tests.support.generated import chain_model

CUSTOM = '<ir_version: 10, opset_import: ["": 21, "my": 1]>\n'
SELECTING = """g (float[n,4] x, float[4,5] w) => (float[?,5] y) <float zero = {0}> {
    sums = ReduceMax<keepdims=0>(x, axes)  axes = Constant<value_ints=[1]>()
    positive = Greater(sums, zero)  rows = Compress<axis=0>(x, positive)  y = MatMul(rows, w) }"""


def cost_of(text, **options):
    return inspector.cost(parse_model(text), **options)


@pytest.mark.parametrize("path", [models.minilm, models.minilm_int8])
def test_minilm_equals_a_derivation_from_its_architecture(path):
    layers, tokens, width, inner = 6, 128, 384, 1536
    attention = 4 * tokens * width * width + 2 * tokens * tokens * width
    feed_forward = 2 * tokens * width * inner
    cost = inspector.cost(path(), {"batch_size": 1, "sequence_length": tokens})
    assert cost.macs == layers * (attention + feed_forward)
    assert cost.by_scope["/encoder/layer.3/attention"].macs == attention
    assert (cost.uncounted, cost.assumed) == ((), {})
    assert sum(figures.parameters for figures in cost.by_op.values()) == cost.parameters
    assert cost.parameters == inspector.summarize(path()).parameters


def test_resnet18_agrees_with_its_published_figure():
    assert round(inspector.cost(models.resnet18()).macs / 1e9, 2) == 1.81


def test_a_shared_weight_counts_once():
    nodes = [make_node("MatMul", ["x", "w"], ["a"]), make_node("Gemm", ["a", "w"], ["y"])]
    weights = {"w": np.ones((4, 4), np.float32)}
    cost = inspector.cost(make_model(nodes, {"x": [2, 4]}, {"y": [2, 4]}, weights))
    assert (cost.macs, cost.parameters, cost.weight_bytes) == (64, 16, 64)
    assert [figures.parameters for figures in cost.by_node.values()] == [16, 0]


def test_peak_memory_follows_the_lives_of_tensors():
    cost = cost_of("""g (float[10] x) => (float[10] y) {
        a = Relu(x)  wide = Concat<axis=0>(a, a, a)  m = ReduceMax(wide)  y = Add(m, x) }""")
    # While Concat runs: x, which Add still needs, a and wide.
    assert cost.peak_activation_bytes == 4 * (10 + 10 + 30)
    assert cost.elementwise == 10 + 30 + 10


def test_free_dimensions_are_assumed_and_said():
    text = "g (float[n,4] x, float[4,?] w) => (float[?,?] y) { y = MatMul(x, w) }"
    cost = cost_of(text, dims={"n": 3})
    assert (cost.macs, cost.assumed) == (12, {"w_dim1": 1})
    assert "Assumed w_dim1=1" in str(cost)
    fed = cost_of(text, inputs={"x": np.ones((2, 4), "f"), "w": np.ones((4, 5), "f")})
    assert (fed.macs, fed.assumed) == (40, {})


def test_unknown_cost_is_listed_and_never_zero():
    cost = cost_of(CUSTOM + "g (float[2,2] x) => (float[2,2] y) { a = my.Op(x) y = MatMul(a, x) }")
    assert [(node.id, node.op) for node in cost.uncounted] == [("@0", "Op"), ("@1", "MatMul")]
    assert [figures.macs for figures in cost.by_node.values()] == [None, None]
    assert "at least" in str(cost)


def test_a_size_that_depends_on_data_is_open_given_or_measured():
    unknown = cost_of(SELECTING)
    assert unknown.by_node["@4"].macs is None
    assert "dims={'compress_3': 100}" in str(unknown)
    assert cost_of(SELECTING, dims={"compress_3": 7}).macs == 7 * 20
    x = np.array([[1] * 4, [-1] * 4, [2] * 4], np.float32)
    measured = cost_of(SELECTING, inputs={"x": x, "w": np.ones((4, 5), np.float32)})
    assert (measured.macs, measured.uncounted) == (2 * 20, ())


LOOP = """g (float[2,2] x, int64 given) => (float[2,2] y) <int64 five = {{5}}> {{
    y = Loop({}, , x) <body = b (int64 i, bool c, float[2,2] s) => (bool go, float[2,2] t) {{
        go = Identity(c)  t = MatMul(s, x) }}> }}"""


def test_a_loop_counts_each_pass_or_is_listed():
    assert cost_of(LOOP.format("five")).by_op["MatMul"].macs == 5 * 8
    unknown = cost_of(LOOP.format("given"))
    assert [node.op for node in unknown.uncounted] == ["Loop"]
    assert unknown.by_node["@0/body/1"].macs is None


def test_the_dearer_branch_counts_and_each_call_of_a_function():
    cost = cost_of(
        CUSTOM
        + """g (float[2,2] x, float[3,3] z, bool c) => (float[2,2] y, float[3,3] big) {
        big = my.Square(z)
        y = If(c) <then_branch = a () => (float[2,2] t) { t = my.Square(x) },
            else_branch = b () => (float[2,2] e) { d = my.Square(x)  e = my.Square(d) }> }
        <domain: "my", opset_import: ["": 21]> Square (v) => (w) { w = MatMul(v, v) }"""
    )
    assert cost.macs == cost.by_op["MatMul"].macs == 27 + 2 * 8
    assert "dearer branch" in cost.notes[0]


def test_weights_need_not_be_there(tmp_path):
    path, proto = tmp_path / "m.onnx", chain_model(8)
    onnx.save(proto, path, save_as_external_data=True, location="data", size_threshold=0)
    (tmp_path / "data").unlink()
    assert inspector.cost(path, {"batch": 3}).macs == 2 * 3 * 64


def test_the_command(tmp_path):
    path = saved(chain_model(8), tmp_path / "m.onnx")
    document = run_cli("cost", path, "--dim", "batch=3", "--profile", "--json").json()
    assert document["macs"] == document["by_op"]["MatMul"]["macs"] == 2 * 3 * 64
    assert document["by_scope"]["/block.1"]["macs"] == 3 * 64
    assert (document["uncounted"], document["peak_activation_bytes"]) == ([], 2 * 3 * 8 * 4)
    times = [figures["seconds"] for figures in document["by_node"].values()]
    assert document["seconds"] == pytest.approx(sum(times))
    assert document["seconds"] > 0

    text = run_cli("cost", path).out
    assert "Assumed batch=1" in text
    assert "block ×2" in text
    assert "'batch'" in run_cli("cost", path, "--dim", "bach=3").refusal()
