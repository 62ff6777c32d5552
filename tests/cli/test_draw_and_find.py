import os

import pytest

from inspector.base.sample import SAMPLE_INPUTS, SAMPLE_INT8, SAMPLE_MODEL
from tests.support import models
from tests.support.building import saved
from tests.support.cli import run_cli, run_cli_process
from tests.support.drawn import groups, layered, words


@pytest.mark.parametrize(
    ("name", "start"), [("a.svg", b"<svg"), ("a.PNG", b"\x89PNG"), ("a.dot", b"digraph")]
)
def test_the_extension_chooses_the_format(tmp_path, name, start):
    outcome = run_cli("draw", SAMPLE_MODEL, "-o", tmp_path / name, "--json")
    assert outcome.json()["path"] == str(tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)


@pytest.mark.parametrize("columns", [40, 80])
def test_with_no_file_the_drawing_is_printed_within_the_columns(monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    text = run_cli("draw", SAMPLE_MODEL).out
    assert max(map(len, text.splitlines())) <= columns
    assert all(word in text for word in ("blocks ×3", "Gemm", "▼", "logits", "activation"))
    assert run_cli("draw", SAMPLE_MODEL, "--json").json()["text"].split() == text.split()


def test_an_svg_is_the_same_in_every_run_and_needs_no_system_graphviz(tmp_path):
    for seed in "12":
        env = os.environ | {"PYTHONHASHSEED": seed, "PATH": ""}
        outcome = run_cli_process("draw", models.kokoro(), "-o", tmp_path / f"{seed}.svg", env=env)
        assert (outcome.code, outcome.err) == (0, "")
    assert (tmp_path / "1.svg").read_bytes() == (tmp_path / "2.svg").read_bytes()


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--scope", "/net/layer.1"], {"@4", "@5", "@6", "@7"}),
        (["--from", "m0", "--to", "a0"], {"@1", "@2"}),
        (["--around", "s1", "--hops", "1"], {"@4", "@5", "@6"}),
    ],
)
def test_selectors(tmp_path, flags, expected):
    model = saved(layered(["Relu"] * 3), tmp_path / "m.onnx")
    assert run_cli("draw", model, "-o", tmp_path / "a.svg", *flags).code == 0
    boxes = groups((tmp_path / "a.svg").read_text(), "node")
    assert {box.get("data-node") for box in boxes} - {None} == expected


@pytest.mark.parametrize(
    ("flags", "expected"),
    [(["--colour-by", "time"], " ms"), (["--against", SAMPLE_INT8], "#1 creates")],
)
def test_colours_from_a_run(tmp_path, flags, expected):
    path = tmp_path / "a.svg"
    assert run_cli("draw", SAMPLE_MODEL, "-o", path, "--inputs", SAMPLE_INPUTS, *flags).code == 0
    assert any(expected in words(box) for box in groups(path.read_text(), "node"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--around", "logit"], "Did you mean 'logits'"),
        (["--scope", "/haed"], "Did you mean '/head'"),
        (["--unfold", "nothing*"], "no module's path fits"),
        (["--max-boxes", "2"], "Give 3 or more"),
        (["--timeout", "nan"], "Give seconds"),
        (["--timeout", "0.001"], "took over"),
        (["--around", "logits", "--scope", "/head"], "Choose one"),
    ],
)
def test_a_refusal_writes_nothing(tmp_path, flags, message):
    assert message in run_cli("draw", SAMPLE_MODEL, "-o", tmp_path / "a.svg", *flags).refusal()
    assert list(tmp_path.iterdir()) == []


def test_only_a_picture_is_written_and_never_over_the_model(tmp_path):
    model = saved(layered(["Relu"]), tmp_path / "m.svg")
    assert "input files" in run_cli("draw", model, "-o", model).refusal()
    assert "End it in" in run_cli("draw", model, "-o", tmp_path / "a.pdf").refusal()


def test_find_the_largest_weight():
    found = run_cli("find", models.minilm(), "params>500k", "--json").json()
    assert found["tensors"][0]["name"] == "embeddings.word_embeddings.weight"
    assert found["tensors"][0]["shape"] == [30522, 384]
    assert [node["op"] for node in found["nodes"]] == ["Gather"] + ["MatMul"] * 12


def test_find_as_text():
    lines = run_cli("find", SAMPLE_MODEL, "op:Gemm", "head").out.splitlines()
    assert lines[0] == "1 node"
    assert lines[1].split()[1:4] == ["Gemm", "/head/fc/Gemm", "float32[batch,10]"]
    assert run_cli("find", SAMPLE_MODEL, "op:LSTM").out == "Nothing matches.\n"


def test_find_by_error_needs_a_second_model():
    assert "--against" in run_cli("find", SAMPLE_MODEL, "error>0.03").refusal()
    flags = ["--against", SAMPLE_INT8, "--inputs", SAMPLE_INPUTS, "--json"]
    found = run_cli("find", SAMPLE_MODEL, "error>0.03", *flags).json()
    assert "logits" in [tensor["name"] for tensor in found["tensors"]]


def test_find_goes_by_the_worst_pass_of_a_loop(tmp_path):
    text = """
    <ir_version: 10, opset_import: ["": 21]>
    main (float[4] x) => (float[4] y) <int64 n = {3}, bool go = {1}, float k = {%s}> {
        y = Loop(n, go, x) <body = b (int64 i, bool c, float[4] v) => (bool d, float[4] w) {
            d = Identity(c)
            [scale] u = Mul(v, k)
            w = Neg(u)
        }>
    }
    """
    reference, candidate = (saved(text % k, tmp_path / f"{k}.onnx") for k in (2, 3))
    found = run_cli("find", reference, "op:Mul", "error>0.1", "--against", candidate, "--json")
    assert [node["name"] for node in found.json()["nodes"]] == ["scale"]
