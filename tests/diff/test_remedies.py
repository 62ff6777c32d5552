"""Repair to a goal. Expected values come from plain onnxruntime runs, on unseen inputs."""

import math
import os
import subprocess
import sys
from collections import Counter
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.helper import make_node
from onnx.reference import ReferenceEvaluator
from onnxruntime.quantization import QuantType
from onnxruntime.transformers.onnx_model import OnnxModel

import inspector
from inspector.base.errors import RunError, WriteError
from inspector.base.progress import SILENT, Cancelled, Progress
from inspector.base.sample import SAMPLE_INPUTS, SAMPLE_INT8, SAMPLE_MODEL
from inspector.diff.remedies.offer import Offer
from inspector.diff.remedies.ranges import FloatInput
from inspector.diff.repair import samples as split
from inspector.diff.repair.attempts import Attempt
from inspector.diff.repair.search import RemedySearch
from inspector.edit import sort_nodes
from inspector.runtime import latency
from inspector.runtime.inputs import samples as streams
from inspector.runtime.sessions import LoadedModel
from tests.support import conversions
from tests.support.building import make_model, parse_model, saved, value
from tests.support.cli import run_cli


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(latency, "_MOST_TURNS", 2)


def weight(seed, *shape, axis=0, spread=30):
    """Its channels differ in size, so that one scale suits few of them."""
    values = np.random.default_rng(seed).normal(0, 0.3, shape)
    sizes = np.geomspace(1, 1 / spread, shape[axis])
    return np.moveaxis(np.moveaxis(values, axis, -1) * sizes, -1, axis).astype(np.float32)


def convolutions(folder):
    """The next layer makes up for the size of each channel, as after a folded BatchNorm."""
    nodes = [
        make_node("Conv", ["x", "w1", "b1"], ["c1"], "conv1", pads=[1] * 4),
        make_node("Relu", ["c1"], ["r1"], "relu1"),
        make_node("Conv", ["r1", "w2"], ["c2"], "conv2", strides=[2, 2], group=2),
        make_node("Flatten", ["c2"], ["flat"], "flatten"),
        make_node("Gemm", ["flat", "w3", "b3"], ["y"], "fc", transB=1),
    ]
    first = weight(1, 8, 3, 3, 3)
    first[0, 0, 0, 0] = 12
    weights = {
        "w1": first,
        "b1": np.r_[-60, [0.1] * 7].astype(np.float32),
        "w2": weight(2, 8, 4, 3, 3),
        "w3": weight(3, 10, 32),
        "b3": np.zeros(10, np.float32),
    }
    return saved(
        make_model(nodes, {"x": ["n", 3, 6, 6]}, {"y": ["n", 10]}, weights), folder / "f.onnx"
    )


def products(folder, blocks=3, width=32):
    nodes, weights = [], {}
    for block in range(blocks):
        source, result = (
            f"h{block}" if block else "x",
            f"h{block + 1}" if block < blocks - 1 else "y",
        )
        for name, size, seed in (("up", 0.2, block), ("down", 1, 10 + block)):
            made = f"{name}{block}"
            weights[f"w{made}"] = weight(seed, width, width, axis=1, spread=3) * np.float32(
                size / 3
            )
            nodes.append(
                make_node("MatMul", [source, f"w{made}"], [made], f"/layers.{block}/{name}/MatMul")
            )
        nodes.append(
            make_node(
                "Sum", [source, f"up{block}", f"down{block}"], [result], f"/layers.{block}/Sum"
            )
        )
    model = make_model(nodes, {"x": ["n", width]}, {"y": ["n", width]}, weights)
    return saved(model, folder / "f.onnx")


def samples(path, count=24, seed=0, scale=1):
    shape = [
        dim.dim_value or 2 for dim in onnx.load(path).graph.input[0].type.tensor_type.shape.dim
    ]
    values = np.random.default_rng(seed).normal(0.5, 1, (count, *shape)) * scale
    return [{"x": x} for x in values.astype(np.float32)]


def unseen_error(reference, other, feeds=None):
    feeds = feeds or samples(reference, seed=99)
    sessions = [onnxruntime.InferenceSession(path) for path in (reference, other)]
    expected, got = (np.array([s.run(None, each)[0] for each in feeds]) for s in sessions)
    return np.linalg.norm(got - expected) / np.linalg.norm(expected)


def repaired(reference, candidate, inputs=None, **goal):
    path = candidate.with_name("repaired.onnx")
    repair = inspector.repair(reference, candidate, path, inputs or samples(reference), **goal)
    onnx.checker.check_model(path, full_check=True)
    assert repair.after.bytes == pytest.approx(path.stat().st_size, rel=0.02)
    return repair


def told(repair):
    return " ".join(reason.message for reason in repair.reasons)


def kinds(repair):
    return {remedy.kind for remedy in repair.remedies}


def in_integers(path):
    return [layer.in_integers for layer in inspector.cost(path, layers=True).layers]


@pytest.mark.parametrize("convert", [conversions.qdq, conversions.qoperator])
def test_rounded_weights_are_mended_and_stay_in_integers(tmp_path, convert):
    reference = convolutions(tmp_path)
    candidate = convert(reference, tmp_path / "q.onnx", samples(reference, seed=1))
    repair = repaired(reference, candidate, max_error=0.1)
    assert repair.met
    assert "channels" in kinds(repair) <= {"channels", "bias", "range", "equalised"}
    assert (repair.fitted, repair.held_out) == (12, 12)
    assert unseen_error(reference, repair.path) < unseen_error(reference, candidate) / 3
    assert in_integers(repair.path) == [True] * 3
    again = convert(
        reference,
        tmp_path / "again.onnx",
        samples(reference, seed=1),
        **repair.settings[0].arguments,
    )
    assert unseen_error(reference, again) < unseen_error(reference, candidate) / 3


