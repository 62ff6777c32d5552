import os
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest

from inspector.base.sample import SAMPLE_MODEL
from inspector.graph.model import Model
from tests.support.building import saved
from tests.support.sessions import branching_model


@pytest.fixture
def path(tmp_path):
    return saved(branching_model(), tmp_path / "model.onnx")


def node_names(path):
    return [node.name for node in onnx.load(path).graph.node]


def test_edit_undo_redo_and_save(opened, path):
    session = opened(path).do("select", "join").do("rename")
    assert session.screen.prompt.text == "join="
    assert session.do("answer", "join=sum").selected == "sum"
    assert "(edited)" in session.heading
    assert session.keys("u").selected == "join"
    assert "(edited)" not in session.heading

    session.keys("U").do("select", "left").do("bypass").keys("S").do("answer", "new.onnx")
    assert node_names("new.onnx") == ["scale", "size", "right", "sum", "reshape", "choose"]
    assert node_names(path) == [node.name for node in branching_model().graph.node]
    assert session.heading.startswith("new.onnx  6 nodes")


def test_a_refused_edit_changes_nothing(opened, path):
    session = opened(path).do("rename", "a=b")
    assert session.screen.status.tone == "error"
    assert session.keys("u").status == "There is no edit to undo."


def test_the_comparison_with_the_original_blames_the_edit(opened):
    session = opened(SAMPLE_MODEL).do("select", "/blocks.1/conv1/Conv").do("replace-weight")
    offer = session.screen.prompt.text
    weight = next(w for w in onnx.load(SAMPLE_MODEL).graph.initializer if w.name == offer[:-1])
    np.save("doubled.npy", onnx.numpy_helper.to_array(weight) * 2)
    session.do("answer", offer + "doubled.npy").keys("O")
    assert "differ" in session.heading
    assert "/blocks.1/conv1/Conv" in session.panel
    assert len(session.rows) == 1


def test_extract_keeps_the_selected_module(opened):
    session = opened(SAMPLE_MODEL).do("module", "/blocks.1").keys("X").do("save", "block.onnx")
    assert [name.split("/")[1] for name in node_names("block.onnx")] == ["blocks.1"] * 5
    assert session.keys("u").selected == "/blocks.1"


def test_undo_survives_saving_over_the_source(opened, path):
    session = opened(path).do("rename", "w=gain").do("save", path)
    assert session.status == f"Wrote {path}"
    assert session.keys("down").status == ""
    assert "[1, -2, 3, 4]" in session.keys("u").do("select", "w").panel.replace(".0", "")


def test_quitting_with_edits_takes_two_tries(opened, path):
    session = opened(path).do("rename", "w=gain")
    assert not session.keys("q", "down", "q").screen.finished
    assert session.keys("q").screen.finished


def test_a_rewritten_file_is_announced_and_reloaded(opened, tmp_path):
    path = tmp_path / "digits.onnx"
    path.write_bytes(SAMPLE_MODEL.read_bytes())
    session = opened(path).do("select", "/blocks.1/conv1/Conv")
    os.truncate(path, 100)
    session.check_files()
    assert session.status == "digits.onnx changed on disk. Reload (R)"
    assert "mean" not in session.panel

    assert "digits.onnx" in session.keys("R").status
    assert session.screen.status.tone == "error"
    Path(path).write_bytes(SAMPLE_MODEL.read_bytes())
    assert session.keys("R").status == "Reloaded."
    assert session.selected == "/blocks.1/conv1/Conv"
    assert "mean" in session.panel


def test_comparing_never_drops_unsaved_edits(opened, path):
    session = opened(path).do("rename", "join=sum").keys("O")
    assert "edits would be lost" in session.do("compare", path).status

    session.do("modules").do("rename", "left=first")
    for command in ("stop-comparing", "compare-original"):
        assert "edits would be lost" in session.do(command).status
    assert session.heading.count("(edited)") == 2


@pytest.mark.parametrize(
    ("command", "typo"),
    [("rename", "jion=sum"), ("inputs", "no.npz"), ("compare", "no.onnx")],
)
def test_an_answer_that_fails_in_the_background_comes_back(opened, path, command, typo):
    session = opened(path).do("select", "join").do(command).do("answer", typo)
    assert session.screen.status.tone == "error"
    assert (session.screen.prompt.command, session.screen.prompt.text) == (command, typo)
    assert session.do("close").screen.prompt is None


GOOD = """g (float[2, 4] x) => (float[2, 4] y) <float[4] w = {1, -2, 3, -4}> {
    [scale] a = Mul(x, w)
    [last] y = Neg(a)
}"""
WITH_RELU = GOOD.replace("[last] y = Neg(a)", "[extra] b = Relu(a)\n[last] y = Neg(b)")


@pytest.fixture
def pair(tmp_path):
    return saved(GOOD, tmp_path / "good.onnx"), saved(WITH_RELU, tmp_path / "bad.onnx")


def test_with_a_culprit_selected_the_candidate_is_edited(opened, pair):
    session = opened(*pair).do("rename-node")
    prompt = session.screen.prompt
    assert (prompt.label, prompt.text) == ("Candidate bad.onnx: NODE=NEW", "extra=")
    assert session.do("close").do("bypass").status.startswith("Candidate bad.onnx: ")
    assert session.heading.startswith("good.onnx against bad.onnx (edited)  match")
    assert session.keys("S").screen.prompt.label == "Candidate bad.onnx: Save as"
    session.do("answer", "mended.onnx")
    assert node_names("mended.onnx") == ["scale", "last"]


