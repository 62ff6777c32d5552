"""Holds one session, which every open page shows. So a reload, or a closed tab, loses nothing."""

import asyncio
import os
import secrets
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets
from tornado.web import Application

from inspector.base.errors import InputError
from inspector.base.terms import option
from inspector.base.text import visible
from inspector.notebook.presenter import command_in
from inspector.server.handlers import PageHandler, SocketHandler
from inspector.session.commands.command import path_in
from inspector.session.session import Session
from inspector.session.state import Failure

_HOST = "127.0.0.1"
_MODEL_SUFFIXES = (".onnx", ".tflite", ".circle")

# The rest are reached by typing their names.
_MOST_LISTED = 2000


class Server:
    """Make it, and call it, on the thread of a running event loop."""

    def __init__(
        self, session: Session | None, open_session: Callable[[Path | None], Session], port: int
    ) -> None:
        """`open_session` opens the model that is chosen in a page. None is the demo."""
        try:
            sockets = bind_sockets(port, _HOST)
        except OSError as error:
            raise InputError(
                f"port {port}: {error.strerror}. Leave {option('port')} out to get a free one."
            ) from None
        self.port: int = sockets[0].getsockname()[1]
        self.token = secrets.token_hex(24)
        self.address = f"http://{_HOST}:{self.port}/?token={self.token}"
        self.pages: set[SocketHandler] = set()
        self.session: Session | None = None
        self._open_session = open_session
        self._ticket = ""
        given = {"server": self}
        routes: list[Any] = [("/", PageHandler, given), ("/socket", SocketHandler, given)]
        # A log would hold the token.
        self._http = HTTPServer(Application(routes, log_function=lambda handler: None))
        self._http.add_sockets(sockets)
        if session is not None:
            self.show(session)

    def single_use_address(self) -> str:
        """For starting a browser, whose command line all users of the machine can read."""
        self._ticket = secrets.token_hex(24)
        return self.address.replace(self.token, self._ticket)

    def redeems(self, ticket: bytes) -> bool:
        if not (self._ticket and secrets.compare_digest(ticket, self._ticket.encode())):
            return False
        self._ticket = ""
        return True

    def show(self, session: Session) -> None:
        earlier, self.session = self.session, session
        while self.pages:
            self.pages.pop().tell(restart=True)
        if earlier is not None:
            earlier.close()
        session.subscribe(partial(asyncio.get_running_loop().call_soon_threadsafe, self._paint))

    def close(self) -> None:
        self._http.stop()
        for page in list(self.pages):
            page.close()
        if self.session is not None:
            self.session.close()

    def welcome(self, page: SocketHandler) -> None:
        self.pages.add(page)
        self._paint()
        if self.session is None:
            self._choose(page, {"path": "."})

    def receive(self, page: SocketHandler, message: dict[str, Any]) -> None:
        session = self.session
        if page not in self.pages:
            # It still shows an earlier session.
            return
        match message["kind"]:
            case "choose":
                self._choose(page, message)
            case "look" if session:
                session.check_files()
            case "scroll":
                page.tell(regions=page.presenter.scrolled(message["row"]))
                page.tell(answer={"view": message["view"]})
            case "key" | "command" if session:
                if command := command_in(message, session.screen):
                    session.send(*command)
                self._paint()
                clipboard = session.screen.clipboard if command else ""
                page.tell(answer={"view": message["view"], "clipboard": clipboard})

    def _choose(self, page: SocketHandler, message: dict[str, Any]) -> None:
        """A folder is listed, and a model is opened. With no path, it is the demo."""
        try:
            path = None if message["path"] is None else path_in(message["path"])
            if path is not None and path.is_dir():
                page.tell(listing=_listing(path))
            elif self.session and (loss := self.session.screen.loss) and not message.get("sure"):
                page.tell(
                    question={
                        "text": f"{loss}. Open another model all the same?",
                        "choice": message,
                    }
                )
            else:
                self.show(self._open_session(path))
        except Exception as error:
            page.tell(refusal=Failure.caught(error).message)

    def _paint(self) -> None:
        for page in list(self.pages):
            if self.session and (regions := page.presenter.painted(self.session)):
                page.tell(regions=regions)


def _listing(folder: Path) -> dict[str, Any]:
    """Its models, and then its folders. A browser's own dialog would not tell us a path."""
    folder = Path(os.path.normpath(folder.absolute()))
    try:
        with os.scandir(folder) as scan:
            entries = [(e.is_dir(), e.name) for e in scan if not e.name.startswith(".")]
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}. Choose another folder.") from None
    entries.sort(key=lambda entry: (entry[0], entry[1].casefold()))
    rows = [
        {"name": visible(name), "path": str(folder / name), "folder": is_folder}
        for is_folder, name in [(True, ".."), *entries]
        if is_folder or name.lower().endswith(_MODEL_SUFFIXES)
    ]
    return {"folder": str(folder), "rows": rows[:_MOST_LISTED]}
