"""Tensors as the values of a recording."""

import math
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray

from inspector.base.errors import FileChangedError
from inspector.helpers.arrays import as_array
from inspector.runtime.pytorch.storages import storage_of
from inspector.runtime.recording import Lasting, Value

_SPOT_CHECKS = 64
# Weights are read a row at a time, which is slow for a transposed one, or one on a GPU.
_AHEAD_BYTES = 2**24
_NOTHING = np.empty(0, np.uint8)
_SMALL_ELEMENTS = 2**14


def array_of(tensor: Any) -> NDArray[Any]:
    """A copy. A complex number is two floats, as the exporters have it."""
    if tensor.is_nested:
        tensor = tensor.to_padded_tensor(0)
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor.resolve_conj())
    # Memory that numpy has seen can never be resized, so it sees a copy.
    return as_array(tensor.to_dense().to("cpu", copy=True, memory_format=torch.contiguous_format))


def own_value(name: str, tensor: Any) -> Value:
    """One of the module's own tensors, or a view of one. Only a small one is copied."""
    is_plain = storage_of(tensor) is not tensor and not (tensor.is_quantized or tensor.is_complex())
    is_large = tensor.numel() > _SMALL_ELEMENTS
    return _Parameter(name, tensor) if is_plain and is_large else array_of(tensor)


class _Parameter(Lasting):
    """A tensor that stays in the user's module. Spot checks tell if it has changed since."""

    # Which one was read last, up to where, and the bytes that come next.
    _latest: ClassVar[tuple[object, int, NDArray[np.uint8]]] = None, 0, _NOTHING

    def __init__(self, name: str, tensor: Any) -> None:
        self._name = name
        self._tensor = tensor.detach()
        self.dtype = array_of(tensor[:0]).dtype
        self.shape = tuple(tensor.shape)
        self.size = tensor.numel() * self.dtype.itemsize
        self._row_bytes = self.size // len(tensor)
        self._key = object()
        self._spots = self._spot_check()

    def read(self, offset: int, length: int) -> bytes:
        key, position, ahead = _Parameter._latest
        follows = key is self._key and position == offset
        if not follows or len(ahead) < length:
            first, skipped = divmod(offset, self._row_bytes)
            end = offset + length + _AHEAD_BYTES * follows
            ahead = self._rows(first, math.ceil(end / self._row_bytes))[skipped:]
        _Parameter._latest = self._key, offset + length, ahead[length:] if follows else _NOTHING
        return ahead[:length].tobytes()

    def _rows(self, start: int, stop: int) -> NDArray[np.uint8]:
        if self._spot_check() != self._spots:
            raise FileChangedError(
                f"{self._name}: a weight has changed since it was recorded. Compare again."
            )
        return array_of(self._tensor[start:stop]).reshape(-1).view(np.uint8)

    def _spot_check(self) -> bytes:
        count = self._tensor.numel()
        spots = torch.arange(0, count, count // _SPOT_CHECKS + 1, device=self._tensor.device)
        return array_of(self._tensor.take(spots)).tobytes()
