"""A panel in a frame that scrolls."""

from collections.abc import Callable
from dataclasses import replace

from textual import events
from textual.content import Content
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from inspector.panels.parts import Panel
from inspector.render.text.panels import RichPanel, rich_words
from inspector.session.screen.screen import failed_panel
from inspector.tui.ink import follow_link, strips


class PanelView(ScrollView):
    def __init__(self, *, id: str, can_focus: bool = True) -> None:
        super().__init__(id=id, can_focus=can_focus)
        self._panel = Panel("", ())
        self._panel_for: Callable[[Size], Panel] = lambda size: self._panel
        self._drawn_for: tuple[int, str] | None = None
        self._lines: list[Strip] = []

    def show(self, panel_for: Callable[[Size], Panel]) -> None:
        """What a panel holds may depend on the room that it has."""
        self._panel_for = panel_for
        self._draw()

    def on_resize(self) -> None:
        self._draw()

    def on_click(self, event: events.Click) -> None:
        follow_link(self, event)

    def render_line(self, y: int) -> Strip:
        index = y + self.scroll_offset.y
        line = self._lines[index] if index < len(self._lines) else Strip([])
        return line.adjust_cell_length(self.size.width).apply_style(self.visual_style.rich_style)

    def _draw(self) -> None:
        room = self.scrollable_content_region.size
        if not room.area:
            return
        try:
            self._draw_panel(self._panel_for(room), room)
        except Exception as error:
            self._draw_panel(failed_panel(error), room)

    def _draw_panel(self, panel: Panel, room: Size) -> None:
        if (panel, (room.width, self.app.theme)) == (self._panel, self._drawn_for):
            return
        # More figures on the same subject should not lose the reader's place.
        if panel.title != self._panel.title:
            self.scroll_to(y=0, animate=False, immediate=True)
        self._panel, self._drawn_for = panel, (room.width, self.app.theme)
        title = rich_words(panel.title)
        # The frame would cut a long title, and its end is what tells two nodes apart.
        fits = title.cell_len <= room.width - 2
        self.border_title = Content(title.plain if fits else "")
        self._lines = strips(
            self, RichPanel(replace(panel, title="") if fits else panel), room.width
        )
        self.virtual_size = Size(room.width, len(self._lines))
        self.refresh()
