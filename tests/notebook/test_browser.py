"""What the view has to do with Jupyter. tests/server has all that it does in any browser.

Starting JupyterLab is slow, so the scenes share one, in one test.
"""

from base64 import b64decode

import nbformat
import psutil
import pytest
from playwright.sync_api import expect

from tests.notebook.lab import running_lab
from tests.support import models
from tests.support.browsers import assert_kept_to_itself, press, settle, title
from tests.support.drawn import groups, words
from tests.support.processes import wait_for


def test_the_view_in_jupyterlab(tmp_path, subtests):
    with running_lab(tmp_path) as lab:
        (lab.folder / "float.onnx").symlink_to(models.minilm())
        (lab.folder / "int8.onnx").symlink_to(models.minilm_int8())
        lab.new_notebook("session.ipynb")
        lab.run("import os, inspector, ipywidgets\nfrom inspector.base.sample import *")
        for scene in (
            views_share_a_box_and_their_pictures_follow_them_after_a_reload,
            the_selection_is_shared_with_python_and_the_theme_is_followed,
            no_key_of_the_view_reaches_the_notebook,
            a_saved_view_is_a_picture_and_a_restart_leaves_no_process,
        ):
            with subtests.test(scene.__name__):
                lab.clear()
                scene(lab)
        # anywidget runs our code from blobs. JupyterLab answers for its own, through a restart too.
        assert_kept_to_itself(lab.page, scripts="blob:")


def the_selection_is_shared_with_python_and_the_theme_is_followed(lab):
    view = lab.view("w = inspector.view(SAMPLE_MODEL); w")
    view.locator('[data-node="@0"]').click()
    expect(title(view)).to_have_text("Conv /stem/conv/Conv")
    assert lab.printed("print(w.selected)") == "/stem/conv/Conv"
    lab.run("w.selected = 'logits'")
    expect(title(view)).to_have_text("logits")

    view.evaluate("view => view.style.width = '620px'")
    expect(view).to_have_css("background-color", "rgb(255, 255, 255)")
    lab.theme("Dark")
    expect(view).to_have_css("background-color", "rgb(17, 17, 17)")
    expect(view.get_by_role("button", name="More…")).to_be_visible()


def no_key_of_the_view_reaches_the_notebook(lab):
    code, keyboard = "inspector.view(SAMPLE_MODEL)", lab.page.keyboard
    view = lab.view(code)
    # Typed text is what an undo would take back.
    lab.page.locator(".jp-Cell .cm-content").last.click()
    keyboard.press("End")
    keyboard.type(" # typed")
    # In Jupyter itself, these keys would delete the cell.
    press(view, "/Gemm\ndd")
    for opening in ("", "/", ":"):
        press(view, opening)
        for key in ("Control+z", "Control+z", "Control+Z", "Meta+z", "Escape"):
            keyboard.press(key)
        settle(view)
        sources = lab.notebook("return panel.model.sharedModel.cells.map(cell => cell.source)")
        assert sources[-1] == f"{code} # typed", opening


def views_share_a_box_and_their_pictures_follow_them_after_a_reload(lab):
    cell = lab.run("ipywidgets.HBox([inspector.view(SAMPLE_MODEL) for _ in range(2)])")
    views, stills = cell.locator(".oi-view"), cell.locator(".oi-still")
    expect(stills).to_have_count(2)
    widths = [view.bounding_box()["width"] for view in views.all()]
    assert widths[0] == pytest.approx(widths[1], abs=2) and widths[0] > 500

    lab.reload()
    press(views.last, "/Gemm\n")
    expect(stills.last).to_contain_text("transB")
    expect(stills.first).not_to_contain_text("transB")
    expect(stills.last).to_be_hidden()
    picture = b64decode(stills.last.locator("img").first.get_attribute("src").partition(",")[2])
    assert ["Gemm" in words(box) for box in groups(picture.decode(), "selected")] == [True]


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
    wait_for(kernel.children)
    processes = [kernel, *kernel.children(recursive=True)]
    lab.notebook("await panel.sessionContext.restartKernel()")
    wait_for(lambda: not any(map(is_working, processes)))

    lab.open("received.ipynb", kernel=False)
    expect(still).to_contain_text("transB")
    expect(still.locator("img")).to_be_visible()
    assert still.locator("img").evaluate("image => image.naturalWidth") > 100


def is_working(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
