import re
from html import escape

import numpy as np
import onnxruntime
import pytest
from onnx.helper import make_node

import inspector
from inspector.base.errors import RunError, WriteError
from inspector.base.sample import SAMPLE_INPUTS, SAMPLE_INT8, SAMPLE_MODEL
from inspector.render.html import report
from inspector.render.html.report import write_report
from tests.support.building import make_model, parse_model, saved


@pytest.fixture(scope="module")
def comparison():
    return inspector.compare(SAMPLE_MODEL, SAMPLE_INT8, SAMPLE_INPUTS)


def page_of(comparison, folder):
    write_report(comparison, folder / "report.html")
    return (folder / "report.html").read_text(encoding="utf-8").partition("<body")[2]


def one_node(op, name="node", domain=""):
    node = make_node(op, ["x"], [name], name, domain=domain)
    return make_model([node], {"x": [9]}, {name: [9]}, domains={"other": 1})


def test_it_holds_verdict_culprits_plot_and_drawing_and_needs_no_other_file(comparison, tmp_path):
    page = page_of(comparison, tmp_path)
    assert "differ" in page.lower()
    assert all(escape(culprit.cause[:80]) in page for culprit in comparison.culprits)
    assert page.count('class="oi-lane"') == len(comparison.pairs)
    assert 'data-node="@19"' in page
    assert re.findall(r"\b(?:src|href)=|url\(|<script", page) == []


def test_names_stay_text(tmp_path):
    name = "</title><script>alert(1)</script>"
    page = page_of(inspector.compare(one_node("Relu", name), one_node("Abs", name)), tmp_path)
    assert "<script" not in page
    assert "&lt;script" in page


def test_a_model_that_cannot_run_is_reported_too(tmp_path):
    result = inspector.compare(one_node("Relu"), one_node("Mystery", domain="other"))
    page = page_of(result, tmp_path)
    assert "Mystery" in page
    assert "oi-plot" not in page


def test_a_failed_drawing_does_not_cost_the_verdict(comparison, tmp_path, monkeypatch):
    def refuse(*arguments, **keywords):
        raise RunError("The layout took too long.")

    monkeypatch.setattr(report, "draw", refuse)
    page = page_of(comparison, tmp_path)
    assert "The layout took too long." in page
    assert "oi-plot" in page


def test_it_never_lands_on_a_model(tmp_path):
    path = saved(one_node("Abs"), tmp_path / "candidate.onnx")
    with pytest.raises(WriteError, match="input files"):
        write_report(inspector.compare(one_node("Relu"), path, static=True), path)


def test_it_says_how_it_was_made_and_what_its_figures_mean(tmp_path):
    result = inspector.compare(one_node("Relu"), one_node("Abs"), seed=7, candidate_optimize="none")
    text = re.sub(r"<[^>]*>", " ", page_of(result, tmp_path))
    for fact in ("seed 7", "provider CPU", "level all", "level none", "Relative L2", "created"):
        assert fact in text
    assert f"onnxruntime {onnxruntime.__version__}" in text


def test_a_static_report_draws_both_graphs_and_claims_no_run(tmp_path):
    page = page_of(inspector.compare(one_node("Relu"), one_node("Abs"), static=True), tmp_path)
    assert "~ Relu" in page and "~ Abs" in page
    assert "no culprits" not in page and "provider" not in page


def test_it_names_the_inputs_alone_and_the_sample_that_was_looked_inside(tmp_path):
    model = parse_model("g (float[1,2] x) => (float[1,2] y) { a = Neg(x) y = Relu(a) }")
    other = parse_model("g (float[1,2] x) => (float[1,2] y) { a = Neg(x) y = Abs(a) }")
    files = [tmp_path / "sound.npz", tmp_path / "wrong.npz"]
    for file, value in zip(files, (-1, 1), strict=True):
        np.savez(file, x=np.float32([[value, -2]]))
    page = page_of(inspector.compare(model, other, files), tmp_path)
    assert "on one sample: sample 2<" in page
