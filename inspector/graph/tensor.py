"""The values of a graph."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
from numpy.typing import NDArray
from onnx import TypeProto

from inspector.base.displayed import Displayed
from inspector.base.text import visible
from inspector.graph.links import Links, Watched, unique
from inspector.graph.storage.tensors import StoredTensor
from inspector.graph.value_type import (
    UNKNOWN,
    Dimension,
    Shape,
    ValueType,
    name_of_dtype,
    numpy_dtype,
)

if TYPE_CHECKING:
    from inspector.graph.graph import Graph
    from inspector.graph.node import Node

_UNSET: Any = object()


class Tensor(Displayed):
    """A value between nodes. `inputs` are the nodes that make it, `outputs` those that read it."""

    DYNAMIC = -1

    name: str
    inputs: Watched[Node] = Watched("_inputs")
    outputs: Watched[Node] = Watched("_outputs")
    _inputs: Links[Node]
    _outputs: Links[Node]
    # The graph that lists it as an input or an initializer.
    _graph: Graph | None = None

    # Variables and constants turn into each other in place, so the state of both lives here.
    _type_proto: TypeProto | None = None
    _dtype: Any = _UNSET
    _shape: Any = _UNSET
    # What `shape` gave out, by which an edit in place shows. An edited shape is saved with the
    # element type that was known then.
    _lent_shape: Any = _UNSET
    _lent_dtype: str | None = None
    _stored: StoredTensor | None = None
    _values: NDArray[Any] | None = None

    def __init__(self) -> None:
        raise NotImplementedError("Tensor is a base class. Make a Variable or a Constant.")

    def _start(self, name: str) -> None:
        self.name = name
        self._inputs = Links(self, "_outputs")
        self._outputs = Links(self, "_inputs")

    @property
    def producer(self) -> Node | None:
        return self._inputs[0] if self._inputs else None

    @property
    def consumers(self) -> list[Node]:
        """Each node that reads it, once, those inside bodies too."""
        return unique(self._outputs)

    @property
    def graph(self) -> Graph | None:
        """The graph that defines it. None for a tensor that nothing defines."""
        if self._graph is None and self._inputs:
            return self._inputs[0].graph
        return self._graph

    @property
    def dtype(self) -> Any:
        raise NotImplementedError

    @property
    def shape(self) -> Any:
        raise NotImplementedError

    def i(self, tensor_idx: int = 0, producer_idx: int = 0) -> Tensor:
        """An input of the node that makes this tensor."""
        return self._inputs[producer_idx].inputs[tensor_idx]

    def o(self, consumer_idx: int = 0, tensor_idx: int = 0) -> Tensor:
        """An output of a node that reads this tensor."""
        return self._outputs[consumer_idx].outputs[tensor_idx]

    def is_empty(self) -> bool:
        """Whether this stands for an omitted input or output."""
        return self.name == ""

    def copy(self) -> Self:
        """A shallow copy with no links."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__, _graph=None)
        twin._start(self.name)
        return twin

    def to_constant(self, values: NDArray[Any]) -> Constant:
        """Become a Constant, keeping the links."""
        self._values = _checked_array(values)
        self.__class__ = Constant
        return cast(Constant, self)

    def to_variable(self, dtype: Any = None, shape: Sequence[Dimension] | None = []) -> Variable:
        """Become a Variable, keeping the links, and the element type unless one is given."""
        self._dtype = self.dtype if dtype is None else dtype
        self._shape = shape.copy() if isinstance(shape, list) else shape
        self._lent_shape = _UNSET
        self._stored = self._values = None
        self.__class__ = Variable
        return cast(Variable, self)

    def _declared_type(self) -> ValueType:
        raise NotImplementedError

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tensor) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        kind = type(self).__name__
        described = f"(shape={self.shape}, dtype={name_of_dtype(self.dtype)})"
        return visible(f"{kind} ({self.name}): {described}")

    def __repr__(self) -> str:
        return str(self)


