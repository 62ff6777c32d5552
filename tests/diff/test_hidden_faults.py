"""No silent tick where onnxruntime hides a fault, or the inputs do not bring it out."""

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import QuantFormat

import inspector
from tests.diff.test_proof import model, normal, statically_quantised
from tests.support import conversions
from tests.support.building import parse_model, saved

X = {"x": normal(0, 4, 16)}


def pair(text, reference, candidate, **weights):
    text = f"g (float[n,k] x) => (float[n,k] y) {{ {text} }}"
    return model(text % reference, **weights), model(text % candidate, **weights)


def reasons(result):
    return " ".join(reason.message for reason in result.reasons)


def assert_found(result, words):
    """A mismatch on a sample of the search, with its cause."""
    assert result.match is False and result.by_sample[0].sample.startswith("found: ")
    assert result.samples == 2 and words in result.culprits[0].cause


@pytest.mark.parametrize("rows", [4, 32])
@pytest.mark.parametrize(
    ("reference", "candidate", "words"),
    [
        ("y = Round(x)", "a = Add(x, half) y = Floor(a)", "in place of Round"),
        (
            "i = ArgMax<axis=1>(x) y = Cast<to=1>(i)",
            "i = ArgMax<axis=1, select_last_index=1>(x) y = Cast<to=1>(i)",
            "select_last_index",
        ),
        (
            "n = ReduceL2(x, last) m = Max(n, tiny) y = Div(x, m)",
            "n = ReduceL2(x, last) y = Div(x, n)",
            "lacks the Max",
        ),
    ],
)
def test_formulas_that_part_only_at_halves_ties_or_zeros(reference, candidate, words, rows):
    weights = {"half": np.float32(0.5), "tiny": np.float32(1e-12), "last": [1]}
    text = "g (float[n,k] x) => (float[n,m] y) { %s }"
    models = (model(text % body, **weights) for body in (reference, candidate))
    assert_found(inspector.compare(*models, {"x": normal(0, rows, 16)}), words)


def test_a_formula_that_overflows_where_the_references_does_not():
    stable, naive = pair(
        "%s", "y = Softmax(x)", "e = Exp(x) s = ReduceSum(e, a) y = Div(e, s)", a=[1]
    )
    assert_found(inspector.compare(stable, naive, X), "in place of Softmax")
    assert inspector.compare(naive, stable, X).match
    bounded = "t = Tanh(x) %s", "y = Softmax(t)", "e = Exp(t) s = ReduceSum(e, a) y = Div(e, s)"
    assert inspector.compare(*pair(*bounded, a=[1]), X).match


@pytest.mark.parametrize("kind", ["int64", "float"])
@pytest.mark.parametrize("body", ["b = Cast<to=7>(a) y = Abs(b)", "b = Abs(a) y = Cast<to=7>(b)"])
@pytest.mark.parametrize(
    ("to", "match"), [(onnx.TensorProto.INT16, False), (onnx.TensorProto.INT32, True)]
)
def test_an_integer_type_that_everyday_numbers_overflow(kind, body, to, match):
    text = f"g ({kind}[n] x) => (int64[n] y) {{ a = Cast<to=%d>(x) {body} }}"
    feeds = {"x": np.arange(5, dtype="f" if kind == "float" else int)}
    result = inspector.compare(model(text % onnx.TensorProto.INT64), model(text % to), feeds)
    assert result.match is match and result.samples == (1 if match else 2)


@pytest.mark.parametrize(("rows", "match"), [(40_000, False), (30_000, True)])
def test_indices_in_int16_hold_only_for_a_small_table(rows, match):
    text, table = "g (int64[n] x) => (float[n,1] y) { %s y = Gather(table, i) }", normal(0, rows, 1)
    bodies = "i = Identity(x)", "a = Cast<to=5>(x) i = Cast<to=7>(a)"
    models = (model(text % body, table=table) for body in bodies)
    assert inspector.compare(*models, {"x": np.arange(3)}).match is match


FILLED = "c = IsNaN(x) a = Where(c, zero, x)"


