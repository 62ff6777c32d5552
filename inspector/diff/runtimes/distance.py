"""How far another runtime's results are from onnxruntime's."""

import math
from collections.abc import Container, Mapping
from typing import Any

import numpy as np

from inspector.runtime.sessions import widened
from inspector.runtime.worker.errors import relative_error

# An explanation or a cure leaves this share of the error.
LEFT = 0.1
# A whole model in float32 stays below this, so a smaller error is not worth a bisection.
NOTICEABLE = 1e-4


def largest_error(
    expected: Mapping[str, Any], got: Mapping[str, Any], whole: Container[str] = ()
) -> float:
    """The largest relative error of any tensor that is `expected`.

    Elements that both sides mask count only in the tensors of `whole`.
    """
    tensors = (name for name, value in expected.items() if isinstance(value, np.ndarray))
    return max((_error(widened(expected[n]), got[n], n in whole) for n in tensors), default=0.0)


def _error(expected: Any, got: Any, whole: bool) -> float:
    if not isinstance(got, np.ndarray):
        return math.inf
    # Many runtimes have no scalars.
    if expected.shape == () and got.shape == (1,):
        got = got.reshape(())
    error = relative_error(expected, widened(got), whole)
    return math.inf if math.isnan(error) else error
