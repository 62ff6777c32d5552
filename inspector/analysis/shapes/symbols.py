"""The symbols of one inference: those of the inputs, and new ones for sizes that depend on data."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain, count
from typing import Any

from inspector.analysis.shapes.facts import Dim, Fact
from inspector.analysis.shapes.sizes import Expression, Size, symbol, symbols_in
from inspector.graph.model import Model
from inspector.graph.tensor import Tensor
from inspector.graph.value_type import ValueType, declared_type

# Starts the symbols that stand for a size inside a body or a function. Each holds for one pass
# through that scope only, so none is ever shown.
_LOCAL = "\0"


def input_symbols(model: Model) -> list[str]:
    """The names of the inputs' free dimensions. Axis 0 of `x`, if it has none, is `x_dim0`."""
    shapes = [named_input_type(tensor).shape or () for tensor in model.graph.inputs]
    return list(dict.fromkeys(dim for shape in shapes for dim in shape if isinstance(dim, str)))


def input_sizes(model: Model, feeds: Mapping[str, Any]) -> dict[str, int]:
    """The sizes that these feeds give the inputs' free dimensions."""
    sizes: dict[str, int] = {}
    for tensor in model.graph.inputs:
        shapes = named_input_type(tensor).shape or (), getattr(feeds.get(tensor.name), "shape", ())
        sizes |= {dim: size for dim, size in zip(*shapes, strict=False) if isinstance(dim, str)}
    return sizes


def named_input_type(tensor: Tensor) -> ValueType:
    declared = declared_type(tensor)
    if declared.shape is None:
        return declared
    # Two axes that are both called "?" need not be equal.
    shape = [
        f"{tensor.name}_dim{axis}" if dim in (None, "?") else dim
        for axis, dim in enumerate(declared.shape)
    ]
    return replace(declared, shape=tuple(shape))


def is_local(name: str) -> bool:
    return name.startswith(_LOCAL)


def shown_name(size: Expression) -> str | None:
    text = str(size)
    return None if _LOCAL in text else text


class Symbols:
    def __init__(self, dims: Mapping[str, int]) -> None:
        self._dims = dims
        self.names: dict[str, None] = {}
        # The tensor and axis where each new symbol first stood.
        self.origins: dict[str, tuple[Tensor, int]] = {}
        self.local_count = 0

    def size(self, name: str, at_least: int = 1) -> Size:
        self.names[name] = None
        return int(self._dims[name]) if name in self._dims else symbol(name, at_least)

    def name_unknowns(self, fact: Fact, tensor: Tensor, stem: str, at_least: int) -> Fact:
        """Give each unknown axis of a tensor of the main graph a symbol of its own."""
        shape = list(fact.shape or ())
        for axis in (axis for axis, dim in enumerate(shape) if dim is None):
            names = chain([stem], (f"{stem}_{number}" for number in count(2)))
            name = next(name for name in names if name not in self.names)
            self.origins[name] = tensor, axis
            shape[axis] = self.size(name, at_least)
        return fact._replace(shape=tuple(shape))

    def name_locally(self, fact: Fact) -> Fact:
        if fact.shape is None or None not in fact.shape:
            return fact
        return fact._replace(shape=tuple(self._local() if d is None else d for d in fact.shape))

    def forget_locals(self, fact: Fact, since: int) -> Fact:
        """What stays true outside a scope that was entered when `local_count` was `since`."""

        def kept(size: Dim) -> Dim:
            numbers = (name[1:] for name in symbols_in(size) if is_local(name))
            return None if any(not n.isdecimal() or int(n) > since for n in numbers) else size

        if self.local_count == since:
            return fact
        values = fact.values and tuple(v if isinstance(v, float) else kept(v) for v in fact.values)
        return fact.with_dims(kept)._replace(values=values)

    def _local(self) -> Size:
        self.local_count += 1
        return symbol(f"{_LOCAL}{self.local_count}", at_least=0)
