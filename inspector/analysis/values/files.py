"""Values as a .npy file, written a piece at a time."""

from typing import Any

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
    """A pair is stacked, reference first. Packed numbers stay packed, as a run takes them."""
    if isinstance(values, PairValues):
        sides, shape = [values.reference, values.candidate], (2, *values.reference.shape)
    else:
        stored = values.packed or values.elements
        sides, shape = [stored], stored.shape
    dtype = np.result_type(*map(_saved_dtype, sides))
    header = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    with atomic_writer(path) as file:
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
