from pathlib import Path

import pytest

from inspector.base.errors import InputError
from inspector.base.sample import SAMPLE_INPUTS, SAMPLE_INT8, SAMPLE_MODEL
from inspector.runtime import latency
from inspector.runtime.inputs import InputOptions
from inspector.session.commands.endings import cancel, close
from inspector.session.commands.speed import _goal_in, repair_to_goal


def test_layers_and_a_repair_to_a_goal(opened, monkeypatch):
    monkeypatch.setattr(latency, "_MOST_TURNS", 2)
    session = opened(SAMPLE_MODEL, SAMPLE_INT8, inputs=InputOptions(SAMPLE_INPUTS))
    assert all(word in session.keys("L").panel for word in ("QGemm", "clipped", "error"))
    assert session.keys("M").screen.prompt.text.startswith("max-error=")
    session.do("answer", "--max-KL=0.01 max_size=1M my fixed.onnx")
    assert "Goal met" in session.heading + session.panel
    assert "KL ≤ 0.01" in session.panel
    assert Path("my fixed.onnx").exists()
    page = session.panel
    assert session.keys("escape", "escape").panel != page == session.keys("W").panel
    assert "max-kl" in session.do("goal", "max-lk=1 other.onnx").status
    assert "Give a file" in session.do("goal", "max-kl=1").status


def test_cancelling_a_repair_says_where_the_best_model_goes(opened):
    session = opened(SAMPLE_MODEL, SAMPLE_INT8, inputs=InputOptions(SAMPLE_INPUTS))
    started = repair_to_goal(session._state, "max-kl=0.01 kept.onnx")
    assert "kept.unjudged.onnx" in str(cancel(started, "").message)


def test_a_running_repair_outlasts_escape_and_keeps_its_file(opened):
    session = opened(SAMPLE_MODEL, SAMPLE_INT8, inputs=InputOptions(SAMPLE_INPUTS))
    started = repair_to_goal(session._state, "max-kl=0.01 kept.onnx")
    assert close(close(started, ""), "").tasks == started.tasks
    with pytest.raises(InputError, match="is being written"):
        repair_to_goal(started, f"max-kl=0.1 {Path.cwd()}/Kept.onnx")
    assert len(repair_to_goal(started, "max-kl=0.1 other.onnx").tasks) == 2


@pytest.mark.parametrize(
    "text",
    [
        "--max-error 0.05 my-a b.onnx",
        "--max-error=0.05  my-a b.onnx",
        "max-error 0.05 my-a b.onnx",
        "MAX_ERROR = 5e-2 my-a b.onnx",
        "my-a b.onnx --max-error 0.05",
        "--max-error 0.05 -o my-a b.onnx",
    ],
)
def test_a_goal_may_be_written_as_on_the_command_line(text):
    assert _goal_in(text) == ({"max_error": 0.05}, None, "my-a b.onnx")


@pytest.mark.parametrize("text", ["--max-error a.onnx", "a.onnx --max-error", "--fast 1 a.onnx"])
def test_a_flag_is_never_taken_for_a_file(text):
    with pytest.raises(InputError):
        _goal_in(text)
