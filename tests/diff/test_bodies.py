import numpy as np
import onnx
import pytest
from onnxruntime.quantization import quantize_dynamic

from inspector import compare, repair, run
from tests.runtime.test_bodies import CASES as NESTED_CASES
from tests.runtime.test_bodies import HEADER, IN_F
from tests.support.building import parse_model

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((2, 4)).astype(np.float32)
W, V = RANDOM.standard_normal((2, 4, 4)).astype(np.float32) / 2
SEQUENCE = RANDOM.standard_normal((50, 2, 4)).astype(np.float32)
MERGED = """g (float[2,4] x, bool c) => (float[2,4] y) {
    [choice] y = If(c) <
        then_branch = t () => (float[2,4] p) {
            [product] t = MatMul(x, W) [leak] u = LeakyRelu<alpha = 0.1>(t) [last] p = Tanh(u) },
        else_branch = e () => (float[2,4] q) {
            [product] t = MatMul(x, V) [leak] u = LeakyRelu<alpha = 0.2>(t) [last] q = Sin(u) }>
}"""
CELL = """[mix] a = MatMul(h, W) [add] b = Add(a, u) [leak] d = LeakyRelu<alpha = 0.1>(b)
    [squash] next = Tanh(d) out = Neg(next)"""
LOOP = f"""g (float[2,4] x, float[50,2,4] s, int64 n) => (float[2,4] y, float[?,2,4] all) {{
    [loop] y, all = Loop(n, , x) <body = b (int64 i, bool c, float[2,4] h) => (
            bool go, float[2,4] next, float[2,4] out) {{
        go = Identity(c) [pick] u = Gather(s, i) {CELL} }}>
}}"""
SCAN = f"""g (float[2,4] x, float[?,2,4] s) => (float[2,4] y, float[?,2,4] all) {{
    [scan] y, all = Scan(x, s) <num_scan_inputs = 1,
        body = b (float[2,4] h, float[2,4] u) => (float[2,4] next, float[2,4] out) {{ {CELL} }}>
}}"""
CALLS = f"""{HEADER} g (float[2,4] x) => (float[2,4] y) {{
    [first] a = f.Layer(x, W) [second] y = f.Layer(a, V)
}}
{IN_F} Layer <slope: float = 0.1> (h, w) => (out) {{
    [mix] t = MatMul(h, w) [leak] d = LeakyRelu<alpha: float = @slope>(t) [squash] out = Tanh(d)
}}"""
INLINED = """g (float[2,4] x) => (float[2,4] y) {
    t = MatMul(x, W) d = LeakyRelu<alpha = 0.1>(t) a = Tanh(d)
    t2 = MatMul(a, V) d2 = LeakyRelu<alpha = 0.1>(t2) y = Tanh(d2) }"""
CASES = {
    "if": (MERGED, {"x": X, "c": np.array(True)}),
    "loop": (LOOP, {"x": X, "s": SEQUENCE, "n": np.array(5)}),
    "long loop": (LOOP, {"x": X, "s": SEQUENCE, "n": np.array(50)}),
    "scan": (SCAN, {"x": X, "s": SEQUENCE[:4]}),
    "calls": (CALLS, {"x": X}),
}


def model(text, old="", new="", **weights):
    assert old in text
    proto = parse_model(text.replace(old, new))
    stored = {"W": W, "V": V} | weights
    proto.graph.initializer.extend(
        onnx.numpy_helper.from_array(value, name) for name, value in stored.items() if name in text
    )
    return proto


def names(labels):
    return [label.rpartition(":")[2] for label in labels]


