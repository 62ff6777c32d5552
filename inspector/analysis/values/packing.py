"""Numbers of a few bits, several in a byte, as MatMulNBits and GatherBlockQuantized store them."""

import math

import numpy as np

from inspector.analysis.quantisation import Quantisation
from inspector.analysis.values.elements import Array, Elements


def unpack(
    found: Quantisation, stored: Elements, scale: Elements, zero_point: Elements | None
) -> tuple[Elements, Elements, Elements] | None:
    """The numbers, scales and zero points, all in one rank. None if their sizes do not fit."""
    assert found.packing is not None
    bits, shape = found.packing
    if bits not in (2, 4, 8) or found.block_size < 1 or min(shape) < 1:
        return None
    axis = (found.axis or 0) % len(shape)
    counts = tuple(-(-n // found.block_size) if i == axis else n for i, n in enumerate(shape))
    zeros: Elements | None = Elements.of_value("", np.uint8(2 ** (bits - 1)))
    if zero_point is not None and zero_point.dtype == np.uint8:
        zeros = _unpacked(zero_point, bits, counts)
    elif zero_point is not None:
        zeros = Elements(counts, zero_point.read) if zero_point.size == scale.size else None
    numbers = _unpacked(stored, bits, shape)
    if numbers is None or zeros is None or scale.size != math.prod(counts):
        return None
    return numbers, Elements(counts, scale.read), zeros


def packed(numbers: Array, bits: int, stored_shape: tuple[int, ...]) -> Array:
    """The other way: each row along the last axis goes into the bytes that the file gives it."""
    rows = numbers.reshape(-1, numbers.shape[-1]).astype(np.uint8)
    room = math.prod(stored_shape) // len(rows) * (8 // bits)
    grouped = np.pad(rows, ((0, 0), (0, room - rows.shape[1]))).reshape(-1, 8 // bits)
    return np.asarray(np.bitwise_or.reduce(grouped << _shifts(bits), axis=1)).reshape(stored_shape)


def _unpacked(stored: Elements, bits: int, shape: tuple[int, ...]) -> Elements | None:
    width = shape[-1]
    row_bytes, rest = divmod(stored.size, math.prod(shape[:-1]))
    if rest or row_bytes * 8 < width * bits or stored.dtype != np.uint8:
        return None

    def read(start: int, stop: int) -> Array:
        first, last = start // width, -(-stop // width)
        data = stored.read(first * row_bytes, last * row_bytes)
        numbers = np.stack([data >> shift & 2**bits - 1 for shift in _shifts(bits)], axis=1)
        rows = numbers.reshape(last - first, row_bytes * 8 // bits)[:, :width]
        return np.asarray(rows.ravel()[start - first * width : stop - first * width])

    return Elements(shape, read)


def _shifts(bits: int) -> Array:
    return np.arange(0, 8, bits, dtype=np.uint8)
