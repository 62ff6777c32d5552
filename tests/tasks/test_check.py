import numpy as np
import onnx
import pytest
from onnx.helper import make_node

import inspector
from inspector.base.errors import RunError
from tests.support import models
from tests.support.building import make_model, parse_model, saved
from tests.support.cli import run_cli
from tests.support.generated import chain_model


def found(model, **options):
    check = inspector.check(parse_model(model) if isinstance(model, str) else model, **options)
    return {(problem.severity, problem.kind, problem.where) for problem in check.problems}


def with_weight(values, op="Add"):
    values = np.asarray(values, np.float32)
    return make_model([make_node(op, ["x", "w"], ["y"])], {"x": [3]}, {"y": [3]}, {"w": values})


def test_all_planted_faults_are_listed_at_once(tmp_path):
    nodes = [
        make_node("Add", ["x", "ghost"], ["a"], "dangling"),
        make_node("Add", ["x", "c"], ["b"], "first"),
        make_node("Relu", ["b"], ["c"], "second"),
        make_node("Mul", ["x", "nan"], ["d"], "twin"),
        make_node("Mul", ["d", "inf"], ["e"], "twin"),
        make_node("Neg", ["x"], ["unread"], "dead"),
        make_node("Relu", ["x"], ["f"], "odd", colour=1),
        make_node("Softmax", ["x", "x"], ["g"], "greedy"),
        make_node("Add", ["x", "four"], ["h"], "misfit"),
        make_node("Abs", ["x"], ["stale"]),
        make_node("Op", ["x"], ["i"], "custom", domain="my"),
        make_node("Sum", [*"acefghi", "stale", "huge", "one", "same"], ["y"]),
    ]
    weights = {
        "nan": [1, np.nan, 2],
        "inf": [1, np.inf, 2],
        "huge": [1, 7e4, 2],
        "one": [1, 2, 3],
        "same": [1, 2, 3],
        "spare": [3, 2, 1],
        "four": [1, 2, 3, 4],
    }
    model = make_model(
        nodes,
        {"x": [3], "idle": [1]},
        {"y": [3], "nobody": [1]},
        {name: np.array(values, np.float32) for name, values in weights.items()},
        domains={"my": 1},
        value_info=[onnx.helper.make_tensor_value_info("stale", 1, [9])],
    )
    outcome = run_cli("check", saved(model, tmp_path / "m.onnx"), "--json")
    assert outcome.code == 1
    assert [(p["severity"], p["kind"], p["where"]) for p in outcome.json()["problems"]] == [
        ("error", "dangling-input", "dangling"),
        ("error", "dangling-output", "nobody"),
        ("error", "cycle", "first"),
        ("error", "repeated-name", "@4"),
        ("error", "checker", "odd"),
        ("error", "checker", "greedy"),
        ("error", "shape-mismatch", "misfit"),
        ("error", "nan-weight", "nan"),
        ("error", "infinite-weight", "inf"),
        ("error", "unsupported", "custom"),
        ("warning", "dead-node", "dead"),
        ("warning", "unused-weight", "spare"),
        ("warning", "unused-input", "idle"),
        ("warning", "stale-declaration", "stale"),
        ("warning", "float16-overflow", "huge"),
        ("warning", "duplicate-weight", "one"),
    ]


def test_warnings_alone_exit_0_and_long_lists_are_cut(tmp_path):
    dead = " ".join(f"d{index} = Neg(x)" for index in range(9))
    path = saved(f"g (float[1] x) => (float[1] y) {{ y = Relu(x) {dead} }}", tmp_path / "m.onnx")
    outcome = run_cli("check", path)
    assert outcome.code == 0
    assert "No errors, 9 warnings" in outcome.out
    assert "4 more" in outcome.out
    assert run_cli("check", path, "--all").out.count("No output depends") == 9


def test_sound_models_have_no_errors():
    assert found(chain_model(20)) == set()
    assert found(models.minilm()) == {("warning", "float16-overflow", "/Constant_1_output_0")}


@pytest.mark.parametrize(
    ("values", "op", "is_fault"),
    [
        ([0, -np.inf, -2], "Add", False),
        (np.inf, "Min", False),
        ([0, -np.inf, 0], "Mul", True),
        ([0, np.inf, 0], "Add", True),
        ([1, -np.inf, 0], "Add", True),
    ],
)
def test_masks_and_bounds_are_infinite_on_purpose(values, op, is_fault):
    assert found(with_weight(values, op)) == (
        {("error", "infinite-weight", "w")} if is_fault else set()
    )


def test_real_inputs_show_where_an_overflow_starts():
    text = "g (float[k] x) => (float[k] y) { square = Mul(x, x)  n = Neg(square)  y = Tanh(n) }"
    assert found(text, inputs={"x": np.float32([1, 255])}) == set()
    assert found(text, inputs={"x": np.float32([1, -256])}) == {
        ("warning", "float16-overflow", "square")
    }


def test_weights_with_equal_statistics_are_no_duplicates():
    assert not found("""g (float[2] x) => (float[2] y) <float[2] a = {1, 2}, float[2] b = {2, 1}> {
        y = Sum(x, a, b) }""")


