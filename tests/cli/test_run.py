"""`run`, and the tracing of NaNs and infinities."""

import numpy as np
import onnxruntime
import pytest

from inspector.base.sample import SAMPLE_INPUTS, SAMPLE_MODEL
from tests.support.building import saved
from tests.support.cli import run_cli


def test_it_reports_and_saves_what_onnxruntime_computes(tmp_path):
    [logits] = onnxruntime.InferenceSession(SAMPLE_MODEL).run(None, dict(np.load(SAMPLE_INPUTS)))
    out = tmp_path / "out.npz"
    [output] = run_cli("run", SAMPLE_MODEL, "--inputs", SAMPLE_INPUTS, "-o", out, "--json").json()[
        "outputs"
    ]
    assert (output["name"], output["dtype"], output["shape"]) == ("logits", "float32", [10, 10])
    assert output["stats"]["max"] == pytest.approx(logits.max())
    np.testing.assert_allclose(np.load(out)["logits"], logits, rtol=1e-6)


def test_any_name_and_any_value_is_saved_without_pickle(tmp_path):
    text = """g (string[2] s, float[2] x) => (string[2] file, seq(float[2]) allow_pickle) {
        file = Identity(s)  allow_pickle = SequenceConstruct(x, x) }"""
    outcome = run_cli("run", saved(text, tmp_path / "m.onnx"), "-o", tmp_path / "o.npz")
    assert outcome.code == 0 and "Generated" in outcome.err
    assert sorted(dict(np.load(tmp_path / "o.npz"))) == ["allow_pickle.0", "allow_pickle.1", "file"]


def test_saved_values_keep_their_types(tmp_path):
    text = """g (float[2] x) => (bool[2] same, float16[2] half) {
        same = Equal(x, x)  half = Cast <to = 10> (x) }"""
    assert run_cli("run", saved(text, tmp_path / "m.onnx"), "-o", tmp_path / "o.npz").code == 0
    types = {name: array.dtype.name for name, array in np.load(tmp_path / "o.npz").items()}
    assert types == {"same": "bool", "half": "float16"}


def test_bad_requests_are_refused(tmp_path):
    assert "'logits'" in run_cli("run", SAMPLE_MODEL, "--tensor", "logit").refusal()
    np.savez(inputs := tmp_path / "in.npz", **np.load(SAMPLE_INPUTS))
    assert "input files" in run_cli("run", SAMPLE_MODEL, "--inputs", inputs, "-o", inputs).refusal()


TRACED = {
    "[bad] t = Log(x)": "NaN comes from Log 'bad': its input goes down to -1",
    "z = Sub(x, x) [bad] t = Div(big, z)": "infinity comes from Div 'bad': it divides by zero",
    "m = Mul(x, big) [up] e = Exp(m) [bad] t = Sub(e, e)": "given infinity by Exp 'up'",
    "t = Add(x, spoilt)": "NaN comes from the weight 'spoilt'",
    "m = Add(x, mask) s = Softmax(m) d = Sub(s, big) [bad] t = Sqrt(d)": "from Sqrt 'bad'",
    "h = Mul(x, big) g = Mul(h, big) [bad] n = Cast<to=10>(g) t = Cast<to=1>(n)": "Cast 'bad'",
}


@pytest.mark.parametrize("body", TRACED)
def test_the_first_nan_or_infinity_is_traced_to_its_node(body, tmp_path):
    text = f"""g (float[2] x) => (float[2] y)
        <float big = {{1000}}, float[2] spoilt = {{1, nan}}, float[2] mask = {{0, -inf}}>
        {{ {body}  u = Neg(t)  y = Mul(u, x) }}"""
    (tmp_path / "x.json").write_text("[-1, 2]")
    outcome = run_cli("run", saved(text, tmp_path / "m.onnx"), "--inputs", tmp_path / "x.json")
    assert TRACED[body] in outcome.err
