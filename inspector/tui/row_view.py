"""The list. It asks the session only for the rows that are on the screen."""

from functools import lru_cache

from rich.style import Style
from rich.text import Text
from textual import events
from textual.content import Content
from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from inspector.base.names import Shortener
from inspector.panels.parts import Bar, Span
from inspector.panels.rows import Cell, Row, RowColumn
from inspector.render.text.panels import rich_words, shortened
from inspector.session.screen.row_list import RowList
from inspector.tui.ink import LinkClicked, follow_link, strip

_LEAST_NAME_WIDTH = 28
_ROWS_AROUND_CURSOR = 2
_CURSOR = "▌"


class RowView(ScrollView):
    COMPONENT_CLASSES = {"row-view--cursor"}  # noqa: RUF012

    def __init__(self, rows: RowList, *, id: str) -> None:
        super().__init__(id=id, can_focus=True)
        self.rows = rows

    @property
    def page_size(self) -> int:
        return max(1, self.size.height - self._header_height)

    @property
    def _header_height(self) -> int:
        return int(any(column.title for column in self.rows.columns))

    def show(self, rows: RowList) -> None:
        moved = (rows.cursor, len(rows)) != (self.rows.cursor, len(self.rows))
        self.rows = rows
        self.border_title = Content(rich_words(rows.title).plain)
        self.border_subtitle = Content(rows.note)
        self.virtual_size = Size(0, len(rows) + self._header_height)
        if moved:
            self._reveal_cursor()
        self.refresh()

    def on_resize(self) -> None:
        self._reveal_cursor()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        """A name that was cut is whole on hover."""
        offset = event.get_content_offset(self)
        index = -1 if offset is None else offset.y - self._header_height + self.scroll_offset.y
        self.tooltip = None
        for cells in self.rows.window(index, index + 1):
            rooms = _rooms(self.rows.columns, cells, self.scrollable_content_region.width)
            pairs = zip(cells, rooms, strict=True)
            texts = [(rich_words(cell), room) for cell, room in pairs if not isinstance(cell, Bar)]
            if any(0 < room < text.cell_len for text, room in texts):
                self.tooltip = Content("  ".join(text.plain.strip() for text, _ in texts))

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is None or offset.y < self._header_height:
            return
        index = offset.y - self._header_height + self.scroll_offset.y
        if index < len(self.rows) and not follow_link(self, event):
            self.post_message(LinkClicked("row", str(index)))
            if event.chain == 2:
                self.post_message(LinkClicked("open", None))

    def render_line(self, y: int) -> Strip:
        width = self.scrollable_content_region.width
        index = y - self._header_height + self.scroll_offset.y
        style = self.visual_style.rich_style
        mark = " "
        if y < self._header_height:
            cells: Row = tuple(Span(column.title, "muted") for column in self.rows.columns)
        elif index >= len(self.rows):
            return Strip.blank(width, style)
        else:
            [cells] = self.rows.window(index, index + 1)
            if index == self.rows.cursor:
                mark, style = _CURSOR, style + self.get_component_rich_style("row-view--cursor")
        dark = self.app.current_theme.dark
        shortener = self.rows.shortener(max(index, 0), cells)
        return _drawn(self.rows.columns, cells, shortener, width, mark, style, dark)

    def _reveal_cursor(self) -> None:
        margin = min(_ROWS_AROUND_CURSOR, (self.page_size - 1) // 2)
        height = 1 + 2 * margin + self._header_height
        wanted = Region(0, self.rows.cursor - margin, 1, height)
        visible = Region(0, self.scroll_offset.y, 1, self.size.height)
        self.scroll_to_region(
            wanted,
            animate=False,
            immediate=True,
            force=True,
            center=not wanted.overlaps(visible),
            x_axis=False,
        )


# A move leaves most rows as they were.
@lru_cache(maxsize=256)
def _drawn(
    columns: tuple[RowColumn, ...],
    cells: Row,
    shortener: Shortener,
    width: int,
    mark: str,
    style: Style,
    dark: bool,
) -> Strip:
    line = Text(mark)
    for column, cell, room in zip(columns, cells, _rooms(columns, cells, width), strict=True):
        if room:
            line.append_text(_fitted(cell, column, room, shortener)).append(" ")
    return strip(line, dark).adjust_cell_length(width).apply_style(style)


def _rooms(columns: tuple[RowColumn, ...], cells: Row, width: int) -> list[int]:
    """The widths of a row's cells. In a tree, a name takes those of the figures that it lacks."""
    if not columns[0].width and all(cell in ("", Bar(0)) for cell in cells[1:]):
        return [width - 2, *(0 for _ in cells[1:])]
    return _widths(columns, width - 1)


def _widths(columns: tuple[RowColumn, ...], total: int) -> list[int]:
    """Optional columns go, last first, until the one that stretches has room."""
    widths = [column.width for column in columns]

    def spare() -> int:
        return total - sum(width + 1 for width in widths if width) - 1

    for index in reversed(range(len(columns))):
        if columns[index].optional and spare() < _LEAST_NAME_WIDTH:
            widths[index] = 0
    stretch = max(spare(), 1)
    return [width if c.width else stretch for c, width in zip(columns, widths, strict=True)]


def _fitted(cell: Cell, column: RowColumn, width: int, shortener: Shortener) -> Text:
    if isinstance(cell, Bar):
        halves = round(cell.share * width * 2)
        text = Text("━" * (halves // 2) + "╸" * (halves % 2), f"inspector.{cell.tone}")
    else:
        text = rich_words(cell)
    if not column.width:
        text = shortened(text, width, shortener)
    text.truncate(width, overflow="ellipsis")
    text.align(column.align, width)
    return text
