"""Pure functions on protos and arrays."""

from typing import TYPE_CHECKING

from inspector.base.lazy import lazy_exports

if TYPE_CHECKING:
    from inspector.helpers.arrays import convert_endian, from_array_extended, from_array_ml_dtypes
    from inspector.helpers.descriptions import make_hash, string_type
    from inspector.helpers.differences import max_diff, string_diff
    from inspector.helpers.dimensions import rename_dynamic_dimensions, rename_dynamic_expression
    from inspector.helpers.dtypes import (
        dtype_to_tensor_dtype,
        np_dtype_to_tensor_dtype,
        onnx_dtype_name,
        onnx_dtype_to_torch_dtype,
        size_type,
        tensor_dtype_to_np_dtype,
        torch_dtype_to_onnx_dtype,
    )
    from inspector.helpers.nested import flatten_object
    from inspector.helpers.pretty import get_onnx_signature, pretty_onnx
    from inspector.helpers.signatures import string_sig, string_signature
else:
    # onnxruntime's process imports a module of this package, and must not import onnx.
    __getattr__ = lazy_exports(
        __name__,
        {
            "convert_endian": "arrays",
            "dtype_to_tensor_dtype": "dtypes",
            "flatten_object": "nested",
            "from_array_extended": "arrays",
            "from_array_ml_dtypes": "arrays",
            "get_onnx_signature": "pretty",
            "make_hash": "descriptions",
            "max_diff": "differences",
            "np_dtype_to_tensor_dtype": "dtypes",
            "onnx_dtype_name": "dtypes",
            "onnx_dtype_to_torch_dtype": "dtypes",
            "pretty_onnx": "pretty",
            "rename_dynamic_dimensions": "dimensions",
            "rename_dynamic_expression": "dimensions",
            "size_type": "dtypes",
            "string_diff": "differences",
            "string_sig": "signatures",
            "string_signature": "signatures",
            "string_type": "descriptions",
            "tensor_dtype_to_np_dtype": "dtypes",
            "torch_dtype_to_onnx_dtype": "dtypes",
        },
    )

__all__ = [
    "convert_endian",
    "dtype_to_tensor_dtype",
    "flatten_object",
    "from_array_extended",
    "from_array_ml_dtypes",
    "get_onnx_signature",
    "make_hash",
    "max_diff",
    "np_dtype_to_tensor_dtype",
    "onnx_dtype_name",
    "onnx_dtype_to_torch_dtype",
    "pretty_onnx",
    "rename_dynamic_dimensions",
    "rename_dynamic_expression",
    "size_type",
    "string_diff",
    "string_sig",
    "string_signature",
    "string_type",
    "tensor_dtype_to_np_dtype",
    "torch_dtype_to_onnx_dtype",
]