@pytest.mark.parametrize(
    ("case", "fault"),
    [
        *((case, "leak") for case in CASES),
        ("if", "weight"),
        ("loop", "weight"),
        ("calls", "weight"),
    ],
)
def test_a_fault_inside_is_named_blamed_and_repaired(case, fault, tmp_path):
    text, feeds = CASES[case]
    candidate = model(text, "0.1", "0.3") if fault == "leak" else model(text, W=W.T.copy())
    result = compare(model(text), candidate, feeds, blame=True)
    (culprit,) = result.culprits
    assert names(culprit.candidate_nodes) in (["leak"] if fault == "leak" else ["mix"], ["product"])
    assert ("alpha is 0.3" if fault == "leak" else "transposed") in culprit.cause
    assert culprit.recovered > 0.999
    assert result.coverage.reference > 0.9
    assert names(culprit.candidate_nodes)[0] in str(result)

    result.repair(1, tmp_path / "repaired.onnx")
    repaired = onnx.load(tmp_path / "repaired.onnx")
    onnx.checker.check_model(repaired, full_check=True)
    assert len(repaired.graph.node) == len(candidate.graph.node)
    for other in {"if": [{"c": np.array(False)}], "loop": [{"n": np.array(9)}]}.get(case, [{}]):
        expected, got = run(model(text), feeds | other), run(repaired, feeds | other)
        np.testing.assert_allclose(got["y"], expected["y"], atol=1e-6)

    files = result.write_reproducer(tmp_path / "small", with_data=True).files
    assert compare(*files).culprits[0].created == pytest.approx(culprit.created, rel=1e-3)


def test_a_wrong_index_is_not_paired_with_another_pass():
    text, feeds = CASES["loop"]
    later = "one = Constant<value_int = 1>() k = Add(i, one) [pick] u = Gather(s, k)"
    result = compare(model(text), model(text, "[pick] u = Gather(s, i)", later), feeds, blame=True)
    (culprit,) = result.culprits
    assert (culprit.reference_nodes, culprit.recovered) == (("pick",), pytest.approx(1))


def test_a_scan_that_runs_the_other_way_is_the_culprit():
    text, feeds = CASES["scan"]
    backward = model(
        text, "num_scan_inputs = 1,", "num_scan_inputs = 1, scan_input_directions = [1],"
    )
    (culprit,) = compare(model(text), backward, feeds).culprits
    assert culprit.reference_nodes == ("scan",)
    assert "scan_input_directions" in culprit.cause


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("calls", "leaked = LeakyRelu<alpha: float = @amount>", "leaked = Elu"),
        ("calls", "slope = 0.5", "slope = 0.7"),
        ("nested", "sum = Add(x, h)", "sum = Sub(x, h)"),
        ("nested", "Sin", "Cos"),
    ],
)
def test_a_repair_reaches_any_depth(name, old, new, tmp_path):
    text, feeds = NESTED_CASES[name]
    result = compare(parse_model(text), parse_model(text.replace(old, new)), feeds)
    result.repair(len(result.culprits), tmp_path / "repaired.onnx")
    other = feeds | {"x": feeds["x"] * 3} | {"n": np.array(7)} if "n" in feeds else feeds
    expected = run(parse_model(text), other)["y"]
    np.testing.assert_allclose(run(tmp_path / "repaired.onnx", other)["y"], expected, rtol=1e-6)


@pytest.mark.parametrize("starts", ["start, wrong", "wrong, start", "wrong, wrong"])
def test_a_wrong_start_is_repaired_without_the_rest_of_its_loop(starts, tmp_path):
    text = """g (float[2,4] x, int64 n) => (float[2,4] y, float[2,4] z) {
        y, z = Loop(n, , %s) <body = b (int64 i, bool c, float[2,4] g, float[2,4] h) => (
            bool go, float[2,4] p, float[2,4] q) { go = Identity(c) p = Add(g, x) q = Mul(h, x) }>
    }"""
    reference = model(text % "start, start", start=X)
    candidate = model(text % starts, start=X, wrong=X[::-1] * 2)
    samples = [{"x": X * scale, "n": np.array(3)} for scale in (1, 2)]
    assert repair(reference, candidate, tmp_path / "repaired.onnx", samples).met
    got = run(tmp_path / "repaired.onnx", {"x": X, "n": np.array(2)})
    np.testing.assert_allclose([got["y"], got["z"]], [3 * X, X**3], rtol=1e-6)


def test_a_change_for_one_pass_alone_is_repaired_with_the_whole_loop(tmp_path):
    text = """g (float[2,4] x) => (float[2,4] y) { y = Scan(x, W) <num_scan_inputs = 1, body = b (
        float[2,4] h, float[4,4] w) => (float[2,4] next) {
        [mix] a = MatMul(h, w) next = Tanh(a) }> }"""
    layers = model(text, W=np.stack([W, V, W])), model(text, W=np.stack([W, V * 2, W]))
    result = compare(*layers, {"x": X}, blame=True)
    assert [(c.candidate_nodes, c.steps, c.recovered) for c in result.culprits] == [
        (("mix",), ("#1",), 1)
    ]
    mended = result.repair(1, tmp_path / "repaired.onnx")
    assert "restored whole, since 'mix' needs another change in each pass" in mended.notes[0]
    np.testing.assert_equal(run(mended.path, {"x": -X}), run(layers[0], {"x": -X}))


