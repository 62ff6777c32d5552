"""A node among its neighbours, drawn in lanes as `git log --graph` draws commits."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from inspector.analysis.hierarchy import ModuleTree
from inspector.analysis.selection import node_readers
from inspector.base.names import Shortener, elide
from inspector.base.walks import reachable
from inspector.graph.node import Node, node_reads
from inspector.graph.tensor import Constant, Tensor
from inspector.panels.parts import Action, Line, Panel, Span
from inspector.panels.rows import unspelt_module

_NODE, _SELECTED = "●", "◉"
_NARROWEST_NAME = 10
_NARROWEST_OP = 8


class _Neighbour(NamedTuple):
    node: Node
    # Its name, or where that says nothing, its module's.
    name: str
    # The positions of the listed nodes that feed it.
    sources: set[int]
    # Its other edges: from and to nodes that are not listed, and the model's inputs and outputs.
    more_in: int
    more_out: int


def lanes_panel(
    tree: ModuleTree, item: Node | Tensor | None, count: int, width: int, plumbing: bool
) -> Panel:
    """The item among its nearest `count` nodes, from first to last."""
    neighbours = [] if item is None else _nearest(tree, item, count, plumbing)
    selected = item.producer if isinstance(item, Tensor) else item
    lanes = lane_lines([neighbour.sources for neighbour in neighbours])
    marks = [_more("↑", each.more_in) + _more("↓", each.more_out) for each in neighbours]
    room = width - max(map(len, lanes), default=0) - 2
    longest = max((len(n.node.op + m) for n, m in zip(neighbours, marks, strict=True)), default=0)
    op_width = min(longest, max(_NARROWEST_OP, room - _NARROWEST_NAME))
    among = Shortener(neighbour.name for neighbour in neighbours)
    lines = []
    for (node, name, *_), drawn, more in zip(neighbours, lanes, marks, strict=True):
        link, is_selected = Action("select", node.id), node is selected
        before, _, after = drawn.partition(_NODE)
        op = node.op
        if len(op + more) > op_width:
            op = op[: max(1, op_width - len(more) - 1)] + "…"
        short = elide(name, max(1, room - op_width), among)
        words = (
            Span(before, "muted"),
            Span(_SELECTED, "warning") if is_selected else Span(_NODE, "plain", link),
            Span(after + " ", "muted"),
            Span(op, "warning" if is_selected else "op", link),
            Span(more.ljust(op_width - len(op)) + " ", "number"),
            Span(short, "strong" if is_selected else "muted", link),
        )
        lines.append(Line(words))
    legend = Span("  ↑↓ not shown" if any(marks) else "", "muted")
    return Panel(("Neighbours", legend), tuple(lines))


def _nearest(tree: ModuleTree, item: Node | Tensor, count: int, plumbing: bool) -> list[_Neighbour]:
    """Up to `count`, taken from above and below in turn, in the order of the data."""
    centre = item if isinstance(item, Node) else item.producer or next(iter(item.consumers), None)
    if centre is None:
        return []
    shows_all = plumbing or centre in tree.constants

    def wanted(nodes: list[Node]) -> list[Node]:
        return [node for node in nodes if shows_all or node not in tree.constants]

    def walk(onward: Callable[[Node], list[Node]]) -> Iterator[Node]:
        return islice(reachable([centre], lambda node: wanted(onward(node))), 1, None)

    in_turn = filter(None, chain.from_iterable(zip_longest(walk(_feeders), walk(node_readers))))
    found = {id(node): node for node in (centre, *islice(in_turn, max(count - 1, 0)))}
    nodes = sorted(found.values(), key=tree.place)
    position = {id(node): at for at, node in enumerate(nodes)}
    neighbours = []
    for at, node in enumerate(nodes):
        above, below = (
            {id(n) for n in wanted(onward(node))} for onward in (_feeders, node_readers)
        )
        # An edge that points back, in a graph with a cycle, has no lane.
        sources = {position[key] for key in above if position.get(key, at) < at}
        more_in = len(above) - len(sources) + _inputs_read(node)
        more_out = sum(position.get(key, at) <= at for key in below) + _outputs_made(node)
        name = unspelt_module(tree, node) or node.label.removesuffix(f"/{node.op}")
        neighbours.append(_Neighbour(node, name, sources, more_in, more_out))
    return neighbours


def _feeders(node: Node) -> list[Node]:
    return [tensor.producer for tensor in node_reads(node) if tensor.producer is not None]


def _inputs_read(node: Node) -> int:
    given = (t for t in node_reads(node) if t.producer is None and not isinstance(t, Constant))
    return len({tensor.name for tensor in given})


def _outputs_made(node: Node) -> int:
    return 0 if node.graph is None else sum(t.producer is node for t in node.graph.outputs)


def _more(arrow: str, count: int) -> str:
    return f" {arrow}{count}" if count else ""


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
