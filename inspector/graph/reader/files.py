"""Files, bytes and protos become skeletons, without their weights being read."""

import itertools
import stat
from pathlib import Path
from typing import NamedTuple

from google.protobuf.message import DecodeError
from onnx import ModelProto, TensorProto

from inspector.base.errors import ModelFileError
from inspector.graph.protos import all_tensors
from inspector.graph.reader import wire
from inspector.graph.reader.limits import INLINE_BYTES, MAX_PROTO_BYTES
from inspector.graph.reader.other_formats import HEAD_BYTES, lite_domain, what_it_is
from inspector.graph.reader.text_formats import from_text, text_format
from inspector.graph.storage.raw_names import escape_names
from inspector.graph.storage.references import KEY_PREFIX, move_to_memory, refer
from inspector.graph.storage.skeleton import Skeleton
from inspector.graph.storage.sources import (
    Blob,
    ByteSource,
    DataFolder,
    MemorySource,
    OpenFileSource,
)
from inspector.graph.storage.tensors import blob_key, dims_count, packed_bytes

_IN_MEMORY = "model in memory"
# A tensor with more fields than this stores its values one by one, and stays in the skeleton.
_TENSOR_FIELDS = 200
_BYTE_FIELDS = {
    TensorProto.RAW_DATA_FIELD_NUMBER: None,
    TensorProto.FLOAT_DATA_FIELD_NUMBER: (TensorProto.FLOAT, TensorProto.COMPLEX64),
    TensorProto.DOUBLE_DATA_FIELD_NUMBER: (TensorProto.DOUBLE, TensorProto.COMPLEX128),
}


class ReadModel(NamedTuple):
    """The arguments of a Model."""

    skeleton: Skeleton
    file: OpenFileSource | None
    raw_names: dict[str, bytes]


def read_skeleton(path: Path) -> ReadModel:
    file = _open(path)
    form = text_format(path)
    source = file if form is None else MemorySource(from_text(file, str(path), form))
    return _read(source, str(path), file.path)._replace(file=file)


def read_bytes(data: bytes) -> ReadModel:
    return _read(MemorySource(data), _IN_MEMORY, None)


def read_proto(proto: ModelProto) -> ReadModel:
    # Taken apart before it is serialised, since it can hold more than protobuf can write.
    stripped = ModelProto()
    stripped.CopyFrom(proto)
    blobs: dict[str, Blob] = {}
    for tensor in all_tensors(stripped):
        move_to_memory(tensor, blobs)
    return _read(MemorySource(stripped.SerializeToString()), _IN_MEMORY, None, blobs)


def _open(path: Path) -> OpenFileSource:
    try:
        mode = path.stat().st_mode
        if stat.S_ISREG(mode):
            return OpenFileSource(path.absolute())
    except FileNotFoundError as error:
        raise ModelFileError(f"{path}: no such file. Check the path.") from error
    except OSError as error:
        raise ModelFileError(f"{path}: {error.strerror}. Check the path and its rights.") from error
    kind = "a folder" if stat.S_ISDIR(mode) else "a pipe or a device"
    raise ModelFileError(f"{path}: is {kind}. Give the path of a model file.")


def _read(
    source: ByteSource, name: str, path: Path | None, blobs: dict[str, Blob] | None = None
) -> ReadModel:
    if source.size == 0:
        raise ModelFileError(f"{name}: is empty. Download or export it again.")
    if domain := lite_domain(source.read(0, HEAD_BYTES)):
        from inspector.graph.reader.lite_file import read_lite_file
        from inspector.graph.reader.lite_graph import lite_skeleton

        return ReadModel(lite_skeleton(read_lite_file(source, name), domain, name), None, {})
    blobs = blobs or {}
    try:
        data = _without_weights(source, blobs)
        proto = _parse(data)
    except wire.PastLimitError as error:
        raise ModelFileError(f"{name}: {error}, which is past the limit. Split it.") from error
    except (wire.NotProtobufError, DecodeError) as error:
        raise _not_a_model(source, name, "is truncated or not ONNX") from error
    if not proto.HasField("graph"):
        raise _not_a_model(source, name, "has no graph, so it is truncated or not ONNX")
    # Opsets came with IR version 3, and are written after the graph.
    if not proto.opset_import and proto.ir_version not in (1, 2):
        raise _not_a_model(source, name, "has no opset, so it is truncated or not ONNX")
    raw_names = escape_names(proto, data)
    if data.count(b"location") > data.count(KEY_PREFIX.encode()):
        _refer_to_data_files(proto, blobs, DataFolder(path, name))
    return ReadModel(Skeleton(proto, blobs, name), None, raw_names)


def _not_a_model(source: ByteSource, name: str, cause: str) -> ModelFileError:
    known = what_it_is(source.read(0, HEAD_BYTES))
    return ModelFileError(f"{name}: {known or f'{cause}. Download or export it again.'}")


def _without_weights(source: ByteSource, blobs: dict[str, Blob]) -> bytes:
    def lifted(start: int, end: int) -> list[wire.Piece]:
        if end - start > MAX_PROTO_BYTES:
            raise wire.PastLimitError("holds a tensor of more than 2 GB outside external data")
        return [_lift(source, start, end, blobs) or source.read(start, end - start)]

    def is_large(start: int, end: int) -> bool:
        return end - start > INLINE_BYTES

    # onnxruntime takes no sparse tensor whose parts are references.
    rewriter = wire.TensorRewriter(source, is_large, lifted, skips_sparse=True)
    return b"".join(piece for piece in rewriter.model() if isinstance(piece, bytes))


def _lift(source: ByteSource, start: int, end: int, blobs: dict[str, Blob]) -> bytes | None:
    """A tensor as a reference to its own bytes in the source. None if it cannot be one."""
    fields = list(itertools.islice(wire.fields(source, start, end), _TENSOR_FIELDS))
    holders = [field for field in fields if field.number in _BYTE_FIELDS]
    if len(fields) == _TENSOR_FIELDS or len(holders) != 1:
        return None
    data = holders[0]
    if data.kind != wire.DELIMITED or data.end - data.payload <= INLINE_BYTES:
        return None
    tensor = TensorProto.FromString(
        source.read(start, data.start - start) + source.read(data.end, end - data.end)
    )
    types = _BYTE_FIELDS[data.number]
    if tensor.data_location or tensor.external_data or (types and tensor.data_type not in types):
        return None
    had_location = tensor.HasField("data_location")
    refer(
        tensor,
        Blob(source, data.payload, data.end - data.payload, data.number, had_location),
        blobs,
    )
    return bytes(tensor.SerializeToString())


def _parse(data: bytes) -> ModelProto:
    proto = ModelProto()
    try:
        proto.ParseFromString(data)
    except DecodeError:
        # protobuf does not tell deep nesting from damage. A walk of every message does.
        wire.TensorRewriter(MemorySource(data), lambda *_: True, lambda *_: []).model()
        raise
    return proto


def _refer_to_data_files(proto: ModelProto, blobs: dict[str, Blob], folder: DataFolder) -> None:
    for tensor in all_tensors(proto):
        key = blob_key(tensor)
        if key is not None and key not in blobs:
            declared = packed_bytes(tensor.data_type, dims_count(tensor.dims))
            refer(tensor, folder.blob(tensor, declared), blobs)
