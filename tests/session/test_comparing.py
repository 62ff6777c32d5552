import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from inspector.base.sample import SAMPLE_INPUTS, SAMPLE_INT8, SAMPLE_MODEL
from inspector.runtime.inputs import InputOptions
from tests.support.building import saved

FAULTY = "/blocks.1/conv2/Conv"


@pytest.fixture
def faulty(tmp_path):
    model = onnx.load(SAMPLE_MODEL)
    name = next(node for node in model.graph.node if node.name == FAULTY).input[1]
    weight = next(w for w in model.graph.initializer if w.name == name)
    weight.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weight) * 1.5, name))
    return saved(model, tmp_path / "faulty.onnx")


@pytest.fixture
def session(opened, faulty):
    return opened(SAMPLE_MODEL, faulty, inputs=InputOptions(SAMPLE_INPUTS))


def logits(path):
    return onnxruntime.InferenceSession(path).run(None, dict(np.load(SAMPLE_INPUTS)))[0]


def test_it_opens_on_the_top_culprit(session):
    assert (session.screen.tab, session.selected) == ("culprits", FAULTY)
    assert "differ" in session.heading
    assert "1.5" in session.panel


def test_pairs_sort_by_error_by_created_and_by_place(session):
    errors = [float(row.split()[1]) for row in session.keys("5").rows]
    assert errors == sorted(errors, reverse=True)
    assert errors[0] > 0
    assert session.keys("o").selected.startswith(FAULTY)
    assert session.keys("o").rows[-1].startswith("logits")


def test_the_worst_element_of_a_pair(session, faulty):
    difference = np.abs(logits(faulty) - logits(SAMPLE_MODEL))
    row, column = np.unravel_index(difference.argmax(), difference.shape)
    assert f"[{row}, {column}] = " in session.do("pair", "logits").keys("v", "w").panel


def test_from_a_pair_into_each_model_and_back(session):
    session.keys("enter")
    assert (session.screen.tab, session.selected) == ("modules", FAULTY)
    assert "Compared" in session.panel
    assert session.keys("~").screen.rows.title.startswith("Candidate's")
    assert session.keys("P").screen.tab == "pairs"
    assert session.selected.startswith(FAULTY)
    assert session.do("search", "error>0.01").rows


def test_blame_repair_reproducer_and_report(session):
    assert "100%" in session.keys("B").rows[0]

    session.keys("F")
    assert session.screen.prompt.text == "1 faulty.repaired.onnx"
    session.do("answer", session.screen.prompt.text)
    np.testing.assert_allclose(logits("faulty.repaired.onnx"), logits(SAMPLE_MODEL), atol=1e-4)

    session.do("reproducer", "small")
    assert len(list(Path("small").glob("*.onnx"))) == 2
    assert session.do("report", "page.html").status == "Wrote page.html"
    assert FAULTY in Path("page.html").read_text()


def test_static_changes_need_no_run(session):
    assert len(session.keys("6").rows) == 1
    assert "1.5" in session.panel


def test_comparing_starts_and_stops_from_within(opened):
    session = opened(SAMPLE_MODEL)
    assert session.keys("4").status == "Compare with another model first."
    assert "absent.onnx" in session.do("compare", "absent.onnx").status
    shutil.copy(SAMPLE_MODEL, "same.onnx")
    assert "match" in session.do("compare", "same.onnx").heading
    assert "differ" in session.do("compare", SAMPLE_INT8).heading
    assert len(session.do("stop-comparing").screen.tabs) == 3


def test_saved_tensors_can_be_the_candidate(opened):
    np.savez("theirs.npz", logits=logits(SAMPLE_MODEL) + 1)
    session = opened(SAMPLE_MODEL, "theirs.npz", inputs=InputOptions(SAMPLE_INPUTS))
    assert "differ" in session.heading
    assert "difference" in session.keys("5", "v").panel


def test_repair_asks_before_it_replaces_a_file(session):
    shutil.copy(SAMPLE_INT8, "kept.onnx")
    assert "a number of regions and a file" in session.keys("F").do("answer", "kept.onnx").status
    assert "kept.onnx exists" in session.do("answer", "1 kept.onnx").status
    assert Path("kept.onnx").read_bytes() == SAMPLE_INT8.read_bytes()
    session.do("answer", "1 kept.onnx")
    np.testing.assert_allclose(logits("kept.onnx"), logits(SAMPLE_MODEL), atol=1e-4)


def test_a_failed_comparison_hints_at_ways_on(opened):
    np.savez("other.npz", nothing=np.arange(3))
    hints = opened(SAMPLE_MODEL, "other.npz").screen.hints
    assert {"inputs", "compare", "modules"} <= {command.name for command in hints}


def test_changes_and_culprits_pair_fused_nodes_alike(opened):
    header = "g (float[2, 4] x) => (float[2, 4] y) { [first] a = Neg(x) %s }"
    apart = saved(header % "[gate] b = Sigmoid(a) [product] y = Mul(a, b)", Path("apart.onnx"))
    fused = saved(header % "[swish] y = HardSwish(a)", Path("fused.onnx"))
    session = opened(apart, fused, draws=True)
    by_run = set(session.screen.drawing._figure.changes.values())
    assert set(session.keys("6").screen.drawing._figure.changes.values()) == by_run
    row = next(at for at, text in enumerate(session.rows) if "gate" in text)
    assert "swish" in session.do("row", row).panel
    key = session.screen.highlighted
    assert "swish" in session.do("row", 0).do("partners", key).panel
    assert session.screen.highlighted == key


@pytest.mark.parametrize(
    ("one", "other", "word", "line"),
    [
        ("y = Abs(x)", "a = Neg(x) y = Abs(a)", "match", "✓ Match"),
        ("y = Abs(x)", "y = Neg(x)", "differ", "✗ Mismatch"),
        (
            "a = Sub(x, x) y = Div(a, a)",
            "a = Sub(x, x) b = Neg(a) y = Div(a, b)",
            "not shown",
            "? Not shown",
        ),
    ],
)
def test_each_verdict_is_the_same_on_every_page(opened, one, other, word, line):
    graph = "g (float[4] x) => (float[4] y) { %s }"
    session = opened(saved(graph % one, Path("a.onnx")), saved(graph % other, Path("b.onnx")))
    assert f"b.onnx  {word}" in session.heading
    assert session.keys("s").panel.startswith(line)
    session.do("report", "page.html")
    assert line in Path("page.html").read_text()
