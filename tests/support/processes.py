"""Run the command line in a folder of its own, and see what it leaves behind. Linux only."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import psutil

from tests.support.cli import COMMAND, Outcome


def wait_for(condition: Callable[[], object], seconds: float = 120):
    """The first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the wait timed out"
        time.sleep(0.002)
    return found


def _heed_signals() -> None:
    """A test run in the background, or under nohup, would pass on that these are ignored."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


class Workplace:
    """A working folder and a temporary folder that nothing else uses."""

    def __init__(self, root: Path) -> None:
        self.folder, self._temporary = root / "work", root / "temporary"
        self.folder.mkdir()
        self._temporary.mkdir()

    def start(self, *args: object, under: Sequence[str] = (), **options) -> psutil.Popen:
        """In a process group of its own, as a shell starts it. `under` is a wrapper command."""
        settings = {"TMPDIR": str(self._temporary), "PYTHONDONTWRITEBYTECODE": "1"}
        return psutil.Popen(
            [*under, *COMMAND, *map(str, args)],
            cwd=self.folder,
            env=os.environ | settings,
            stdin=subprocess.DEVNULL,
            start_new_session=True,
            preexec_fn=_heed_signals,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options,
        )

    def finish(self, process: psutil.Popen) -> Outcome:
        """Wait for the end, and insist on no traceback, stray process or temporary file."""
        printed = process.communicate(timeout=120)
        out, err = ((text or b"").decode(errors="backslashreplace") for text in printed)
        for sign in ("Traceback", "Exception ignored", "internal error", "Fatal Python error"):
            assert sign not in err, err
        wait_for(lambda: not self.processes(), seconds=20)
        assert list(self._temporary.iterdir()) == []
        assert list(self.folder.rglob(".*")) == []
        return Outcome(process.returncode, out, err)

    def run(self, *args: object, **options) -> Outcome:
        return self.finish(self.start(*args, **options))

    def processes(self) -> list[psutil.Process]:
        """Those that started here. A child keeps its folder when it loses its parent."""
        here = str(self.folder)
        found = psutil.process_iter(["cwd", "name"])
        return [each for each in found if each.info["cwd"] == here]


def children_running(module: str, parent: int | None = None) -> list[psutil.Process]:
    """`process_iter` passes over a child that ends while it is being looked at."""
    children = {child.pid for child in psutil.Process(parent).children(recursive=True)}
    found = (each for each in psutil.process_iter(["cmdline"]) if each.pid in children)
    return [each for each in found if module in " ".join(each.info["cmdline"] or ())]


def wait_until_in_charge(process: psutil.Popen) -> None:
    """Until then the interpreter is still starting, and a signal is none of our business."""

    def handles_termination() -> bool:
        status = Path(f"/proc/{process.pid}/status").read_text()
        caught = int(status.partition("SigCgt:")[2].split()[0], 16)
        return bool(caught >> (signal.SIGTERM - 1) & 1)

    wait_for(lambda: handles_termination() or process.poll() is not None)


def busy_child(process: psutil.Popen, cpu_seconds: float) -> psutil.Process:
    """A child of `process`, once it has worked for that long."""

    def busy() -> list[psutil.Process]:
        assert process.poll() is None, process.stderr.read()
        return [each for each in process.children() if each.cpu_times().user >= cpu_seconds]

    return wait_for(busy)[0]
