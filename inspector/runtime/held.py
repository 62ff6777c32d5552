"""Handles on values that stay in the child process."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inspector.analysis.layouts import Axes
from inspector.graph.value_type import ValueType, name_of_dtype, numpy_dtype
from inspector.helpers.grids import Grid
from inspector.runtime.connection import ModelError, Reply, Worker
from inspector.runtime.sessions import is_narrow, narrowed, widened
from inspector.runtime.worker.wire import portable


class Preview:
    """A value's type, shape and a few of its elements. It outlives the value."""

    def __init__(self, value_type: ValueType, description: Reply) -> None:
        self.dtype = value_type.dtype or ""
        self._type = value_type
        self._description = description

    @cached_property
    def _content(self) -> list[Any] | None:
        try:
            return list(self._description.result())
        except ModelError:
            return None

    @property
    def exists(self) -> bool:
        """False if the node that should have made the value failed."""
        return self._content is not None

    @cached_property
    def shape(self) -> tuple[int, ...] | None:
        """The value's shape. None for what is not a tensor."""
        shape = self._content and self._type.kind == "tensor" and self._content[0]
        return tuple(shape) if isinstance(shape, list) else None

    @cached_property
    def elements(self) -> NDArray[np.float64] | None:
        """A few of the value's elements. None for what holds no numbers."""
        return self._content[1] if self._content and self.shape is not None else None

    @property
    def type(self) -> ValueType:
        return replace(self._type, shape=self.shape)

    @cached_property
    def fingerprint(self) -> tuple[Any, ...]:
        """Equal for equal values, and rarely for others."""
        return (self.shape, None if self.elements is None else self.elements.tobytes())


class Held:
    """A handle on a value in the child, which frees the value when its handle goes."""

    __slots__ = ("_preview", "_worker", "key", "type")

    def __init__(self, worker: Worker, value_type: ValueType) -> None:
        self._worker = worker
        self._preview: Preview | None = None
        self.key = worker.new_key()
        # Without a shape.
        self.type = value_type

    def __del__(self) -> None:
        self._worker.release(self.key)

    @classmethod
    def of(cls, worker: Worker, value: Any, declared: ValueType | None = None) -> Held:
        """A handle on a value that is sent to the child.

        Only what is not an array needs its type `declared`.
        """
        if declared is None or declared.kind == "tensor":
            declared = ValueType(dtype=name_of_dtype(value.dtype))
        held = cls(worker, _without_shapes(declared))
        worker.submit("put", held.key, portable(widened(value)))
        return held

    def preview(self) -> Preview:
        """Its preview, which waits for the child only when it is read."""
        if self._preview is None:
            self._preview = Preview(self.type, self._worker.submit("describe", self.key))
        return self._preview

    def fetch(self) -> Any:
        return narrowed(self._worker.call("get", self.key), self.type)

    def converted(self, value_type: ValueType, axes: Axes = None) -> Held:
        """A tensor in another element type, and transposed by `axes`."""
        if value_type == self.type and axes is None:
            return self
        return self._derived(value_type, "convert", axes, _carrier(value_type))

    def real(self, scale: Any, zero_point: int) -> Held:
        """(value - zero_point) * scale, in float32."""
        return self._derived(ValueType(dtype="float32"), "to_real", scale, zero_point)

    def stored(self, scale: Any, zero_point: int, value_type: ValueType) -> Held:
        """The other way. Integers are rounded, and saturate."""
        return self._derived(value_type, "to_stored", scale, zero_point, _carrier(value_type))

    def rounded(self, grid: Grid, dither: int = 0) -> Held:
        return self._derived(self.type, "round", grid, dither)

    def _derived(self, value_type: ValueType, method: str, *arguments: Any) -> Held:
        held = Held(self._worker, value_type)
        self._worker.submit(method, held.key, self.key, *arguments)
        return held

    def error_of(self, other: Held, whole: bool = False) -> Reply:
        """The relative L2 distance of `other`. With `whole`, masked elements count too."""
        if other is self:
            return Reply.of(self._worker, 0.0)
        return self._worker.submit("error", self.key, other.key, whole)

    def figures_of(self, other: Held) -> Reply:
        """That distance, and then the five figures of `max_diff`."""
        return self._worker.submit("figures", self.key, other.key)


def _carrier(value_type: ValueType) -> str:
    """The type in which the child holds it."""
    return "float32" if is_narrow(value_type.dtype) else str(numpy_dtype(value_type.dtype))


def _without_shapes(value_type: ValueType) -> ValueType:
    element = value_type.element and _without_shapes(value_type.element)
    return replace(value_type, shape=None, element=element)
