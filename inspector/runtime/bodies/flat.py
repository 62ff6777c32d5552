"""A flat model, and the tables that lead from it back to the original."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from onnx import AttributeProto

from inspector.base.text import plural
from inspector.graph.model import Model


class Place(NamedTuple):
    """A node of the original, at one of the times that it ran."""

    scope: Scope
    position: int
    # What finds it in the original.
    address: str

    @property
    def id(self) -> str:
        return f"{self.scope.graph}/{self.position}" if self.scope.graph else f"@{self.position}"

    @property
    def key(self) -> str:
        return self.address + self.scope.steps


@dataclass(eq=False)
class Scope:
    """One run of one graph: the main graph, a branch, a pass or a call."""

    # As in "@12/body" or "@fn0". Empty for the main graph.
    graph: str = ""
    # The node that ran it.
    owner: Place | None = None
    # What the keys of its values end in: the passes and calls that led here, as in "#encoder#3".
    steps: str = ""
    # The flat name of each tensor that it can read. The first map has its own.
    names: ChainMap[str, str] = field(default_factory=ChainMap)
    # Those of the call that it is in, with the function's defaults.
    attributes: Mapping[str, AttributeProto] = field(default_factory=dict)
    # The branches and passes that led here. Calls are left out, so two models can agree on it.
    route: tuple[Hashable, ...] = ()
    # How many times the graph is laid out, through the loops around it.
    copies: int = 1
    # The flat names of a pass's counter and slices, and in a first pass of the starting values.
    varying: frozenset[str] = frozenset()

    @property
    def is_call(self) -> bool:
        return self.graph.startswith("@fn") and "/" not in self.graph

    @property
    def chain(self) -> list[Scope]:
        """Itself, and the scopes around it, up to the main graph."""
        return [self, *self.owner.scope.chain] if self.owner else [self]


@dataclass(frozen=True)
class Choice:
    """What an If, a Loop or a Scan did, at one of the times that it ran."""

    op: str
    place: Place
    # The same for its counterpart in a model with the same control flow.
    route: tuple[Hashable, ...]
    # The number of passes. For an If, 1 stands for `then_branch` and 0 for `else_branch`.
    outcome: int
    # How many passes are laid out; for an If, 1 or 0. The others still run inside a node.
    opened: int
    # The flat names of the starting values that have a node of their own, with the loop's input
    # that each stands for.
    starts: Mapping[str, int] = field(default_factory=dict, hash=False)

    @property
    def key(self) -> str:
        return self.place.key

    @property
    def title(self) -> str:
        return f"{self.op} {self.key!r}"

    @property
    def deed(self) -> str:
        if self.op == "If":
            return f"took its {branch_name(self.outcome)}"
        return f"made {plural(self.outcome, 'pass', 'passes')}"

    @property
    def taken(self) -> str | None:
        """The graph that ran."""
        if self.op == "If":
            return f"{self.place.id}/{branch_name(self.outcome)}"
        return f"{self.place.id}/body" if self.outcome else None

    @property
    def skipped(self) -> str | None:
        """The graph that did not."""
        if self.op == "If":
            return f"{self.place.id}/{branch_name(not self.outcome)}"
        return None if self.outcome else f"{self.place.id}/body"


@dataclass(frozen=True, eq=False)
class Flat:
    """A model laid flat.

    `model` computes what `original` does, for feeds that lead to the same `choices`. Its calls are
    inlined, each If is the branch that ran, and each Loop and Scan is its passes. Its tensors and
    nodes are named by their keys, which also find them in the original.
    """

    original: Model
    model: Model
    # By the name of a flat node. Empty if there was nothing to lay flat.
    places: Mapping[str, Place] = field(default_factory=dict)
    # Nodes that do the work of a Loop or a Scan around its body, such as stacking its results,
    # or running the passes that are not laid out.
    glue: frozenset[str] = frozenset()
    scopes: tuple[Scope, ...] = ()
    # By the key of the node.
    choices: Mapping[str, Choice] = field(default_factory=dict)
    # The flat tensors that settle those: conditions, and the counts of loops.
    conditions: frozenset[str] = frozenset()

    @property
    def is_original(self) -> bool:
        return self.model is self.original

    def origins(self, labels: Sequence[str]) -> tuple[str, ...]:
        """The original nodes behind flat ones. A Loop is named only where its body is not."""
        working = [label for label in labels if label not in self.glue] or labels
        return tuple(
            dict.fromkeys(self.places[n].address if n in self.places else n for n in working)
        )

    def node_name(self, name: str) -> str:
        """What the original calls a flat node, and so what other tools know it by."""
        return self.original.node(self.places[name].id).name if name in self.places else name

    def addresses(self, name: str) -> Sequence[str]:
        """The original tensors that a flat one is: a body's output is also its node's."""
        return [name] if self.is_original else self._addresses.get(name, ())

    @cached_property
    def _addresses(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for scope in self.scopes:
            for local, name in scope.names.maps[0].items():
                found.setdefault(name, []).append(
                    f"{scope.graph}:{local}" if scope.graph else local
                )
        return found


def branch_name(condition: int) -> str:
    return "then_branch" if condition else "else_branch"
