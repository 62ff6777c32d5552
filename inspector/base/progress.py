"""How slow work says where it is, and learns that it should stop."""

import threading
from collections.abc import Callable
from typing import NamedTuple


class Cancelled(BaseException):
    """The work was cancelled. Like KeyboardInterrupt, it passes through `except Exception`."""


class Status(NamedTuple):
    stage: str
    done: int = 0
    total: int | None = None


class Progress:
    """Passed down to slow work. Any thread may cancel it."""

    def __init__(self, listener: Callable[[Status], None] | None = None) -> None:
        self._listener = listener
        self._cancelled = threading.Event()

    def report(self, stage: str, done: int = 0, total: int | None = None) -> None:
        self.check()
        if self._listener is not None:
            self._listener(Status(stage, done, total))

    def check(self) -> None:
        if self._cancelled.is_set():
            raise Cancelled

    def cancel(self) -> None:
        self._cancelled.set()


# The default for callers that neither listen nor cancel.
SILENT = Progress()
