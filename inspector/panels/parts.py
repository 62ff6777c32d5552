"""The vocabulary of panels. One renderer turns it into Rich text, and one into HTML.

Text here is raw: the renderers escape it. No part holds markup.
"""

from dataclasses import dataclass
from typing import Literal, TypeAlias

Tone: TypeAlias = Literal[
    "plain", "muted", "strong", "op", "name", "type", "number", "good", "warning", "error"
]


@dataclass(frozen=True)
class Action:
    """A session command that a click sends. Without a session it does nothing."""

    command: str
    argument: str = ""


@dataclass(frozen=True)
class Span:
    text: str
    tone: Tone = "plain"
    action: Action | None = None


Words: TypeAlias = str | Span | tuple[str | Span, ...]


@dataclass(frozen=True)
class Bar:
    """A table cell that is filled to `share`, from 0 to 1."""

    share: float
    tone: Tone = "number"

    def __post_init__(self) -> None:
        # Figures can be infinite or NaN, and a renderer rounds this one.
        object.__setattr__(self, "share", min(self.share, 1) if self.share > 0 else 0)


@dataclass(frozen=True)
class Heading:
    words: Words


@dataclass(frozen=True)
class Line:
    """Words that wrap. With no words, an empty line."""

    words: Words = ""
    indent: int = 0


@dataclass(frozen=True)
class Notice:
    text: str
    tone: Tone = "warning"


@dataclass(frozen=True)
class Fields:
    """Labels on the left, values on the right."""

    rows: tuple[tuple[str, Words], ...]


@dataclass(frozen=True)
class Column:
    title: str = ""
    align: Literal["left", "right"] = "left"
    # Where space is short, these columns lose pieces of their text; the others stay whole.
    shrinks: bool = False
    # In a terminal too narrow for whole rows, this last column goes under the others.
    drops: bool = False
    # For a legend.
    meaning: str = ""


@dataclass(frozen=True)
class Table:
    """The header row is left out when no column has a title."""

    columns: tuple[Column, ...]
    rows: tuple[tuple[Words | Bar, ...], ...]


@dataclass(frozen=True)
class Histogram:
    counts: tuple[int, ...]
    low: float
    high: float


@dataclass(frozen=True)
class HeatMap:
    """Colours run from `low` to `high`, and diverge around zero when they span it."""

    rows: tuple[tuple[float, ...], ...]
    low: float
    high: float


@dataclass(frozen=True)
class Picture:
    """A small photograph."""

    jpeg: bytes


@dataclass(frozen=True)
class Clip:
    """A sound, which only a browser plays."""

    wav: bytes


@dataclass(frozen=True)
class Point:
    value: float
    label: str
    marked: bool = False
    action: Action | None = None


@dataclass(frozen=True)
class Plot:
    """Values in order along the x axis."""

    points: tuple[Point, ...]
    logarithmic: bool = True
    # What the marked points are.
    marks: str = "marked"


@dataclass(frozen=True)
class SideBySide:
    """Panels in columns of one width. They stack where space is short."""

    panels: tuple["Panel", ...]


Part: TypeAlias = (
    Heading
    | Line
    | Notice
    | Fields
    | Table
    | Histogram
    | HeatMap
    | Picture
    | Clip
    | Plot
    | SideBySide
)


@dataclass(frozen=True)
class Panel:
    title: Words
    parts: tuple[Part, ...]


def spans(words: Words) -> tuple[Span, ...]:
    items = words if isinstance(words, tuple) else (words,)
    return tuple(Span(item) if isinstance(item, str) else item for item in items)
