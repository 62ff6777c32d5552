"""The view as Python sees it. test_browser.py covers the other end."""

import gc
import threading
import weakref

import psutil
import pytest
from onnx.helper import make_node

import inspector
from inspector.base.sample import SAMPLE_INPUTS, SAMPLE_INT8, SAMPLE_MODEL
from inspector.notebook import presenter
from inspector.runtime.process import end_idle_child
from inspector.session.commands.table import COMMANDS
from inspector.session.questions import findings_of
from tests.support import models
from tests.support.building import make_model

GEMM = "/head/fc/Gemm"


@pytest.fixture
def view():
    opened = []

    def open_view(*arguments, **keywords):
        opened.append(inspector.view(*arguments or [SAMPLE_MODEL], **keywords))
        return opened[-1]

    yield open_view
    for widget in opened:
        widget.close()


def from_browser(widget, kind, **message):
    widget._handle_custom_msg({"kind": kind, "view": "a", "page": 20, **message}, [])


def test_selected_can_be_read_set_and_observed(view):
    widget, seen = view(), []
    widget.observe(lambda change: seen.append(change.new), "selected")
    widget.selected = "@19"
    from_browser(widget, "key", key="p")
    widget.selected = "/blocks.1"
    assert seen == [GEMM, "/head/Flatten", "/blocks.1"]
    assert widget.selected == "/blocks.1"


def test_a_panel_that_cannot_be_drawn_shows_why_and_the_view_goes_on(view, monkeypatch):
    monkeypatch.delenv("ONNX_INSPECTOR_DEBUG")
    widget, draw = view(), presenter.panel_html

    def fail_on_gemm(panel):
        html = draw(panel)
        if "transB" in html:
            raise OverflowError("cannot round this")
        return html

    monkeypatch.setattr(presenter, "panel_html", fail_on_gemm)
    widget.selected = GEMM
    assert "cannot round this" in widget._panel
    widget.selected = "/head/Flatten"
    assert "cannot round this" not in widget._panel
    assert "Flatten" in widget._panel


def test_an_observer_may_give_commands(view):
    widget = view(SAMPLE_MODEL, inputs=SAMPLE_INPUTS)
    widget.observe(lambda _: widget.run("values"), "selected")
    widget.selected = "logits"
    assert "oi-histogram" in widget._panel


def test_mistakes_raise_in_python_and_change_nothing(view, tmp_path):
    widget = view()
    widget.selected = GEMM
    with pytest.raises(inspector.InspectorError, match="Did you mean 'logits'"):
        widget.selected = "logit"
    with pytest.raises(inspector.InspectorError, match="no command 'serch'"):
        widget.run("serch")
    with pytest.raises(inspector.InspectorError, match="no edit to undo"):
        widget.run("undo")
    with pytest.raises(inspector.InspectorError, match="Search"):
        widget.run("search")
    widget.run("values")
    with pytest.raises(inspector.InspectorError, match="outside an axis"):
        widget.run("slice", "99")
    assert widget.selected == GEMM
    with pytest.raises(inspector.InspectorError, match=r"absent\.onnx"):
        view(tmp_path / "absent.onnx")
    with pytest.raises(TypeError, match="rtoll"):
        view(SAMPLE_MODEL, SAMPLE_INT8, rtoll=1)


def test_two_views_leave_each_other_and_the_model_alone(view):
    model = inspector.load(SAMPLE_MODEL)
    first, second = view(model), view(model)
    first.run("rename", "logits=scores")
    first.selected = "scores"
    second.selected = "logits"
    assert (first.selected, second.selected) == ("scores", "logits")
    assert model.graph.outputs[0].name == "logits"


def test_the_menu_offers_what_applies_and_then_says_what_the_rest_need(view):
    widget = view(SAMPLE_MODEL, SAMPLE_INT8, SAMPLE_INPUTS)
    widget.wait()
    state = widget._session._state
    offered = [c for c in COMMANDS.values() if c.group and not c.terminal_only]
    assert [(row["name"], row["help"]) for row in widget._commands] == [
        *((c.name, c.help) for c in offered if c.when.holds(state)),
        *((c.name, c.when.otherwise) for c in offered if not c.when.holds(state)),
    ]


def test_only_a_window_of_a_long_list_is_sent(view):
    widget = view(models.chain_model(2000))
    from_browser(widget, "command", command="nodes")
    from_browser(widget, "scroll", row=1500)
    assert widget._list["count"] == 2000
    assert widget._list["rows"].count("data-row") <= 120
    assert 'data-row="1500"' in widget._list["rows"]


def test_names_stay_text(view):
    name = '<img src=x onerror="alert(1)">'
    widget = view(make_model([make_node("Relu", ["x"], [name], name)], {"x": [1]}, {name: [1]}))
    widget.run("search", "img")
    sent = {key: str(value) for key, value in widget.get_state().items() if key != "_esm"}
    assert [key for key, text in sent.items() if "<img" in text] == []
    assert all("&lt;img" in sent[key] for key in ("_list", "_panel", "_svg"))


def test_a_view_that_left_the_page_is_freed_and_can_return(view):
    widget = view()
    widget.selected = GEMM
    session = weakref.ref(widget._session)
    from_browser(widget, "gone")
    assert session() is None
    from_browser(widget, "shown")
    assert GEMM in widget._panel


def test_edits_survive_leaving_the_page(view):
    widget = view()
    widget.run("rename", "logits=scores")
    from_browser(widget, "gone")
    widget.selected = "scores"
    assert "output of the model" in widget._panel


def test_closing_in_the_middle_of_a_run_leaves_no_process_or_thread(view):
    end_idle_child()
    before = set(psutil.Process().children()), set(threading.enumerate())
    widget = view(models.minilm(), models.minilm_int8(), blame=True)
    while not set(psutil.Process().children()) - before[0]:
        widget.wait(0.05)
    widget.close()
    _, alive = psutil.wait_procs(set(psutil.Process().children()) - before[0], timeout=30)
    assert not alive
    for thread in set(threading.enumerate()) - before[1]:
        thread.join(30)
        assert not thread.is_alive()
    with pytest.raises(inspector.InspectorError, match="closed"):
        widget.run("help")


def test_a_comparison_is_freed_when_its_cell_is_run_again(view):
    """Jupyter keeps the widget, and drops its view."""
    widget = view(SAMPLE_MODEL, SAMPLE_INT8, SAMPLE_INPUTS)
    widget.run("values")
    comparison = weakref.ref(findings_of(widget._session._state).comparison)
    from_browser(widget, "gone")
    gc.collect()
    assert comparison() is None
    assert len(str(widget.get_state(["_svg", "_panel"]))) < 100


def test_what_was_chosen_in_a_view_survives_leaving_the_page(view):
    widget = view()
    widget.run("inputs", str(SAMPLE_INPUTS))
    widget.run("compare", str(SAMPLE_INT8))
    from_browser(widget, "gone")
    widget.selected = "logits"
    for _ in range(2):
        widget.run("values")
        assert "Inputs: digits.npz" in widget._panel
    assert "digits.int8.onnx" in widget._heading


def test_a_command_raises_its_own_error_and_no_other(view, tmp_path):
    (tmp_path / "other.npz").write_bytes(SAMPLE_INPUTS.read_bytes())
    widget = view()
    with pytest.raises(inspector.InspectorError, match=r"other\.npz"):
        widget.run("compare", str(tmp_path / "other.npz"))
    widget.run("reload")
    widget.run("hops", "3")
    with pytest.raises(inspector.InspectorError, match=r"other\.npz"):
        widget.run("summary")
