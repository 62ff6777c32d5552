"""Named values written as an .npz file."""

import zipfile
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inspector.analysis.statistics import as_native
from inspector.base.files import PathLike, atomic_writer


def write_npz(path: PathLike, values: Mapping[str, Any]) -> None:
    """Save values as an .npz file.

    Nothing is pickled: the items of a sequence or a map become `name.0`, `name.1` and so on.
    `numpy.savez` would not do, because it takes some tensor names for its own parameters.
    """
    with atomic_writer(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, value in values.items():
            for key, array in _arrays(name, value):
                with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)


def _arrays(name: str, value: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    if isinstance(value, list | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _arrays(f"{name}.{key}", item)
    elif value is not None:
        array = np.asarray(value)
        yield name, array.astype(str) if array.dtype.hasobject else as_native(array)
