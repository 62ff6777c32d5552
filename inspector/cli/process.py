"""Signals and standard streams, for when the command line is the whole program."""

from __future__ import annotations

import _thread
import gc
import io
import os
import signal
import sys
import threading
from contextlib import suppress
from types import FrameType
from typing import NoReturn


def take_charge() -> None:
    # Unwinding removes half-written files and stops child processes.
    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number is not None and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _unwind)
    # Imports and graphs make many objects and little garbage.
    gc.set_threshold(200_000)
    # numpy's idle threads would spin for a tenth of a second, on the core that the child needs.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    sys.unraisablehook = _interrupt_again
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # On Windows a file or a pipe would get cp1252, which lacks the bars and most names.
            encoding = None if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def wind_down() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        sys.stdout.flush()
    except OSError:
        discard_output()
    # The interpreter would scan every object once more on its way out.
    gc.freeze()


def discard_output() -> None:
    """The interpreter flushes again at exit, and would complain."""
    with suppress(OSError, ValueError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _unwind(number: int, frame: FrameType | None) -> NoReturn:
    raise SystemExit(128 + number)


def _interrupt_again(lost: sys.UnraisableHookArgs) -> None:
    """A signal that lands in a finalizer is printed and dropped, and the program would go on."""
    if isinstance(lost.exc_value, KeyboardInterrupt | SystemExit):
        timer = threading.Timer(0.01, _thread.interrupt_main)
        timer.daemon = True
        timer.start()
    else:
        sys.__unraisablehook__(lost)
