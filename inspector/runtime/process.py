"""Starting, keeping and ending the child process. This imports no numpy, so it can come first."""

import atexit
import os
import subprocess
import sys
import threading
from contextlib import suppress
from importlib.util import find_spec
from typing import TypeAlias

from inspector.base.errors import RunError

Child: TypeAlias = "subprocess.Popen[bytes]"

INSTALL_ADVICE = "Add the extra [cpu] or [gpu]: `pip install onnxruntime`, or onnxruntime-gpu."

# Starting a child costs more than most runs, so one waits this long for more work.
_IDLE_SECONDS = 10.0
_PIPE_BYTES = 2**20
_ENVIRONMENT = {
    # numpy's own threads would compete with onnxruntime's.
    "OPENBLAS_NUM_THREADS": "1",
    # A trace keeps every value, and would otherwise map and unmap memory for each.
    "GLIBC_TUNABLES": ":".join(
        f"glibc.malloc.{setting}" for setting in (f"top_pad={2**25}", f"mmap_threshold={2**25}")
    ),
    "ORT_DISABLE_TELEMETRY": "1",
}

_lock = threading.Lock()
_idle: list[tuple[Child, threading.Timer]] = []


def warm_up() -> None:
    """Start a child now, so that it imports onnxruntime while the caller does other work."""
    with suppress(RunError):
        keep_child(take_child())


def take_child() -> Child:
    with _lock:
        waiting = _idle.pop() if _idle else None
    if waiting is not None:
        child, timer = waiting
        timer.cancel()
        if child.poll() is None:
            return child
        end_child(child)
    return _start_child()


def keep_child(child: Child) -> None:
    timer = threading.Timer(_IDLE_SECONDS, end_idle_child)
    timer.daemon = True
    end_idle_child()
    with _lock:
        _idle.append((child, timer))
        timer.start()


def end_child(child: Child) -> None:
    child.kill()
    # Leaving the block closes the pipes and reaps the process.
    with suppress(OSError), child:
        pass
    child.wait()


@atexit.register
def end_idle_child() -> None:
    with _lock:
        waiting = _idle.copy()
        _idle.clear()
    for child, timer in waiting:
        timer.cancel()
        end_child(child)


def _start_child() -> Child:
    if find_spec("onnxruntime") is None:
        raise RunError(f"Running a model needs onnxruntime. {INSTALL_ADVICE}")
    # The child finds the modules that this process finds, but none in the working folder.
    package_root = __file__.rsplit(os.sep, 3)[0]
    search_path = os.pathsep.join([*filter(None, map(str, sys.path)), package_root])
    try:
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", "inspector.runtime.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, **_ENVIRONMENT, "PYTHONPATH": search_path},
            # Ctrl-C then reaches only the parent, which ends the child in good order.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
    except OSError as error:
        raise RunError(
            f"No process could be started for onnxruntime: {error.strerror}. Free some memory."
        ) from error
    _widen_pipes(child)
    return child


def _widen_pipes(child: Child) -> None:
    """A tensor then crosses in fewer turns. The system may refuse, which `Popen` would raise."""
    if sys.platform == "linux":
        import fcntl

        for pipe in filter(None, (child.stdin, child.stdout)):
            with suppress(OSError):
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)
