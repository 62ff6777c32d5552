"""Given values checked against the model's inputs, and converted where nothing is lost."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inspector.base.errors import InputError
from inspector.base.notes import Aside
from inspector.base.text import did_you_mean
from inspector.graph.signature import Signature
from inspector.graph.value_type import ValueType, numpy_dtype, shape_text
from inspector.helpers.arrays import as_array
from inspector.runtime.inputs.elements import converted
from inspector.runtime.inputs.entries import Remarks, Sample
from inspector.runtime.inputs.sizes import fixed_dims


class Fitter:
    """The fitting of samples to one model, with notes on what it changed."""

    def __init__(
        self, model_name: str, types: Signature, dims: Mapping[str, int], remarks: Remarks
    ) -> None:
        self._model_name = model_name
        self._types, self._dims = types, dims
        self._remarks = remarks

    def fit(self, sample: Sample) -> list[Sample]:
        """Usually one sample. A stack of rows for a model of batch size 1 gives one a row."""
        values = {
            name: self._value(f"{sample.label}: {name!r}", name, value, self._types[name])
            for name, value in self._known(sample).items()
        }
        stacked = {name: value for name, value in values.items() if name in self._types.required}
        rows = self._stacked_rows(stacked)
        if rows:
            self._remarks.note(Aside(f"The batch size is 1, so {rows} rows run as {rows} samples."))
            samples = [
                Sample(
                    f"{sample.label}, row {row}",
                    values | {name: value[row : row + 1] for name, value in stacked.items()},
                )
                for row in range(rows)
            ]
        else:
            samples = [Sample(sample.label, values)]
        for name, value in samples[0].feeds.items():
            self._check_shape(f"{sample.label}: {name!r}", value, self._types[name])
        return samples

    def _known(self, sample: Sample) -> dict[str, Any]:
        known = {name: value for name, value in sample.feeds.items() if name in self._types}
        unknown = [str(name) for name in sample.feeds if name not in known]
        missing = [name for name in self._types if name not in known]
        if unknown and missing:
            advice = did_you_mean(unknown[0], missing, f"It takes {', '.join(missing[:8])}.")
            raise InputError(
                f"{sample.label}: {self._model_name} has no input {unknown[0]!r}. {advice}"
            )
        if unknown:
            listed = ", ".join(map(repr, unknown[:8]))
            self._remarks.warn(f"Left out {listed}: {self._model_name} has no such input.")
        return known

    def _value(self, where: str, name: str, value: Any, wanted: ValueType) -> Any:
        element = wanted.element
        if wanted.kind == "optional" and element is not None:
            return None if value is None else self._value(where, name, value, element)
        if wanted.kind == "sequence" and element is not None:
            if not isinstance(value, list | tuple | np.ndarray) or getattr(value, "ndim", 1) == 0:
                raise InputError(f"{where} must be a list, because the model takes {wanted}.")
            return [self._value(where, name, item, element) for item in value]
        if wanted.kind == "map":
            return _fitted_map(where, value, wanted)
        return self._tensor(where, name, value, wanted)

    def _tensor(self, where: str, name: str, value: Any, wanted: ValueType) -> NDArray[Any]:
        array = _as_array(where, value)
        if (dtype := numpy_dtype(wanted.dtype)) is not None:
            try:
                fitted = converted(array, dtype)
            except ValueError as error:
                raise InputError(
                    f"{where} {error}, but {self._model_name} takes {wanted}. Convert it first."
                ) from error
            if hasattr(value, "dtype") and array.dtype.name != dtype.name and dtype.kind != "O":
                self._remarks.note(
                    Aside(f"Converted {name} from {array.dtype.name} to {wanted.dtype}.")
                )
            array = fitted
        if array.size == 1 and wanted.shape in ((), (1,)):
            return array.reshape((1,) * len(wanted.shape or ()))
        if array.ndim and wanted.shape and fits((1, *array.shape), wanted.shape):
            self._remarks.note(Aside(f"Added a batch axis to {name}."))
            return array[None]
        return array

    def _stacked_rows(self, values: Mapping[str, Any]) -> int:
        counts = set()
        for name, value in values.items():
            shape = self._types[name].shape
            # The other model may be the one that fixes the batch size, as converted ones do.
            is_single = shape and fixed_dims(name, self._types[name], self._dims)[0] == 1
            is_row = is_single and getattr(value, "ndim", None) == len(shape or ())
            counts.add(len(value) if is_row else 0)
        batched = any(len(self._types[name].shape or ()) > 1 for name in values)
        return max(counts) if batched and len(counts) == 1 and max(counts) > 1 else 0

    def _check_shape(self, where: str, value: Any, wanted: ValueType) -> None:
        shape = wanted.shape
        if not isinstance(value, np.ndarray) or shape is None or fits(value.shape, shape):
            return
        advice = "Reshape it."
        if value.ndim > 1 and shape and fits(value.shape[1:], shape[1:]):
            advice = f"Give tensors of {shape[0]} rows, or export it with a free batch size."
        elif value.ndim > 2 and fits(np.moveaxis(value, -1, 1).shape, shape):
            advice = "Move the channels from the last axis to axis 1."
        elif value.ndim > 2 and fits(np.moveaxis(value, 1, -1).shape, shape):
            advice = "Move the channels from axis 1 to the last axis."
        given = shape_text(value.shape)
        raise InputError(
            f"{where} has shape {given}, but {self._model_name} takes {wanted}. {advice}"
        )


def fits(shape: tuple[int, ...], declared: Sequence[int | str | None]) -> bool:
    return len(shape) == len(declared) and all(
        size == dim for size, dim in zip(shape, declared, strict=True) if isinstance(dim, int)
    )


def _as_array(where: str, value: Any) -> NDArray[Any]:
    try:
        return as_array(value)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{where} is not an array: its rows differ in length or kind. Pad them to one shape."
        ) from error


def _fitted_map(where: str, value: Any, wanted: ValueType) -> dict[Any, Any]:
    # JSON has only strings for keys.
    key_type = str if wanted.key == "string" else int
    try:
        return {key_type(key): item for key, item in value.items()}
    except (AttributeError, ValueError) as error:
        raise InputError(f"{where} must be a mapping that fits {wanted}.") from error
