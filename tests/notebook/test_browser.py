"""The view in a real JupyterLab. Starting that is slow, so the scenes share one, in one test."""

from base64 import b64decode
from xml.etree import ElementTree

import nbformat
import numpy as np
import psutil
import pytest
from playwright.sync_api import expect

from tests.notebook.lab import running_lab, settle, wait_until
from tests.support import models
from tests.support.drawn import groups, words

SOFTMAX = "/encoder/layer.3/attention/self/Softmax"


def test_the_view_in_jupyterlab(tmp_path, subtests):
    with running_lab(tmp_path) as lab:
        (lab.folder / "float.onnx").symlink_to(models.minilm())
        (lab.folder / "int8.onnx").symlink_to(models.minilm_int8())
        np.savez(lab.folder / "sentence.npz", **models.sentences(models.SENTENCES[1]))
        lab.new_notebook("session.ipynb")
        lab.run("import os, inspector, ipywidgets\nfrom inspector.base.sample import *")
        for scene in (
            a_click_in_the_drawing_changes_the_panel,
            the_canvas_pans_zooms_and_folds,
            search_step_unfold_values_compare_export,
            a_comparison_can_be_read_at_any_width,
            a_long_list_scrolls,
            two_views_keep_apart_and_follow_the_theme,
            nothing_comes_from_the_network,
            views_share_a_box_and_their_pictures_follow_them_after_a_reload,
            a_saved_view_is_a_picture_and_a_restart_leaves_no_process,
        ):
            with subtests.test(scene.__name__):
                lab.clear()
                scene(lab)


def press(view, keys):
    """Types without waiting for answers, as a quick typist does."""
    view.focus()
    view.page.keyboard.type(keys)
    settle(view)


def title(view):
    return view.locator(".oi-detail .oi-title").first


def a_click_in_the_drawing_changes_the_panel(lab):
    view = lab.view("w = inspector.view(SAMPLE_MODEL); w")
    expect(title(view)).to_contain_text("digits.onnx")
    box = view.locator('[data-node="@0"]')
    box.hover()
    expect(view.locator(".oi-tip")).to_contain_text("/stem/conv/Conv")
    box.click()
    expect(title(view)).to_have_text("Conv /stem/conv/Conv")
    expect(view.locator(".oi-detail")).to_contain_text("kernel_shape")
    expect(box).to_contain_class("selected")
    assert lab.printed("print(w.selected)") == "/stem/conv/Conv"
    lab.run("w.selected = 'logits'")
    expect(title(view)).to_have_text("logits")


def the_canvas_pans_zooms_and_folds(lab):
    view = lab.view("inspector.view(SAMPLE_MODEL)")
    canvas, picture = view.locator(".oi-canvas"), view.locator(".oi-sheet svg")
    view.get_by_role("button", name="Fit").click()
    fitted, room = picture.bounding_box(), canvas.bounding_box()
    assert fitted["width"] <= room["width"] and fitted["height"] <= room["height"]

    mouse, x, y = lab.page.mouse, room["x"] + 200, room["y"] + 100
    mouse.move(x, y)
    mouse.down()
    mouse.move(x + 50, y + 30, steps=3)
    mouse.up()
    assert picture.bounding_box()["x"] == pytest.approx(fitted["x"] + 50, abs=1)
    expect(title(view)).to_contain_text("digits.onnx")
    mouse.wheel(0, -300)
    wait_until(lambda: picture.bounding_box()["width"] > 1.5 * fitted["width"])

    view.get_by_role("button", name="Fit").click()
    view.locator('.cluster[data-module="/head"] text').first.dblclick()
    folded = view.locator('.node[data-module="/head"]')
    expect(folded).to_have_count(1)
    expect(view.locator('[data-node="@19"]')).to_have_count(0)
    folded.dblclick()
    expect(view.locator('[data-node="@19"]')).to_have_count(1)


