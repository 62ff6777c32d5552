"""Python values, calls and signatures as short text."""

import enum
import inspect
import string
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ValueInfoProto

from inspector.helpers.arrays import as_array
from inspector.helpers.dtypes import dtype_to_tensor_dtype, is_torch

# bool comes first, because a bool is also an int.
_NUMBER_TYPES = (bool, int, float)


def string_type(
    obj: Any,
    with_shape: bool = False,
    with_min_max: bool = False,
    with_device: bool = False,
    ignore: bool = False,
    limit: int = 10,
) -> str:
    """Describe nested values: `(A1r2,int)` is a float32 array of rank 2 and an integer."""
    return _Describer(with_shape, with_min_max, with_device, ignore, limit).describe(obj)


def make_hash(obj: Any) -> str:
    """Four capital letters that tell objects apart in a log."""
    number = id(obj) >> 4  # Addresses are aligned, so the low bits say nothing.
    return "".join(string.ascii_uppercase[number // 26**place % 26] for place in range(4))


@dataclass(frozen=True)
class _Describer:
    with_shape: bool
    with_min_max: bool
    with_device: bool
    ignore: bool
    limit: int

    def describe(self, value: Any) -> str:
        if isinstance(value, tuple | list | set):
            return self._listed(value) if len(value) < self.limit else self._abridged(value)
        if isinstance(value, dict):
            items = ",".join(f"{key}:{self.describe(item)}" for key, item in value.items())
            return f"dict({items})" if value else "{}"
        if isinstance(value, np.ndarray):
            return self._array("A", value)
        if is_torch(value, "Tensor"):
            device = "C" if value.device.type == "cpu" else "G"
            return self._array(f"{device}T" if self.with_device else "T", value)
        if isinstance(value, ValueInfoProto):
            return f"OT{value.type.tensor_type.elem_type}"
        return self._scalar(value)

    def _scalar(self, value: Any) -> str:
        plain = _plain(value)
        if value is None:
            return "None"
        for kind in _NUMBER_TYPES:
            if isinstance(plain, kind):
                return f"{kind.__name__}={plain}" if self.with_min_max else kind.__name__
        if isinstance(plain, str | slice):
            return "str" if isinstance(plain, str) else "slice"
        if self.ignore:
            return f"{type(value).__name__}(...)"
        raise TypeError(f"Cannot describe a {type(value).__name__}. Pass ignore=True to name it.")

    def _listed(self, values: Collection[Any]) -> str:
        items = ",".join(map(self.describe, values))
        if isinstance(values, tuple):
            return f"({items},)" if len(values) == 1 else f"({items})"
        return f"#{len(values)}[{items}]" if isinstance(values, list) else f"{{{items}}}"

    def _abridged(self, values: Collection[Any]) -> str:
        if isinstance(values, tuple):
            outline, mean_layout = "(...)", "A[{}]"
        elif isinstance(values, list):
            outline, mean_layout = "[...]", "{}"
        else:
            outline, mean_layout = "{...}", "A{}"
        numbers = [_plain(value) for value in values] if self.with_min_max else []
        if numbers and all(isinstance(number, _NUMBER_TYPES) for number in numbers):
            mean = mean_layout.format(sum(numbers) / len(numbers))
            return f"{outline}#{len(values)}[{min(numbers)},{max(numbers)}:{mean}]"
        return f"{outline}#{len(values)}" if self.with_shape else outline

    def _array(self, prefix: str, value: Any) -> str:
        form = f"s{'x'.join(map(str, value.shape))}" if self.with_shape else f"r{value.ndim}"
        content = _content(as_array(value)) if self.with_min_max else ""
        return f"{prefix}{dtype_to_tensor_dtype(value.dtype)}{form}{content}"


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _content(array: NDArray[Any]) -> str:
    if array.ndim == 0:
        return f"={array.item()}"
    if array.size == 0:
        return "[empty]"
    if array.dtype.kind in "cOSTU":  # Strings and complex numbers have no range.
        return ""
    with np.errstate(all="ignore"):
        is_nan = array != array
        nans = int(np.count_nonzero(is_nan))
        note = f"N{nans}nans" if nans else ""
        if nans == array.size:
            return f"[{note}]"
        known = array[~is_nan] if nans else array
        return f"[{known.min().item()},{known.max().item()}:A{known.mean(dtype=np.float64)}{note}]"


def string_sig(f: Any, kwargs: Mapping[str, Any] | None = None) -> str:
    """A call, without the arguments that have their default: `name(a=1, b='x')`.

    An instance alone is shown as the call that would build it from its attributes.
    """
    name = getattr(f, "__name__", type(f).__name__)
    if kwargs is not None:
        parameters = inspect.signature(f).parameters
    elif inspect.isroutine(f) or inspect.isclass(f):
        return f"{name}()"
    else:
        name, parameters = type(f).__name__, inspect.signature(f.__init__).parameters
        kwargs = {key: getattr(f, key) for key in parameters if hasattr(f, key)}
    arguments = (
        f"{key}={_argument_text(kwargs[key])}"
        for key, parameter in parameters.items()
        if key in kwargs and not _is_default(kwargs[key], parameter)
    )
    return f"{name}({', '.join(arguments)})"


def string_signature(sig: inspect.Signature) -> str:
    """A signature, with one line for each parameter and its kind."""
    lines = [" __call__ ("]
    for parameter in sig.parameters.values():
        text = parameter.name
        if parameter.annotation is not parameter.empty:
            text += f": {parameter.annotation}"
        if parameter.default is not parameter.empty:
            text += f" = {parameter.default!r}"
        lines.append(f"    {text:<30}|{parameter.kind.name}")
    lines.append(")" if sig.return_annotation is sig.empty else f") -> {sig.return_annotation}")
    return "\n".join(lines)


def _is_default(value: Any, parameter: inspect.Parameter) -> bool:
    if parameter.default is parameter.empty:
        return False
    # An array answers == with an array, which says nothing about the whole.
    same = value is parameter.default or value == parameter.default
    return isinstance(same, bool | np.bool_) and bool(same)


def _argument_text(value: Any) -> str:
    return value.name if isinstance(value, enum.IntEnum) else repr(value)
