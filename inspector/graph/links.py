"""Lists that keep the other end of each link true through every edit."""

from collections import Counter
from collections.abc import Iterable
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Generic, Self, SupportsIndex, TypeVar

T = TypeVar("T")


class WatchedList(list[T]):
    """A list that reports which items left and which came."""

    __slots__ = ()

    def _changed(self, removed: list[T], added: list[T]) -> None:
        raise NotImplementedError

    def __setitem__(self, index: Any, value: Any) -> None:
        if isinstance(index, slice):
            added = list(value)
            removed = self[index]
            super().__setitem__(index, added)
        else:
            removed, added = [self[index]], [value]
            super().__setitem__(index, value)
        # An item that stays keeps its place at the other end, where order can mean operand order.
        self._changed(_without(removed, added), _without(added, removed))

    def __delitem__(self, index: Any) -> None:
        removed = self[index] if isinstance(index, slice) else [self[index]]
        super().__delitem__(index)
        self._changed(removed, [])

    def __iadd__(self, items: Iterable[T]) -> Self:  # type: ignore[override, misc]
        self.extend(items)
        return self

    def __imul__(self, times: SupportsIndex) -> Self:
        self[:] = list(self) * times
        return self

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        # A copy is a plain list; a watched one would link its items a second time.
        return list, (list(self),)

    def append(self, item: T) -> None:
        self.extend([item])

    def extend(self, items: Iterable[T]) -> None:
        self[len(self) :] = items

    def insert(self, index: SupportsIndex, item: T) -> None:
        self[index:index] = [item]

    def pop(self, index: SupportsIndex = -1) -> T:
        item = self[index]
        del self[index]
        return item

    def remove(self, item: T) -> None:
        position = position_of(item, self)
        del self[self.index(item) if position is None else position]

    def clear(self) -> None:
        del self[:]

    def reverse(self) -> None:
        self[:] = self[::-1]

    def sort(self, *, key: Any = None, reverse: bool = False) -> None:
        self[:] = sorted(self, key=key, reverse=reverse)


class Links(WatchedList[T]):
    """A node's tensors or a tensor's nodes. `mirror` names the list that points back."""

    __slots__ = ("_mirror", "_owner")

    def __init__(self, owner: object, mirror: str) -> None:
        self._owner = owner
        self._mirror = mirror

    def _changed(self, removed: list[T], added: list[T]) -> None:
        for item in removed:
            back = getattr(item, self._mirror)
            position = position_of(self._owner, back)
            if position is not None:
                list.__delitem__(back, position)
        for item in added:
            list.append(getattr(item, self._mirror), self._owner)


class Watched(property, Generic[T]):
    """The public name of a watched list. Assigning to it replaces the items, and not the list."""

    def __init__(self, private_name: str) -> None:
        def assign(owner: object, items: Iterable[T]) -> None:
            getattr(owner, private_name)[:] = items

        super().__init__(attrgetter(private_name), assign)

    if TYPE_CHECKING:

        def __get__(self, owner: object, kind: type | None = None, /) -> list[T]: ...  # type: ignore[override]
        def __set__(self, owner: object, items: Iterable[T], /) -> None: ...


def position_of(item: object, items: Iterable[object]) -> int | None:
    return next((position for position, other in enumerate(items) if other is item), None)


def unique(items: Iterable[T]) -> list[T]:
    """Each object once, in order. Equal objects are still different ones."""
    return list({id(item): item for item in items}.values())


def _without(items: list[T], others: list[T]) -> list[T]:
    if not items or not others:
        return items
    spare = Counter(map(id, others))
    kept = []
    for item in items:
        spare[id(item)] -= 1
        if spare[id(item)] < 0:
            kept.append(item)
    return kept
