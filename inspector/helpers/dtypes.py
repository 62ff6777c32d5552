"""Element types in the three vocabularies: ONNX codes, numpy dtypes and torch dtypes."""

import sys
from typing import Any

import numpy as np
from onnx import TensorProto, helper

DTYPES = {code: helper.tensor_dtype_to_np_dtype(code) for code in helper.get_all_tensor_dtypes()}
_CODES = {dtype: code for code, dtype in DTYPES.items()}
# torch spells its dtypes as numpy and ml_dtypes do.
_CODES_BY_TORCH_NAME = {f"torch.{dtype.name}": code for code, dtype in DTYPES.items()}
# A file packs these, while an array gives each element a whole byte.
_PACKED_BITS = {
    "int2": 2,
    "uint2": 2,
    "int4": 4,
    "uint4": 4,
    "float4_e2m1fn": 4,
    "float6_e2m3fn": 6,
    "float6_e3m2fn": 6,
}


def is_torch(value: object, class_name: str) -> bool:
    """Whether `value` is a `torch.<class_name>`. If torch is not imported, it cannot be."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, getattr(torch, class_name))


def bit_size(code: int) -> int:
    """The bits that one element takes in `raw_data`."""
    if code == TensorProto.STRING:
        raise ValueError("A STRING element has no fixed size.")
    dtype = tensor_dtype_to_np_dtype(code)
    return _PACKED_BITS.get(dtype.name, dtype.itemsize * 8)


def size_type(dtype: Any) -> int:
    """The bytes in one element of a code or dtype."""
    code = int(dtype) if isinstance(dtype, int | np.integer) else dtype_to_tensor_dtype(dtype)
    bits = bit_size(code)
    if bits < 8:
        raise ValueError(f"A {onnx_dtype_name(code)} element takes {bits} bits, not whole bytes.")
    return bits // 8


def onnx_dtype_name(itype: int) -> str:
    """The name of a code: 7 gives "INT64"."""
    if itype not in TensorProto.DataType.values():
        raise ValueError(f"{itype!r} is not an ONNX element type.")
    return str(TensorProto.DataType.Name(int(itype)))


def tensor_dtype_to_np_dtype(tensor_dtype: int) -> np.dtype[Any]:
    """The numpy dtype of a code: from ml_dtypes where numpy has none, and `object` for STRING."""
    if tensor_dtype not in DTYPES:
        raise ValueError(f"{tensor_dtype!r} is not an ONNX element type.")
    return DTYPES[tensor_dtype]


def np_dtype_to_tensor_dtype(dt: Any) -> int:
    """The code of a numpy dtype or scalar type, in either byte order."""
    unknown = f"{dt!r} has no ONNX element type."
    if dt is None:  # numpy would read it as float64.
        raise ValueError(unknown)
    try:
        dtype = np.dtype(dt)
    except TypeError as error:
        raise ValueError(unknown) from error
    if dtype.kind in "OSTU":
        return int(TensorProto.STRING)
    code = _CODES.get(dtype if dtype.isnative else dtype.newbyteorder())
    if code is None:
        raise ValueError(unknown)
    return code


def dtype_to_tensor_dtype(dt: Any) -> int:
    """The code of a numpy or torch dtype."""
    return torch_dtype_to_onnx_dtype(dt) if is_torch(dt, "dtype") else np_dtype_to_tensor_dtype(dt)


def onnx_dtype_to_torch_dtype(itype: int) -> Any:
    """The torch dtype of a code. This imports torch."""
    name = tensor_dtype_to_np_dtype(itype).name
    import torch

    dtype = getattr(torch, name, None)
    if not isinstance(dtype, torch.dtype):
        raise NotImplementedError(f"torch has no dtype for {onnx_dtype_name(itype)}.")
    return dtype


def torch_dtype_to_onnx_dtype(to: Any) -> int:
    """The code of a torch dtype."""
    if not is_torch(to, "dtype"):
        raise ValueError(f"{to!r} is not a torch dtype.")
    if str(to) not in _CODES_BY_TORCH_NAME:
        raise NotImplementedError(f"ONNX has no element type for {to}.")
    return _CODES_BY_TORCH_NAME[str(to)]
