"""What onnx2tf makes of a model. It pins old packages, so it has an environment of its own."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from tests.support.cache import cached_folder
from tests.support.models import Feeds

_RELEASE = "onnx2tf==2.6.9"


def converted(name: str, source: Path, samples: Sequence[Feeds], int8: bool = False) -> Path:
    """A folder of `model_float32.tflite` and its kin, for inputs of the samples' shapes.

    `int8` adds `model_integer_quant.tflite` and `model_full_integer_quant.tflite`. They are
    calibrated on the samples, which must be images.
    """

    def write(folder: Path) -> None:
        model = onnx.load(source)
        shapes = [f"{key}:{','.join(map(str, value.shape))}" for key, value in samples[0].items()]
        flags = ["-i", "model.onnx", "-o", ".", "-tb", "flatbuffer_direct", "-n", "-ois", *shapes]
        if int8 and _pad_before_pools(model.graph):
            # Its simplifier would fold the Pad back in, but is also what fixes the batch size.
            for end in (*model.graph.input, *model.graph.output):
                end.type.tensor_type.shape.dim[0].dim_value = 1
            flags.append("--not_use_onnxsim")
        # onnx2tf overwrites the file that it is given.
        onnx.save(model, folder / "model.onnx")
        if int8:
            [key] = samples[0]
            images = np.concatenate([sample[key] for sample in samples])
            np.save(folder / "calibration.npy", images.transpose(0, 2, 3, 1))
            flags += ["-oiqt", "-cind", key, "calibration.npy", "0", "1"]
        programs = _environment() / "bin"
        path = os.pathsep.join([str(programs), os.environ["PATH"]])
        variables = {**os.environ, "PATH": path, "ORT_DISABLE_TELEMETRY": "1"}
        command = [programs / "onnx2tf", *flags]
        done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-2000:]
        for file in folder.iterdir():
            if file.suffix != ".tflite" or "int16" in file.name:
                shutil.rmtree(file) if file.is_dir() else file.unlink()

    return cached_folder(f"onnx2tf-{name}", write)


def _pad_before_pools(graph: onnx.GraphProto) -> bool:
    """onnx2tf cannot quantise a MaxPool's own padding. After a Relu, zeros do the same."""
    count = len(graph.node)
    rectified = {node.output[0] for node in graph.node if node.op_type == "Relu"}
    for place, node in reversed(list(enumerate(graph.node))):
        pads = next((a.ints for a in node.attribute if a.name == "pads"), ())
        if node.op_type == "MaxPool" and any(pads) and node.input[0] in rectified:
            sizes, padded = f"{node.name}_pads", f"{node.name}_padded"
            widths = np.array([0, 0, *pads[:2], 0, 0, *pads[2:]])
            graph.initializer.append(onnx.numpy_helper.from_array(widths, sizes))
            pad = onnx.helper.make_node("Pad", [node.input[0], sizes], [padded], f"{node.name}_pad")
            node.input[0], pads[:] = padded, [0] * 4
            graph.node.insert(place, pad)
    return len(graph.node) > count


def _environment() -> Path:
    def install(folder: Path) -> None:
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--relocatable", "--python", "3.12", folder], check=True)
        subprocess.run([*uv, "pip", "install", "--python", folder, _RELEASE], check=True)

    return cached_folder("onnx2tf-environment", install)
