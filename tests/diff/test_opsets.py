"""Repairs across opsets. The repaired file is run on onnxruntime, at sizes that no trial saw."""

import numpy as np
import onnx
import onnxruntime
import pytest

import inspector
from inspector.base.errors import EditError
from tests.support.building import parse_model

HEADER = "g (float[N, C, L] x) => (float[?, ?, ?] y)"
FEEDS = {"x": np.random.default_rng(0).standard_normal((2, 3, 4), np.float32)}
AXES = "a = Constant<value_ints=[1]>()"
FLAT = "s = Constant<value_ints=[1, 1, -1]>()"


def compared(body, opset, candidate_body, candidate_opset):
    reference = parse_model(f"{HEADER} {{ {body} }}", opset)
    candidate = parse_model(f"{HEADER} {{ {candidate_body} }}", candidate_opset)
    return reference, inspector.compare(reference, candidate, FEEDS)


@pytest.mark.parametrize(
    ("body", "opset", "candidate_body", "candidate_opset"),
    [
        # Before opset 13, these take all the axes from `axis` on as one, and it defaults to 1.
        ("y = Softmax<axis=1>(x)", 11, None, 17),
        ("y = Softmax<axis=1>(x)", 13, None, 11),
        ("y = LogSoftmax<axis=1>(x)", 21, None, 11),
        ("y = Softmax(x)", 13, None, 12),
        ("y = Softmax(x)", 12, None, 13),
        ("y = Hardmax<axis=1>(x)", 11, None, 13),
        ("y = Hardmax<axis=1>(x)", 13, None, 11),
        # An attribute became an input.
        (f"{AXES} y = ReduceMean(x, a)", 18, "y = ReduceMax<axes=[1]>(x)", 13),
        ("y = ReduceMean<axes=[1]>(x)", 13, f"{AXES} y = ReduceMax(x, a)", 18),
        # The older opset lacks an attribute, or the operator.
        (f"{FLAT} y = Reshape<allowzero=1>(x, s)", 14, f"{FLAT} t = Neg(x) y = Reshape(t, s)", 13),
        ("y = Gelu(x)", 20, "y = Relu(x)", 13),
    ],
)
def test_a_repair_keeps_the_references_meaning(
    tmp_path, body, opset, candidate_body, candidate_opset
):
    reference, result = compared(body, opset, candidate_body or body, candidate_opset)
    assert not result.match
    repaired = onnx.load(result.repair(1, tmp_path / "repaired.onnx").path)
    onnx.checker.check_model(repaired, full_check=True)
    assert repaired.opset_import[0].version == candidate_opset
    feeds = {"x": np.random.default_rng(1).standard_normal((3, 5, 2), np.float32)}
    expected, got = (
        onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)[0]
        for model in (reference, repaired)
    )
    np.testing.assert_allclose(got, expected, atol=1e-5)


def test_a_meaning_that_cannot_be_kept_is_refused(tmp_path):
    _, result = compared("y = Trilu(x)", 14, "y = Relu(x)", 13)
    with pytest.raises(EditError, match="Trilu of opset 14 at the candidate's opset 13"):
        result.repair(1, tmp_path / "repaired.onnx")
    assert not list(tmp_path.iterdir())
