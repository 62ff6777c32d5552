"""One planted fault of each kind, as a culprit's cause and as a static change."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import inspector
from tests.support import conversions
from tests.support.building import parse_model, saved

RNG = np.random.default_rng(0)
W, B = RNG.standard_normal((16, 16), np.float32), RNG.standard_normal(16, np.float32)
X = {"x": RNG.standard_normal((32, 16), np.float32)}
TEXT = """g (float[n, 16] x) => (float[n, 16] y) <float two = {2}> {
    [first] a = Sin(x)
    [product] b = MatMul(a, w)
    [bias] c = Add(b, bias)
    [leak] d = LeakyRelu<alpha=0.1>(c)
    [minus] e = Sub(d, a)
    [halve] f = Div(e, two)
    [soft] y = Softmax<axis=-1>(f)
}"""


def model(old="", new="", w=W, text=TEXT):
    proto = parse_model(text.replace(old, new))
    proto.graph.initializer.extend(map(numpy_helper.from_array, (w, B), ("w", "bias")))
    return proto


def changed(index, value):
    weight = W.copy()
    weight[index] = value
    return weight


# The candidate, the kind of static change, and what the cause says.
FAULTS = {
    "transposed": (model(w=W.T), "weight", "'w' is transposed"),
    "reordered": (model(w=np.roll(W, 1)), "weight", "same values in another order"),
    "scaled": (model(w=W * 1.25), "weight", "'w' is scaled by 1.25"),
    "shifted": (model(w=W + 0.5), "weight", "'w' is shifted by +0.5"),
    "rows": (model(w=changed(np.s_[3:6], 1.7)), "weight", "differs in rows 3–5,"),
    "columns": (model(w=changed(np.s_[:, [2, 9]], 0)), "weight", "is zero in columns 2 and 9"),
    "element": (model(w=changed((4, 7), -1.5)), "weight", "row 4, column 7"),
    "constant": (model("{2}", "{3}"), "weight", "is 3 instead of 2"),
    "attribute": (model("0.1", "0.3"), "attribute", "alpha is 0.3 instead of 0.1"),
    "default": (model("<alpha=0.1>", ""), "attribute", "alpha is 0.01 instead of 0.1"),
    "axis": (model("axis=-1", "axis=0"), "attribute", "axis is 0 instead of -1"),
    "operator": (model("Sub", "Add"), "operator", "Add instead of Sub"),
    "swapped": (model("(d, a)", "(a, d)"), "wiring", "inputs are swapped"),
    "swapped constant": (model("(e, two)", "(two, e)"), "wiring", "inputs are swapped"),
    "rewired": (model("(d, a)", "(d, x)"), "wiring", "x"),
    "dropped": (
        model("c = Add(b, bias)\n    [leak] d = LeakyRelu<alpha=0.1>(c)", "d = Add(b, bias)"),
        "removed",
        "LeakyRelu",
    ),
    "added": (model("e = Sub(d, a)", "k = Sub(d, a) e = Relu(k)"), "added", "Relu"),
}


def scrambled(proto):
    copy = onnx.ModelProto.FromString(proto.SerializeToString())
    conversions.scramble(copy)
    return copy


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_the_cause_and_the_only_change(fault):
    candidate, kind, words = FAULTS[fault]
    result = inspector.compare(model(), scrambled(candidate), X)
    [culprit] = result.culprits
    assert words in culprit.cause and "No cause" not in culprit.cause and not culprit.expected
    assert [change.kind for change in result.changes] == [kind]


def converted(proto, how, folder):
    source, target = saved(proto, folder / "float.onnx"), folder / "converted.onnx"
    if how == "qdq":
        return conversions.qdq(source, target, [X])
    return getattr(conversions, how)(source, target)


@pytest.mark.parametrize("how", ["float16", "dynamic_int8", "qdq"])
@pytest.mark.parametrize("fault", ["transposed", "scaled", "rows", "attribute", "swapped"])
def test_a_fault_stands_out_from_lower_precision(fault, how, tmp_path):
    candidate, _, words = FAULTS[fault]
    culprits = inspector.compare(model(), converted(candidate, how, tmp_path), X).culprits
    assert words in culprits[0].cause
    assert [culprit.expected for culprit in culprits] == [False] + [True] * (len(culprits) - 1)


@pytest.mark.parametrize("how", ["float16", "dynamic_int8", "qdq"])
def test_a_correct_conversion_changes_no_weight(how, tmp_path):
    result = inspector.compare(model(), converted(model(), how, tmp_path), X)
    assert all(culprit.expected for culprit in result.culprits)
    kinds = {change.kind for change in result.changes}
    assert "storage" in kinds and kinds <= {"storage", "added", "operator"}


def test_a_product_of_constant_scales_is_no_added_operator(tmp_path):
    text = "g (int64[n] x) => (float[n, 16] y) { e = Gather(table, x) y = MatMul(e, w) }"
    reference = model(text=text)
    reference.graph.initializer.append(numpy_helper.from_array(X["x"], "table"))
    candidate = converted(reference, "dynamic_int8", tmp_path)
    assert "DynamicQuantizeLinear" not in {node.op_type for node in onnx.load(candidate).graph.node}
    culprits = inspector.compare(reference, candidate).culprits
    assert culprits and all(culprit.expected for culprit in culprits)


def first_cause(reference, candidate, values, dtype="float"):
    header = f"g ({dtype}[n] x) => ({dtype}[n] y)"
    models = (parse_model(f"{header} {body}") for body in (reference, candidate))
    return inspector.compare(*models, {"x": values}).culprits[0].cause


def round_trip(scale):
    return f"""<float s = {{{scale}}}, uint8 z = {{128}}>
        {{ q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) y = Neg(d) }}"""


def test_ranges_that_saturate_or_are_wasted():
    normal = RNG.standard_normal(1000)
    clipped = f"{np.mean(np.abs(normal) > 1.29):.0%} of the values are clipped"
    assert clipped in first_cause("{ y = Neg(x) }", round_trip(0.01), normal)
    assert "too wide" in first_cause("{ y = Neg(x) }", round_trip(1), normal)
    assert "outliers" in first_cause("{ y = Neg(x) }", round_trip(1), np.r_[normal, 120, -120])
    assert "Rounding" in first_cause("{ y = Neg(x) }", round_trip(0.035), normal)


@pytest.mark.filterwarnings("error")
def test_a_range_that_a_mask_has_stretched():
    masked = np.r_[RNG.standard_normal(1000), -3e38]
    assert "outliers" in first_cause("{ y = Neg(x) }", round_trip(2e36), masked * 0.8)


def test_float16_overflow():
    half = "{ h = Cast<to=10>(x) m = Mul(h, h) y = Cast<to=1>(m) }"
    cause = first_cause("{ y = Mul(x, x) }", half, np.float32([1, 30, 400]))
    assert "float16 overflows" in cause and "1.6e+05" in cause


def test_small_channels_that_drown_beside_large_ones(tmp_path):
    text = "g (float[n, 16] x) => (float[n, 16] y) { y = MatMul(x, w) }"
    sizes = np.repeat(np.float32([1, 0.001]), 8)
    weight = np.where(sizes[:, None] < 1, W, W / 1000)
    reference = model(w=weight, text=text)
    candidate = converted(reference, "dynamic_int8", tmp_path)
    [culprit] = inspector.compare(reference, candidate, {"x": X["x"] * sizes}).culprits
    assert "8 of 16" in culprit.cause


def test_several_nodes_for_one():
    reference = "{ u = Unsqueeze(x, axes) e = Exp(u) y = ReduceSum<keepdims=0>(e, axes) }"
    cause = first_cause("<int64[1] axes = {0}> " + reference, "{ y = Sin(x) }", X["x"][0])
    assert cause == "The candidate computes Sin in place of Unsqueeze, Exp, ReduceSum."


BRANCHED = """g (bool c, float[4] x) => (float[4] y) {{ [choice] y = If(c)<
    then_branch = t () => (float[4] a) {{ a = Neg(x) }},
    else_branch = e () => (float[4] b) {{ k = Abs(x) b = Elu<alpha={}>(x) }}> }}"""
CALLING = """<ir_version: 10, opset_import: ["": 21, "local": 1]>
    g (float[9] x) => (float[9] y) {{ y = local.F(x) }}
    <domain: "local", opset_import: ["": 21]> F (i) => (o) {{ o = Elu<alpha={}>(i) }}"""


@pytest.mark.parametrize("text", [BRANCHED, CALLING])
def test_a_fault_inside_a_body_or_a_function(text, tmp_path):
    reference, candidate = (parse_model(text.format(alpha)) for alpha in (1.0, 2.0))
    result = inspector.compare(reference, candidate, blame=True)
    assert "alpha is 2 instead of 1" in result.culprits[0].cause
    assert [change.kind for change in result.changes] == ["attribute"]
    assert result.culprits[0].recovered == 1
    assert result.repair(1, tmp_path / "fixed.onnx").after.error == 0
