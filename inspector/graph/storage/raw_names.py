"""Names that are not UTF-8: shown with escapes, and saved as the bytes that they were."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from onnx import ModelProto

from inspector.graph.reader.wire import header


def escape_names(model: ModelProto, serialised: bytes) -> dict[str, bytes]:
    """Put escapes in place of bad bytes. Returns the original of each text that changed."""
    originals: dict[str, bytes] = {}

    def escaped(text: str | bytes) -> bytes | None:
        if isinstance(text, str):
            return None
        shown = text.decode("utf-8", "backslashreplace")
        originals[shown] = text
        return shown.encode()

    try:
        _strict_model_class().FromString(serialised)
    except DecodeError:
        _replace_texts(model, escaped)
    return originals


def restore_names(model: ModelProto, originals: Mapping[str, bytes]) -> None:
    if originals:
        _replace_texts(model, originals.get)


@cache
def _strict_model_class() -> Any:
    """ModelProto as proto3, whose parser finds bad UTF-8 far faster than a walk in Python."""
    schema = descriptor_pb2.FileDescriptorProto.FromString(ModelProto.DESCRIPTOR.file.serialized_pb)
    schema.syntax = "proto3"
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    return message_factory.GetMessageClass(
        pool.FindMessageTypeByName(ModelProto.DESCRIPTOR.full_name)
    )


def _replace_texts(message: Any, replacement: Callable[[Any], bytes | None]) -> None:
    for field, value in message.ListFields():
        items = value if hasattr(value, "extend") else [value]
        if field.type == field.TYPE_MESSAGE:
            for item in items:
                _replace_texts(item, replacement)
        elif field.type == field.TYPE_STRING and any(map(replacement, items)):
            texts = [replacement(item) or item.encode() for item in items]
            # Assigning refuses bad bytes; the parser takes them.
            message.ClearField(field.name)
            message.MergeFromString(b"".join(header(field.number, len(t)) + t for t in texts))
