"""The program in a real terminal, with keys that arrive faster than the screen is drawn."""

import os
import re
import signal

import numpy as np
import psutil
import pytest

import inspector
from inspector.base.sample import SAMPLE_MODEL
from tests.support import models
from tests.support.processes import wait_for
from tests.support.terminals import Tmux

ATTENTION = "/encoder/layer.3/attention/self"


@pytest.fixture
def tmux(tmp_path):
    server = Tmux(tmp_path)
    yield server
    server.stop()


def assert_restored(tmux, code):
    assert "-icanon" not in tmux.shows(f"ended with {code}", "icanon")
    modes = "#{alternate_on} #{mouse_any_flag} #{cursor_flag}"
    assert tmux("display", "-p", modes).split() == ["0", "0", "1"]


def processes_in(tmux):
    return psutil.Process(int(tmux("display", "-p", "#{pane_pid}"))).children(recursive=True)


def test_minilm_is_searched_exported_and_compared(tmux, tmp_path):
    feeds = models.sentences("The cat sat on the mat.")
    np.savez(tmp_path / "sentence.npz", **feeds)
    tmux.start(models.minilm(), size=(120, 40))
    tmux.shows("layer ×6")

    tmux.keys("/layer.3 softmax", "Enter", "p")
    tmux.shows(f"Add  {ATTENTION}/Add")
    tmux.keys("b")
    tmux.shows(f"Softmax  {ATTENTION}/Softmax", "[batch_size,12,sequence_length,sequence_length]")
    tmux.keys("e", "near.svg", "Enter")
    tmux.shows("Wrote near.svg")
    assert f"{ATTENTION}/Softmax" in (tmp_path / "near.svg").read_text()

    tmux.keys("i", "sen", "Tab", "Enter")
    tmux.shows("Inputs from sentence.npz")
    tmux.keys("=", str(models.minilm_int8()), "Enter")
    tmux.shows("differ", "Culprit 1 of")
    tmux.keys("5")
    pairs = inspector.compare(models.minilm(), models.minilm_int8(), feeds).pairs
    worst = max(pairs, key=lambda pair: pair.error)
    tmux.shows("Reference", "Candidate", "max_diff", f"{worst.abs:.6g}")
    tmux.keys("q")
    assert_restored(tmux, 0)


def test_a_residual_connection_is_followed_in_the_graph_at_two_sizes(tmux):
    tmux.start(models.resnet18())
    tmux.shows("layer1 ×2")
    tmux.keys("/layer3.1 op:Add", "Enter", "V")
    tmux.shows("█ Add", "┃ [ Conv  conv2", "layer3.1")
    tmux.keys("Up", "Left")
    tmux.shows("█ Relu", "/layer3/layer3.0/Relu_1")
    tmux("resize-window", "-x", 160, "-y", 48)
    tmux.shows("┃ Relu", "┣━━━┓", "Outputs")


def test_ctrl_c_during_a_comparison_leaves_nothing(tmux):
    tmux.start(models.minilm(), models.minilm_int8())
    tmux.shows("Comparing")
    started = wait_for(lambda: len(found := processes_in(tmux)) > 1 and found)
    tmux.keys("C-c")
    assert_restored(tmux, 130)
    wait_for(lambda: not any(p.is_running() and p.status() != "zombie" for p in started), 20)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_restores_the_terminal(tmux, number):
    tmux.start(SAMPLE_MODEL)
    tmux.shows("blocks ×3")
    os.kill(processes_in(tmux)[0].pid, number)
    assert_restored(tmux, 128 + number)


def test_the_demo_in_a_resized_terminal_without_colour(tmux):
    tmux.start("demo", NO_COLOR="1", COLUMNS="80", LINES="24")
    tmux.shows("differ", "Candidate", "recovers", "saturates", "M repair")
    tmux.keys("V")
    tmux.shows("Culprit 1 of", "▌")
    assert not re.search(r"\x1b\[([\d;]*;)?[34]8;", tmux("capture-pane", "-p", "-e"))
    for width, height in ((8, 3), (1, 1), (200, 60)):
        tmux("resize-window", "-x", width, "-y", height)
        tmux.keys("Down", "Up")
    tmux.shows("Culprit 1 of", "Error along the graph")
