"""Two graphs as one: each slot holds a node of either model, or one of each."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias, cast

from inspector.analysis.hierarchy import ModuleTree
from inspector.base.progress import Progress
from inspector.base.text import plural
from inspector.base.walks import post_order, reachable
from inspector.diff.interface.interface import Interface
from inspector.diff.investigation import Investigation
from inspector.diff.results import Change, Comparison
from inspector.diff.static.changes import paired_nodes
from inspector.diff.wording.changes import change_of
from inspector.graph.graph import Function, Graph
from inspector.graph.model import Model
from inspector.graph.names import tensor_address
from inspector.graph.node import Node, node_reads
from inspector.graph.tensor import Constant, Tensor

Mark: TypeAlias = Literal["equal", "changed", "fused", "replaced", "removed", "added"]
Item: TypeAlias = Node | Tensor


@dataclass(eq=False)
class Slot:
    """A tensor here is an input or an output of its model."""

    items: list[Item | None]
    mark: Mark = "equal"
    details: list[str] = field(default_factory=list)
    # Only the way in which a weight is stored differs.
    is_routine: bool = False
    # Where several nodes stand for others together: the last of them on each side.
    stand_ins: tuple[Item | None, Item | None] = (None, None)
    # On each side, the slots that it reads, and those that read it.
    feeders: tuple[list[Slot], list[Slot]] = field(default_factory=lambda: ([], []))
    readers: tuple[list[Slot], list[Slot]] = field(default_factory=lambda: ([], []))

    @property
    def neighbours(self) -> list[Slot]:
        return [slot for slots in (*self.feeders, *self.readers) for slot in slots]


class Alignment:
    """The slots of two main graphs, and of the branches with culprits, in the order of the data."""

    def __init__(
        self,
        comparison: Comparison,
        models: tuple[Model, Model],
        trees: tuple[ModuleTree, ModuleTree],
        plumbing: bool,
        progress: Progress,
    ) -> None:
        self._models, self._trees = models, trees
        # By the id of a node or an input, and by side and name for an output.
        self._slots: dict[object, Slot] = {}
        self._branches = _branches_at_fault(comparison, models)
        self._nodes = [
            [*model.graph.nodes, *(node for both in self._branches for node in both[side].nodes)]
            for side, model in enumerate(models)
        ]
        interface = cast(Investigation, comparison._investigation).interface
        self._pair_nodes(comparison, interface, progress)
        self._pair_ports(comparison, interface)
        for side, nodes in enumerate(self._nodes):
            for node in nodes:
                self._slots.setdefault(id(node), _lone(side, node))
        self.has_unread_weights = any(change.kind == "unread" for change in comparison.changes)
        self.opset_changes = [change for change in comparison.changes if change.kind == "opset"]
        every = dict.fromkeys(self._in_flow_order())
        drawn = [slot for slot in every if plumbing or slot.details or not self._is_plumbing(slot)]
        # Constant nodes count as weights, and so have no partners to lack.
        self.hidden = sum(
            slot.mark != "equal" and not _is_constant(slot) for slot in every.keys() - set(drawn)
        )
        drawn = [slot for slot in drawn if not _is_constant(slot)]
        self._join(drawn)
        drawn = self._mark_replacements(drawn)
        self.slots = post_order(drawn, lambda slot: [*slot.feeders[0], *slot.feeders[1]])

    def slot_of(self, item: Item) -> Slot | None:
        """For a node that is not drawn, its owner's. For a tensor, its maker's or reader's."""
        if id(item) in self._slots:
            return self._slots[id(item)]
        if isinstance(item, Tensor):
            node = item.producer or next(iter(item.consumers), None)
            return None if node is None else self.slot_of(node)
        graph = item.graph
        owner = None if graph is None else graph.parent
        for model, tree in zip(self._models, self._trees, strict=True):
            if isinstance(graph, Function) and any(graph is own for own in model.functions):
                owner = tree.first_call(graph)
        return None if owner is None else self.slot_of(owner)

    def _pair_nodes(self, comparison: Comparison, interface: Interface, progress: Progress) -> None:
        """By structure and weights, and then the rest by the values that a run paired."""
        for nodes in paired_nodes(*self._models, interface, progress, self._branches):
            own, inside = (list(map(change_of, found)) for found in (nodes.own, nodes.inside))
            slot = _paired(nodes.reference, nodes.candidate, own, inside)
            self._slots[id(nodes.reference)] = self._slots[id(nodes.candidate)] = slot
        makers = [
            {tensor_address(tensor): node for node in nodes for tensor in node.outputs}
            for nodes in self._nodes
        ]
        for pair in comparison.pairs:
            one, other = makers[0].get(pair.reference), makers[1].get(pair.candidate)
            if one and other and id(one) not in self._slots and id(other) not in self._slots:
                slot = Slot([one, other], "replaced", ["paired by its values"])
                self._slots[id(one)] = self._slots[id(other)] = slot

    def _pair_ports(self, comparison: Comparison, interface: Interface) -> None:
        for kind, ends in (("input", interface.inputs), ("output", interface.outputs)):
            sides = [{t.name: t for t in getattr(m.graph, f"{kind}s")} for m in self._models]
            for end in ends:
                if end.reference in sides[0] and end.candidate in sides[1]:
                    tensors = sides[0][end.reference], sides[1][end.candidate]
                    names = end.reference, end.candidate
                    found = (c for c in comparison.changes if (c.reference, c.candidate) == names)
                    slot = _paired(*tensors, [c for c in found if c.kind in (kind, "wiring")])
                    self._slots |= {_key(kind, t, side): slot for side, t in enumerate(tensors)}
            for side, tensors_by_name in enumerate(sides):
                for tensor in tensors_by_name.values():
                    self._slots.setdefault(_key(kind, tensor, side), _lone(side, tensor))

    def _in_flow_order(self) -> Iterator[Slot]:
        for side, (model, tree) in enumerate(zip(self._models, self._trees, strict=True)):
            yield from (self._slots[id(n)] for n in sorted(self._nodes[side], key=tree.place))
            yield from (self._slots[_key("output", t, side)] for t in model.graph.outputs)
            yield from (self._slots[id(tensor)] for tensor in model.graph.inputs)

    def _is_plumbing(self, slot: Slot) -> bool:
        pairs = zip(slot.items, self._trees, strict=True)
        return all(
            isinstance(i, Node) and i in tree.constants for i, tree in pairs if i is not None
        )

    def _join(self, slots: list[Slot]) -> None:
        drawn = set(slots)
        for slot in slots:
            for edges in (*slot.feeders, *slot.readers):
                edges.clear()
        for slot in slots:
            for side, item in enumerate(slot.items):
                reads = self._reads(item, side) if isinstance(item, Node) else [item]
                makers = (t.producer or t for t in reads if t is not None)
                for feeder in dict.fromkeys(self._slots.get(id(maker)) for maker in makers):
                    if feeder is not None and feeder is not slot and feeder in drawn:
                        slot.feeders[side].append(feeder)
                        feeder.readers[side].append(slot)

    def _reads(self, node: Node, side: int) -> Iterable[Tensor | None]:
        """An If that is laid open takes the results of its branch."""
        opened = [both[side] for both in self._branches if both[side].parent is node]
        results = [tensor for branch in opened for tensor in branch.outputs]
        return [*node.inputs, *results] if opened else node_reads(node)

    def _mark_replacements(self, slots: list[Slot]) -> list[Slot]:
        """Nodes without partners that lie between the same neighbours stand for each other."""
        added = {end: island for island in _islands(slots, 1) for end in _around(island, 1)[1]}
        gone: set[Slot] = set()
        taken_in: dict[Slot, list[Slot]] = {}
        for island in _islands(slots, 0):
            above, below = _around(island, 0)
            rivals = (added[end] for end in below if end in added and added[end][-1] not in gone)
            rival = next((other for other in rivals if set(above) & {*_around(other, 1)[0]}), None)
            host = next((slot for slot in (*above, *below) if _has_another_op(slot)), None)
            if rival is not None:
                _replaced([*island, *rival], len(island), len(rival))
                last = rival[-1].items[1]
                island[-1].items[1], self._slots[id(last)] = last, island[-1]
                gone.add(rival[-1])
            elif host is not None:
                taken_in.setdefault(host, []).extend(island)
        for host, guests in taken_in.items():
            _replaced([*guests, host], len(guests) + 1, 1)
        kept = [slot for slot in slots if slot not in gone]
        self._join(kept)
        return kept


