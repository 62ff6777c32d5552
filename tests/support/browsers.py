"""Chromium, and what it takes to drive the view in it."""

import shutil
import subprocess
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.cli import COMMAND

_CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
_PATIENCE_MS = 120_000


@contextmanager
def chromium():
    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright:
        path = shutil.which("chromium") or shutil.which("chromium-browser")
        with playwright.chromium.launch(executable_path=path, args=_CHROMIUM_FLAGS) as browser:
            yield browser


@contextmanager
def viewing(*arguments):
    """The address at which a process of its own serves the view."""
    command = [*COMMAND, "view", "--no-browser", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            yield process.stdout.readline().decode().strip()
        finally:
            process.terminate()


def new_page(browser, width=1440, height=900, scale=1):
    """Its `errors` and `requests_made` list all that it has had."""
    page = browser.new_page(viewport={"width": width, "height": height}, device_scale_factor=scale)
    page.set_default_timeout(_PATIENCE_MS)
    page.errors, page.requests_made = [], []
    page.on("pageerror", lambda error: page.errors.append(error.stack or str(error)))
    page.on("request", lambda request: page.requests_made.append(request.url))
    return page


def assert_kept_to_itself(page, scripts=""):
    """It asked no other host, and none of the `scripts`, as their addresses start, has failed."""
    local = ("http://127.0.0.1:", "blob:http://127.0.0.1:", "data:")
    assert [url for url in page.requests_made if not url.startswith(local)] == []
    errors = [error for error in page.errors if scripts in error]
    assert not errors, errors


def settle(view):
    """Waits until Python has answered, and its background work is done."""
    expect(view).not_to_have_attribute("aria-busy", "true")
    expect(view.locator(".oi-activity")).to_be_empty()


def press(view, keys):
    """Types without waiting for answers, as a quick typist does."""
    view.focus()
    view.page.keyboard.type(keys)
    settle(view)


def title(view):
    return view.locator(".oi-detail .oi-title").first