@pytest.mark.parametrize(
    ("reference", "candidate", "match"),
    [
        (FILLED, "a = Identity(x)", False),
        (FILLED, FILLED.replace("zero", "half"), False),
        ("c = Equal(x, x) a = Where(c, x, zero)", "a = Identity(x)", False),
        (FILLED, "c = Equal(x, x) a = Where(c, x, zero)", True),
        # A reference that does not look for NaN says nothing of what it should give.
        ("a = Identity(x)", FILLED, True),
        ("c = Greater(x, zero) a = Where(c, x, zero)", "a = Relu(x)", True),
    ],
)
def test_missing_values_count_where_the_reference_handles_them(reference, candidate, match):
    models = pair("%s y = MatMul(a, w)", reference, candidate, w=normal(1, 16, 16), **WEIGHTS)
    result = inspector.compare(*models, X)
    assert result.match is match
    assert [culprit.kind for culprit in result.culprits] == ([] if match else ["fault"])


@pytest.mark.parametrize(
    ("node", "right", "wrong"),
    [
        ("Imputer<replaced_value_float=-999.0, imputed_value_floats=[%s]>", "1.0", "2.0"),
        (
            """TreeEnsembleRegressor<n_targets=1, nodes_treeids=[0,0,0], nodes_nodeids=[0,1,2],
            nodes_featureids=[0,0,0], nodes_values=[0.5,0.0,0.0], nodes_truenodeids=[1,0,0],
            nodes_falsenodeids=[2,0,0], nodes_modes=["BRANCH_LEQ","LEAF","LEAF"],
            nodes_missing_value_tracks_true=[%s,0,0], target_treeids=[0,0], target_nodeids=[1,2],
            target_ids=[0,0], target_weights=[1.0,2.0]>""",
            "1",
            "0",
        ),
    ],
)
def test_what_a_classical_model_does_with_missing_values(node, right, wrong):
    header = '<ir_version: 8, opset_import: ["": 17, "ai.onnx.ml": 3]>'
    text = f"{header} g (float[n,1] x) => (float[n,1] y) {{ y = ai.onnx.ml.{node}(x) }}"
    feeds = {"x": normal(0, 4, 1)}
    assert_found(inspector.compare(model(text % right), model(text % wrong), feeds), "attribute")
    assert inspector.compare(model(text % right), model(text % right), feeds).match


def test_an_index_that_never_reaches_the_last_row():
    text, weights = "g (int64[n] ids) => (float[n,4] y) { %s }", {"table": normal(0, 5000, 4)}
    reference = model(text % "y = Gather(table, ids)", **weights)
    candidate = model(text % "i = Min(ids, top) y = Gather(table, i)", top=[4998], **weights)
    assert_found(inspector.compare(reference, candidate, {"ids": np.arange(3)}), "adds Min")


def test_a_rewrite_that_one_layer_gets_wrong_is_probed_again():
    def layered(layer):
        body = " ".join(f"m{n} = MatMul(h{n}, w) {layer(n)}" for n in range(3))
        return parse_model(
            "g (float[2,2] h0) => (float[2,2] h3) <float[2,2] w = {0.6, 0.1, -0.2, 0.7}, "
            f"float zero = {{0}}, float vast = {{3e38}}, float six = {{6}}> {{ {body} }}"
        )

    reference = layered(lambda n: f"h{n + 1} = Relu(m{n})")
    candidate = layered(lambda n: f"h{n + 1} = Clip(m{n}, zero, {'six' if n == 2 else 'vast'})")
    inputs = {"h0": np.array([[0.5, -0.3], [0.9, 0.4]], np.float32)}
    assert inspector.compare(reference, candidate, inputs).match is False


def test_a_dropout_in_training_that_the_optimiser_removes():
    models = pair(
        "t = Sin(x) d = %s y = Neg(d)",
        "Identity(t)",
        "Dropout(t, p, on)",
        p=np.float32(0.2),
        on=True,
    )
    result = inspector.compare(*models, X)
    assert result.outputs[0].error == 0 and result.match is False
    assert "training" in result.culprits[0].cause
    assert "its optimiser removes it (EliminateDropout)" in reasons(result)
    assert inspector.compare(*models, X, optimize="all").match
    # The cosine as written is about 0.9.
    for goal, is_met in ((0.5, True), (0.99, False)):
        meant = {"min_cosine": goal, "allow": "op:Dropout"}
        assert inspector.compare(*models, X, optimize="none", **meant).match is is_met
        assert inspector.compare(*models, X, **meant).match is is_met