def _branches_at_fault(
    comparison: Comparison, models: tuple[Model, Model]
) -> list[tuple[Graph, Graph]]:
    """Those of the main graphs' Ifs, such as the two of a merged decoder."""
    found: dict[int, tuple[Graph, Graph]] = {}
    for culprit in comparison.culprits:
        for labels in zip(culprit.reference_nodes, culprit.candidate_nodes, strict=False):
            first, second = (m.node(label).graph for m, label in zip(models, labels, strict=True))
            if first and second and _is_branch(first, models[0]) and _is_branch(second, models[1]):
                found.setdefault(id(first), (first, second))
    return list(found.values())


def _is_branch(graph: Graph, model: Model) -> bool:
    owner = graph.parent
    return owner is not None and owner.op == "If" and owner.graph is model.graph


def _key(kind: str, tensor: Tensor, side: int) -> object:
    """An output may be an input as well, or be what a node makes."""
    return id(tensor) if kind == "input" else (side, tensor.name)


def _lone(side: int, item: Item) -> Slot:
    return Slot([None, item], "added") if side else Slot([item, None], "removed")


def _paired(
    first: Item | None, second: Item | None, own: Sequence[Change], inside: Sequence[Change] = ()
) -> Slot:
    def told(change: Change) -> str:
        is_weight = change.kind == "weight"
        return f"weight {change.detail} ({change.reference})" if is_weight else change.detail

    changes = *own, *inside
    details = [*map(told, own), *(f"inside: {told(change)}" for change in inside)]
    is_routine = all(change.kind == "storage" for change in changes)
    return Slot([first, second], "changed" if changes else "equal", details, is_routine)


