"""Pairs: two tensors that stand for each other, and how."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from inspector.analysis.layouts import Axes, inverse
from inspector.analysis.quantisation import Quantisation
from inspector.graph.value_type import UNKNOWN, ValueType
from inspector.graph.weights import constant_of, element_count, read_values
from inspector.helpers.grids import to_real
from inspector.runtime.held import Held


@dataclass(frozen=True)
class Relation:
    """How a tensor of the candidate stands for one of the reference. It converts both ways.

    reference = ((candidate - zero_point) * scale).transpose(axes)

    Arrays are converted here, held values in the child, and graphs in `regions/skeletons.py`.
    """

    axes: Axes = None
    # One number for a quantised tensor. For one whose channels are scaled, one for each channel.
    scale: tuple[float, ...] = ()
    # How many of the candidate's axes follow that of the channels.
    trailing_axes: int = 0
    # Only a quantised tensor has one.
    zero_point: int | None = None

    @classmethod
    def quantised(cls, found: Quantisation | None) -> "Relation | None":
        """The relation of a quantised tensor.

        None unless there is one scale and one zero point, and both are constants.
        """
        if found is None:
            return None
        parts = [constant_of(t) for t in (found.scale, found.zero_point) if t is not None]
        numbers = [read_values(c).item() for c in parts if c is not None and element_count(c) == 1]
        if len(numbers) < len(parts):
            return None
        return cls(scale=(float(numbers[0]),), zero_point=int(sum(numbers[1:])))

    @property
    def factors(self) -> Any:
        """The scale, in a shape that broadcasts to the candidate's."""
        shape = (-1, *[1] * self.trailing_axes) if len(self.scale) > 1 else ()
        return np.asarray(self.scale, np.float32).reshape(shape)

    def to_reference(self, value: Any) -> Any:
        real = to_real(value, self.factors, self.zero_point or 0) if self.scale else value
        return _transposed(real, self.axes)

    def to_candidate(self, value: Any) -> Any:
        """An input in the candidate's layout. Inputs differ in nothing else."""
        return _transposed(value, inverse(self.axes))

    def held_to_reference(self, held: Held) -> Held:
        real = held.real(self.factors, self.zero_point or 0) if self.scale else held
        return real.converted(real.type, self.axes)

    def held_to_candidate(self, held: Held, value_type: ValueType) -> Held:
        if not self.scale:
            return held.converted(value_type, inverse(self.axes))
        moved = held.converted(held.type, inverse(self.axes))
        return moved.stored(self.factors, self.zero_point or 0, value_type)


SAME = Relation()


@dataclass(frozen=True)
class TensorPair:
    """A pair, by its two names. With its figures, users see it as a `Pair`."""

    reference: str
    candidate: str
    paired_by: str
    relation: Relation = SAME
    # As declared for inputs and outputs, and as a run gave them at a region's border.
    reference_type: ValueType = UNKNOWN
    candidate_type: ValueType = UNKNOWN

    def __str__(self) -> str:
        is_same = self.reference == self.candidate
        return self.reference if is_same else f"{self.reference} → {self.candidate}"

    def stand_in(self, held: Held | None) -> Held | None:
        """A value of the reference as the candidate holds it, at a region's border."""
        return held and self.relation.held_to_candidate(
            held, replace(self.candidate_type, shape=None)
        )

    def checked(self, expected: Any, got: Any) -> "TensorPair":
        """This pair, without a layout that the values belie: declared shapes can be stale."""
        axes = self.relation.axes
        if axes is None:
            return self
        fits = getattr(got, "ndim", None) == getattr(expected, "ndim", None) == len(axes)
        # A driver's layout is the user's word.
        if fits and (self.paired_by == "position" or got.transpose(axes).shape == expected.shape):
            return self
        return replace(self, relation=replace(self.relation, axes=None))


def _transposed(value: Any, axes: Axes) -> Any:
    is_moved = axes is not None and isinstance(value, np.ndarray) and value.ndim == len(axes)
    return value.transpose(axes) if is_moved else value
