"""The parts of a module tree."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from inspector.graph.node import Node


@dataclass(eq=False, repr=False)
class Module:
    """Nodes that belong together. Its figures include those of its children.

    A weight counts once in each module that reads it, however many nodes there do.
    """

    name: str
    path: str = "/"
    kind: str = ""  # its class, function or operator, where the file says
    inferred: bool = False  # found from structure: the file has no name for it
    is_idiom: bool = False  # inferred, and one layer that is spelt out as several operators
    parent: Module | None = None
    children: list[Module] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    repeat: Repeat | None = None
    node_count: int = 0
    parameters: int = 0

    def __repr__(self) -> str:
        return f"Module({self.path!r})"

    @property
    def stem(self) -> str:
        """The name without its number: "layer" for "layer.3"."""
        return self.name.rstrip("0123456789").rstrip("._")

    def walk(self) -> Iterator[Module]:
        """This module and all below it, parents first."""
        waiting = [self]
        while waiting:
            module = waiting.pop()
            yield module
            waiting.extend(reversed(module.children))

    def all_nodes(self) -> Iterator[Node]:
        return (node for module in self.walk() for node in module.nodes)

    def ancestors(self) -> Iterator[Module]:
        """The parent, its parent, and so on to the root."""
        module = self.parent
        while module is not None:
            yield module
            module = module.parent

    def folded_children(self) -> list[Module | Repeat]:
        return list(dict.fromkeys(child.repeat or child for child in self.children))


@dataclass(eq=False, repr=False)
class Repeat:
    """Neighbouring modules with the same operators, attributes and shapes of weights."""

    members: list[Module]
    parameters: int = 0

    def __repr__(self) -> str:
        return f"Repeat({self.path!r})"

    @property
    def name(self) -> str:
        first = self.members[0]
        return f"{first.stem or first.kind or 'block'} ×{len(self.members)}"

    @property
    def path(self) -> str:
        return f"{self.members[0].path}×{len(self.members)}"

    @property
    def node_count(self) -> int:
        return sum(member.node_count for member in self.members)


def path_key(path: str) -> str:
    """What "/encoder/layer.0/" and "encoder.layer.0" have in common."""
    return re.sub(r"[/.]+", ".", path).strip(".")


def modules_in(branch: Module | Repeat) -> list[Module]:
    return branch.members if isinstance(branch, Repeat) else [branch]
