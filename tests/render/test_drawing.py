import re
import threading
import time
from xml.etree import ElementTree

import numpy as np
import pytest
from onnx import numpy_helper
from onnx.helper import make_node

from inspector import draw
from inspector.base.errors import InspectorError
from inspector.base.progress import Cancelled, Progress
from inspector.base.sample import SAMPLE_INT8, SAMPLE_MODEL
from inspector.render.drawing.layout import lay_out
from tests.support import models
from tests.support.building import make_model
from tests.support.drawn import SVG, groups, layered, words
from tests.support.processes import children_running

HOSTILE = [
    '"><script>a</script>',
    "<b>&amp;&#1;</b>",
    "a\\N\\G\\l\\",
    "{a|b}:n]]>",
    "模型 é",
]


def slow_dot():
    """A dense random graph, which dot needs minutes for."""
    pairs = np.random.default_rng(0).integers(0, 600, (4000, 2))
    return "digraph {" + ";".join(f'{a} -> {b} [label="{a}"]' for a, b in pairs) + "}"


def layout_processes():
    return children_running("layout_worker")


def test_boxes_carry_identity_tooltips_and_the_selection():
    drawing = draw(layered(["Relu"] * 2), unfolded="*", selected="m1")
    boxes = groups(drawing.svg, "node")
    assert {box.get("data-node") for box in boxes} == {None, *(f"@{at}" for at in range(8))}
    assert {box.get("data-tensor") for box in boxes} == {None, "x", "y1"}
    assert "/net/layer.1" in [frame.get("data-module") for frame in groups(drawing.svg, "cluster")]
    (selected,) = groups(drawing.svg, "selected")
    assert words(selected) == "MatMul W 4×4 → batch×4"
    assert "in: w1 float32[4,4]" in selected.findtext(f"{SVG}title")
    assert drawing._repr_svg_() == drawing.svg


def test_what_stands_for_a_node_or_module_can_be_looked_up():
    drawing = draw(layered(["Relu"] * 3))
    keys = [drawing._figure.stand_ins.get(name, "") for name in ("@1", "@9", "/net/layer.2", "@99")]
    assert keys == ["@1", "@1", "/net/layer.0×3", ""]


def test_names_stay_text():
    names = [*HOSTILE, "bell\a\x1b[31m\n", " "]
    nodes = [
        make_node(name, [f"{name}{at}"], [f"{name}!"], f"/{name.replace('/', '')}/{name}")
        for at, name in enumerate(names)
    ]
    values = {f"{name}{at}": [name] for at, name in enumerate(names)}
    svg = draw(make_model(nodes, values, {f"{name}!": None for name in names})).svg
    tags = {element.tag.removeprefix(SVG) for element in ElementTree.fromstring(svg).iter()}
    assert tags <= {"svg", "style", "g", "title", "text", "path", "polygon", "ellipse"}
    shown = [words(box).partition(" float32")[0] for box in groups(svg, "node")]
    assert {f"{name}!" for name in [*HOSTILE, "bell\\x07\\x1b[31m\\n"]} <= set(shown)


def test_an_svg_stands_alone():
    svg = draw(layered(["Relu"])).svg
    assert re.findall(r"https?://[^\"]*", svg) == ["http://www.w3.org/2000/svg"]
    assert not re.search(r"href|@import|url\(| id=", svg)


@pytest.mark.parametrize("path", [models.minilm, models.resnet18, models.kokoro, models.piper])
def test_an_overview_fits_a_page_and_keeps_its_frames(path):
    svg = draw(path()).svg
    *_, width, height = map(float, ElementTree.fromstring(svg).get("viewBox").split())
    assert 1 / 3 < width / height < 2
    assert sum("data-module" in frame.attrib for frame in groups(svg, "cluster")) >= 5


def test_against_opens_and_marks_a_planted_fault():
    reference, candidate = layered(["Tanh"] * 60), layered(["Tanh"] * 60)
    (weight,) = [each for each in candidate.graph.initializer if each.name == "w2"]
    weight.CopyFrom(numpy_helper.from_array(np.ones((4, 4), np.float32), "w2"))
    boxes = groups(draw(reference, against=candidate).svg, "node")
    blamed = {box.get("data-node") for box in boxes if "#1 creates" in words(box)}
    assert blamed == {"@8"}
    erring = {box.get("data-module") for box in boxes if "error" in words(box)}
    assert "/net/layer.3" in erring
    assert "/net/layer.1" not in erring


def test_layout_has_a_time_limit():
    with pytest.raises(InspectorError, match=r"took over 0\.5 s"):
        lay_out(slow_dot(), "svg", 0.5)
    assert layout_processes() == []


def test_layout_can_be_cancelled():
    progress = Progress()
    threading.Timer(0.5, progress.cancel).start()
    started = time.monotonic()
    with pytest.raises(Cancelled):
        lay_out(slow_dot(), "svg", 100, progress)
    assert time.monotonic() - started < 50
    assert layout_processes() == []


def test_a_failure_of_graphviz_is_one_line():
    with pytest.raises(InspectorError, match=r"^Graphviz failed: [^\n]*$"):
        lay_out("digraph {", "svg", 60)


def test_a_quantiser_of_an_input_is_marked_on_its_reader():
    # The twin's input range is 0 to 1, which clips most of a generated image.
    boxes = groups(draw(SAMPLE_MODEL, against=SAMPLE_INT8).svg, "node")
    (blamed,) = [box for box in boxes if "#1 creates" in words(box)]
    assert "Conv" in words(blamed)
