import pytest

import inspector
from tests.support.building import parse_model, saved
from tests.support.cli import run_cli

MODEL = """<ir_version: 10, opset_import: ["": 21, "my": 1]>
    g (float[n,4] x) => (float[n,4] y, int64[2,?] where, float[n,?] top) <int64[1] axes = {0}> {
        y = my.Smooth(x)  found = NonZero(y)  where = Abs(found)
        k = ReduceMax<keepdims=0>(found)  ks = Unsqueeze(k, axes)  top, _ = TopK(x, ks) }
    <domain: "my", opset_import: ["": 21]> Smooth (v) => (w) { w = Gelu(v) }"""


def found(kind, *dims, **target):
    problems = inspector.check(parse_model(MODEL), *dims, **target).problems
    return [problem.where for problem in problems if problem.kind == kind]


def test_an_opset_ceiling_names_the_operators_that_it_lacks():
    assert found("opset", max_opset=21) == []
    assert found("opset", max_opset=20) == ["model"]
    assert found("opset", max_opset=19) == ["model", "@fn0/0"]  # Gelu came with opset 20.


def test_a_size_is_reported_where_it_gets_lost():
    assert found("dynamic-shape", static_shapes=True) == ["model", "@1", "@5"]
    assert found("dynamic-shape", {"n": 2}, static_shapes=True) == ["@1", "@5"]
    assert found("dynamic-shape") == []


@pytest.mark.parametrize(
    "content",
    [
        b"NonZero\nAbs\nReduceMax\nUnsqueeze\nTopK\n# Gelu\n",
        b'["nonzero", "ABS", "ai.onnx::ReduceMax", "Unsqueeze", "TopK", "com.microsoft::Gelu"]',
        "Operators\r\n\r\nNonZero;Abs;ReduceMax;Unsqueeze;TopK".encode("utf-8-sig"),
    ],
)
def test_a_list_of_operators_as_people_write_it(tmp_path, content):
    (tmp_path / "ops.txt").write_bytes(content)
    assert found("operator", allow_ops=tmp_path / "ops.txt") == ["@fn0/0"]


def test_the_command(tmp_path):
    path, ops = saved(MODEL, tmp_path / "m.onnx"), tmp_path / "ops.txt"
    assert run_cli("check", path).code == 0
    assert run_cli("check", path, "--max-opset", "17").code == 1
    assert "is no opset" in run_cli("check", path, "--max-opset", "0").refusal()
    assert "ops.txt" in run_cli("check", path, "--allow-ops", ops).refusal()
    ops.write_text("# none\n")
    assert "names no operator" in run_cli("check", path, "--allow-ops", ops).refusal()
