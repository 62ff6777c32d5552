"""Work that is due soon anyway, and is done early while a child process is busy."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from importlib import import_module

from inspector.base.errors import InspectorError

_tasks: ContextVar[tuple[deque[Callable[[], object]], ...]] = ContextVar("tasks", default=())


@contextmanager
def meanwhile(*tasks: Callable[[], object]) -> Iterator[None]:
    """A block whose waits may be spent on `tasks`. Nothing may rely on their being done."""
    token = _tasks.set((deque(tasks), *_tasks.get()))
    try:
        yield
    finally:
        _tasks.reset(token)


def importing(module: str) -> Callable[[], object]:
    return partial(import_module, module)


def work_meanwhile(is_waiting: Callable[[], bool]) -> None:
    """Those of the innermost block come first."""
    for due in _tasks.get():
        while due and is_waiting():
            # It is raised again where the result is needed.
            with suppress(InspectorError):
                due.popleft()()
        if due:
            return