def _is_constant(slot: Slot) -> bool:
    return any(
        isinstance(item, Constant) or (isinstance(item, Node) and item.op == "Constant")
        for item in slot.items
    )


def _has_another_op(slot: Slot) -> bool:
    first, second = slot.items
    return isinstance(first, Node) and isinstance(second, Node) and first.op != second.op


def _islands(slots: list[Slot], side: int) -> list[list[Slot]]:
    """The connected groups of nodes that only this side has."""
    lone = {s: None for s in slots if s.items[1 - side] is None and isinstance(s.items[side], Node)}
    place = {slot: at for at, slot in enumerate(lone)}
    islands = []
    while lone:
        island = list(
            reachable([lone.popitem()[0]], lambda s: (n for n in s.neighbours if n in lone))
        )
        for slot in island[1:]:
            del lone[slot]
        islands.append(sorted(island, key=place.__getitem__))
    return islands


def _around(island: list[Slot], side: int) -> tuple[list[Slot], list[Slot]]:
    inside = set(island)
    return (
        [other for slot in island for other in slot.feeders[side] if other not in inside],
        [other for slot in island for other in slot.readers[side] if other not in inside],
    )


def _replaced(slots: list[Slot], before: int, after: int) -> None:
    reference, candidate = (
        next(slot.items[side] for slot in reversed(slots) if slot.items[side] is not None)
        for side in (0, 1)
    )
    for slot in slots:
        slot.stand_ins = reference, candidate
        slot.mark, slot.is_routine = "fused" if after < before else "replaced", False
        slot.details.insert(0, f"{plural(after, 'node')} in the place of {before:,}")
