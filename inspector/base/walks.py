"""Walks through a graph of any kind."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def reachable(
    starts: Iterable[T], step: Callable[[T], Iterable[T]], key: Callable[[T], Hashable] = id
) -> Iterator[T]:
    """The starts and all that `step` leads to from them, each once, the nearest first."""
    seen: set[Hashable] = set()
    waiting = deque(starts)
    while waiting:
        item = waiting.popleft()
        if key(item) not in seen:
            seen.add(key(item))
            yield item
            waiting.extend(step(item))


def post_order(roots: list[T], feeders: Callable[[T], list[T]]) -> list[T]:
    """Each item after its feeders, and else as early as in `roots`. Cycles do no harm."""
    order: list[T] = []
    seen: set[int] = set()
    waiting = [(root, False) for root in reversed(roots)]
    while waiting:
        item, is_ready = waiting.pop()
        if is_ready:
            order.append(item)
        elif id(item) not in seen:
            seen.add(id(item))
            waiting.append((item, True))
            waiting.extend((feeder, False) for feeder in reversed(feeders(item)))
    return order
