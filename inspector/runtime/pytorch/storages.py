"""Which elements of memory a tensor stands for, so that a write through a view can be followed."""

from typing import Any, NamedTuple

import numpy as np
import torch


class StorageView(NamedTuple):
    dtype: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...] = ()
    offset: int = 0

    @classmethod
    def of(cls, tensor: Any) -> "StorageView":
        if storage_of(tensor) is tensor:
            return cls(tensor.dtype, ())
        return cls(tensor.dtype, tuple(tensor.shape), tensor.stride(), tensor.storage_offset())

    def over(self, tensor: Any) -> Any:
        """This view of the memory that `tensor` lies in."""
        blank = torch.empty(0, dtype=self.dtype, device=tensor.device)
        return blank.set_(tensor.untyped_storage(), self.offset, self.shape, self.strides)

    def indices_in(self, whole: "StorageView") -> Any:
        """The index of each element in `whole`. None if that does not hold them all."""
        if self.dtype != whole.dtype or not whole.shape or 0 in whole.strides:
            return None
        places = torch.full((max(self._end(), whole._end()),), -1)
        numbers = torch.arange(torch.Size(whole.shape).numel()).view(whole.shape)
        places.as_strided(*whole[1:]).copy_(numbers)
        flat = places.as_strided(*self[1:]).numpy()
        if (flat < 0).any():
            return None
        return np.stack(np.unravel_index(flat, whole.shape), -1)

    def _end(self) -> int:
        steps = zip(self.shape, self.strides, strict=True)
        return self.offset + 1 + sum(max(size - 1, 0) * stride for size, stride in steps)


def storage_of(tensor: Any) -> Any:
    """The memory that a tensor lies in.

    A sparse or nested tensor has no plain storage, and stands for its own.
    """
    is_plain = tensor.layout == torch.strided and not tensor.is_nested
    return tensor.untyped_storage() if is_plain else tensor
