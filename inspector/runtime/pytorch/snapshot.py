"""What a user's objects hold, so that it can be put back after a run."""

import sys
from collections import deque
from collections.abc import Iterable
from types import ModuleType, SimpleNamespace
from typing import Any

import torch

from inspector.runtime.pytorch.storages import StorageView, storage_of

# A module may lead to a whole trainer and its data. A cache's tensors are four steps away.
_DEEPEST = 5
_LONGEST_FOLLOWED = 1000
_CONTAINERS = (dict, list, set, deque)


class Snapshot:
    """The containers, attributes and tensors near some objects. No tensor's values are copied."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self.tensors: list[Any] = []
        self._holders: list[tuple[Any, Any]] = []
        seen: set[int] = set()
        level = list(roots)
        for _ in range(_DEEPEST + 1):
            found = {id(value): value for value in level if id(value) not in seen}
            seen.update(found)
            level = [child for value in found.values() for child in self._take(value)]
        self._aliases = [tensor.data for tensor in self.tensors]

    def restore(self) -> None:
        for tensor, alias in zip(self.tensors, self._aliases, strict=True):
            is_moved = storage_of(tensor) is not storage_of(alias)
            if storage_of(alias) is not alias and (
                is_moved or StorageView.of(tensor) != StorageView.of(alias)
            ):
                tensor.data = alias
        for holder, content in self._holders:
            _refill(holder, content)

    def _take(self, value: Any) -> Iterable[Any]:
        """Notes what a value holds, and gives that."""
        if isinstance(value, torch.Tensor):
            self.tensors.append(value)
            return ()
        holder = vars(value) if _is_own_object(value) else value
        if not isinstance(holder, (*_CONTAINERS, tuple)):
            return ()
        content = dict(holder) if isinstance(holder, dict) else list(holder)
        if not isinstance(holder, tuple):
            self._holders.append((holder, content))
        children = content.values() if isinstance(content, dict) else content
        return children if len(children) <= _LONGEST_FOLLOWED else ()


def _is_own_object(value: Any) -> bool:
    """Not a logger, a queue or a file, which others may be using meanwhile."""
    if isinstance(value, torch.nn.Module | SimpleNamespace):
        return True
    if not hasattr(value, "__dict__") or isinstance(value, (*_CONTAINERS, tuple, type, ModuleType)):
        return False
    return type(value).__module__.partition(".")[0] not in sys.stdlib_module_names


def _refill(holder: Any, content: Any) -> None:
    if isinstance(holder, dict):
        # It is never empty in between, for another thread may be reading the module.
        for key in holder.keys() - content.keys():
            del holder[key]
        for key, value in content.items():
            if key not in holder or holder[key] is not value:
                holder[key] = value
    elif list(map(id, holder)) != list(map(id, content)):
        holder.clear()
        (holder.update if isinstance(holder, set) else holder.extend)(content)