def test_a_swapped_sub_that_fuses_away():
    text = """m = ReduceMean<axes=[-1]>(x)  d = Sub(%s)  q = Pow(d, two)
        v = ReduceMean<axes=[-1]>(q)
        e = Add(v, eps)  r = Sqrt(e)  n = Div(d, r)  g = Mul(n, gain)  y = Add(g, bias)"""
    header = '<ir_version: 8, opset_import: ["": 17]> g (float[4,16] x) => (float[4,16] y) '
    weights = {
        "two": np.float32(2),
        "eps": np.float32(1e-5),
        "gain": normal(1, 16),
        "bias": normal(2, 16),
    }
    models = (model(f"{header} {{ {text % order} }}", **weights) for order in ("x, m", "m, x"))
    result = inspector.compare(*models, X)
    assert result.match is False and "swapped" in result.culprits[0].cause


@pytest.mark.parametrize("split", [False, True], ids=["one sample", "a sample for each row"])
@pytest.mark.parametrize("last", ["y = Cast<to=1>(s)", "y = Identity(s)"], ids=["hidden", "seen"])
def test_no_goal_passes_an_output_that_overflows(last, split):
    """The infinity stands where the largest score was, so the class stays the same."""
    kind = "float" if "Cast" in last else "float16"
    reference = model("g (float[n,8] x) => (float[n,8] y) { y = Mul(x, x) }")
    text = f"g (float[n,8] x) => ({kind}[n,8] y) {{ h = Cast<to=10>(x) s = Mul(h, h) {last} }}"

    def result(peak):
        x = normal(0, 20, 8)
        x[3, 2] = peak
        inputs = [{"x": row[None]} for row in x] if split else {"x": x}
        return inspector.compare(reference, model(text), inputs, min_top1={"y": 0.9})

    assert result(200).match is True
    spoilt = result(300)
    assert spoilt.match is False and "overflows" in spoilt.culprits[0].cause


@pytest.mark.parametrize("rows", [1, 100], ids=["one sample", "rows in batches"])
@pytest.mark.parametrize(
    ("wanted", "got", "match"),
    [
        (1, np.nan, False),
        (9, np.inf, False),
        (-9, -np.inf, False),
        (-1e9, -np.inf, True),
        (-np.inf, -200, True),
    ],
)
def test_no_goal_passes_a_nan_or_an_infinity_but_as_a_mask(tmp_path, rows, wanted, got, match):
    text = "g (float[n,4] x) => (float[n,4] y) { big = Greater(x, limit) y = Where(big, w, x) }"
    models = (model(text, limit=np.float32(50), w=np.float32(w)) for w in (wanted, got))
    x = normal(0, 100, 4)
    x[3, 2] = 60
    np.savetxt(tmp_path / "x.csv", x, delimiter=",")
    inputs = {"x": x} if rows == 1 else tmp_path / "x.csv"
    result = inspector.compare(*models, inputs, min_top1={"y": 0.9})
    assert result.outputs[0].match is match and result.outputs[0].measures["top1"] > 0.9
    assert ("not finite" in [reason.kind for reason in result.reasons]) is not match


@pytest.mark.parametrize("scores", [[-1e4, -1e4], [3000, -1e4]], ids=["alone", "near a score"])
def test_minus_infinity_stands_for_any_mask_under_a_goal(scores):
    x = np.float32([scores])
    saved_outputs = {"x": x, "y": np.where(x < 0, -np.inf, x)}
    reference = model("g (float[1,2] x) => (float[1,2] y) { y = Identity(x) }")
    assert inspector.compare(reference, saved_outputs, min_top1={"y": 0.9}).outputs[0].match


def test_an_overflow_that_float32_hides():
    half = "h = Cast<to=10>(b) s = Mul(h, h) r = Sqrt(s) y = Cast<to=1>(r)"
    models = pair("b = Mul(x, big) %s", "s = Mul(b, b) y = Sqrt(s)", half, big=np.float32(500))
    result = inspector.compare(*models, X, max_error=0.01)
    assert result.outputs[0].match and result.match is False
    assert result.culprits[0].proof.kinds == ("overflow",) and result.culprits[0].node == "make s"
    assert "float16 in float32" in reasons(result)


