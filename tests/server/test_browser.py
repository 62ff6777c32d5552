"""The view in Chromium, as `onnx-inspector view` serves it. A notebook shows the same one."""

import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from playwright.sync_api import expect

from inspector.base.sample import SAMPLE_INPUTS, SAMPLE_INT8, SAMPLE_MODEL
from tests.support import models, zoo
from tests.support.browsers import assert_kept_to_itself, chromium, new_page, press, settle, title
from tests.support.processes import wait_for

SOFTMAX = "/encoder/layer.3/attention/self/Softmax"
# What can be read of each row of the list, and the whole of it.
ROWS = """rows => rows.slice(0, 100).map(row => {
    const cells = [...row.children].filter(cell => cell.offsetWidth);
    const name = row.querySelector("[data-turns]");
    const isCut = name.scrollWidth > name.clientWidth;
    return [cells.map(c => c === name && isCut ? "" : c.textContent).join(" "), name.title];
})"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    page = new_page(browser)
    yield page
    assert_kept_to_itself(page)
    page.close()


@pytest.fixture
def opened(serve, page):
    def open_view(*arguments):
        page.goto(serve(*arguments).address)
        return shown(page)

    return open_view


def shown(page):
    view = page.locator(".oi-view")
    expect(view.locator(".oi-sheet svg")).to_be_attached()
    settle(view)
    return view


def resize(view, width):
    view.page.set_viewport_size({"width": width, "height": 900})
    view.evaluate(
        "async () => { for (const _ of [1, 2, 3]) await new Promise(requestAnimationFrame) }"
    )


def button(view, name):
    return view.get_by_role("button", name=name, exact=True)


def cut_off(parts):
    return parts.evaluate_all("all => all.filter(p => p.scrollWidth > p.clientWidth).length")


def test_a_click_in_the_drawing_changes_the_panel(opened):
    view = opened(SAMPLE_MODEL)
    expect(title(view)).to_contain_text("digits.onnx")
    box = view.locator('[data-node="@0"]')
    box.hover()
    expect(view.locator(".oi-tip")).to_contain_text("/stem/conv/Conv")
    box.click()
    expect(title(view)).to_have_text("Conv /stem/conv/Conv")
    expect(view.locator(".oi-detail")).to_contain_text("kernel_shape")
    expect(box).to_contain_class("selected")


def test_the_canvas_pans_zooms_and_folds(opened):
    view = opened(SAMPLE_MODEL)
    canvas, picture = view.locator(".oi-canvas"), view.locator(".oi-sheet svg")
    view.get_by_role("button", name="Fit").click()
    fitted, room = picture.bounding_box(), canvas.bounding_box()
    assert fitted["width"] <= room["width"] and fitted["height"] <= room["height"]

    mouse, x, y = view.page.mouse, room["x"] + 200, room["y"] + 100
    mouse.move(x, y)
    mouse.down()
    mouse.move(x + 50, y + 30, steps=3)
    mouse.up()
    assert picture.bounding_box()["x"] == pytest.approx(fitted["x"] + 50, abs=1)
    expect(title(view)).to_contain_text("digits.onnx")
    mouse.wheel(0, -300)
    wait_for(lambda: picture.bounding_box()["width"] > 1.5 * fitted["width"])

    view.get_by_role("button", name="Fit").click()
    view.locator('.cluster[data-module="/head"] text').first.dblclick()
    folded = view.locator('.node[data-module="/head"]')
    expect(folded).to_have_count(1)
    expect(view.locator('[data-node="@19"]')).to_have_count(0)
    folded.dblclick()
    expect(view.locator('[data-node="@19"]')).to_have_count(1)


def test_search_step_unfold_values_compare_export(opened):
    Path("int8.onnx").symlink_to(models.minilm_int8())
    np.savez("sentence.npz", **models.sentences(models.SENTENCES[1]))
    view = opened(models.minilm())
    rows, detail = view.locator("[data-row]"), view.locator(".oi-detail")
    rows.filter(has_text="layer ×6").get_by_text("▸").click()
    expect(rows.filter(has_text="layer.5")).to_have_count(1)
    rows.filter(has_text="layer.5").click()
    expect(view.locator(".oi-sheet .selected")).to_contain_text("layer ×6")
    press(view, "3")
    expect(rows.first).to_contain_text("word_embeddings.weight")

    press(view, "isen")
    view.page.keyboard.press("Tab")
    expect(view.locator(".oi-prompt input")).to_have_value("sentence.npz")
    view.page.keyboard.press("Enter")
    press(view, "/layer.3 softmax\n")
    expect(title(view)).to_contain_text(SOFTMAX)
    press(view, "p")
    expect(title(view)).to_contain_text("/encoder/layer.3/attention/self/Add")
    press(view, "b")
    expect(title(view)).to_contain_text(SOFTMAX)

    press(view, "v")
    detail.get_by_text("next ›").click()
    expect(detail).to_contain_text("Slice [0, 1, :, :]")
    expect(detail.locator(".oi-heat")).to_be_visible()
    press(view, "eattention.npy\n")
    np.testing.assert_allclose(np.load("attention.npy").sum(-1), 1, rtol=1e-5)

    view.get_by_role("button", name="Close").click()
    press(view, ":export\naround.svg\n")
    assert "Softmax" in "".join(ElementTree.parse("around.svg").getroot().itertext())

    press(view, "=absent.onnx\n")
    expect(view.locator(".oi-foot, .oi-detail").get_by_text("absent.onnx")).to_be_visible()
    view.page.keyboard.press("Escape")
    press(view, "=int8.onnx\n")
    expect(view.locator(".oi-name-bar")).to_contain_text("differ")
    expect(view.locator(".oi-tab.oi-current")).to_have_text("Culprits")
    rows.nth(1).click()
    expect(detail).to_contain_text("MatMulInteger")
    for width in (350, 720, 1280):
        assert_rows_differ(view, width)
        assert not cut_off(view.locator(".oi-detail, .oi-detail .oi-table"))
    press(view, "E")
    detail.locator(".oi-marker").last.click()
    expect(view.locator(".oi-tab.oi-current")).to_have_text("Pairs")
    press(view, "vw")
    expect(detail.locator(".oi-beside .oi-title")).to_contain_text(
        ["reference", "candidate", "difference"]
    )


def test_a_comparison_can_be_read_at_any_width(opened):
    view = opened(SAMPLE_MODEL, SAMPLE_INT8, "--inputs", SAMPLE_INPUTS)
    expect(view.locator(".oi-sheet")).to_contain_text("Candidate")
    view.locator(".oi-sheet .node[data-module]").first.dispatch_event("click")
    expect(view.locator(".oi-sheet .selected[data-module]")).to_have_count(2)
    expect(view.locator(".oi-tab.oi-current")).to_have_text("Culprits")
    for width in (1280, 720):
        resize(view, width)
        view.get_by_role("button", name="Fit").click()
        assert view.locator(".oi-canvas").bounding_box()["width"] > width / 2
        expect(button(view, "More…")).to_be_visible(visible=width == 720)

    resize(view, 350)
    expect(view.locator(".oi-canvas")).to_be_hidden()
    view.get_by_role("button", name="Graph").click()
    assert view.locator(".oi-canvas").bounding_box()["width"] > 340
    view.page.emulate_media(color_scheme="dark")
    expect(view).to_have_css("background-color", "rgb(21, 23, 28)")
    view.get_by_role("button", name="More…").click()
    expect(view.locator(".oi-menu")).to_contain_text("Export")
    view.page.keyboard.press("Escape")

    press(view, "/logits\nv")
    resize(view, 351)
    table = view.locator(".oi-table").first
    edge = table.evaluate("table => table.getBoundingClientRect().right")
    numbers = [
        cell.bounding_box() for cell in table.locator("tr").nth(1).locator("td:visible").all()
    ]
    assert cut_off(table) and all(box["x"] + box["width"] <= edge + 1 for box in numbers)


def test_a_long_list_scrolls(opened):
    view = opened(models.chain_model_path(3000))
    press(view, "2")
    view.locator(".oi-scroller").evaluate("list => list.scrollTop = list.scrollHeight / 2")
    row = view.locator('[data-row="1505"]')
    expect(row).to_be_in_viewport()
    row.click()
    expect(view.locator(".oi-detail")).to_contain_text("@1505")
    press(view, "G")
    expect(view.locator('.oi-current[data-row="2999"]')).to_be_in_viewport()
    assert view.locator("[data-row]").count() <= 120


def assert_rows_differ(view, width):
    resize(view, width)
    rows = view.locator("[data-row]").evaluate_all(ROWS)
    assert len(rows) > 10
    first = {}
    assert [(a, b) for text, b in rows if (a := first.setdefault(text, b)) != b] == [], width


@pytest.mark.parametrize(
    ("model", "op"),
    [(models.kokoro, "MatMul"), (lambda: zoo.model("resnet50"), "Conv"), (models.minilm, "MatMul")],
    ids=["Kokoro", "ResNet-50", "MiniLM"],
)
def test_no_two_rows_read_alike(opened, model, op):
    view = opened(model())
    # Names have the least room just past each width at which a pane or a column comes in.
    widths = (350, 601, 800, 1041, 1280, 1404, 1536, 1900)
    for keys in (f"/op:{op}\n", "2", "3", f"/op:{op}\nG\n"):
        press(view, keys)
        for width in widths:
            assert_rows_differ(view, width)


def test_the_panes_can_be_dragged_and_a_reload_keeps_everything(opened, page):
    view = opened(SAMPLE_MODEL)
    assert view.bounding_box() == {"x": 0, "y": 0, "width": 1440, "height": 900}
    view.locator('[data-grip="list-width"]').hover()
    page.mouse.down()
    page.mouse.move(600, 400)
    page.mouse.up()
    press(view, "/Gemm\n")
    button(view, "Rename node").click()
    expect(view.locator(".oi-prompt input")).to_have_value("/head/fc/Gemm=")
    page.keyboard.type("last\n")
    expect(title(view)).to_contain_text("Gemm last")

    page.reload()
    expect(title(shown(page))).to_contain_text("Gemm last")
    expect(view.locator(".oi-list-title")).to_contain_text("Search: Gemm")
    assert view.locator(".oi-list").bounding_box()["width"] == pytest.approx(600, abs=2)
    page.keyboard.press("Control+z")
    expect(title(view)).to_contain_text("/head/fc/Gemm")


def test_a_double_click_makes_one_edit_and_undo_stays_under_the_pointer(opened, page):
    view = opened(SAMPLE_MODEL)
    heading = view.locator(".oi-name-bar")
    press(view, "/op:Relu\n")

    def click_twice(name):
        """The first click is answered before the second comes."""
        button(view, name).hover()
        for count in (1, 2):
            page.mouse.down(click_count=count)
            page.mouse.up(click_count=count)
            settle(view)

    click_twice("Bypass")
    expect(heading).to_contain_text("(edited)  19 nodes")
    click_twice("Undo")
    expect(view.locator(".oi-status")).to_have_text("There is no edit to undo.")
    button(view, "Redo").click()
    expect(heading).to_contain_text("(edited)  19 nodes")


def test_with_no_model_it_offers_files_and_the_demo(serve, page):
    Path("models").mkdir()
    shutil.copy(SAMPLE_MODEL, "models/<b>mine.onnx")
    Path("models/broken.onnx").write_text("not a model")
    page.goto(serve().address)
    button(page, "models/").click()
    button(page, "broken.onnx").click()
    expect(page.locator(".oi-chooser .oi-error")).to_contain_text("broken.onnx")
    button(page, "<b>mine.onnx").click()
    view = shown(page)
    expect(page).to_have_title("<b>mine.onnx – ONNX Inspector")

    press(view, "/op:Relu\n:bypass\n")
    button(view, "Open file…").click()
    questions = []
    page.once("dialog", lambda dialog: (questions.append(dialog.message), dialog.dismiss()))
    with page.expect_event("dialog"):
        button(page, "Open the demo").click()
    assert "not saved" in questions[0]
    expect(view.locator(".oi-name-bar")).to_contain_text("(edited)")
    page.once("dialog", lambda dialog: dialog.accept())
    button(page, "Open the demo").click()
    expect(view.locator(".oi-name-bar")).to_contain_text("digits.int8.onnx  differ")


def test_a_page_without_the_token_shows_nothing_of_the_model(serve, page):
    assert page.goto(serve(SAMPLE_MODEL).address.partition("?")[0]).status == 403
    assert "token" in page.content() and "digits" not in page.content()
