"""Puts the blocks of each row in order, and gives them their columns.

Blocks that should stand exactly below one another form a strand, which moves as one.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import combinations, pairwise
from statistics import fmean

from inspector.render.diagram.blocks import Edge, Tile

GAP = 1
# The work that one improvement may take. This keeps the time in proportion to the figure.
_EFFORT = 20_000
_PASSES = 2
# What is kept straight: each later choice needs less room.
_STIFFNESS: tuple[Callable[[Tile], bool], ...] = (
    lambda block: True,
    lambda block: block.inner is None,
    lambda block: block.is_lane,
    lambda block: False,
)


@dataclass(eq=False)
class _Strand:
    first_row: int
    # With each block, where its left side is from the strand's.
    offsets: dict[Tile, int] = field(default_factory=dict)
    # Only the order of these matters.
    rank: float = 0
    least: int = 0


def arrange(rows: Sequence[list[Tile]], channels: Sequence[list[Edge]], width: int) -> int:
    """Sets each block's `x`, and gives the width used. Channel n lies below row n."""
    strands = _strands(rows, channels, _STIFFNESS[0])
    _untangle(strands, rows, channels)
    ranks = {block: strand.rank for block, strand in strands.items()}
    for is_stiff in _STIFFNESS:
        packer = _Packer(_strands(rows, channels, is_stiff), rows, ranks)
        if packer.pack() <= width:
            break
    return packer.straighten([edge for edges in channels for edge in edges], width)


def _strands(
    rows: Sequence[list[Tile]], channels: Sequence[list[Edge]], is_stiff: Callable[[Tile], bool]
) -> dict[Tile, _Strand]:
    strands: dict[Tile, _Strand] = {}
    for number, row in enumerate(rows):
        edges = channels[number - 1] if number else []
        fan_out = Counter(edge.upper for edge in edges)
        continued = set()
        for upper, lower, value in edges:
            is_next = lower.is_lane or fan_out[upper] == len(lower.entries) == 1
            if is_next and upper not in continued and is_stiff(upper) and is_stiff(lower):
                continued.add(upper)
                offsets = (strand := strands[upper]).offsets
                offsets[lower] = offsets[upper] + upper.exits[value] - lower.entries[value]
                strands[lower] = strand
        for block in row:
            strands.setdefault(block, _Strand(number, {block: 0}))
    return strands


def _untangle(
    strands: dict[Tile, _Strand], rows: Sequence[list[Tile]], channels: Sequence[list[Edge]]
) -> None:
    """Each strand starts just right of what feeds it, then moves to where the fewest cross."""
    feeders = defaultdict(list)
    for edges in channels:
        for edge in edges:
            feeders[edge.lower].append(strands[edge.upper])
    order = list(dict.fromkeys(strands.values()))
    for number, strand in enumerate(order):
        above = [feeder.rank for feeder in feeders[next(iter(strand.offsets))]]
        strand.rank = fmean(above) + (number + 1) / len(order) ** 2 if above else number

    def crossings(near: Sequence[list[Edge]]) -> int:
        total = 0
        for edges in near:
            ends = [
                ((strands[a].rank, a.exits[value]), (strands[b].rank, b.entries[value]))
                for a, b, value in edges
            ]
            total += sum(
                (a < c and b > d) or (a > c and b < d) for (a, b), (c, d) in combinations(ends, 2)
            )
        return total

    for strand in order * _PASSES:
        start, stop = strand.first_row, strand.first_row + len(strand.offsets)
        near = channels[max(0, start - 1) : stop]
        others = sorted({strands[b].rank for row in rows[start:stop] for b in row} - {strand.rank})
        effort = len(others) * sum(len(edges) ** 2 for edges in near)
        if not 0 < effort <= _EFFORT or not (fewest := crossings(near)):
            continue
        best = strand.rank
        for strand.rank in (others[0] - 1, *map(fmean, pairwise(others)), others[-1] + 1):
            if (found := crossings(near)) < fewest:
                best, fewest = strand.rank, found
        strand.rank = best
    for number, strand in enumerate(sorted(order, key=lambda strand: strand.rank)):
        strand.rank = number


class _Packer:
    def __init__(
        self, strands: dict[Tile, _Strand], rows: Sequence[list[Tile]], ranks: dict[Tile, float]
    ) -> None:
        self._strands = strands
        self._order = list(
            dict.fromkeys(strands[b] for b in sorted(strands, key=ranks.__getitem__))
        )
        self._left_of = {
            right: left
            for row in rows
            for left, right in pairwise(sorted(row, key=ranks.__getitem__))
        }

    def pack(self) -> int:
        """Everything as far left as it may go. Gives the width."""
        for strand in self._order:
            x = strand.least
            for block, offset in strand.offsets.items():
                left = self._left_of.get(block)
                x = max(x, (0 if left is None else left.x + left.width + GAP) - offset)
            for block, offset in strand.offsets.items():
                block.x = x + offset
        return max((block.x + block.width for block in self._strands), default=0)

    def straighten(self, edges: list[Edge], width: int) -> int:
        """Moves a strand right wherever that saves a bend and there is room."""
        width, bends = max(width, self.pack()), sum(map(bool, map(_miss, edges)))
        tries = _EFFORT // max(1, len(self._strands))
        for edge in sorted(edges, key=lambda edge: abs(_miss(edge))) * _PASSES:
            if not tries or not (miss := _miss(edge)):
                continue
            tries -= 1
            block = edge.lower if miss > 0 else edge.upper
            strand = self._strands[block]
            before, strand.least = strand.least, block.x - strand.offsets[block] + abs(miss)
            if self.pack() <= width and (left := sum(map(bool, map(_miss, edges)))) < bends:
                bends = left
            else:
                strand.least = before
                self.pack()
        return self.pack()


def _miss(edge: Edge) -> int:
    """How far right of the lower block's entry the edge comes down."""
    upper, lower, value = edge
    x = upper.x + upper.exits[value] - lower.x
    return 0 if lower.box is not None and 1 < x < lower.width - 1 else x - lower.entries[value]
