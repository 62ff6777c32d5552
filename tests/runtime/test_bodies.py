import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

from inspector import compare, run
from inspector.base.errors import InputError, RunError, UnknownNameError
from inspector.graph.loader import load
from inspector.graph.protos import all_nodes
from inspector.runtime.bodies.flattener import MOST_PASSES, Plan
from inspector.runtime.nonfinite import first_nonfinite
from inspector.runtime.options import RunOptions
from inspector.runtime.runs import flat_model, run_model
from tests.support.backend import backend_models
from tests.support.building import parse_model, saved
from tests.support.cli import run_cli

X = np.array([[1, -2, 3], [-4, 5, -6]], np.float32) / 4
HEADER = '<ir_version: 10, opset_import: ["": 21, "f": 1]>'
IN_F = '<domain: "f", opset_import: ["": 21, "f": 1]>'
BRANCHES = """g (float[2,3] x, bool c) => (float[2,3] y) {
    a = Relu(x)
    [choice] y = If(c) <
        then_branch = t () => (float[2,3] yes) <float w = {2}> { [op] t = Mul(a, w) yes = Neg(t) },
        else_branch = e () => (float[2,3] no) <float w = {3}> { [op] t = Add(x, w) no = Abs(t) }>
}"""
LOOP = """g (float[2,3] x, int64 n) => (float[2,3] y, float[?,2,3] all) <float limit = {1e6}> {
    [loop] y, all = Loop(n, , x) <body = b (int64 i, bool c, float[2,3] h) => (
            bool go, float[2,3] next, float[2,3] twice) {
        step = Cast<to=1>(i)
        [add] next = Add(h, step)
        twice = Add(next, next)
        top = ReduceMax<keepdims=0>(next)
        go = Less(top, limit)
    }>
}"""
NESTED = """g (float[2,3] x, int64 n) => (float[2,3] y) <int64 two = {2}, int64 zero = {0}> {
    y = Loop(n, , x) <body = outer (int64 i, bool c, float[2,3] h) => (bool c2, float[2,3] h2) {
        c2 = Identity(c)
        rest = Mod(i, two)
        even = Equal(rest, zero)
        h2 = If(even) <
            then_branch = t () => (float[2,3] p) { p = Sin(h) },
            else_branch = e () => (float[2,3] q) {
                q = Loop(i, , h) <body = inner (int64 j, bool d, float[2,3] x) => (
                        bool d2, float[2,3] sum) { d2 = Identity(d) sum = Add(x, h) }>
            }>
    }>
}"""
SCAN = """g (float[2] s, float[2,3] x) => (float[2] y, float[2,3] a, float[3,2] b) {
    y, a, b = Scan(s, x, x) <num_scan_inputs = 2, scan_input_axes = [1, -1],
        scan_input_directions = [0, 1], scan_output_axes = [-1, 0], scan_output_directions = [1, 0],
        body = b (float[2] h, float[2] u, float[2] v) => (float[2] h2, float[2] p, float[2] q) {
            p = Sub(h, u)
            q = Mul(p, v)
            h2 = Add(q, u)
        }>
}"""
CALLS = f"""{HEADER} g (float[2,3] x) => (float[2,3] y) <float top = {{0.5}}> {{
    [first] t = f.Block(x)
    [second] u = f.Block<slope = 0.5>(t, top)
    y = Add(t, u)
}}
{IN_F} Block <slope: float = 0.25> (x, top) => (y) {{
    t = f.Leak<amount: float = @slope>(x)
    y = Clip(t, , top)
}}
{IN_F} Leak <amount> (x) => (y) {{
    one = Constant<value_int = 1>()
    yes = Cast<to=9>(one)
    y = If(yes) <
        then_branch = t () => (float[] leaked) {{ leaked = LeakyRelu<alpha: float = @amount>(x) }},
        else_branch = e () => (float[] same) {{ same = Identity(x) }}>
}}"""
CASES = {
    "then": (BRANCHES, {"x": X, "c": np.array(True)}),
    "else": (BRANCHES, {"x": X, "c": np.array(False)}),
    "loop": (LOOP, {"x": X, "n": np.array(4)}),
    "no pass": (LOOP, {"x": X, "n": np.array(0)}),
    "ended by its condition": (LOOP, {"x": X, "n": np.array(10**9)}),
    "nested": (NESTED, {"x": X, "n": np.array(4)}),
    "scan": (SCAN, {"s": X[:, 0].copy(), "x": X}),
    "calls": (CALLS, {"x": X}),
}


