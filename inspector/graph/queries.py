"""Questions about protos, for those who translate a model into something else."""

import math
from pathlib import Path
from typing import Any

import onnx
from onnx import GraphProto, ModelProto, SparseTensorProto, TensorProto, ValueInfoProto, helper
from onnx.external_data_helper import uses_external_data

from inspector.base.files import PathLike
from inspector.graph.operators import opsets_of
from inspector.graph.protos import all_graphs, all_tensors
from inspector.graph.storage.tensors import StoredTensor
from inspector.graph.value_type import ValueType

_LOWEST_OPSET = 12


def load_model(onnx_file: PathLike) -> ModelProto:
    """Load a model with its weights, check it, and convert an opset below 12 to 12."""
    model = onnx.load(onnx_file, load_external_data=False)
    # External data is found only beside a path. It comes in last, as it may pass 2 GB.
    external = any(map(uses_external_data, all_tensors(model)))
    onnx.checker.check_model(onnx_file if external else model)
    if opsets_of(model).get("", _LOWEST_OPSET) < _LOWEST_OPSET:
        model = onnx.version_converter.convert_version(model, _LOWEST_OPSET)
    onnx.load_external_data_for_model(model, str(Path(onnx_file).absolute().parent))
    return model


def get_value_info(graph: GraphProto, name: str) -> ValueInfoProto | None:
    """What a graph, or else one of its bodies, declares about a tensor or stores under its name."""
    for scope in all_graphs(graph):
        values: list[ValueInfoProto] = [*scope.input, *scope.value_info, *scope.output]
        for value in values:
            if value.name == name:
                return value
        stored = _initializers(scope).get(name)
        if stored is not None:
            dense = stored.values if isinstance(stored, SparseTensorProto) else stored
            return helper.make_tensor_value_info(name, dense.data_type, stored.dims)
    return None


def get_graph_inputs_with_initializers(
    graph: GraphProto,
) -> list[tuple[ValueInfoProto, TensorProto | SparseTensorProto]]:
    """Each input that has a stored value, with that value, in input order."""
    stored = _initializers(graph)
    return [(value, stored[value.name]) for value in graph.input if value.name in stored]


def get_graph_inputs_without_initializers(graph: GraphProto) -> list[ValueInfoProto]:
    """The inputs that the caller must feed, in input order."""
    stored = _initializers(graph)
    return [value for value in graph.input if value.name not in stored]


class PreparedValue:
    """A value as a language of scalars and matrices sees it."""

    def __init__(
        self, value_info: ValueInfoProto, initializer: TensorProto | SparseTensorProto | None = None
    ) -> None:
        self.identifier_name: str = value_info.name
        self.description: str = value_info.doc_string
        self.initializer = initializer
        declared = ValueType.from_proto(value_info.type)
        subject = f"{value_info.name!r} is {declared}"
        self.value_type = _value_type(declared, subject)
        sizes = [size for size in declared.shape or () if isinstance(size, int)]
        if declared.shape is None or len(sizes) < len(declared.shape):
            raise NotImplementedError(f"{subject}, and every dimension must be fixed.")
        self.data_type = "scalar" if sizes in ([], [1]) else "matrix"
        if self.data_type == "matrix" and self.value_type != "double":
            raise NotImplementedError(f"{subject}, and a matrix must hold floats.")
        self.shape = [sizes[0], math.prod(sizes[1:])] if len(sizes) > 2 else sizes or [1]
        self.initializer_values = None if initializer is None else _flat_values(initializer)


def _initializers(graph: GraphProto) -> dict[str, TensorProto | SparseTensorProto]:
    return {
        **{tensor.name: tensor for tensor in graph.initializer},
        **{sparse.values.name: sparse for sparse in graph.sparse_initializer},
    }


def _value_type(declared: ValueType, subject: str) -> str:
    kinds = {"float": "double", "int": "integer", "bool": "boolean", "string": "string"}
    for part, value_type in kinds.items():
        if part in (declared.dtype or ""):
            return value_type
    raise NotImplementedError(f"{subject}, not a tensor of floats, integers, booleans or strings.")


def _flat_values(tensor: TensorProto | SparseTensorProto) -> list[Any]:
    if isinstance(tensor, TensorProto) and uses_external_data(tensor):
        # A proto does not know its folder, so onnx looks from the working directory.
        return list(onnx.numpy_helper.to_array(tensor).ravel().tolist())
    return list(StoredTensor(tensor, {}, "the model").read().ravel().tolist())
