"""Seeded values that suit what each input is for."""

import math
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inspector.base.errors import InputError
from inspector.base.notes import Aside
from inspector.base.terms import option
from inspector.base.text import plural, short_bytes
from inspector.graph.value_type import ValueType, numpy_dtype, shape_text
from inspector.runtime.inputs.decoder import Decoder, decoder_of
from inspector.runtime.inputs.elements import integer_range, is_float
from inspector.runtime.inputs.entries import Padding
from inspector.runtime.inputs.needs import Needs, tensor_type
from inspector.runtime.inputs.roles import Role
from inspector.runtime.inputs.sizes import Sizes

MAX_GENERATED_BYTES = 2 * 10**9
_SEQUENCE_ITEMS = 3
_WORDS = ("red", "green", "blue", "one", "two", "three")
_NAMED_IN_NOTE = 6
# What a model carries from one call to the next, as against what another model gives it.
_STATE = re.compile(r"past|cache|(?<![a-z])(states?|mems?|[hc]|hx|cx|hidden|cell)(?![a-z])", re.I)
_FOREIGN = re.compile(r"encoder|cross|hidden_states|last_hidden|embed", re.I)


class MissingInputError(InputError):
    """Every sample would lack the input, so there is no use in going on to the next."""


class Generator:
    """The maker of the inputs that a sample lacks. It remembers what it made."""

    def __init__(self, needs: Needs, dims: Mapping[str, int], seed: int) -> None:
        self.needs, self.dims, self.seed = needs, dims, seed
        self._model, self._types = needs.model, needs.types
        self.described: dict[str, str] = {}

    @cached_property
    def _rng(self) -> "np.random.Generator":
        return np.random.default_rng(self.seed)

    @cached_property
    def decoder(self) -> Decoder | None:
        return decoder_of(self._model)

    def samples(self) -> list[tuple[str, dict[str, Any]]]:
        """One labelled sample, and one more for the other branch of an If that an input picks."""
        first = self.complete({})
        conditions = [name for name, role in self.needs.roles.items() if role.kind == "condition"]
        # A decoder's branch follows from whether its cache is empty.
        if not conditions or any(role.kind == "cache" for role in self.needs.roles.values()):
            return [("generated", first)]
        self.described |= {name: f"{self.described[name]}, then false" for name in conditions}
        second = first | {name: np.zeros_like(first[name]) for name in conditions}
        return [(f"{conditions[0]} true", first), (f"{conditions[0]} false", second)]

    def complete(self, given: Mapping[str, Any], number: int = 0) -> dict[str, Any]:
        """A `number` above 0 always gives the same values, so that nobody has to keep them."""
        sizes = Sizes(self._types, self.dims, given)
        missing = [name for name in self._types if name not in given]
        values = dict(given)
        if missing:
            self._rng = np.random.default_rng([self.seed, number]) if number else self._rng
            sizes.choose(self.needs)
            self._check_size(missing, sizes)
            try:
                values |= {name: self._value(name, self._types[name], sizes) for name in missing}
            except MemoryError as error:
                raise InputError(
                    f"{self._model.name}: the generated inputs do not fit in memory. "
                    f"Make them smaller with {option('dims')}."
                ) from error
        return dict.fromkeys(self._types) | values

    def beside(self, data: Mapping[str, Any], padding: Padding) -> dict[str, Any]:
        """The user's data with the inputs that follow from it. Any other is asked for."""
        values, sizes = dict(data), Sizes(self._types, self.dims, data)
        if missing := [name for name in self._types if name not in data]:
            shapes = (getattr(value, "shape", ()) for value in data.values())
            sizes.choose(self.needs, max(shapes, key=math.prod, default=()) or (1,))
            self._check_size(missing, sizes)
        for name in missing:
            if (value := self._following(name, sizes, padding, missing)) is None:
                raise MissingInputError(
                    f"{self._model.name}: also takes {name!r}, which does not follow from your "
                    f"data. Add it with {option('inputs', 'FILE.npz')}, or make all inputs with "
                    f"{option('preprocess', 'FILE.py:FUNCTION')}."
                )
            dtype = numpy_dtype(self._types[name].dtype)
            values[name] = np.broadcast_to(value, sizes.shape(name)).astype(dtype, order="C")
        return values

    def _following(self, name: str, sizes: Sizes, padding: Padding, missing: list[str]) -> Any:
        role, shape = self.needs.roles[name], sizes.shape(name)
        if self._types[name].kind != "tensor":
            return None
        is_shifted = padding is not None and padding.shape == shape and padding.flat[0]
        if padding is not None and is_shifted and role.kind == "positions":
            return np.maximum((~padding).cumsum(-1) - 1, 0)
        if role.kind == "lengths" and re.search(r"(?<!max_)(?<!min_)len", name.lower()):
            return self._sequence_size(name, sizes) if padding is None else (~padding).sum()
        # A merged decoder does not read its encoder's cache at the first step.
        is_merged = any(other.kind == "condition" for other in self.needs.roles.values())
        is_own = not _FOREIGN.search(name) or (is_merged and role.kind == "cache")
        is_many = is_float(self._types[name].dtype) and shape not in ((), (1,))
        is_state = is_many and _STATE.search(name)
        if (is_state and is_own) or not self.needs.is_read(name):
            return 0
        if "mask" in role.kind:
            kept = self._kept(name, sizes, padding, missing)
            return None if kept is None else as_mask(role, kept)
        return None if is_state else _implied(name, role, sizes)

    def _kept(self, name: str, sizes: Sizes, padding: Padding, missing: list[str]) -> Any:
        """The places of a mask that hold data. None where the data does not show them."""
        shape, decoder = sizes.shape(name), self.decoder
        if padding is not None and padding.shape == shape:
            return ~padding
        # A mask such as that of inpainting is the user's to give.
        if len(shape) > 2 and not re.search("attention|pad", name):
            return None
        if decoder is None or len(shape) < 2 or _FOREIGN.search(name):
            return np.True_
        tokens = sizes.shape(decoder.tokens)
        count, empty = tokens[1], shape[-1] - tokens[1]
        kept = ~padding if padding is not None and padding.shape == tokens else np.ones(count, bool)
        if len(shape) > 2 and shape[-2] > 1:
            # Only a cache shows that a token may not look ahead.
            if not decoder.caches or empty or shape[-2] != count:
                return None
            return kept & np.tri(count, dtype=bool)
        caches = [other for other in missing if self.needs.roles[other].kind == "cache"]
        if empty <= 0 or not caches:
            return np.True_ if empty else kept
        # A cache of fixed size is empty. The tokens follow it, or are written at its start.
        sides = {empty: (empty, 0), shape[-1]: (0, empty)}.get(sizes.shape(caches[0])[-2])
        return sides and np.pad(kept.ravel(), sides)

    def notes(self) -> list[str]:
        alike: dict[str, list[str]] = {}
        for name, description in self.described.items():
            alike.setdefault(description, []).append(name)
        items = [
            f"{' and '.join(names) if len(names) < 3 else f'{names[0]} and {len(names) - 1} more'}"
            f" {description}"
            for description, names in alike.items()
        ]
        if len(items) > _NAMED_IN_NOTE:
            items[_NAMED_IN_NOTE:] = [plural(len(items) - _NAMED_IN_NOTE, "other")]
        return [Aside(f"Generated with seed {self.seed}: {'; '.join(items)}.")] if items else []

    def _check_size(self, names: list[str], sizes: Sizes) -> None:
        def byte_count(name: str) -> int:
            dtype = np.dtype(numpy_dtype(tensor_type(self._types[name]).dtype))
            items = _SEQUENCE_ITEMS if self._types[name].kind == "sequence" else 1
            # An empty tensor with a vast axis is no more possible than a full one.
            return math.prod(max(size, 1) for size in sizes.shape(name)) * dtype.itemsize * items

        total = sum(map(byte_count, names))
        if total > MAX_GENERATED_BYTES:
            largest = max(names, key=byte_count)
            raise InputError(
                f"{self._model.name}: generated inputs are limited to "
                f"{short_bytes(MAX_GENERATED_BYTES)}, and {largest!r} of shape "
                f"{shape_text(sizes.shape(largest))} passes that. Use a smaller {option('dims')}, "
                f"or {option('inputs')}."
            )

    def _value(self, name: str, wanted: ValueType, sizes: Sizes) -> Any:
        element = wanted.element
        if wanted.kind == "optional" and element is not None:
            return self._value(name, element, sizes)
        if wanted.kind == "sequence" and element is not None:
            return [self._value(name, element, sizes) for _ in range(_SEQUENCE_ITEMS)]
        if wanted.kind == "map":
            keys = _WORDS if wanted.key == "string" else range(len(_WORDS))
            self.described.setdefault(name, f"map of {len(keys)} keys")
            return {key: float(self._rng.random()) for key in keys}
        if wanted.dtype is None:
            raise InputError(
                f"{self._model.name}: input {name!r} declares no type, so it cannot be generated. "
                f"Give it with {option('inputs')}."
            )
        shape = sizes.shape(name)
        values = _implied(name, self.needs.roles[name], sizes) if sizes.has_prompt else None
        if values is None:
            values, what = self._tensor(name, wanted.dtype, sizes)
            self.described.setdefault(name, f"{shape_text(shape)} {what}")
        dtype = numpy_dtype(wanted.dtype)
        if np.shape(values) != shape:
            return np.broadcast_to(values, shape).astype(dtype, order="C")
        return np.asarray(values).astype(dtype, copy=False)

    def _tensor(self, name: str, dtype: str, sizes: Sizes) -> tuple[Any, str]:
        role, shape = self.needs.roles[name], sizes.shape(name)
        if dtype == "string":
            return self._rng.choice(_WORDS, shape), "words"
        if role.kind == "condition":
            return (False, "false") if sizes.pasts and not sizes.past else (True, "true")
        if "mask" in role.kind and self.needs.one_prompt:
            return as_mask(role, np.True_), "mask with no padding"
        if "mask" in role.kind:
            return as_mask(role, _padded(shape, sizes.past)), "mask with padding"
        if is_float(dtype):
            return self._floats(role, shape)
        if role.kind == "lengths":
            longest = self._sequence_size(name, sizes)
            return _lengths(longest, math.prod(shape)).reshape(shape), f"lengths up to {longest}"
        return self._integers(role, dtype, shape, sizes.past)

    def _floats(self, role: Role, shape: tuple[int, ...]) -> tuple[Any, str]:
        match role.kind:
            case "factor":
                # Not 1 itself, which would hide a product that became a quotient.
                return self._rng.uniform(0.8, 1.2, shape), "near 1"
            case "positive":
                return self._rng.random(shape, np.float32) + 0.5, "from 0.5 to 1.5"
            case "resize scales":
                return np.where(np.arange(math.prod(shape)) < 2, 1, 2), "doubling scales"
            case "quiet":
                return self._rng.standard_normal(shape, np.float32) * 0.1, "normal × 0.1"
        return self._rng.standard_normal(shape, np.float32), "normal"

    def _integers(
        self, role: Role, dtype: str, shape: tuple[int, ...], past: int
    ) -> tuple[Any, str]:
        match role.kind:
            case "positions":
                positions = past + np.arange(shape[-1]) if shape else np.array(past)
                return positions % (role.limit or 2**31), f"positions from {past}"
            case "past length":
                return past, f"= {past}"
            case "count":
                return 3, "= 3"
            case "sample rate":
                return 16000, "= 16000"
            case "target shape":
                return np.where(np.arange(math.prod(shape)) == 0, -1, 1), "a flat shape"
        if dtype == "bool":
            return self._rng.integers(0, 2, shape, np.uint8), "true or false"
        limits = integer_range(numpy_dtype(dtype))
        if role.kind == "indices":
            low, high = 0, min(role.limit or 2, limits.stop)
            return self._rng.integers(low, high, shape), f"indices below {high}"
        # Bytes are pixels or quantised values, which use their whole range.
        low, high = (limits[0], limits[-1]) if limits.stop <= 256 else (0, 9)
        low = 1 if role.kind == "positive" else low
        return self._rng.integers(low, high + 1, shape, np.int16), f"from {low} to {high}"

    def _sequence_size(self, name: str, sizes: Sizes) -> int:
        """The size of the axis that the lengths in `name` measure."""
        sequences = [other for other in self._types if len(sizes.shape(other)) > 1]
        if not sequences:
            return 3
        sequence = max(sequences, key=lambda other: len(_words(name) & _words(other)))
        shape = sizes.shape(sequence)
        # Recurrent operators put the batch after the sequence.
        batch = 1 if shape[0] != shape[1] == math.prod(sizes.shape(name)) else 0
        axes = [axis for axis in range(len(shape)) if axis != batch]
        return shape[next((axis for axis in axes if sizes.is_free(sequence, axis)), axes[0])]


