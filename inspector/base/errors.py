"""The error family. A message is one line: the file, the cause and the next step."""

import os

DEBUG = "ONNX_INSPECTOR_DEBUG"


class InspectorError(Exception):
    """Something could not be done, for a reason that the user can act on."""


class ModelFileError(InspectorError):
    """A model file, or a file of its weights, cannot be read."""


class FileChangedError(ModelFileError):
    """A file was rewritten while it was open. Loading it again helps."""


class UnknownNameError(InspectorError, LookupError):
    """No tensor, node or module has that name."""


class InputError(InspectorError, ValueError):
    """An input, option or query does not fit the model."""


class RunError(InspectorError):
    """A runtime is missing, refused the model, or failed on it."""


class EditError(InspectorError, ValueError):
    """An edit would break the model."""


class WriteError(InspectorError):
    """A result could not be written. What was at that path is untouched."""


def is_debugging() -> bool:
    """Whether a bug of ours is to be raised, where it would otherwise be told in a line."""
    return bool(os.environ.get(DEBUG))
