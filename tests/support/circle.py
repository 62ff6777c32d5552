"""The sample classifier as a Circle model, and the driver that runs it."""

import os
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from inspector.base.sample import SAMPLE_MODEL
from tests.support.lite import RELU, LiteBuilder

# onert has no wheels for the newest Pythons, so the driver may live in another environment.
CIRCLE_DRIVER = os.environ.get("ONNX_INSPECTOR_CIRCLE_DRIVER", "onnx-inspector-circle")

_WIDTH = 16


def sample_weights() -> dict[str, np.ndarray]:
    initializers = onnx.load(SAMPLE_MODEL).graph.initializer
    return {tensor.name: numpy_helper.to_array(tensor).copy() for tensor in initializers}


def write_sample_as_circle(path: Path, weights: dict[str, np.ndarray], batch: int) -> Path:
    """The layers of assets/make_digits.py, with channels last. The suffix chooses the format."""
    builder = LiteBuilder()
    features = [batch, 8, 8, _WIDTH]

    def convolve(x: int, name: str, activation: int = 0) -> int:
        kernel, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
        return builder.conv(x, kernel, bias, features, fusedActivationFunction=activation)

    x = convolve(builder.input([batch, 8, 8, 1], "image"), "stem.conv", RELU)
    for block in range(3):
        inner = convolve(convolve(x, f"blocks.{block}.conv1", RELU), f"blocks.{block}.conv2")
        x = builder.operator("ADD", [x, inner], features, "Add", fusedActivationFunction=RELU)
    window = {"strideH": 2, "strideW": 2, "filterHeight": 2, "filterWidth": 2}
    x = builder.operator("MAX_POOL_2D", [x], [batch, 4, 4, _WIDTH], "Pool2D", **window)
    # Flattening now runs over the channels last, so the weight's columns move to suit.
    dense = weights["head.fc.weight"].reshape(10, _WIDTH, 4, 4).transpose(0, 2, 3, 1)
    reads = [x, dense.reshape(10, -1), weights["head.fc.bias"]]
    builder.operator("FULLY_CONNECTED", reads, [batch, 10], "FullyConnected")
    return builder.save(path)
