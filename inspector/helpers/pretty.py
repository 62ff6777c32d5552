"""Protos as text, and a model's inputs as plain data."""

import os
from typing import Any

import onnx
from onnx import TypeProto

from inspector.helpers.dtypes import onnx_dtype_name


def pretty_onnx(onx: Any) -> str:
    """A proto, or the model at a path, as text. A value reads `FLOAT[batch,3] x`."""
    if isinstance(onx, str | os.PathLike):
        onx = onnx.load(onx, load_external_data=False)
    if isinstance(onx, onnx.ValueInfoProto):
        return f"{_type_text(onx.type)} {_decoded(onx.name)}"
    try:
        return onnx.printer.to_text(onx)
    except UnicodeDecodeError as error:
        # The printer had finished: only its result, which the error holds, is not UTF-8.
        return _decoded(error.object)


def get_onnx_signature(model: onnx.ModelProto) -> tuple[tuple[Any, ...], ...]:
    """`(name, code, shape)` for each input, and `(name, [(name, code, shape)])` for a sequence."""
    return tuple(_signature(value.name, value.type) for value in model.graph.input)


def _signature(name: str, of: TypeProto) -> tuple[Any, ...]:
    match of.WhichOneof("value"):
        case "sequence_type":
            return name, [_signature(name, of.sequence_type.elem_type)]
        case "map_type":
            return name, {of.map_type.key_type: _signature(name, of.map_type.value_type)}
        case "optional_type":
            return _signature(name, of.optional_type.elem_type)
        case "sparse_tensor_type":
            return name, of.sparse_tensor_type.elem_type, declared_shape(of.sparse_tensor_type)
    return name, of.tensor_type.elem_type, declared_shape(of.tensor_type)


def _type_text(of: TypeProto) -> str:
    match of.WhichOneof("value"):
        case "tensor_type":
            return _tensor_text(of.tensor_type)
        case "sparse_tensor_type":
            return f"SPARSE({_tensor_text(of.sparse_tensor_type)})"
        case "sequence_type":
            return f"SEQUENCE({_type_text(of.sequence_type.elem_type)})"
        case "optional_type":
            return f"OPTIONAL({_type_text(of.optional_type.elem_type)})"
        case "map_type":
            key = _element_text(of.map_type.key_type)
            return f"MAP({key},{_type_text(of.map_type.value_type)})"
    return "?"


def _tensor_text(of: TypeProto.Tensor | TypeProto.SparseTensor) -> str:
    element, shape = _element_text(of.elem_type), declared_shape(of)
    if shape is None:
        return f"{element}?"
    return f"{element}[{','.join('?' if size is None else str(size) for size in shape)}]"


def _element_text(code: int) -> str:
    """A file from a newer onnx can hold codes that this one has no name for."""
    return onnx_dtype_name(code) if code in onnx.helper.get_all_tensor_dtypes() else "?"


def declared_shape(
    of: TypeProto.Tensor | TypeProto.SparseTensor,
) -> tuple[int | str | None, ...] | None:
    return tuple(map(_dimension, of.shape.dim)) if of.HasField("shape") else None


def _dimension(dimension: onnx.TensorShapeProto.Dimension) -> int | str | None:
    # Some exporters write -1 for "any size".
    if dimension.HasField("dim_value") and dimension.dim_value >= 0:
        return int(dimension.dim_value)
    return _decoded(dimension.dim_param) or None


def _decoded(text: str | bytes) -> str:
    """protobuf hands over a name that is not UTF-8 as bytes."""
    return text if isinstance(text, str) else text.decode("utf-8", "backslashreplace")
