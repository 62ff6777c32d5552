"""The nodes that the lanes show."""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain, islice, zip_longest

from inspector.graph.node import Node, node_reads
from inspector.graph.tensor import Tensor
from inspector.session.document import Document


def nearest(document: Document, item: Node | Tensor, count: int, plumbing: bool) -> list[Node]:
    """Up to `count`, taken from above and below in turn, in the order of the data."""
    centre = item if isinstance(item, Node) else item.producer or next(iter(item.consumers), None)
    if centre is None:
        return []

    def walk(step: Callable[[Node], list[Node]]) -> Iterator[Node]:
        seen, waiting = {id(centre)}, deque([centre])
        while waiting:
            for node in step(waiting.popleft()):
                if id(node) not in seen and (shows_all or not document.is_plumbing(node)):
                    seen.add(id(node))
                    waiting.append(node)
                    yield node

    shows_all = plumbing or document.is_plumbing(centre)
    in_turn = filter(None, chain.from_iterable(zip_longest(walk(feeders), walk(readers))))
    found = {id(node): node for node in (centre, *islice(in_turn, max(count - 1, 0)))}
    return sorted(found.values(), key=document.tree.place)


def feeders(node: Node) -> list[Node]:
    return [tensor.producer for tensor in node_reads(node) if tensor.producer is not None]


def readers(node: Node) -> list[Node]:
    graph = node.graph
    return [r for t in node.outputs if t.name and graph is not None for r in graph.readers(t)]
