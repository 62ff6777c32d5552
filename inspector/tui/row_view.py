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
from inspector.tui.ink import LinkClicked, strip

_LEAST_NAME_WIDTH = 28
_ROWS_AROUND_CURSOR = 2
_CURSOR = "▌"
_TRIANGLES = frozenset("▸▾")


class RowView(ScrollView):
    ALLOW_SELECT = False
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
        is_cut = offset is not None and "…" in self.render_line(offset.y).text
        cells = (cell for row in self.rows.window(index, index + 1) for cell in row)
        texts = [rich_words(cell).plain.strip() for cell in cells if not isinstance(cell, Bar)]
        self.tooltip = Content("  ".join(texts)) if is_cut and texts else None

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is None or offset.y < self._header_height:
            return
        index = offset.y - self._header_height + self.scroll_offset.y
        if index < len(self.rows):
            under = self.render_line(offset.y).crop(max(0, offset.x - 1), offset.x + 1).text
            on_triangle = not _TRIANGLES.isdisjoint(under)
            self.post_message(LinkClicked("triangle" if on_triangle else "row", str(index)))
            if event.chain == 2 and not on_triangle:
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
        return _drawn(self.rows.columns, cells, self.rows.shortener, width, mark, style, dark)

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


# A step leaves most rows as they were.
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
    widths = _widths(columns, width - 1)
    # Deep in a tree, a name needs the room of the figures that its row lacks.
    if not columns[0].width and all(cell in ("", Bar(0)) for cell in cells[1:]):
        widths = [width - 2, *(0 for _ in cells[1:])]
    for column, cell, room in zip(columns, cells, widths, strict=True):
        if room:
            line.append_text(_fitted(cell, column, room, shortener)).append(" ")
    return strip(line, dark).adjust_cell_length(width).apply_style(style)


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
    if column.keeps_end:
        text = shortened(text, width, shortener)
    text.truncate(width, overflow="ellipsis")
    text.align(column.align, width)
    return text
