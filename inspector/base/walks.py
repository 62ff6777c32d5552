"""The walk through a graph of any kind."""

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
