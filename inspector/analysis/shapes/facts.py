"""What inference knows of a value, and a node as the rules see it."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from inspector.analysis.shapes.sizes import Expression, Size
from inspector.graph.value_type import Kind, ValueType

Dim: TypeAlias = Size | None
Shape: TypeAlias = tuple[Size, ...]
Element: TypeAlias = Size | float | None

# Shapes, axes, pads and split sizes fit. Larger tensors are data, and are never read.
MAX_ELEMENTS = 128


class Undetermined(Exception):
    """A rule needs something that is not known."""


class ShapeConflict(Exception):
    """A node cannot work on inputs of these types or shapes."""


class Fact(NamedTuple):
    """A `ValueType` with sizes to compute with and, for a small tensor, its flat elements."""

    kind: Kind = "tensor"
    dtype: str | None = None
    shape: tuple[Dim, ...] | None = None
    element: "Fact | None" = None
    key: str | None = None
    values: tuple[Element, ...] | None = None
    # It depends on an inner declaration of the file, which nothing could confirm.
    on_trust: bool = False

    @classmethod
    def of(cls, type: ValueType, size_of: Callable[[str], Dim]) -> "Fact":
        element = None if type.element is None else cls.of(type.element, size_of)
        if type.shape is None:
            return cls(type.kind, type.dtype, None, element, type.key)
        shape = tuple(size_of(dim) if isinstance(dim, str) else dim for dim in type.shape)
        return cls(type.kind, type.dtype, shape, element, type.key)

    def value_type(self, name_of: Callable[[Expression], str | None] = str) -> ValueType:
        dims = (name_of(dim) if isinstance(dim, Expression) else dim for dim in self.shape or ())
        shape = None if self.shape is None else tuple(dims)
        element = self.element and self.element.value_type(name_of)
        return ValueType(self.kind, self.dtype, shape, element, self.key)

    def with_dims(self, change: Callable[[Dim], Dim]) -> "Fact":
        shape = self.shape and tuple(map(change, self.shape))
        return self._replace(shape=shape, element=self.element and self.element.with_dims(change))

    @property
    def is_typed(self) -> bool:
        return self.dtype is not None or self.element is not None

    @property
    def has_rank(self) -> bool:
        return self.shape is not None or (self.element is not None and self.element.has_rank)


NOTHING = Fact()
# What a rule raises when it lacks a fact, or meets a node that breaks the specification.
NO_ANSWER = (Undetermined, ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


def tensor_fact(dtype: str | None, shape: Sequence[Dim] | None) -> Fact:
    return Fact("tensor", dtype, None if shape is None else tuple(shape))


def either(a: Fact, b: Fact) -> Fact:
    """What holds for a value that may be `a` or `b`."""
    if a == b:
        return a
    if a.kind == "optional" and a.element and b.kind != "optional":  # A Loop may unwrap it.
        return a._replace(element=either(a.element, b))
    if a.kind != b.kind:
        known = [fact for fact in (a, b) if fact.is_typed]
        return without_shape(known[0]) if len(known) == 1 else NOTHING
    shape = None
    if a.shape is not None and b.shape is not None and len(a.shape) == len(b.shape):
        shape = tuple(x if x == y else None for x, y in zip(a.shape, b.shape, strict=True))
    element = a.element and b.element and either(a.element, b.element)
    dtype = a.dtype if b.dtype in (a.dtype, None) else None
    return Fact(a.kind, dtype, shape, element, a.key, None, a.on_trust or b.on_trust)


def without_shape(fact: Fact) -> Fact:
    element = fact.element and without_shape(fact.element)
    return fact._replace(shape=None, values=None, element=element)


@dataclass(frozen=True)
class Call:
    """An operator applied to facts. Asking for what is not known raises `Undetermined`.

    Among the attributes, lists are tuples, tensors are facts, and bodies are left out.
    """

    op: str
    domain: str
    opset: int
    attrs: Mapping[str, Any]
    inputs: tuple[Fact | None, ...]
    outputs: tuple[bool, ...]  # False for one that is omitted

    def key(self) -> Hashable:
        return self.op, self.domain, self.opset, *self.attrs.items(), self.inputs, self.outputs

    def has(self, index: int) -> bool:
        return index < len(self.inputs) and self.inputs[index] is not None

    def given(self) -> Iterator[int]:
        return (index for index, fact in enumerate(self.inputs) if fact is not None)

    def fact(self, index: int) -> Fact:
        return (self.inputs[index] if index < len(self.inputs) else None) or NOTHING

    def shape(self, index: int = 0) -> Shape:
        shape = self.fact(index).shape
        if shape is None or None in shape:
            raise Undetermined
        return shape  # type: ignore[return-value]

    def array(self, index: int = 0) -> NDArray[Any]:
        """The elements of a small input, with None for each that is not known."""
        shape: Any = self.shape(index)
        if not is_small(shape):
            raise Undetermined
        values = self.fact(index).values
        return np.full(shape, None) if values is None else np.array(values, object).reshape(shape)

    def elements(self, index: int, attribute: str = "", default: Any = None) -> list[Any]:
        """A list that is an input in newer opsets, and was an attribute in older ones."""
        if attribute in self.attrs:
            return list(self.attrs[attribute])
        if self.has(index):
            return list(self.array(index).flat)
        if default is None:
            raise Undetermined
        return list(default)

    def integers(self, index: int, attribute: str = "", default: Any = None) -> list[int]:
        elements = self.elements(index, attribute, default)
        if not all(isinstance(element, int) for element in elements):
            raise Undetermined
        return elements


def is_small(shape: Sequence[Dim]) -> bool:
    count = 1
    for dim in shape:
        if not isinstance(dim, int) or not 0 <= dim <= MAX_ELEMENTS:
            return False
        count *= dim
    return count <= MAX_ELEMENTS and len(shape) <= 8


def contradicts(first: Sequence[object], second: Sequence[object]) -> bool:
    """Whether the ranks, or two numbers, differ."""
    return len(first) != len(second) or any(
        isinstance(a, int) and isinstance(b, int) and a != b
        for a, b in zip(first, second, strict=True)
    )
