"""Starting, keeping and ending child processes. This imports no numpy, so it can come first."""

import atexit
import os
import subprocess
import sys
import threading
from contextlib import suppress
from importlib.util import find_spec
from typing import NamedTuple

from inspector.base.errors import RunError

INSTALL_ADVICE = "Add the extra [cpu] or [gpu]: `pip install onnxruntime`, or onnxruntime-gpu."


class Child(subprocess.Popen[bytes]):
    """A process that runs models."""

    # It has been sent a call whose answer nobody has read.
    is_ahead = False


class Runtime(NamedTuple):
    """What a child process runs models on."""

    title: str
    # The class that answers the child's calls, as MODULE:CLASS in `worker/`.
    service: str
    # What must be installed, and how.
    package: str | None = None
    advice: str = ""


ONNXRUNTIME = Runtime("onnxruntime", "service:Service", "onnxruntime", INSTALL_ADVICE)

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
    # No runtime may send telemetry. OpenVINO has no switch but that of a build server.
    "ORT_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
    "CI": "true",
}

_lock = threading.Lock()
_idle: dict[Runtime, tuple[Child, threading.Timer]] = {}


def warm_up(runtime: Runtime = ONNXRUNTIME) -> None:
    """Start a child now, so that it imports its runtime while the caller does other work."""
    with suppress(RunError):
        keep_child(take_child(runtime), runtime)


def take_child(runtime: Runtime) -> Child:
    with _lock:
        waiting = _idle.pop(runtime, None)
    if waiting is not None:
        child, timer = waiting
        timer.cancel()
        if child.poll() is None:
            return child
        end_child(child)
    return _start_child(runtime)


def keep_child(child: Child, runtime: Runtime) -> None:
    timer = threading.Timer(_IDLE_SECONDS, end_idle_child, [runtime])
    timer.daemon = True
    with _lock:
        replaced = _idle.get(runtime)
        _idle[runtime] = child, timer
        timer.start()
    if replaced is not None:
        replaced[1].cancel()
        end_child(replaced[0])


def end_child(child: Child) -> None:
    child.kill()
    # Leaving the block closes the pipes and reaps the process.
    with suppress(OSError), child:
        pass
    child.wait()


@atexit.register
def end_idle_child(runtime: Runtime | None = None) -> None:
    """End the waiting child of one runtime, or those of all."""
    with _lock:
        waiting = [_idle.pop(key) for key in list(_idle) if runtime in (None, key)]
    for child, timer in waiting:
        timer.cancel()
        end_child(child)


def require_installed(runtime: Runtime) -> None:
    if runtime.package and find_spec(runtime.package) is None:
        raise RunError(f"Running a model needs {runtime.title}. {runtime.advice}")


def _start_child(runtime: Runtime) -> Child:
    require_installed(runtime)
    # The child finds the modules that this process finds, but none in the working folder.
    package_root = __file__.rsplit(os.sep, 3)[0]
    search_path = os.pathsep.join([*filter(None, map(str, sys.path)), package_root])
    try:
        child = Child(
            [sys.executable, "-P", "-m", "inspector.runtime.worker", runtime.service],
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
            f"No process could be started for {runtime.title}: {error.strerror}. Free some memory."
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
