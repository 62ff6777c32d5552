"""The graph as text, moved through by key."""

from inspector.base.sample import SAMPLE_INPUTS, SAMPLE_INT8, SAMPLE_MODEL
from inspector.runtime.inputs import InputOptions
from tests.support import models
from tests.support.drawn import layered

ATTENTION = "/encoder/layer.0/attention"


def graphing(session, name=None):
    session.resize(77, 19)
    return (session.do("select", name) if name else session).keys("V")


def under_cursor(session):
    pane = session.screen.graph
    return pane.diagram.boxes[pane.cursor]


def titles(session):
    diagram = session.screen.graph.diagram
    frames = [frame.title for frame in diagram.figure.frames]
    return frames + [box.title for box in diagram.figure.boxes]


def test_both_ways_of_a_residual_connection_can_be_taken(opened):
    session = graphing(opened(models.resnet18()), "/layer3/layer3.1/Add")
    diagram = session.screen.graph.diagram
    assert session.keys("up").selected == "/layer3/layer3.1/conv2/Conv"
    assert "of 2" in session.status
    assert session.keys("left").selected == "/layer3/layer3.0/Relu_1"
    # Down goes back the way that it came, past the nearer convolution.
    assert session.keys("down").selected == "/layer3/layer3.1/Add"
    assert session.keys("b").selected == "/layer3/layer3.0/Relu_1"
    assert session.screen.graph.diagram is diagram


def test_an_attention_block_leads_from_the_softmax_to_query_key_and_value(opened):
    session = graphing(opened(models.minilm()), f"{ATTENTION}/self/Softmax")
    session.keys("up", "up", "up", "up")
    first = session.selected
    second = session.keys("down", "down", "up", "right", "up").selected
    assert {first, second} == {f"{ATTENTION}/self/query", f"{ATTENTION}/self/key"}
    session.do("select", f"{ATTENTION}/self/Softmax").keys("down", "up", "right", "up")
    assert session.selected == f"{ATTENTION}/self/value"
    assert session.keys("enter", "down").selected == f"{ATTENTION}/self/value/MatMul"


def test_frames_fold_and_repeats_open_one_step_at_a_time(opened):
    session = graphing(opened(layered(["Relu"] * 3))).keys("down")
    assert "net/layer ×3" in titles(session)
    session.keys("-")
    assert under_cursor(session).role == "repeat"
    assert titles(session.keys("enter")).count("MatMul") == 1
    assert titles(session.keys("enter")).count("MatMul") == 3


def test_a_match_in_a_later_copy_is_brought_into_the_graph(opened):
    session = graphing(opened(layered(["Relu"] * 3)))
    session.keys("/").do("answer", "op:Sub").keys("n", "n")
    assert session.selected == "/net/layer.2/Sub"
    assert under_cursor(session).target == "@9"


def test_the_ends_say_so_and_a_page_returns_to_the_graph(opened):
    session = graphing(opened(SAMPLE_MODEL)).keys("G")
    assert session.selected == "logits"
    assert session.keys("down").status == "No edge leaves here."
    assert "Gemm" in session.keys("up", "enter").panel
    assert [session.screen.layout, *(session.keys("escape").screen.layout for _ in "12")] == [
        "page",
        "graph",
        "card",
    ]


def test_a_comparison_colours_it(opened):
    session = opened(SAMPLE_MODEL, SAMPLE_INT8, inputs=InputOptions(SAMPLE_INPUTS)).keys("1")
    legend = graphing(session).screen.graph.diagram.figure.legend
    assert "worst culprits" in [meaning for _, meaning in legend]


def test_a_culprit_shows_both_graphs_and_partners_are_selected_together(opened):
    session = graphing(
        opened(layered(["Tanh"] * 9), layered(["Tanh"] * 4 + ["Abs"] * 2 + ["Tanh"] * 3))
    )
    diagram, first = session.screen.graph.diagram, under_cursor(session)
    assert (first.title, diagram.boxes[first.partner].title) == ("~ Tanh", "~ Abs")
    session.keys("up", "right")
    assert (under_cursor(session).title, under_cursor(session).column) == ("Sub", 1)
    assert session.panel.count("/Sub") == 2
    assert (session.screen.tab, session.screen.graph.diagram) == ("culprits", diagram)
    assert {first.lines[0], under_cursor(session.keys("n")).lines[0]} == {
        "net/layer.4",
        "net/layer.5",
    }
    boxes = len(session.screen.graph.diagram.boxes)
    assert len(session.keys("g", "enter").screen.graph.diagram.boxes) > boxes
    assert len(session.keys("-").screen.graph.diagram.boxes) == boxes


def test_export_and_extract_say_what_they_took(opened):
    session = opened(layered(["Tanh"] * 2)).do("select", "/net/layer.1")
    assert "in /net/layer.1, 4 nodes." in session.do("export", "a.dot").status
    assert session.keys("X").status.startswith("Extracted 4 nodes in /net/layer.1: y0 → y1.")
    assert "8 nodes" in session.keys("ctrl+z").heading
    assert "redo" in [command.name for command in session.screen.hints]
