"""Verdicts and their caveats, on models small enough to work out by hand."""

import numpy as np
import onnx
import onnxruntime
import pytest

import inspector
from inspector.base.errors import InputError, UnknownNameError
from inspector.base.sample import SAMPLE_INPUTS, SAMPLE_INT8, SAMPLE_MODEL
from tests.support import conversions
from tests.support.backend import backend_models
from tests.support.building import parse_model

X = np.random.default_rng(0).standard_normal((4, 6)).astype(np.float32)
CHAIN = """
    g (float[n,6] x) => (float[n,6] y) <float[6] w = {1, 2, 3, 4, 5, 6}> {
        [sine] a = Sin(x)
        [scale] b = Mul(a, w)
        [soft] c = Softmax<axis = 1>(b)
        [last] y = Add(c, x)
    }"""


def compare(text, old, new, inputs=None, **options):
    assert old in text
    inputs = {"x": X} if inputs is None else inputs
    candidate = parse_model(text.replace(old, new))
    return inspector.compare(parse_model(text), candidate, inputs, **options)


def places(result):
    return [culprit.candidate_nodes for culprit in result.culprits]


def said(result, words):
    return any(words in text for text in (*result.warnings, *result.notes))


def relative(expected, got):
    return np.linalg.norm(got.astype(float) - expected) / np.linalg.norm(expected.astype(float))


def test_error_is_passed_on_but_created_stays_at_the_fault():
    result = compare(CHAIN, "5, 6}", "5, 7}")
    b = [np.sin(X) * [1, 2, 3, 4, 5, last] for last in (6, 7)]
    c = [np.exp(v) / np.exp(v).sum(1, keepdims=True) for v in b]
    pairs = {pair.reference: pair for pair in result.pairs}
    assert list(pairs) == ["a", "b", "c", "y"]
    assert pairs["b"].created == pairs["b"].error == pytest.approx(relative(*b), rel=1e-4)
    assert pairs["c"].error == pytest.approx(relative(*c), rel=1e-4)
    assert pairs["c"].abs == pytest.approx(np.abs(c[0] - c[1]).max(), rel=1e-4)
    assert pairs["a"].created == pairs["c"].created == pairs["y"].created == 0
    assert places(result) == [("scale",)]
    for got, expected in zip(result._investigation.arrays(pairs["c"]), c, strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-4)


def test_assert_match_fails_with_the_report():
    compare(CHAIN, "[sine]", "[other]").assert_match()
    with pytest.raises(AssertionError, match="soft"):
        compare(CHAIN, "axis = 1", "axis = 0").assert_match()


def test_a_chance_likeness_makes_no_pair():
    text = "g (float[n,6] x) => (float[n,6] y) { y = Sin(x) }"
    result = compare(text, "y = Sin(x)", "a = Exp(x) b = Softsign(a) c = Erf(b) y = Cos(c)")
    assert [pair.reference for pair in result.pairs] == ["y"]


def test_a_descendant_that_happens_to_be_near_does_not_take_the_partner():
    text = """g (float[n,6] x) => (float[n,6] y) <float k = {4.0}> {
        [shrink] a = Div(x, k)  b = Erf(a)  y = Mul(b, x) }"""
    assert places(compare(text, "4.0", "5.0")) == [("shrink",)]


def test_two_faults_are_both_named_worst_first():
    candidate = CHAIN.replace("5, 6}", "5, 6.1}").replace("axis = 1", "axis = 0")
    assert places(compare(CHAIN, CHAIN, candidate)) == [("soft",), ("scale",)]


@pytest.mark.parametrize(
    ("options", "match"),
    [
        ({}, False),
        ({"atol": 0.1}, True),
        ({"atol": {"y": 0.1}}, True),
        ({"atol": {"*": 0.1, "y": 1e-6}}, False),
        ({"max_error": 0.05}, True),
        ({"max_error": 1e-5}, False),
        ({"max_error": 1e-5, "atol": {"y": 0.1}}, True),
    ],
)
def test_tolerances(options, match):
    assert compare(CHAIN, "5, 6}", "5, 6.1}", allow="scale", **options).match is match


