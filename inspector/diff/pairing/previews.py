"""How alike two tensors are, judged by their previews."""

import itertools
import math
from collections.abc import Iterable
from functools import cache
from typing import TypeAlias

import numpy as np

from inspector.diff.differences.originals import correlate
from inspector.diff.pairing.thresholds import (
    COARSE_ROUNDING,
    FEWEST_INTEGERS,
    ROUNDING,
)
from inspector.runtime.held import Preview
from inspector.runtime.worker.errors import relative_error

# What two tensors must share to be compared: the shape, and the family of the element type.
Form: TypeAlias = tuple[tuple[int, ...] | None, str]


@cache
def family(dtype: str) -> str:
    """The types that can stand for each other. Tensors pair only within a family."""
    if dtype in ("float16", "bfloat16", "float32", "float64"):
        return "float"
    return "integer" if dtype in ("int32", "int64", "uint32", "uint64") else dtype.lstrip("u")


def rounding(*dtypes: str | None) -> float:
    return max((COARSE_ROUNDING.get(dtype or "", ROUNDING) for dtype in dtypes), default=ROUNDING)


def distance(reference: Preview, candidate: Preview) -> float:
    if reference.elements is None or candidate.elements is None:
        return math.inf
    if reference.fingerprint == candidate.fingerprint:
        return 0.0
    return relative_error(reference.elements, candidate.elements)


def is_distinctive(preview: Preview) -> bool:
    """Whether its values could tell a tensor. Zeros, ones and single counts turn up in many."""
    elements = preview.elements
    if elements is None or (family(preview.dtype) == "integer" and elements.size < FEWEST_INTEGERS):
        return False
    return bool((np.isfinite(elements) & (elements != 0) & (elements != 1)).any())


def form_of(preview: Preview) -> Form:
    return preview.shape, family(preview.dtype)


def share_weights(reference: Iterable[Preview], candidate: Iterable[Preview]) -> bool:
    """Whether a weight is on both sides. Correlation sees through quantisation."""
    return any(_correlated(*both) for both in itertools.product(reference, candidate))


def _correlated(reference: Preview, candidate: Preview) -> bool:
    expected, got = reference.elements, candidate.elements
    if reference.shape != candidate.shape or expected is None or got is None:
        return False
    return correlate(expected, got)
