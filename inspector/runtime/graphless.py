"""The sides that come with no graph: PyTorch modules and saved tensors. This imports no torch."""

import os
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

from inspector.base.errors import InputError
from inspector.base.folders import TABLE_SUFFIXES
from inspector.base.functions import load_function, names_function, users_code
from inspector.runtime.inputs import InputOptions
from inspector.runtime.inputs.data.dataset import Dataset


def holds_tensors(source: object) -> bool:
    is_npz = isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".npz"
    return is_npz or isinstance(source, Mapping)


def holds_predictions(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in TABLE_SUFFIXES


def names_ir(source: object) -> bool:
    """Whether it is an OpenVINO IR, whose graph is not ONNX's."""
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".xml"


def is_graphless(source: object) -> bool:
    return names_module(source) or holds_tensors(source)


def is_module(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.nn.Module)


def names_module(value: object) -> bool:
    return is_module(value) or names_function(value)


def module_and_inputs(source: Any, options: InputOptions) -> tuple[Any, InputOptions]:
    """The module and its input options.

    FILE.py:FUNCTION may return example inputs too. They count where no others are given.
    """
    if is_module(source):
        return source, options
    function = load_function(source)
    with users_code(source), redirect_stdout(sys.stderr):
        made = function()
    is_pair = isinstance(made, tuple | list) and len(made) == 2
    module, example = made if is_pair else (made, None)
    if not is_module(module):
        raise InputError(
            f"{source}: returns the type {type(module).__name__}. Return a torch module, or a "
            "module and its example inputs."
        )
    data = Dataset.of(options.source)
    is_given = data.inputs is not None or data.texts
    return module, options if is_given or example is None else replace(options, source=example)
