"""The verdict: a match is a claim, a mismatch a difference that was shown, and null neither."""

import json

import numpy as np
import onnx
import pytest

import inspector
from inspector.base.errors import InputError
from inspector.cli.main import main
from tests.diff.test_proof import model, normal, statically_quantised

X = {"x": normal(0, 4, 8)}
W = normal(1, 8, 8)
ROWS = "g (float[n,8] x) => (float[n,8] y) { %s }"


def pair(text, reference, candidate, **weights):
    return model(text % reference, **weights), model(text % candidate, **weights)


def kinds(result):
    return [reason.kind for reason in result.reasons]


def leaky():
    return pair(ROWS % "a = MatMul(x, w) y = LeakyRelu<alpha=%s>(a)", 0.01, 0.05, w=W)


@pytest.mark.parametrize("goal", [{"max_error": 1}, {"min_cosine": 0.5}, {"atol": 10}])
def test_no_tolerance_passes_a_proved_fault(goal):
    result = inspector.compare(*leaky(), X, **goal)
    assert result.outputs[0].match and result.match is False and kinds(result) == ["fault"]
    assert "allow='make y'" in result.reasons[0].message and "make y" in str(result)


@pytest.mark.parametrize("query", ["op:LeakyRelu", ["make y"], "@1"])
def test_an_allowed_fault_is_judged_by_the_tolerance(query):
    assert inspector.compare(*leaky(), X, max_error=0.1, allow=query).match
    assert kinds(inspector.compare(*leaky(), X, max_error=0.001, allow=query)) == ["output"]


def test_to_allow_one_node_allows_no_other():
    assert kinds(inspector.compare(*leaky(), X, max_error=0.1, allow="op:MatMul")) == ["fault"]
    with pytest.raises(InputError, match="finds no node"):
        inspector.compare(*leaky(), X, allow="op:Conv")


def test_a_fault_counts_only_for_the_outputs_that_it_reaches():
    text = "g (float[n,8] x) => (float[n,8] y, float[n,8] z) { y = Sin(x) z = %s(x) }"
    models = pair(text, "Tanh", "Erf")
    assert inspector.compare(*models, X, max_error=1).match is False
    result = inspector.compare(*models, X, judge="y")
    assert result.match and not result.culprits and "make z" in " ".join(result.notes)


def test_a_fault_behind_labels_that_happen_to_agree():
    text = "g (float[n,8] x) => (int64[n,1] y) { a = %s b = MatMul(a, w) y = ArgMax<axis=1>(b) }"
    models = pair(text, "LeakyRelu<alpha=0.01>(x)", "LeakyRelu<alpha=0.2>(x)", w=W)
    x = X["x"][:1]
    labels = [(np.where(x > 0, x, alpha * x) @ W).argmax() for alpha in (0.01, 0.2)]
    assert labels[0] == labels[1]
    assert inspector.compare(*models, {"x": x}).match is False


def test_a_fault_that_these_inputs_multiply_by_zero():
    text = "g (float[n,8] x, float[n,8] k) => (float[n,8] y) { a = %s(x) y = Mul(a, k) }"
    result = inspector.compare(*pair(text, "Tanh", "Sin"), {**X, "k": np.zeros((4, 8), "f")})
    assert result.match is False and result.culprits[0].node == "make a"


@pytest.mark.parametrize(
    ("text", "reference", "candidate", "given"),
    [
        (ROWS % "y = %s(x)", "Tanh", "Sin", {"x": np.zeros((4, 8), "f")}),
        ("g (int64[n] x) => (int64[n] y) { y = %s(x) }", "Abs", "Identity", {"x": np.arange(5)}),
        (
            "g (float[n,8] x, float[n,8] mask) => (float[n,8] y) "
            "{ a = Mul(x, mask) b = Sin(a) c = Cos(b) d = %s y = Tanh(d) }",
            "Mul(c, mask)",
            "Identity(c)",
            {**X, "mask": np.ones((4, 8), "f")},
        ),
    ],
)
def test_inputs_too_plain_to_show_a_difference(text, reference, candidate, given):
    assert inspector.compare(*pair(text, reference, candidate), given).match is False


BOUNDS = {"low": np.float32(0), "high": np.float32(6), "five": np.float32(5)}