class Variable(Tensor):
    """A value that is fed or computed.

    Its `shape` is the one that `list` prints: inferred where that is possible, and else as the
    file declares it. Inference runs once for the model, when first needed, and is never saved.
    """

    def __init__(
        self, name: str, dtype: Any = None, shape: Sequence[Dimension] | None = None
    ) -> None:
        self._start(name)
        self._dtype = dtype
        self._shape = shape

    @staticmethod
    def empty() -> Variable:
        return Variable("")

    @property
    def dtype(self) -> Any:
        if self._dtype is not _UNSET:
            return self._dtype
        declared = ValueType.from_proto(self._type_proto)
        return numpy_dtype(declared.dtype or self._inferred_type().dtype)

    @dtype.setter
    def dtype(self, dtype: Any) -> None:
        self._dtype = dtype

    @property
    def shape(self) -> Any:
        if self._shape is _UNSET:
            # An input of the model is as it is declared, and needs no inference.
            is_input = (
                not self._inputs and self.graph is not None and self.graph is self.graph._root()
            )
            declared = ValueType.from_proto(self._type_proto).shape
            inferred = None if is_input and declared is not None else self._inferred_type().shape
            self._lent_shape = declared if inferred is None else inferred
            self._lent_dtype = name_of_dtype(self.dtype)
            # A list, so that `tensor.shape[0] = "batch"` is an edit.
            self._shape = None if self._lent_shape is None else list(self._lent_shape)
        return self._shape

    @shape.setter
    def shape(self, shape: Sequence[Dimension] | None) -> None:
        if shape is not None:
            self._lent_dtype = name_of_dtype(self.dtype)
        self._shape = shape
        self._lent_shape = _UNSET

    def _inferred_type(self) -> ValueType:
        model = self.graph._root()._model if self.graph else None
        return UNKNOWN if model is None else model._inferred_type(self)

    def _declared_type(self) -> ValueType:
        declared = ValueType.from_proto(self._type_proto)
        if self._dtype is not _UNSET:
            declared = replace(declared, dtype=name_of_dtype(self._dtype))
        if self._shape is not _UNSET and _plain_shape(self._shape) != self._lent_shape:
            dtype = declared.dtype or self._lent_dtype
            declared = replace(declared, dtype=dtype, shape=_plain_shape(self._shape))
        return declared


class Constant(Tensor):
    """A value that is stored in the model. It is read from disk when `values` is first used."""

    def __init__(self, name: str, values: NDArray[Any]) -> None:
        self._start(name)
        self.values = values

    @property
    def values(self) -> NDArray[Any]:
        if self._values is None:
            self._values = np.array(cast(StoredTensor, self._stored).read())
        return self._values

    @values.setter
    def values(self, values: NDArray[Any]) -> None:
        self._values = _checked_array(values)

    @property
    def dtype(self) -> Any:
        if self._values is None:
            return numpy_dtype(self._declared_type().dtype)
        return self._values.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        if self._values is None:
            return cast(StoredTensor, self._stored).shape
        return self._values.shape

    def _declared_type(self) -> ValueType:
        if self._values is None:
            return cast(StoredTensor, self._stored).type
        return ValueType("tensor", name_of_dtype(self._values.dtype), self.shape)

    def __repr__(self) -> str:
        unreadable = self._values is None and self._stored and self._stored.problem
        return f"{self}\n{visible(unreadable) if unreadable else self.values}"


def loaded_variable(name: str) -> Variable:
    """A variable whose type the file, or inference, gives later."""
    variable = object.__new__(Variable)
    variable._start(name)
    return variable


def stored_constant(stored: StoredTensor) -> Constant:
    constant = object.__new__(Constant)
    constant._start(stored.name)
    constant._stored = stored
    return constant


def _checked_array(values: object) -> NDArray[Any]:
    if not isinstance(values, np.ndarray):
        raise TypeError(f"The values of a Constant are a numpy array, not {type(values).__name__}.")
    return values


def _plain_shape(shape: Iterable[Any] | None) -> Shape | None:
    if shape is None:
        return None
    return tuple(d if d is None or isinstance(d, str) else _size(d) for d in shape)


def _size(dimension: Any) -> int | None:
    return int(dimension) if dimension >= 0 else None
