"""The things that take up room in a diagram, and the words in a box. Lengths are in cells."""

from __future__ import annotations

from dataclasses import dataclass, field
from textwrap import wrap
from typing import NamedTuple, TypeAlias

from rich.cells import cell_len, set_cell_size

from inspector.base.names import elide
from inspector.base.text import visible
from inspector.panels.drawing.figure import ARROW, Box, Frame

Cell: TypeAlias = tuple[int, int]
# An edge leaves a box this far from its left side.
PIN = 2
NARROWEST_BOX = 18
FOLDED = "▸"
_WIDEST_BOX = 64
# The sides, and a space inside each.
_PADDING = 4


@dataclass(eq=False)
class Tile:
    """A box, a frame with all that it holds, or else one row's piece of a long edge.

    A value goes by the id of the box that makes it.
    """

    # Where each value meets the top and the bottom, from the left side.
    entries: dict[str, int]
    exits: dict[str, int]
    width: int = 1
    height: int = 0
    box: Box | None = None
    frame: Frame | None = None
    inner: Level | None = None
    label: list[str] = field(default_factory=list)
    # What is bold at the label's start.
    title: str = ""
    # Of two graphs side by side, the one that it is in.
    side: int = 0
    x: int = 0
    y: int = 0

    @property
    def is_lane(self) -> bool:
        return self.box is None and self.inner is None


class Edge(NamedTuple):
    """From one row to the next."""

    upper: Tile
    lower: Tile
    value: str


class Wire(NamedTuple):
    """A straight piece of an edge, in the direction of the data."""

    value: str
    start: Cell
    end: Cell


@dataclass
class Level:
    """The contents of one frame, or of the whole figure."""

    blocks: list[Tile]
    wires: list[Wire]
    entries: dict[str, int]
    exits: dict[str, int]
    width: int
    height: int


def fit(block: Tile, width: int, compact: bool) -> None:
    """Gives a box its size and its label, whose last line is the shape beside the leaving edge."""
    box = block.box
    assert box is not None
    room = max(min(width, _WIDEST_BOX), NARROWEST_BOX) - _PADDING
    phrases, shape = _phrases(box)
    title = [] if compact else wrap(phrases[0], room, break_long_words=False)
    lines = [cut(line, room) for line in title or phrases[:1]]
    block.title = lines[0]
    for phrase in filter(None, phrases[1:]):
        if cell_len(lines[-1]) + 2 + cell_len(phrase) <= room:
            lines[-1] += f"  {phrase}"
        else:
            lines.append(cut(elide(phrase, room) if phrase == phrases[1] else phrase, room))
    # A value that many boxes read may be marked in any number.
    for tag in box.tags:
        if cell_len(lines[-1]) + 1 + len(tag) <= room:
            lines[-1] += f" {tag}"
        else:
            lines.append(tag)
    shape = cut(shape, room - PIN + 2 * compact)
    block.label = [*lines, shape]
    widest = max(*map(cell_len, lines), cell_len(shape) + PIN - 2 * compact)
    # An edge from a box that is indented beside a lane can then come straight down.
    inputs = len(block.entries)
    block.width = max(widest, inputs, min(4 * (inputs - 1), room)) + _PADDING
    block.height = len(lines) + (bool(shape or block.exits) if compact else 2)


def cut(text: str, width: int) -> str:
    return text if cell_len(text) <= width else set_cell_size(text, width - 1).rstrip() + "…"


def _phrases(box: Box) -> tuple[list[str], str]:
    details = [visible(line.removesuffix(ARROW + box.shape)).strip() for line in box.lines]
    mark = f"{FOLDED} " if box.role in ("folded", "repeat") else ""
    return [mark + visible(box.title), visible(box.name), *details], visible(box.shape)
