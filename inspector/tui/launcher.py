"""Runs the terminal UI, and leaves nothing behind."""

import asyncio
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import NoReturn

from inspector.runtime.process import end_idle_child
from inspector.session.session import Session
from inspector.tui.app import InspectorApp

_SECONDS_BETWEEN_LOOKS = 0.5
# As a shell reports a program that SIGHUP ended.
_HUNG_UP = 129
_SECONDS_TO_CLOSE = 10


def browse(session: Session) -> int:
    """The exit code."""
    # Where a shell exports these, Textual believes them over the terminal, and never resizes.
    for name in ("COLUMNS", "LINES"):
        os.environ.pop(name, None)
    # Textual draws on this stream, which `2>log` leads away from the terminal.
    vars(sys)["__stderr__"] = sys.__stdout__
    app = InspectorApp(session)
    threading.Thread(target=_end_with_terminal, args=(session,), daemon=True).start()
    try:
        asyncio.run(_run(app))
    except Exception:
        # A hang-up also sends SIGCONT, on which Textual tries to start its screen again.
        if os.isatty(0):
            raise
        _end_with_terminal(session)
    finally:
        session.close()
    # Short of a quit or a signal, it was Ctrl-C.
    return app.return_code or (0 if session.screen.finished else 128 + signal.SIGINT)


async def _run(app: InspectorApp) -> None:
    """A signal asks the app to quit, between two of its messages.

    An exception from a handler can land anywhere: in the code that restores the terminal, or
    where asyncio drops a callback, after which the app waits for ever.
    """
    loop = asyncio.get_running_loop()
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number is not None and signal.getsignal(number) != signal.SIG_IGN:
            # Windows has no such handlers.
            with suppress(NotImplementedError):
                loop.add_signal_handler(number, app.exit, None, 128 + number)
    await app.run_async()


def _end_with_terminal(session: Session) -> NoReturn:
    """Under nohup or docker exec, no signal says that the terminal has gone.

    Textual cannot be asked to stop by then: its reader spins on the end of the input, and its
    writer dies, after which whatever draws waits for ever on a full queue.
    """
    while os.isatty(0):
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    # Whatever waits on that queue may hold the session's lock.
    threading.Timer(_SECONDS_TO_CLOSE, os._exit, [_HUNG_UP]).start()
    try:
        session.close()
        end_idle_child()
    finally:
        os._exit(_HUNG_UP)