@pytest.mark.parametrize("goal", [{}, {"max_error": 1}])
def test_the_search_reaches_a_ceiling_deep_in_a_model(goal):
    text = ROWS % "a = MatMul(x, w) b = Relu(a) c = MatMul(b, w) d = %s y = MatMul(d, w)"
    models = pair(text, "Clip(c, low, high)", "Relu(c)", w=W / 4, **BOUNDS)
    result = inspector.compare(*models, X, **goal)
    assert result.match is False and result.culprits[0].node == "make d"
    assert result.samples == 2 and result.by_sample[1].match
    assert result.look_inside(0).culprits[0].node == "make d" and result.look_inside(1).match
    assert inspector.compare(*models, X, allow="op:Clip", **goal).match


def test_a_ceiling_that_no_input_reaches_is_no_difference():
    text = ROWS % "s = Softmax(x) m = MatMul(s, w) a = Mul(m, five) y = %s"
    weights = {"w": np.abs(W) / np.abs(W).max(), **BOUNDS}
    result = inspector.compare(*pair(text, "Clip(a, low, high)", "Relu(a)", **weights), X)
    assert result.match and not result.warnings and result.samples == 1


def test_a_range_that_made_up_values_saturate_is_no_finding(tmp_path):
    """The ceiling is a lead for the search, whose larger values pass the quantised range."""
    text = ROWS % "m = MatMul(x, w) s = Softmax(m) t = MatMul(s, v) a = Mul(t, five) y = %s"
    weights = {"w": W / 4, "v": np.abs(W) / np.abs(W).max(), **BOUNDS}
    reference, other = pair(text, "Clip(a, low, high)", "Relu(a)", **weights)
    candidate = statically_quantised(other, [X], tmp_path, nodes_to_quantize=["make m"])
    assert inspector.compare(reference, candidate, X, max_error=0.05).match


GATED = """g (float[n,8] x) => (float[n,8] y) {
    s = ReduceSum<keepdims=0>(x)  c = %s(s, bar)
    y = If(c) <then_branch = t () => (float[n,8] p) { p = LeakyRelu<alpha=%s>(x) },
               else_branch = e () => (float[n,8] q) { q = Tanh(x) }> }"""


@pytest.mark.parametrize("goal", [{}, {"max_error": 1}])
def test_the_search_takes_the_other_branch(goal):
    models = pair(GATED, ("Less", 0.1), ("Less", 0.2), bar=np.float32(-200))
    result = inspector.compare(*models, X, **goal)
    assert result.match is False and "alpha" in result.culprits[0].cause


def test_a_differing_branch_that_no_input_was_found_for():
    models = pair(GATED, ("Equal", 0.1), ("Equal", 0.2), bar=np.float32(123.5))
    result = inspector.compare(*models, X)
    assert result.match is None and kinds(result) == ["branch"]
    assert inspector.compare(*models, X, allow="op:If").match


KEPT = """g (float[n,8] x) => (float[?] kept, float[n,8] y) {
    large = Greater(x, limit)  flat = Reshape(large, all)  a = %s(x)  kept = Compress(a, flat)
    y = %s }"""


def test_an_empty_output_is_shown_only_by_equal_graphs():
    weights = {"limit": np.float32(1e9), "all": [-1]}
    same = pair(KEPT, ("Sin", "Neg(x)"), ("Sin", "Sub(zero, x)"), zero=np.float32(0), **weights)
    assert inspector.compare(*same, X).match
    other = model(KEPT % ("Sin", "Neg(x)"), **weights | {"limit": np.float32(2e9)})
    result = inspector.compare(same[0], other, X)
    assert result.match is None and kinds(result) == ["nothing compared"]
    assert inspector.compare(same[0], other, X, judge="y").match


def test_outputs_of_nothing_but_nan():
    text = ROWS % "a = Abs(x) n = Sub(k, a) b = Sqrt(n) y = MatMul(b, w)"
    one, other = (model(text, k=np.float32(-1), w=w) for w in (W, W.T))
    assert inspector.compare(one, one, X).match
    assert kinds(inspector.compare(one, other, X)) == ["nothing compared"]