def _implied(name: str, role: Role, sizes: Sizes) -> Any:
    """The value that goes with real tokens, and so is not made up. None if there is none."""
    shape = sizes.shape(name)
    if "mask" in role.kind:
        return as_mask(role, np.True_)
    if role.kind == "positions":
        return sizes.past + np.arange(shape[-1]) if shape else sizes.past
    if role.kind == "past length":
        return sizes.past
    if role.kind == "condition" and sizes.pasts:
        return sizes.past > 0
    is_empty = role.kind == "cache" and 0 in shape
    return 0 if is_empty or re.search("token_type|segment", name) else None


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z]+", name.lower()))


def _lengths(longest: int, count: int) -> NDArray[Any]:
    """The length of each row. The first row is full, and the others are up to a third shorter."""
    return np.linspace(longest, longest - longest // 3, count).astype(np.int64)


def _padded(shape: tuple[int, ...], past: int) -> NDArray[Any]:
    """Which places are kept."""
    rows = shape[0] if len(shape) > 1 else 1
    # Behind a cache the padding comes first, and never takes the whole past.
    room = past or shape[-1]
    padding = room - _lengths(room, max(rows, 2))[-rows:, None]
    places = np.arange(shape[-1])
    kept: NDArray[Any] = places >= padding if past else places < shape[-1] - padding
    return kept[:rows].reshape(*shape[:-1][:1], *[1] * (len(shape) - 2), shape[-1])


def as_mask(role: Role, kept: Any) -> Any:
    if role.kind == "additive mask":
        return np.where(kept, 0.0, -10000.0)
    return ~kept if role.kind == "inverted mask" else kept
