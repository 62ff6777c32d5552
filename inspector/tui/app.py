"""The terminal UI: keys and clicks go to the session, and its screen is drawn."""

import os
from collections.abc import Callable

from textual import events
from textual.app import App, ComposeResult
from textual.command import CommandPalette
from textual.containers import Container, Horizontal
from textual.content import Content
from textual.message import Message
from textual.widgets import Input, Static

from inspector.session.screen.screen import Screen
from inspector.session.session import Session
from inspector.session.state import Asking
from inspector.tui.bars import TextBar, heading_text, hints_text, status_text
from inspector.tui.graph_view import GraphView
from inspector.tui.ink import LinkClicked
from inspector.tui.palette import provider_of
from inspector.tui.panel_view import PanelView
from inspector.tui.row_view import RowView

_SECONDS_BETWEEN_FILE_CHECKS = 2
_NUMBER_WIDTH = 10
# While a prompt is open, these still move through the list behind it.
_KEYS_BESIDE_PROMPT = ("up", "down", "pageup", "pagedown")


class SessionChanged(Message):
    def can_replace(self, message: Message) -> bool:
        return isinstance(message, SessionChanged)


class InspectorApp(App[None]):
    TITLE = "ONNX Inspector"
    CSS_PATH = "app.tcss"
    # The palette opens from the session's table, like everything else.
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (120, "-medium"), (170, "-broad")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "-short"), (20, "-tall")]  # noqa: RUF012

    def __init__(self, session: Session) -> None:
        # Otherwise Textual answers NO_COLOR with greys, and not with the terminal's own colours.
        super().__init__(ansi_color=True if os.environ.get("NO_COLOR") else None)
        self.session = session
        self._drawn: Screen | None = None
        self._page = ""
        self._asking: Asking | None = None
        self._rows = RowView(session.screen.rows, id="rows")
        self._graph = GraphView(session.resize, id="graph")
        self._lanes = PanelView(id="lanes", can_focus=False)
        self._panel = PanelView(id="panel")
        self._panes = Container(id="panes")
        self._bars = {name: TextBar(id=name) for name in ("heading", "status", "hints")}
        self._label = Static(id="label")
        self._input = Input(id="answer", compact=True, select_on_focus=False)
        self._prompt = Horizontal(self._label, self._input, id="prompt")

    def compose(self) -> ComposeResult:
        yield self._bars["heading"]
        with self._panes:
            yield from (self._rows, self._graph, self._panel, self._lanes)
        yield self._bars["status"]
        yield self._prompt
        yield self._bars["hints"]

    def on_mount(self) -> None:
        self._input.cursor_blink = False
        self._draw()
        self.theme_changed_signal.subscribe(self, lambda _: self._draw_afresh())
        self.set_interval(_SECONDS_BETWEEN_FILE_CHECKS, self.session.check_files)

    def on_ready(self) -> None:
        # Subscribing starts the background work, which must not delay the first screen.
        # The panel is the last of that to be drawn.
        self._panel.call_after_refresh(
            self.session.subscribe, lambda: self.post_message(SessionChanged())
        )

    def on_resize(self) -> None:
        self.call_after_refresh(self._draw_afresh)

    def on_session_changed(self) -> None:
        self._draw()

    def on_link_clicked(self, click: LinkClicked) -> None:
        self.run_command(click.command, click.argument)

    def on_input_changed(self, change: Input.Changed) -> None:
        if change.input is self._input and change.value == self._input.value:
            self.session.send("type", change.value)

    async def on_event(self, event: events.Event) -> None:
        # Keys are taken here, in order. Left to go by way of the focused widget, those typed
        # ahead of a prompt that opens or closes would reach the wrong side of it.
        if not (isinstance(event, events.Key) and not event.is_forwarded and self._take(event)):
            await super().on_event(event)

    def run_command(self, name: str, argument: str | None = None) -> None:
        if own := self._own_commands().get(name):
            own()
        else:
            paging = name in ("page-up", "page-down")
            self.session.send(name, str(self._rows.page_size) if paging else argument)
        screen = self.session.screen
        if screen.clipboard:
            self.copy_to_clipboard(screen.clipboard)
        if screen.finished:
            self.exit()
        self._follow_focus(screen)
        self.post_message(SessionChanged())

    def _take(self, event: events.Key) -> bool:
        if event.key == "ctrl+c":
            self.exit()
            return True
        if isinstance(self.screen, CommandPalette):
            return False
        key = event.character if event.is_printable and event.character else event.key
        # An Enter that is typed while the program starts arrives as a line feed.
        key = "enter" if key == "ctrl+j" else key
        if self.session.screen.prompt and key not in _KEYS_BESIDE_PROMPT:
            return self._type(key)
        command = self.session.screen.command_for(key)
        if command is not None:
            self.run_command(command.name)
        return True

    def _type(self, key: str) -> bool:
        if key == "enter":
            self.run_command("answer", self._input.value)
        elif key == "tab":
            self.run_command("complete", self._input.value)
        elif key == "escape":
            self.run_command("close")
        elif key == "backspace":
            self._input.action_delete_left()
        elif key == "ctrl+u":
            self._input.clear()
        elif len(key) == 1:
            self._input.replace(key, *self._input.selection)
        else:
            return False
        return True

    def _own_commands(self) -> dict[str, Callable[[], object]]:
        """The commands of the table that are about the terminal and not about the model."""
        own: dict[str, Callable[[], object]] = {
            "palette": self._open_palette,
            "theme": self.action_toggle_dark,
            "switch-pane": self._switch_pane,
        }
        if self.focused is self._panel:
            own |= {
                "up": lambda: self._panel.scroll_up(animate=False, immediate=True),
                "down": lambda: self._panel.scroll_down(animate=False, immediate=True),
                "page-up": lambda: self._panel.scroll_page_up(animate=False),
                "page-down": lambda: self._panel.scroll_page_down(animate=False),
                "first": lambda: self._panel.scroll_home(animate=False),
                "last": lambda: self._panel.scroll_end(animate=False),
            }
        return own

    def _open_palette(self) -> None:
        provider = provider_of(self.session.screen, self.run_command)
        self.push_screen(CommandPalette([provider], placeholder="Type a command"))

    def _switch_pane(self) -> None:
        other = self._graph if self.session.screen.layout == "graph" else self._rows
        pane = other if self.focused is self._panel else self._panel
        if pane.region.area:
            self.set_focus(pane)

    def _follow_focus(self, screen: Screen) -> None:
        """The keys go to a prompt or a page when it opens, and to the list when it closes."""
        asking, before = screen.prompt, self._asking
        page = "graph" if screen.layout == "graph" else screen.page
        if (asking, page) == (before, self._page):
            return
        self._asking, self._page = asking, page
        self._prompt.display = asking is not None
        self._bars["hints"].display = asking is None
        if asking is None:
            self._arrange(screen)
            self.set_focus(
                {"page": self._panel, "graph": self._graph}.get(screen.layout, self._rows)
            )
        elif asking is not before:
            self._label.update(Content(asking.label))
            self._input.value = asking.text
            self._input.placeholder = asking.example
            self._input.cursor_position = len(asking.text)
            if asking.replaceable:
                self._input.select_all()
            self.set_focus(self._input)

    def _draw_afresh(self) -> None:
        self._drawn = None
        self._draw()

    def _draw(self) -> None:
        screen = self.session.screen
        self._bars["status"].show(status_text(screen.status, self.session.activities))
        if screen is self._drawn:
            return
        self._drawn = screen
        self._follow_focus(screen)
        self._arrange(screen)
        width = self.size.width - 2
        self._bars["heading"].show(heading_text(screen.heading, screen.tabs, screen.tab, width))
        self._bars["hints"].show(hints_text(screen.hints, width))
        self._rows.show(screen.rows)
        self._panel.show(lambda room: screen.panel_with(max(2, room.width // _NUMBER_WIDTH - 1)))
        self._lanes.show(lambda room: screen.lanes(room.height, room.width))
        self._graph.show(screen.graph)

    def _arrange(self, screen: Screen) -> None:
        classes = {f"-{screen.layout}", "-tree" if screen.tab == "modules" else "-list"}
        if screen.has_lanes:
            classes.add("-lanes")
        if screen.has_two_graphs:
            classes.add("-two")
        if classes != self._panes.classes:
            self._panes.set_classes(classes)
