"""Messages between the two processes: JSON, followed by the raw bytes of its arrays.

Nothing is pickled, so a child that a model has corrupted can send only data.
"""

import json
import struct
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

_LENGTH = struct.Struct("<Q")


def write_message(stream: IO[bytes], message: Any) -> None:
    """Send one message.

    `message` is JSON data, arrays and bytes. Pass the value of a tensor through `portable`.
    """
    buffers: list[bytes | memoryview] = []

    def describe(item: Any) -> Any:
        if isinstance(item, bytes):
            buffers.append(item)
            return {"$": "bytes", "size": len(item)}
        if isinstance(item, np.generic):
            return item.item()
        if item.dtype.kind in "OSTU":
            return {"$": "strings", "shape": item.shape, "items": [*map(_text, item.flat)]}
        buffers.append(_bytes_of(np.ascontiguousarray(item)))
        return {"$": "array", "dtype": item.dtype.str, "shape": item.shape}

    header = json.dumps(message, default=describe).encode()
    stream.write(_LENGTH.pack(len(header)) + header)
    for buffer in buffers:
        stream.write(buffer)
    stream.flush()


def read_message(stream: IO[bytes]) -> Any:
    """The next message. Raises EOFError when the other process has gone."""

    def restore(item: dict[str, Any]) -> Any:
        match item.get("$"):
            case "array":
                return read_array(stream, item["dtype"], item["shape"])
            case "bytes":
                return _read(stream, item["size"])
            case "strings":
                return np.array(item["items"], object).reshape(item["shape"])
            case "map":
                return dict(item["items"])
        return item

    (length,) = _LENGTH.unpack(_read(stream, _LENGTH.size))
    return json.loads(_read(stream, length), object_hook=restore)


def portable(value: Any) -> Any:
    """A tensor, sequence, map or optional, with its maps in a form that keeps integer keys."""
    if isinstance(value, dict):
        return {"$": "map", "items": [[key, portable(item)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        return [portable(item) for item in value]
    return value


def read_array(stream: Any, dtype: str, shape: list[int]) -> NDArray[Any]:
    if np.dtype(dtype).hasobject:
        raise ValueError("raw bytes cannot hold objects")
    array = np.empty(shape, dtype)
    if stream.readinto(_bytes_of(array)) != array.nbytes:
        raise EOFError
    return array


def _bytes_of(array: NDArray[Any]) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def _text(item: Any) -> str:
    return item.decode("utf-8", "surrogateescape") if isinstance(item, bytes) else str(item)


def _read(stream: IO[bytes], size: int) -> bytes:
    data = stream.read(size)
    if len(data) != size:
        raise EOFError
    return data
