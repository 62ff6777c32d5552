"""A tensor as a file stores it, decoded by range."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cache, cached_property
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import SparseTensorProto, TensorProto

from inspector.base.errors import ModelFileError
from inspector.graph.reader.limits import MAX_SPARSE_ELEMENTS
from inspector.graph.storage.sources import Blob
from inspector.graph.value_type import ValueType, dtype_name
from inspector.helpers.dtypes import DTYPES, bit_size

_MAX_RANK = 64  # numpy's


@cache
def element_bits(code: int) -> int:
    """0 for strings and unknown types."""
    return 0 if dtype_name(code) in (None, "string") else bit_size(code)


def packed_bytes(code: int, count: int) -> int:
    return -(-count * element_bits(code) // 8)


def dims_count(dims: Any) -> int:
    """How many elements dims declare. Impossible dims declare none."""
    return math.prod(dims) if len(dims) <= _MAX_RANK and min(dims, default=0) >= 0 else 0


def blob_key(tensor: TensorProto) -> str | None:
    """The location of a tensor that is external."""
    if tensor.data_location != TensorProto.EXTERNAL:
        return None
    return next((entry.value for entry in tensor.external_data if entry.key == "location"), None)


class StoredTensor:
    def __init__(
        self, proto: TensorProto | SparseTensorProto, blobs: Mapping[str, Blob], file: str
    ) -> None:
        self.proto = proto
        self.blobs = blobs
        self.file = file
        self.is_sparse = isinstance(proto, SparseTensorProto)
        self._dense = proto.values if isinstance(proto, SparseTensorProto) else proto
        self.dtype = dtype_name(self._dense.data_type)
        self.shape: tuple[int, ...] = tuple(proto.dims[:])
        self.count = dims_count(self.shape)

    @property
    def name(self) -> str:
        return str(self._dense.name)

    @cached_property
    def type(self) -> ValueType:
        return ValueType("tensor", self.dtype, self.shape)

    @property
    def nbytes(self) -> int:
        if self.is_sparse:
            return sum(part.nbytes for part in self._parts())
        if self._dense.data_type == TensorProto.STRING:
            return sum(map(len, self._dense.string_data))
        return packed_bytes(self._dense.data_type, self.count)

    @cached_property
    def problem(self) -> str | None:
        """Why the values cannot be read. It reads no weights, and allocates nothing."""
        if self.is_sparse:
            inner = next(filter(None, (part.problem for part in self._parts())), None)
            return inner or self._sentence(self._shape_fault() or self._sparse_fault())
        blob = self._blob()
        if blob is not None and blob.source.problem:
            return blob.source.problem
        return self._sentence(self._shape_fault() or self._size_fault())

    def read(self) -> NDArray[Any]:
        return self.read_range(0, self.count).reshape(self.shape)

    def read_range(self, start: int, stop: int) -> NDArray[Any]:
        """Elements `start` to `stop` in C order. The array may be read-only."""
        if self.problem:
            raise ModelFileError(self.problem)
        stop = min(stop, self.count)
        start = min(start, stop)
        if self.is_sparse:
            return self._scattered(start, stop)
        blob = self._blob()
        if blob is None:
            return self._decoded[start:stop]
        code = self._dense.data_type
        if element_bits(code) >= 8:
            dtype = DTYPES[code]
            first, length = start * dtype.itemsize, (stop - start) * dtype.itemsize
            return np.frombuffer(blob.source.read(blob.offset + first, length), dtype)
        # Eight elements of any width end on a byte.
        aligned = start - start % 8
        data = blob.source.read(
            blob.offset + packed_bytes(code, aligned), packed_bytes(code, stop - aligned)
        )
        packed = TensorProto(data_type=code, dims=[stop - aligned], raw_data=data)
        return onnx.numpy_helper.to_array(packed)[start - aligned :]

    def _blob(self) -> Blob | None:
        key = blob_key(self._dense)
        return None if key is None else self.blobs[key]

    @cached_property
    def _decoded(self) -> NDArray[Any]:
        if self._dense.data_type == TensorProto.STRING:
            texts = [text.decode("utf-8", "backslashreplace") for text in self._dense.string_data]
            flat = np.array(texts, dtype=object)
        elif element_bits(code := self._dense.data_type) >= 8 and self._dense.HasField("raw_data"):
            flat = np.frombuffer(self._dense.raw_data, DTYPES[code])
        else:
            try:
                flat = onnx.numpy_helper.to_array(self._dense).reshape(-1)
            except ValueError as error:
                raise ModelFileError(self._sentence(f"cannot be decoded ({error})")) from error
        flat.flags.writeable = False
        return flat

    def _parts(self) -> tuple[StoredTensor, StoredTensor]:
        assert isinstance(self.proto, SparseTensorProto)
        values, indices = self.proto.values, self.proto.indices
        return (
            StoredTensor(values, self.blobs, self.file),
            StoredTensor(indices, self.blobs, self.file),
        )

    @cached_property
    def _sparse_entries(self) -> tuple[NDArray[Any], NDArray[Any]]:
        values, indices = (part.read() for part in self._parts())
        try:
            coordinates = indices.T if indices.ndim == 2 else np.unravel_index(indices, self.shape)
            return np.ravel_multi_index(tuple(coordinates), self.shape), values.reshape(-1)
        except (TypeError, ValueError) as error:
            raise ModelFileError(self._sentence("has indices outside its shape")) from error

    def _scattered(self, start: int, stop: int) -> NDArray[Any]:
        positions, values = self._sparse_entries
        blank: Any = "" if values.dtype == object else 0
        dense = np.full(stop - start, blank, values.dtype)
        inside = (positions >= start) & (positions < stop)
        dense[positions[inside] - start] = values[inside]
        return dense

    def _sentence(self, fault: str | None) -> str | None:
        return fault and f"{self.file}: the tensor {self.name!r} {fault}. Export the model again."

    def _shape_fault(self) -> str | None:
        if self.dtype is None:
            return f"has the unknown element type {self._dense.data_type}"
        shape = self.shape
        is_malformed = len(shape) > _MAX_RANK or min(shape, default=0) < 0
        if is_malformed or (self.count == 0 and math.prod(filter(None, shape)) > 2**58):
            return "has an impossible shape"
        return None

    def _sparse_fault(self) -> str | None:
        values, indices = self._parts()
        if self.count > MAX_SPARSE_ELEMENTS:
            return f"is sparse with more than {MAX_SPARSE_ELEMENTS:,} elements"
        if indices.shape not in ((values.count,), (values.count, len(self.shape))):
            return "has not one index for each of its values"
        return None

    def _size_fault(self) -> str | None:
        tensor, code = self._dense, self._dense.data_type
        blob = self._blob()
        if blob is None and tensor.data_location == TensorProto.EXTERNAL:
            return "is external but names no file"
        if blob is not None or (tensor.HasField("raw_data") and code != TensorProto.STRING):
            held = len(tensor.raw_data) if blob is None else blob.length
            if held == self.nbytes and code != TensorProto.STRING:
                return None
            return f"declares {self.nbytes:,} bytes but holds {held:,}"
        held = len(getattr(tensor, onnx.helper.tensor_dtype_to_field(code)))
        # An entry holds one element, half of a complex one, or a byte of packed ones.
        wanted = {self.count * (2 if "complex" in str(self.dtype) else 1)}
        if 0 < element_bits(code) < 8:
            wanted.add(self.nbytes)
        return None if held in wanted else f"declares {self.count:,} values but holds {held:,}"