def test_a_whole_loop_is_restored_without_the_faults_beside_it(tmp_path):
    text, feeds = CASES["loop"]
    text = text.replace("y, all = Loop(n, , x)", "z, all = Loop(n, , x)").replace(
        "}>", "}> y = Elu(z)"
    )
    first = "zero = Constant<value_int = 0>() [pick] u = Gather(s, zero)"
    candidate = text.replace("Elu(z)", "Elu<alpha = 1.01>(z)")
    mended = compare(model(text), model(candidate, "[pick] u = Gather(s, i)", first), feeds).repair(
        1, tmp_path / "repaired.onnx"
    )
    feeds = feeds | {"n": np.array(9)}
    np.testing.assert_equal(run(mended.path, feeds), run(model(candidate), feeds))


def test_a_constant_start_makes_no_second_culprit():
    text, feeds = CASES["loop"]
    text = text.replace("Loop(n, , x)", "Loop(n, , start)").replace("float[2,4] x, ", "")
    feeds = {name: value for name, value in feeds.items() if name != "x"}
    result = compare(model(text, start=X), model(text, start=X, W=W * 2), feeds, blame=True)
    assert [(c.candidate_nodes, c.recovered) for c in result.culprits] == [(("mix",), 1)]


@pytest.mark.parametrize("fault", [{"W": W * 2}, {"start": X * 2}])
def test_the_first_pass_from_a_constant_start_is_paired(fault, tmp_path):
    text, feeds = (
        LOOP.replace("(n, , x)", "(n, , start)"),
        {"x": X, "s": SEQUENCE, "n": np.array(1)},
    )
    reference = model(text, start=X)
    result = compare(reference, model(text, **{"start": X} | fault), feeds, blame=True)
    assert {"h#0", "a#0"} <= {pair.reference for pair in result.pairs}
    [culprit] = result.culprits
    assert (culprit.candidate_nodes, culprit.recovered) == (("mix" if "W" in fault else "loop",), 1)
    assert compare(*result.write_reproducer(tmp_path / "small").files).match is False
    result.repair(1, tmp_path / "repaired.onnx")
    feeds["n"] = np.array(4)
    np.testing.assert_equal(run(tmp_path / "repaired.onnx", feeds), run(reference, feeds))


def test_a_fault_of_late_passes_is_found_in_the_last():
    text, feeds = CASES["long loop"]
    late = (
        "f = Cast<to=1>(i) top = Constant<value_float = 99.0>() m = Min(f, top) [shift] e = "
        "Add(d, m)"
    )
    text = text.replace("[squash] next = Tanh(d)", f"{late} next = Sin(e)")
    (culprit,) = compare(model(text), model(text, "99.0", "40.0"), feeds).culprits
    assert ("shift" in culprit.candidate_nodes, culprit.steps) == (True, ("#49",))


def test_rounding_in_a_long_loop_is_no_fault():
    text, feeds = CASES["long loop"]
    rounded = "scale = Constant<value_float = 0.01>() z = Constant<value = int8 {0}>() t = Tanh(d)"
    rounded += " q = QuantizeLinear(t, scale, z) next = DequantizeLinear(q, scale, z)"
    result = compare(model(text), model(text, "[squash] next = Tanh(d)", rounded), feeds)
    assert [culprit.expected for culprit in result.culprits] == [True]


def test_a_quantiser_is_told_the_names_that_it_knows(tmp_path):
    text, feeds = CASES["loop"]
    onnx.save(model(text), tmp_path / "float.onnx")
    paths = tmp_path / "float.onnx", tmp_path / "int8.onnx"
    quantize_dynamic(*paths, extra_options={"EnableSubgraph": True})
    assert compare(*paths, feeds).repair(1, tmp_path / "out.onnx").nodes_to_exclude == ("mix",)