def test_ranges_that_saturate_are_fitted_again(tmp_path):
    reference = convolutions(tmp_path)
    calibration = samples(reference, scale=0.2)
    # With 7 bits, no processor's kernels overflow.
    options = {"per_channel": True, "reduce_range": True}
    candidate = conversions.qdq(reference, tmp_path / "q.onnx", calibration, **options)
    repair = repaired(reference, candidate, max_error=0.1)
    assert repair.met
    assert "range" in kinds(repair) <= {"range", "bias", "equalised", "channels"}
    assert unseen_error(reference, candidate) > 0.3 > 0.04 > unseen_error(reference, repair.path)
    assert in_integers(repair.path) == [True] * 3


def test_a_corrected_bias_takes_the_mean_error_away(tmp_path):
    weights = {"w": weight(0, 4, 3, 3, 3, spread=1)}
    weights["w"][:, 0, 0, 0] = 20
    node = make_node("Conv", ["x", "w"], ["y"], pads=[1, 2, 0, 1], strides=[2, 1], dilations=[1, 2])
    model = make_model([node], {"x": [1, 3, 4, 5]}, {"y": [1, 4, 2, 4]}, weights)
    reference = saved(model, tmp_path / "f.onnx")
    step = np.full(4, 20 / 127, np.float32)
    stored = {"q": np.rint(weights["w"] / step[0]).astype(np.int8), "s": step}
    nodes = [make_node("DequantizeLinear", ["q", "s"], ["w"], axis=0), node]
    candidate = saved(
        make_model(nodes, {"x": [1, 3, 4, 5]}, {"y": [1, 4, 2, 4]}, stored), tmp_path / "q.onnx"
    )
    feeds = [{"x": np.random.default_rng(0).normal(1, 0.3, (1, 3, 4, 5)).astype(np.float32)}] * 8
    repair = repaired(reference, candidate, feeds, max_error=1)
    assert kinds(repair) == {"bias"}
    expected, before, after = (
        onnxruntime.InferenceSession(path).run(None, feeds[0])[0].mean((0, 2, 3))
        for path in (reference, candidate, repair.path)
    )
    assert abs(before - expected).max() > 0.01
    np.testing.assert_allclose(after, expected, atol=1e-5)


def test_a_strict_goal_leaves_tensors_in_float_and_so_do_its_settings(tmp_path):
    reference = convolutions(tmp_path)
    calibration = samples(reference, seed=1)
    candidate = conversions.qdq(reference, tmp_path / "q.onnx", calibration)
    repair = repaired(reference, candidate, max_error=0.012)
    # No layer is left in integers, so the model is no smaller than the reference.
    assert not any(in_integers(repair.path))
    assert (repair.met, [reason.kind for reason in repair.reasons]) == (False, ["undone"])
    assert "float" in kinds(repair)
    assert unseen_error(reference, repair.path) < 0.012
    again = conversions.qdq(
        reference, tmp_path / "again.onnx", calibration, **repair.settings[0].arguments
    )
    assert unseen_error(reference, again) < 0.012
    assert [point.chosen for point in repair.curve].count(True) == 1


@pytest.mark.parametrize("name", ["conv1", "fc"])
def test_the_nodes_to_exclude_recover_what_restoring_did(tmp_path, name):
    """Excluded alone, a node between two ranges is quantised again when it is loaded."""
    reference = convolutions(tmp_path)
    if name == "fc":
        model = onnx.load(reference)
        for tensor in model.graph.initializer:
            values = onnx.numpy_helper.to_array(tensor).copy()
            values.flat[0] = {"w1": 0, "w3": 30}.get(tensor.name, values.flat[0])
            if tensor.name == "w2":
                values[0] = 0
            tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
        saved(model, reference)
    calibration = samples(reference, seed=1)
    candidate = conversions.qdq(reference, tmp_path / "q.onnx", calibration)
    repair = inspector.compare(reference, candidate, calibration[:2]).repair(1, tmp_path / "r.onnx")
    assert name in repair.remedies[0].nodes
    again = conversions.qdq(
        reference, tmp_path / "a.onnx", calibration, **repair.settings[0].arguments
    )
    before, after, converted = (unseen_error(reference, p) for p in (candidate, repair.path, again))
    assert converted < after * 1.1 < before / 2


def test_an_embedding_that_is_also_the_head_gets_a_scale_for_each_row(tmp_path):
    nodes = [
        make_node("Gather", ["table", "x"], ["found"], "embed"),
        make_node("Tanh", ["found"], ["bent"], "bend"),
        make_node("Gemm", ["bent", "w", "b"], ["h"], "fc"),
        make_node("Transpose", ["table"], ["turned"], "turn", perm=[1, 0]),
        make_node("MatMul", ["h", "turned"], ["y"], "head"),
    ]
    weights = {
        "table": weight(0, 20, 16),
        "w": weight(1, 16, 16, axis=1),
        "b": np.ones(16, "f") / 99,
    }
    weights["table"][0, 0] = 9
    model = make_model(nodes, {"x": (np.int64, [3])}, {"y": [3, 20]}, weights)
    reference = saved(model, tmp_path / "f.onnx")
    candidate = conversions.dynamic_int8(reference, tmp_path / "q.onnx", signed=True)
    feeds = [{"x": x} for x in np.random.default_rng(0).integers(1, 20, (40, 3))]
    repair = repaired(reference, candidate, feeds[:20], max_error=0.2)
    assert "embed" in next(remedy for remedy in repair.remedies if remedy.kind == "channels").nodes
    before, after = (unseen_error(reference, path, feeds[20:]) for path in (candidate, repair.path))
    assert after < before / 3


@pytest.mark.parametrize("op", ["MatMul", "Conv"])
def test_an_input_with_outliers_stays_in_float_and_the_weight_in_integers(tmp_path, op):
    values = weight(0, 64, 64, spread=1)
    values[0] = values[:, 0] = 0
    shape = ["n", 64, *[1, 1] * (op == "Conv")]
    weights = {"w": values.reshape(64, *shape[1:])}
    model = make_model(
        [make_node(op, ["x", "w"], ["y"], "layer")], {"x": shape}, {"y": shape}, weights
    )
    reference = saved(model, tmp_path / "f.onnx")
    candidate = conversions.dynamic_int8(reference, tmp_path / "q.onnx")
    feeds = samples(reference)
    for each in feeds:
        each["x"][:, 0] = 300
    repair = repaired(reference, candidate, feeds[:16], max_error=0.03, optimize="basic")
    assert "float" in kinds(repair) <= {"float", "channels"}
    assert repair.met
    assert repair.after.bytes < repair.reference.bytes / 2
    assert repair.before.error > 0.2
    again = conversions.dynamic_int8(reference, tmp_path / "a.onnx", **repair.settings[0].arguments)
    assert unseen_error(reference, again, feeds[16:]) < 0.03


