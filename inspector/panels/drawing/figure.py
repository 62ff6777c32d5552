"""A drawing before layout. Text here is raw: the renderer escapes it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeAlias

from inspector.diff.results import Change

Role: TypeAlias = Literal["node", "folded", "repeat", "input", "output", "stub", "connector"]
# How the target of two partners starts. The numbers of their slots follow.
SLOT_KEY = "#@slot."
ARROW = "→ "


@dataclass(frozen=True)
class Box:
    id: str
    role: Role
    title: str
    name: str = ""  # beside the title
    lines: tuple[str, ...] = ()
    fill: str = ""
    tooltip: str = ""
    # What a click means: a node's id, the key that unfolds it, or a tensor's name.
    target: str = ""
    # The ids of the frames around it, outermost first.
    frames: tuple[str, ...] = ()
    column: int = 0
    # The id of the box that alone feeds it. Those that share one stand side by side.
    fork: str = ""
    # Numbers that stand in for the long edges of a value that many boxes read.
    tags: tuple[str, ...] = ()
    selected: bool = False
    stressed: bool = False
    # The key that folds it back into the run of minor operators that it came out of.
    run: str = ""
    # Of two graphs side by side: its row, from 1, and the id of the box across from it.
    row: int = 0
    partner: str = ""
    # That of its result. One of the lines ends in it, after `ARROW`.
    shape: str = ""


@dataclass(frozen=True)
class Frame:
    """An open module."""

    id: str
    title: str
    note: str
    tooltip: str
    key: str
    inferred: bool = False
    # Set when the frame shows one copy of a repeat: the key that unfolds them all.
    repeat_key: str = ""


@dataclass(frozen=True)
class Arrow:
    source: str
    target: str
    tooltip: str = ""
    # A body reads the value from outside, though its owner does not list it.
    captured: bool = False


@dataclass(frozen=True)
class Figure:
    title: str
    boxes: tuple[Box, ...]
    frames: tuple[Frame, ...]
    links: tuple[Arrow, ...]
    # Pairs of a colour and its meaning.
    legend: tuple[tuple[str, str], ...]
    notes: tuple[str, ...]
    # From a node's id or a module's path to the target or key of what stands for it.
    stand_ins: Mapping[str, str]
    # The names of two graphs that stand side by side, as columns 0 and 1.
    sides: tuple[str, ...] = ()
    # Partners have one target. This is what it stands for.
    changes: Mapping[str, Change] = field(default_factory=dict)
    # As in "40 nodes, 17 k parameters". The first note starts with it.
    census: str = ""

    @cached_property
    def ports(self) -> frozenset[str]:
        """The names of the tensors that have a box."""
        return frozenset(b.target for b in self.boxes if b.role in ("input", "output", "stub"))

    def ends(self) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
        """By the id of each box: those of the boxes that it reads, and of those that read it."""
        sources, readers = defaultdict(list), defaultdict(list)
        for link in self.links:
            sources[link.target].append(link.source)
            readers[link.source].append(link.target)
        return sources, readers


def candidate_key(label: str) -> str:
    """In `stand_ins`, for a node or tensor of the graph on the right."""
    return f"candidate {label}"
