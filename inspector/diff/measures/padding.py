"""An output without the positions that stand for padding which the tool added to a sample."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inspector.diff.measures.output_kinds import Reading

_FOR_EACH_TOKEN = re.compile(r"start|end_|token|ids|mask|tag", re.IGNORECASE)
# An encoder of sound gives one frame for a few of its input. A longer axis is time for certain.
_MOST_FRAMES, _LONG = 8, 2000


def real_places(
    name: str, value: Any, reading: Reading, padding: Any, are_tokens: bool
) -> dict[int, NDArray[np.bool_]]:
    """For each axis of the value that runs along the input: which of its places are no padding.

    An axis that may have its length by chance is left whole, since nothing may go uncompared.
    """
    shape: tuple[int, ...] = getattr(value, "shape", ())
    if len(shape) < 2 or shape[0] != len(padding) or not value.size or reading.kind == "detections":
        return {}
    if padding.ndim == 3:
        real = ~padding.all((0, 2)), ~padding.all((0, 1))
        for axis in range(len(shape) - 2, 0, -1):
            stride = len(real[0]) // shape[axis]
            if (shape[axis] * stride, shape[axis + 1] * stride) == padding.shape[1:]:
                return {axis + n: _scaled(real[n], shape[axis + n]) for n in (0, 1)}
        return {}
    places = ~padding.all(0)
    length = len(places)
    if len(shape) == 2 and are_tokens:
        is_along = value.dtype.kind != "f" or _FOR_EACH_TOKEN.search(name)
        return {1: places} if is_along and shape[1] == length else {}
    if are_tokens:
        if len(shape) == 4 and shape[2:] == (length, length) and reading.kind != "cache":
            return {2: places, 3: places}
        axes = (2, 1) if len(shape) == 4 or reading.axis == 1 else (1,)
        return dict.fromkeys([a for a in axes if shape[a] == length][:1], places)
    if shape[-1] == length >= _LONG:
        return {len(shape) - 1: places}
    is_framed = length % shape[1] == 0 and length // shape[1] <= _MOST_FRAMES
    if len(shape) == 3 and reading.axis == -1 and (is_framed or reading.has_scores):
        return {1: _scaled(places, shape[1])}
    return {}


def unpadded(value: Any, places: dict[int, NDArray[np.bool_]]) -> Any:
    for axis, real in places.items():
        value = value.compress(real, axis)
    return value


def _scaled(real: NDArray[np.bool_], length: int) -> NDArray[np.bool_]:
    """A place of the output is real if any place of the input that it covers is."""
    return np.logical_or.reduceat(real, np.arange(length) * len(real) // length)