@pytest.mark.parametrize(("bad", "code"), [(1, 0), (2, 0), (3, 2)])
def test_too_many_skipped_samples(bad, code, tmp_path, capsys):
    onnx.save(model(ROWS % "y = Sin(x)"), path := tmp_path / "m.onnx")
    (folder := tmp_path / "samples").mkdir()
    for number in range(40):
        np.save(folder / f"{number:02}.npy", X["x"] + number)
    for number in range(40 - bad, 40):
        (folder / f"{number:02}.npy").write_text("cut off")
    command = ["diff", str(path), str(path), "--inputs", str(folder)]
    assert main(command) == code
    title = capsys.readouterr().out.split("Judged")[0]
    assert title.startswith("? Not shown" if code else "✓ Match") and f"({bad} sample" in title
    assert main([*command, "--json"]) == code
    document = json.loads(capsys.readouterr().out)
    assert document["skipped"] == bad and document["match"] is (None if code else True)
    assert [reason["kind"] for reason in document["reasons"]] == (["skipped"] if code else [])


def test_one_sample_on_its_own_has_none_of_the_doubts_about_all(tmp_path):
    for number in range(50):
        np.save(tmp_path / f"{number:02}.npy", X["x"] + number)
    for number in (3, 4):
        (tmp_path / f"{number:02}.npy").write_text("cut off")
    same = model(ROWS % "y = Sin(x)")
    alone = inspector.compare(same, same, tmp_path).look_inside(1)
    assert alone.match and alone.skipped == 0
    models = pair(GATED, ("Less", 0.1), ("Less", 0.2), bar=np.float32(0))
    both = inspector.compare(*models, [{"x": X["x"] + 1}, {"x": X["x"] - 1}])
    assert [both.look_inside(place).match for place in (0, 1)] == [False, True]


def test_a_found_sample_can_be_looked_into_twice():
    models = pair(ROWS % "y = %s", "Clip(x, low, high)", "Relu(x)", **BOUNDS)
    assert inspector.compare(*models, X).look_inside(0).look_inside(0).match is False


def test_no_tolerance_passes_a_fault_in_a_branch_that_no_input_was_found_for():
    models = pair(GATED, ("Equal", 0.1), ("Equal", 0.2), bar=np.float32(123.5))
    assert kinds(inspector.compare(*models, X, max_error=1)) == ["branch"]
    assert inspector.compare(*models, X, max_error=1, allow="op:LeakyRelu").match


def two_ways(alpha=0.1, w=W, bar=0, test="Greater(s, bar)"):
    text = f"""g (float[n,8] x) => (float[n,8] y) {{
        s = ReduceSum<keepdims=0>(x)  c = {test}
        y = If(c) <then_branch = t () => (float[n,8] p) {{ p = LeakyRelu<alpha={alpha}>(x) }},
                   else_branch = e () => (float[n,8] q) {{ q = MatMul(x, w) }}> }}"""
    return model(text, w=w, bar=np.float32(bar))


def test_a_fault_in_a_branch_that_the_worst_sample_does_not_take():
    moved, samples = W + normal(5, 8, 8, scale=0.03), [{"x": X["x"] + 1}, {"x": X["x"] - 1}]
    result = inspector.compare(two_ways(), two_ways(0.11, moved), samples, max_error=0.1)
    assert result.by_sample[0].sample == "sample 2"
    assert kinds(result) == ["fault"] and "alpha" in result.culprits[0].cause
    for given in (samples, samples[:1]):
        assert inspector.compare(two_ways(), two_ways(w=moved), given, max_error=0.1).match


def test_a_condition_that_differs_where_both_models_go_the_same_way():
    result = inspector.compare(two_ways(bar=100), two_ways(bar=101), X)
    assert result.match is False and result.culprits[0].node == "make c"
    assert inspector.compare(two_ways(bar=100), two_ways(bar=100, test="Less(bar, s)"), X).match


def test_a_test_that_differs_at_one_number():
    text = "g (int64[n] x) => (int64[n] y) { c = %s(x, k) y = Where(c, x, z) }"
    models = pair(text, "Greater", "GreaterOrEqual", k=700, z=0)
    assert inspector.compare(*models, {"x": np.arange(5)}).match is False


def test_an_input_that_the_candidate_has_dropped():
    text = "g (float[n,8] x, float[n,8] mask) => (float[n,8] y) { a = Sin(x) y = Mul(a, mask) }"
    given = {**X, "mask": np.ones((4, 8), "f")}
    assert inspector.compare(model(text), model(ROWS % "y = Sin(x)"), given).match is False


