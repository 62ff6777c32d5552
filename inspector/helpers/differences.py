"""How far apart two results are, however they are nested."""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Number
from typing import Any, NamedTuple

from inspector.helpers.arrays import as_array
from inspector.helpers.distance import MISMATCH, Distance, array_distance, combined


def max_diff(
    expected: Any,
    got: Any,
    verbose: int = 0,
    level: int = 0,
    flatten: bool = False,
    debug_info: Any = None,
    begin: int = 0,
    end: int = -1,
    _index: int = 0,
    allow_unique_tensor_with_list_of_one_element: bool = True,
) -> dict[str, float]:
    """Compare arrays, tensors, or lists, tuples and dicts of them.

    With d = |got - expected|, the result holds `abs` (the largest d), `rel` (the largest
    d / (|expected| + 0.001)), `sum`, `n` (elements) and `dnan` (NaNs on one side only).
    All five are infinite when the two differ in shape or structure.
    """
    walk = _Descent(
        flatten=flatten,
        unwrap_got=allow_unique_tensor_with_list_of_one_element,
        first=begin - _index,
        stop=None if end == -1 else end - _index,
        verbose=bool(verbose),
        place=f"{'  ' * level}{debug_info or 'value'}",
    )
    return walk.distance(expected, got)._asdict()


def string_diff(diff: Mapping[str, float]) -> str:
    """A result of `max_diff` on one line: `abs=0.5, rel=0.25, n=4.0`."""
    keys = ["abs", "rel"]
    if diff["abs"] != 0 and diff["rel"] != 0:
        keys.append("n")
    if diff.get("dnan"):
        keys.append("dnan")
    return ", ".join(f"{key}={diff[key]}" for key in keys)


class _Descent(NamedTuple):
    """One level of the descent through both values."""

    flatten: bool
    unwrap_got: bool
    # The positions that count at this level.
    first: int
    stop: int | None
    verbose: bool
    place: str

    def distance(self, expected: Any, got: Any) -> Distance:
        result = self._paired(unpacked(expected), unpacked(got))
        if self.verbose:
            print(f"{self.place}: {string_diff(result._asdict())}")
        return result

    def _paired(self, expected: Any, got: Any) -> Distance:
        if isinstance(expected, Mapping):
            return self._mapping(expected, got)
        if isinstance(expected, list | tuple):
            if isinstance(got, list | tuple):
                return self._sequences(expected, got)
            return self._items(expected, [got]) if is_array_like(got) else MISMATCH
        if is_array_like(expected) and isinstance(got, list | tuple):
            return self._items([expected], got) if self.unwrap_got else MISMATCH
        return self._leaves(expected, got) if self._counts(0) else Distance()

    def _mapping(self, expected: Mapping[Any, Any], got: Any) -> Distance:
        if isinstance(got, list | tuple):
            return self._sequences(list(expected.values()), got)
        if isinstance(got, Mapping) and expected.keys() == got.keys():
            return self._items(list(expected.values()), [got[key] for key in expected])
        return MISMATCH

    def _sequences(self, expected: Sequence[Any], got: Sequence[Any]) -> Distance:
        if self.flatten and len(expected) != len(got):
            expected, got = (flatten_object(side, drop_keys=True) for side in (expected, got))
        return self._items(expected, got)

    def _items(self, expected: Sequence[Any], got: Sequence[Any]) -> Distance:
        if len(expected) != len(got):
            return MISMATCH
        return combined(
            self._replace(first=0, stop=None, place=f"{self.place}[{position}]").distance(*pair)
            for position, pair in enumerate(zip(expected, got, strict=True))
            if self._counts(position)
        )

    def _counts(self, position: int) -> bool:
        return self.first <= position and (self.stop is None or position < self.stop)

    @staticmethod
    def _leaves(expected: Any, got: Any) -> Distance:
        if is_array_like(expected) and is_array_like(got):
            return array_distance(as_array(expected), as_array(got))
        if type(expected) is not type(got):
            return MISMATCH
        if expected is None:
            return Distance()
        raise TypeError(f"Cannot compare values of type {type(expected).__name__}.")


def is_array_like(value: Any) -> bool:
    """An array or tensor, or a number or string, which counts as one of rank 0."""
    return hasattr(value, "shape") or isinstance(value, Number | str | bytes)


def unpacked(value: Any) -> Any:
    """The tuple that an object of transformers stands for. Other values stay as they are."""
    if hasattr(value, "to_tuple"):
        return tuple(value.to_tuple())
    # Matched by name, so that transformers is never imported.
    if any(base.__name__ == "DynamicCache" for base in type(value).__mro__):
        if hasattr(value, "layers"):
            keys = [layer.keys for layer in value.layers]
            return (*keys, *(layer.values for layer in value.layers))
        return (*value.key_cache, *value.value_cache)  # Before transformers 4.54.
    return value


def flatten_object(x: Any, drop_keys: bool = False) -> Any:
    """The leaves of nested lists, tuples and dicts: a list, or a tuple if `x` is one.

    A dict gives key, value, key, value; with `drop_keys`, its values sorted by key.
    """
    x = unpacked(x)
    if isinstance(x, list | tuple | Mapping):
        leaves = _leaves(x, drop_keys)
        return tuple(leaves) if isinstance(x, tuple) else list(leaves)
    if x is None or hasattr(x, "shape"):
        return x
    raise TypeError(f"Cannot flatten a {type(x).__name__}.")


def _leaves(value: Any, drop_keys: bool) -> Iterator[Any]:
    value = unpacked(value)
    if isinstance(value, Mapping):
        value = [value[key] for key in sorted(value)] if drop_keys else list(value.items())
    if isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item, drop_keys)
    elif value is None or is_array_like(value):
        yield value
    else:
        raise TypeError(f"Cannot flatten a {type(value).__name__}.")
