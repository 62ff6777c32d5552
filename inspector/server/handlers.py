"""What the server answers, and whom. A page can write files, so only ours may reach it."""

from __future__ import annotations

import json
import secrets
from contextlib import suppress
from importlib.resources import files
from string import Template
from typing import TYPE_CHECKING, Any

from tornado.web import RequestHandler
from tornado.websocket import WebSocketClosedError, WebSocketHandler

from inspector.notebook.presenter import Presenter, view_script, view_style

if TYPE_CHECKING:
    from inspector.server.server import Server

# Any other name may be a stranger's that was made to point here. The port may be a forwarded one.
_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_REFUSAL = "Open the whole address that onnx-inspector view printed, with its token."


class _Guarded(RequestHandler):
    """The token is in the address. A cookie would go to every other port of this machine too."""

    def initialize(self, server: Server) -> None:
        self.server = server

    def set_default_headers(self) -> None:
        self.set_header("Cache-Control", "no-store")
        self.set_header("Referrer-Policy", "no-referrer")
        self.set_header("X-Content-Type-Options", "nosniff")

    def prepare(self) -> None:
        own = f"http://{self.request.host}"
        is_ours = (
            self.request.host_name in _LOOPBACK and self.request.headers.get("Origin", own) == own
        )
        token = self.get_query_argument("token", "").encode()
        if is_ours and secrets.compare_digest(token, self.server.token.encode()):
            return
        if is_ours and self.server.redeems(token):
            self.redirect(f"/?token={self.server.token}")
        else:
            self.set_status(403)
            self.finish(_REFUSAL)


class PageHandler(_Guarded):
    def get(self) -> None:
        """It is one file, and the browser is told to load and run nothing else."""
        nonce = secrets.token_hex(16)
        policy = (
            "default-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
            f"script-src 'nonce-{nonce}'; style-src 'unsafe-inline'; img-src data:; "
            "media-src data:; "
            f"connect-src 'self' ws://{self.request.host}"
        )
        self.set_header("Content-Security-Policy", policy)
        style, script = view_style() + _static("page.css"), view_script() + _static("page.js")
        self.write(
            Template(_static("page.html")).substitute(nonce=nonce, style=style, script=script)
        )


class SocketHandler(_Guarded, WebSocketHandler):
    """One open page."""

    def open(self, *args: str, **kwargs: str) -> None:
        self.presenter = Presenter()
        self.set_nodelay(True)
        self.server.welcome(self)

    def on_message(self, message: str | bytes) -> None:
        self.server.receive(self, json.loads(message))

    def on_close(self) -> None:
        self.server.pages.discard(self)

    def tell(self, **message: Any) -> None:
        with suppress(WebSocketClosedError):
            # A page that is closed while this is on its way is no error.
            self.write_message(message).add_done_callback(
                lambda sent: sent.cancelled() or sent.exception()
            )


def _static(name: str) -> str:
    return (files("inspector.server") / "static" / name).read_text(encoding="utf-8")
