import numpy as np
import onnx
import pytest
from onnx import helper

import inspector
from inspector.edit import extract
from inspector.edit.subgraphs import extract_nodes
from inspector.graph.value_type import ValueType
from tests.support import models
from tests.support.building import make_model, parse_model, value

RESIDUAL = """
g (float[n,2] x, float[n,2] gate) => (float[n,2] y) <int8[2] q = {4, -6}, float s = {0.5}> {
    [dequantise] w = DequantizeLinear(q, s)
    [two] k = Constant <value_float = 2.0> ()
    ["/a/Mul"] a = Mul(x, k)
    ["/b/Add"] b = Add(a, w)
    ["/b/Mul"] c = Mul(b, k)
    ["/b/Gate"] d = Mul(c, gate)
    [skip] y = Add(d, a)
}"""
BRANCHING = """
<ir_version: 10, opset_import: ["": 21, "local": 1]>
g (float[2] x, bool flag) => (float[2] y) <float[2] w = {1, 2}, float[2] unread = {0, 0}> {
    a = Neg(x)
    b = local.Spare(x)
    [choose] c = If(flag) <
        then_branch = yes () => (float[2] t) { [add] u = Add(a, w)  t = local.Outer(u) },
        else_branch = no () => (float[2] e) { e = Identity(a) }>
    y = Add(b, c)
}
<domain: "local", opset_import: ["": 21, "local": 1]> Outer (p) => (r) { r = local.Inner(p) }
<domain: "local", opset_import: ["": 21]> Inner (p) => (r) { [square] r = Mul(p, p) }
<domain: "local", opset_import: ["": 21]> Spare (p) => (r) { r = Abs(p) }
"""
X = np.array([[1, 2], [3, 4]], np.float32)


def checked(part):
    onnx.checker.check_model(part.to_proto(), full_check=True)
    return [[tensor.name for tensor in side] for side in (part.graph.inputs, part.graph.outputs)]


@pytest.mark.parametrize(
    ("selector", "inputs", "outputs"),
    [
        ({"sources": ["a"], "targets": ["c"]}, ["a"], ["c"]),
        ({"sources": "c", "targets": "y"}, ["c", "gate", "a"], ["y"]),
        ({"sources": ["c", "a"]}, ["c", "a", "gate"], ["y"]),
        ({"targets": ["c", "a"]}, ["x"], ["c", "a"]),
        ({"sources": ["/b/Add"], "targets": ["/b/Mul"]}, ["a"], ["c"]),
        ({"sources": ["w"], "targets": ["b"]}, ["w", "a"], ["b"]),
        ({"around": "/b/Add", "hops": 1}, ["x"], ["a", "c"]),
        ({"scope": "/b"}, ["gate", "a"], ["d"]),
        ({"targets": ["w"]}, [], ["w"]),
    ],
)
def test_a_part_computes_what_the_whole_does(selector, inputs, outputs, run):
    values = {"x": X, "gate": -X, "w": np.array([2, -3], np.float32), "a": 2 * X}
    values["b"] = values["a"] + values["w"]
    values["c"] = 2 * values["b"]
    values["d"] = values["c"] * -X
    values["y"] = values["d"] + values["a"]
    model = inspector.load(parse_model(RESIDUAL))
    part = extract(model, **selector)
    assert checked(part) == [inputs, outputs]
    for name, got in run(part, values).items():
        np.testing.assert_array_equal(got, values[name])
    assert model.to_proto() == parse_model(RESIDUAL)


def test_dims_fix_the_signature():
    part = extract(parse_model(RESIDUAL), scope="/a", dims={"n": 5})
    assert [part.graph.inputs[0].shape, part.graph.outputs[0].shape] == [[5, 2], [5, 2]]


def test_captured_values_weights_and_called_functions_come_along(run):
    part = extract(parse_model(BRANCHING), around="choose", hops=0)
    assert checked(part) == [["flag", "a"], ["c"]]
    assert [function.name for function in part.functions] == ["Outer", "Inner"]
    assert [weight.name for weight in part.graph.initializers] == ["w"]
    assert run(part, {"flag": np.array(True), "a": X[0]})["c"].tolist() == [4, 16]


def test_a_part_of_a_body_takes_the_outer_weights(run):
    part = extract(parse_model(BRANCHING), around="add", hops=0)
    assert checked(part) == [["a"], ["u"]]
    assert run(part, {"a": X[0]})["u"].tolist() == [2, 4]


