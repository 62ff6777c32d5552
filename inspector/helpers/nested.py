"""Nested containers of arrays, as models return them."""

from collections.abc import Iterator, Mapping
from numbers import Number
from typing import Any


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
