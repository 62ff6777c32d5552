"""Runs the terminal UI, and leaves nothing behind."""

import os
import signal
import threading
import time
from typing import NoReturn

from inspector.runtime.process import end_idle_child
from inspector.session.session import Session
from inspector.tui.app import InspectorApp

_SECONDS_BETWEEN_LOOKS = 0.5
# As a shell reports a program that SIGHUP ended.
_HUNG_UP = 129


def browse(session: Session) -> int:
    """The exit code."""
    # Where a shell exports these, Textual believes them over the terminal, and never resizes.
    for name in ("COLUMNS", "LINES"):
        os.environ.pop(name, None)
    app = InspectorApp(session)
    threading.Thread(target=_end_with_terminal, args=(session,), daemon=True).start()
    try:
        app.run()
    except Exception:
        # A hang-up also sends SIGCONT, on which Textual tries to start its screen again.
        if os.isatty(0):
            raise
        _end_with_terminal(session)
    finally:
        session.close()
    # Short of a quit, it was Ctrl-C or a SIGINT, which Textual swallows.
    return app.return_code or (0 if session.screen.finished else 128 + signal.SIGINT)


def _end_with_terminal(session: Session) -> NoReturn:
    """Under nohup or docker exec, no signal says that the terminal has gone.

    Textual cannot be asked to stop by then: its reader spins on the end of the input, and its
    writer dies, after which whatever draws waits for ever on a full queue.
    """
    while os.isatty(0):
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    try:
        session.close()
        end_idle_child()
    finally:
        os._exit(_HUNG_UP)
