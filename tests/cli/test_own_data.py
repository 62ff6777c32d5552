"""`run` and `diff` on tables and prompts."""

import numpy as np
import pytest
from onnx import helper

import inspector
from tests.support import language
from tests.support.building import make_model, saved
from tests.support.cli import run_cli

ROWS = np.float32([[0.5, 1], [2, -1], [-3, 0.25]])
W = np.float32([[1, -1, 0], [0, 1, 2]])
ODDS = np.exp(ROWS @ W) / np.exp(ROWS @ W).sum(1, keepdims=True)
BEST = ODDS.argmax(1)


@pytest.fixture
def diff(tmp_path):
    nodes = [
        helper.make_node("MatMul", ["X", "w"], ["s"]),
        helper.make_node("Softmax", ["s"], ["probabilities"]),
        helper.make_node("ArgMax", ["s"], ["label"], axis=1, keepdims=0),
    ]
    outputs = {"label": (np.int64, ["n"]), "probabilities": ["n", 3]}
    model = saved(make_model(nodes, {"X": ["n", 2]}, outputs, {"w": W}), tmp_path / "m.onnx")

    def run(header, predictions, *flags, rows="a,b\n0.5,1\n2,-1\n-3,0.25\n"):
        (tmp_path / "rows.csv").write_text(rows)
        np.savetxt(tmp_path / "p.csv", predictions, "%.7g", ",", header=header, comments="")
        return run_cli("diff", model, tmp_path / "p.csv", "--inputs", tmp_path / "rows.csv", *flags)

    return run


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("", (BEST, ODDS)),
        ("id,p0,p1,p2,Prediction", (range(3), ODDS, BEST)),
        ("probabilities_2,probabilities_1,probabilities_0,LABEL", (ODDS[:, ::-1], BEST)),
    ],
)
def test_predictions_are_matched_by_name_or_position(diff, header, columns):
    assert diff(header, np.column_stack(columns)).code == 0


def test_a_wrong_prediction_is_named_by_its_line_even_after_a_bad_row(diff):
    wrong = np.column_stack((BEST, ODDS))
    wrong[2, 1:] = wrong[2, :0:-1]
    result = diff("", wrong, "--json", rows="a,b\n0.5,1\n2,x\n-3,0.25\n").json()
    found = [(item["sample"].rpartition("/")[2], item["match"]) for item in result["by_sample"]]
    assert found == [("rows.csv:4", False), ("rows.csv:2", True)]


def test_predictions_must_cover_every_row_and_output(diff):
    assert "has 2 rows, and the inputs have 3" in diff("", ODDS[:2]).refusal()
    lacking = diff("", ODDS)
    said = " ".join(lacking.out.split())
    assert lacking.code == 1 and "has no output for label" in said and "--judge" in said
    assert diff("", ODDS, "--judge", "probabilities").code == 0


def test_run_decodes_and_measures(tmp_path):
    model, prompt = language.decoder(tmp_path / "lm.onnx"), "the cat sat"
    result = run_cli("run", model, "--text", prompt, "--steps", 5, "--json").json()
    assert result["samples"][0]["text"] == language.continued(prompt, 5)
    assert inspector.run(model, text=prompt, steps=5)["text"] == language.continued(prompt, 5)
    shown = run_cli("run", model, "--text", prompt, "--steps", 5).out
    assert f"“{prompt}”" in shown and f"“{language.continued(prompt, 5)}”" in shown
    tokens = language.tokens_of(prompt)
    odds = np.exp(language.logits_of(tokens))
    expected = (odds / odds.sum(1, keepdims=True))[[0, 1], tokens[1:]].prod() ** -0.5
    assert result["measures"]["logits"]["perplexity"] == pytest.approx(expected, rel=1e-4)
    for command in ("run", "summary"):
        shown = run_cli(command, model).out
        assert "present.*" in shown and "present.0.key" not in shown


def test_files_from_a_pattern_are_told_how_to_be_given(tmp_path):
    model = language.decoder(tmp_path / "lm.onnx")
    for path in (files := [tmp_path / f"{n}.txt" for n in range(9)]):
        path.write_text("the cat")
    refusal = run_cli("run", model, "--inputs", *files).err
    assert "--inputs takes one file or folder" in refusal and "8.txt" not in refusal