def test_what_onnxruntime_runs_is_only_a_warning():
    assert found("""g (float[2,3] x, float[3] s) => (float[2,3] y) {
        y = SimplifiedLayerNormalization(a, s)  a = Relu(x) }""") == {
        ("warning", "checker", "@0"),
        ("warning", "unsorted", "@0"),
    }


def test_a_tensor_that_is_defined_twice_and_a_node_that_reads_itself():
    problems = found("g (float[1] x) => (float[1] y) { y = Relu(x)  y = Add(s, x)  s = Neg(s) }")
    assert {("error", "repeated-name", "y"), ("error", "cycle", "@2")} <= problems


def test_faults_inside_bodies_have_their_place():
    problems = found("""g (float[1] x, bool c) => (float[1] y) {
        y = If(c) <then_branch = a () => (float[1] t) { t = Add(x, ghost) },
                   else_branch = b () => (float[1] e) { e = Relu<colour=1>(x)  d = Neg(x) }> }""")
    assert problems >= {
        ("error", "dangling-input", "@0/then_branch/0"),
        ("error", "checker", "@0/else_branch/0"),
        ("warning", "dead-node", "@0/else_branch/1"),
    }


def test_a_size_that_the_model_cannot_take():
    text = "g (float[n] x) => (float[?,2] y) <int64[2] s = {-1, 2}> { y = Reshape(x, s) }"
    assert found(text) == found(text, dims={"n": 4}) == set()
    assert found(text, dims={"n": 5}) == {("error", "shape-mismatch", "@0")}


def test_declarations_of_another_type_or_of_one_size():
    text = "g (float[n] x) => (float[1] y) <int32[n] a> { a = Relu(x)  y = Neg(a) }"
    assert found(text) >= {
        ("error", "stale-declaration", "a"),
        ("warning", "stale-declaration", "y"),
    }


def test_an_opset_that_onnxruntime_lacks():
    model = parse_model("g (float[1] x) => (float[1] y) { y = Relu(x) }", opset=999)
    assert ("error", "unsupported", "model") in found(model)


def test_missing_external_data_is_one_problem_and_hides_no_other(tmp_path):
    path, proto = tmp_path / "m.onnx", chain_model(8)
    proto.graph.node.append(make_node("Neg", ["x"], ["unread"], "dead"))
    onnx.save(proto, path, save_as_external_data=True, location="m.data", size_threshold=0)
    assert found(path) == {("warning", "dead-node", "dead")}
    (tmp_path / "m.data").unlink()
    missing, dead = inspector.check(path).problems
    assert (missing.severity, dead.where) == ("error", "dead")
    assert "'m.data' is missing" in missing.message


def test_without_onnxruntime_the_rest_is_checked(monkeypatch):
    def absent(*_):
        raise RunError("onnxruntime is not installed.")

    monkeypatch.setattr("inspector.tasks.check.unsupported", absent)
    check = inspector.check(with_weight([1, np.nan, 2]))
    assert [problem.kind for problem in check.problems] == ["nan-weight"]
    assert "not installed" in str(check)


def test_an_operator_defined_by_others_may_leave_out_its_attributes():
    text = "g (float[2,3,4,5] x) => (float[2,3,4,5] y) { y = MeanVarianceNormalization(x) }"
    assert inspector.check(parse_model(text)).problems == ()


@pytest.mark.parametrize("flags", [("--provider", "tensorrt"), ("--custom-ops", "absent.so")])
def test_what_was_asked_about_must_be_there(flags, tmp_path):
    path = saved("g (float[2] x) => (float[2] y) { y = Neg(x) }", tmp_path / "m.onnx")
    assert flags[1] in run_cli("check", path, *flags).refusal()


def test_a_repeated_name_is_an_error_only_if_onnxruntime_refuses_it():
    nodes = "a=Constant<value_float=1.0>() b=Constant<value_float=2.0>() c=Add(x,a) y=Mul(c,b)"
    for first, loads in ((0, True), (2, False)):
        model = parse_model(f"g (float[2] x) => (float[2] y) {{ {nodes} }}")
        model.graph.node[first].name = model.graph.node[first + 1].name = "same"
        result = inspector.check(model)
        assert "repeated-name" in [problem.kind for problem in result.problems]
        assert result.ok == loads


@pytest.mark.parametrize(
    ("weights", "node", "needed"),
    [
        (
            "int8[2] q = {1, 2}, float[1] s = {1}",
            "DequantizeLinear<axis=0, block_size=2>(q, s)",
            21,
        ),
        ("int16[2] q = {1, 2}, float s = {1}", "DequantizeLinear(q, s)", 21),
        ("float[2] q = {1, 2}", "Mish(q)", 18),
    ],
)
def test_the_opset_that_a_node_needs_is_named(weights, node, needed):
    model = parse_model(
        f"g (float[2] x) => (float[2] y) <{weights}> {{ w = {node} y = Add(x, w) }}", 17
    )
    messages = [problem.message for problem in inspector.check(model).problems]
    assert any(f"needs opset {needed}, and the model has 17" in text for text in messages)