def test_a_weight_is_mended_in_the_branch_that_did_not_run_too(tmp_path):
    branches = {
        f"{name}_branch": onnx.helper.make_graph(
            [make_node("MatMul", ["x", "w"], [name], name)], name, [], [value(name, ["n", 32])]
        )
        for name in ("then", "else")
    }
    nodes = [
        make_node("ReduceMean", ["x"], ["mean"], keepdims=0),
        make_node("Greater", ["mean", "zero"], ["positive"]),
        make_node("If", ["positive"], ["y"], **branches),
    ]
    weights = {"w": weight(0, 32, 32, axis=1), "zero": np.float32(0)}
    weights["w"][0, 0] = 20
    reference = saved(
        make_model(nodes, {"x": ["n", 32]}, {"y": ["n", 32]}, weights), tmp_path / "f.onnx"
    )
    options = {"extra_options": {"EnableSubgraph": True}}
    candidate = conversions.dynamic_int8(reference, tmp_path / "q.onnx", **options)
    repair = repaired(reference, candidate, max_error=0.1)
    assert kinds(repair) == {"channels"}
    negative = samples(reference, seed=99, scale=-1)
    before, after = (unseen_error(reference, path, negative) for path in (candidate, repair.path))
    assert after < before / 2


def test_more_bits_go_where_they_help_within_the_size(tmp_path):
    reference = products(tmp_path)
    candidate = conversions.four_bit(reference, tmp_path / "q.onnx")
    before = unseen_error(reference, candidate)
    repair = repaired(reference, candidate, max_error=before * 0.6)
    widened = next(remedy.nodes for remedy in repair.remedies if remedy.kind == "bits")
    assert repair.met
    assert sorted(name.split("/")[2] for name in widened) == ["down"] * 3
    again = reference
    for number, setting in enumerate(repair.settings):
        again = conversions.four_bit(again, tmp_path / f"{number}.onnx", **setting.arguments)
    assert max(unseen_error(reference, path) for path in (again, repair.path)) < before * 0.6

    limit = repair.before.bytes + 1200
    bounded = repaired(reference, candidate, max_error=before / 20, max_size=limit)
    assert not bounded.met
    assert bounded.before.bytes < bounded.path.stat().st_size <= limit
    assert unseen_error(reference, bounded.path) < before
    assert "larger file" in told(bounded)


def test_blame_tries_the_same_layer_of_every_block_together(tmp_path):
    reference = products(tmp_path)
    candidate = conversions.four_bit(reference, tmp_path / "q.onnx")
    comparison = inspector.compare(reference, candidate, samples(reference, 1), blame=True)
    down, up = comparison.groups
    assert (down.role, down.culprits, up.role) == (
        "/layers.*/down/MatMul",
        3,
        "/layers.*/up/MatMul",
    )
    excluded = [f"/layers.{block}/down/MatMul" for block in range(3)]
    without = conversions.four_bit(reference, tmp_path / "w.onnx", nodes_to_exclude=excluded)
    after, before = (
        unseen_error(reference, p, samples(reference, 1)) for p in (without, candidate)
    )
    assert down.recovered == pytest.approx(1 - after / before, abs=1e-3)
    assert "/layers.*/down/MatMul" in str(comparison)


def test_a_stretch_that_overflows_gets_float32(tmp_path):
    nodes = [
        make_node("Tanh", ["x"], ["small"], "before"),
        make_node("Mul", ["small", "gain"], ["h"], "gain"),
        make_node("Mul", ["h", "h"], ["squares"], "square"),
        make_node("ReduceMean", ["squares"], ["mean"], "mean"),
        make_node("Sqrt", ["mean"], ["rms"], "root"),
        make_node("Div", ["h", "rms"], ["y"], "divide"),
    ]
    model = make_model(nodes, {"x": [2, 8]}, {"y": [2, 8]}, {"gain": np.float32(900)})
    reference = saved(model, tmp_path / "f.onnx")
    candidate = conversions.float16(reference, tmp_path / "h.onnx")
    repair = repaired(reference, candidate, max_error=0.01)
    assert [(r.kind, r.nodes) for r in repair.remedies] == [("float32", ("square", "mean", "root"))]
    assert repair.settings[0].arguments == {"node_block_list": ["square", "mean", "root"]}
    assert any("hardly show" in note for note in repair.notes) == (repair.before.error < 0.01)
    # onnx's evaluator computes in float16 itself, where onnxruntime's processor would hide it.
    [feeds] = samples(reference, 1, seed=99)
    with np.errstate(all="ignore"):
        expected, before, after = (
            ReferenceEvaluator(sort_nodes(path).model.to_proto()).run(None, feeds)[0]
            for path in (reference, candidate, repair.path)
        )
    assert not np.allclose(before, expected, atol=0.01)
    np.testing.assert_allclose(after, expected, atol=0.01)
    again = OnnxModel(onnx.load(reference))
    again.convert_float_to_float16(**repair.settings[0].arguments)
    converted = ReferenceEvaluator(sort_nodes(again.model).model.to_proto()).run(None, feeds)[0]
    np.testing.assert_allclose(converted, expected, atol=0.01)


def test_a_goal_holds_for_decoded_steps(tmp_path):
    text = """g (int64[n,tokens] input_ids, float[n,past,3] past_key_values)
        => (float[n,tokens,3] logits, float[n,?,3] present)
        <float[3,3] table = {{0, 2, 1, 1, 0, 2, 2, 1, 0}}, int64[1] axes = {{1}}> {{
        new = Gather(table, input_ids)  present = Concat<axis=1>(past_key_values, new)
        mean = ReduceMean(present, axes)  bent = Elu<alpha={}>(lower)
        lower = Sub(new, mean)  logits = Add(bent, new) }}"""
    models = [tmp_path / f"{alpha}.onnx" for alpha in (1.0, 0.2)]
    for path in models:
        sort_nodes(parse_model(text.format(path.stem))).model.save(path)
    prompts = [{"input_ids": ids} for ids in np.random.default_rng(0).integers(0, 3, (8, 1, 4))]
    repair = repaired(*models, prompts, steps=2, max_kl=1e-6)
    assert (repair.met, kinds(repair), repair.held_out) == (True, {"undo"}, 4)