def test_a_cut_through_one_output_of_a_kept_node(run):
    model = parse_model("""g (float[2,2] x) => (float[1,2] y) {
        a, b = Split <num_outputs = 2> (x)  y = Sub(a, b) }""")
    part = extract(model, sources=["x", "b"], targets=["y"])
    assert checked(part) == [["x", "b"], ["y"]]
    assert run(part, {"x": X, "b": X[:1] * 10})["y"].tolist() == [[-9, -18]]


def test_random_values_are_inputs_and_sequences_keep_their_type():
    model = parse_model("""g (float[2] x) => (float[2] y) <int64 i = {0}> {
        r = RandomNormal <shape = [2]> ()  s = SequenceConstruct(x, x)
        t = SequenceAt(s, i)  y = Add(t, r) }""")
    part = extract(model, sources=["s"], targets=["y"])
    assert checked(part) == [["s", "r"], ["y"]]
    assert part.to_proto().graph.input[0].type.HasField("sequence_type")


def test_old_ir_versions_list_their_weights(run):
    nodes = [helper.make_node("Neg", ["x"], ["a"]), helper.make_node("Add", ["a", "w"], ["y"])]
    model = make_model(nodes, {"x": [2], "w": [2]}, {"y": [2]}, {"w": X[0]}, 8, ir_version=3)
    part = extract(model, sources=["a"])
    assert checked(part) == [["a"], ["y"]]
    assert run(part, {"a": X[1]})["y"].tolist() == [4, 6]


def test_types_from_a_run_serve_where_nothing_can_be_inferred():
    nodes = [
        helper.make_node("Mystery", ["x"], ["a"], domain="custom"),
        helper.make_node("Relu", ["a"], ["y"]),
    ]
    model = inspector.load(make_model(nodes, {"x": [2]}, {"y": [2]}, domains={"custom": 1}))
    with pytest.raises(inspector.InspectorError, match="type of 'a' is unknown"):
        extract(model, sources=["a"])
    seen = ValueType("tensor", "float32", (2,))
    part = extract_nodes(model, model.graph.nodes[1:], types={"a": seen, "y": seen})
    assert checked(part) == [["a"], ["y"]]


def test_a_long_chain_of_constant_nodes_needs_no_recursion():
    nodes = [helper.make_node("Neg", [f"t{i}"], [f"t{i + 1}"]) for i in range(3000)]
    nodes.append(helper.make_node("Add", ["x", "t3000"], ["y"]))
    model = make_model(nodes, {"x": [2]}, {"y": [2]}, {"t0": X[0]})
    assert len(extract(model, sources=["x"]).graph.nodes) == 3001


@pytest.mark.parametrize(
    ("text", "selector", "cause"),
    [
        (RESIDUAL, {}, "say which part"),
        (RESIDUAL, {"sources": ["c"], "targets": ["a"]}, "no path leads"),
        (RESIDUAL, {"sources": ["a", "gate"], "targets": ["c"]}, "does not read 'gate'"),
        (RESIDUAL, {"sources": ["b"], "targets": ["c", "a"]}, "no chosen node makes 'a'"),
        (
            RESIDUAL,
            {"sources": ["a", "b"], "targets": ["b", "c"]},
            "both a sources= and a targets=",
        ),
        (RESIDUAL, {"scope": "/a", "dims": {"m": 1}}, "no free dimension named 'm'"),
        (BRANCHING, {"around": "square"}, "in the function 'Inner'"),
    ],
)
def test_refusals(text, selector, cause):
    with pytest.raises(inspector.InspectorError, match=cause):
        extract(parse_model(text), **selector)


def test_a_layer_of_minilm_reproduces_the_inner_values(run, tmp_path):
    start, end = (f"/encoder/layer.{i}/output/LayerNorm/Add_1_output_0" for i in (1, 2))
    extract(models.minilm(), sources=[start], targets=[end]).save(tmp_path / "layer.onnx")
    layer = onnx.load(tmp_path / "layer.onnx")
    onnx.checker.check_model(layer, full_check=True)
    assert (tmp_path / "layer.onnx").stat().st_size < models.minilm().stat().st_size / 10
    whole = onnx.load(models.minilm())
    whole.graph.output.extend(value(v.name) for v in (*layer.graph.input, *layer.graph.output))
    inner = run(whole, models.sentences())
    np.testing.assert_allclose(run(layer, inner)[end], inner[end], atol=1e-6)
