"""Finds what names do not say: layers spelt out as operators, and blocks that repeat."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from statistics import median_high

from inspector.analysis.hierarchy.idioms import FIRST_OPERATORS, LONGEST_IDIOM, idiom_at_start
from inspector.analysis.hierarchy.order import NodeLinks
from inspector.analysis.hierarchy.tandem import Stretch, tandem_repeats
from inspector.analysis.modules import Module, Repeat
from inspector.analysis.operands import CONVERSIONS
from inspector.analysis.plumbing import Plumbing
from inspector.graph.node import Node
from inspector.graph.value_type import declared_type

_NODES_WORTH_GROUPING = 16
_NODES_WORTH_FOLDING = 6
_COPIES_WITHOUT_WEIGHTS = 4
_PHASES_TRIED = 64


@dataclass(frozen=True, eq=False)
class _Piece:
    """A node or a child module. Pieces that look alike have the same token."""

    item: Node | Module
    nodes: list[Node]  # without plumbing
    token: int


class BlockFinder:
    """Regroups the modules of one graph, given the place of each node in flow order."""

    def __init__(self, flow: NodeLinks, plumbing: Plumbing, place: Callable[[Node], int]) -> None:
        self._flow, self._plumbing, self._place = flow, plumbing, place
        self._tokens = {
            id(node): self._token(node) for node in flow.order if id(node) in flow.feeders
        }

    def regroup(self, module: Module) -> None:
        pieces = [self._module_piece(child) for child in module.children]
        pieces = [piece for piece in pieces if piece.nodes]
        own = [node for node in module.nodes if id(node) in self._tokens]
        pieces += [_Piece(node, [node], self._tokens[id(node)]) for node in own]
        pieces.sort(key=lambda piece: median_high(map(self._place, piece.nodes)))
        taken = {id(piece.item) for piece in pieces}
        module.nodes = [node for node in module.nodes if id(node) not in taken]
        module.children = [child for child in module.children if id(child) not in taken]
        if len(own) >= _NODES_WORTH_GROUPING:
            pieces = self._group_idioms(pieces)
        _fill(module, self._fold_repeats(pieces))

    def _token(self, node: Node) -> int:
        attributes = sorted(
            (name, str(value))
            for name, value in node.attrs.items()
            if isinstance(value, int | float | str)
            or (isinstance(value, list) and all(isinstance(item, int) for item in value))
        )
        shapes = [declared_type(weight).shape for weight in self._plumbing.weights(node)]
        bodies = [inner.op for body in node.subgraphs.values() for inner in body.walk()]
        return hash((node.domain, node.op, *attributes, *shapes, *bodies))

    def _module_piece(self, module: Module) -> _Piece:
        nodes = [node for node in module.all_nodes() if id(node) in self._tokens]
        # Quantisers name a conversion after the node before it, so the last layer lacks one.
        telling = [
            self._tokens[id(node)]
            for node in nodes
            if node.op not in CONVERSIONS and id(node) not in self._flow.shared
        ]
        return _Piece(module, nodes, hash((module.stem, *sorted(telling))))

    def _inferred(self, name: str, pieces: Sequence[_Piece], is_idiom: bool = False) -> _Piece:
        module = Module(name, inferred=True, is_idiom=is_idiom)
        _fill(module, pieces)
        nodes = [node for piece in pieces for node in piece.nodes]
        return _Piece(module, nodes, hash((name, *(piece.token for piece in pieces))))

    def _group_idioms(self, pieces: list[_Piece]) -> list[_Piece]:
        grouped, index = [], 0
        while index < len(pieces):
            piece, length = pieces[index], 1
            if isinstance(piece.item, Node) and piece.item.op in FIRST_OPERATORS:
                ahead = pieces[index : index + LONGEST_IDIOM]
                nodes = [p.nodes[0] for p in takewhile(lambda p: isinstance(p.item, Node), ahead)]
                if idiom := idiom_at_start(nodes, self._flow, self._plumbing):
                    name, length = idiom
                    piece = self._inferred(name, ahead[:length], is_idiom=True)
            grouped.append(piece)
            index += length
        return grouped

    def _fold_repeats(self, pieces: list[_Piece]) -> list[_Piece]:
        """Take the repeats that hide the most nodes first, and the rest where they still fit."""

        def hidden_nodes(stretch: Stretch) -> int:
            first = pieces[stretch.start : stretch.start + stretch.period]
            return (stretch.copies - 1) * sum(len(piece.nodes) for piece in first)

        folded: list[_Piece | None] = list(pieces)
        free = [True] * len(pieces)
        stretches = tandem_repeats([piece.token for piece in pieces])
        for stretch in sorted(stretches, key=hidden_nodes, reverse=True):
            stretch = self._best_phase(pieces, _free_part(stretch, free))
            start, stop, period = stretch.start, stretch.stop, stretch.period
            copies = [pieces[at : at + period] for at in range(start, stop, period)]
            if self._is_worth_folding(copies):
                members = [self._member(copy) for copy in copies]
                repeat = Repeat([p.item for p in members if isinstance(p.item, Module)])
                for member in repeat.members:
                    member.repeat = repeat
                folded[start:stop] = members + [None] * (stop - start - len(members))
                free[start:stop] = [False] * (stop - start)
        return [piece for piece in folded if piece is not None]

    def _member(self, copy: list[_Piece]) -> _Piece:
        if len(copy) == 1:
            return copy[0]
        stems = {module.stem for module in _named_modules(copy)}
        name = f"{stems.pop()}_block".lstrip("_") if len(stems) == 1 else "block"
        return self._inferred(name, self._fold_repeats(copy))

    def _best_phase(self, pieces: list[_Piece], stretch: Stretch) -> Stretch:
        """Whole copies, cut where the fewest values cross; of equal cuts, the last."""
        period, length = stretch.period, stretch.copies * stretch.period
        if stretch.copies < 2:
            return Stretch(stretch.start, stretch.start, period)

        def crossing(start: int) -> int:
            cut = start + period
            return len(self._links(pieces[start:cut], pieces[cut : cut + period]))

        starts = range(stretch.stop - length, stretch.start - 1, -1)
        start = min(starts[:_PHASES_TRIED], key=crossing)
        return Stretch(start, start + length, period)

    def _links(self, before: list[_Piece], after: list[_Piece]) -> set[int]:
        """The nodes of `before` that feed `after`."""
        made = {id(node) for piece in before for node in piece.nodes}
        nodes = (node for piece in after for node in piece.nodes)
        return made & {id(feeder) for node in nodes for feeder in self._flow.feeders[id(node)]}

    def _is_worth_folding(self, copies: list[list[_Piece]]) -> bool:
        if len(copies) < 2:
            return False
        first = copies[0]
        if len(first) == 1 and isinstance(first[0].item, Node):
            return False
        if _named_modules(first) and (len(first) == 1 or len(copies) == 2):
            # A block of two copies would hide more names than it saves boxes.
            return len(first) == 1
        nodes = [node for piece in first for node in piece.nodes]
        return (
            len(nodes) * len(copies) >= _NODES_WORTH_FOLDING
            and (len(copies) >= _COPIES_WITHOUT_WEIGHTS or any(map(self._plumbing.weights, nodes)))
            # Query, key and value look alike too, but none feeds the next.
            and all(self._links(before, after) for before, after in pairwise(copies))
        )


def _fill(module: Module, pieces: Sequence[_Piece]) -> None:
    for piece in pieces:
        if isinstance(piece.item, Node):
            module.nodes.append(piece.item)
        else:
            module.children.append(piece.item)
            piece.item.parent = module


def _named_modules(pieces: list[_Piece]) -> list[Module]:
    return [p.item for p in pieces if isinstance(p.item, Module) and not p.item.inferred]


def _free_part(stretch: Stretch, free: list[bool]) -> Stretch:
    """Its first part that no other repeat has taken."""
    start = next((at for at in range(stretch.start, stretch.stop) if free[at]), stretch.stop)
    stop = next((at for at in range(start, stretch.stop) if not free[at]), stretch.stop)
    return Stretch(start, stop, stretch.period)
