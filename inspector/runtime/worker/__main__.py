"""The child's loop, which answers batches of calls until the parent closes standard input."""

import os
import threading
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, NoReturn

from inspector.runtime.worker.wire import read_message, write_message


def serve() -> None:
    # Whatever a library prints must not land among the replies.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    # On Windows, a library cannot load while a thread waits on standard input itself.
    requests = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    try:
        from inspector.runtime.worker.service import Service
    except Exception as error:
        calls = read_message(requests)
        write_message(replies, [["ImportError", str(error)]] * len(calls))
        return
    service = Service()
    batches: SimpleQueue[list[Any]] = SimpleQueue()

    def leave() -> NoReturn:
        service.remove_folders()
        os._exit(0)

    def listen() -> None:
        """The pipe closes with the parent, even in mid-run and with a launcher between the two."""
        try:
            while True:
                batches.put(read_message(requests))
        finally:
            leave()

    threading.Thread(target=listen, daemon=True).start()
    with suppress(OSError):
        while True:
            write_message(replies, [_answer(service, *call) for call in batches.get()])
    leave()


def _answer(service: object, method: str, *arguments: Any) -> list[Any]:
    """The kind of failure, or None, and then its message or the result."""
    try:
        return [None, getattr(service, method)(*arguments)]
    except Exception as error:
        return ["OSError" if isinstance(error, OSError) else type(error).__name__, str(error)]


if __name__ == "__main__":
    serve()
