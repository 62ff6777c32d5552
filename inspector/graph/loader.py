"""Opens a model."""

import os
from operator import attrgetter
from typing import TypeAlias

from onnx import ModelProto

from inspector.base.exports import model_file
from inspector.base.files import PathLike, expanded
from inspector.graph.model import Model
from inspector.graph.reader.files import read_bytes, read_proto, read_skeleton

ModelLike: TypeAlias = Model | ModelProto | PathLike | bytes


def load(model: ModelLike) -> Model:
    """Open a path, bytes, a ModelProto or torch's ONNXProgram. A file's weights stay on disk.

    A folder with one model is that model.
    A Model is returned as it is. What cannot be opened raises an InspectorError that says why.
    """
    if isinstance(model, Model):
        return model
    if hasattr(type(model), "model_proto"):
        reading = read_proto(attrgetter("model_proto")(model))
    elif isinstance(model, ModelProto):
        reading = read_proto(model)
    elif isinstance(model, bytes | bytearray | memoryview):
        reading = read_bytes(bytes(model))
    elif isinstance(model, str | os.PathLike):
        reading = read_skeleton(model_file(expanded(model)))
    else:
        raise TypeError(f"A model is a path, bytes or a ModelProto, not {type(model).__name__}.")
    return Model(*reading)
