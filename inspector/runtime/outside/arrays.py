"""Arrays in the form that drivers take."""

from typing import Any

from numpy.typing import NDArray

from inspector.analysis.layouts import channels_last
from inspector.helpers.arrays import as_array


def to_numpy(tensor: Any) -> NDArray[Any]:
    """A torch tensor, detached and on the CPU, or anything array-like, as a numpy array."""
    return as_array(tensor)


def to_nhwc(tensor: Any) -> NDArray[Any]:
    """An NCHW array with its channels last. Arrays of other ranks come back as they are."""
    array = to_numpy(tensor)
    return array.transpose(channels_last(4)) if array.ndim == 4 else array
