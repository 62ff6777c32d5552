"""What a command imports decides how fast it starts, and what it needs installed."""

import json
import pkgutil
import subprocess
import sys

import pytest

import inspector
from inspector.base.sample import SAMPLE_INT8, SAMPLE_MODEL
from inspector.cli.main import COMMANDS

FRONT_END_LIBRARIES = {"textual", "ipywidgets", "anywidget", "IPython", "tornado"}
NEVER_IN_THE_CORE = FRONT_END_LIBRARIES | {"torch", "transformers", "onnxruntime", "onert"}
# The front ends, the programs of the child processes, and what runs a PyTorch module.
NOT_CORE = (
    "inspector.tui",
    "inspector.notebook",
    "inspector.server",
    "inspector.runtime.worker",
    "inspector.runtime.pytorch",
    "inspector.diff.sides.torch_module",
    "inspector.render.drawing.layout_worker",
)


def packages_imported_by(code):
    listing = "import json, sys; print(); print(json.dumps(list(sys.modules)))"
    done = subprocess.run(
        [sys.executable, "-c", f"{code}\n{listing}"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return {name.partition(".")[0] for name in json.loads(done.stdout.splitlines()[-1])}


def calls(*commands):
    lines = [f"assert main({list(map(str, command))}) in (0, 1)" for command in commands]
    return "\n".join(["from inspector.cli.main import main", *lines])


def test_help_and_version_import_neither_onnx_nor_numpy():
    code = calls(["--version"], ["--help"], *([command, "--help"] for command in COMMANDS))
    assert not packages_imported_by(code) & ({"onnx", "numpy", "rich"} | NEVER_IN_THE_CORE)


def test_the_core_imports_no_front_end_library_torch_or_onnxruntime():
    names = [module.name for module in pkgutil.walk_packages(inspector.__path__, "inspector.")]
    core = [name for name in names if not name.startswith(NOT_CORE)]
    imported = packages_imported_by("\n".join(f"import {name}" for name in core))
    assert "onnx" in imported
    assert not imported & NEVER_IN_THE_CORE


def test_commands_leave_onnxruntime_and_graphviz_to_child_processes(tmp_path):
    code = calls(
        *([command, SAMPLE_MODEL] for command in ("summary", "list", "cost", "check", "run")),
        ["draw", SAMPLE_MODEL, "-o", tmp_path / "digits.svg"],
        ["diff", SAMPLE_MODEL, SAMPLE_INT8, "--blame"],
    )
    assert not packages_imported_by(code) & (NEVER_IN_THE_CORE | {"pygraphviz"})


@pytest.mark.parametrize("command", ["run", "diff"])
def test_without_onnxruntime_a_run_says_what_to_install(command):
    models = [SAMPLE_MODEL] * (2 if command == "diff" else 1)
    done = without_onnxruntime(command, *models)
    assert done.returncode == 2
    assert "[cpu]" in done.stderr


def test_without_onnxruntime_a_model_is_still_inspected_and_drawn(tmp_path):
    for command, *rest in (
        ["summary"],
        ["cost"],
        ["check"],
        ["diff", SAMPLE_MODEL, "--static"],
        ["draw", "-o", tmp_path / "digits.svg"],
    ):
        done = without_onnxruntime(command, SAMPLE_MODEL, *rest)
        assert done.returncode == 0, done.stderr


def without_onnxruntime(*args):
    # Python takes None in sys.modules for a package that is not installed.
    code = "import sys; sys.modules['onnxruntime'] = None; import inspector.cli.main as cli"
    return subprocess.run(
        [sys.executable, "-c", f"{code}; sys.exit(cli.main())", *map(str, args)],
        capture_output=True,
        text=True,
    )
