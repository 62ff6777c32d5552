"""Runs Graphviz in a child process, because it holds the GIL and cannot be interrupted."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from inspector.base.errors import InspectorError
from inspector.base.progress import SILENT, Progress
from inspector.base.terms import option

_SECONDS_BETWEEN_CHECKS = 0.05
_WORKER = Path(__file__).with_name("layout_worker.py")


def lay_out(dot: str, kind: str, time_limit: float, progress: Progress = SILENT) -> bytes:
    progress.report("Laying out the drawing")
    deadline = time.monotonic() + time_limit
    # -P keeps the modules of this folder from hiding any of the same name.
    command = [sys.executable, "-P", str(_WORKER), kind, str(time_limit + 1)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe) as child:
        try:
            picture, complaint = _answer(child, dot.encode(), deadline, progress)
        except TimeoutError:
            raise InspectorError(
                f"the layout took over {time_limit:g} s. Draw less ({option('max_boxes')}, "
                f"{option('scope')}, "
                f"{option('around')}), raise {option('timeout')}, or write a .dot file."
            ) from None
    if child.returncode != 0:
        cause = complaint.decode(errors="replace").strip().rpartition("\n")[2]
        if child.returncode < 0:
            cause = f"it was killed by signal {-child.returncode}"
        raise InspectorError(
            f"Graphviz failed: {cause}. Try another {option('max_boxes')}, or a .dot file."
        )
    return picture


def _answer(
    child: "subprocess.Popen[bytes]", dot: bytes, deadline: float, progress: Progress
) -> tuple[bytes, bytes]:
    # `communicate` stops sending once it has timed out, so it waits in a thread of its own.
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(child.communicate, dot)
        try:
            while not wait([answer], _SECONDS_BETWEEN_CHECKS).done:
                progress.check()
                if time.monotonic() > deadline:
                    raise TimeoutError
        finally:
            child.kill()
    return answer.result()
