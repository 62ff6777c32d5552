from pathlib import Path

import pytest
from onnx.helper import make_node

from inspector.base.sample import SAMPLE_INPUTS, SAMPLE_INT8, SAMPLE_MODEL
from inspector.session.session import Session
from tests.support import models
from tests.support.building import make_model, parse_model
from tests.support.terminals import pilot


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_search_step_unfold_view_compare_and_export():
    async def steps(terminal):
        await terminal.answer("/", "blocks.1 op:Relu")
        await terminal.keys("p")
        assert "Conv  /blocks.1/conv1/Conv" in terminal.text

        await terminal.keys("h", "h", "h", "h", "j")
        assert "▸ blocks.2" in terminal.text
        await terminal.keys("l")
        assert "▾ blocks.2" in terminal.text

        terminal.app.run_command("inputs", str(SAMPLE_INPUTS))
        await terminal.answer("/", "logits")
        await terminal.keys("v")
        assert "float32[10,10]" in terminal.text

        terminal.app.run_command("compare", str(SAMPLE_INT8))
        await terminal.settle()
        assert "Culprit 1 of" in terminal.text
        await terminal.answer("e", "top.svg")
        assert "Wrote top.svg" in terminal.text
        assert "logits" in Path("top.svg").read_text()

    pilot(Session(SAMPLE_MODEL), (120, 40), steps)


def test_an_enter_that_was_typed_ahead_answers_the_prompt():
    async def steps(terminal):
        await terminal.keys("D", "7", "ctrl+j")
        assert "Now batch is 7." in terminal.text

    pilot(Session(SAMPLE_MODEL), (80, 24), steps)


def test_the_mouse_reaches_rows_links_lanes_tabs_and_hints():
    async def steps(terminal):
        def selected():
            return terminal.session.screen.selected

        await terminal.click("blocks ×3", times=2)
        assert "▸ blocks.2" in terminal.text
        await terminal.keys("g")
        await terminal.click("logits")
        assert selected() == "logits"
        await terminal.click("/blocks.2/conv2")
        assert selected() == "/blocks.2/conv2/Conv"
        await terminal.click("3 Weights")
        assert "largest first" in terminal.text
        await terminal.click("? help")
        assert "What is it made of?" in terminal.text

    pilot(Session(SAMPLE_MODEL), (200, 40), steps)


def test_the_palette_runs_a_command_and_switches_the_theme():
    async def steps(terminal):
        async def choose(text):
            await terminal.keys(":", *text)
            await terminal.app.workers.wait_for_complete()
            await terminal.settle()
            await terminal.keys("enter")

        await choose("dimens")
        assert "Dimensions batch=" in terminal.text
        await terminal.keys("7", "enter")
        assert "Now batch is 7." in terminal.text
        await choose("blame")
        assert "That needs two models" in terminal.text
        await choose("theme")
        assert not terminal.app.current_theme.dark

    pilot(Session(SAMPLE_MODEL), (80, 24), steps)


def test_keys_scroll_a_page_and_then_move_the_list_again():
    async def steps(terminal):
        await terminal.keys("?", "G")
        assert "-op:Constant" in terminal.text
        await terminal.keys("escape", "j", "y")
        assert terminal.app.clipboard == "/stem"

    pilot(Session(SAMPLE_MODEL), (80, 24), steps)


def test_the_cursor_stays_in_view_in_a_long_list():
    async def steps(terminal):
        for keys, name in (("2G", "/block.999/Neg"), ("g", "/block.0/MatMul")):
            await terminal.keys(*keys)
            assert [name in line for line in terminal.lines if "▌" in line] == [True]

    pilot(Session(models.chain_model(4000)), (80, 24), steps)


def test_names_stay_text():
    name = "[red]a[/]\x1b[2J[@click=app.quit]b"
    model = make_model([make_node("Neg", ["x"], ["y"], name)], {"x": [1]}, {"y": [1]})

    async def steps(terminal):
        await terminal.keys("2", "t", "escape", "y")
        assert "\x1b" not in terminal.text
        assert terminal.text.count(r"[red]a[/]\x1b[2J[@click=app.quit]b") >= 3
        terminal.app.run_command("rename-node")
        await terminal.settle()
        assert "\x1b" not in terminal.text
        await terminal.keys("z", "enter")
        assert terminal.session.screen.selected == "z", terminal.text

    pilot(Session(model), (200, 30), steps)


@pytest.mark.parametrize(
    "broken",
    [
        "inspector.panels.rows.item_row",
        "inspector.session.screen.screen.lanes_panel",
        "inspector.session.screen.screen.page_panel",
    ],
)
def test_a_row_or_a_panel_that_fails_says_so_and_the_rest_goes_on(monkeypatch, broken):
    monkeypatch.delenv("ONNX_INSPECTOR_DEBUG")
    monkeypatch.setattr(broken, lambda *_: 1 / 0)

    async def steps(terminal):
        await terminal.keys("2", "j")
        assert "ONNX Inspector." in terminal.text or "ZeroDivisionError" in terminal.text
        assert "2 of" in terminal.text

    pilot(Session(SAMPLE_MODEL), (200, 50), steps)


def test_blame_is_shown_when_a_restored_region_gives_nan():
    # With only the first fault mended, the root of a negative number is taken.
    text = """g (float[64] x) => (float[64] y) {
        a = Constant<value_float = %.2f>()
        b = Constant<value_float = %.2f>()
        limit = Constant<value_float = 0.5>()
        p = Mul(x, a)
        q = Mul(x, b)
        near = Sin(p)
        far = Sin(q)
        gap = Sub(near, far)
        square = Mul(gap, gap)
        total = Sub(limit, square)
        y = Sqrt(total)
    }"""

    async def steps(terminal):
        await terminal.keys("B")
        assert "worse" in terminal.text

    pilot(Session(parse_model(text % (1, 1.05)), parse_model(text % (3, 3.1))), (100, 30), steps)


def test_a_name_that_is_cut_is_whole_on_hover():
    name = "a_long_name_" * 8
    text = f"g (float[2] x) => (float[2] y) {{ [{name}] a = Neg(x) [short] y = Neg(a) }}"

    async def steps(terminal):
        await terminal.keys("2")
        rows = terminal.app.query_one("#rows")
        await terminal.pilot.hover(rows, (20, 1))
        assert name in rows.tooltip.plain
        await terminal.pilot.hover(rows, (20, 2))
        assert rows.tooltip is None

    pilot(Session(parse_model(text)), (80, 24), steps)


def test_the_mouse_folds_by_the_triangle_and_selects_and_unfolds_in_the_graph():
    async def steps(terminal):
        await terminal.click("▸ blocks ×3")
        assert "▸ blocks.2" in terminal.text
        await terminal.keys("V")
        await terminal.click("conv2")
        assert terminal.session.screen.selected == "/blocks.0/conv2/Conv"
        await terminal.click("blocks ×3", times=2)
        assert "blocks.1" in terminal.text

    pilot(Session(SAMPLE_MODEL), (80, 40), steps)
