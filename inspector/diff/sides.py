"""What a comparison ran, kept so that blame, repair and the viewer can run it again."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from inspector.diff.interface import Interface
from inspector.graph.model import Model
from inspector.graph.storage.skeleton import Skeleton, skeleton_of
from inspector.runtime.options import RunOptions


@dataclass(frozen=True, eq=False)
class Side:
    model: Model
    options: RunOptions
    # The feeds of each sample, in this model's own names, types and layouts.
    samples: tuple[dict[str, Any], ...]

    @cached_property
    def skeleton(self) -> Skeleton:
        """Shared by every run, so none may change it."""
        return skeleton_of(self.model)


@dataclass(frozen=True, eq=False)
class Sides:
    reference: Side
    candidate: Side
    interface: Interface
    # The sample whose outputs differ most. Inner tensors are compared on it.
    worst: int
