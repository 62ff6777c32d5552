"""Panels as Rich text. Model text is never parsed as markup, and cannot hold an escape."""

import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate

from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from rich.theme import Theme

from inspector.base.names import Shortener
from inspector.base.text import visible
from inspector.panels.parts import (
    Action,
    Bar,
    Clip,
    Column,
    Fields,
    Heading,
    Line,
    Notice,
    Panel,
    Part,
    SideBySide,
    Span,
    Table,
    Words,
    spans,
)

_GAP = 2
_BAR_WIDTH = 20
_NARROWEST_BAR = 4
_NARROWEST_NAME = 12
_NARROWEST_SIDE = 36
_EIGHTHS = " ▏▎▍▌▋▊▉"

# For a dark background, a light one, and the terminal's own palette, which suits either.
_TONES = {
    "plain": ("none", "none", "none"),
    "muted": ("#8f98a8", "#626b78", "dim"),
    "strong": ("bold", "bold", "bold"),
    "op": ("bold #7ab8ff", "bold #0b5cad", "bold blue"),
    "name": ("none", "none", "none"),
    "type": ("#6fd0c0", "#0a7468", "cyan"),
    "number": ("#d0a8f5", "#7a3eb1", "magenta"),
    "good": ("bold #7fd18b", "bold #1a7f37", "bold green"),
    "warning": ("#f0b850", "#9a5b00", "yellow"),
    "error": ("bold #ff8070", "bold #c0281c", "bold red"),
    "chosen": ("bold #ff6ec7", "bold #c0187f", "bold magenta"),
}


def theme(dark: bool | None = None) -> Theme:
    """The styles "inspector.<tone>". With None, the background is unknown."""
    column = {True: 0, False: 1, None: 2}[dark]
    return Theme({f"inspector.{tone}": styles[column] for tone, styles in _TONES.items()})


def link_style(action: Action | None) -> Style:
    """A front end finds the command and the argument of a click in the style's meta."""
    return Style.from_meta({"action": (action.command, action.argument)}) if action else Style()


def rich_words(words: Words) -> Text:
    text = Text()
    for span in spans(words):
        start = len(text)
        text.append(visible(span.text), f"inspector.{span.tone}")
        if span.action is not None:
            text.stylize(link_style(span.action), start)
    return text


def shortened(text: Text, width: int, shortener: Shortener) -> Text:
    """A name without the pieces that say least. Some characters are two cells wide."""
    for length in range(max(1, width), 0, -1):
        stretches = shortener.kept(text.plain, length)
        short = Text().join(
            Text("…", "inspector.muted") if kept is None else text[kept.start : kept.stop]
            for kept in stretches
        )
        if short.cell_len <= width:
            break
    return short


def plain_text(panel: Panel, width: int = 100) -> str:
    file = io.StringIO()
    console = Console(file=file, width=width, theme=theme(), color_system=None, force_jupyter=False)
    console.print(RichPanel(panel))
    return "\n".join(line.rstrip() for line in file.getvalue().splitlines())


@dataclass(frozen=True)
class RichPanel:
    panel: Panel

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        width = max(options.max_width, 1)
        title = rich_words(self.panel.title)
        title.stylize("bold")
        if title:
            yield from _wrapped(title, console, width)
        for index, part in enumerate(self.panel.parts):
            follows_blank = index > 0 and self.panel.parts[index - 1] == Line()
            if isinstance(part, Heading) and (title or index) and not follows_blank:
                yield Text()
            yield from _part(part, console, options.update(width=width, height=None))


def _part(part: Part, console: Console, options: ConsoleOptions) -> RenderResult:
    width = options.max_width
    match part:
        case Heading():
            heading = rich_words(part.words)
            heading.stylize("bold")
            yield from _wrapped(heading, console, width)
        case Line():
            yield from _wrapped(rich_words(part.words), console, width, Text(" " * part.indent))
        case Notice():
            mark = rich_words(Span("! " if part.tone in ("warning", "error") else "· ", part.tone))
            yield from _wrapped(rich_words(Span(part.text, part.tone)), console, width, mark)
        case Fields():
            yield from _fields(part, console, width)
        case Table() if _is_too_wide(part, width):
            for *cells, last in part.rows:
                yield from _table(Table(part.columns[:-1], (tuple(cells),)), width)
                if not isinstance(last, Bar):
                    yield from _wrapped(rich_words(last), console, width, Text(" " * _GAP))
        case Table():
            yield from _table(part, width)
        case Clip():
            return
        case SideBySide():
            yield from _side_by_side(part, console, options)
        case _:
            from inspector.render.text.charts import chart_lines

            yield from chart_lines(part, console, width)


def _wrapped(
    text: Text, console: Console, width: int, margin: Text | None = None
) -> Iterator[Text]:
    """Later lines hang under the first."""
    margin = margin or Text()
    room = max(width - margin.cell_len, 1)
    lines = [text] if text.cell_len <= room else _lines(text, console, room)
    for line in lines:
        line.rstrip()
        yield Text.assemble(margin, line, no_wrap=True, overflow="crop")
        margin = Text(" " * margin.cell_len)


