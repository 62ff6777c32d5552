from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.helper import make_node

from inspector.base.sample import SAMPLE_INPUTS, SAMPLE_MODEL
from inspector.runtime.inputs import InputOptions
from tests.runtime.test_bodies import CALLS, CASES, LOOP, X
from tests.support.building import make_model, parse_model, saved
from tests.support.sessions import branching_model


@pytest.fixture
def digits(opened):
    return opened(SAMPLE_MODEL, inputs=InputOptions(SAMPLE_INPUTS))


def test_saved_values_are_those_of_onnxruntime(digits):
    digits.do("select", "logits").keys("v", "e")
    assert digits.screen.prompt.text == "logits.npy"
    digits.do("answer", "logits.npy")
    [expected] = onnxruntime.InferenceSession(SAMPLE_MODEL).run(None, dict(np.load(SAMPLE_INPUTS)))
    np.testing.assert_allclose(np.load("logits.npy"), expected, atol=1e-4)

    largest = np.unravel_index(np.abs(expected).argmax(), expected.shape)
    assert f"[{largest[0]}, {largest[1]}] = " in digits.keys("w").panel


def test_slices_turn_like_an_odometer(digits):
    digits.do("select", "image").keys("v")
    assert "Slice [1, 0, :, :]" in digits.keys("]").panel
    assert "Slice [9, 0, :, :]" in digits.keys("[", "[").panel
    assert "outside" in digits.do("slice", "10").status
    assert "Slice [9, 0, :, :]" in digits.panel


def test_values_follow_the_selection(digits):
    digits.do("select", "/blocks.0/Add").keys("v", "c")
    assert "/blocks.0/Relu_1" in digits.panel.splitlines()[0]
    assert "Slice" in digits.panel
    assert "Slice" not in digits.keys("escape").panel


def test_inputs_and_dimensions_are_set_without_leaving(opened):
    session = opened(branching_model()).do("select", "join")
    assert "float32[n,4]" in session.panel
    assert session.keys("D").screen.prompt.text == "n="
    assert "float32[7,4]" in session.do("answer", "n=7").panel
    assert "It has n." in session.do("dims", "m=2").status
    assert "Cannot read" in session.do("dims", "n=two").status

    np.savez("mine.npz", x=np.full((1, 4), 0.5, np.float32), flag=np.array(True))
    assert "x[1,4]" in session.do("inputs", "mine.npz").status
    assert "1.5" in session.do("select", "scale").keys("v").panel
    assert "absent.npz" in session.do("inputs", "absent.npz").status
    assert "mine.npz" in session.panel


def test_a_model_that_cannot_run_can_still_be_browsed(opened):
    nodes = [make_node("Nonesuch", ["x"], ["y"], "odd", domain="nowhere")]
    session = opened(make_model(nodes, {"x": [2]}, {"y": [2]}, domains={"nowhere": 1}))
    for key in "rv":
        assert "Nonesuch" in session.do("select", "odd").keys(key).panel
        assert session.screen.panel.parts[0].tone == "error"
    assert "no such operator" in session.keys("d").panel
    assert session.keys("p").selected == "x"


def test_reports(digits):
    macs = 0
    for weight in (w for w in onnx.load(SAMPLE_MODEL).graph.initializer if w.dims[1:]):
        macs += 10 * np.prod(weight.dims) * (64 if len(weight.dims) == 4 else 1)
    assert f"{macs:,}" in digits.keys("$").panel
    assert "logits" in digits.keys("r").panel
    assert digits.keys("r").screen.page == "card"
    assert digits.do("measure", "time").rows[0].endswith(" ms")


def test_export_draws_the_selection_and_asks_before_replacing(digits):
    digits.do("select", "/blocks.1/Add").keys("e")
    name = digits.screen.prompt.text
    assert digits.do("answer", name).status.startswith("Wrote blocks.1_Add.svg: digits.onnx within")
    drawn = Path(name).read_text()
    assert "/blocks.1/Add" in drawn
    assert "/head/fc/Gemm" not in drawn

    digits.do("module", "/").keys("e").do("answer", name)
    assert "exists" in digits.status
    assert Path(name).read_text() == drawn
    digits.do("answer", name)
    assert Path(name).read_text() != drawn


def test_no_result_is_written_over_an_input(opened, tmp_path):
    path = saved(branching_model(), tmp_path / "model.svg")
    before = path.read_bytes()
    session = opened(path)
    assert "input" in session.do("export", path).status
    assert "input" in session.do("select", "w").keys("v").do("save-values", path).status
    assert "cannot be written" in session.do("export", "absent/x.svg").status
    assert path.read_bytes() == before


def test_tab_completes_a_file_name(digits):
    for name in ("sentence-1.npz", "sentence-2.npz"):
        Path(name).touch()
    digits.keys("i").do("complete", "se")
    assert digits.screen.prompt.text == "sentence-"
    assert digits.status == "sentence-1.npz  sentence-2.npz"


def test_a_canvas_is_kept_filled(opened):
    session = opened(SAMPLE_MODEL, draws=True)
    overview = session.screen.drawing
    assert session.do("select", "/head/fc/Gemm").screen.drawing is overview
    assert "/stem/conv/Conv" not in session.do("nodes").screen.drawing.svg
    assert "quit" not in [command.name for command in session.screen.commands]


def test_a_run_names_its_inputs_and_the_maker_of_a_nan(opened):
    model = parse_model("""
        <ir_version: 10, opset_import: ["": 21]>
        main (float[64] x) => (float[64] y) { [root] a = Sqrt(x) [last] y = Neg(a) }""")
    session = opened(model).keys("r")
    assert "Inputs: generated." in session.panel
    np.savez("negative.npz", x=-np.ones(64, np.float32))
    assert "Inputs: negative.npz." in session.do("inputs", "negative.npz").panel
    assert "root" in session.panel


def test_the_whole_model_marks_no_box(opened):
    session = opened(branching_model(), draws=True)
    assert session.screen.highlighted == ""
    assert session.do("select", "join").screen.highlighted != ""


def test_values_inside_a_loop_and_a_function(opened):
    np.savez("loop.npz", **CASES["loop"][1])
    session = opened(saved(LOOP, Path("loop.onnx")), inputs=InputOptions("loop.npz"))
    assert "This is 'next#0'" in session.do("select", "next").keys("v").panel
    assert "made 4 passes" in session.keys("#").do("answer", "9").panel
    session.keys("#").do("answer", "3").do("save-values", "third.npy")
    np.testing.assert_array_equal(np.load("third.npy"), X + 6)

    session = opened(saved(CALLS, Path("calls.onnx")))
    assert "#second'. Choose" in session.do("select", "second").keys("enter", "v").panel
