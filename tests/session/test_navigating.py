import pytest
from onnx.helper import make_node

from inspector import load
from inspector.base.sample import SAMPLE_MODEL
from inspector.panels import rows
from inspector.render.text.panels import plain_text
from tests.support import models
from tests.support.building import make_model
from tests.support.sessions import branching_model


@pytest.fixture
def session(opened):
    return opened(branching_model()).do("nodes")


def names(session):
    rows = session.screen.rows
    return [name[-1].text for _, name, _ in rows.window(0, len(rows))]


def test_the_first_screen_counts_the_layers_of_minilm(opened):
    session = opened(models.minilm())
    assert "▸ layer ×6 10.6 M" in session.rows
    assert "22,565,888" in session.panel
    assert session.keys("3").selected == "embeddings.word_embeddings.weight"


def test_loose_nodes_do_not_bury_the_modules_of_piper(opened):
    rows = [row.split()[1] for row in opened(models.piper()).rows[1:5]]
    assert rows == ["enc_p", "dp", "flow", "dec"]


def test_shape_arithmetic_is_hidden_counted_and_shown(session):
    session.do("select", "join")
    assert "size" not in names(session)
    assert session.screen.rows.note.endswith("1 node hidden")

    session.keys(".")
    assert "size" in names(session)
    assert session.selected == "join"
    assert "hidden" not in session.screen.rows.note


def test_steps_offer_every_way_with_data_first(session):
    session.do("select", "scale").keys("c")
    assert (session.selected, session.status) == ("left", "Way 1 of 2.")
    assert session.keys("n").selected == "right"
    assert session.keys("c", "p").selected == "right", "a step back retraces the last one"
    assert session.keys("p", "p").selected == "x"
    assert session.keys("n").selected == "w"
    assert session.keys("p").status == "Nothing feeds w."


def test_a_hidden_node_can_still_be_reached(session):
    session.do("select", "reshape").keys("p", "n")
    assert session.selected == "size"
    assert "Shape" in session.panel


def test_back_and_forward_survive_a_change_to_the_list(session):
    session.do("select", "join").do("select", "choose").keys(".")
    assert session.keys("b").selected == "join"
    assert names(session)[session.screen.rows.cursor] == "join"
    assert session.keys("f").selected == "choose"
    assert session.keys("f").status == "There is no step to go forward to."


def test_search_follows_the_typing_and_escape_takes_it_back(session):
    session.do("select", "join").keys("/")
    assert "op:Conv" in session.panel
    for length in range(1, 5):
        session.do("type", "tanh"[:length])
    assert names(session) == ["right"]
    assert session.do("close").selected == "join"
    assert session.screen.prompt is None

    session.keys("/").do("type", "re").do("answer", "relu")
    assert (session.selected, session.screen.prompt) == ("left", None)
    assert session.keys("b").selected == "join", "the whole search is one step"


def test_a_bad_query_keeps_the_prompt_open(session):
    session.keys("/").do("answer", "params>many")
    assert "many" in session.status
    assert session.screen.prompt is not None


def test_upstream_downstream_and_path(session):
    assert names(session.do("select", "left").keys("<")) == ["scale", "left"]
    assert names(session.keys(">")) == ["left", "join", "reshape", "choose"]
    session.do("select", "join").keys("m").do("select", "scale").keys("m")
    assert names(session) == ["scale", "left", "right", "join"]
    assert session.screen.rows.title == "Path from scale to join"
    assert "No path" in session.do("select", "left").do("path", "right").status


@pytest.mark.parametrize("tab", ["nodes", "modules"])
def test_into_and_out_of_bodies_and_functions(session, tab):
    session.do(tab).do("select", "choose").keys("enter")
    assert {session.selected, session.keys("n").selected} == {"call", "negate"}
    assert session.do("select", "call").keys("enter").selected == "double"
    assert "Add" in session.rows[session.screen.rows.cursor]
    assert session.keys("-").selected == "call"
    assert session.keys("-").selected == "choose"
    assert session.keys("-").status == "This is the main graph."


def test_arrows_fold_and_unfold(opened):
    session = opened(SAMPLE_MODEL).do("module", "/blocks.1")
    closed = len(session.rows)
    assert len(session.keys("right").rows) > closed
    assert session.keys("right").selected == "/blocks.1/conv1"
    assert session.keys("left").selected == "/blocks.1"
    assert len(session.keys("left").rows) == closed


def test_a_jump_closes_what_the_last_one_opened(opened):
    session = opened(SAMPLE_MODEL)
    first = len(session.do("select", "/blocks.0/Add").rows)
    assert len(session.do("select", "/blocks.2/Add").rows) == first


def test_what_is_selected_can_be_selected_by_that_name(opened):
    session = opened(SAMPLE_MODEL).do("module", "/blocks.1")
    for row in range(len(session.rows)):
        name = session.do("row", row).selected
        assert session.do("select", "logits").do("select", name).selected == name


def test_an_unknown_name_suggests_near_ones(session):
    assert "'join'" in session.do("select", "jion").status
    assert "'search'" in session.do("serch").status


def test_lanes_show_the_fork(session):
    lines = plain_text(session.do("select", "join").screen.lanes(10)).splitlines()
    assert [line.split()[-1] for line in lines[1:5]] == ["scale", "left", "right", "join"]
    assert [line[:8].rstrip() for line in lines[1:5]] == [
        "●   Mul",
        "├─● Relu",
        "● │ Tanh",
        "◉─╯ Add",
    ]


def test_lanes_count_the_edges_that_they_leave_out_and_keep_the_layer(opened):
    session = opened(models.resnet18()).do("select", "/layer3/layer3.1/Add")
    title, *lines = plain_text(session.screen.lanes(1, width=30), 30).splitlines()
    assert "not shown" in title
    assert lines == ["◉ Add ↑2 ↓1 /layer3/layer3.1"]


def test_n_goes_through_the_matches_even_from_another_list(opened):
    session = opened(models.resnet18()).do("search", "layer1 op:Add")
    assert session.screen.rows.note == "1 of 2: 2 nodes, 0 tensors"
    assert session.keys("enter", "n").selected == "/layer1/layer1.1/Add"
    assert session.screen.tab == "modules"
    assert session.keys("j", "N").selected == "/layer1/layer1.0/Add"


def test_q_closes_the_help_before_it_quits(session):
    assert session.keys("?", "q").screen.page == "card"
    assert not session.screen.finished
    assert session.keys("q").screen.finished


def test_only_the_rows_in_the_window_are_made(opened, monkeypatch):
    session = opened(models.chain_model(2000)).do("nodes").do("last")
    made = []
    monkeypatch.setattr(rows, "item_row", lambda node, *_: made.append(node.name) or ())
    shown = session.screen.rows
    shown.window(len(shown) - 4, len(shown))
    assert made == [f"/block.499/{op}" for op in ("MatMul", "Add", "Tanh", "Neg")]


def test_the_session_keeps_its_own_copy_of_a_model(opened):
    model = load(branching_model())
    session = opened(model)
    model.node("join").name = "changed"
    assert session.do("select", "join").selected == "join"


def test_a_cycle_and_a_dangling_input_can_be_browsed(opened):
    nodes = [make_node("Add", ["b", "lost"], ["a"], "one"), make_node("Neg", ["a"], ["b"], "two")]
    session = opened(make_model(nodes, {}, {"b": [1]})).do("select", "one")
    assert session.keys("p").selected == "two"
    assert "Add" in plain_text(session.screen.lanes(10))
    assert "cycle" in session.keys("!").panel
