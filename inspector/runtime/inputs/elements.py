"""Element types of inputs, and conversions between them that change no value."""

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from inspector.analysis.statistics import as_native


def is_float(dtype_name: str | None) -> bool:
    return dtype_name is not None and ("float" in dtype_name or "complex" in dtype_name)


def integer_range(dtype: Any) -> range:
    """The values of an integer type, int4 included."""
    limits = ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]
    return range(limits.min, limits.max + 1)


def converted(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """The array as `dtype`.

    Floats may round; any other change raises ValueError, which says why.
    """
    if dtype.kind == "O":
        return _strings(array)
    if array.dtype == dtype:
        return array
    if array.dtype.name.startswith("void") and array.dtype.itemsize == dtype.itemsize:
        # numpy saves bfloat16 and float8 as bare bytes.
        return array.view(dtype)
    numbers = _numbers(array, dtype)
    with np.errstate(all="ignore"):
        result = numbers.astype(dtype)
        back = as_native(result)
        lost = (
            np.isfinite(numbers) & ~np.isfinite(back) if is_float(dtype.name) else back != numbers
        )
    if np.any(lost):
        raise ValueError(f"holds {numbers[lost][0]}, which {dtype.name} cannot hold")
    return result


def _strings(array: NDArray[Any]) -> NDArray[Any]:
    if array.size and not all(isinstance(item, str | bytes) for item in array.flat):
        raise ValueError("holds other things than text")
    return (np.strings.decode(array) if array.dtype.kind == "S" else array).astype(object)


def _numbers(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    if array.dtype.kind in "OUS":
        # Strict JSON spells NaN and the infinities as strings.
        return np.array([_number(item) for item in array.ravel().tolist()]).reshape(array.shape)
    if array.dtype.kind in "Mm" or array.dtype.name.startswith("void"):
        raise ValueError(f"holds {array.dtype}")
    if array.dtype.kind == "c" and dtype.kind != "c":
        raise ValueError("holds complex numbers")
    return array if array.dtype.kind == "c" else as_native(array)


def _number(item: Any) -> int | float:
    try:
        is_whole = str(item).lstrip("-").isdigit() and abs(int(item)) < 2**63
        return int(item) if is_whole else float(item)
    except (TypeError, ValueError, OverflowError) as error:
        shown = {type(None): "null", dict: "an object"}.get(type(item)) or repr(item)[:40]
        raise ValueError(f"holds {shown}, which is not a number") from error