@pytest.mark.parametrize(("large", "match"), [(512, False), (128, True)])
def test_an_overflow_in_a_sample_whose_outputs_are_the_best(large, match):
    half = "h = Cast<to=10>(x) s = Mul(h, h) r = Sqrt(s) y = Cast<to=1>(r)"
    models = pair("%s", "s = Mul(x, x) y = Sqrt(s)", half)
    # A power of two is exact in float16, and 512 squared is past its limit.
    samples = [*[X] * 40, {"x": np.full_like(X["x"], large)}, {"x": X["x"] / 3}]
    result = inspector.compare(*models, samples, max_error=0.01)
    assert result.outputs[0].match and result.match is match
    assert (result.worst_sample == 40) is not match
    assert ("float16 in float32" in reasons(result)) is not match


WEIGHTS = {
    name: np.float32(value)
    for name, value in {"zero": 0, "six": 6, "ten": 10, "half": 0.5, "two": 2}.items()
}


@pytest.mark.parametrize(
    ("reference", "candidate", "words"),
    [
        ("y = Clip(x, zero, six)", "y = Clip(x, zero, ten)", "max ('six') is 10 instead of 6"),
        ("y = Clip(x, zero, six)", "y = Relu(x)", "Relu instead of Clip"),
        ("y = LeakyRelu<alpha=0.1>(x)", "y = LeakyRelu<alpha=0.2>(x)", "alpha is 0.2"),
        ("y = Relu(x)", "y = Abs(x)", "Abs instead of Relu"),
    ],
)
def test_a_difference_that_the_inputs_do_not_bring_out(reference, candidate, words):
    result = inspector.compare(*pair("%s", reference, candidate, **WEIGHTS), {"x": np.abs(X["x"])})
    assert_found(result, words)


@pytest.mark.parametrize(
    ("reference", "candidate"),
    [
        ("y = Div(x, two)", "y = Mul(x, half)"),
        ("y = Clip(x, zero)", "y = Relu(x)"),
        ("s = Sigmoid(x) y = Relu(s)", "y = Sigmoid(x)"),
        ("y = Softmax<axis=1>(x)", "y = Softmax<axis=-1>(x)"),
        ("y = Pow(x, two)", "y = Mul(x, x)"),
        ("n = Neg(x) y = Add(six, n)", "y = Sub(six, x)"),
    ],
)
def test_a_harmless_rewrite_gives_no_warning(reference, candidate):
    result = inspector.compare(*pair("%s", reference, candidate, **WEIGHTS), X)
    assert result.match and not result.warnings and not result.culprits


def test_an_epsilon_that_only_much_smaller_values_show():
    models = pair("y = LayerNormalization<epsilon=%s>(x, g)", 1e-5, 1e-12, g=normal(1, 16))
    assert_found(inspector.compare(*models, X, max_error=0.1), "epsilon")


def test_a_row_of_a_table_that_no_input_asked_for():
    text = "g (int64[n] x) => (float[n,4] y) { y = Gather(table, x) }"
    table = normal(0, 900, 4)
    wrong = np.where(np.arange(900)[:, None] == 777, 0, table)
    result = inspector.compare(
        model(text, table=table), model(text, table=wrong), {"x": np.arange(5)}
    )
    assert_found(result, "is zero in row 777")


@pytest.mark.parametrize("size", ["h", "8"])
def test_a_rounding_mode_that_only_other_sizes_would_show(size):
    text = (
        f"g (float[1,2,{size}] x) => (float[1,2,?] y) "
        + "{ y = MaxPool<kernel_shape=[2], strides=[2], ceil_mode=%d>(x) }"
    )
    result = inspector.compare(model(text % 1), model(text % 0), {"x": normal(0, 1, 2, 8)})
    if size == "h":
        assert_found(result, "ceil_mode")
    else:
        assert result.match and not result.warnings


