"""The user's own runtime: a function that loads an ONNX file, named as FILE.py:FUNCTION."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from inspector.base.errors import InputError
from inspector.base.functions import load_function, users_code
from inspector.runtime.worker.base import ForeignService, Runner, SettingError

_PLAIN = (list, tuple, int, float, str)


class FunctionService(ForeignService):
    """The settings are the `function`, and the `folder` that its caller works in."""

    _function: Callable[[str], Any] | None = None

    def reset(self) -> None:
        # The next caller may have edited the file.
        self._function = None
        super().reset()

    def open(self, path: str, settings: dict[str, Any]) -> Runner:
        name = settings["function"]
        if self._function is None:
            os.chdir(settings["folder"])
            try:
                self._function = load_function(name)
            except InputError as error:
                raise SettingError(str(error)) from error
        with users_code("its function"):
            runner = self._function(path)
        if not callable(runner):
            raise SettingError(
                f"{name}: returns the type {type(runner).__name__}. Return a function that takes "
                "a dict of inputs, and gives the outputs as a list or a dict."
            )

        def run(feeds: dict[str, Any]) -> Any:
            with users_code("its function"):
                outputs = runner(feeds)
                if isinstance(outputs, Mapping):
                    return {str(key): _as_data(value) for key, value in outputs.items()}
                listed = outputs if isinstance(outputs, list | tuple) else [outputs]
                return [_as_data(value) for value in listed]

        return run


def _as_data(value: Any) -> Any:
    # A list of arrays or of maps is a sequence. One of numbers is a tensor, as `tolist` gives it.
    if isinstance(value, list | tuple) and not any(isinstance(item, _PLAIN) for item in value):
        return [_as_data(item) for item in value]
    if value is None or isinstance(value, dict):
        return value
    array = np.asarray(value)
    if array.dtype.hasobject and not all(isinstance(item, str | bytes) for item in array.flat):
        raise TypeError(f"an output has the type {type(value).__name__}. Return numpy arrays")
    return array if array.dtype.type.__module__ == "numpy" else array.astype(np.float32)
