"""The files of the driver protocol, which lie beside the converted model M.

`M.input<i>` and `M.output<i>` hold bare values in C order, little-endian. `M.output<i>.shape`
holds the dimensions as text.
"""

import math
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inspector.base.errors import InputError, RunError, WriteError
from inspector.base.files import PathLike, write_atomically
from inspector.base.guard import Target
from inspector.base.terms import command
from inspector.base.text import plural
from inspector.helpers.dtypes import size_type

# Enough for numpy's 64 dimensions. A longer file is not a shape, and is not read whole.
_SHAPE_FILE_LIMIT = 4096


def input_prefix(model: PathLike) -> str:
    return f"{os.fspath(model)}.input"


def output_prefix(model: PathLike) -> str:
    return f"{os.fspath(model)}.output"


def targets(model: PathLike, input_count: int, output_count: int) -> list[Target]:
    """The files that a run writes or deletes."""
    inputs = [f"{input_prefix(model)}{index}" for index in range(input_count)]
    outputs = [f"{output_prefix(model)}{index}" for index in range(output_count)]
    paths = [*inputs, *outputs, *(f"{path}.shape" for path in outputs)]
    return [Target(path, is_named=False) for path in paths]


def require_plain_array(value: object, description: str) -> None:
    """Refuse what bare bytes cannot hold: strings, types under a byte, sequences and maps."""
    try:
        if isinstance(value, np.ndarray):
            size_type(value.dtype)
            return
        kind = "is not a tensor"
    except ValueError:
        kind = "holds strings or values of less than a byte"
    raise InputError(
        f"{description} {kind}, which a driver's files cannot carry. "
        f"Use {command('extract')} to validate the rest of the model."
    )


def write_inputs(model: PathLike, arrays: Iterable[NDArray[Any]]) -> None:
    for index, array in enumerate(arrays):
        little_endian = array.astype(array.dtype.newbyteorder("<"), copy=False)
        write_atomically(f"{input_prefix(model)}{index}", little_endian.tobytes())


def delete_outputs(model: PathLike, count: int) -> None:
    """Delete old outputs.

    Without this, a driver that writes nothing would pass on an earlier run's results.
    """
    try:
        for target in targets(model, 0, count):
            target.file.unlink(missing_ok=True)
    except OSError as error:
        raise WriteError(
            f"{error.filename}: this old output cannot be deleted: {error.strerror}. "
            "Copy the converted model to a folder that you can write in."
        ) from error


def output_stamps(model: PathLike) -> set[tuple[str, int]]:
    """The name of each file of output values, and when it was written."""
    prefix = Path(output_prefix(model))
    name = re.compile(re.escape(prefix.name) + "[0-9]+")
    paths = (path for path in prefix.parent.iterdir() if name.fullmatch(path.name))
    return {(path.name, path.lstat().st_mtime_ns) for path in paths}


def read_output(model: PathLike, index: int, like: NDArray[Any]) -> NDArray[Any]:
    """The driver's output, in the type of `like` but in the shape that the driver gave it."""
    path = Path(f"{output_prefix(model)}{index}")
    try:
        size = path.stat().st_size
        shape = _read_shape(Path(f"{path}.shape"))
        needed = math.prod(shape) * like.itemsize
        if size != needed:
            raise RunError(
                f"{path}: has {plural(size, 'byte')}, but {like.dtype}{list(shape)} takes "
                f"{needed:,}. The driver must write each output in the ONNX model's type."
            )
        content = path.read_bytes()
    except OSError as error:
        raise RunError(
            f"{error.filename}: {error.strerror}. "
            "The driver must write a file of values and a .shape file for each output."
        ) from error
    # A driver may give a scalar the shape [1].
    if like.ndim == 0 and shape == (1,):
        shape = ()
    if like.dtype == np.bool_:
        return np.frombuffer(content, np.uint8).astype(np.bool_).reshape(shape)
    return np.frombuffer(content, like.dtype.newbyteorder("<")).reshape(shape)


def _read_shape(path: Path) -> tuple[int, ...]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = "".join(file.read(_SHAPE_FILE_LIMIT).split())
    try:
        # numpy refuses what no array can have, such as a negative size, and allocates nothing.
        return np.broadcast_to(0, [int(size) for size in text.split(",") if text]).shape
    except (ValueError, OverflowError) as error:
        raise RunError(
            f"{path}: holds {text[:40]!r}, which is not a shape. "
            "The driver must write dimensions between commas, as in 1,8,8,3."
        ) from error
