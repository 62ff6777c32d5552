"""Chooses the groups to open, so that a budget of boxes shows the most architecture."""

import heapq
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from math import prod

from inspector.analysis.hierarchy import ModuleTree
from inspector.analysis.modules import Module, Repeat
from inspector.analysis.query import glob_test
from inspector.base.errors import InputError, InspectorError
from inspector.graph.node import Node
from inspector.graph.weights import element_count
from inspector.panels.drawing.groups import Group, Grouper, Piece, all_copies_key, nodes_of
from inspector.panels.drawing.kinds import MAJOR, Kind, is_quantiser, kind_of
from inspector.panels.drawing.options import DrawOptions

# A module may take this many times its fair share of the boxes.
_GENEROSITY = 1.2
# So few boxes cost less than a second look, so such a module opens even if its like is open.
_FEW_PIECES = 4


@dataclass(frozen=True, eq=False)
class Unit:
    """What one box stands for."""

    piece: Piece
    # The open groups around it, outermost first.
    path: tuple[Group, ...]
    # Its own nodes, and then those that do the same in the other copies of a repeat.
    nodes: list[Node]


class Folding:
    def __init__(
        self,
        tree: ModuleTree,
        nodes: list[Node],
        budget: int,
        options: DrawOptions,
        focus: Sequence[Node],
        rolls_repeats: bool,
    ) -> None:
        """What the user has folded or unfolded outranks the budget.

        The nodes in `focus` are shown if there is room, the most wanted first.
        """
        self._tree, self._rolls = tree, rolls_repeats
        self._shut = _to_shut(tree, options.folded)
        self._keys, unrolled = _asked_for(tree, options.unfolded)
        if not rolls_repeats:
            unrolled = {module.repeat for module in tree.modules() if module.repeat}
        self._grouper = Grouper(tree, nodes, unrolled, budget)
        self._open: set[Group] = set()
        self._budget, self._room = budget, budget - 1
        self.fits = len(nodes) <= budget
        self._total = max(1, len(nodes))
        weights = {id(w): w for node in nodes for w in tree.constants.weights(node)}
        self._parameters = sum(map(element_count, weights.values()))
        root = self._grouper.root
        if nodes and self._try_to_open(root):
            for node in focus:
                self._reveal(node)
            self._open_by_merit()
        self.chosen_count = budget - self._room
        self._open_as_asked(root)
        self.units = list(self._units(root, ())) if nodes else []

    def _units(self, piece: Piece, path: tuple[Group, ...]) -> Iterator[Unit]:
        if not isinstance(piece, Group) or piece not in self._open:
            yield Unit(piece, path, list(nodes_of(piece)))
            return
        inner = [
            u for each in self._grouper.pieces(piece) for u in self._units(each, (*path, piece))
        ]
        if piece.repeat is not None:
            twins = self._grouper.twins(piece.repeat)
            unit_of = {id(node): unit for unit in inner for node in unit.nodes}
            for node in piece.nodes:
                if id(node) in twins:
                    unit_of[id(twins[id(node)])].nodes.append(node)
        yield from inner

    def _subgroups(self, group: Group) -> list[Group]:
        return [piece for piece in self._grouper.pieces(group) if isinstance(piece, Group)]

    def _try_to_open(self, group: Group) -> bool:
        if group not in self._open:
            cost = len(self._grouper.pieces(group)) - 1
            if cost <= self._room:
                self._room -= cost
                self._open.add(group)
        return group in self._open

    def _reveal(self, node: Node) -> None:
        group: Group | None = self._grouper.root
        while group is not None and self._try_to_open(group):
            holders = (g for g in self._subgroups(group) if any(n is node for n in g.nodes))
            group = next(holders, None)

    def _open_by_merit(self) -> None:
        """The largest first, and only the first of those that look alike."""
        ticket = count()
        waiting = [(0.0, next(ticket), self._grouper.root)]
        examples: set[frozenset[str]] = set()
        while waiting:
            group = heapq.heappop(waiting)[2]
            look = _look(group)
            if self.fits:
                is_wanted = not (self._rolls and all(map(is_quantiser, group.nodes)))
            else:
                is_wanted = self._is_architecture(group, is_new=look not in examples)
            if group in self._open or (is_wanted and self._try_to_open(group)):
                examples.add(look)
                for inner in self._subgroups(group):
                    heapq.heappush(waiting, (-self._share(inner), next(ticket), inner))

    def _share(self, group: Group) -> float:
        """Of the nodes and of the parameters drawn. A piece of a repeat counts for all copies."""
        line = (group.module, *group.module.ancestors())
        copies = prod(len(module.repeat.members) for module in line if module.repeat)
        nodes = len(group.nodes) / (len(group.repeat.members) if group.repeat else 1) / self._total
        parameters = group.module.parameters / self._parameters if self._parameters else nodes
        return min(1.0, copies * (nodes + 2 * parameters) / 3)

    def _is_architecture(self, group: Group, is_new: bool) -> bool:
        """Not so a single layer, whose operators only spell out its formula."""
        if group.sort in ("run", "range"):
            return group.sort == "range" and len(group.nodes) <= self._budget
        if group.sort == "module" and group.module.repeat is not None:
            return False
        pieces = self._grouper.pieces(group)
        modules = sum(isinstance(piece, Group) and piece.sort != "run" for piece in pieces)
        if len(pieces) == 1:
            return modules == 1
        kinds = (kind_of(node, self._tree.constants) for node in group.nodes)
        layers = sum(kind in MAJOR and kind is not Kind.NORMALISATION for kind in kinds)
        is_main = group.module.parent is self._tree.root and not group.module.inferred
        is_worth_it = len(pieces) <= _GENEROSITY * self._share(group) * self._budget
        is_new |= len(pieces) <= _FEW_PIECES
        return (layers > 1 or modules > 1) and is_new and (is_main or is_worth_it)

    def _is_asked_for(self, group: Group) -> bool:
        if group.key in self._keys:
            return True
        if group.sort in ("module", "repeat"):
            return False
        inner = (piece for piece in group.pieces if isinstance(piece, Group))
        return _all_within(group.module) in self._keys or any(map(self._is_asked_for, inner))

    def _open_as_asked(self, group: Group) -> None:
        if group.key in self._shut:
            self._open.discard(group)
            return
        if group.nodes and self._is_asked_for(group):
            self._open.add(group)
        if group in self._open:
            for inner in self._subgroups(group):
                self._open_as_asked(inner)