def test_the_reference_is_edited_while_it_is_listed(opened, pair):
    session = opened(*pair).do("nodes").do("select", "last").do("rename-node")
    assert session.screen.prompt.label == "Reference good.onnx: NODE=NEW"
    assert session.do("answer", "last=end").heading.startswith("good.onnx (edited) against")


def test_what_was_saved_over_counts_as_edited_and_is_never_dropped(opened, path):
    before = path.read_bytes()
    session = opened(path).do("rename", "w=gain").do("save", path).keys("u", "down")
    assert "(edited)" in session.heading
    assert "save" in [command.name for command in session.screen.hints]
    assert session.status == ""
    assert "(edited)" not in session.keys("U").heading

    session.keys("u", "R", "u").do("save", path)
    assert path.read_bytes() == before
    assert "(edited)" not in session.heading


def test_undo_brings_back_a_model_whose_file_was_replaced(opened, path, pair):
    session = opened(path)
    pair[0].replace(path)
    assert session.keys("R").heading.startswith("model.onnx  2 nodes")
    assert session.keys("u").heading.startswith("model.onnx (edited)  7 nodes")


def test_an_edit_that_takes_back_another_leaves_nothing_to_save(opened, path):
    assert "(edited)" not in opened(path).do("rename", "w=gain").do("rename", "gain=w").heading


def test_the_edit_is_kept_after_a_comparison_with_what_it_was_saved_over(opened, path):
    session = opened(path).do("rename", "join=sum").do("save", path).keys("O")
    assert session.heading.startswith("model.onnx (before the edits) against model.onnx  match")
    assert session.do("stop-comparing").do("select", "sum").selected == "sum"


def test_undo_does_not_cancel_a_save(opened, path, monkeypatch):
    may_go_on, save = threading.Event(), Model.save
    monkeypatch.setattr(Model, "save", lambda *a, **k: may_go_on.wait(60) and save(*a, **k))
    session = opened(path).do("rename", "join=sum")
    session.send("save", "new.onnx")
    for command in ("undo", "compare-original"):
        session.send(command)
        assert session.status == "Saving is not finished. Wait for it, or cancel it."
    may_go_on.set()
    assert session.settled().status == "Wrote new.onnx"
    assert "sum" in node_names("new.onnx")


def test_undo_leaves_a_comparison_open_or_closed(opened, pair):
    good, bad = pair
    session = opened(bad).do("bypass", "extra").do("compare", good)
    assert session.keys("u").heading.startswith("bad.onnx against good.onnx  differ")
    assert session.keys("U").heading.startswith("bad.onnx (edited) against good.onnx  match")
    assert session.do("stop-comparing").keys("u").heading.startswith("bad.onnx  3 nodes")
    assert session.keys("U", "O", "u").heading.startswith("bad.onnx against bad.onnx  match")
    assert session.keys("U").heading.startswith("bad.onnx against bad.onnx (edited)  differ")


def test_undoing_an_extract_opens_its_comparison_again(opened, pair):
    session = opened(*pair).keys("X")
    assert session.heading.startswith("bad.onnx (edited)  3 nodes")
    assert session.keys("u").heading.startswith("good.onnx against bad.onnx  differ")
    assert "against" not in session.keys("U").heading


def test_a_report_never_passes_an_edit_off_as_its_file(opened, pair):
    session = opened(*pair).do("bypass").do("report", "report.html").keys("s")
    for page in (session.panel, Path("report.html").read_text()):
        assert "bad.onnx (edited, not saved) agrees" in " ".join(page.split())
    assert "not saved" not in session.do("save", "mended.onnx").keys("s").panel


@pytest.mark.parametrize("answer", ["join=", "join= ", "w=", "w= "])
def test_a_name_cannot_be_empty(opened, path, answer):
    session = opened(path).do("rename", answer)
    assert "empty" in session.screen.error and "(edited)" not in session.heading


def test_undo_and_redo_keep_their_places(opened, path):
    session = opened(path).do("rename", "w=gain")
    for key in "uU":
        assert [command.name for command in session.keys(key).screen.hints[:2]] == ["undo", "redo"]


def test_a_search_outlives_edits(opened):
    session = opened(SAMPLE_MODEL).do("search", "op:Relu shape:?,?,?,?").keys("down")
    before, gone = session.rows, session.selected
    assert session.do("bypass").rows == [row for row in before if gone not in row.split()] != before
    assert session.keys("u").rows == before
    assert session.keys("U", "escape").screen.tab == "modules"
    assert session.keys("n").status.endswith(f"of {len(before) - 1}.")


@pytest.mark.parametrize("command", ["fold", "unfold"])
def test_a_module_may_go_though_it_was_folded_or_unfolded(opened, command):
    session = opened(SAMPLE_MODEL, draws=True).do(command, "/head")
    session.do("module", "/blocks.1").keys("X")
    assert "Conv" in session.screen.drawing.svg
    assert session.do("export", "part.svg").screen.error is None
