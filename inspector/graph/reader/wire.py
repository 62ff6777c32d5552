"""Protobuf's wire format, walked so that the bytes of weights never pass through a parser."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from onnx import AttributeProto, GraphProto, ModelProto, SparseTensorProto, TensorProto

from inspector.graph.reader.limits import MAX_NESTING, MAX_NODES, MAX_PROTO_BYTES
from inspector.graph.storage.sources import Blob, ByteSource

_VARINT, _FIXED64, DELIMITED, _FIXED32 = 0, 1, 2, 5
_WINDOW_BYTES = 16 * 1024
_LONGEST_HEADER = 20
_MAX_FIELDS = 4 * MAX_NODES
# Tree ensembles hold millions of floats, ints or strings in an attribute, each a field of its own.
_LIST_FIELDS = (7, 8, 9)

Piece: TypeAlias = bytes | Blob


class NotProtobufError(Exception):
    """The bytes are not a protobuf message, or are cut short."""


class PastLimitError(Exception):
    """The message is past a limit, which the text names."""


TOO_DEEP = f"nests graphs more than {MAX_NESTING} deep"


class Field(NamedTuple):
    number: int
    kind: int
    start: int
    payload: int
    end: int


def header(number: int, length: int) -> bytes:
    """What comes before the payload of a length-delimited field."""
    encoded = bytearray()
    for value in (number << 3 | DELIMITED, length):
        while value > 0x7F:
            encoded.append(value & 0x7F | 0x80)
            value >>= 7
        encoded.append(value)
    return bytes(encoded)


def _varint(window: bytes, index: int) -> tuple[int, int]:
    if index < len(window) and window[index] < 0x80:
        return window[index], index + 1
    value = 0
    for shift in range(0, 70, 7):
        if index >= len(window):
            raise NotProtobufError
        byte = window[index]
        index += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, index
    raise NotProtobufError


def fields(source: ByteSource, position: int, end: int) -> Iterator[Field]:
    window, base, refill_at = b"", position, position
    while position < end:
        if position >= refill_at:
            window, base = source.read(position, min(_WINDOW_BYTES, end - position)), position
            refill_at = base + _WINDOW_BYTES - _LONGEST_HEADER
        tag, index = _varint(window, position - base)
        number, kind = tag >> 3, tag & 7
        if kind == DELIMITED:
            length, index = _varint(window, index)
        elif kind == _VARINT:
            length = _varint(window, index)[1] - index
        elif kind in (_FIXED32, _FIXED64):
            length = 4 if kind == _FIXED32 else 8
        else:
            raise NotProtobufError
        if number == 0 or base + index + length > end:
            raise NotProtobufError
        yield Field(number, kind, position, base + index, base + index + length)
        position = base + index + length


@dataclass
class TensorRewriter:
    """Copies a serialised model, with some of its tensors written anew."""

    source: ByteSource
    # Whether a range of the source can hold a tensor of interest.
    worth_a_look: Callable[[int, int], bool]
    rewrite: Callable[[int, int], list[Piece]]
    skips_sparse: bool = False
    _nodes: int = 0
    _fields: int = 0
    _copied: int = 0

    def model(self) -> list[Piece]:
        return self._message(0, self.source.size, ModelProto.DESCRIPTOR, 0)

    def _message(self, start: int, end: int, descriptor: Any, depth: int) -> list[Piece]:
        if descriptor is TensorProto.DESCRIPTOR:
            return self.rewrite(start, end)
        if depth > 3 * MAX_NESTING + 6:
            raise PastLimitError(TOO_DEEP)
        pieces: list[Piece] = []
        copied_to = start
        is_graph = descriptor is GraphProto.DESCRIPTOR
        lists = _LIST_FIELDS if descriptor is AttributeProto.DESCRIPTOR else ()
        for field in fields(self.source, start, end):
            if field.number in lists and not pieces:
                break
            self._count(is_node=is_graph and field.number == GraphProto.NODE_FIELD_NUMBER)
            if field.kind != DELIMITED or not self.worth_a_look(field.payload, field.end):
                continue
            inner = self._message_type(descriptor, field.number)
            if inner is not None:
                body = self._message(field.payload, field.end, inner, depth + 1)
                pieces.append(self._copy(copied_to, field.start))
                pieces += [header(field.number, sum(map(len, body))), *body]
                copied_to = field.end
        return [*pieces, self._copy(copied_to, end)]

    def _message_type(self, descriptor: Any, number: int) -> Any:
        known = descriptor.fields_by_number.get(number)
        inner = None if known is None else known.message_type
        return None if self.skips_sparse and inner is SparseTensorProto.DESCRIPTOR else inner

    def _count(self, *, is_node: bool) -> None:
        self._nodes += is_node
        self._fields += 1
        if self._nodes > MAX_NODES:
            raise PastLimitError(f"has more than {MAX_NODES:,} nodes")
        if self._fields > _MAX_FIELDS:
            raise PastLimitError(f"has more than {_MAX_FIELDS:,} nodes, tensors and types")

    def _copy(self, start: int, end: int) -> bytes:
        self._copied += end - start
        if self._copied > MAX_PROTO_BYTES:
            raise PastLimitError("holds more than 2 GB besides its weights")
        return self.source.read(start, end - start) if end > start else b""
