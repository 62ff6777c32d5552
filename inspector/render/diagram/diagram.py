"""A figure in character cells, with the place of each box and the path of each edge."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby, pairwise
from textwrap import wrap
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from inspector.base.progress import SILENT, Progress
from inspector.base.text import shorten, visible
from inspector.panels.drawing.figure import Box, Figure, Frame
from inspector.render.diagram.blocks import FOLDED, PIN, Cell, Level, Tile, Wire, cut
from inspector.render.diagram.layout import MARGIN, SIDES_APART, inner_frames, lay_out

_UP, _DOWN, _LEFT, _RIGHT = 1, 2, 4, 8
_SIDE_OF_MOVE = {(0, -1): _UP, (0, 1): _DOWN, (-1, 0): _LEFT, (1, 0): _RIGHT}
# By the sum of the sides that a line touches.
_LINES = " │││─╯╮┤─╰╭├─┴┬┼"
_HEAVY = dict(zip("│─╯╮┤╰╭├┴┬┼┘┐└┌╎╌[]", "┃━┛┓┫┗┏┣┻┳╋┛┓┗┏╏╍██", strict=True))
_DASHED = {"│": "╎", "─": "╌"}
# Top left, top right, bottom left, bottom right, across and down.
_OUTLINES = {"repeat": "╔╗╚╝═║", "input": "┌┐└┘─│", "output": "┌┐└┘─│", "stub": "┌┐└┘╌╎"}
_ROUNDED, _FRAME = "╭╮╰╯─│", "┌┐└┘┈┊"
_INK, _MUTED, _TYPE, _CHOSEN = "#14171c", "inspector.muted", "inspector.type", "inspector.chosen"
_NARROWEST = 24


class Rectangle(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    def holds(self, x: int, y: int) -> bool:
        return 0 <= x - self.x < self.width and 0 <= y - self.y < self.height


class Diagram:
    """A compact one has boxes of one line. `places` are by the id of a box or a frame.

    One with a cursor leaves out the outer frames, and `header` names those around the cursor.
    """

    def __init__(
        self,
        figure: Figure,
        width: int,
        compact: bool = False,
        progress: Progress = SILENT,
        has_cursor: bool = False,
    ) -> None:
        self.figure, self._compact = figure, compact
        self.boxes = {box.id: box for box in figure.boxes}
        self.by_target = {(box.column, box.target): box for box in reversed(figure.boxes)}
        self.places: dict[str, Rectangle] = {}
        self.sources, self.readers = figure.ends()
        width = max(width, _NARROWEST * (1 + bool(figure.sides)))
        level = lay_out(inner_frames(figure) if has_cursor else figure, width, compact, progress)
        self.width = max(level.width, width) if figure.sides else level.width
        self.height = level.height
        self._grid = [[(" ", "")] * self.width for _ in range(self.height)]
        # For each value, the cell from which its edge comes to each other cell.
        self._trails: dict[str, dict[Cell, Cell]] = defaultdict(dict)
        self._ends: dict[tuple[str, str], Cell] = {}
        self._has_tags = False
        blocks = list(self._flattened(level, 0, 0))
        self._paint(blocks)
        self.in_order = sorted(self.boxes, key=lambda name: self.places[name][1::-1])
        self._sides = self._divide(blocks, width) if figure.sides else None
        self._outer = {
            f.id: f.title for f in figure.frames if has_cursor and f.id not in self.places
        }

    def header(self, width: int, chosen: str = "") -> Text | None:
        """The names of two graphs, or of the frames around `chosen` that are not drawn."""
        if not self._outer:
            return self._sides
        paths = (b.frames for b in self.boxes.values() if chosen in (b.id, *b.frames))
        titles = [self._outer[name] for name in next(paths, ()) if name in self._outer]
        return Text(shorten(visible(f"in {' › '.join(titles)}"), width) if titles else "", _MUTED)

    def lines(self, start: int = 0, stop: int | None = None, chosen: str = "") -> list[Text]:
        """The box or frame `chosen` stands out, with its edges and its partner."""
        marked = self._marked(chosen)
        if chosen in self.boxes:
            marked |= self._marked(self.boxes[chosen].partner)
        lines = []
        for y, row in enumerate(self._grid[start:stop], start):
            cells = (
                (_HEAVY.get(cell[0], cell[0]), _CHOSEN) if (x, y) in marked else cell
                for x, cell in enumerate(row)
            )
            line = Text(no_wrap=True)
            for style, run in groupby(cells, key=lambda cell: cell[1]):
                line.append("".join(text for text, _ in run), style)
            lines.append(line)
        return lines

    def caption(self, width: int) -> list[Text]:
        """The notes, and what each colour and mark means."""
        figure, roles = self.figure, {box.role for box in self.figure.boxes}
        marks = {
            f"{FOLDED} folded": bool(roles & {"folded", "repeat"}),
            "┈ an open module": any(not frame.repeat_key for frame in figure.frames),
            "≈ found from structure": any(frame.inferred for frame in figure.frames),
            "═ one of several copies": any(frame.repeat_key for frame in figure.frames),
            "╌ a body reads an outer value": any(link.captured for link in figure.links),
            "1› goes on at each ›1": self._has_tags,
        }
        colours = [Text.assemble(("██", fill), f" {meaning}") for fill, meaning in figure.legend]
        notes = [*figure.notes, *(mark for mark, is_used in marks.items() if is_used)]
        pieces = (piece for note in notes for piece in wrap(visible(note), width))
        lines = [Text()]
        for item in (*(Text(piece, _MUTED) for piece in pieces), *colours):
            if lines[-1] and lines[-1].cell_len + 3 + item.cell_len <= width:
                lines[-1].append("   ").append_text(item)
            else:
                lines.append(item)
        return lines

    def at(self, x: int, y: int) -> str:
        """The id of the box there, or of the frame whose top line that is."""
        for name, place in self.places.items():
            if (place if name in self.boxes else place._replace(height=1)).holds(x, y):
                return name
        return ""

    def _flattened(self, level: Level, left: int, top: int) -> Iterator[Tile]:
        for wire in level.wires:
            start, end = ((x + left, y + top) for x, y in (wire.start, wire.end))
            self._lay(Wire(wire.value, start, end))
        for block in level.blocks:
            block.x, block.y = block.x + left, block.y + top
            yield block
            if block.inner is not None:
                yield from self._flattened(block.inner, block.x + MARGIN, block.y + 1)

    def _lay(self, wire: Wire) -> None:
        (x, y), (to_x, to_y) = wire.start, wire.end
        across = range(x, to_x + 1) if x <= to_x else range(x, to_x - 1, -1)
        cells = [(column, row) for row in range(y, to_y + 1) for column in across]
        self._trails[wire.value].update((after, before) for before, after in pairwise(cells))

    def _paint(self, blocks: list[Tile]) -> None:
        for block in blocks:
            if block.frame is not None:
                self._paint_frame(block, block.frame)
        sides: dict[Cell, int] = {}
        for trail in self._trails.values():
            own: dict[Cell, int] = defaultdict(int)
            for (x, y), (from_x, from_y) in trail.items():
                own[x, y] |= _SIDE_OF_MOVE[from_x - x, from_y - y]
                own[from_x, from_y] |= _SIDE_OF_MOVE[x - from_x, y - from_y]
            # Where two edges cross, the upright one is on top, so no crossing looks like a joint.
            sides |= {c: s for c, s in own.items() if c not in sides or s != _LEFT | _RIGHT}
        for (x, y), touched in sides.items():
            self._write(x, y, _LINES[touched], "")
        for block in blocks:
            if block.box is not None:
                self._paint_box(block, block.box)
        for link in self.figure.links:
            for x, y in self._path(link.source, link.target) if link.captured else ():
                text, style = self._grid[y][x]
                self._grid[y][x] = _DASHED.get(text, text), style

    def _write(self, x: int, y: int, text: str, style: str) -> None:
        row = self._grid[y]
        for character in text:
            size = cell_len(character)
            if size:
                row[x : x + size] = [(character, style), ("", style)][:size]
            else:
                row[x - 1] = row[x - 1][0] + character, style
            x += size

    def _outline(self, name: str, block: Tile, strokes: str) -> None:
        x, y, width, height = self.places[name] = Rectangle(
            block.x, block.y, block.width, block.height
        )
        self._write(x, y, strokes[0] + strokes[4] * (width - 2) + strokes[1], _MUTED)
        self._write(x, y + height - 1, strokes[2] + strokes[4] * (width - 2) + strokes[3], _MUTED)
        for row in range(y + 1, y + height - 1):
            self._grid[row][x] = self._grid[row][x + width - 1] = strokes[5], _MUTED

    def _paint_frame(self, block: Tile, frame: Frame) -> None:
        self._outline(frame.id, block, _OUTLINES["repeat"] if frame.repeat_key else _FRAME)
        pins = [0, *sorted(block.entries.values()), block.width - 1]
        start, stop = max(pairwise(pins), key=lambda gap: gap[1] - gap[0])
        room = stop - start - 4
        if room > 1:
            title = cut(visible(frame.title), room)
            self._write(block.x + start + 2, block.y, f" {title} ", "bold")
            note = f"{'≈ ' if frame.inferred else ''}{visible(frame.note)}".strip()
            if note and cell_len(title + note) < room:
                self._write(block.x + start + 4 + cell_len(title), block.y, f"{note} ", _MUTED)

    def _paint_box(self, block: Tile, box: Box) -> None:
        *lines, shape = block.label
        x, y, width, bottom = block.x, block.y, block.width, block.y + block.height - 1
        self._has_tags |= bool(box.tags)
        self._ends |= {(value, box.id): (x + at, y) for value, at in block.entries.items()}
        paper = f"{_INK} on {box.fill}" if box.fill else ""
        if self._compact:
            self.places[box.id] = Rectangle(x, y, width, len(lines))
        else:
            self._outline(box.id, block, _OUTLINES.get(box.role, _ROUNDED))
            for at in block.entries.values():
                self._write(x + at, y, "▼", "")
            self._write(x + PIN, bottom, "┬" if block.exits else "", "")
        for row, line in enumerate(lines, y + (not self._compact)):
            if self._compact:
                self._write(x, row, f"[{'':{width - 2}}]", paper or _MUTED)
            self._write(x + 1, row, " " * (width - 2), paper)
            self._write(x + 2, row, line, paper)
        self._write(x + 2, y + (not self._compact), block.title, f"bold {paper}".strip())
        if shape:
            self._write(x + PIN + 1, bottom, f" {shape}" if self._compact else f" {shape} ", _TYPE)

    def _divide(self, blocks: list[Tile], width: int) -> Text:
        """Draws the line between two graphs, and gives their names."""
        left = {block.box.id for block in blocks if block.box is not None and not block.side}
        reach = [block.x + block.width for block in blocks if not block.side]
        reach += [x + 1 for value in left for x, _ in self._trails[value]]
        middle = max([(width - SIDES_APART) // 2, *reach]) + 1
        for y in range(self.height):
            self._write(middle, y, "┊", _MUTED)
        reference, candidate = map(visible, self.figure.sides)
        left_name = set_cell_size(cut(reference, middle - 1), middle - 1)
        right_name = cut(candidate, max(1, width - middle - 2))
        return Text.assemble((left_name, "bold"), (" ┊ ", _MUTED), (right_name, "bold"))

    def _path(self, source: str, target: str) -> Iterator[Cell]:
        trail, cell = self._trails.get(source, {}), self._ends.get((source, target))
        while cell is not None and (cell := trail.get(cell)) is not None:
            yield cell

    def _marked(self, name: str) -> set[Cell]:
        if name not in self.places:
            return set()
        x, y, width, height = self.places[name]
        cells = {(side, row) for row in range(y, y + height) for side in (x, x + width - 1)}
        if not (self._compact and name in self.boxes):
            cells |= {(at, row) for at in range(x, x + width) for row in (y, y + height - 1)}
        for source in self.sources.get(name, ()):
            cells.update(self._path(source, name))
        for reader in self.readers.get(name, ()):
            cells.update(self._path(name, reader))
        return cells


def diagram_lines(figure: Figure, width: int) -> list[Text]:
    """The whole figure, with its title and its caption."""
    diagram = Diagram(figure, width)
    title = diagram.header(width) or Text(cut(visible(figure.title), width), "bold")
    return [title, *diagram.lines(), *diagram.caption(width)]