def search_step_unfold_values_compare_export(lab):
    view = lab.view("inspector.view('float.onnx')")
    rows, detail = view.locator("[data-row]"), view.locator(".oi-detail")
    rows.filter(has_text="layer ×6").get_by_text("▸").click()
    expect(rows.filter(has_text="layer.5")).to_have_count(1)
    rows.filter(has_text="layer.5").click()
    expect(view.locator(".oi-sheet .selected")).to_contain_text("layer ×6")
    press(view, "3")
    expect(rows.first).to_contain_text("word_embeddings.weight")

    press(view, "isen")
    lab.page.keyboard.press("Tab")
    expect(view.locator(".oi-prompt input")).to_have_value("sentence.npz")
    lab.page.keyboard.press("Enter")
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
    np.testing.assert_allclose(np.load(lab.folder / "attention.npy").sum(-1), 1, rtol=1e-5)

    view.get_by_role("button", name="Close").click()
    press(view, ":export\naround.svg\n")
    assert "Softmax" in "".join(ElementTree.parse(lab.folder / "around.svg").getroot().itertext())

    press(view, "=absent.onnx\n")
    expect(view.locator(".oi-foot, .oi-detail").get_by_text("absent.onnx")).to_be_visible()
    lab.page.keyboard.press("Escape")
    press(view, "=int8.onnx\n")
    expect(view.locator(".oi-name-bar")).to_contain_text("differ")
    expect(view.locator(".oi-tab.oi-current")).to_have_text("Culprits")
    rows.nth(1).click()
    expect(detail).to_contain_text("MatMulInteger")
    for width in (1280, 720, 350):
        names_stay_apart(view, width)
    resize(view, None)
    press(view, "E")
    detail.locator(".oi-marker").last.click()
    expect(view.locator(".oi-tab.oi-current")).to_have_text("Pairs")
    press(view, "vw")
    expect(detail.locator(".oi-beside .oi-title")).to_contain_text(
        ["reference", "candidate", "difference"]
    )


def resize(view, width):
    view.evaluate(
        "(v, width) => v.parentElement.style.width = width", f"{width}px" if width else ""
    )
    view.evaluate("() => new Promise(done => requestAnimationFrame(() => setTimeout(done, 50)))")


def cut_off(parts):
    return parts.evaluate_all("all => all.filter(p => p.scrollWidth > p.clientWidth).length")


def names_stay_apart(view, width):
    """The products of six layers are the next culprits, and they differ only by that number."""
    resize(view, width)
    names = view.locator("[data-row] [data-turns]")
    shown = [name for name in names.all_inner_texts()[:6] if "layer." in name]
    assert len(set(shown)) == len(shown) >= 4
    assert names.nth(1).get_attribute("title").startswith("/encoder/layer.")
    assert not cut_off(view.locator(".oi-detail, .oi-detail .oi-table"))


def a_comparison_can_be_read_at_any_width(lab):
    view = lab.view("inspector.view(SAMPLE_MODEL, SAMPLE_INT8, SAMPLE_INPUTS)")
    expect(view.locator(".oi-sheet")).to_contain_text("Candidate")
    view.locator(".oi-sheet .node[data-module]").first.dispatch_event("click")
    expect(view.locator(".oi-sheet .selected[data-module]")).to_have_count(2)
    expect(view.locator(".oi-tab.oi-current")).to_have_text("Culprits")
    for width in (1280, 720):
        resize(view, width)
        view.get_by_role("button", name="Fit").click()
        assert view.locator(".oi-canvas").bounding_box()["width"] > width / 2

    resize(view, 350)
    expect(view.locator(".oi-canvas")).to_be_hidden()
    view.get_by_role("button", name="Graph").click()
    assert view.locator(".oi-canvas").bounding_box()["width"] > 340
    view.get_by_role("button", name="More…").click()
    expect(view.locator(".oi-menu")).to_contain_text("Export")
    lab.page.keyboard.press("Escape")

    press(view, "/logits\nv")
    resize(view, 351)
    table = view.locator(".oi-table").first
    edge = table.evaluate("table => table.getBoundingClientRect().right")
    numbers = [
        cell.bounding_box() for cell in table.locator("tr").nth(1).locator("td:visible").all()
    ]
    assert cut_off(table) and all(box["x"] + box["width"] <= edge + 1 for box in numbers)