@pytest.fixture
def faulty(tmp_path):
    text = "g (float[n,4] x) => (float[n,4] y) {{ a = LeakyRelu<alpha={}>(x)  y = Tanh(a) }}"
    return [saved(text.format(alpha), tmp_path / f"{alpha}.onnx") for alpha in (0.1, 0.3)]


def test_the_command_undoes_a_fault_and_says_what_it_was_judged_on(faulty, tmp_path):
    arguments = "repair", *faulty, "-o", tmp_path / "out.onnx"
    result = run_cli(*arguments, "--json")
    document = result.json()
    assert (result.code, document["met"], document["held_out"]) == (0, True, 8)
    assert [remedy["kind"] for remedy in document["remedies"]] == ["undo"]
    assert document["before"]["error"] > document["after"]["error"] == 0
    assert "generated inputs" in result.err
    assert unseen_error(faulty[0], tmp_path / "out.onnx") == 0

    np.savez(tmp_path / "batch.npz", x=samples(faulty[0], 20)[0]["x"].repeat(20, 0) - 2)
    result = run_cli(*arguments, "--inputs", tmp_path / "batch.npz")
    assert (result.code, result.err.count("generated")) == (0, 0)
    assert "Goal met" in result.out

    np.savez(tmp_path / "row.npz", x=-np.ones((1, 4), np.float32))
    result = run_cli(*arguments, "--inputs", tmp_path / "row.npz")
    assert result.code == 1
    assert "none to hold out" in result.out
    assert "does not shrink" in run_cli(*arguments, "--max-size", "10").refusal()


def test_what_only_held_out_samples_show_fails_the_goal(tmp_path):
    text = "g (float[1] x) => (float[1] y) <float top = {{{}}}> {{ y = Min(x, top) }}"
    models = [saved(text.format(top), tmp_path / f"{top}.onnx") for top in (9, 5)]
    # The first sample is for fitting, and so the second is not.
    feeds = [{"x": np.float32([value])} for value in (1, 7, *[2] * 8)]
    repair = repaired(*models, feeds)
    assert (repair.met, repair.remedies, repair.after.error) == (False, (), pytest.approx(2 / 7))


