"""The setting that is named for two optimisation levels, applied to onnxruntime directly."""

import ast
import re

import numpy as np
import onnxruntime
import pytest
from onnx import numpy_helper

import inspector
from inspector.diff.causes import fusions
from tests.support.building import parse_model

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def model(text, **weights):
    proto = parse_model(text)
    proto.graph.initializer.extend(numpy_helper.from_array(w, n) for n, w in weights.items())
    return proto


TRAINING = model(
    """g (float[4, 64] x) => (float[4, 64] z) <float p = {0.5}, bool on = {1}>
    { t = Tanh(x) i = Identity(t) y = Dropout(i, p, on) z = Neg(y) }"""
)
FOUR_BITS = model(
    """g (float[4, 64] x) => (float[4, 64] y)
    { w = DequantizeLinear<axis=0, block_size=32>(q, s) y = MatMul(x, w) }""",
    q=RANDOM.integers(-8, 8, (64, 64)).astype("int4"),
    s=abs(normal(2, 64)),
)
CONVOLUTION = model(
    "g (float[1, 32, 8, 8] x) => (float[1, 32, 6, 6] y) { c = Conv(x, w) y = Relu(c) }",
    w=normal(32, 32, 3, 3),
)


def feeds_of(proto):
    return {"x": normal(*(d.dim_value for d in proto.graph.input[0].type.tensor_type.shape.dim))}


def warning_of(proto, feeds, level="none", **options):
    result = inspector.compare(
        proto, proto, feeds, optimize=level, candidate_optimize="all", **options
    )
    assert not result.match
    (warning,) = (warning for warning in result.warnings if "other outputs" in warning)
    return warning


def run(proto, feeds, options=None, **keywords):
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options, **keywords)
    return session.run(None, feeds)[0]


def disabled_in(warning):
    return ast.literal_eval(re.search(r"disabled_optimizers=(\[.*?\])", warning)[1])


def test_a_rule_is_named_though_the_log_names_only_its_group():
    feeds = feeds_of(TRAINING)
    warning = warning_of(TRAINING, feeds)
    assert disabled_in(warning) == ["EliminateDropout"]
    assert "removing Dropout" in warning
    assert run(TRAINING, feeds).all()
    assert not run(TRAINING, feeds, disabled_optimizers=disabled_in(warning)).all()


def test_a_setting_that_keeps_the_fusion_is_preferred():
    feeds = feeds_of(FOUR_BITS)
    warning = warning_of(FOUR_BITS, feeds)
    assert "to MatMulNBits" in warning
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry(*ast.literal_eval(re.search(r"entry(\(.*?\))", warning)[1]))
    q, s = map(numpy_helper.to_array, FOUR_BITS.graph.initializer)
    expected = feeds["x"] @ (q.astype(np.float32) * s.repeat(32, 0))
    assert run(FOUR_BITS, feeds, options) == pytest.approx(expected, abs=1e-4)
    assert run(FOUR_BITS, feeds) != pytest.approx(expected, abs=1e-3)


def test_a_repair_is_judged_at_the_level_that_fuses_it_again(tmp_path):
    feeds, path = [feeds_of(FOUR_BITS) for _ in range(8)], tmp_path / "repaired.onnx"
    levels = {"optimize": "none", "candidate_optimize": "all"}
    repair = inspector.repair(FOUR_BITS, FOUR_BITS, path, feeds, **levels)
    assert inspector.compare(FOUR_BITS, path, feeds, **levels).match is False
    assert not repair.met


def test_the_blocked_layout_is_named():
    feeds = feeds_of(CONVOLUTION)
    warning = warning_of(CONVOLUTION, feeds, "extended", rtol=0, atol=0)
    assert disabled_in(warning) == ["NchwcTransformer"]
    extended = onnxruntime.SessionOptions()
    extended.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    got = run(CONVOLUTION, feeds, disabled_optimizers=disabled_in(warning))
    np.testing.assert_array_equal(got, run(CONVOLUTION, feeds, extended))


def test_a_setting_that_changes_nothing_is_not_named(monkeypatch):
    monkeypatch.setattr(fusions._Runs, "optimizers", lambda _: ["ConstantFolding", "Unheard"])
    warning = warning_of(TRAINING, feeds_of(TRAINING))
    assert warning.endswith("No setting was found that removes the difference.")


def test_the_level_is_not_blamed_for_a_fault_in_the_file():
    reference, candidate = (
        model(f"g (float[4] x) => (float[4] y) {{ i = Identity(x) y = {op}(i) }}")
        for op in ("Tanh", "Erf")
    )
    result = inspector.compare(reference, candidate, candidate_optimize="none")
    assert not result.match
    assert not any("other outputs" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    ("needed", "found"), [("a", "a"), ("h", "h"), ("cf", "cf"), ("abcde", ""), ("z", "")]
)
def test_bisection_finds_all_that_are_needed_together(needed, found):
    assert set(fusions._fewest("abcdefgh", lambda names: set(needed) <= set(names))) == set(found)
