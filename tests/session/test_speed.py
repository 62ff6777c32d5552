from pathlib import Path

from inspector.base.sample import SAMPLE_INPUTS, SAMPLE_INT8, SAMPLE_MODEL
from inspector.runtime import latency
from inspector.runtime.inputs import InputOptions
from inspector.session.commands.endings import cancel
from inspector.session.commands.speed import repair_to_goal


def test_layers_and_a_repair_to_a_goal(opened, monkeypatch):
    monkeypatch.setattr(latency, "_MOST_TURNS", 2)
    session = opened(SAMPLE_MODEL, SAMPLE_INT8, inputs=InputOptions(SAMPLE_INPUTS))
    assert all(word in session.keys("L").panel for word in ("QGemm", "clipped", "error"))
    assert session.keys("M").screen.prompt.text.startswith("max-error=")
    session.do("answer", "--max-KL=0.01 max_size=1M my fixed.onnx")
    assert "Goal met" in session.heading + session.panel
    assert "KL ≤ 0.01" in session.panel
    assert Path("my fixed.onnx").exists()
    assert "max-kl" in session.do("goal", "max-lk=1 other.onnx").status
    assert "Give a file" in session.do("goal", "max-kl=1").status


def test_cancelling_a_repair_says_where_the_best_model_goes(opened):
    session = opened(SAMPLE_MODEL, SAMPLE_INT8, inputs=InputOptions(SAMPLE_INPUTS))
    started = repair_to_goal(session._state, "max-kl=0.01 kept.onnx")
    assert "goes to kept.onnx" in str(cancel(started, "").message)
