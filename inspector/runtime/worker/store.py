"""The values that the child holds for its parent, within a budget of memory."""

import math
import os
import tempfile
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from inspector.runtime.worker.wire import portable, read_array, read_message, write_message

# Mapping such a weight costs less than copying it, and a Gather then reads only its rows.
_MAPPED_BYTES = 2**20


class Store:
    """The held values.

    Past the budget, the values that were used longest ago wait in a file with no name.
    """

    def __init__(self) -> None:
        self.budget = float("inf")
        self._used = 0
        self._in_memory: OrderedDict[int, Any] = OrderedDict()
        self._spilled: dict[int, int] = {}
        self._spill_file: IO[bytes] | None = None
        self._weights: dict[int, tuple[str, int, str, list[int]]] = {}

    def put(self, key: int, value: Any) -> None:
        self._in_memory[key] = value
        self._used += _size(value)
        while self._used > self.budget:
            self._spill(*self._in_memory.popitem(last=False))

    def put_weight(self, key: int, path: str, offset: int, dtype: str, shape: list[int]) -> None:
        """A weight stays in its model's file, and is read each time that it is used."""
        self._weights[key] = (path, offset, dtype, shape)

    def get(self, key: int) -> Any:
        if key in self._in_memory:
            self._in_memory.move_to_end(key)
            return self._in_memory[key]
        if key in self._weights:
            return _read_weight(*self._weights[key])
        if self._spill_file is None or key not in self._spilled:
            raise LookupError("an input of this node could not be computed")
        self._spill_file.seek(self._spilled[key])
        value = read_message(self._spill_file)
        self.put(key, value)
        return value

    def drop(self, key: int) -> None:
        self._used -= _size(self._in_memory.pop(key, None))
        self._spilled.pop(key, None)
        self._weights.pop(key, None)

    def close(self) -> None:
        if self._spill_file is not None:
            self._spill_file.close()

    def _spill(self, key: int, value: Any) -> None:
        self._used -= _size(value)
        if key in self._spilled:
            return
        if self._spill_file is None:
            self._spill_file = tempfile.TemporaryFile()  # noqa: SIM115
        offset = self._spill_file.seek(0, os.SEEK_END)
        write_message(self._spill_file, portable(value))
        self._spilled[key] = offset


def _read_weight(path: str, offset: int, dtype: str, shape: list[int]) -> Any:
    with Path(path).open("rb") as file:
        if math.prod(shape) * np.dtype(dtype).itemsize >= _MAPPED_BYTES:
            # Some file systems cannot be mapped, and a file that is cut off is told by the read.
            with suppress(OSError, ValueError):
                return np.asarray(np.memmap(file, dtype, "r", offset, tuple(shape)))
        file.seek(offset)
        return read_array(file, dtype, shape)


def _size(value: Any) -> int:
    if isinstance(value, list):
        return sum(map(_size, value))
    return value.nbytes if isinstance(value, np.ndarray) else 0
