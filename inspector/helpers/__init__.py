"""Pure functions on protos and arrays."""

from typing import TYPE_CHECKING

from inspector.base.lazy import export_lazily

if TYPE_CHECKING:
    from inspector.helpers.arrays import convert_endian as convert_endian
    from inspector.helpers.arrays import from_array_extended as from_array_extended
    from inspector.helpers.arrays import from_array_ml_dtypes as from_array_ml_dtypes
    from inspector.helpers.descriptions import make_hash as make_hash
    from inspector.helpers.descriptions import string_sig as string_sig
    from inspector.helpers.descriptions import string_signature as string_signature
    from inspector.helpers.descriptions import string_type as string_type
    from inspector.helpers.differences import flatten_object as flatten_object
    from inspector.helpers.differences import max_diff as max_diff
    from inspector.helpers.differences import string_diff as string_diff
    from inspector.helpers.dimensions import rename_dynamic_dimensions as rename_dynamic_dimensions
    from inspector.helpers.dimensions import rename_dynamic_expression as rename_dynamic_expression
    from inspector.helpers.dtypes import dtype_to_tensor_dtype as dtype_to_tensor_dtype
    from inspector.helpers.dtypes import np_dtype_to_tensor_dtype as np_dtype_to_tensor_dtype
    from inspector.helpers.dtypes import onnx_dtype_name as onnx_dtype_name
    from inspector.helpers.dtypes import onnx_dtype_to_torch_dtype as onnx_dtype_to_torch_dtype
    from inspector.helpers.dtypes import size_type as size_type
    from inspector.helpers.dtypes import tensor_dtype_to_np_dtype as tensor_dtype_to_np_dtype
    from inspector.helpers.dtypes import torch_dtype_to_onnx_dtype as torch_dtype_to_onnx_dtype
    from inspector.helpers.pretty import get_onnx_signature as get_onnx_signature
    from inspector.helpers.pretty import pretty_onnx as pretty_onnx
else:
    # onnxruntime's process imports a module of this package, and must not import onnx.
    export_lazily(__name__)
