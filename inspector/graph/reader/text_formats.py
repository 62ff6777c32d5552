"""Models in onnx's text formats: JSON, protobuf's text, and onnx's own syntax."""

import itertools
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
from onnx import ModelProto, TensorProto

from inspector.base.errors import ModelFileError, WriteError
from inspector.base.text import listed
from inspector.graph.reader.limits import MAX_NESTING, MAX_TEXT_BYTES
from inspector.graph.reader.other_formats import HEAD_BYTES, what_it_is
from inspector.graph.reader.wire import TOO_DEEP
from inspector.graph.storage.sources import ByteSource

# The other formats have a word for each field of the proto.
_OWN_SYNTAX = "onnxtxt"


def text_format(path: Path) -> str | None:
    """onnx's name for the text format that the extension stands for."""
    form = onnx.serialization.registry.get_format_from_file_extension(path.suffix.lower())
    return None if form == "protobuf" else form


def from_text(file: ByteSource, name: str, form: str) -> bytes:
    """The model, serialised as in an .onnx file."""
    if file.size > MAX_TEXT_BYTES:
        raise ModelFileError(
            f"{name}: is past the limit of {MAX_TEXT_BYTES >> 20} MiB for text. Save it as .onnx."
        )
    if file.size == 0:
        return b""
    data = file.read(0, file.size)
    try:
        proto = _parsed(data, form)
    # Each of the three parsers has errors of its own.
    except Exception as error:
        known = what_it_is(data[:HEAD_BYTES])
        cause = " ".join(str(error).split())[:200]
        raise ModelFileError(
            f"{name}: {known or f'is not a UTF-8 model in the {form} format: {cause}. Mend that.'}"
        ) from error
    return bytes(proto.SerializeToString())


def to_text(proto: ModelProto, path: Path, form: str) -> bytes:
    advice = "Save it as .txtpb or .onnx."
    try:
        text: bytes = onnx.serialization.registry.get(form).serialize_proto(proto)
        if form != _OWN_SYNTAX:
            return text
        lost = set(_fields_in_use(proto)).difference(_fields_in_use(_parsed(text, form)))
    except (ValueError, onnx.parser.ParseError) as error:
        raise WriteError(f"{path}: the {form} format cannot hold this model. {advice}") from error
    if lost:
        raise WriteError(f"{path}: the {form} format would lose {listed(sorted(lost))}. {advice}")
    return text


def _parsed(data: bytes, form: str) -> ModelProto:
    text = data.decode("utf-8-sig")
    if _bracket_depth(text) > 8 * MAX_NESTING:
        raise ValueError(f"it {TOO_DEEP}")
    with warnings.catch_warnings(action="ignore"):
        proto: ModelProto = onnx.serialization.registry.get(form).deserialize_proto(
            text, ModelProto()
        )
    return proto


def _bracket_depth(text: str) -> int:
    """onnx's own text parser recurses without a limit, and would crash the process."""
    tokens = re.finditer(r'"(?:[^"\\]++|\\.)*+"|([(\[{])|([)\]}])', text)
    steps = (1 if token[1] else -1 if token[2] else 0 for token in tokens)
    return max(itertools.accumulate(steps), default=0)


def _fields_in_use(message: Any) -> Iterator[str]:
    for field, value in message.ListFields():
        # A tensor's values may come back in another field.
        if value and not (isinstance(message, TensorProto) and field.name.endswith("_data")):
            yield field.full_name.removeprefix("onnx.")
        if field.message_type is not None:
            for item in value if hasattr(value, "extend") else [value]:
                yield from _fields_in_use(item)