def _lines(text: Text, console: Console, width: int) -> Iterable[Text]:
    """A lone name or type breaks where one of its pieces ends."""
    breaks: list[int] = []
    if " " not in text.plain:
        for piece in re.finditer(r"[^/,]*[/,]?", text.plain):
            if piece.end() - max(breaks[-1:], default=0) > width and piece.start():
                breaks.append(piece.start())
    pieces = text.divide(sorted(set(breaks) - {len(text)}))
    return [line for each in pieces for line in each.wrap(console, width, overflow="fold")]


def _fields(fields: Fields, console: Console, width: int) -> Iterator[Text]:
    labels = [rich_words(Span(label, "muted")) for label, _ in fields.rows]
    label_width = min(max((label.cell_len for label in labels), default=0), max(width // 2, 1))
    for label, (_, words) in zip(labels, fields.rows, strict=True):
        label.truncate(label_width, overflow="ellipsis", pad=True)
        label.pad_right(_GAP)
        yield from _wrapped(rich_words(words), console, width, label)


def _is_too_wide(table: Table, width: int) -> bool:
    """Whether its last column has to go under the others."""
    if not (table.columns and table.columns[-1].drops):
        return False
    widths = (
        max((rich_words(cell).cell_len for cell in cells if not isinstance(cell, Bar)), default=0)
        for cells in zip(*table.rows, strict=True)
    )
    return sum(size + _GAP for size in widths) - _GAP > width


def _table(table: Table, width: int) -> Iterator[Text]:
    rows = [[c if isinstance(c, Bar) else rich_words(c) for c in row] for row in table.rows]
    if any(column.title for column in table.columns):
        rows.insert(0, [rich_words(Span(column.title, "muted")) for column in table.columns])
    widths = _column_widths(table.columns, rows, width)
    for at in (at for at, column in enumerate(table.columns) if column.shrinks):
        names = [(row, cell) for row in rows for cell in row[at : at + 1] if isinstance(cell, Text)]
        cut = [(row, cell) for row, cell in names if cell.cell_len > widths[at]]
        shortener = Shortener(cell.plain for _, cell in names if cut)
        for row, cell in cut:
            row[at] = shortened(cell, widths[at], shortener)
    for row in rows:
        cells = list(map(_cell, row, table.columns, widths))
        line = Text(" " * _GAP).join(cells)
        line.rstrip()
        # Part of a number would read as another number.
        ends = accumulate(cell.cell_len + _GAP for cell in cells)
        whole = sum(end <= width for end in ends)
        if line.cell_len > width and whole and table.columns[whole].align == "right":
            line = Text(" " * _GAP).join(cells[:whole]).append(" …", "inspector.muted")
        line.truncate(width, overflow="ellipsis")
        line.no_wrap = True
        yield line


def _column_widths(
    columns: tuple[Column, ...], rows: list[list[Text | Bar]], width: int
) -> list[int]:
    """Bars give way first, then the widest of the columns that shrink."""
    cells = [[row[index] for row in rows if index < len(row)] for index in range(len(columns))]
    widths = [
        max((_BAR_WIDTH if isinstance(c, Bar) else c.cell_len for c in column), default=0)
        for column in cells
    ]
    bars = [i for i, column in enumerate(cells) if any(isinstance(c, Bar) for c in column)]
    names = [i for i, column in enumerate(columns) if column.shrinks]
    widths = [min(size, width) for size in widths]
    excess = sum(widths) + _GAP * (len(widths) - 1) - width
    for flexible, floor in (
        (bars, _BAR_WIDTH // 2),
        (names, _NARROWEST_NAME),
        (bars, _NARROWEST_BAR),
    ):
        while (
            excess > 0
            and flexible
            and widths[widest := max(flexible, key=widths.__getitem__)] > floor
        ):
            widths[widest] -= 1
            excess -= 1
    return widths


def _cell(cell: Text | Bar, column: Column, width: int) -> Text:
    if isinstance(cell, Bar):
        full, eighths = divmod(round(cell.share * width * 8), 8)
        bar = "█" * full + _EIGHTHS[eighths].strip()
        return rich_words(Span(bar.ljust(width), cell.tone))
    cell.align(column.align, width)
    return cell


def _side_by_side(part: SideBySide, console: Console, options: ConsoleOptions) -> RenderResult:
    rule = Segment(" │ ", console.get_style("inspector.muted"))
    count = max(len(part.panels), 1)
    width = (options.max_width - rule.cell_length * (count - 1)) // count
    if width < _NARROWEST_SIDE * 2 // count:
        for panel in part.panels:
            yield Text()
            yield RichPanel(panel)
        return
    sides = [console.render_lines(RichPanel(p), options.update_width(width)) for p in part.panels]
    for row in range(max(map(len, sides), default=0)):
        for index, lines in enumerate(sides):
            if index:
                yield rule
            yield from lines[row] if row < len(lines) else [Segment(" " * width)]
        yield Segment.line()