def _look(group: Group) -> frozenset[str]:
    """Equal for modules of one class, whatever their sizes."""
    children = group.module.children
    words = [child.stem for child in children] + [node.op for node in group.nodes]
    return frozenset([*words, f"{len(children)} children"])


def _asked_for(tree: ModuleTree, unfolded: Collection[str]) -> tuple[set[str], set[Repeat]]:
    """The keys to open, those on the way to them included, and the repeats to show in full."""
    keys = set(unfolded)
    repeats = {module.repeat for module in tree.modules() if module.repeat} if keys else set()
    unrolled = {repeat for repeat in repeats if all_copies_key(repeat) in keys}
    for key in unfolded:
        for module in _modules_named(tree, key):
            if "*" in key:
                keys.add(_all_within(module))
            for above in (module, *module.ancestors()):
                keys.add(above.path)
                if above.repeat is not None:
                    keys.add(above.repeat.path)
                    if above is module or above is not above.repeat.members[0]:
                        unrolled.add(above.repeat)
    return keys, unrolled


def _all_within(module: Module) -> str:
    """Stands for the keys of all its runs and ranges, which are not known yet."""
    return f"{module.path}#*"


def _to_shut(tree: ModuleTree, folded: Collection[str]) -> set[str]:
    modules = [module for key in folded for module in _modules_named(tree, key)]
    shut = Counter(module.repeat for module in set(modules) if module.repeat)
    whole = [repeat for repeat, members in shut.items() if members == len(repeat.members)]
    return {*folded, *(piece.path for piece in modules), *(repeat.path for repeat in whole)}


def known_keys(tree: ModuleTree, keys: Collection[str]) -> set[str]:
    """Without those of modules that the model no longer has."""
    known = set()
    for key in keys:
        with suppress(InspectorError):
            _modules_named(tree, key)
            known.add(key)
    return known


def _modules_named(tree: ModuleTree, key: str) -> list[Module]:
    """None for the key of a repeat, a run or a range."""
    if re.search(r"#@|×\d+(/all)?$", key):
        return []
    if "*" not in key:
        return [tree.module(key)]
    matches = glob_test("/" + key.lstrip("/"))
    modules = [module for module in tree.modules() if matches(module.path.lower())]
    if not modules:
        raise InputError(f"{tree.root.name}: no module's path fits {key!r}. Try '*{key}'.")
    return modules
