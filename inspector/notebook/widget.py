"""The notebook view: messages from the browser go to the session, and its screen goes back."""

import gc
import threading
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import anywidget
from IPython.display import DisplayHandle, display
from traitlets import Dict, List, Unicode, validate

from inspector.base.errors import InputError, InspectorError
from inspector.base.files import PathLike
from inspector.diff.options import CompareOptions
from inspector.graph.loader import ModelLike
from inspector.notebook.presenter import Presenter, command_in, view_script, view_style
from inspector.notebook.still import still_html, still_mark, watch_boxes
from inspector.runtime.graphless import is_module
from inspector.runtime.process import end_idle_child
from inspector.session.commands.table import command_named
from inspector.session.screen.screen import Screen
from inspector.session.session import Session

# How long showing a view waits for its first drawing, so that a notebook which is run with no
# browser saves a picture. The view itself is on the page at once.
_STILL_SECONDS = 10.0


def view(
    model: Any,
    other: ModelLike | None = None,
    inputs: Any = None,
    *,
    dims: Mapping[str, int] | None = None,
    seed: int = 0,
    provider: str | None = None,
    provider_options: Mapping[str, object] | None = None,
    optimize: str | None = None,
    custom_ops: PathLike | None = None,
    **comparing: Any,
) -> "View":
    """A notebook widget that browses `model`, or compares it with `other`.

    The arguments are those of `inspector.compare`. The view works on copies of the models.
    With a PyTorch module it returns once that has run, so that no later cell can disturb the run.
    """
    # A view reads its inputs again for each question.
    inputs = list(inputs) if isinstance(inputs, Iterator) else inputs
    comparing |= {"dims": dims, "seed": seed, "optimize": optimize, "custom_ops": custom_ops}
    comparing |= {"provider": provider, "provider_options": provider_options}
    options = CompareOptions.of(inputs, **comparing)
    session = partial(Session, model, other=other, options=options, draws=True, in_notebook=True)
    shown = View(session)
    if is_module(model):
        shown.wait()
    return shown


def _synced_text() -> Any:
    return Unicode().tag(sync=True)


class _Reported(str):
    """A selection that comes from the session, and so is no request to change it."""


