"""Moving the bytes of a tensor out of its proto, and back."""

import itertools
import os
from collections.abc import Iterable

from onnx import TensorProto

from inspector.graph.reader.limits import INLINE_BYTES
from inspector.graph.reader.wire import header
from inspector.graph.storage.sources import Blob, MemorySource

# Random, so that no file can pass off a location of its own as one of ours.
KEY_PREFIX = f"blob-{os.urandom(8).hex()}-"
_numbers = itertools.count()


def refer(tensor: TensorProto, blob: Blob, blobs: dict[str, Blob]) -> None:
    """Make a tensor a reference to `blob`, under a new key of `blobs`."""
    key = f"{KEY_PREFIX}{next(_numbers)}"
    blobs[key] = blob
    point_at(tensor, [("location", key)])


def point_at(tensor: TensorProto, entries: Iterable[tuple[str, str]]) -> None:
    tensor.data_location = TensorProto.EXTERNAL
    del tensor.external_data[:]
    for key, value in entries:
        tensor.external_data.add(key=key, value=value)


def point_at_range(tensor: TensorProto, location: str, offset: int, length: int) -> None:
    point_at(tensor, [("location", location), ("offset", str(offset)), ("length", str(length))])


def move_to_memory(tensor: TensorProto, blobs: dict[str, Blob]) -> None:
    """Turn large raw_data into a reference."""
    data = tensor.raw_data
    if len(data) > INLINE_BYTES and not tensor.data_location and not tensor.external_data:
        blob = Blob(MemorySource(data), 0, len(data), had_location=tensor.HasField("data_location"))
        tensor.ClearField("raw_data")
        refer(tensor, blob, blobs)


def drop_reference(tensor: TensorProto, blob: Blob) -> None:
    del tensor.external_data[:]
    tensor.data_location = TensorProto.DEFAULT
    if not blob.had_location:
        tensor.ClearField("data_location")


def inline(tensor: TensorProto, blob: Blob) -> None:
    drop_reference(tensor, blob)
    if blob.field == TensorProto.RAW_DATA_FIELD_NUMBER:
        tensor.raw_data = blob.read()
    else:
        tensor.MergeFromString(header(blob.field, blob.length) + blob.read())
