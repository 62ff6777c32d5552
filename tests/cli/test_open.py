"""With no terminal. tests/tui has the rest."""

from inspector.base.sample import SAMPLE_INPUTS, SAMPLE_INT8, SAMPLE_MODEL
from tests.support.cli import run_cli


def test_one_model_gives_its_summary():
    assert run_cli(SAMPLE_MODEL) == run_cli("summary", SAMPLE_MODEL)


def test_the_demo_and_two_models_give_the_diff():
    arguments = (SAMPLE_MODEL, SAMPLE_INT8, "--inputs", SAMPLE_INPUTS, "--max-error", "0.05")
    expected = run_cli("diff", *arguments)
    assert expected.code == 1
    assert run_cli(*arguments) == expected
    demo = run_cli("demo")
    assert (demo.code, demo.out) == (0, run_cli("diff", *arguments, "--blame").out)


def test_a_missing_file_is_refused(tmp_path):
    assert "absent.onnx" in run_cli(tmp_path / "absent.onnx").refusal()