def test_a_culprit_lists_its_passes_and_calls():
    text, feeds = CASES["loop"]
    (culprit,) = compare(model(text), model(text, "0.1", "0.3"), feeds).culprits
    assert sorted(culprit.steps) == ["#0", "#1", "#2", "#3", "#4"]
    (culprit,) = compare(model(CALLS), model(CALLS, V=V * 2), {"x": X}).culprits
    assert culprit.steps == ("#second",)
    both = compare(model(CALLS), model(CALLS, V=V * 2, W=W.T.copy()), {"x": X}).culprits
    assert sorted(culprit.steps for culprit in both) == [("#first",), ("#second",)]


def test_every_pair_is_a_value_that_a_run_gives():
    text, feeds = CASES["scan"]
    result = compare(model(text), model(text, "0.1", "0.3"), feeds)
    keys = [pair.reference for pair in result.pairs]
    assert "d#2" in keys
    expected, got = run(model(text), feeds, keys), run(model(text, "0.1", "0.3"), feeds, keys)
    for pair in result.pairs:
        assert pair.abs == pytest.approx(
            np.abs(expected[pair.reference] - got[pair.candidate]).max(), abs=1e-6
        )


@pytest.mark.parametrize("swap", [False, True])
def test_functions_pair_with_their_inlined_nodes(swap):
    texts = (INLINED, CALLS)[:: -1 if swap else 1]
    sound = compare(*map(model, texts), {"x": X})
    assert (sound.match, sound.culprits, sound.warnings) == (True, (), ())
    (culprit,) = compare(model(texts[0]), model(texts[1], V=V * 2), {"x": X}, blame=True).culprits
    assert (culprit.steps, culprit.recovered) == (("#second",), pytest.approx(1, abs=1e-4))


GATE = """g (float[2,4] x) => (float[2,4] y) <float bar = {50}, float two = {2}> {
    top = ReduceMax<keepdims=0>(x) [gate] c = Greater(top, bar) double = Mul(x, two)
    [choice] y = If(c) <then_branch = t () => (float[2,4] p) { r = Sub(x, double) p = Relu(r) },
        else_branch = e () => (float[2,4] q) { q = Abs(x) }>
}"""


@pytest.mark.parametrize(
    ("old", "new", "differs"),
    [
        ("", "", False),
        ("p = Relu(r)", "m = Identity(r) p = Relu(m)", False),
        ("r = Sub(x, double)", "r = Neg(x)", False),
        ("Abs(x)", "Abs(x) unused = Neg(x)", False),
        ("p = Relu(r)", "p = Tanh(r)", True),
        ("Sub(x, double)", "Sub(double, x)", True),
        ("two = {2}", "two = {3}", True),
    ],
)
def test_a_branch_that_no_sample_ran_is_searched_if_it_differs(old, new, differs):
    result = compare(model(GATE), model(GATE, old, new), {"x": X})
    assert result.match is not differs and not result.warnings
    assert result.by_sample[0].sample.startswith("found: ") is differs


def test_a_branch_that_another_sample_ran_is_judged_by_it():
    candidate = model(GATE, "p = Relu(r)", "p = Tanh(r)")
    result = compare(model(GATE), model(GATE, "Abs(x)", "Neg(x)"), {"x": X})
    assert not result.match and not result.warnings
    result = compare(model(GATE), candidate, [{"x": X}, {"x": X * 100}], max_error=2)
    assert result.samples == 2 and [reason.kind for reason in result.reasons] == ["fault"]


def test_a_wrong_condition_is_the_culprit_and_not_the_branches():
    result = compare(model(GATE), model(GATE, "{50}", "{-50}"), {"x": X}, blame=True)
    assert "gate" in result.culprits[0].candidate_nodes
    assert result.culprits[0].recovered == 1
    assert "took its else_branch in the reference" in result.warnings[0]


def test_a_loop_that_ends_early_is_still_looked_into():
    text, feeds = CASES["loop"]
    text = text.replace("go = Identity(c)", "last = Constant<value_int = 3>() go = Less(i, last)")
    result = compare(model(text), model(text, "value_int = 3", "value_int = 2"), feeds)
    assert "made 4 passes in the reference, and made 3 passes" in result.warnings[0]
    assert "loop" in result.culprits[0].candidate_nodes
    assert "d#1" in [pair.reference for pair in result.pairs]