class View(anywidget.AnyWidget):
    """`selected` names the selected node, tensor or module. It can be read, set and observed."""

    _esm = view_script()
    _css = view_style()

    selected = Unicode()

    _heading = _synced_text()
    _tabs = _synced_text()
    _tools = _synced_text()
    _history = _synced_text()
    _edits = _synced_text()
    _panel = _synced_text()
    _status = _synced_text()
    _activity = _synced_text()
    _layout = _synced_text()
    _legend = _synced_text()
    _svg = _synced_text()
    _highlighted = _synced_text()
    _subject = _synced_text()
    _list: Any = Dict().tag(sync=True)
    _commands: Any = List().tag(sync=True)
    _prompt: Any = Dict(None, allow_none=True).tag(sync=True)

    def __init__(self, open_session: Callable[..., Session]) -> None:
        self._open_session = open_session
        self._session: Session | None = None
        self._painting = threading.RLock()
        self._reporting = threading.RLock()
        self._presenter = Presenter()
        self._stills: list[DisplayHandle] = []
        self._stilled: Screen | None = None
        self._reported = ""
        self._closed = False
        # A bad file raises here, before there is a widget to leave behind.
        session = open_session()
        super().__init__()
        self.on_msg(self._received)
        self._adopt(session)
        watch_boxes(_show_boxed)

    def run(self, command: str, argument: str | None = None) -> None:
        """Carry out a command of the help screen, and wait for the work that it starts."""
        row = command_named(command)
        # The command may need what is still being worked out, such as the culprits.
        if command != "cancel":
            self.wait()
        if argument is None and row.prompt is not None:
            raise InputError(f"{row.title} needs an argument: {row.prompt.label}.")
        # The key that opens a page also closes it. A script only ever means to open it.
        if self._awake().screen.page == command:
            self._command("close", None)
        self._command(command, argument)
        self.wait()
        self._raise_any_error()

    def wait(self, timeout: float | None = None) -> None:
        """Return once nothing runs in the background, or after `timeout` seconds."""
        self._awake().wait(timeout)
        self._paint()

    def close(self) -> None:
        """End the view's work and free its memory."""
        if not self._closed:
            self._closed = True
            self._release()
            end_idle_child()
        super().close()

    def __repr__(self) -> str:
        return f"View(selected={self.selected!r})"

    def _ipython_display_(self) -> None:
        self._awake()
        # JupyterLab shows nothing else of an output that has a widget, even with no kernel.
        # So the picture is an output of its own.
        data, metadata = self._repr_mimebundle_() or ({}, {})
        display(data, metadata=metadata, raw=True)
        self._show_still()

    def _show_still(self) -> None:
        self.wait(_STILL_SECONDS)
        self._stills.append(display(self._still_bundle(), raw=True, display_id=True))

    @validate("selected")
    def _select(self, proposal: Any) -> str:
        if not isinstance(proposal.value, _Reported) and proposal.value != self._reported:
            self._command("select", proposal.value)
            self._raise_any_error()
        return self._reported

    def _command(self, command: str, argument: str | None) -> None:
        # The thread that gives a command runs the observers, so they are done when it returns.
        with self._reporting:
            self._awake().send(command, argument)
            self._paint()
        self._report_selection()

    def _raise_any_error(self) -> None:
        """A script reads no status line, and must not go on as if all were well."""
        if (error := self._awake().screen.error) is not None:
            raise InspectorError(error)

    def _received(self, _: object, message: dict[str, Any], buffers: object) -> None:
        match message["kind"]:
            case "gone":
                self._doze()
            case "rest":
                self._update_stills()
            case "look" if self._session is not None:
                self._session.check_files()
            case "shown" | "look":
                self._awake()
            case _:
                clipboard = ""
                try:
                    clipboard = self._serve(message)
                finally:
                    self.send({"view": message["view"], "clipboard": clipboard})

    def _serve(self, message: dict[str, Any]) -> str:
        """Gives the text to copy, if any."""
        session = self._awake()
        if message["kind"] == "scroll":
            with self._painting:
                self._show(self._presenter.scrolled(message["row"]))
        if (command := command_in(message, session.screen)) is None:
            return ""
        self._command(*command)
        return session.screen.clipboard

    def _paint(self) -> None:
        with self._painting:
            if (session := self._session) is None:
                return
            self._show(self._presenter.painted(session))
            self._reported = session.screen.selected
        # Outside the lock, because an observer may give a command and wait for it.
        self._report_selection()

    def _report_selection(self) -> None:
        # A job never waits here: the holder may be waiting for it, and looks again afterwards.
        while self.selected != self._reported and self._reporting.acquire(blocking=False):
            try:
                self.selected = _Reported(self._reported)
            finally:
                self._reporting.release()

    def _show(self, regions: dict[str, Any]) -> None:
        with self.hold_sync():
            for name, content in regions.items():
                self.set_trait(name, content)

    def _still_bundle(self) -> dict[str, str]:
        self._stilled = self._awake().screen
        return {"text/html": still_html(self._stilled, self.model_id), "text/plain": ""}

    def _update_stills(self) -> None:
        if self._session is not None and self._session.screen is not self._stilled:
            bundle = self._still_bundle()
            for handle in self._stills:
                handle.update(bundle, raw=True)
            self.send({"still": {"mark": still_mark(self.model_id), "html": bundle["text/html"]}})

    def _doze(self) -> None:
        """Jupyter keeps a widget for ever when its cell is run again, so it must weigh nothing."""
        self._stills.clear()
        commands = () if self._session is None else self._session.screen.commands
        if not any(command.name == "undo" for command in commands):
            self._release()

    def _release(self) -> None:
        with self._painting:
            session, self._session = self._session, None
            self._presenter, self._stilled = Presenter(), None
        if session is not None:
            self._open_session = partial(self._open_session, **session.choices)
            session.close()
            self._svg = self._panel = ""
            del session
            # A graph is full of cycles, and an idle kernel may not collect them for hours.
            gc.collect()

    def _awake(self) -> Session:
        if self._closed:
            raise InspectorError("This view is closed. Call inspector.view again.")
        if self._session is None:
            session = self._open_session()
            if self.selected:
                session.send("select", self.selected)
            self._adopt(session)
        assert self._session is not None
        return self._session

    def _adopt(self, session: Session) -> None:
        self._session = session
        session.subscribe(self._paint)
        self._paint()


def _show_boxed(child: object) -> None:
    if isinstance(child, View) and not child._closed:
        child._show_still()
