"""One way to read an array in memory and a weight on disk."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from inspector.base.errors import InputError
from inspector.base.progress import Progress
from inspector.graph.tensor import Constant
from inspector.graph.weights import read_range

Array: TypeAlias = NDArray[Any]

# The most elements that are read at once.
PIECE = 1 << 18


@dataclass(frozen=True)
class Elements:
    shape: tuple[int, ...]
    # Gives the elements from `start` up to `stop`, in C order.
    read: Callable[[int, int], Array]

    @classmethod
    def of_weight(cls, constant: Constant) -> "Elements":
        return cls(tuple(constant.shape), partial(read_range, constant))

    @classmethod
    def of_value(cls, name: str, value: object) -> "Elements":
        """A sequence of tensors of one shape gains a first axis."""
        if isinstance(value, list) and len({getattr(item, "shape", None) for item in value}) == 1:
            value = np.stack(value) if isinstance(value[0], np.ndarray) else value
        if not isinstance(value, np.ndarray | np.generic):
            from inspector.helpers import string_type

            kind = string_type(value, with_shape=True, ignore=True)
            raise InputError(f"{name!r} holds {kind}, which is not one array. Choose a tensor.")
        flat = np.ravel(value)
        return cls(value.shape, lambda start, stop: flat[start:stop])

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.read(0, min(1, self.size)).dtype

    @property
    def is_text(self) -> bool:
        return self.dtype.kind in "OSU"

    def whole(self) -> Array:
        return self.read(0, self.size).reshape(self.shape)

    def pieces(self, progress: Progress) -> Iterator[Array]:
        for start in range(0, self.size, PIECE):
            progress.report("Reading values", start, self.size)
            yield self.read(start, min(start + PIECE, self.size))

    def take(self, axes: Sequence[Sequence[int] | Array]) -> Array:
        """The elements at every combination of these positions, as `numpy.ix_` picks them."""
        if not self.shape:
            return self.read(0, 1).reshape(())
        wanted = np.ravel_multi_index(np.ix_(*axes), self.shape)
        order = np.argsort(wanted, axis=None, kind="stable")
        places = wanted.ravel()[order]
        runs = np.split(places, np.flatnonzero(np.diff(places // PIECE)) + 1)
        found = np.concatenate(
            [self.read(int(run[0]), int(run[-1]) + 1)[run - run[0]] for run in runs]
        )
        result = np.empty_like(found)
        result[order] = found
        return result.reshape(np.shape(wanted))
