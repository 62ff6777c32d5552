"""Runs the server from a terminal: says where it is, starts a browser, and ends on Ctrl-C."""

import asyncio
import os
import signal
import sys
import threading
import webbrowser
from collections.abc import Callable
from pathlib import Path

from inspector.runtime.process import end_idle_child
from inspector.server.server import Server
from inspector.session.session import Session


async def serve(
    session: Session | None, open_session: Callable[[Path | None], Session], port: int, browse: bool
) -> None:
    server, interrupted = Server(session, open_session, port), asyncio.Event()
    loop = asyncio.get_running_loop()
    earlier = signal.signal(signal.SIGINT, lambda *_: loop.call_soon_threadsafe(interrupted.set))
    try:
        _announce(server, browse)
        while await interrupted.wait() and server.session is not None:
            interrupted.clear()
            server.session.send("quit")
            if server.session.screen.finished:
                break
            _say(f"\n{server.session.screen.loss}. Press Ctrl-C again to end all the same.")
    finally:
        signal.signal(signal.SIGINT, earlier)
        server.close()
        end_idle_child()


def _announce(server: Server, browse: bool) -> None:
    print(server.address, flush=True)
    is_remote = "SSH_CONNECTION" in os.environ or "SSH_TTY" in os.environ
    if is_remote:
        _say("Forward the port first. On your own machine, with the HOST that you log in to:")
        _say(f"  ssh -N -L {server.port}:127.0.0.1:{server.port} HOST")
    _say("Open the address in a browser. Ctrl-C ends the view.")
    # With no desktop, Python would start a browser for text, which takes over the terminal.
    has_desktop = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
    if browse and (os.environ.get("BROWSER") or (has_desktop and not is_remote)):
        address = server.single_use_address()
        threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