@pytest.mark.parametrize("max_error", [0.5, 1e-6])
def test_an_attribute_that_sizes_hide_among_integer_operators(max_error, tmp_path):
    text = """g (float[1,2,n] x) => (float[1,2,?] y) {
        c = Conv(x, w)  p = MaxPool<kernel_shape=[2], strides=[2], ceil_mode=%d>(c)
        y = Conv(p, w) }"""
    w, feeds = normal(0, 2, 2, 1), {"x": normal(1, 1, 2, 8)}
    form = QuantFormat.QOperator
    candidate = statically_quantised(model(text % 0, w=w), [feeds], tmp_path, quant_format=form)
    result = inspector.compare(model(text % 1, w=w), candidate, feeds, max_error=max_error)
    if max_error == 0.5:
        assert result.match is False and result.culprits[0].node == "make p"
        assert "ceil_mode is 0 instead of 1" in str(result)
    else:
        told = "ceil_mode is 0 instead of 1. That shows with a size of 9"
        assert result.match is False and told in " ".join(result.warnings)


def converted(float_model, form, folder):
    """Calibrated on values of both signs, and beyond 6."""
    if isinstance(form, QuantFormat):
        return statically_quantised(float_model, [{"x": X["x"] * 5}], folder, quant_format=form)
    return form(saved(float_model, folder / "float.onnx"), folder / "converted.onnx")


@pytest.mark.parametrize(
    "form",
    [QuantFormat.QDQ, QuantFormat.QOperator, conversions.dynamic_int8, conversions.code_book],
)
@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("Clip(p, zero, six)", "Relu(p)", "Clip"),
        ("Relu(p)", "Abs(p)", "Abs instead of Relu"),
        ("LeakyRelu<alpha=0.1>(p)", "LeakyRelu<alpha=0.3>(p)", "alpha is 0.3"),
    ],
)
def test_a_hidden_fault_in_a_quantised_region(form, right, wrong, words, tmp_path):
    text, w = "p = MatMul(x, w) a = %s y = MatMul(a, w)", np.abs(normal(1, 16, 16)) / 8
    reference, faulty = pair(text, right, wrong, w=w, **WEIGHTS)
    feeds = {"x": np.abs(X["x"])}
    assert 0 < (feeds["x"] @ w).min() < (feeds["x"] @ w).max() < 6
    result = inspector.compare(reference, converted(faulty, form, tmp_path), feeds, max_error=0.5)
    assert_found(result, words)
    result = inspector.compare(
        reference, converted(reference, form, tmp_path), feeds, max_error=0.5
    )
    assert result.match and not result.warnings


@pytest.mark.parametrize(
    "body", ["p = MatMul(x, w) y = Min(p, six)", "p = Min(x, six) y = MatMul(p, w)"]
)
def test_a_lost_node_beside_an_unknown_operator(body, tmp_path):
    reference, other = pair("%s", body, "y = MatMul(x, w)", w=normal(1, 16, 16) / 4, **WEIGHTS)
    candidate = converted(other, conversions.code_book, tmp_path)
    assert_found(inspector.compare(reference, candidate, X, max_error=0.5), "lacks the Min")


def test_a_fault_that_only_a_given_sample_shows_and_not_the_worst(tmp_path):
    text = "g (int64[n] x) => (float[n,16] y) { e = Gather(table, x) %s y = MatMul(p, w) }"
    table = normal(0, 5000, 16)
    table[1234, 0] = 9
    weights = {"table": table, "w": normal(1, 16, 16) / 4, **WEIGHTS}
    reference = model(text % "p = Min(e, six)", **weights)
    other = model(text % "p = Identity(e)", **weights)
    candidate = converted(other, conversions.code_book, tmp_path)
    # Alone, the row whose result is smallest has the largest error.
    samples = [*({"x": np.array([row])} for row in range(60)), {"x": np.arange(1230, 1245)}]
    result = inspector.compare(reference, candidate, samples, max_error=0.5)
    assert result.by_sample[0].sample != "sample 61"
    assert result.match is False and result.worst_sample == 60


def test_an_input_that_the_candidate_ignores():
    text = "g (float[6] x, float[6] mask) => (float[6] y) { %s }"
    models = model(text % "m = Mul(x, mask) y = Sin(m)"), model(text % "y = Sin(x)")
    result = inspector.compare(*models, {"x": normal(0, 6), "mask": np.ones(6, "f")})
    assert_found(result, "lacks the Mul")


