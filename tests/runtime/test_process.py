"""The child process never outlives its use, and never takes its parent with it."""

import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import onnx
import psutil
import pytest

import inspector
from inspector.base.errors import InputError, RunError
from inspector.base.progress import SILENT, Cancelled, Progress
from inspector.graph.loader import load
from inspector.runtime import process
from inspector.runtime.connection import open_worker
from inspector.runtime.held import Held
from inspector.runtime.runs import run_model
from tests.support.building import parse_model, saved
from tests.support.processes import children_running

COUNTING = """
    g (int64 turns, float[1] x) => (float[1] y) <bool go = {1}> {
        y = Loop(turns, go, x) <body = b (int64 i, bool c, float[1] v) => (bool d, float[1] w) {
            d = Identity(c)
            w = Neg(v)
        }>
    }"""
BRIEFLY = {"turns": np.array(1), "x": np.ones(1, np.float32)}
FOR_EVER = {**BRIEFLY, "turns": np.array(2**62)}
PROFILE_FOR_EVER = """
import sys, numpy as np
from inspector.graph.loader import load
from inspector.runtime.profile import profiles
try:
    profiles([(load(sys.argv[1]), {"turns": np.array(2**62), "x": np.ones(1, np.float32)})])
except KeyboardInterrupt:
    pass
"""


def workers(parent=None):
    return children_running(f"inspector.runtime.worker {process.ONNXRUNTIME.service}", parent)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(child):
    try:
        return child.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def in_mid_run(child, action):
    """Call `action` once the child has worked for a while."""
    busy = child.cpu_times().user + 0.2
    thread = threading.Thread(
        target=lambda: (wait_until(lambda: child.cpu_times().user > busy), action())
    )
    thread.start()
    return thread


@pytest.fixture
def counting():
    model = load(parse_model(COUNTING))
    run_model(model, BRIEFLY)
    return model


def test_cancelling_ends_a_run_that_never_would(counting):
    [child] = workers()
    progress = Progress()
    thread = in_mid_run(child, progress.cancel)
    with pytest.raises(Cancelled):
        run_model(counting, FOR_EVER, progress=progress)
    thread.join()
    assert not child.is_running()
    assert run_model(counting, BRIEFLY)["y"] == -1


@pytest.mark.parametrize(
    ("number", "words"), [(signal.SIGKILL, "was killed"), (signal.SIGSEGV, "crashed")]
)
def test_a_crash_costs_only_that_run(counting, number, words):
    [child] = workers()
    thread = in_mid_run(child, lambda: child.send_signal(number))
    with pytest.raises(RunError, match=words):
        run_model(counting, FOR_EVER)
    thread.join()
    assert run_model(counting, BRIEFLY)["y"] == -1


def test_a_child_is_reused_and_has_no_onnx(counting):
    [child] = workers()
    run_model(counting, BRIEFLY)
    assert workers() == [child]
    libraries = [entry.path for entry in child.memory_maps()]
    assert any("onnxruntime" in path for path in libraries)
    assert not any("onnx_cpp2py" in path for path in libraries)


@pytest.mark.parametrize("refusals", [1, 2])
def test_a_model_that_was_loaded_ahead_in_vain_does_not_stand_in_for_its_next_version(
    tmp_path, refusals
):
    path, x = tmp_path / "scaled.onnx", np.ones(1000, np.float32)

    def write(factor):
        model = parse_model("g (float[1000] x) => (float[1000] y) { y = Mul(x, w) }")
        model.graph.initializer.append(onnx.numpy_helper.from_array(x * factor, "w"))
        onnx.save(model, path)

    write(2)
    for _ in range(refusals):
        with pytest.raises(InputError):
            inspector.compare(path, path, {"x": x[:5]})
    write(3)
    assert inspector.compare(path, {"y": x * 3}, {"x": x}).match
    assert (inspector.run(path, {"x": x})["y"] == 3).all()


def test_a_backlog_goes_on_with_each_answer_that_is_waited_for():
    held = []

    def backlog():
        for number in range(5):
            held.append(Held.of(worker, np.array(number)))
            # It may wait too.
            yield held[-1].fetch()

    with open_worker(SILENT) as worker:
        other = Held.of(worker, np.array(9))
        with worker.working_off(backlog()):
            assert [other.fetch(), other.fetch()] == [9, 9]
        assert [each.fetch() for each in held] == [0, 1]


def test_an_idle_child_ends(counting, monkeypatch):
    [child] = workers()
    monkeypatch.setattr(process, "_IDLE_SECONDS", 0.01)
    run_model(counting, BRIEFLY)
    wait_until(lambda: not child.is_running())


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_nothing_is_left_when_the_parent_is_stopped(tmp_path, number):
    path = saved(COUNTING, tmp_path / "counting.onnx")
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    with subprocess.Popen(
        [sys.executable, "-c", PROFILE_FOR_EVER, path],
        env={**os.environ, "TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
        # A shell starts its background jobs with SIGINT ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as parent:
        wait_until(lambda: any(scratch.glob("*/profile*")))
        [child] = workers(parent.pid)
        parent.send_signal(number)
        assert parent.stderr.read() == b""
    wait_until(lambda: has_ended(child))
    assert list(scratch.iterdir()) == []


def test_a_launcher_may_stand_between_parent_and_child(counting, monkeypatch, tmp_path):
    """As python.exe does in a virtual environment on Windows."""
    launcher = tmp_path / "python"
    launcher.write_text(f'#!/bin/sh\n"{sys.executable}" "$@"\nexit $?\n')
    launcher.chmod(0o755)
    process.end_idle_child()
    monkeypatch.setattr(sys, "executable", str(launcher))
    assert run_model(counting, BRIEFLY)["y"] == -1
    [child] = psutil.Process(process._idle[process.ONNXRUNTIME][0].pid).children()
    process.end_idle_child()
    wait_until(lambda: has_ended(child))


def test_without_onnxruntime_the_extras_are_named(counting, monkeypatch):
    process.end_idle_child()
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(RunError, match="pip install onnxruntime"):
        run_model(counting, BRIEFLY)


def test_a_broken_onnxruntime_is_named(counting, monkeypatch, tmp_path):
    process.end_idle_child()
    (tmp_path / "onnxruntime.py").write_text("raise ImportError('libcudart.so is missing')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(RunError, match=r"cannot be imported: libcudart\.so is missing"):
        run_model(counting, BRIEFLY)
