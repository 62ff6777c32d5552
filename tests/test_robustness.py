"""Whatever befalls a command, it ends with no traceback, stray process or temporary file."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from onnx.helper import make_node

from inspector.base.sample import SAMPLE_INPUTS, SAMPLE_INT8, SAMPLE_MODEL
from tests.support import models
from tests.support.building import make_model, saved
from tests.support.cli import run_cli
from tests.support.processes import Workplace, busy_child, wait_until_in_charge

PAIR = (SAMPLE_MODEL, SAMPLE_INT8)
# Each writes the file that is given after it.
WRITERS = {
    "draw.svg": ("draw", SAMPLE_MODEL, "-o"),
    "run.npz": ("run", SAMPLE_MODEL, "--tensor", "/stem/Relu_output_0", "-o"),
    "edit.onnx": ("edit", SAMPLE_MODEL, "--rename", "logits=scores", "-o"),
    "report.html": ("diff", *PAIR, "--report"),
    "repair.onnx": ("diff", *PAIR, "--repair", 1, "-o"),
}
# What an earlier run may have left. Only a file of the same kind is replaced.
OLD = {
    ".svg": b"<svg>old</svg>",
    ".npz": b"PK\x05\x06" + bytes(18),
    ".onnx": SAMPLE_INT8.read_bytes(),
    ".html": b"<html>old</html>",
}
ENDLESS = """g (float[64,64] x) => (float[64,64] y) <int64 trips = {1000000000000}> {
    y = Loop(trips, , x) <body = b (int64 i, bool go, float[64,64] a) => (bool on, float[64,64] c) {
        on = Identity(go)
        c = Tanh(a) }> }"""
# root may write anywhere, unless it gives that up.
AS_A_PLAIN_USER = ("setpriv", "--bounding-set=-dac_override") if os.geteuid() == 0 else ()


@pytest.fixture
def place(tmp_path):
    workplace = Workplace(tmp_path)
    yield workplace
    for process in workplace.processes():
        with suppress(psutil.NoSuchProcess):
            process.kill()


def tangle(count=1500):
    """So many crossing edges that Graphviz needs minutes."""
    random = np.random.default_rng(0)
    nodes = [
        make_node("Sum", [f"t{i}", *(f"t{j}" for j in random.integers(0, i + 1, 3))], [f"t{i + 1}"])
        for i in range(count)
    ]
    return make_model(nodes, {"t0": [1]}, {f"t{count}": [1]})


def start_endless(place, command):
    """A command whose child process works until it is stopped, and that child."""
    if command == "draw":
        path = saved(tangle(), place.folder / "m.onnx")
        process = place.start("draw", path, "--max-boxes", 5000, "-o", "m.svg")
    else:
        path = saved(ENDLESS, place.folder / "m.onnx")
        process = place.start(command, *[path] * (2 if command == "diff" else 1))
    return process, busy_child(process, cpu_seconds=0.8)


@pytest.mark.parametrize("name", ["draw.svg", "repair.onnx"])
def test_ctrl_c_at_moments_spread_over_a_command(place, name):
    result = place.folder / name
    process = place.start(*WRITERS[name], name)
    wait_until_in_charge(process)
    start = time.monotonic()
    finished = place.finish(process)
    duration, whole = time.monotonic() - start, result.read_bytes()
    codes = set()
    for share in np.linspace(0, 1, 8):
        result.write_bytes(OLD[result.suffix])
        process = place.start(*WRITERS[name], name)
        wait_until_in_charge(process)
        time.sleep(share * duration)
        os.killpg(process.pid, signal.SIGINT)
        codes.add(place.finish(process).code)
        assert result.read_bytes() in (OLD[result.suffix], whole)
    # A shell shows the same code for both.
    assert codes - {finished.code, -signal.SIGINT} == {128 + signal.SIGINT}


def test_ctrl_c_in_each_import_and_in_a_finalizer():
    command = [sys.executable, "-m", "tests.support.interrupting", "summary", SAMPLE_MODEL]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[1])
    codes = json.loads(done.stdout.splitlines()[-1])
    assert done.stderr == ""
    assert codes["import numpy"] == codes["a finalizer"] == 128 + signal.SIGINT
    # An extension module may drop the interrupt as it starts. The command then just finishes.
    assert set(codes.values()) <= {128 + signal.SIGINT, 0}


@pytest.mark.parametrize("command", ["run", "draw"])
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_ends_the_busy_child_too(place, command, stop):
    process, _ = start_endless(place, command)
    process.send_signal(stop)
    assert place.finish(process).code in (128 + stop, -stop)


@pytest.mark.parametrize("command", ["run", "diff", "draw"])
def test_a_killed_worker_is_reported(place, command):
    process, child = start_endless(place, command)
    child.kill()
    outcome = place.finish(process)
    assert outcome.code == 2
    assert "m.onnx" in outcome.err.splitlines()[-1]


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_a_reader_that_stops_early_ends_the_command_quietly(place, flags):
    process = place.start("list", models.chain_model_path(10_000), *flags)
    assert process.stdout.readline()
    process.stdout.close()
    outcome = place.finish(process)
    assert (outcome.code, outcome.err) == (128 + signal.SIGPIPE, "")


@pytest.mark.parametrize("args", [("summary", SAMPLE_MODEL), ("diff", *PAIR)])
def test_a_pipe_that_is_closed_from_the_start(place, args):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as pipe:
        assert place.run(*args, stdout=pipe).code == 128 + signal.SIGPIPE


@pytest.mark.parametrize("args", [("summary", SAMPLE_MODEL), ("diff", *PAIR, "--json")])
def test_standard_output_on_a_full_disk(place, args):
    with Path("/dev/full").open("wb") as full:
        outcome = place.run(*args, stdout=full)
    assert outcome.code == 2
    assert "No space left" in outcome.err.splitlines()[-1]


@pytest.mark.parametrize("name", WRITERS)
def test_a_write_that_runs_out_of_room_leaves_the_old_file(place, name):
    old = OLD[Path(name).suffix]
    (place.folder / name).write_bytes(old)
    outcome = place.run(*WRITERS[name], name, under=("prlimit", "--fsize=4096"))
    assert outcome.code == 2
    assert "File too large" in outcome.err.splitlines()[-1]
    assert (place.folder / name).read_bytes() == old


@pytest.mark.parametrize(
    "args",
    [*((*args, name) for name, args in WRITERS.items()), ("diff", *PAIR, "--reproducer", "d")],
)
def test_a_read_only_folder_is_named(place, args):
    place.folder.chmod(0o555)
    outcome = place.run(*args, under=AS_A_PLAIN_USER)
    assert outcome.code == 2
    assert "Permission denied" in outcome.err.splitlines()[-1]
    assert list(place.folder.iterdir()) == []


def test_models_in_a_read_only_folder_are_compared(place):
    names = [shutil.copy(path, place.folder) for path in PAIR]
    place.folder.chmod(0o555)
    assert place.run("diff", *names, "--blame", under=AS_A_PLAIN_USER).code == 1


@pytest.mark.parametrize(
    "stem", ["my model (1)", "modèle 模型", "[bold]*?{a}", "100%s $x 'q\"", os.fsdecode(b"caf\xe9")]
)
def test_odd_paths_give_the_results_of_plain_ones(tmp_path, stem):
    folder = tmp_path / stem
    folder.mkdir()
    model, twin, inputs = (
        shutil.copy(path, folder / f"{stem}{path.name.upper()}") for path in (*PAIR, SAMPLE_INPUTS)
    )
    plain = run_cli("diff", *PAIR, "--inputs", SAMPLE_INPUTS, "--json").json()
    odd = run_cli("diff", model, twin, "--inputs", inputs, "--json").json()
    assert (odd["pairs"], odd["culprits"]) == (plain["pairs"], plain["culprits"])
    for name, args in WRITERS.items():
        result = folder / f"{stem}{name.upper()}"
        swapped = [{SAMPLE_MODEL: model, SAMPLE_INT8: twin}.get(arg, arg) for arg in args]
        outcome = run_cli(*swapped, result)
        assert outcome.code == int(args[0] == "diff"), outcome
        assert result.stat().st_size > 0
