"""Values as an .npy or .npz file, written a piece at a time."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import numpy as np

from inspector.analysis.statistics import as_native
from inspector.analysis.values.elements import Array, Elements
from inspector.analysis.values.pair import PairValues
from inspector.analysis.values.tensor import TensorValues
from inspector.base.files import PathLike, atomic_writer
from inspector.base.progress import SILENT, Progress


def save_npy(
    values: TensorValues | PairValues, path: PathLike, progress: Progress = SILENT
) -> None:
    """In an .npy a pair is stacked, reference first. An .npz holds each array under its name.

    Packed numbers stay packed, as a run takes them.
    """
    if isinstance(values, PairValues):
        sides = {"reference": values.reference, "candidate": values.candidate}
    else:
        sides = {values.name: values.packed or values.elements}
    if Path(path).suffix.lower() == ".npz":
        write_npz(path, sides, progress)
    else:
        with atomic_writer(path) as file:
            _write(file, list(sides.values()), progress)


def write_npz(path: PathLike, values: Mapping[str, Any], progress: Progress = SILENT) -> None:
    """Nothing is pickled: the items of a sequence or a map become `name.0`, `name.1` and so on.

    `numpy.savez` would not do, because it takes some tensor names for its own parameters.
    """
    with atomic_writer(path) as file, ZipFile(file, "w") as archive:
        for name, value in values.items():
            for key, elements in _members(name, value):
                with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                    _write(member, [elements], progress)


def _members(name: str, value: Any) -> Iterator[tuple[str, Elements]]:
    if isinstance(value, list | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _members(f"{name}.{key}", item)
    elif isinstance(value, Elements):
        yield name, value
    elif value is not None:
        yield name, Elements.of_value(name, np.asarray(value))


def _write(file: IO[bytes], sides: list[Elements], progress: Progress) -> None:
    shape = (len(sides), *sides[0].shape) if sides[1:] else sides[0].shape
    dtype = np.result_type(*map(_saved_dtype, sides))
    header = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    for side in sides:
        for piece in side.pieces(progress):
            file.write(_savable(piece).astype(dtype, copy=False).tobytes())


def _saved_dtype(elements: Elements) -> np.dtype[Any]:
    # The longest string sets the width of them all.
    probe = elements.size if elements.is_text else min(1, elements.size)
    return _savable(elements.read(0, probe)).dtype


def _savable(piece: Array) -> Array:
    """The format has no bfloat16, float8 or int4, and holds Python strings only as a pickle."""
    if piece.dtype.kind == "O":
        texts = [t.decode(errors="backslashreplace") if isinstance(t, bytes) else t for t in piece]
        return np.array(texts, dtype=np.str_)
    return piece if piece.dtype.type.__module__ == "numpy" else as_native(piece)
