"""Makes the pictures of the terminal UI: the demo, ResNet-18's graph and a node of MiniLM."""

import re
import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

from inspector.base.sample import SAMPLE_INPUTS, SAMPLE_INT8, SAMPLE_MODEL
from inspector.cli.commands.demo import MAX_ERROR, WELCOME
from inspector.diff.options import CompareOptions
from inspector.session.session import Session
from tests.support import models
from tests.support.terminals import Piloted, pilot

IMAGES = Path(__file__).parents[2] / "docs" / "images"


def main() -> None:
    files = {path.name: path for path in (SAMPLE_MODEL, SAMPLE_INT8, SAMPLE_INPUTS)}
    files |= {"minilm.onnx": models.minilm(), "resnet18.onnx": models.resnet18()}
    with TemporaryDirectory() as folder, chdir(folder):
        for name, source in files.items():
            Path(name).symlink_to(source)
        demo = Session(
            SAMPLE_MODEL.name,
            SAMPLE_INT8.name,
            CompareOptions.of(SAMPLE_INPUTS.name, max_error=MAX_ERROR),
            welcome=WELCOME,
        )
        screens = {
            "terminal.png": pilot(Session("minilm.onnx"), (132, 40), _browse),
            "terminal-graph.png": pilot(Session("resnet18.onnx"), (80, 24), _follow),
            "demo.png": pilot(demo, (132, 33), _look),
        }
    IMAGES.mkdir(exist_ok=True)
    with sync_playwright() as playwright:
        chromium = shutil.which("chromium") or shutil.which("chromium-browser")
        page = playwright.chromium.launch(executable_path=chromium).new_page(
            viewport={"width": 1640, "height": 1000}
        )
        for name, svg in screens.items():
            page.set_content(_with_installed_font(svg))
            page.locator("svg").screenshot(path=IMAGES / name, omit_background=True)


async def _browse(terminal: Piloted) -> str:
    await terminal.answer("/", "layer.0/attention/output/dense/MatMul")
    await terminal.keys("enter")
    return terminal.app.export_screenshot()


async def _follow(terminal: Piloted) -> str:
    for key in ("V", *["down"] * 4, "left"):
        await terminal.keys(key)
    return terminal.app.export_screenshot()


async def _look(terminal: Piloted) -> str:
    await terminal.keys()
    return terminal.app.export_screenshot()


def _with_installed_font(svg: str) -> str:
    """Rich's template would fetch one from the network."""
    return re.sub(r"@font-face \{.*?\}", "", svg, flags=re.S).replace(
        "Fira Code", "DejaVu Sans Mono"
    )


if __name__ == "__main__":
    main()
