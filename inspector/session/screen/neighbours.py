"""The nodes that the lanes show."""

from collections.abc import Callable, Iterator
from itertools import chain, islice, zip_longest

from inspector.analysis.selection import node_readers
from inspector.base.walks import reachable
from inspector.graph.node import Node, node_reads
from inspector.graph.tensor import Constant, Tensor
from inspector.panels.model.lanes import Neighbour
from inspector.session.document import Document


def nearest(document: Document, item: Node | Tensor, count: int, plumbing: bool) -> list[Neighbour]:
    """Up to `count`, taken from above and below in turn, in the order of the data."""
    centre = item if isinstance(item, Node) else item.producer or next(iter(item.consumers), None)
    if centre is None:
        return []
    shows_all = plumbing or document.is_plumbing(centre)

    def wanted(nodes: list[Node]) -> list[Node]:
        return [node for node in nodes if shows_all or not document.is_plumbing(node)]

    def walk(step: Callable[[Node], list[Node]]) -> Iterator[Node]:
        return islice(reachable([centre], lambda node: wanted(step(node))), 1, None)

    in_turn = filter(None, chain.from_iterable(zip_longest(walk(_feeders), walk(node_readers))))
    found = {id(node): node for node in (centre, *islice(in_turn, max(count - 1, 0)))}
    nodes = sorted(found.values(), key=document.tree.place)
    position = {id(node): at for at, node in enumerate(nodes)}
    neighbours = []
    for at, node in enumerate(nodes):
        above, below = ({id(n) for n in wanted(step(node))} for step in (_feeders, node_readers))
        # An edge that points back, in a graph with a cycle, has no lane.
        sources = {position[key] for key in above if position.get(key, at) < at}
        more_in = len(above) - len(sources) + _inputs_read(node)
        more_out = sum(position.get(key, at) <= at for key in below) + _outputs_made(node)
        name = document.unspelt_module(node) or node.label.removesuffix(f"/{node.op}")
        neighbours.append(Neighbour(node, name, sources, more_in, more_out))
    return neighbours


def _feeders(node: Node) -> list[Node]:
    return [tensor.producer for tensor in node_reads(node) if tensor.producer is not None]


def _inputs_read(node: Node) -> int:
    given = (t for t in node_reads(node) if t.producer is None and not isinstance(t, Constant))
    return len({tensor.name for tensor in given})


def _outputs_made(node: Node) -> int:
    return 0 if node.graph is None else sum(t.producer is node for t in node.graph.outputs)
