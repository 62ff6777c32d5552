"""The type of a value as plain data: element type and shape, or what a container holds."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
import onnx
from onnx import TensorProto, TypeProto

from inspector.helpers.dtypes import DTYPES
from inspector.helpers.pretty import declared_shape

if TYPE_CHECKING:
    from inspector.graph.tensor import Tensor

Dimension: TypeAlias = int | str | None
Shape: TypeAlias = tuple[Dimension, ...]
Kind: TypeAlias = Literal["tensor", "sparse", "sequence", "map", "optional", "opaque"]


_NAMES = {code: dtype.name for code, dtype in DTYPES.items()} | {TensorProto.STRING: "string"}
_CODES = {name: code for code, name in _NAMES.items()}


def dtype_name(code: int) -> str | None:
    """1 gives "float32". None for a code that is unset, or newer than the installed onnx."""
    return _NAMES.get(code)


def dtype_code(name: str | None) -> int:
    return _CODES.get(name or "", TensorProto.UNDEFINED)


def numpy_dtype(name: str | None) -> np.dtype[Any] | None:
    return DTYPES.get(dtype_code(name))


def name_of_dtype(dtype: Any) -> str | None:
    """The name of anything that numpy takes as a dtype, or of an element type's code."""
    if dtype is None or isinstance(dtype, int):
        return dtype_name(dtype or 0)
    if isinstance(dtype, str) and dtype in _CODES:
        return dtype
    return _name_of(np.dtype(dtype))


@lru_cache
def _name_of(dtype: np.dtype[Any]) -> str:
    """numpy spells a name out anew each time, which is slow."""
    return "string" if dtype.kind in "OUST" else dtype.name


def shape_text(shape: Shape | None) -> str:
    """An unknown dimension is "?", and an unknown rank "[…]"."""
    return "[…]" if shape is None else f"[{','.join('?' if d is None else str(d) for d in shape)}]"


@dataclass(frozen=True)
class ValueType:
    """None stands for what is unknown."""

    kind: Kind = "tensor"
    dtype: str | None = None
    shape: Shape | None = None
    # What a sequence, map or optional holds.
    element: ValueType | None = None
    key: str | None = None

    def __str__(self) -> str:
        if self.kind == "map":
            return f"map({self.key or '?'}, {self.element})"
        if self.element is not None:
            return f"{self.kind}({self.element})"
        if self.kind == "opaque":
            return "opaque"
        if self.dtype is None and self.shape is None:
            return "?"
        prefix = "sparse " if self.kind == "sparse" else ""
        return f"{prefix}{self.dtype or '?'}{shape_text(self.shape)}"

    @classmethod
    def from_proto(cls, proto: TypeProto | None) -> ValueType:
        which = None if proto is None else proto.WhichOneof("value")
        if which is None:
            return UNKNOWN
        inner = getattr(proto, which)
        if which == "sequence_type":
            return cls("sequence", element=cls.from_proto(inner.elem_type))
        if which == "optional_type":
            return cls("optional", element=cls.from_proto(inner.elem_type))
        if which == "map_type":
            element = cls.from_proto(inner.value_type)
            return cls("map", element=element, key=dtype_name(inner.key_type))
        if which == "opaque_type":
            return cls("opaque")
        kind: Kind = "tensor" if which == "tensor_type" else "sparse"
        return cls(kind, dtype_name(inner.elem_type), declared_shape(inner))

    def to_proto(self) -> TypeProto:
        helper = onnx.helper
        if self.element is not None:
            element = self.element.to_proto()
            if self.kind == "map":
                return helper.make_map_type_proto(dtype_code(self.key), element)
            if self.kind == "sequence":
                return helper.make_sequence_type_proto(element)
            return helper.make_optional_type_proto(element)
        if self.kind == "opaque" or self == UNKNOWN:
            return TypeProto()
        if self.kind == "sparse":
            return helper.make_sparse_tensor_type_proto(dtype_code(self.dtype), self.shape)
        return helper.make_tensor_type_proto(dtype_code(self.dtype), self.shape)


UNKNOWN = ValueType()
FLOAT16_MAX = 65504


def declared_type(tensor: Tensor) -> ValueType:
    """What the file or an edit says of a tensor. It never infers."""
    return tensor._declared_type()
