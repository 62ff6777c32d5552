"""Folders as Optimum exports and quantises them. It pins an older `transformers`."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.support.cache import cached_folder

_SCRIPT = Path(__file__).with_name("optimum_script.py")
_RELEASES = ("torch==2.13.0", "optimum-onnx[onnxruntime]", "soundfile", "soxr")


def folders(repository: str) -> tuple[Path, Path]:
    """The export in float32, and its dynamic int8 twin."""
    name = f"optimum-{repository.rpartition('/')[2]}"

    def export(folder: Path) -> None:
        _python("-m", "optimum.commands.optimum_cli", "export", "onnx", "-m", repository, folder)

    exported = cached_folder(name, export)
    return exported, cached_folder(
        f"{name}-int8", lambda f: _python(_SCRIPT, "quantise", exported, f)
    )


def texts(job: str, model: Path | str, inputs: Path) -> dict[str, str]:
    """What `generate` gives for each sample. `job` is "transcribe" or "translate"."""
    return json.loads(_python(_SCRIPT, job, model, inputs).splitlines()[-1])


def _python(*arguments: object) -> str:
    def install(folder: Path) -> None:
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run(
            [folder / "bin/python", "-m", "pip", "install", "-q", *_RELEASES], check=True
        )

    python = cached_folder("optimum-environment", install) / "bin/python"
    # With -P, the modules beside the script do not hide the packages of their names.
    command, environment = [python, "-P", *arguments], {**os.environ, "PYTHONPATH": ""}
    return subprocess.check_output(command, env=environment, text=True)
