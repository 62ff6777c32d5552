"""Links: two tensors that stand for each other, and how."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from inspector.analysis.layouts import Axes, inverse
from inspector.graph.value_type import UNKNOWN, ValueType
from inspector.runtime.held import Held


@dataclass(frozen=True)
class Relation:
    """How a tensor of the candidate stands for one of the reference. It converts both ways.

    Arrays are converted here, held values in the child, and graphs in `regions/parts.py`.
    """

    # `candidate.transpose(axes)` has the reference's layout.
    axes: Axes = None

    def to_reference(self, value: Any) -> Any:
        return _transposed(value, self.axes)

    def to_candidate(self, value: Any) -> Any:
        return _transposed(value, inverse(self.axes))

    def held_to_reference(self, held: Held) -> Held:
        return held.converted(held.type, self.axes)

    def held_to_candidate(self, held: Held, value_type: ValueType) -> Held:
        return held.converted(value_type, inverse(self.axes))


SAME = Relation()


@dataclass(frozen=True)
class Link:
    """Two partners. Once it has been measured, the user sees it as a `Pair`."""

    reference: str
    candidate: str
    paired_by: str
    relation: Relation = SAME
    # As declared for inputs and outputs, and as a run gave them at a region's border.
    reference_type: ValueType = UNKNOWN
    candidate_type: ValueType = UNKNOWN

    def checked(self, expected: Any, got: Any) -> "Link":
        """Without a layout that the values belie: declared shapes can be stale."""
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
