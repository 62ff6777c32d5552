"""The edges between two rows of a diagram. Each value that must go sideways gets a track."""

from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass
from itertools import count

from inspector.render.diagram.blocks import Edge, Tile, Wire


@dataclass(eq=False)
class _Net:
    value: str
    x: int
    y: int
    targets: list[int]

    @property
    def span(self) -> tuple[int, int]:
        return min(self.x, *self.targets), max(self.x, *self.targets)


def route(edges: Sequence[Edge], top: int) -> tuple[list[Wire], int]:
    """The wires from the last line of each upper block to the first of the next row, and the
    number of that line. Tracks start at `top`.
    """
    _choose_entries(edges)
    nets: dict[str, _Net] = {}
    for edge in edges:
        bottom = edge.upper.y + edge.upper.height - 1
        net = nets.setdefault(edge.value, _Net(edge.value, _start(edge), bottom, []))
        net.targets.append(edge.lower.x + edge.lower.entries[edge.value])
    wires: list[Wire] = []
    waiting = sorted((net for net in nets.values() if net.targets != [net.x]), key=_turn)
    y = top
    while waiting:
        for net, stops in _track(waiting, list(nets.values())):
            wires.append(Wire(net.value, (net.x, net.y), (net.x, y)))
            wires += [Wire(net.value, (net.x, y), (stop, y)) for stop in stops]
            net.y = y
            if stops is net.targets:
                waiting.remove(net)
            else:
                net.x = stops[0]
        y += 1
    drops = (Wire(net.value, (x, net.y), (x, y)) for net in nets.values() for x in net.targets)
    return [*wires, *drops], y


def _start(edge: Edge) -> int:
    return edge.upper.x + edge.upper.exits[edge.value]


def _choose_entries(edges: Sequence[Edge]) -> None:
    """A box takes an edge anywhere along its top, and straight down where it can."""
    arriving: dict[Tile, list[Edge]] = defaultdict(list)
    for edge in sorted(edges, key=_start):
        if edge.lower.box is not None:
            arriving[edge.lower].append(edge)
    starts = {_start(edge): edge.value for edge in edges}
    for block, own in arriving.items():
        free = set(range(block.x + 1, block.x + block.width - 1))
        for edge in sorted(own, key=lambda edge: _start(edge) not in free):
            wanted = _start(edge)
            if wanted not in free:
                place = block.x + 2 + 2 * own.index(edge)
                wanted = min(
                    free, key=lambda x: (x in starts, _is_tight(x, free, starts), abs(x - place))
                )
            free.remove(wanted)
            block.entries[edge.value] = wanted - block.x


def _is_tight(x: int, free: set[int], starts: Container[int]) -> bool:
    return any(near in starts or near not in free for near in (x - 1, x + 1))


def _turn(net: _Net) -> tuple[bool, int]:
    """Of edges that go the same way, the one in front turns first, and then they do not cross."""
    goes_right = net.span[1] > net.x
    return goes_right, -net.x if goes_right else net.x


def _track(waiting: list[_Net], nets: list[_Net]) -> list[tuple[_Net, list[int]]]:
    """The nets that turn on one line, and the columns that each goes to."""
    blocked = {net.x: net for net in waiting}
    chosen: list[_Net] = []
    for net in waiting:
        left, right = net.span
        is_free = all(blocked.get(x, net) is net for x in net.targets)
        if is_free and all(right < other.span[0] or other.span[1] < left for other in chosen):
            chosen.append(net)
    if chosen:
        return [(net, net.targets) for net in chosen]
    # Edges that trade places wait for each other, so one steps aside.
    wanted = {x for net in nets for x in net.targets}
    net = next(net for net in waiting if net.x in wanted - set(net.targets))
    used = wanted | blocked.keys()
    near = (x for away in count(1) for x in (net.x - away, net.x + away))
    return [(net, [next(x for x in near if x >= 0 and x not in used)])]
