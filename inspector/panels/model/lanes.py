"""A node among its neighbours, drawn in lanes as `git log --graph` draws commits."""

from collections.abc import Callable, Iterator, Sequence

from inspector.graph.node import Node
from inspector.panels.parts import Action, Column, Panel, Span, Table

_NODE, _SELECTED = "●", "◉"
_COLUMNS = (Column(), Column(shrinks=True))


def lanes_panel(
    nodes: Sequence[Node],
    feeders: Callable[[Node], Sequence[Node]],
    selected: Node | None,
    named: bool = True,
) -> Panel:
    """`nodes` run from first to last. Edges to any other node are left out."""
    position = {id(node): index for index, node in enumerate(nodes)}
    sources = [
        {position[id(feeder)] for feeder in feeders(node) if id(feeder) in position}
        for node in nodes
    ]
    rows = []
    for node, lanes in zip(nodes, lane_lines(sources), strict=True):
        link = Action("select", node.id)
        before, _, after = lanes.partition(_NODE)
        mark = Span(_SELECTED, "warning") if node is selected else Span(_NODE, "plain", link)
        op = Span(node.op, "warning" if node is selected else "op", link)
        name = Span(node.label, "strong" if node is selected else "muted", link)
        drawn = Span(before, "muted"), mark, Span(after + " ", "muted"), op
        rows.append((drawn, name) if named else (drawn,))
    return Panel("Neighbours", (Table(_COLUMNS[: 1 + named], tuple(rows)),))


def lane_lines(sources: Sequence[set[int]]) -> list[str]:
    """A line for each node, given the positions of the nodes that feed it."""
    readers: list[set[int]] = [set() for _ in sources]
    for reader, feeders in enumerate(sources):
        for feeder in feeders:
            # An edge that points back, in a graph with a cycle, has no lane.
            if feeder < reader:
                readers[feeder].add(reader)
    lines = list(_lines(readers))
    width = max(map(len, lines), default=0)
    return [line.ljust(width) for line in lines]


def _lines(readers: list[set[int]]) -> Iterator[str]:
    # A lane holds the nodes that its value has yet to reach.
    lanes: list[set[int]] = []
    above = None
    for node, own in enumerate(readers):
        arriving = [lane for lane, waiting in enumerate(lanes) if node in waiting]
        for lane in arriving:
            lanes[lane].discard(node)
        ending = [lane for lane in arriving if not lanes[lane]]
        # Right under a node that it does not read, a node would look joined to it.
        free = [lane for lane, waiting in enumerate(lanes) if not waiting and lane != above]
        column = [*ending, *free, len(lanes)][0]
        if column == len(lanes):
            lanes.append(set())
        yield _line(lanes, arriving, column)
        lanes[column], above = own, column


def _line(lanes: list[set[int]], arriving: list[int], column: int) -> str:
    left, right = min([column, *arriving]), max([column, *arriving])
    cells = []
    for lane, waiting in enumerate(lanes):
        between = left < lane < right
        if lane == column:
            cell = _NODE
        elif lane not in arriving:
            # A lane that only passes is drawn over the edge that crosses it.
            cell = "│" if waiting else "─" if between else " "
        elif between:
            cell = "┼" if waiting else "┴"
        else:
            cell = ("├╰" if lane < column else "┤╯")[not waiting]
        cells.append(cell + ("─" if left <= lane < right else " "))
    return "".join(cells).rstrip()
