"""Fixing and freeing the dimensions of a model's inputs."""

from collections.abc import Iterator, Mapping
from typing import Any

from onnx import TensorShapeProto

from inspector.analysis.shapes.symbols import input_symbols, named_input_type
from inspector.base.text import did_you_mean
from inspector.edit.result import Caution, EditResult, refusal, require_text
from inspector.edit.soundness import Inference, unknown_symbol, verified
from inspector.graph.loader import ModelLike, load
from inspector.graph.model import Model
from inspector.graph.protos import all_graphs
from inspector.graph.storage.skeleton import model_from_skeleton, skeleton_of
from inspector.graph.tensor import Variable
from inspector.graph.value_type import declared_type

_LARGEST_SIZE = 2**63 - 1


def fix_dimension(model: ModelLike, name: str, size: int) -> EditResult:
    """Give a free dimension of the inputs a size. An unnamed axis 0 of `x` is called `x_dim0`."""
    source = load(model)
    if name not in input_symbols(source):
        raise unknown_symbol(source, name, input_symbols(source))
    edited = with_sizes(source, {name: size})
    return verified(source, edited, f"Fixed {name} at {size}.", f"fix {name} at {size}")


def free_dimension(model: ModelLike, name: str, axis: int, symbol: str) -> EditResult:
    """Let an axis of the input `name` take any size, under the name `symbol`."""
    source = load(model)
    edited = source.copy()
    require_text(source, symbol)
    tensor = _input(edited, name)
    declared = declared_type(tensor)
    shape = list(declared.shape or ())
    if not -len(shape) <= axis < len(shape):
        raise refusal(source, f"{name!r} is {declared}, with no axis {axis}. Count from 0.")
    if not symbol or symbol.isdecimal():
        raise refusal(source, f"{symbol!r} cannot name a dimension. Give a word, such as batch.")
    old, shape[axis] = shape[axis], symbol
    if old == symbol:
        return EditResult(edited, ())
    tensor.shape = shape
    change = f"The input {name!r} is now {declared_type(tensor)} (was {declared})."
    result = verified(source, edited, change, f"free axis {axis} of {name!r}")
    if isinstance(old, int) and (failure := _at_another_size(result.model, symbol, old)):
        return EditResult(result.model, (*result.changes, failure))
    return result


def with_sizes(model: Model, dims: Mapping[str, int]) -> Model:
    """A copy in which each of these symbols is a number, wherever a type is declared."""
    for name, size in dims.items():
        if not 0 <= size <= _LARGEST_SIZE:
            raise refusal(model, f"{name} cannot be {size}. Give a size from 0 to 2^63 − 1.")
    skeleton = skeleton_of(model)
    inputs = {value.name: value.type.tensor_type.shape.dim for value in skeleton.proto.graph.input}
    for tensor in model.graph.inputs:
        # Only here do the unnamed axes have names.
        names = named_input_type(tensor).shape or ()
        for dimension, known in zip(inputs[tensor.name], names, strict=False):
            if isinstance(known, str) and known in dims:
                dimension.dim_value = dims[known]
    for graph in all_graphs(skeleton.proto.graph):
        for value in (*graph.input, *graph.output, *graph.value_info):
            for dimension in _dimensions(value.type):
                if dimension.dim_param in dims:
                    dimension.dim_value = dims[dimension.dim_param]
    return model_from_skeleton(skeleton, like=model)


def _input(model: Model, name: str) -> Variable:
    inputs = {t.name: t for t in model.graph.inputs if isinstance(t, Variable)}
    if name not in inputs:
        hint = did_you_mean(name, inputs, f"Choose from {', '.join(map(repr, inputs))}.")
        raise refusal(model, f"{name!r} is not an input. {hint}")
    return inputs[name]


def _at_another_size(model: Model, symbol: str, old: int) -> str | None:
    """Not a refusal: the model runs as before, and further edits may free the rest."""
    other = 2 * old or 1
    failure = Inference(model, {symbol: other}).new_failure(Inference(model, {symbol: old}))
    return failure and Caution(
        f"Warning: the model still holds that size. At {other}, the {failure}."
    )


def _dimensions(message: Any) -> Iterator[TensorShapeProto.Dimension]:
    """Those in a type, however deep in sequences, optionals and maps."""
    for field, value in message.ListFields():
        if field.name == "dim":
            yield from value
        elif field.message_type is not None:
            yield from _dimensions(value)
