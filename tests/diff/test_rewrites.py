"""Causes where the candidate is not the reference node for node: rescaled, folded or fused."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

import inspector
from inspector.diff.causes import examination
from tests.diff.test_proof import faults, model, normal, statically_quantised
from tests.support.building import saved

SQUARE = "g (float[5,8] x) => (float[5,8] y) { %s }"


def dynamically_quantised(reference, folder):
    source = saved(reference, folder / "float.onnx")
    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_dynamic(source, folder / "int8.onnx", weight_type=unsigned)
    return onnx.load(folder / "int8.onnx")


def causes(*arguments, **options):
    return [(c.node, c.cause) for c in faults(inspector.compare(*arguments, **options))]


@pytest.mark.parametrize("batch", [1, 8])
@pytest.mark.parametrize("is_static", [True, False])
@pytest.mark.parametrize("is_scaled_back", [True, False])
def test_channels_that_are_smoothed_and_then_quantised(batch, is_static, is_scaled_back, tmp_path):
    text = f"""g (float[{batch},32] x) => (float[{batch},32] y) {{
        p = MatMul(x, w)  r = Relu(p)  q = MatMul(r, v)  y = Tanh(q) }}"""
    w, v = normal(0, 2, 32, 32, scale=0.2)
    factors, feeds = np.exp(normal(1, 32, scale=0.8)), {"x": normal(2, batch, 32)}
    smoothed = model(text, w=w * factors, v=v / factors[:, None] if is_scaled_back else v)
    if is_static:
        candidate = statically_quantised(smoothed, [feeds], tmp_path)
    else:
        candidate = dynamically_quantised(smoothed, tmp_path)
    found = causes(model(text, w=w, v=v), candidate, feeds)
    assert [node for node, _ in found] == ["make p"] * (not is_scaled_back)
    assert all("'w' is scaled along axis 1" in sentence for _, sentence in found)


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
@pytest.mark.parametrize("taken_back", [1, 0.5, 0])
@pytest.mark.parametrize(
    ("scaling", "layer"), [("Mul(r, s)", "MatMul"), ("Div(r, s)", "MatMul"), ("Mul(s, r)", "Conv")]
)
def test_a_smoothed_range_that_saturates_is_no_fault(scaling, layer, taken_back, form, tmp_path):
    shape, trailing = ((1, 16, 64), (1,)) if layer == "Conv" else ((64, 16), ())
    text = f"g (float{list(shape)} x) => (float{list(shape)} y) {{ r = Abs(x) %s }}"
    sizes = np.geomspace(1, 0.1, 16, dtype=np.float32).reshape(16, *trailing)
    w, x = normal(0, 16, 16, *trailing), normal(1, *shape) * sizes
    rows = sizes if layer == "Conv" else sizes[:, None]
    smoothed = model(
        text % f"m = {scaling} y = {layer}(m, w)",
        s=sizes if "Div" in scaling else 1 / sizes,
        w=w * rows**taken_back,
    )
    options = {"quant_format": quantization.QuantFormat[form], "op_types_to_quantize": [layer]}
    if form == "QDQ":
        options["extra_options"] = {"OpTypesToExcludeOutputQuantization": [layer]}
    candidate = statically_quantised(smoothed, [{"x": x}], tmp_path, **options)
    # The quiet channels are louder than they were in calibration.
    feeds = {"x": x * np.where(sizes < 0.2, np.float32(3), np.float32(1))}
    result = inspector.compare(model(text % f"y = {layer}(r, w)", w=w), candidate, feeds)
    if taken_back == 1:
        [culprit] = result.culprits
        assert culprit.kind == "rounding" and "saturates" in culprit.cause
    else:
        [culprit] = faults(result)
        assert culprit.kind == "fault" and f"adds {scaling[:3]}" in culprit.cause


def test_a_constant_that_quantised_nodes_compute_is_rounded(tmp_path):
    text = SQUARE % "q = MatMul(c, w) s = Softmax(q) o = MatMul(s, w) y = Add(x, o)"
    reference = model(text, c=normal(0, 5, 8), w=normal(1, 8, 8))
    result = inspector.compare(reference, dynamically_quantised(reference, tmp_path))
    assert result.culprits and not faults(result)


def test_each_reader_may_have_its_own_round_trip(tmp_path):
    text = SQUARE % "p = MatMul(x, w) r = Relu(p) q = MatMul(r, w) y = Add(r, q)"
    reference, feeds = model(text, w=normal(0, 8, 8)), {"x": normal(1, 5, 8)}
    options = {"extra_options": {"DedicatedQDQPair": True}}
    assert not causes(
        reference, statically_quantised(reference, [feeds], tmp_path, **options), feeds
    )


@pytest.mark.parametrize(
    ("epsilon", "moved", "node", "words"),
    [(1e-5, 0, None, ""), (0.01, 0, "make c", "weight is scaled"), (1e-5, 1, "make y", "bias")],
)
def test_a_batch_norm_that_was_folded(epsilon, moved, node, words):
    text = "g (float[1,4,5] x) => (float[1,4,5] y) { %s }"
    w, (scale, shift, mean) = normal(0, 4, 4, 1), normal(1, 3, 4)
    variance = np.float32([0.01, 0.1, 0.5, 1])
    norm = {"s": scale, "b": shift, "m": mean, "v": variance}
    reference = model(text % "c = Conv(x, w) y = BatchNormalization(c, s, b, m, v)", w=w, **norm)
    factors = scale / np.sqrt(variance + np.float32(epsilon))
    folded = {"w": w * factors[:, None, None], "b": shift - (mean + moved) * factors}
    found = causes(reference, model(text % "y = Conv(x, w, b)", **folded))
    assert [name for name, _ in found] == [node] * bool(node)
    assert all(f"folded in, Conv's {words}" in sentence for _, sentence in found)


def test_a_node_that_is_lost_before_a_fused_one():
    norm = """m = ReduceMean(a, axes) c = Sub(a, m) q = Mul(c, c) v = ReduceMean(q, axes)
        d = Sqrt(v) y = Div(c, d)"""
    reference = model(SQUARE % f"t = Sin(x) e = Exp(x) a = Add(t, e) {norm}", axes=[1])
    fused = SQUARE % "t = Sin(x) e = Exp(x) y = LayerNormalization<epsilon=0.0>(t, g)"
    assert causes(reference, model(fused, g=np.ones(8, "f"))) == [
        ("make a", "The candidate lacks the Add before its LayerNormalization.")
    ]


def test_a_mode_of_a_fused_node():
    exact = SQUARE % "d = Div(x, r) e = Erf(d) a = Add(e, one) m = Mul(x, a) y = Div(m, two)"
    constants = {"r": np.float32(2**0.5), "one": np.float32(1), "two": np.float32(2)}
    start = '<ir_version: 10, opset_import: ["": 20]>'
    candidate = model(start + SQUARE % 'y = Gelu<approximate="tanh">(x)')
    [(_, sentence)] = causes(model(start + exact, **constants), candidate)
    assert "approximate is tanh" in sentence


def test_a_lost_node_with_several_readers_is_one_culprit():
    text = "g (float[5,8] x) => (float[5,8] a, float[5,8] b) { t = Sin(x) %s }"
    reference = model(text % "m = Mul(t, k) a = Exp(m) b = Erf(m)", k=np.float32(2))
    result = inspector.compare(reference, model(text % "a = Exp(t) b = Erf(t)"), blame=True)
    [culprit] = result.culprits
    assert culprit.node == "make m" and culprit.recovered == pytest.approx(1)


def test_a_weights_range_is_headed_by_its_reader():
    text = "g (int64[9] i) => (float[9,8] y) { g = Gather(w, i) %s y = Neg(%s) }"
    w = normal(0, 400, 8)
    w[399, 0] = 100
    step = np.float32(100 / 127)
    stored = np.rint(w / step).astype(np.int8)
    candidate = model(text % ("d = DequantizeLinear(g, s)", "d"), w=stored, s=step)
    [culprit] = inspector.compare(
        model(text % ("", "g"), w=w), candidate, {"i": np.arange(9)}
    ).culprits
    assert culprit.node == "make g" and "wasted on outliers" in culprit.cause


@pytest.mark.parametrize("rows", [1, 20])
@pytest.mark.parametrize("is_static", [True, False])
def test_a_range_that_flattens_channels_in_few_rows_or_at_run_time(rows, is_static, tmp_path):
    text = f"""g (float[{rows},4] x) => (float[{rows},8] y) {{
        small = Sigmoid(x)  large = Mul(small, k)  j = Concat<axis=1>(large, small)
        y = MatMul(j, w) }}"""
    reference = model(text, k=np.float32(900), w=np.eye(8, dtype="f"))
    feeds = {"x": normal(0, rows, 4)}
    if is_static:
        candidate = statically_quantised(reference, [feeds], tmp_path)
    else:
        candidate = dynamically_quantised(reference, tmp_path)
    assert "flattens channels 4–7" in causes(reference, candidate, feeds, max_error=0.1)[0][1]


def test_an_overflow_is_told_once():
    text = "g (int64[4] x) => (int64[4] y) { t = Mul(x, k) %s y = Neg(u) }"
    narrowed = "c = Cast<to=6>(t) u = Cast<to=7>(c)"
    pair = (model(text % part, k=np.int64(2**33 + 1)) for part in ("u = Identity(t)", narrowed))
    assert causes(*pair, {"x": np.arange(4)}) == [
        ("make c", f"int32 overflows: 't' reaches {3 * (2**33 + 1):,}.")
    ]


def test_a_detour_through_integers_is_no_conversion():
    text = SQUARE % "m = Mul(x, k) %s y = Sin(u)"
    parts = "u = Identity(m)", "c = Cast<to=6>(m) u = Cast<to=1>(c)"
    pair = (model(text % part, k=np.float32(3)) for part in parts)
    assert causes(*pair) == [("make c", "The candidate adds Cast to int32.")]


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        (np.array(list("abcdefghij"), object), np.array(list("abcdefghiz"), object), "element 9"),
        (np.float64([0.1] * 10), np.float64([0.1] * 9 + [0.1000001]), "0.1000001 instead of 0.1"),
    ],
)
def test_tables_of_strings_and_of_doubles(first, second, words):
    dtype = "string" if first.dtype == object else "double"
    text = f"g (int64[2] i) => ({dtype}[2] y) {{ y = Gather(w, i) }}"
    [(_, sentence)] = causes(model(text, w=first), model(text, w=second), {"i": np.array([0, 9])})
    assert words in sentence


def test_a_slight_fault_that_other_values_make_grave_is_a_mismatch():
    text = SQUARE % "y = LayerNormalization<epsilon=%s>(x, g)"
    pair = (model(text % epsilon, g=np.ones(8, "f")) for epsilon in ("1e-12", "1e-4"))
    result = inspector.compare(*pair, {"x": normal(0, 5, 8)})
    assert result.match is False and "epsilon" in result.culprits[0].cause


def test_a_trial_that_breaks_finds_no_cause(monkeypatch):
    monkeypatch.setattr(examination, "differences_in", lambda *_, **__: 1 / 0)
    pair = model(SQUARE % "y = Sin(x)"), model(SQUARE % "y = Cos(x)")
    with pytest.raises(ZeroDivisionError):
        inspector.compare(*pair)
    monkeypatch.delenv("ONNX_INSPECTOR_DEBUG")
    with pytest.raises(RuntimeWarning, match="A trial broke"):
        inspector.compare(*pair)
    with pytest.warns(RuntimeWarning, match="ZeroDivisionError"):
        [culprit] = inspector.compare(*pair).culprits
    assert culprit.cause.startswith("No cause was found") and not culprit.expected


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ("q = QuantizeLinear(t, s, z) m = Transpose(q) y = DequantizeLinear(m, r)", "scale 0.02"),
        ("m = Transpose(t) q,a,b = DynamicQuantizeLinear(m) y = DequantizeLinear(q, a)", "point 0"),
        (
            "m = Transpose(t) q = QuantizeLinear<axis=0>(m, each, zs) "
            "y = DequantizeLinear<axis=1>(q, each, zs)",
            "along axis 1, but",
        ),
    ],
)
def test_numbers_that_are_read_otherwise_than_they_were_written(nodes, words):
    text = "g (float[4,4] x) => (float[4,4] y) { t = Sin(x) %s }"
    scales = {"s": np.float32(0.01), "r": np.float32(0.02), "each": np.float32([1, 2, 3, 4]) / 99}
    candidate = model(text % nodes, z=np.int8(0), zs=np.zeros(4, np.int8), **scales)
    [(node, sentence)] = causes(model(text % "y = Transpose(t)"), candidate)
    assert node == "make y" and words in sentence


def test_a_norm_that_takes_back_part_of_a_fault_gets_no_blame():
    text = """g (float[2,12,16] x) => (float[2,12,16] y) <int64[1] last = {-1}> {
        c = Clip(x, low, high)  square = Mul(c, c)  mean = ReduceMean(square, last)
        sum = Add(mean, tiny)  root = Sqrt(sum)  inverse = Reciprocal(root)
        y = Mul(c, inverse) }"""
    weights = {"tiny": np.float32(1e-6), "low": np.float32(-0.3), "high": np.float32(0.3)}
    unclipped = (
        text.replace("c = Clip(x, low, high)", "").replace("(c,", "(x,").replace(" c)", " x)")
    )
    x = normal(0, 16) + normal(1, 2, 12, 16, scale=0.1)
    culprits = inspector.compare(
        model(text, **weights), model(unclipped, **weights), {"x": x}
    ).culprits
    assert [culprit.node for culprit in culprits] == ["make c"] and culprits[0].proof


def test_a_wrong_epsilon_in_a_norm_that_is_spelt_out():
    spelt = """m = ReduceMean(x, last) d = Sub(x, m) q = Mul(d, d) v = ReduceMean(q, last)
        e = Add(v, eps) r = Sqrt(e) n = Div(d, r) y = Mul(n, g)"""
    gain, feeds = normal(1, 8), {"x": normal(0, 5, 8)}
    reference = model(SQUARE % "y = LayerNormalization<epsilon=1e-5>(x, g)", g=gain)
    right, wrong = (
        model(SQUARE % spelt, g=gain, last=[-1], eps=np.float32(eps)) for eps in (1e-5, 0.25)
    )
    assert inspector.compare(reference, right, feeds).match
    [culprit] = inspector.compare(reference, wrong, feeds).culprits
    assert culprit.proof.kinds == ("attribute",) and culprit.proof.nodes == ("make e",)
    assert "constant is 0.25" in culprit.cause and "epsilon 1e-05" in culprit.cause
