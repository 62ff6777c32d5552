"""The child's loop, which answers batches of calls until the parent closes standard input."""

import os
import select
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pkgutil import resolve_name
from queue import SimpleQueue
from typing import IO, Any, NoReturn

from inspector.runtime.worker.wire import read_message, write_message


def serve(service_name: str) -> None:
    # Whatever a library prints must not land among the replies.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    # On Windows, a library cannot load while a thread waits on standard input itself.
    requests = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    try:
        service = resolve_name(f"inspector.runtime.worker.{service_name}")()
    except Exception as error:
        calls = read_message(requests)
        write_message(replies, [["ImportError", str(error)]] * len(calls))
        return

    leaving = threading.Lock()

    def leave() -> NoReturn:
        # Both threads may come here, and the second must not end the first's work.
        leaving.acquire()
        service.remove_folders()
        os._exit(0)

    with suppress(OSError, EOFError):
        for calls in _batches(requests, leave):
            write_message(replies, [_answer(service, *call) for call in calls])
    leave()


def _batches(requests: IO[bytes], leave: Callable[[], NoReturn]) -> Iterator[list[Any]]:
    """The pipe closes with the parent, even in mid-run and with a launcher between the two."""

    def leave_after(watch: Callable[[], object]) -> None:
        try:
            watch()
        finally:
            leave()

    if sys.platform == "linux":
        # Here a thread can wait for the close alone, which spares each batch a change of thread.
        closing = select.poll()
        closing.register(requests, select.POLLHUP)
        watch, take = closing.poll, partial(read_message, requests)
    else:
        queue: SimpleQueue[list[Any]] = SimpleQueue()

        def watch() -> None:
            while True:
                queue.put(read_message(requests))

        take = queue.get
    threading.Thread(target=leave_after, args=(watch,), daemon=True).start()
    while True:
        yield take()


def _answer(service: object, method: str, *arguments: Any) -> list[Any]:
    """The kind of failure, or None, and then its message or the result."""
    try:
        return [None, getattr(service, method)(*arguments)]
    except Exception as error:
        return ["OSError" if isinstance(error, OSError) else type(error).__name__, str(error)]


if __name__ == "__main__":
    serve(sys.argv[1])