def case(name):
    text, feeds = CASES[name]
    return load(parse_model(text)), feeds


def on_onnxruntime(model, feeds):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return onnxruntime.InferenceSession(model.to_proto().SerializeToString(), options).run(
        None, feeds
    )


def ops(flat):
    return {node.op_type for node in all_nodes(flat.model.to_proto())}


@pytest.mark.parametrize("name", CASES)
def test_a_flat_model_computes_what_the_original_does(name):
    model, feeds = case(name)
    flat = flat_model(model, feeds)
    np.testing.assert_equal(on_onnxruntime(flat.model, feeds), on_onnxruntime(model, feeds))
    left = ops(flat) & {"If", "Loop", "Scan", "Block", "Leak"}
    assert left == ({"Loop"} if name in ("no pass", "ended by its condition") else set())
    for node in flat.model.graph.nodes:
        place = flat.places[node.label]
        assert model.node(place.address) is model.node(place.id)
        assert node.name in flat.glue or model.node(place.id).op == node.op


@pytest.mark.parametrize("name", ["loop", "nested", "scan"])
@pytest.mark.parametrize(
    ("kind", "count", "late"), [("cuts", 1, ()), ("cuts", 1, (2,)), ("limits", 2, ())]
)
def test_passes_that_are_not_laid_out_still_run(name, kind, count, late):
    model, feeds = case(name)
    loops = [key for key, choice in flat_model(model, feeds).choices.items() if choice.op != "If"]
    flat = flat_model(model, feeds, plan=Plan(**{kind: dict.fromkeys(loops, count)}, passes=late))
    assert ops(flat) & {"Loop", "Scan"}
    np.testing.assert_equal(on_onnxruntime(flat.model, feeds), on_onnxruntime(model, feeds))


def test_the_backend_cases_with_bodies():
    starts = ("test_if", "test_loop", "test_scan", "test_range_float_type_positive_delta_exp")
    opened = 0
    for path in (path for name, path in backend_models().items() if name.startswith(starts)):
        proto = onnx.load(path)
        if proto.opset_import[0].version > 25:
            continue
        files = sorted((path.parent / "test_data_set_0").glob("input_*.pb"))
        feeds = {v.name: _read(file, v) for v, file in zip(proto.graph.input, files, strict=True)}
        flat = flat_model(load(proto), feeds)
        np.testing.assert_equal(
            on_onnxruntime(flat.model, feeds), on_onnxruntime(flat.original, feeds), str(path)
        )
        opened += not ops(flat) & {"If", "Loop", "Scan"}
    assert opened >= 6


def _read(file, value):
    kind, convert = {
        "tensor_type": (onnx.TensorProto, numpy_helper.to_array),
        "sequence_type": (onnx.SequenceProto, numpy_helper.to_list),
        "optional_type": (onnx.OptionalProto, numpy_helper.to_optional),
    }[value.type.WhichOneof("value")]
    return convert(kind.FromString(file.read_bytes()))


def test_a_model_without_bodies_is_its_own_flat_model():
    model = load(parse_model("g (float[2,3] x) => (float[2,3] y) { y = Relu(x) }"))
    assert flat_model(model, {"x": X}).model is model


def test_a_name_in_both_branches_means_the_one_that_ran():
    np.testing.assert_array_equal(run(*case("then"), "t")["t"], np.maximum(X, 0) * 2)
    np.testing.assert_array_equal(run(*case("else"), "t")["t"], X + 3)
    with pytest.raises(InputError, match="If 'choice' took its else_branch"):
        run(*case("else"), "@1/then_branch:t")


