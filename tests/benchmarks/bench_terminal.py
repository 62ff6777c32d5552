"""The terminal UI: its first screen, and a step in a small graph and in a huge one."""

import asyncio
import fcntl
import os
import pty
import statistics
import struct
import subprocess
import sys
import tempfile
import termios
import time

from inspector.session.session import Session
from inspector.tui.app import InspectorApp
from tests.benchmarks.harness import Result, inspector, time_calls
from tests.support import models

_FLOOR = "import onnx, textual.app"
_STEPS = 60


def benchmark():
    piper = models.piper()
    first, filled, floor = time_calls(
        lambda: _open_until(piper, b"Operators", b"help"),
        lambda: _open_until(piper, b"hidden"),
        lambda: subprocess.run([sys.executable, "-c", _FLOOR], check=True),
    )
    yield Result("first screen of Piper", first, peer=floor, peer_name=_FLOOR, at_most=2)
    yield Result("the same with its module tree filled in", filled, peer=floor, peer_name=_FLOOR)

    with tempfile.TemporaryDirectory() as folder:
        draw = [str(arg) for arg in inspector("draw", piper, "-o", f"{folder}/a.svg").argv]
        graph, drawn = time_calls(
            lambda: _open_until(piper, "▼".encode(), keys=b"V"),
            lambda: subprocess.run(draw, check=True, capture_output=True),
        )
    work = "starting on Piper and opening its graph"
    yield Result(work, graph, peer=drawn, peer_name="draw", at_most=1.5)

    huge, small = (asyncio.run(_step_seconds(count)) for count in (100_000, 100))
    for tab in huge:
        work = f"one step through 100,000 nodes, in {tab}"
        yield Result(work, huge[tab], peer=small[tab], peer_name="100 nodes", at_most=2)


def _open_until(path, *signs: bytes, keys: bytes = b"") -> None:
    """`keys` are typed as soon as there is a screen."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
    argv = [str(arg) for arg in inspector(path).argv]
    with subprocess.Popen(argv, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        shown = b""
        while not all(sign in shown for sign in signs):
            shown += os.read(ours, 1 << 16)
            if keys and b"help" in shown:
                os.write(ours, keys)
                keys = b""
        process.kill()
    os.close(ours)


async def _step_seconds(count: int) -> dict[str, float]:
    """From the key to the drawn screen. It is CPU time, because the pilot sleeps between keys."""
    session = Session(models.chain_model_path(count))
    seconds = {}
    async with InspectorApp(session).run_test(size=(120, 40)) as pilot:
        session.wait()
        for tab, key in (("nodes", "c"), ("modules", "c"), ("graph", "down")):
            session.send(tab)
            session.send("select", f"@{(count - _STEPS) // 2}")
            for _ in range(2):
                await pilot.pause()
                await asyncio.to_thread(session.wait)
            times = []
            for _ in range(_STEPS if key == "c" else _STEPS // 3):
                start = time.process_time()
                await pilot.press(key)
                await pilot.pause()
                times.append(time.process_time() - start)
            place = "the graph" if tab == "graph" else f"the list of {tab}"
            seconds[place] = statistics.median(times)
    session.close()
    return seconds