@pytest.mark.parametrize(
    "options",
    [
        {"atol": {"why": 1}},
        {"rtol": -1},
        {"memory": "lots"},
        {"optimize": "most"},
        {"blame": True, "trials": 0},
        {"mapping": {"w": "w"}},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError):
        compare(CHAIN, "", "", **options)


def test_the_user_can_pair_inner_tensors():
    assert compare(CHAIN, "Sin", "Cos", mapping={"a": "a"}).pairs[0].paired_by == "map"
    with pytest.raises(UnknownNameError):
        compare(CHAIN, "", "", mapping={"a": "absent"})


def test_the_worst_sample_is_named_and_looked_into():
    samples = [{"x": np.abs(X)}, {"x": X}, {"x": np.abs(X) + 1}]
    result = compare(CHAIN.replace("Sin", "Relu"), "Relu", "Abs", samples)
    assert (result.match, result.samples, result.worst_sample) == (False, 3, 1)
    assert result.outputs[0].n == 3 * X.size
    assert said(result, "1 of 3 samples")
    assert places(result) == [("sine",)]


def test_cosine_and_argmax_agree_with_numpy():
    feeds = dict(np.load(SAMPLE_INPUTS))
    a, b = (
        onnxruntime.InferenceSession(p).run(None, feeds)[0] for p in (SAMPLE_MODEL, SAMPLE_INT8)
    )
    [output] = inspector.compare(SAMPLE_MODEL, SAMPLE_INT8, feeds).outputs
    assert output.cosine == pytest.approx((a * b).sum() / np.linalg.norm(a) / np.linalg.norm(b))
    assert output.argmax_agreement == np.mean(a.argmax(1) == b.argmax(1))
    assert compare(CHAIN, "Add(c, x)", "Sub(c, x)").outputs[0].argmax_agreement < 0.5


def test_random_operators_get_the_same_values():
    noisy = CHAIN.replace("[last] y = Add(c, x)", "[noise] r = RandomNormalLike(c) y = Add(c, r)")
    result = compare(noisy, "", "", [{"x": X}, {"x": X[:2]}])
    assert result.match
    assert not result.culprits
    assert said(result, "RandomNormalLike")
    wider = compare(noisy, "Like(c)", "Like<scale = 2.0>(c)")
    assert "noise" in wider.culprits[0].candidate_nodes


def test_diverging_shapes_are_placed_and_regions_still_ranked():
    text = """
        g (float[n,6] x) => (float[2,k] y) <float bar = {0.0}, float gain = {2.0}> {
            [pick] high = Greater(x, bar)
            where = NonZero(high)
            real = Cast<to = 1>(where)
            [grow] y = Mul(real, gain)
        }"""
    result = compare(text, "{0.0}, float gain = {2.0}", "{0.5}, float gain = {2.1}")
    assert result.outputs[0].error == np.inf
    assert said(result, "Shapes first diverge at where")
    assert places(result) == [("pick",), ("grow",)]
    assert result.culprits[1].created == pytest.approx(0.05, rel=1e-4)


@pytest.mark.parametrize(
    "control",
    [
        """If(go) <then_branch = t () => (float[n,6] p) { [inner] p = Neg(a) },
                   else_branch = e () => (float[n,6] q) { q = Abs(a) }>""",
        """Loop(three, go, a) <body = l (int64 i, bool k, float[n,6] v) => (bool m, float[n,6] u) {
               m = Identity(k)  s = Add(v, x)  [inner] u = Neg(s) }>""",
        """Scan(a) <num_scan_inputs = 1, body = s (float[6] row) => (float[6] out) {
               [inner] out = Neg(row) }>""",
    ],
    ids=["If", "Loop", "Scan"],
)
def test_a_fault_in_a_body_is_blamed_on_the_node_inside(control):
    text = f"""
        g (float[n,6] x) => (float[n,6] y) <bool go = {{1}}, int64 three = {{3}}> {{
            a = Sin(x)
            [control] b = {control}
            y = Exp(b)
        }}"""
    assert places(compare(text, "Neg", "Tanh")) == [("inner",)]


def test_a_fault_in_a_function_is_blamed_on_the_node_inside():
    text = """
        <ir_version: 10, opset_import: ["": 21, "local": 1]>
        g (float[n,6] x) => (float[n,6] y) { a = Sin(x) [call] b = local.F(a) y = Exp(b) }
        <domain: "local", opset_import: ["": 21]>
        F (v) => (u) { [inner] u = Neg(v) }"""
    assert places(compare(text, "Neg", "Tanh")) == [("inner",)]


def test_a_fault_in_shape_arithmetic_is_shown_with_its_reader():
    text = """
        g (float[n,6] x) => (float[m,6] y) <int64[1] zero = {0}, int64[1] one = {1}> {
            size = Shape<end = 1>(x)
            [count] stop = Sub(size, one)
            [start] begin = Mul(size, zero)
            [cut] y = Slice(x, begin, stop)
        }"""
    assert places(compare(text, "Sub", "Add")) == [("count", "cut")]


def test_masks_neither_are_faults_nor_hide_one():
    text = """
        g (float[n,6] x) => (float[n,6] y)
            <float[6] mask = {0, 0, 0, 0, -1e30, -1e30}, float[6] bias = {1, 1, 1, 1, 1, 1}> {
            [masking] a = Add(x, mask)
            [shift] b = Add(a, bias)
            y = Softmax(b)
        }"""
    other_mask = compare(text, "-1e30", "-10000")
    assert other_mask.match
    assert not other_mask.culprits
    assert places(compare(text, "{1, 1, 1", "{1, 1.01, 1")) == [("shift",)]


def test_nans_match_only_in_the_same_places():
    text = "g (float[n,6] x) => (float[n,6] y) { [turn] a = Neg(x) [root] y = Sqrt(a) }"
    same = compare(text, "", "")
    assert same.match
    assert not same.culprits
    assert said(same, "root")
    moved = compare(text, "Neg", "Abs")
    assert moved.match is False
    assert moved.outputs[0].dnan == (X > 0).sum()
    assert places(moved) == [("turn",)]


def test_unsigned_outputs_do_not_wrap():
    text = "g (uint8[2] x) => (uint8[2] y) <uint8 k = {2}> { y = Add(x, k) }"
    result = compare(text, "{2}", "{1}", {"x": np.array([0, 9], np.uint8)})
    assert (result.match, result.outputs[0].abs) == (False, 1)


def test_labels_must_be_equal_whatever_the_tolerance():
    text = "g (int64[1] x) => (int64[1] y) <int64 k = {2}> { y = Add(x, k) }"
    assert not compare(text, "{2}", "{1}", {"x": np.array([10**6])}, max_error=0.1).match


def test_sequence_outputs_are_compared_and_blamed():
    text = """g (float[n,6] x) => (seq(float[1,6]) y) {
        a = Sin(x)  [turn] b = Neg(a)  [split] y = SplitToSequence(b) }"""
    assert compare(text, "", "").match
    assert "turn" in places(compare(text, "Neg", "Abs"))[0]
    assert places(compare(text, "Sequence(b)", "Sequence<axis = 1>(b)")) == [("split",)]


def test_float16_overflow_that_the_cpu_hides_is_found():
    text = """g (float[n,6] x) => (float[n,6] y) <float k = {1000}> {
        a = Mul(x, k)  [square] b = Mul(a, a)  y = Sqrt(b) }"""
    half = """g (float[n,6] x) => (float[n,6] y) <float k = {1000}> {
        h = Cast<to = 10>(x)  j = Cast<to = 10>(k)
        a = Mul(h, j)  [square] b = Mul(a, a)  c = Sqrt(b)  y = Cast<to = 1>(c) }"""
    result = compare(text, text, half)
    assert result.culprits[0].candidate_nodes == ("square",)
    assert "65" in result.culprits[0].cause
    assert said(result, "float16 in float32")


def test_bfloat16_rounding_is_no_culprit():
    text = "g (float[n,6] x) => (float[n,6] y) { a = Sin(x)  y = Exp(a) }"
    result = compare(text, "y = Exp(a)", "h = Cast<to = 16>(a)  b = Cast<to = 1>(h)  y = Exp(b)")
    assert result.match is False
    assert not result.culprits
    assert [pair.reference for pair in result.pairs] == ["a", "a", "a", "y"]


def test_a_model_that_amplifies_rounding_has_no_culprit():
    text = """g (float[n,6] x) => (float[n,6] y) <float k = {3}, float big = {1000000}> {
        a = Div(x, k)  phase = Mul(a, big)  [wave] y = Sin(phase) }"""
    result = compare(text, "a = Div(x, k)", "r = Reciprocal(k)  a = Mul(x, r)")
    assert result.match is False
    assert not result.culprits
    assert [amplifier.reference_nodes for amplifier in result.amplifiers] == [("wave",)]
    assert said(result, "amplifies rounding")


def test_a_model_that_cannot_run_still_shows_its_changes():
    result = compare(CHAIN, "Sin", "Unheard")
    assert result.match is None
    assert "Unheard" in result.failure
    assert result.changes
    with pytest.raises(AssertionError):
        result.assert_match()


def test_a_tiny_memory_budget_changes_no_figure():
    roomy, tight = (
        inspector.compare(SAMPLE_MODEL, SAMPLE_INT8, SAMPLE_INPUTS, memory=size)
        for size in ("1G", "10k")
    )
    assert tight.pairs == roomy.pairs
    assert tight.culprits == roomy.culprits


def test_one_model_at_two_levels_is_compared_as_it_is_run():
    result = inspector.compare(SAMPLE_MODEL, SAMPLE_MODEL, SAMPLE_INPUTS, candidate_optimize="none")
    assert result.match
    assert not result.culprits
    assert result.changes
    assert 1 < len(result.pairs) < len(onnx.load(SAMPLE_MODEL).graph.node)


def test_onnxruntime_s_blocked_layout_makes_no_culprit(tmp_path):
    blocked = conversions.fused(SAMPLE_MODEL, tmp_path / "blocked.onnx", "ALL")
    for pair in ((SAMPLE_MODEL, blocked), (blocked, SAMPLE_MODEL)):
        result = inspector.compare(*pair, SAMPLE_INPUTS)
        assert result.match
        assert not result.culprits


def test_later_edits_do_not_reach_a_comparison():
    model = inspector.load(parse_model(CHAIN))
    result = inspector.compare(model, model, {"x": X})
    model.graph.nodes[0].op = "Cos"
    assert result.changes == ()
    np.testing.assert_allclose(
        result._investigation.arrays(result.pairs[0])[1], np.sin(X), atol=1e-6
    )


def test_an_added_round_trip_through_int8_is_its_own_region(tmp_path):
    noise = [{"image": np.random.default_rng(0).random((4, 1, 8, 8), np.float32)}]
    quantised = conversions.qdq(SAMPLE_MODEL, tmp_path / "qdq.onnx", noise)
    result = inspector.compare(SAMPLE_MODEL, quantised, SAMPLE_INPUTS)
    assert all(culprit.expected for culprit in result.culprits)
    assert max(len(culprit.reference_nodes) for culprit in result.culprits) == 1
    assert result.coverage.reference_tensors == 1


def test_an_operator_that_needs_its_shapes_runs_on_its_own():
    path = backend_models()["test_causal_conv_with_state_b1_c1_degenerate"]
    result = inspector.compare(path, path)
    assert [output.created for output in result.outputs] == [0, 0]


class TestSavedTensors:
    @staticmethod
    def saved(last=6):
        b = np.sin(X) * np.array([1, 2, 3, 4, 5, last], np.float32)
        c = np.exp(b) / np.exp(b).sum(1, keepdims=True)
        return {"x": X, "a": np.sin(X), "b": b, "c": c, "y": c + X}

    def test_a_file_with_the_inputs_in_it(self, tmp_path):
        np.savez(tmp_path / "torch.npz", **self.saved())
        result = inspector.compare(parse_model(CHAIN), tmp_path / "torch.npz")
        assert (result.match, result.culprits, result.warnings) == (True, (), ())
        assert len(result.pairs) == 4

    def test_labels_give_each_side_its_accuracy(self):
        saved = self.saved(last=-6)
        labels = self.saved()["y"].argmax(1)
        result = inspector.compare(parse_model(CHAIN), saved, labels=labels, min_top1={"y": 0})
        right = np.mean(saved["y"].argmax(1) == labels)
        assert result.outputs[0].measures["accuracy"] == {"reference": 1, "candidate": right}

    def test_the_region_that_differs_is_named(self):
        result = inspector.compare(parse_model(CHAIN), self.saved(last=9))
        assert result.match is False
        assert [culprit.reference_nodes for culprit in result.culprits] == [("scale",)]
        np.testing.assert_array_equal(
            result._investigation.arrays(result.pairs[1])[1], self.saved(9)["b"]
        )

    def test_names_are_checked_against_values(self):
        saved = self.saved()
        renamed = {"b": saved["a"], "hidden": saved["b"], "logits": saved["y"]}
        result = inspector.compare(parse_model(CHAIN), renamed, {"x": X})
        assert {p.reference: p.candidate for p in result.pairs} == {
            "a": "b",
            "b": "hidden",
            "y": "logits",
        }

    def test_unrelated_tensors_are_refused(self):
        with pytest.raises(InputError, match="none of its tensors"):
            inspector.compare(parse_model(CHAIN), {"other": np.ones(3)}, {"x": X})