def test_any_pass_can_be_chosen():
    late = MOST_PASSES + 70
    found = run(*case("ended by its condition"), ["next", "next#3", f"h#{late}", f"i#{late}", "x"])
    np.testing.assert_array_equal(found["next"], X)
    np.testing.assert_array_equal(found["next#3"], X + 6)
    np.testing.assert_array_equal(found[f"h#{late}"], X + sum(range(late)))
    assert found[f"i#{late}"] == late
    nested = run(*case("nested"), ["h#3", "sum#3#1"])
    np.testing.assert_allclose(nested["sum#3#1"], 3 * nested["h#3"], rtol=1e-6)


def test_any_call_can_be_chosen():
    found = run(*case("calls"), ["leaked#first", "leaked#second", "@fn0:top#first"])
    first = np.where(X < 0, X / 4, X)
    np.testing.assert_array_equal(found["leaked#first"], first)
    np.testing.assert_array_equal(found["leaked#second"], np.where(first < 0, first / 2, first))
    assert found["@fn0:top#first"] is None


@pytest.mark.parametrize(
    ("name", "key", "words"),
    [
        ("loop", "next#4", "Loop 'loop' made 4 passes"),
        ("no pass", "next", "Loop 'loop' made 0 passes"),
        ("calls", "leaked#third", "Choose from 'leaked#first', 'leaked#second'."),
        ("calls", "same", "took its then_branch"),
    ],
)
def test_a_value_that_the_run_did_not_make_is_explained(name, key, words):
    with pytest.raises(InputError, match=words):
        run(*case(name), key)


def test_the_main_graph_has_no_passes():
    with pytest.raises(UnknownNameError):
        run(*case("loop"), "y#1")


def test_a_loop_that_draws_random_values_stays_whole():
    model = load(parse_model(LOOP.replace("Cast<to=1>(i)", "RandomNormalLike(h)")))
    with pytest.raises(InputError, match="only as a whole"):
        run_model(model, CASES["loop"][1], ["next"])


@pytest.mark.parametrize(
    ("name", "old", "new", "key"),
    [
        ("loop", "<body =", "<other =", "next"),
        ("scan", "num_scan_inputs = 2", "num_scan_inputs = 9", "p"),
        ("scan", "[1, -1]", "[7, -1]", "p"),
        ("then", "If(c)", "If()", "t"),
        ("calls", "Identity(x)", "f.Block(x)", "leaked"),
    ],
)
def test_a_malformed_model_gets_onnxruntime_s_reason(name, old, new, key):
    text, feeds = CASES[name]
    text = text.replace(old, new).replace("value_int = 1", "value_int = 0")
    with pytest.raises(RunError, match="onnxruntime"):
        run(parse_model(text), feeds, key)


def test_a_nan_is_traced_into_its_pass():
    model = load(parse_model(LOOP.replace("Add(h, step)", "Log(h)")))
    feeds = {"x": np.full((2, 3), 2, np.float32), "n": np.array(4)}
    assert "from Log 'add#2'" in first_nonfinite(model, feeds, RunOptions())


def test_show_says_which_pass_it_took(tmp_path):
    path = saved(LOOP, tmp_path / "loop.onnx")
    np.savez(tmp_path / "in.npz", **CASES["loop"][1])
    given = ("--inputs", tmp_path / "in.npz")
    assert (
        "This is 'next#0'. Loop 'loop' made 4 passes"
        in run_cli("show", path, "next", "--run", *given).err
    )
    run_cli("show", path, "twice#3", "-o", tmp_path / "v.npy", *given)
    np.testing.assert_array_equal(np.load(tmp_path / "v.npy"), 2 * (X + 6))


def test_the_budget_of_passes_holds_across_nested_loops():
    def nested(op):
        body = f"o8 = {op}(v8)"
        for n in range(8, 0, -1):
            ends = f"(int64 i{n}, bool c{n}, float[4] v{n}) => (bool e{n}, float[4] o{n})"
            inner = f"b{n} {ends} {{ e{n} = Identity(c{n}) {body} }}"
            body = f"o{n - 1} = Loop(three, yes, v{n - 1}) <body = {inner}>"
        constants = "<int64 three = {3}, bool yes = {1}>"
        return parse_model(f"g (float[4] v0) => (float[4] o0) {constants} {{ {body} }}")

    result = compare(nested("Sin"), nested("Cos"))
    assert len(result.pairs) < 100
    assert [culprit.node for culprit in result.culprits] == ["@0" + "/body/1" * 8]
