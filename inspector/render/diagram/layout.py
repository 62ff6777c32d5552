"""Sets a figure out in rows. A frame is laid out first, and is then one block among the rest.

Graphviz cannot keep to a width, and the libraries that draw graphs as text have no frames.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from rich.cells import cell_len

from inspector.base.progress import Progress
from inspector.base.text import visible
from inspector.panels.drawing.columns import tagged
from inspector.panels.drawing.figure import Arrow, Box, Figure
from inspector.render.diagram.blocks import NARROWEST_BOX, PIN, Edge, Level, Tile, fit
from inspector.render.diagram.channel import route
from inspector.render.diagram.strands import GAP, arrange

# A frame's side and the space inside it.
MARGIN = 2
SIDES_APART = 3
_LANE = 1 + GAP
_CELLS_PER_LANE = 6
# Each frame takes two lines, so more would leave a small screen no room for the boxes.
_INNER_FRAMES = 2


def inner_frames(figure: Figure) -> Figure:
    """Without the frames that have many inside them. One that stands for a repeat stays."""
    outer = {frame for box in figure.boxes for frame in box.frames[:-_INNER_FRAMES]}
    outer -= {frame.id for frame in figure.frames if frame.repeat_key}
    boxes = (replace(b, frames=tuple(f for f in b.frames if f not in outer)) for b in figure.boxes)
    return replace(figure, boxes=tuple(boxes))


def lay_out(figure: Figure, width: int, compact: bool, progress: Progress) -> Level:
    """Where the width is short, long edges give way to numbers, and then deep frames go."""
    lanes, depth = width // _CELLS_PER_LANE, max(0, width - NARROWEST_BOX) // (4 * MARGIN)
    while True:
        boxes = tuple(replace(box, frames=box.frames[:depth]) for box in figure.boxes)
        shallow = replace(figure, boxes=boxes)
        drawn = tagged(shallow, _undrawable(shallow, lanes))
        level = _Layout(drawn, compact, progress).level(drawn.boxes, 0, width)
        if level.width <= width or not (lanes or depth):
            return level
        lanes, depth = lanes // 2, depth if lanes > 2 else depth // 2


def _undrawable(figure: Figure, lanes: int) -> list[Arrow]:
    """The links that would run upwards, and the longest of those that need too many lanes."""
    read = {link.target for link in figure.links}
    index = {box.id: at for at, box in enumerate(figure.boxes)}
    starts: dict[str, int] = {}
    places = {
        box.id: (
            *(starts.setdefault(frame, at) for frame in box.frames),
            at if box.id in read else -1,
        )
        for at, box in enumerate(figure.boxes)
    }
    rows = {box.id: box.row for box in figure.boxes}
    upward = {
        link
        for link in figure.links
        if places[link.source] >= places[link.target]
        or (rows[link.target] and rows[link.source] >= rows[link.target])
    }
    load: Counter[int] = Counter()
    reached = dict(index)
    left_out = [link for link in figure.links if link in upward]
    for link in sorted(figure.links, key=lambda link: index[link.target] - index[link.source]):
        passed = range(reached[link.source] + 1, index[link.target])
        if link in upward:
            continue
        if any(load[at] >= lanes for at in passed):
            left_out.append(link)
        elif passed:
            load.update(passed)
            reached[link.source] = passed[-1]
    return left_out


class _Layout:
    def __init__(self, figure: Figure, compact: bool, progress: Progress) -> None:
        self._compact, self._progress = compact, progress
        self._frames = {frame.id: frame for frame in figure.frames}
        self._index = {box.id: at for at, box in enumerate(figure.boxes)}
        self._is_paired = bool(figure.sides)
        self._sources, self._readers = figure.ends()

    def level(self, boxes: Sequence[Box], depth: int, width: int) -> Level:
        self._progress.check()
        room = (width - SIDES_APART) // 2 if self._is_paired else width
        entering, leaving = self._ends(boxes)
        blocks = list(self._blocks(boxes, depth, room))
        rows = _rows(blocks, entering, leaving, room, self._is_paired)
        channels = [_edges(upper, lower) for upper, lower in pairwise(rows)]
        used = 0
        for side in range(1 + self._is_paired):
            own = [[block for block in row if block.side == side] for row in rows]
            for row in own:
                self._fit_boxes(row, room)
            edges = [[edge for edge in each if edge.upper.side == side] for each in channels]
            start = max(used, room) + SIDES_APART if side else 0
            used = start + arrange(own, edges, room)
            for block in (block for row in own for block in row):
                block.x += start
        wires, y = [], 0
        for row, edges_below in zip(rows, [*channels, []], strict=True):
            for block in row:
                block.y = y
            routed, y = route(edges_below, y + max((block.height for block in row), default=0))
            wires += routed
        entries, exits = ({v: lane.x for lane in rows[at] for v in lane.exits} for at in (0, -1))
        used = max([used, *(wire.end[0] + 1 for wire in wires)])
        return Level(blocks, wires, entries, exits, used, y)

    def _ends(self, boxes: Sequence[Box]) -> tuple[list[str], list[str]]:
        """The values that these boxes take from the rest, and those that they give."""
        inside = {box.id for box in boxes}
        taken = (value for box in boxes for value in self._sources[box.id] if value not in inside)
        given = [box.id for box in boxes if not inside.issuperset(self._readers[box.id])]
        return sorted(set(taken), key=self._index.__getitem__), given

    def _blocks(self, boxes: Sequence[Box], depth: int, width: int) -> Iterator[Tile]:
        groups: dict[str, list[Box]] = {}
        for box in boxes:
            groups.setdefault((*box.frames, box.id)[depth], []).append(box)
        ends = [self._ends(group) for group in groups.values()]
        passing = _passing(ends, self._ends(boxes)[1])
        for (key, group), (taken, given), lanes in zip(groups.items(), ends, passing, strict=True):
            if key in self._frames:
                yield self._frame(key, group, depth, width - lanes * _LANE)
            else:
                entries, exits = dict.fromkeys(taken, PIN), dict.fromkeys(given, PIN)
                block = Tile(entries, exits, box=group[0], side=group[0].column)
                fit(block, NARROWEST_BOX, self._compact)
                yield block

    def _frame(self, frame_id: str, boxes: list[Box], depth: int, width: int) -> Tile:
        frame, inner = self._frames[frame_id], self.level(boxes, depth + 1, width - 2 * MARGIN)
        entries, exits = (
            {value: x + MARGIN for value, x in pins.items()}
            for pins in (inner.entries, inner.exits)
        )
        gaps = [after - before for before, after in pairwise([0, *sorted(entries.values())])]
        needed = cell_len(visible(frame.title)) + 4
        titled = 0 if max(gaps, default=0) >= needed else sum(gaps) + needed + 1
        outer = max(inner.width + 2 * MARGIN, min(titled, width))
        return Tile(entries, exits, outer, inner.height + 2, frame=frame, inner=inner)

    def _fit_boxes(self, row: list[Tile], width: int) -> None:
        """Each has its narrowest form, and they share the room that is left."""
        boxes = [block for block in row if block.box is not None]
        spare = width - sum(block.width + GAP for block in row) + GAP
        for done, block in enumerate(sorted(boxes, key=lambda block: block.width)):
            before = block.width
            fit(block, before + max(0, spare) // (len(boxes) - done), self._compact)
            spare -= block.width - before


def _passing(ends: list[tuple[list[str], list[str]]], leaving: list[str]) -> list[int]:
    """For each block, the values that are made before it and read after it."""
    made = {value: at for at, (_, given) in enumerate(ends) for value in given}
    read = {value: at for at, (taken, _) in enumerate(ends) for value in taken}
    changes = [0] * (len(ends) + 1)
    for value, last in (read | dict.fromkeys(leaving, len(ends))).items():
        if (first := made.get(value, -1) + 1) < last:
            changes[first] += 1
            changes[last] -= 1
    return list(accumulate(changes))[:-1]


def _rows(
    blocks: list[Tile], entering: list[str], leaving: list[str], width: int, is_given: bool
) -> list[list[Tile]]:
    """With lanes for the long edges. The first and last rows hold only the level's own ends."""
    numbers = (
        {b: b.box.row for b in blocks if b.box} if is_given else _ranks(blocks, leaving, width)
    )
    last = max(numbers.values(), default=0) + 1
    rows: list[list[Tile]] = [[] for _ in range(last + 1)]
    reads = dict.fromkeys(leaving, last + 1)
    for block in blocks:
        rows[numbers[block]].append(block)
        for value in block.entries:
            reads[value] = max(reads.get(value, 0), numbers[block])
    makers = [(value, numbers[block] + 1, block.side) for block in blocks for value in block.exits]
    for value, first, side in (*((value, 0, 0) for value in entering), *makers):
        for row in rows[first : reads[value]]:
            row.append(Tile({value: 0}, {value: 0}, side=side))
    return rows


