"""The tensors inside whatever a module takes or returns."""

import copy
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import torch

# The keys, positions and attributes that lead to a tensor.
Path: TypeAlias = tuple[str, ...]


def leaves(tree: Any, *, numbers: bool = False) -> dict[Path, Any]:
    """The tensors of nested values, in the order in which the exporters flatten them.

    `numbers` adds Python's own.
    """
    found: dict[Path, Any] = {}

    def visit(value: Any, path: Path, above: tuple[int, ...]) -> None:
        is_number = numbers and isinstance(value, int | float)
        if is_number or isinstance(value, torch.Tensor):
            found[path] = value
        elif id(value) not in above:
            for key, child in _children(value).items():
                # The numbers of an object are its settings.
                if isinstance(value, Mapping | list | tuple) or not isinstance(child, int | float):
                    visit(child, (*path, str(key)), (*above, id(value)))

    visit(tree, (), ())
    return found


def rebuilt(tree: Any, changed: Mapping[Path, Callable[[Any], Any]]) -> Any:
    """A copy in which a function has changed each of some leaves. It shares what has none."""
    if () in changed:
        return changed[()](tree)
    if not changed:
        return tree
    children = {
        key: rebuilt(child, {path[1:]: f for path, f in changed.items() if path[0] == str(key)})
        for key, child in _children(tree).items()
    }
    if isinstance(tree, list | tuple):
        return getattr(tree, "_make", type(tree))(children.values())
    twin = copy.copy(tree)
    if isinstance(tree, Mapping):
        for key, child in children.items():
            twin[key] = child
    else:
        vars(twin).update(children)
    return twin


def _children(value: Any) -> Mapping[Any, Any]:
    """An object counts by its public attributes: a dataclass, or a cache of transformers."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if callable(value) or not hasattr(value, "__dict__"):
        return {}
    return {name: child for name, child in vars(value).items() if not name.startswith("_")}
