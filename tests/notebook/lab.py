"""A real JupyterLab on loopback, and Chromium to drive it."""

import json
import os
import secrets
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import nbformat
from playwright.sync_api import expect

from tests.support.browsers import chromium, new_page, settle
from tests.support.processes import wait_for

# Nothing may ask the network for news, updates or extensions.
_LAB_FLAGS = [
    "--no-browser",
    "--allow-root",
    "--expose-app-in-browser",
    "--ip=127.0.0.1",
    "--port=0",
    "--LabApp.news_url=",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
    "--ServerApp.jpserver_extensions=jupyter_lsp=False",
    "--ServerApp.jpserver_extensions=jupyterlab=True",
]
_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "notebook-extension/tracker": {"windowingMode": "none"},
}
# After a reload, an output looks for its widget for 2 s, and does not look again after its last
# sleep. If the widgets come back during that sleep, as they can on a busy machine, JupyterLab
# says "model not found" for good. So that one clock stands still.
_NO_DEADLINE_FOR_WIDGETS = """
    const now = Date.now;
    Date.now = () => (new Error().stack.includes("get_model") ? 0 : now());
"""


@contextmanager
def running_lab(folder: Path, width=1440, height=900, scale=1):
    """Jupyter keeps all of its state under `folder`."""
    with _server(folder) as address, chromium() as browser:
        yield Lab(new_page(browser, width, height, scale), folder / "work", address)


@contextmanager
def _server(folder):
    for name, values in _SETTINGS.items():
        path = folder / f"config/lab/user-settings/@jupyterlab/{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    (folder / "work").mkdir()
    token = secrets.token_hex(16)
    homes = {
        f"JUPYTER_{kind}_DIR": str(folder / kind.lower()) for kind in ("CONFIG", "DATA", "RUNTIME")
    }
    with (folder / "server.log").open("w") as log:
        server = subprocess.Popen(
            [sys.executable, "-m", "jupyterlab", *_LAB_FLAGS],
            cwd=folder / "work",
            env={**os.environ, **homes, "JUPYTER_TOKEN": token, "IPYTHONDIR": str(folder / "ipy")},
            stdout=log,
            stderr=log,
        )
    try:
        yield f"http://127.0.0.1:{_port(server, folder)}/lab?token={token}"
    finally:
        server.terminate()
        server.wait()


def _port(server, folder):
    announcement = folder / f"runtime/jpserver-{server.pid}.json"
    wait_for(lambda: server.poll() is not None or announcement.exists())
    assert server.poll() is None, (folder / "server.log").read_text()
    wait_for(lambda: announcement.read_text().endswith("}"))
    return json.loads(announcement.read_text())["port"]


class Lab:
    def __init__(self, page, folder, address):
        self.page, self.folder = page, folder
        page.goto(address)
        self._start()

    def _start(self):
        self.page.wait_for_function("window.jupyterapp")
        script = "async () => { await jupyterapp.restored; jupyterapp.shell.collapseLeft() }"
        self.page.evaluate(script)

    def reload(self):
        """The kernel goes on, and the open notebook comes back as it was saved."""
        name = self.notebook("await panel.context.save(); return panel.context.path")
        self.page.add_init_script(_NO_DEADLINE_FOR_WIDGETS)
        self.page.reload()
        self._start()
        self.open(name)

    def command(self, name, **arguments):
        script = "async ([name, args]) => { await jupyterapp.commands.execute(name, args) }"
        self.page.evaluate(script, [name, arguments])

    def notebook(self, script):
        """Evaluates JavaScript in which `panel` is the open notebook."""
        return self.page.evaluate(
            f"async () => {{ const panel = jupyterapp.shell.currentWidget; {script} }}"
        )

    def open(self, name, kernel=True):
        preference = {} if kernel else {"shouldStart": False, "canStart": False}
        self.command("docmanager:open", path=name, kernelPreference=preference)
        self.notebook("await panel.context.ready")
        if kernel:
            self.notebook("await panel.sessionContext.ready")

    def new_notebook(self, name):
        kernel = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(
            nbformat.v4.new_notebook(metadata={"kernelspec": kernel}), self.folder / name
        )
        self.open(name)

    def run(self, code):
        """Runs `code` in a new last cell, and gives that cell."""
        index = self.notebook(f"""
            const cells = panel.model.sharedModel, index = cells.cells.length;
            cells.insertCell(index, {{ cell_type: "code", source: {json.dumps(code)} }});
            panel.content.activeCellIndex = index;
            return index;""")
        self.command("notebook:run-cell")
        cell = self.page.locator(".jp-Notebook:visible .jp-Cell").nth(index)
        failures = cell.locator("[data-mime-type='application/vnd.jupyter.stderr']")
        assert not failures.count(), failures.all_inner_texts()
        return cell

    def printed(self, code):
        return self.run(code).locator(".jp-OutputArea-output").inner_text().strip()

    def view(self, code):
        view = self.run(code).locator(".oi-view")
        view.scroll_into_view_if_needed()
        settle(view)
        return view

    def clear(self):
        self.notebook(
            "const cells = panel.model.sharedModel; cells.deleteCellRange(0, cells.cells.length)"
        )

    def theme(self, name):
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        expect(self.page.locator("body")).to_have_attribute(
            "data-jp-theme-name", f"JupyterLab {name}"
        )
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)