def test_outputs_of_nothing_but_infinity():
    text = ROWS % "a = Abs(x) b = Add(a, k) y = Exp(b)"
    one, other = (model(text, k=np.float32(k)) for k in (100, 200))
    result = inspector.compare(one, other, X)
    assert result.match is False and kinds(result) == ["fault", "nothing compared"]


def test_an_overflow_can_be_allowed_as_its_reason_says():
    body = "a = Mul(%s, k) b = Mul(a, a) %s = Sqrt(b)"
    half = f"h = Cast<to=10>(x) {body % ('h', 'c')} y = Cast<to=1>(c)"
    models = model(ROWS % body % ("x", "y"), k=np.float32(300)), model(ROWS % half, k=np.half(300))
    assert "allow='make b'" in inspector.compare(*models, X, max_error=0.01).reasons[0].message
    assert inspector.compare(*models, X, max_error=0.01, allow="make b").match


def test_random_numbers_that_cannot_be_shared_show_nothing(tmp_path, capsys):
    onnx.save(model(ROWS % "r = RandomNormalLike(x) y = Add(x, r)"), noisy := tmp_path / "m.onnx")
    np.savez(saved := tmp_path / "saved.npz", **X, y=X["x"] + normal(9, 4, 8))
    assert main(["diff", str(noisy), str(saved)]) == 2
    printed = capsys.readouterr().out
    assert printed.startswith("? Not shown") and "random" in printed and "Mismatch" not in printed


def test_random_numbers_are_no_culprit_and_excuse_no_fault(tmp_path):
    (script := tmp_path / "runtime.py").write_text(
        "from onnx.reference import ReferenceEvaluator\n"
        "def load(path):\n"
        "    return lambda feeds: ReferenceEvaluator(str(path)).run(None, feeds)\n"
    )
    text = ROWS % "a = LeakyRelu<alpha=%s>(x) r = RandomNormalLike(x) y = Add(a, r)"
    right, wrong = pair(text, 0.1, 0.3)
    result = inspector.compare(right, right, X, candidate_runtime=f"{script}:load")
    assert result.match is None and kinds(result) == ["random"] and not result.culprits
    result = inspector.compare(right, wrong, X, candidate_runtime=f"{script}:load")
    assert result.match is False and [culprit.node for culprit in result.culprits] == ["make a"]

    # Beside the noise, a fault that the goal passes is no match either.
    text = ROWS % "r = RandomNormalLike<scale=0.001>(x) y = Sum(x, r, k)"
    right, wrong = (model(text, k=np.array(k, np.float32)) for k in (1, 1.05))
    loose = {"max_error": 0.1, "candidate_runtime": f"{script}:load"}
    assert inspector.compare(right, right, X, **loose).match
    assert kinds(inspector.compare(right, wrong, X, **loose)) == ["random"]


@pytest.mark.parametrize("order", [1, -1])
def test_saved_tensors_show_nothing_on_other_inputs_than_theirs(order):
    sides = model(ROWS % "y = Sin(x)"), {"y": np.sin(X["x"])}
    result = inspector.compare(*sides[::order])
    assert result.match is None and kinds(result) == ["unknown inputs"]
    assert not result.culprits and not result.warnings
    assert inspector.compare(*sides[::order], X).match


def test_a_saved_tensor_that_agrees_bears_generated_inputs_out():
    right, wrong = pair(ROWS % "a = Sin(x) y = %s(a)", "Tanh", "Erf")
    saved = inspector.run(right, None, ["a", "y"])
    result = inspector.compare(right, saved)
    assert result.match and not result.warnings
    assert inspector.compare(wrong, saved).match is False


def test_an_embedding_of_positions_bears_no_other_input_out():
    text = "g (float[1,8,8] x, int64[1,8] position_ids) => (float[1,8,8] y) { %s }"
    sound = model(text % "p = Gather(w, position_ids) y = Add(x, p)", w=W)
    result = inspector.compare(sound, {"p": W[None], "y": normal(2, 1, 8, 8) + W})
    assert result.match is None and kinds(result) == ["unknown inputs"]


@pytest.mark.parametrize("keyword", ["static", "blame"])
def test_what_needs_a_graph_is_refused_of_a_side_that_has_none(keyword):
    with pytest.raises(InputError, match=f"{keyword}.* needs"):
        inspector.compare(model(ROWS % "y = Sin(x)"), {"y": X["x"]}, X, **{keyword: True})
