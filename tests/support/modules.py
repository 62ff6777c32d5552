"""Small PyTorch modules for tests, and their exports."""

import inspect
import io
import warnings

import torch
from torch import nn

import inspector


class Calling(nn.Module):
    """A function as a module."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def traced(module, example, *, free=(), **settings) -> inspector.Model:
    """The TorchScript exporter's model. Its first input is `x`, and has the `free` axes."""
    file = io.BytesIO()
    settings = {"input_names": ["x"], "opset_version": 17, "dynamo": False} | settings
    if free:
        settings["dynamic_axes"] = {"x": {axis: f"axis{axis}" for axis in free}}
    # Tracing warns of each branch, and of its own age.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module, example, file, **settings)
    model = inspector.load(file.getvalue())
    model.name = "export.onnx"
    return model


def line_of(function, text: str) -> int:
    """The number of the one line of a function that has this text."""
    lines, start = inspect.getsourcelines(function)
    [number] = [start + index for index, line in enumerate(lines) if text in line]
    return number
