"""A BatchNormalization folded into the product before it, as the exporters do."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from inspector.analysis.source_lines import Source

Array: TypeAlias = NDArray[Any]


@dataclass(frozen=True, eq=False)
class NormedProduct:
    """A product and the norm after it. Each array has an element for each output channel."""

    # The product's own weight, and its axis of output channels.
    weight: Callable[[], Array]
    axis: int
    bias: Array
    scale: Array
    shift: Array

    def factors(self, variance: Array, epsilon: float) -> Array:
        return np.asarray(self.scale / np.sqrt(variance + epsilon))

    def folded_bias(self, factors: Array, mean: Array) -> Array:
        return np.asarray((self.bias - mean) * factors + self.shift)

    def folded_weight(self, factors: Array) -> Array:
        return np.asarray(
            np.moveaxis(np.moveaxis(self.weight(), self.axis, -1) * factors, -1, self.axis)
        )


@dataclass(frozen=True, eq=False)
class Fold(NormedProduct):
    """What went into a folded node of a recording."""

    # The norm's call.
    source: Source
    weight_name: str
    epsilon: float
    # Each is a mean and a variance. In training mode, those that were `used` are the batch's.
    running: tuple[Array, Array]
    used: tuple[Array, Array]
