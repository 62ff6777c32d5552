"""The graph as text, in a frame that scrolls."""

from collections.abc import Callable

from rich.text import Text
from textual import events
from textual.content import Content
from textual.geometry import Region, Size, Spacing
from textual.scroll_view import ScrollView
from textual.strip import Strip

from inspector.base.names import elide
from inspector.base.text import visible
from inspector.session.screen.screen import GraphPane
from inspector.tui.ink import LinkClicked, strip

_LINES_AROUND_CURSOR = 5


class GraphView(ScrollView):
    def __init__(self, tell_room: Callable[[int, int], None], *, id: str) -> None:
        super().__init__(id=id, can_focus=True)
        self._tell_room = tell_room
        self._pane: GraphPane | None = None
        self._caption: list[Strip] = []
        self._window: tuple[object, list[Text]] = None, []

    def show(self, pane: GraphPane | None) -> None:
        before, self._pane = self._pane, pane
        self.refresh()
        if pane is None:
            self.border_title = self.border_subtitle = ""
            return
        self._show_title()
        fill, meaning = pane.colour or ("", "")
        self.border_subtitle = Content.assemble(("██ ", fill), meaning) if fill else ""
        caption = pane.diagram.caption(max(1, self.scrollable_content_region.width))
        self._caption = [strip(line, self.app.current_theme.dark) for line in caption]
        height = self._header_height + pane.diagram.height + len(self._caption)
        self.virtual_size = Size(pane.diagram.width, height)
        if pane.cursor and (before is None or before.diagram is not pane.diagram):
            self.call_after_refresh(self._keep_place, self._line_of(before))
        elif before is not None and before.cursor != pane.cursor:
            self._reveal_cursor()

    @property
    def _header_height(self) -> int:
        return int(self._pane is not None and self._pane.diagram.header(1) is not None)

    def _show_title(self) -> None:
        if self._pane is not None:
            title = elide(visible(self._pane.title), max(8, self.size.width - 4))
            self.border_title = Content(title)

    def on_resize(self) -> None:
        self._show_title()
        if (room := self.scrollable_content_region.size).area:
            self._tell_room(*room)

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is None or self._pane is None:
            return
        x, y = offset + self.scroll_offset
        if name := self._pane.diagram.at(x, y - self._header_height):
            self.post_message(LinkClicked("box", name))
            if event.chain == 2:
                self.post_message(LinkClicked("open", None))

    def render_line(self, y: int) -> Strip:
        (left, top), width = self.scroll_offset, self.scrollable_content_region.width
        pane, line, dark = self._pane, Strip([]), self.app.current_theme.dark
        if pane is not None:
            if self._window[0] != (pane, top, self.size.height):
                lines = pane.diagram.lines(top, top + self.size.height, pane.cursor)
                if (header := pane.diagram.header(width, pane.cursor)) is not None:
                    lines.insert(0, header)
                self._window = (pane, top, self.size.height), lines
            below = y + top - self._header_height - pane.diagram.height
            if y < len(self._window[1]):
                line = strip(self._window[1][y], dark).crop(left, left + width)
            elif below < len(self._caption):
                line = self._caption[below]
        return line.adjust_cell_length(width).apply_style(self.visual_style.rich_style)

    def _line_of(self, pane: GraphPane | None) -> int:
        """Where on the screen the cursor is."""
        if pane is None or not pane.cursor:
            return self.size.height // 3
        return pane.diagram.places[pane.cursor].y - self.scroll_offset.y

    def _keep_place(self, line: int) -> None:
        """What was unfolded stays where it was, so that the eye keeps its place."""
        if self._pane is not None and self._pane.cursor:
            y = self._pane.diagram.places[self._pane.cursor].y - line
            self.scroll_to(y=y, animate=False, immediate=True, force=True)
            self._reveal_cursor()

    def _reveal_cursor(self) -> None:
        if self._pane is None or not self._pane.cursor:
            return
        x, y, width, height = self._pane.diagram.places[self._pane.cursor]
        margin = min(_LINES_AROUND_CURSOR, self.size.height // 4)
        height = min(height + self._header_height, self.size.height - 2 * margin)
        wanted = Region(x, y, width, height).grow(Spacing(margin, 0, margin, 0))
        self.scroll_to_region(wanted, animate=False, immediate=True, force=True)
