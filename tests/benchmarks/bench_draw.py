"""`draw` beside `summary`, and `draw` and `view` beside Netron in Chromium."""

import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import netron
from playwright.sync_api import Browser, sync_playwright

from tests.benchmarks.harness import Result, inspector, measure
from tests.support import models
from tests.support.browsers import chromium, new_page, viewing
from tests.support.drawn import groups

# Netron's page calls a location service and sends usage figures. Neither gets out.
_LOOPBACK_ONLY = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
_ELSEWHERE = re.compile(r"^https?://(?!127\.0\.0\.1:)")
_PATIENCE_SECONDS = 180


def benchmark() -> Iterator[Result]:
    paths = {"MiniLM": models.minilm(), "Kokoro": models.kokoro(), "Piper": models.piper()}
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        picture = Path(folder, "overview.svg")
        for name, path in paths.items():
            ours, floor = measure(
                inspector("draw", path, "-o", picture), inspector("summary", path)
            )
            seconds[name], work = ours.seconds, f"draw of {name}'s overview"
            yield Result(work, ours.seconds, "s", floor.seconds, "summary", at_most=6)
            boxes = len(groups(picture.read_text(encoding="utf-8"), "node"))
            yield Result(f"{work}, boxes", boxes, "count", at_most=150)
        # Netron does not serve a link, which is what the download cache holds.
        peer = _netron_seconds(shutil.copyfile(paths["Piper"], Path(folder, "piper.onnx")))
    work = "draw of Piper's overview"
    yield Result(work, seconds["Piper"], "s", peer, "Netron in Chromium", at_most=1)
    shown = _view_seconds(paths["Piper"])
    yield Result("view of Piper in Chromium", shown, "s", peer, "Netron in Chromium", at_most=0.2)


def _view_seconds(path: Path) -> float:
    """From the start of the command to the graph. Only the browser is running already."""
    with chromium() as browser:
        page, start = new_page(browser), time.perf_counter()
        with viewing(path) as address:
            page.goto(address)
            page.locator(".oi-sheet .node").first.wait_for(state="attached")
            return time.perf_counter() - start


def _netron_seconds(path: Path) -> float:
    """From the click on its cookie notice to the graph. All that comes before is not counted."""
    host, port = netron.start(str(path), ("127.0.0.1", 0), browse=False)
    try:
        with sync_playwright() as playwright:
            chromium = shutil.which("chromium") or shutil.which("chromium-browser")
            browser = playwright.chromium.launch(executable_path=chromium, args=_LOOPBACK_ONLY)
            return _time_page(browser, f"http://{host}:{port}")
    finally:
        netron.stop((host, port))


def _time_page(browser: Browser, address: str) -> float:
    with browser.new_context() as context:
        context.route(_ELSEWHERE, lambda route: route.abort())
        page = context.new_page()
        page.set_default_timeout(_PATIENCE_SECONDS * 1000)
        page.goto(address)
        question = page.locator("#message-button", has_text=re.compile("Accept|Update"))
        if question.inner_text() == "Update":
            raise RuntimeError("Netron refuses to run once it is 180 days old. Upgrade it.")
        question.click()
        start = time.perf_counter()
        page.locator("body.default .graph-node").first.wait_for(state="attached")
        return time.perf_counter() - start