def test_a_large_negative_that_is_only_moved_to_an_output_is_no_mask():
    text = "g (float[2] x) => (float[2] y) { t = Add(x, k) y = Identity(t) }"
    result = inspector.compare(*(model(text, k=np.float32([0, k])) for k in (-1e4, -1e9)))
    assert [culprit.node for culprit in result.culprits] == ["make t"]


@pytest.mark.parametrize("added", [30000, 30001])
def test_whole_numbers_are_exact_against_integers(added):
    start = "g (int64[4] x) => "
    reference = model(start + "(float[4] y) { s = Add(x, k) y = Cast<to=1>(s) }", k=30000)
    candidate = model(start + "(int64[4] y) { y = Add(x, k) }", k=added)
    assert inspector.compare(reference, candidate).match == (added == 30000)


def test_rows_of_a_table_that_only_a_longer_input_reads():
    text = """g (float[n,4] x) => (float[n,4] y) {
        s = Shape<end=1>(x)  p = Slice(w, start, s)  y = Add(x, p) }"""
    w = normal(0, 200, 4)
    models = (model(text, w=t, start=[0]) for t in (w, w * (np.arange(200) < 150)[:, None]))
    result = inspector.compare(*models, {"x": normal(1, 5, 4)})
    assert_found(result, "'w' is zero in rows 150–199")


def test_other_mask_values_are_not_called_rounding():
    text = "g (float[2,4] x) => (float[2,4] y) { m = Add(x, mask) y = Softmax(m) }"
    masks = (np.float32([[0], [value]]) for value in (-1e4, -1e30))
    result = inspector.compare(*(model(text, mask=mask) for mask in masks))
    assert result.match is False
    assert "mask with other values, first at m" in " ".join(result.warnings)


def test_another_limit_on_a_condition_that_guards_a_look_up():
    """Past the table's end, the inner condition cannot be computed, and neither model tries."""
    text = """g (float[8] x) => (float[8] y) {
        top = ReduceMax<keepdims=0>(x)
        fits = Less(top, limit)
        y = If(fits) <then_branch = look_up () => (float[8] t) {
            row = Cast<to=7>(top)
            on = Gather(table, row)
            t = If(on) <then_branch = sine () => (float[8] u) { u = Sin(x) },
                        else_branch = cosine () => (float[8] v) { v = Cos(x) }>
        }, else_branch = other () => (float[8] e) { e = Neg(x) }>
    }"""
    models = (model(text, limit=np.float32(limit), table=np.ones(8, bool)) for limit in (5, 6))
    result = inspector.compare(*models, {"x": np.linspace(0, 2, 8, dtype=np.float32)})
    assert result.match is False and result.by_sample[0].sample == "found: values at a condition"


@pytest.mark.parametrize(
    "spare",
    ["s = Cast<to=1>(fits)", "s = Cast<to=7>(x)"],
)
def test_another_limit_on_a_condition_beside_what_only_the_other_branch_reads(spare):
    text = f"""g (float[8] x) => (float[8] y) {{
        top = ReduceMax<keepdims=0>(x)
        fits = Less(top, limit)
        {spare}
        y = If(fits) <then_branch = usual () => (float[8] t) {{ t = Sin(x) }},
                      else_branch = other () => (float[8] e) {{ f = Cast<to=1>(s) e = Add(x, f) }}>
    }}"""
    models = (model(text, limit=np.float32(limit)) for limit in (5, 5.5))
    result = inspector.compare(*models, {"x": np.linspace(0, 2, 8, dtype=np.float32)})
    assert result.match is False and result.by_sample[0].sample == "found: values at a condition"


def test_another_limit_on_the_condition_of_a_loop():
    text = """g (float[8] x) => (float[8] y) {
        y = Loop(most, start, x) <body = doubling (int64 i, bool on, float[8] h) =>
                (bool again, float[8] next) {
            next = Add(h, h)
            top = ReduceMax<keepdims=0>(next)
            again = Less(top, limit)
        }>
    }"""
    given = {"most": np.int64(20), "start": np.True_}
    models = (model(text, limit=np.float32(limit), **given) for limit in (10, 10.02))
    result = inspector.compare(*models, {"x": np.linspace(0, 2, 8, dtype=np.float32)})
    assert result.match is False and result.by_sample[0].sample == "found: values at a condition"
