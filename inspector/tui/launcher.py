"""Runs the terminal UI, and leaves nothing behind."""

import os
import signal

from inspector.session.session import Session
from inspector.tui.app import InspectorApp


def browse(session: Session) -> int:
    """The exit code."""
    # Where a shell exports these, Textual believes them over the terminal, and never resizes.
    for name in ("COLUMNS", "LINES"):
        os.environ.pop(name, None)
    app = InspectorApp(session)
    try:
        app.run()
    finally:
        session.close()
    # Short of a quit, it was Ctrl-C or a SIGINT, which Textual swallows.
    return app.return_code or (0 if session.screen.finished else 128 + signal.SIGINT)