def test_an_iterable_that_is_too_large_to_keep_is_judged_alike_before_and_after(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(streams, "_HELD_BYTES", 16)
    monkeypatch.setattr(split, "_HELD_BYTES", 40)
    monkeypatch.setattr(split, "_MOST_BYTES", 76)
    text = "g (float[1] x) => (float[1] y) <float top = {{{}}}> {{ y = Min(x, top) }}"
    models = [saved(text.format(top), tmp_path / f"{top}.onnx") for top in (9, 5)]
    # Only the last ones show the fault, and the room for fitting is full before them.
    feeds = ({"x": np.float32([value])} for value in [2] * 19 + [7] * 9)
    monkeypatch.setattr(split, "_MOST_FITTED", 4)
    repair = repaired(*models, feeds)
    assert (repair.met, repair.fitted, repair.held_out) == (False, 4, 16)
    assert repair.before.error == repair.after.error == pytest.approx(2 / 7)
    assert any("its first 20 samples" in note for note in repair.notes)


def test_rows_that_the_reference_cannot_take_are_left_out(tmp_path):
    text = "g (int64[1,1] x) => (float[1,1] y) <float[3] t = {1,2,3}> { y = Gather(t, x) }"
    model = saved(text, tmp_path / "m.onnx")
    # Of two in a row, one is for fitting and one is held out.
    (tmp_path / "in.csv").write_text("x\n" + "1\n" * 10 + "7\n7\n")
    repair = repaired(model, model, tmp_path / "in.csv")
    assert (repair.met, repair.fitted, repair.held_out) == (False, 5, 5)
    assert [reason.kind for reason in repair.reasons] == ["skipped"]
    assert any(warning.startswith("Skipped 2 samples.") for warning in repair.warnings)


def test_cancelling_keeps_the_best_so_far_under_another_name(faulty, tmp_path):
    def cancelled():
        progress = Progress(lambda s: s.stage == "Judging the candidate" and progress.cancel())
        with pytest.raises(Cancelled) as stop:
            inspector.repair(*faulty, good, progress=progress)
        return stop.value.__notes__[0]

    good, best = tmp_path / "out.onnx", tmp_path / "out.unjudged.onnx"
    good.write_bytes(before := faulty[1].read_bytes())
    assert cancelled() == cancelled()
    assert f"{good} was not written. The best model so far is {best}," in cancelled()
    assert unseen_error(faulty[0], best) == 0
    best.write_bytes(before)
    assert "out.unjudged2.onnx" in cancelled()
    assert good.read_bytes() == best.read_bytes() == before


@pytest.mark.parametrize("convert", [conversions.qdq, conversions.qoperator])
def test_weights_get_seven_bits_only_where_this_processor_overflows(tmp_path, convert):
    weights = {"w": np.random.default_rng(0).uniform(0.8, 1, (32, 8)).astype(np.float32)}
    nodes = [make_node("MatMul", ["x", "w"], ["y"], "product")]
    model = make_model(nodes, {"x": [2, 32]}, {"y": [2, 8]}, weights)
    reference = saved(model, tmp_path / "f.onnx")
    feeds = [{"x": x} for x in np.random.default_rng(1).uniform(3, 4, (20, 2, 32)).astype("f")]
    candidate = convert(reference, tmp_path / "q.onnx", feeds, per_channel=True)
    overflows = unseen_error(reference, candidate, feeds) > 0.1
    repair = repaired(reference, candidate, feeds[:12], max_error=0.02)
    assert in_integers(repair.path) == [True]
    assert any("7 bits" in remedy.detail for remedy in repair.remedies) == overflows
    settings = repair.settings[0].arguments if overflows else {"per_channel": True}
    again = convert(reference, tmp_path / "a.onnx", feeds, **settings)
    assert max(unseen_error(reference, p, feeds[12:]) for p in (repair.path, again)) < 0.02


def test_cancelling_before_any_gain_says_that_nothing_was_written(faulty, tmp_path, monkeypatch):
    monkeypatch.setattr(RemedySearch, "run", Mock(side_effect=Cancelled()))
    with pytest.raises(Cancelled) as stop:
        inspector.repair(*faulty, tmp_path / "out.onnx")
    assert "nothing was written" in stop.value.__notes__[0]
    assert not (tmp_path / "out.onnx").exists()


def old_attention(folder, axis):
    """Opset 11, with a table and the nodes that opset 13 reads in another way."""
    nodes = [
        make_node("Gather", ["table", "x"], ["found"], "embed"),
        make_node("MatMul", ["found", "w"], ["h"], "product"),
        make_node("Split", ["h"], ["few", "many"], "split", axis=1, split=[4, 12]),
        make_node("Unsqueeze", ["many"], ["deep"], "unsqueeze", axes=[0]),
        make_node("Softmax", ["deep"], ["shares"], "softmax", axis=axis),
        make_node("ReduceSum", ["shares"], ["sums"], "sum", axes=[0]),
        make_node("Squeeze", ["sums"], ["flat"], "squeeze", axes=[0]),
        make_node("Dropout", ["flat"], ["y"], "drop", ratio=0.2),
    ]
    weights = {"table": weight(0, 20, 16, spread=1), "w": weight(1, 16, 16, axis=1, spread=1)}
    weights["table"][:, 0], weights["w"][0, 0] = 0, 40
    model = make_model(nodes, {"x": (np.int64, [3])}, {"y": [3, 12]}, weights)
    model.opset_import[0].version = 11
    return saved(model, folder / "f.onnx")


@pytest.mark.parametrize(("axis", "opset"), [(2, 13), (1, 11)])
def test_an_old_opset_is_raised_for_channels_if_all_nodes_keep_their_meaning(tmp_path, axis, opset):
    reference = old_attention(tmp_path, axis)
    feeds = [{"x": x} for x in np.random.default_rng(0).integers(0, 20, (30, 3))]
    only = {"op_types_to_quantize": ["Gather", "MatMul"]}
    candidate = conversions.qdq(reference, tmp_path / "q.onnx", feeds, **only)
    repair = repaired(reference, candidate, feeds[:20], max_error=0.03)
    assert inspector.load(repair.path).opsets[""] == opset
    is_told = any("from 11 to 13" in note for note in repair.notes)
    assert is_told == ("channels" in kinds(repair)) == (opset == 13)
    before, after = (unseen_error(reference, p, feeds[20:]) for p in (candidate, repair.path))
    assert after < 0.03 < before


def test_the_settings_keep_products_in_integers_where_the_repair_did(tmp_path):
    nodes, weights = [], {}
    for n in range(12):
        weights |= {f"w{n}": weight(n, 16, 16, spread=1), f"b{n}": np.float32([500] * 16)}
        nodes += [
            make_node("MatMul", [f"h{n}" if n else "x", f"w{n}"], [f"p{n}"], f"product{n}"),
            make_node("Sub", [f"p{n}", f"b{n}"], [f"a{n}"], f"lower{n}"),
            make_node("Add", [f"a{n}", f"b{n}"], [f"s{n}"], f"raise{n}"),
            make_node("Sigmoid", [f"s{n}"], [f"h{n + 1}"], f"bend{n}"),
        ]
    model = make_model(nodes, {"x": ["n", 16]}, {"h12": ["n", 16]}, weights)
    reference = saved(model, tmp_path / "f.onnx")
    calibration = samples(reference, seed=1)
    candidate = conversions.qdq(reference, tmp_path / "q.onnx", calibration)
    repair = repaired(reference, candidate, max_error=0.02)
    [setting] = repair.settings
    assert setting.arguments["op_types_to_quantize"] == ["MatMul"]
    again = conversions.qdq(reference, tmp_path / "a.onnx", calibration, **setting.arguments)
    assert in_integers(again) == in_integers(repair.path) == [True] * 12
    assert unseen_error(reference, again) < 0.02 < unseen_error(reference, candidate)


def test_a_residual_stays_in_float_beside_a_product_in_integers(tmp_path):
    nodes = [
        make_node("MatMul", ["x", "w"], ["p"], "product"),
        make_node("Tanh", ["p"], ["t"], "bend"),
        make_node("Add", ["x", "t"], ["s"], "residual"),
        make_node("Mul", ["s", "mask"], ["y"], "mask"),
    ]
    weights = {"w": weight(0, 16, 16, spread=1) / 99, "mask": np.float32([0, *[1] * 15])}
    weights["w"][0] = 0
    reference = saved(
        make_model(nodes, {"x": [2, 16]}, {"y": [2, 16]}, weights), tmp_path / "f.onnx"
    )
    feeds = samples(reference)
    for each in feeds:
        each["x"][:, 0] = 100
    candidate = conversions.qdq(reference, tmp_path / "q.onnx", feeds)
    repair = repaired(reference, candidate, feeds[:16], max_error=0.02)
    assert ("residual",) in [remedy.nodes for remedy in repair.remedies]
    assert in_integers(repair.path) == [True]
    assert unseen_error(reference, repair.path, feeds[16:]) < 0.02


def test_no_goal_and_swapped_models_get_a_warning_and_what_was_replaced_is_not_listed(tmp_path):
    reference = convolutions(tmp_path)
    candidate = conversions.qdq(reference, tmp_path / "q.onnx", samples(reference, scale=0.2))
    repair = repaired(reference, candidate)
    assert repair.warnings[0].startswith("No goal was given")
    assert kinds(repair) <= {"float", "reference"}
    assert {*next(point for point in repair.curve if point.chosen).kinds} == kinds(repair)
    assert "per_channel" not in repair.settings[0].arguments
    swapped = repaired(candidate, reference, max_error=9, max_size=reference.stat().st_size)
    assert swapped.warnings[0].endswith("Give the float model first.")


@pytest.mark.parametrize("clock", [lambda count: 1.0, lambda count: 9.0**count])
def test_the_choice_goes_by_counted_work_whatever_the_clock_says(clock):
    free, light, heavy = (FloatInput((), "", "", "", (), delay=delay) for delay in (0, 0.1, 1))

    def run(edits):
        loss = 0.5 ** len(edits := tuple(edits))
        return Attempt(edits, loss, loss < 0.3, clock((free in edits) + (light in edits)), 1)

    search = RemedySearch(
        SimpleNamespace(probe=run, judge=run, prepare=Mock()), math.inf, 9, SILENT
    )
    search.run(Offer(free=[[free]], costly=[heavy, light]))
    assert search.best.edits == (free, light)


def test_the_helpful_half_of_a_harmful_batch_is_kept():
    good, bad = (FloatInput((), role, "", "", ()) for role in "ab")

    def run(edits):
        loss = 1 - 0.5 * (good in (edits := tuple(edits))) + (bad in edits)
        return Attempt(edits, loss, loss < 0.6, 1, 1)

    search = RemedySearch(
        SimpleNamespace(probe=run, judge=run, prepare=Mock()), math.inf, 9, SILENT
    )
    search.run(Offer(free=[[bad, good]]))
    assert search.best.edits == (good,)


def test_the_final_diff_runs_the_reference_on_no_sample_again(faulty, monkeypatch):
    runs, start = Counter(), LoadedModel.start

    def counted(session, feeds):
        runs[feeds["x"].tobytes()] += 1
        return start(session, feeds)

    monkeypatch.setattr(LoadedModel, "start", counted)
    assert repaired(*faulty, samples(faulty[0], 12)).met
    # A held-out sample runs once on each of the three models.
    assert list(runs.values()).count(3) == 6


def capped(folder, name, top):
    text = f"g (float[1] x) => (float[1] y) <float top = {{{top}}}> {{ y = Min(x, top) }}"
    return saved(text, folder / f"{name}.onnx")


def last_for_fitting(model, feeds):
    inputs = streams.prepare_inputs(inspector.load(model), streams.InputOptions(feeds))
    return split.Split(inputs, inputs, 0).fitted[-1].index


def test_a_candidate_that_fails_on_a_late_sample_for_fitting_is_refused(tmp_path):
    text = "g (int64[1] x) => (float[1] y) <float[{}] t = {{{}}}> {{ y = Gather(t, x) }}"
    reference = saved(text.format(3, "1, 2, 3"), tmp_path / "long.onnx")
    candidate = saved(text.format(2, "1, 2"), tmp_path / "short.onnx")
    feeds = [{"x": np.int64([1])} for _ in range(12)]
    feeds[last_for_fitting(reference, feeds)]["x"] += 1
    with pytest.raises(RunError, match=r"short\.onnx: sample \d+: "):
        inspector.repair(reference, candidate, tmp_path / "out.onnx", feeds)
    assert not (tmp_path / "out.onnx").exists()


def test_a_goal_that_only_the_held_out_samples_meet_is_not_met(tmp_path):
    models = capped(tmp_path, "high", 9), capped(tmp_path, "low", 5)
    feeds = [{"x": np.float32([2])} for _ in range(12)]
    feeds[last_for_fitting(models[0], feeds)]["x"] += 5
    repair = repaired(*models, feeds, max_size="1G")
    assert unseen_error(models[0], repair.path, feeds) > 0.1
    assert (repair.after.error, repair.met) == (0, False)
    assert "output" in [reason.kind for reason in repair.reasons]
    assert "No remedy was needed" not in str(repair)


def test_a_size_that_held_nothing_back_is_not_blamed(tmp_path):
    models = capped(tmp_path, "high", 9), capped(tmp_path, "low", 5)
    feeds = [{"x": np.float32([2])} for _ in range(12)]
    for fitted_and_held_out in feeds[-2:]:
        fitted_and_held_out["x"] += 5
    repair = repaired(*models, feeds, max_size="1G")
    assert not repair.met
    assert "larger file" not in told(repair)
    assert "No remedy helped" not in str(repair)


def test_a_file_above_the_size_does_not_meet_the_goal(tmp_path):
    """Two weights share their bytes in a data file, and each has its own in one file."""
    values = np.ones((64, 64), np.float32)
    nodes = [make_node("MatMul", ["x", "a"], ["h"]), make_node("MatMul", ["h", "b"], ["y"])]
    model = make_model(nodes, {"x": [1, 64]}, {"y": [1, 64]}, {"a": values, "b": values})
    (tmp_path / "shared.bin").write_bytes(values.tobytes())
    for tensor in model.graph.initializer:
        onnx.external_data_helper.set_external_data(tensor, "shared.bin", 0, values.nbytes)
        tensor.ClearField("raw_data")
    (path := tmp_path / "tied.onnx").write_bytes(model.SerializeToString())
    repair = repaired(path, path, max_size=20_000)
    assert repair.path.stat().st_size > 20_000
    assert not repair.met
    assert [reason.kind for reason in repair.reasons] == ["size"]


def test_the_library_of_custom_operators_is_not_written_over(faulty, tmp_path):
    (library := tmp_path / "operators.so").write_bytes(b"code")
    with pytest.raises(WriteError, match="one of the input files"):
        inspector.repair(*faulty, library, custom_ops=library)


def test_a_free_batch_that_fails_on_later_samples_is_not_kept():
    edit = FloatInput((), "a", "", "", None)

    def probe(edits):
        return Attempt(edits := tuple(edits), 0.1 if edits else 1, False, 1, 1)

    def judge(edits):
        return Attempt(tuple(edits), math.inf) if edits else probe(edits)

    search = RemedySearch(SimpleNamespace(probe=probe, judge=judge), math.inf, 9, SILENT)
    search.run(Offer(free=[[edit]]))
    assert search.best.edits == ()


def test_a_sum_of_two_float_residuals_is_one_node(tmp_path):
    nodes = [
        make_node("MatMul", ["x", "w"], ["p"], "first"),
        make_node("MatMul", ["z", "w"], ["q"], "second"),
        make_node("Add", ["x", "z"], ["s"], "residual"),
        make_node("Mul", ["s", "mask"], ["y"], "mask"),
    ]
    weights = {"w": weight(0, 16, 16, spread=1), "mask": np.float32([0, *[1] * 15])}
    shapes = (dict.fromkeys(names, (2, 16)) for names in ("xz", "ypq"))
    reference = saved(make_model(nodes, *shapes, weights), tmp_path / "f.onnx")
    values = np.random.default_rng(0).normal(0, 1, (16, 2, 2, 16)).astype(np.float32)
    values[..., 0] = 100
    feeds = [{"x": x, "z": z} for x, z in values]
    candidate = conversions.qdq(reference, tmp_path / "q.onnx", feeds)
    repair = repaired(reference, candidate, feeds, max_error=0.04)
    [nodes] = [each.nodes for each in repair.remedies if "residual stays" in each.detail]
    assert nodes == ("residual",)


@pytest.mark.parametrize("kind", ["float", "string"])
@pytest.mark.parametrize("step", [0, 1])
def test_held_out_copies_of_the_samples_for_fitting_are_counted(step, kind, tmp_path):
    model = saved(f"g ({kind}[1] x) => (float[1] y) {{ y = Cast<to=1>(x) }}", tmp_path / "m.onnx")
    values = (np.float32([n * step]) for n in range(12))
    feeds = [{"x": x if kind == "float" else np.array([str(x[0])], object)} for x in values]
    repair = repaired(model, model, feeds)
    assert any("held out (6 of 6)" in warning for warning in repair.warnings) == (not step)


def test_a_repair_of_optimised_graphs_says_so(tmp_path):
    model, feeds = capped(tmp_path, "high", 99), [{"x": np.float32([n])} for n in range(4)]
    for level, is_said in (("none", True), (None, False)):
        notes = repaired(model, model, feeds, candidate_optimize=level).notes
        assert any("that onnxruntime makes" in note for note in notes) == is_said


@pytest.mark.parametrize("convert", [conversions.qdq, conversions.qoperator])
def test_flattened_channels_are_mended_though_the_goal_holds(convert, tmp_path):
    text = """g (float[1,4,50] x) => (float[1,8,50] y) <float k = {900}> {
        small = Sigmoid(x)  large = Mul(small, k)  y = Concat<axis=1>(large, small) }"""
    reference = saved(text, tmp_path / "f.onnx")
    feeds = [{"x": x} for x in np.random.default_rng(0).normal(size=(9, 1, 4, 50)).astype("f")]
    candidate = convert(reference, tmp_path / "q.onnx", feeds)
    repair = repaired(reference, candidate, feeds[1:], max_error=0.1)
    before, after = (
        onnxruntime.InferenceSession(path).run(None, feeds[0])[0][:, 4:]
        for path in (candidate, repair.path)
    )
    assert not before.any()
    np.testing.assert_allclose(after, 1 / (1 + np.exp(-feeds[0]["x"])), atol=0.02)


def test_a_needed_batch_that_is_too_large_does_not_cost_another_its_place():
    small, large = (FloatInput((), role, "", "", None) for role in "ab")

    def run(edits):
        return Attempt(edits := tuple(edits), 1 / (1 + len(edits)), True, 1, 1 + (large in edits))

    search = RemedySearch(SimpleNamespace(probe=run, judge=run, prepare=Mock()), 1, 9, SILENT)
    search.run(Offer(needed=[[small], [large]]))
    assert search.best.edits == (small,)


def unlike_channels(folder):
    """Each layer's channels differ in size, and the next layer's weights make up for it."""
    random, sizes = np.random.default_rng(0), np.geomspace(1, 0.03, 16)
    first, second, third = (random.normal(0, 0.2, (16, n, 3, 3)) for n in (16, 8, 16))
    rows, columns = sizes[:, None, None, None], sizes[None, :, None, None]
    grouped = sizes.reshape(2, 8).repeat(8, 0)[..., None, None]
    weights = {"w0": first * rows, "w1": second * rows / grouped, "w2": third / columns}
    weights["b"] = sizes / 5
    nodes = [
        make_node("Conv", ["x", "w0", "b"], ["c0"], "conv0", pads=[1] * 4),
        make_node("Relu", ["c0"], ["r0"], "relu0"),
        make_node("Conv", ["r0", "w1"], ["c1"], "conv1", pads=[1] * 4, group=2),
        make_node("Relu", ["c1"], ["r1"], "relu1"),
        make_node("Conv", ["r1", "w2"], ["y"], "conv2", pads=[1] * 4),
    ]
    weights = {name: values.astype(np.float32) for name, values in weights.items()}
    ends = ({name: ["n", 16, 8, 8]} for name in "xy")
    return saved(make_model(nodes, *ends, weights), folder / "f.onnx")


@pytest.mark.parametrize("convert", [conversions.qdq, conversions.qoperator])
def test_unlike_channels_are_equalised_in_integers_and_that_is_no_fault(tmp_path, convert):
    reference = unlike_channels(tmp_path)
    options = {"per_channel": True, "reduce_range": True}
    candidate = convert(reference, tmp_path / "q.onnx", samples(reference, seed=1), **options)
    before = unseen_error(reference, candidate)
    repair = repaired(reference, candidate, max_error=before * 0.7)
    assert "equalised" in kinds(repair)
    assert in_integers(repair.path) == [True] * 3
    assert unseen_error(reference, repair.path) < before * 0.5
    assert (repair.met, repair.reasons) == (True, ())


def test_signed_residuals_become_unsigned_where_that_keeps_layers_in_integers(tmp_path):
    from onnxruntime.quantization import QuantType

    nodes = [
        make_node("Conv", ["x", "w0"], ["a"], "conv0"),
        make_node("Conv", ["a", "w1"], ["b"], "conv1"),
        make_node("Add", ["a", "b"], ["y"], "residual"),
    ]
    weights = {f"w{n}": weight(n, 8, 8, 1, 1, spread=1) for n in range(2)}
    ends = ({name: ["n", 8, 4, 4]} for name in "xy")
    reference = saved(make_model(nodes, *ends, weights), tmp_path / "f.onnx")
    options = {"activation_type": QuantType.QInt8, "reduce_range": True}
    candidate = conversions.qdq(reference, tmp_path / "q.onnx", samples(reference), **options)
    repair = repaired(reference, candidate, max_error=0.1)
    assert repair.met
    assert ("unsigned" in kinds(repair)) != all(in_integers(candidate))
    options |= repair.settings[0].arguments
    again = conversions.qdq(reference, tmp_path / "a.onnx", samples(reference), **options)
    assert in_integers(repair.path) == in_integers(again) == [True, True]


def transformer(folder):
    """One block. Two channels of its norm are far larger than the rest."""
    nodes = [
        make_node("LayerNormalization", ["x", "gain"], ["normed"], "norm"),
        *(make_node("MatMul", ["normed", f"w{k}"], [k], f"to_{k}") for k in "qkv"),
        make_node("Transpose", ["k"], ["turned"], "turn"),
        make_node("MatMul", ["q", "turned"], ["scores"], "score"),
        make_node("Softmax", ["scores"], ["shares"], "share"),
        make_node("MatMul", ["shares", "v"], ["mixed"], "mix"),
        make_node("MatMul", ["mixed", "wu"], ["wide"], "up"),
        make_node("Relu", ["wide"], ["bent"], "bend"),
        make_node("MatMul", ["bent", "wd"], ["y"], "down"),
    ]
    gain = np.float32([20, 20, *[1] * 30])
    weights = {f"w{k}": weight(seed, 32, 32, spread=1) / 2 for seed, k in enumerate("qkvud")}
    weights |= {f"w{k}": weights[f"w{k}"] / gain[:, None] for k in "qkv"}
    model = make_model(nodes, {"x": [4, 32]}, {"y": [4, 32]}, {"gain": gain, **weights})
    return saved(model, folder / "f.onnx")


def operators(path):
    return [node.op_type for node in onnx.load(path).graph.node]


@pytest.mark.parametrize("activations", [QuantType.QInt8, QuantType.QUInt8])
def test_a_transformer_is_quantised_dynamically_and_that_is_no_fault(tmp_path, activations):
    reference = transformer(tmp_path)
    candidate = conversions.qdq(
        reference, tmp_path / "q.onnx", samples(reference, seed=1), activation_type=activations
    )
    repair = repaired(reference, candidate, max_error=0.12)
    assert (repair.met, kinds(repair)) == (True, {"dynamic", "channels", "float"})
    ops = operators(repair.path)
    assert (ops.count("MatMulInteger"), ops.count("DynamicQuantizeLinear")) == (5, 3)
    assert "QuantizeLinear" not in ops
    [call] = repair.settings
    assert call.function == "quantize_dynamic"
    again = conversions.dynamic_int8(reference, tmp_path / "a.onnx", True, **call.arguments)
    assert operators(again).count("MatMulInteger") == 5
    before, plain, after = (unseen_error(reference, p) for p in (candidate, again, repair.path))
    # Only the repair smooths.
    assert 2 * after < plain < before


def test_a_wrong_factor_before_a_dynamic_product_is_a_fault(tmp_path):
    reference = transformer(tmp_path)
    candidate = conversions.qdq(reference, tmp_path / "q.onnx", samples(reference, seed=1))
    model = onnx.load(repaired(reference, candidate, max_error=0.12).path)
    *_, last = (node for node in model.graph.node if node.op_type == "DynamicQuantizeLinear")
    [smoothing] = (node for node in model.graph.node if node.output[0] == last.input[0])
    [factors] = (each for each in model.graph.initializer if each.name == smoothing.input[1])
    doubled = 2 * onnx.numpy_helper.to_array(factors)
    factors.CopyFrom(onnx.numpy_helper.from_array(doubled, factors.name))
    spoilt = saved(model, tmp_path / "spoilt.onnx")
    result = inspector.compare(reference, spoilt, samples(reference, 2), max_error=9)
    faults = [culprit for culprit in result.culprits if culprit.kind == "fault"]
    assert result.match is False
    assert ["down" in fault.candidate_nodes for fault in faults] == [True]


def test_a_strict_goal_takes_some_dynamic_products_out_of_integers(tmp_path):
    reference = transformer(tmp_path)
    candidate = conversions.qdq(reference, tmp_path / "q.onnx", samples(reference, seed=1))
    repair = repaired(reference, candidate, max_error=0.03)
    assert repair.met
    assert unseen_error(reference, repair.path) < 0.03
    products = operators(repair.path).count("MatMulInteger")
    assert 0 < products < 5
    arguments = repair.settings[0].arguments
    again = conversions.dynamic_int8(reference, tmp_path / "a.onnx", True, **arguments)
    assert operators(again).count("MatMulInteger") == products


@pytest.mark.parametrize(("is_symmetric", "goal"), [(True, 0.12), (False, 9)])
def test_a_transformer_stays_static_if_it_is_symmetric_or_good_enough(tmp_path, is_symmetric, goal):
    reference = transformer(tmp_path)
    options = {"ActivationSymmetric": is_symmetric}
    candidate = conversions.qdq(
        reference,
        tmp_path / "q.onnx",
        samples(reference, seed=1),
        activation_type=QuantType.QInt8,
        extra_options=options,
    )
    repair = repaired(reference, candidate, max_error=goal, trials=2)
    assert "DynamicQuantizeLinear" not in operators(repair.path)


def test_the_same_command_gives_the_same_file_in_another_process(tmp_path):
    def written(seed):
        command = [sys.executable, "-m", "inspector", "repair", SAMPLE_MODEL, SAMPLE_INT8]
        flags = [
            "--inputs",
            SAMPLE_INPUTS,
            "--max-error",
            "0.02",
            "--trials",
            "4",
            "-o",
            tmp_path / "r.onnx",
        ]
        done = subprocess.run(
            [*command, *flags], env=os.environ | {"PYTHONHASHSEED": seed}, capture_output=True
        )
        assert b"tensors left in float" in done.stdout
        return (tmp_path / "r.onnx").read_bytes()

    assert written("1") == written("2")
