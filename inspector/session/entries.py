"""What a list holds. Finding a row, or the row of a thing, takes no longer in a long list."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple, TypeAlias

from inspector.analysis.modules import Module, Repeat
from inspector.diff.results import Change, Culprit, Pair, SampleResult
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor

Branch: TypeAlias = Module | Repeat
Subject: TypeAlias = Node | Tensor | Branch | Pair | Culprit | Change | SampleResult


class Entries:
    """A flat list. `hidden` counts the constants and shape arithmetic that were left out."""

    def __init__(self, subjects: Sequence[Subject], hidden: int = 0) -> None:
        self.subjects = subjects
        self.hidden = hidden

    def __len__(self) -> int:
        return len(self.subjects)

    def __getitem__(self, index: int) -> Subject:
        return self.subjects[index]

    def index(self, subject: Subject) -> int | None:
        return self._positions.get(id(subject))

    @cached_property
    def _positions(self) -> dict[int, int]:
        return {id(subject): index for index, subject in enumerate(self.subjects)}


class _Siblings(NamedTuple):
    """Siblings in rows that follow each other."""

    row: int
    depth: int
    siblings: Entries
    start: int
    stop: int


class Outline(Entries):
    """A tree as a list. Making it costs as much as there are open branches, not rows."""

    def __init__(
        self,
        root: Module,
        children: Callable[[Branch], Entries],
        opened: Iterable[Branch],
        hidden: int,
    ) -> None:
        super().__init__((), hidden)
        self._children = children
        self._opened = {root, *opened}
        self._opened_in: dict[Branch | None, list[Branch]] = {}
        for branch in self._opened:
            self._opened_in.setdefault(parent_of(branch), []).append(branch)
        self._runs: list[_Siblings] = []
        self._length = 0
        self._add(None, Entries((root,)), depth=0)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> Subject:
        run = self._run_at(index)
        return run.siblings[run.start + index - run.row]

    def index(self, subject: Subject) -> int | None:
        for run in self._runs:
            position = run.siblings.index(subject)
            if position is not None and run.start <= position < run.stop:
                return run.row + position - run.start
        return None

    def depth(self, index: int) -> int:
        return self._run_at(index).depth

    def is_open(self, branch: Branch) -> bool:
        return branch in self._opened

    def _run_at(self, index: int) -> _Siblings:
        return self._runs[bisect_right(self._runs, index, key=lambda run: run.row) - 1]

    def _add(self, parent: Branch | None, siblings: Entries, depth: int) -> None:
        inner = {siblings.index(branch): branch for branch in self._opened_in.get(parent, ())}
        start = 0
        for position in sorted(position for position in inner if position is not None):
            self._add_run(depth, siblings, start, position + 1)
            self._add(inner[position], self._children(inner[position]), depth + 1)
            start = position + 1
        self._add_run(depth, siblings, start, len(siblings))

    def _add_run(self, depth: int, siblings: Entries, start: int, stop: int) -> None:
        if start < stop:
            self._runs.append(_Siblings(self._length, depth, siblings, start, stop))
            self._length += stop - start


def parent_of(branch: Branch) -> Branch | None:
    """In the outline, a repeat stands between its members and their parent."""
    return (
        branch.members[0].parent if isinstance(branch, Repeat) else branch.repeat or branch.parent
    )


def lineage(branch: Branch | None) -> list[Branch]:
    """The branch, and those above it up to the root."""
    return [] if branch is None else [branch, *lineage(parent_of(branch))]
