"""Which nodes the measured time goes to. How long anything takes is never asserted."""

import numpy as np
import pytest

import inspector
from inspector.base.progress import SILENT
from inspector.base.sample import SAMPLE_INT8, SAMPLE_MODEL
from inspector.runtime import latency
from inspector.runtime import profile as profiling
from tests.support.building import parse_model, saved
from tests.support.cli import run_cli

LOCAL = '<ir_version: 10, opset_import: ["": 21, "my": 1]>\n'
DECODER = """g (int64[batch,tokens] input_ids, float[batch,past,2] past_key_values,
    int64[batch,total] attention_mask) => (float[batch,tokens,2] y, float[batch,?,2] present)
    <float[3,2] table = {1, 2, 3, 4, 5, 6}> {
    new = Gather(table, input_ids)  present = Concat<axis=1>(past_key_values, new)
    keys = Transpose<perm=[0,2,1]>(present)  scores = MatMul(new, keys)
    y = MatMul(scores, present) }"""


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(latency, "_MOST_TURNS", 2)


def profile(text, **options):
    return inspector.cost(parse_model(text), profile=True, **options)


def test_a_folded_node_takes_no_time_unless_optimisation_is_off():
    text = """g (float[1,2] x) => (float[1,2] y) <float[2,2] w = {1, 2, 3, 4}> {
        turned = Transpose(w)  y = MatMul(x, turned) }"""
    assert [kernel.nodes for kernel in profile(text).kernels] == [("@1",)]
    assert [kernel.nodes for kernel in profile(text, optimize="none").kernels] == [("@0",), ("@1",)]


@pytest.mark.parametrize("path", [SAMPLE_MODEL, SAMPLE_INT8])
def test_each_convolution_has_one_kernel_and_no_time_is_lost(path):
    model = inspector.load(path)
    cost = inspector.cost(model, profile=True)
    fused = [kernel for kernel in cost.kernels if kernel.op.endswith("Conv")]
    convolutions = [[n for n in k.nodes if model.node(n).op == "Conv"] for k in fused]
    assert sorted(convolutions) == sorted([n.id] for n in model.graph.nodes if n.op == "Conv")
    assert any(len(kernel.nodes) > 1 for kernel in fused)
    assert cost.by_scope["/"].seconds == pytest.approx(sum(k.seconds for k in cost.kernels))
    assert cost.by_op["Conv"].seconds >= sum(kernel.seconds for kernel in fused) * 0.999


def test_bodies_and_functions_are_charged_once():
    cost = profile(
        LOCAL
        + """g (float[64,64] x, bool c) => (float[64,64] y) <int64 five = {5}> {
        cube = my.Cube(x)
        y = If(c) <then_branch = a () => (float[64,64] t) {
                t = Loop(five, , cube) <body = b (int64 i, bool on, float[64,64] s)
                    => (bool go, float[64,64] next) { go = Identity(on)  next = Tanh(s) }> },
            else_branch = b () => (float[64,64] t) { t = Neg(cube) }> }
        <domain: "my", opset_import: ["": 21]>
        Cube (v) => (w) { s = MatMul(v, v)  w = MatMul(s, v) }"""
    )
    assert [(k.op, k.nodes) for k in cost.kernels if k.op != "Identity"] == [
        ("MatMul", ("@0",)),
        ("MatMul", ("@0",)),
        ("If", ("@1",)),
        ("Loop", ("@1/then_branch/0",)),
        ("Tanh", ("@1/then_branch/0/body/1",)),
    ]
    assert cost.by_op["MatMul"].seconds == pytest.approx(cost.by_node["@0"].seconds)
    assert cost.by_node["@1/else_branch/0"].seconds is None


def test_what_the_profiler_adds_is_measured_and_taken_from_each_kernel(monkeypatch):
    ended = profiling._ended

    def slowed(*arguments):
        """As if the profiler took 5 ms for each kernel."""
        return [event | {"dur": event["dur"] + 5000} for event in ended(*arguments)]

    monkeypatch.setattr(profiling, "_ended", slowed)
    cost = profile("g (float[4] x) => (float[4] y) { a = Tanh(x)  y = Neg(a) }")
    assert [0 < kernel.seconds < 0.004 for kernel in cost.kernels] == [True, True]


def test_a_decoder_has_its_prompt_and_a_step_apart():
    cost = profile(DECODER, dims={"tokens": 7})
    assert cost.dims == {"batch": 1, "tokens": 7, "past": 0, "total": 7}
    assert cost.step.dims == {"batch": 1, "tokens": 1, "past": 7, "total": 8}
    assert (cost.macs, cost.step.macs) == (2 * 7 * 7 * 2, 2 * 8 * 2)
    assert "one step" in str(cost)
    assert profile(DECODER, dims={"past": 3}).step is None
    given = profile(DECODER, inputs={"input_ids": np.zeros((2, 4), np.int64)})
    assert given.step.dims == {"batch": 2, "tokens": 1, "past": 4, "total": 5}


def test_two_models_side_by_side(tmp_path):
    paths = [
        saved(f"g (float[4] x) => (float[4] y) {{ y = {op}(x) }}", tmp_path / f"{op}.onnx")
        for op in ("Tanh", "Neg")
    ]
    arguments = "cost", paths[0], "--profile", "--against", paths[1]
    document = run_cli(*arguments, "--json").json()
    assert [each["kernels"][0]["op"] for each in (document, document["against"])] == ["Tanh", "Neg"]
    assert document["latency"]["low"] <= document["latency"]["high"]
    assert "Cost of Tanh.onnx against Neg.onnx" in run_cli(*arguments).out


class Replayed:
    def __init__(self, times):
        self.times = iter(times * 1000)

    def time(self, feeds, count):
        return [next(self.times) for _ in range(count)]


@pytest.mark.parametrize(
    ("times", "noisy", "runs"),
    [([(0.1, 0.2)], False, 5), ([(0.1, 0.2), (0.2, 0.2)], True, 13), ([(0.1, 0.03)], True, 5)],
)
def test_runs_go_on_until_they_settle_and_noise_is_told(monkeypatch, times, noisy, runs):
    monkeypatch.undo()
    watch = latency.Stopwatch("m", Replayed(times), {}, on_processor=True)
    latency.settle([watch], "", SILENT)
    assert (watch.latency.noisy, watch.latency.runs) == (noisy, runs)


def test_a_total_that_is_not_whole_is_not_set_beside_another_as_if_it_were():
    head = LOCAL + "g (float[2,2] x) => (float[2,2] y) "
    whole = parse_model(head + "{ p = MatMul(x, x)  y = MatMul(p, x) }")
    partial = parse_model(head + "{ p = MatMul(x, x)  y = my.Product(p, x) }")
    [line] = [s for s in str(inspector.cost(whole, against=partial)).splitlines() if "multip" in s]
    # A product of two 2×2 matrices takes 8.
    assert line.split() == ["multiply-accumulates", "16", "at", "least", "8"]


def test_the_sizes_and_notes_of_both_models_are_told():
    text = "g (float[{0},2] x) => (float[?,2] y) {{ {1} }}"
    fixed = parse_model(text.format(32, "y = Relu(x)"))
    free = parse_model(text.format("rows", "i = NonZero(x)  f = Cast<to=1>(i)  y = Transpose(f)"))
    shown = str(inspector.cost(fixed, against=free))
    assert "rows=1" in shown
    assert "depend on data" in shown