@pytest.mark.parametrize(
    ("text", "old", "new", "detail"),
    [
        (CALLS, "float = 0.1", "float = 0.3", "Layer's slope is 0.3 instead of 0.1"),
        (
            INLINED.replace("y = Tanh", "y, b = Split<axis=1>"),
            "y, b",
            "y, b, c",
            "3 outputs, not 2",
        ),
    ],
)
def test_static_sees_defaults_and_output_counts(text, old, new, detail):
    changes = compare(model(text), model(text, old, new), static=True).changes
    assert changes and all(detail in change.detail for change in changes)


def test_a_default_is_the_same_whether_or_not_it_is_written():
    written = model(CALLS, "f.Layer(", "f.Layer<slope = 0.1>(")
    assert compare(model(CALLS), written, static=True).match


def test_a_branch_that_tracing_fixed_is_blamed_on_the_lost_if(tmp_path):
    traced = model("g (float[2,4] x) => (float[2,4] y) { y = Abs(x) }")
    result = compare(model(GATE), traced, {"x": X * 100})
    assert "choice" in result.culprits[0].reference_nodes
    assert "the candidate computes its else_branch" in result.warnings[0]
    result.repair(1, tmp_path / "repaired.onnx")
    for x in (X, X * 100):
        np.testing.assert_equal(
            run(tmp_path / "repaired.onnx", {"x": x}), run(model(GATE), {"x": x})
        )


def test_a_fault_in_the_one_branch_that_was_kept_is_not_the_lost_if():
    kept = model("g (float[2,4] x) => (float[2,4] y) { r = Neg(x) [last] y = Tanh(r) }")
    result = compare(model(GATE), kept, {"x": X * 100})
    assert result.culprits[0].candidate_nodes == ("last",)
    assert not any("candidate computes" in text for text in result.warnings)


GUARDED = GATE.replace("r = Sub(x, double) p = Relu(r)", "r = Neg(x) p = Log(r)")


def test_an_infinite_error_does_not_make_any_branch_the_one_that_was_kept():
    other = model("g (float[2,4] x) => (float[2,4] y) { r = Neg(x) y = Sin(r) }")
    result = compare(model(GUARDED), other, {"x": abs(X) * 100})
    assert not result.match and not any("candidate computes" in text for text in result.warnings)


def test_branches_that_give_only_nan_when_forced_are_not_taken_to_agree():
    assert not compare(model(GUARDED), model(GUARDED, "Log", "Sqrt"), {"x": abs(X)}).match
    rewritten = model(GUARDED, "p = Log(r)", "m = Identity(r) p = Log(m)")
    assert compare(model(GUARDED), rewritten, {"x": X}).match


@pytest.mark.parametrize("named", [True, False])
def test_ifs_in_another_order_are_no_difference(named):
    ifs = [
        f"""{f"[{out}_if]" * named} {out} = If({flag}) <
            then_branch = t () => (float[2,4] p) {{ p = {op}(x) }},
            else_branch = e () => (float[2,4] q) {{ q = Abs(x) }}>"""
        for out, flag, op in (("y", "c", "Sin"), ("z", "d", "Cos"))
    ]
    start = "g (float[2,4] x, bool c, bool d) => (float[2,4] y, float[2,4] z)"
    both = (model(f"{start} {{ {' '.join(ifs[::step])} }}") for step in (1, -1))
    result = compare(*both, {"x": X, "c": np.array(True), "d": np.array(False)})
    assert (result.match, result.culprits, result.warnings) == (True, (), ())


def test_a_model_laid_flat_for_one_sample_is_not_blamed_on_others():
    text = MERGED.replace("[choice] y =", "[choice] z =").replace("}>", "}> y = Sin(z)")
    candidate = model(text.replace("Tanh(u)", "Cos(u)"), "Sin(z)", "Elu(z)")
    samples = [{"x": X, "c": np.array(flag)} for flag in (True, False)]
    result = compare(model(text), candidate, samples, blame=True, min_cosine=0.999)
    assert [culprit.recovered for culprit in result.culprits] == [None]
    assert "could not be restored" in result.warnings[-1]
