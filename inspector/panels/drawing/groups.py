"""What can be folded into one box, and what each fold holds."""

from __future__ import annotations

import math
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from itertools import chain
from typing import Literal, TypeAlias

from inspector.analysis.hierarchy import ModuleTree
from inspector.analysis.modules import Module, Repeat
from inspector.base.walks import post_order
from inspector.graph.node import Node
from inspector.panels.drawing.kinds import MAJOR, kind_of


@dataclass(eq=False)
class Group:
    """A module; a repeat; a run of minor operators; or a range of pieces too many to draw."""

    sort: Literal["module", "repeat", "run", "range"]
    key: str
    # Of a repeat, its first copy. Of a run or a range, the module that it lies in.
    module: Module
    # In flow order. Of a repeat, those of every copy.
    nodes: list[Node]
    pieces: list[Piece] = field(default_factory=list)

    @property
    def repeat(self) -> Repeat | None:
        return self.module.repeat if self.sort == "repeat" else None


Piece: TypeAlias = Group | Node


def nodes_of(piece: Piece) -> list[Node]:
    return piece.nodes if isinstance(piece, Group) else [piece]


def with_contents(nodes: list[Node], tree: ModuleTree) -> list[Node]:
    """With the nodes of their bodies and functions."""
    held = (tree.module_of(node).all_nodes() if tree.is_holder(node) else [node] for node in nodes)
    return list(chain.from_iterable(held))


def all_copies_key(repeat: Repeat) -> str:
    return f"{repeat.path}/all"


class Grouper:
    """Works out the pieces of a group when they are first asked for."""

    def __init__(
        self, tree: ModuleTree, nodes: Iterable[Node], unrolled: Container[Repeat], widest: int
    ) -> None:
        self._tree, self._unrolled, self._widest = tree, unrolled, max(2, widest)
        self._drawn = {id(node) for node in nodes}
        self.root = Group("module", "/", tree.root, self._nodes_in(tree.root))

    def pieces(self, group: Group) -> list[Piece]:
        if not group.pieces:
            group.pieces = self._contents(group.module)
        if len(group.pieces) > self._widest:
            group.pieces = self._in_ranges(group)
        return group.pieces

    def twins(self, repeat: Repeat) -> dict[int, Node]:
        """For each node of a later copy, the node that does the same in the first."""
        first = self._nodes_in(repeat.members[0])
        twins = {}
        for member in repeat.members[1:]:
            # Copies may differ by a conversion, or by a mask that the first makes for all.
            left = list(first)
            for node in reversed(self._nodes_in(member)):
                like = (at for at in reversed(range(len(left))) if left[at].op == node.op)
                at = next(like, None)
                twins[id(node)] = first[-1] if at is None else left.pop(at)
        return twins

    def _nodes_in(self, module: Module) -> list[Node]:
        nodes = (node for node in module.all_nodes() if id(node) in self._drawn)
        return sorted(nodes, key=self._tree.place)

    def _contents(self, module: Module) -> list[Piece]:
        pieces: list[Piece] = [node for node in module.nodes if id(node) in self._drawn]
        for child in module.folded_children():
            pieces += self._groups_of(child)
        return self._with_runs(self._in_flow_order(pieces), module)

    def _in_flow_order(self, pieces: list[Piece]) -> list[Piece]:
        """A module goes before its readers, even if some late node of its own comes after them."""
        pieces.sort(key=lambda piece: self._tree.place(nodes_of(piece)[-1]))
        rank = {id(node): at for at, piece in enumerate(pieces) for node in nodes_of(piece)}

        def middle(piece: Piece) -> int:
            nodes = nodes_of(piece)
            return self._tree.place(nodes[len(nodes) // 2])

        def feeders(piece: Piece) -> list[Piece]:
            makers = {id(tensor.producer) for node in nodes_of(piece) for tensor in node.inputs}
            found = [
                pieces[at] for at in sorted({rank[maker] for maker in makers if maker in rank})
            ]
            # Of two modules that feed each other, the one that is mostly earlier stays first.
            return [other for other in found if middle(other) < middle(piece)]

        return post_order(pieces, feeders)

    def _groups_of(self, child: Module | Repeat) -> list[Piece]:
        members = child.members if isinstance(child, Repeat) else [child]
        groups = [Group("module", each.path, each, self._nodes_in(each)) for each in members]
        if isinstance(child, Repeat) and child not in self._unrolled and self._is_whole(child):
            nodes = [node for group in groups for node in group.nodes]
            return [Group("repeat", child.path, members[0], nodes)]
        pieces: list[Piece] = []
        for group in groups:
            pieces += group.nodes if _are_separate_calls(group) else [group]
        return pieces

    def _is_whole(self, repeat: Repeat) -> bool:
        nodes = (node for member in repeat.members for node in member.all_nodes())
        return all(id(node) in self._drawn or node in self._tree.constants for node in nodes)

    def _with_runs(self, pieces: list[Piece], module: Module) -> list[Piece]:
        """Join minor operators that feed each other. Neighbours in flow order make no cycle."""
        stack: list[Piece | _NodeChain] = []
        for piece in pieces:
            if isinstance(piece, Group) or self._stands_alone(piece, module):
                stack.append(piece)
                continue
            run = _NodeChain([piece], {id(piece)}, {id(tensor.producer) for tensor in piece.inputs})
            while stack and isinstance(top := stack[-1], _NodeChain) and top.ids & run.feeders:
                run = top.joined(run)
                stack.pop()
            stack.append(run)
        return [
            self._run_piece(item, module) if isinstance(item, _NodeChain) else item
            for item in stack
        ]

    def _stands_alone(self, node: Node, module: Module) -> bool:
        if self._tree.module_of(node) is not module:
            return True
        return (
            kind_of(node, self._tree.constants) in MAJOR
            or "Pool" in node.op
            or bool(node.subgraphs)
        )

    def _run_piece(self, run: _NodeChain, module: Module) -> Piece:
        nodes = sorted(run.nodes, key=self._tree.place)
        if len(nodes) == 1:
            return nodes[0]
        return Group("run", f"{module.path}#{nodes[0].id}", module, nodes, list(nodes))

    def _in_ranges(self, group: Group) -> list[Piece]:
        count = max(2, min(self._widest // 2, math.isqrt(len(group.pieces))))
        size = math.ceil(len(group.pieces) / count)
        ranges: list[Piece] = []
        for start in range(0, len(group.pieces), size):
            pieces = group.pieces[start : start + size]
            nodes = [node for piece in pieces for node in nodes_of(piece)]
            key = f"{group.module.path}#{nodes[0].id}-{nodes[-1].id}"
            ranges += (
                pieces if len(pieces) == 1 else [Group("range", key, group.module, nodes, pieces)]
            )
        return ranges


@dataclass
class _NodeChain:
    nodes: list[Node]
    ids: set[int]
    feeders: set[int]

    def joined(self, other: _NodeChain) -> _NodeChain:
        """Grows the larger of the two, which keeps a long run from being copied again and again."""
        small, large = sorted((self, other), key=lambda run: len(run.nodes))
        large.nodes += small.nodes
        large.ids |= small.ids
        large.feeders |= small.feeders
        return large


def _are_separate_calls(group: Group) -> bool:
    """One node, or one activation that is used in several places: no box should join those."""
    inside = {id(node) for node in group.nodes}
    return len(group.nodes) <= 1 or (
        not group.module.children
        and len({node.op for node in group.nodes}) == 1
        and not any(id(t.producer) in inside for node in group.nodes for t in node.inputs)
    )