def _ranks(blocks: list[Tile], leaving: list[str], width: int) -> dict[Tile, int]:
    """Each block goes in the first row with room. An input waits until it is about to be read."""
    makers = {value: block for block in blocks for value in block.exits}
    passing = _passing([(list(b.entries), list(b.exits)) for b in blocks], leaving)
    lanes = dict(zip(blocks, passing, strict=True))
    ranks: dict[Tile, int] = {}
    filled: Counter[int] = Counter()

    def put(block: Tile, row: int) -> None:
        while filled[row] and filled[row] + block.width + lanes[block] * _LANE > width:
            row += 1
        ranks[block] = row
        filled[row] += block.width + GAP

    def below(feeders: Iterable[Tile]) -> int:
        return max((ranks.get(feeder, 0) for feeder in feeders), default=0) + 1

    for block in blocks:
        if block.entries or not block.exits:
            feeders = [makers[value] for value in block.entries if value in makers]
            row = max(1, below(feeders) - 1)
            for feeder in feeders:
                if feeder not in ranks:
                    put(feeder, row)
            put(block, below(feeders))
    for block in blocks:
        if block not in ranks:
            put(block, 1)
    return ranks


def _edges(upper: list[Tile], lower: list[Tile]) -> list[Edge]:
    makers = {value: block for block in upper for value in block.exits}
    return [Edge(makers[value], block, value) for block in lower for value in block.entries]
