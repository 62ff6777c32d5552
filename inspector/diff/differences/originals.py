"""Which weight of the reference a weight of the candidate was made from.

Each test looks at a few elements, and asks as much as its caller knows. Pairing has no scales, so
it asks that they correlate. A cause asks that most are equal. A repair takes the nearest of all,
since the weights that it mends are those that have moved.
"""

from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

import numpy as np

from inspector.analysis.values.dequantiser import stored_numbers
from inspector.analysis.values.elements import Array
from inspector.diff.differences.weight_equality import (
    GLANCE,
    WeightPair,
    are_comparable,
    as_stored,
    same_layout,
)
from inspector.diff.differences.weights import Weight, constant_elements
from inspector.graph.model import Model
from inspector.graph.tensor import Constant, Tensor
from inspector.graph.value_type import declared_type
from inspector.graph.weights import constant_of, read_values

# Four bits leave about 0.1, and two unrelated weights are 1.4 apart.
_SAME_WEIGHT = 0.5
# Quantised weights correlate with their originals by 0.99, and unrelated ones by about 0.
_CORRELATED = 0.9


@np.errstate(all="ignore")
def correlate(reference: Array, candidate: Array) -> bool:
    """Whether the same elements of two weights rise and fall together, at whatever scale."""
    return bool(np.corrcoef(reference, candidate)[0, 1] > _CORRELATED)


def start_alike(reference: Weight, candidate: Weight) -> bool:
    """A quick look, to tell which of several weights is a weight's original."""
    reference, candidate = as_stored(reference, candidate)
    if not (
        reference.size
        and same_layout(reference, candidate)
        and are_comparable(reference, candidate)
    ):
        return False
    return bool(WeightPair(reference, candidate).glance().mean() < 0.5)


class Original(NamedTuple):
    """A weight of the reference, and whether the candidate has it transposed."""

    tensor: Tensor
    constant: Constant
    is_turned: bool

    def read(self) -> Array:
        """The weight's values, in the layout of `real_values`."""
        values = read_values(self.constant).astype(np.float32, copy=False)
        return values.T if self.is_turned else values


class Originals:
    """The reference's weights, found by their values, whatever they are called."""

    def __init__(self, reference: Model) -> None:
        self._reference = reference
        self._corners: dict[int, Array] = {}

    @cached_property
    def _by_shape(self) -> dict[tuple[int, ...], list[Original]]:
        found = defaultdict(list)
        for tensor in (tensor for graph in self._reference.graphs() for tensor in graph.tensors()):
            constant = constant_of(tensor)
            if constant is not None and "float" in str(declared_type(constant).dtype):
                found[tuple(constant.shape)].append(Original(tensor, constant, False))
                if len(constant.shape) == 2:
                    found[tuple(constant.shape[::-1])].append(Original(tensor, constant, True))
        return found

    def of(self, stored: Tensor) -> Original | None:
        """The reference's weight behind a stored one.

        None for a tensor that is no quantised weight, or is not near any.
        """
        constant = constant_of(stored)
        weight = None if constant is None else Weight(constant, tensor=stored)
        if weight is None or weight.dequantiser is None or not weight.size:
            return None
        start = weight.corner(GLANCE).values

        def distance(choice: Original) -> float:
            corner = self._corner(choice)
            return float(np.linalg.norm(corner - start) / (np.linalg.norm(corner) or 1))

        best = min(self._by_shape.get(weight.shape, ()), key=distance, default=None)
        return best if best is not None and distance(best) < _SAME_WEIGHT else None

    def _corner(self, choice: Original) -> Array:
        if (key := id(choice.constant)) not in self._corners:
            self._corners[key] = Weight(choice.constant).corner(GLANCE).values.astype(np.float32)
        return self._corners[key].T if choice.is_turned else self._corners[key]


def real_values(stored: Tensor) -> Array | None:
    """What a quantised weight stands for, if all of that is constant. Blocks are unpacked."""
    numbers, dequantiser = stored_numbers(stored, constant_elements)
    if numbers is None or dequantiser is None or not numbers.size:
        return None
    return dequantiser.real(numbers.whole(), list(map(range, numbers.shape))).astype(np.float32)