def views_share_a_box_and_their_pictures_follow_them_after_a_reload(lab):
    cell = lab.run("ipywidgets.HBox([inspector.view(SAMPLE_MODEL) for _ in range(2)])")
    views, stills = cell.locator(".oi-view"), cell.locator(".oi-still")
    expect(stills).to_have_count(2)
    widths = [view.bounding_box()["width"] for view in views.all()]
    assert widths[0] == pytest.approx(widths[1], abs=2) and widths[0] > 500

    lab.reload(views.last)
    press(views.last, "/Gemm\n")
    expect(stills.last).to_contain_text("transB")
    expect(stills.first).not_to_contain_text("transB")
    expect(stills.last).to_be_hidden()
    picture = b64decode(stills.last.locator("img").first.get_attribute("src").partition(",")[2])
    assert ["Gemm" in words(box) for box in groups(picture.decode(), "selected")] == [True]

    views.last.get_by_role("button", name="Rename node").click()
    expect(views.last.locator(".oi-prompt input")).to_have_value("/head/fc/Gemm=")
    lab.page.keyboard.type("last\n")
    expect(title(views.last)).to_contain_text("Gemm last")
    views.last.press("Control+z")
    views.last.get_by_role("button", name="Redo").click()
    expect(views.last.locator(".oi-name-bar")).to_contain_text("edited")


def a_long_list_scrolls(lab):
    view = lab.view(f"inspector.view({str(models.chain_model_path(3000))!r})")
    press(view, "2")
    view.locator(".oi-scroller").evaluate("list => list.scrollTop = list.scrollHeight / 2")
    row = view.locator('[data-row="1505"]')
    expect(row).to_be_in_viewport()
    row.click()
    expect(view.locator(".oi-detail")).to_contain_text("@1505")
    press(view, "G")
    expect(view.locator('.oi-current[data-row="2999"]')).to_be_in_viewport()
    assert view.locator("[data-row]").count() <= 120


def two_views_keep_apart_and_follow_the_theme(lab):
    first, second = (lab.view("inspector.view(SAMPLE_MODEL)") for _ in range(2))
    # In Jupyter itself, these keys would delete the cell.
    press(second, "/Gemm\ndd")
    expect(second.locator(".oi-detail")).to_contain_text("Gemm")
    expect(title(first)).to_contain_text("digits.onnx")
    expect(first).to_have_css("background-color", "rgb(255, 255, 255)")
    lab.theme("Dark")
    expect(first).to_have_css("background-color", "rgb(17, 17, 17)")


def nothing_comes_from_the_network(lab):
    local = ("http://127.0.0.1:", "blob:http://127.0.0.1:", "data:")
    assert [url for url in lab.requests if not url.startswith(local)] == []
    assert lab.errors == []


def a_saved_view_is_a_picture_and_a_restart_leaves_no_process(lab):
    view = lab.view("inspector.view(SAMPLE_MODEL)")
    still = lab.page.locator(".jp-Notebook:visible .oi-still")
    press(view, "/Gemm\n")
    expect(still).to_contain_text("transB")
    expect(still).to_be_hidden()
    lab.notebook("await panel.context.save()")
    # A copy that Jupyter has not signed, as if it came from someone else.
    notebook = nbformat.read(lab.folder / "session.ipynb", 4)
    notebook.metadata["title"] = "Received"
    nbformat.write(notebook, lab.folder / "received.ipynb")

    code = "w = inspector.view('float.onnx', 'int8.onnx', blame=True); print(os.getpid())"
    kernel = psutil.Process(int(lab.printed(code)))
    wait_until(kernel.children)
    processes = [kernel, *kernel.children(recursive=True)]
    lab.notebook("await panel.sessionContext.restartKernel()")
    wait_until(lambda: not any(map(is_working, processes)))

    lab.open("received.ipynb", kernel=False)
    expect(still).to_contain_text("transB")
    expect(still.locator("img")).to_be_visible()
    assert still.locator("img").evaluate("image => image.naturalWidth") > 100


def is_working(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
