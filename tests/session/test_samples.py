"""The list of samples, and looking inside one."""

import numpy as np
import pytest
from PIL import Image

from inspector.diff.options import CompareOptions
from inspector.render.html.panels import panel_html
from inspector.runtime.inputs import InputOptions
from inspector.runtime.inputs.data.dataset import Dataset
from inspector.session.session import Session
from tests.support.building import saved

GRAPH = "g (float[1,3,2,2] x) => (float[1,3,2,2] y) <float top = {%s}> { y = Min(x, top) }"
SHADES = {"dark.png": 51, "grey.png": 153, "white.png": 255}


@pytest.fixture
def opened(tmp_path):
    (tmp_path / "photos").mkdir()
    for name, shade in SHADES.items():
        Image.new("L", (2, 2), shade).save(tmp_path / "photos" / name)
    models = [saved(GRAPH % top, tmp_path / f"{top}.onnx") for top in (2.0, 0.5)]
    sessions = []

    def session(source):
        data = source and Dataset(tmp_path / source, std=1 if source == "photos" else None)
        sessions.append(Session(*models, options=CompareOptions(InputOptions(data))))
        sessions[-1].wait()
        return sessions[-1]

    yield session
    for each in sessions:
        each.close()


def sent(session, *commands):
    for command in commands:
        session.send(*command.split(" ", 1))
        session.wait()
    return session.screen


def heading(screen):
    return "".join(span.text for span in screen.heading)


def test_choosing_a_sample_looks_inside_it(opened):
    session = opened("photos")
    screen = sent(session, "samples")
    names = [row[1].text.rpartition("/")[2] for row in screen.rows.window(0, 9)]
    assert names == ["white.png", "grey.png", "dark.png"]
    assert "data:image/jpeg;base64," in panel_html(screen.panel)
    assert sent(session, "culprits").rows.window(0, 1)[0][2].text == "0.5"
    screen = sent(session, "samples", "down", "open")
    assert screen.tab == "culprits" and "inside grey.png" in heading(screen)
    assert float(screen.rows.window(0, 1)[0][2].text) == np.round(0.1 / 0.6, 2)
    assert len(sent(session, "samples").rows) == 3
    assert "inside" not in heading(sent(session, "sample 0"))


def test_figures_from_generated_inputs_say_so(opened):
    session = opened(None)
    assert "on generated inputs" in heading(session.screen)
    for commands in (["culprits"], ["pairs"], ["values"], ["summary"]):
        assert "on generated inputs" in panel_html(sent(session, *commands).panel), commands
    assert "generated" not in heading(opened("photos").screen)


def test_a_sample_that_passes_does_not_speak_for_the_whole(opened, tmp_path):
    session = opened("photos")
    screen = sent(session, "sample 2")
    assert "inside dark.png" in heading(screen)
    sent(session, f"report {tmp_path / 'report.html'}")
    pages = panel_html(screen.panel), panel_html(sent(session, "summary").panel)
    for page in (*pages, (tmp_path / "report.html").read_text()):
        assert "Mismatch" in page and "✓ Match" not in page


@pytest.mark.parametrize(("row", "name"), list(enumerate(reversed(SHADES))))
def test_the_values_of_a_node_are_those_of_the_chosen_sample(opened, tmp_path, row, name):
    session = opened("photos")
    screen = sent(session, f"sample {row}", "select y", "values")
    assert name in panel_html(screen.panel)
    sent(session, f"save-values {tmp_path / 'y.npz'}")
    np.testing.assert_allclose(np.load(tmp_path / "y.npz")["y"], SHADES[name] / 255, rtol=1e-6)
    sent(session, "select-candidate y", f"save-values {tmp_path / 'y.npy'}")
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), min(0.5, SHADES[name] / 255), rtol=1e-6)


def test_no_figure_outlives_the_file_of_inputs_that_it_came_from(opened, tmp_path):
    np.save(tmp_path / "x.npy", np.full((1, 3, 2, 2), 0.875, np.float32))
    session = opened("x.npy")
    assert "0.875" in panel_html(sent(session, "select y", "values").panel)
    np.save(tmp_path / "new.npy", np.full((1, 3, 2, 2), 0.625, np.float32))
    (tmp_path / "new.npy").replace(tmp_path / "x.npy")
    session.check_files()
    assert "0.875" not in panel_html(session.screen.panel)
    session.wait()
    assert "0.625" in panel_html(session.screen.panel)
    assert "error 0.2" in heading(session.screen)
