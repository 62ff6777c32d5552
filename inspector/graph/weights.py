"""Reading constants without keeping them in memory."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inspector.base.errors import ModelFileError
from inspector.graph.node import Node
from inspector.graph.operators import plain_domain
from inspector.graph.storage.tensors import StoredTensor, packed_bytes
from inspector.graph.tensor import Constant, Tensor
from inspector.graph.value_type import declared_type, dtype_code

CHUNK_ELEMENTS = 2**20

_LITERAL_TYPES = {
    "value_float": np.float32,
    "value_floats": np.float32,
    "value_int": np.int64,
    "value_ints": np.int64,
    "value_string": object,
    "value_strings": object,
}


def _on_file(constant: Constant) -> StoredTensor | None:
    return constant._stored if constant._values is None else None


def read_values(constant: Constant) -> NDArray[Any]:
    """The whole array, which the caller must not change."""
    stored = _on_file(constant)
    return stored.read() if stored else constant.values


def read_range(constant: Constant, start: int, stop: int) -> NDArray[Any]:
    """Elements `start` to `stop` in C order, which the caller must not change."""
    if stored := _on_file(constant):
        return stored.read_range(start, stop)
    values = constant.values
    # `flat` copies one element at a time.
    return (values.reshape(-1) if values.flags.c_contiguous else values.flat)[start:stop]


def read_chunks(constant: Constant, size: int = CHUNK_ELEMENTS) -> Iterator[NDArray[Any]]:
    if problem := weight_problem(constant):
        raise ModelFileError(problem)
    for start in range(0, element_count(constant), size):
        yield read_range(constant, start, start + size)


def element_count(constant: Constant) -> int:
    """A sparse tensor counts at its dense size."""
    stored = _on_file(constant)
    return stored.count if stored else constant.values.size


def byte_count(constant: Constant) -> int:
    """The bytes that the values take in a file."""
    if stored := _on_file(constant):
        return stored.nbytes
    dtype = declared_type(constant).dtype
    if dtype == "string":
        texts = constant.values.flat
        return sum(len(text if isinstance(text, bytes) else str(text).encode()) for text in texts)
    return packed_bytes(dtype_code(dtype), constant.values.size)


def is_sparse(constant: Constant) -> bool:
    return constant._stored is not None and constant._stored.is_sparse


def weight_problem(constant: Constant) -> str | None:
    """Why the values cannot be read: missing or refused data, or a wrong size."""
    stored = _on_file(constant)
    return stored.problem if stored else None


def constant_of(tensor: Tensor) -> Constant | None:
    """The initializer itself, or what the Constant node that makes the tensor holds."""
    if isinstance(tensor, Constant):
        return tensor
    return None if tensor.producer is None else _held_by(tensor.producer, tensor.name)


def _held_by(node: Node, name: str) -> Constant | None:
    if node.op != "Constant" or plain_domain(node.domain):
        return None
    for key, value in node.attrs.items():
        if isinstance(value, Constant):
            return value
        if isinstance(value, np.ndarray):
            return Constant(name, value)
        if key in _LITERAL_TYPES:
            try:
                return Constant(name, np.array(value, _LITERAL_TYPES[key]))
            except (TypeError, ValueError):
                # In a function, the value can be an attribute that the caller gives.
                return None
    return None
