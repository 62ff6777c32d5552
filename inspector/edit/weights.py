"""New values for a weight."""

import os
from typing import Any

import numpy as np
from ml_dtypes import finfo
from numpy.typing import ArrayLike, NDArray

from inspector.base.errors import InputError
from inspector.base.files import PathLike, expanded
from inspector.edit.result import EditResult, refusal
from inspector.edit.soundness import verified
from inspector.graph.loader import ModelLike, load
from inspector.graph.tensor import Constant
from inspector.graph.value_type import declared_type, name_of_dtype, shape_text
from inspector.graph.weights import constant_of, read_chunks, weight_problem
from inspector.helpers.arrays import as_array, is_ml_dtype
from inspector.helpers.distance import array_distance, combined


def replace_weight(model: ModelLike, name: str, values: ArrayLike | PathLike) -> EditResult:
    """Give an initializer or a Constant node new values, from an array or an .npy file.

    The shape must be the same. The values are cast to the weight's type, if they fit in it.
    """
    source = load(model)
    edited = source.copy()
    tensor = edited.tensor(name)
    weight = constant_of(tensor)
    if weight is None or weight.dtype is None:
        raise refusal(source, f"{name!r} is not a weight. Choose an initializer or a Constant.")
    given = _read_npy(values) if isinstance(values, str | os.PathLike) else as_array(values)
    if given.shape != weight.shape:
        step = "Transpose them" if given.shape[::-1] == weight.shape else "Give that shape"
        raise refusal(
            source,
            f"{name!r} is {declared_type(weight)}, and the new values are "
            f"{shape_text(given.shape)}. {step}.",
        )
    array = _cast(given, weight.dtype)
    if array is None and given.dtype.type is np.void:
        raise refusal(
            source,
            f"the new values are raw bytes, as numpy saves bfloat16, and {name!r} is "
            f"{declared_type(weight)}. Save them as float32.",
        )
    if array is None:
        raise refusal(
            source,
            f"the new {name_of_dtype(given.dtype)} values do not fit in {name!r}, which is "
            f"{declared_type(weight)}. Round or clip them first.",
        )
    cast = "" if given.dtype == array.dtype else f", cast from {name_of_dtype(given.dtype)}"
    change = f"Replaced {tensor.name!r}, {declared_type(weight)}{cast}{_movement(weight, array)}."
    if tensor.producer is None:
        weight.values = array
    else:
        tensor.producer.attrs = {"value": array}
    # A constant can be a shape, an axis or a scale, on which other nodes' shapes depend.
    return verified(source, edited, change, f"replace {name!r} with those values")


def _read_npy(path: PathLike) -> NDArray[Any]:
    try:
        # Mapped, a header that claims more than the file holds allocates nothing.
        return np.lib.format.open_memmap(expanded(path), mode="r")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}. Check the path.") from error
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{path}: is not a whole .npy file of numbers or text. Write it with numpy.save."
        ) from error


def _cast(given: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any] | None:
    """A copy in the weight's type. Floats may round; nothing may wrap, truncate or overflow."""
    if given.dtype.type is np.void:
        # numpy.save keeps only the bytes of bfloat16 and the other ml_dtypes.
        fits = is_ml_dtype(dtype) and given.dtype == np.dtype((np.void, dtype.itemsize))
        return np.array(given.view(dtype)) if fits else None
    have, want = str(name_of_dtype(given.dtype)), str(name_of_dtype(dtype))
    if have == want:
        return np.array(given, dtype)
    loses_a_part = "complex" in have and "complex" not in want
    if "string" in (have, want) or given.dtype.kind in "mM" or loses_a_part:
        return None
    with np.errstate(all="ignore"):
        array = np.array(given).astype(dtype)
        if "float" in want or "complex" in want:
            fits = np.array_equal(np.isfinite(array), np.isfinite(given))
            if dtype.itemsize == 1:  # Some of these saturate, where the others overflow.
                largest = float(finfo(dtype).max)  # type: ignore[no-untyped-call]
                fits &= not np.any(np.abs(given[np.isfinite(given)]) > largest)
        else:
            fits = array_distance(given, array).abs == 0
    return array if fits else None


def _movement(weight: Constant, array: NDArray[Any]) -> str:
    if weight_problem(weight) or array.dtype == object:
        return ""
    flat, start, parts = array.reshape(-1), 0, []
    for chunk in read_chunks(weight):
        parts.append(array_distance(chunk, flat[start : start + chunk.size]))
        start += chunk.size
    return f": values moved by up to {combined(parts).abs:.3g}"
