"""The things that take up room in a diagram. Lengths are in character cells."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from inspector.panels.drawing.figure import Box, Frame

Cell: TypeAlias = tuple[int, int]
# An edge leaves a box this far from its left side.
PIN = 2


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
