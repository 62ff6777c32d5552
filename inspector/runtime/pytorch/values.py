"""Tensors as the values of a recording."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from inspector.base.errors import FileChangedError
from inspector.helpers.arrays import as_array
from inspector.runtime.pytorch.storages import storage_of
from inspector.runtime.recording import Lasting, Value

_SPOT_CHECKS = 64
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

    def __init__(self, name: str, tensor: Any) -> None:
        self._name = name
        self._tensor = tensor.detach()
        self._spots = self._spot_check()
        self.dtype = array_of(tensor[:0]).dtype
        self.shape = tuple(tensor.shape)
        self.size = tensor.numel() * self.dtype.itemsize

    def read(self, offset: int, length: int) -> bytes:
        if self._spot_check() != self._spots:
            raise FileChangedError(
                f"{self._name}: a weight has changed since it was recorded. Compare again."
            )
        row = self.size // len(self._tensor)
        first, skipped = divmod(offset, row)
        rows = array_of(self._tensor[first : math.ceil((offset + length) / row)])
        return np.ravel(rows).view(np.uint8)[skipped : skipped + length].tobytes()

    def _spot_check(self) -> bytes:
        count = self._tensor.numel()
        spots = torch.arange(0, count, count // _SPOT_CHECKS + 1, device=self._tensor.device)
        return array_of(self._tensor.take(spots)).tobytes()
