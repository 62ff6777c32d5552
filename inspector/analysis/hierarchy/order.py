"""An order of nodes that follows the data, whatever order the file has.

In it, equal blocks are equal stretches, and a side branch stands just before its reader.
"""

from collections import defaultdict
from collections.abc import Iterable

from inspector.analysis.plumbing import Plumbing
from inspector.base.walks import post_order
from inspector.graph.graph import Graph
from inspector.graph.links import unique
from inspector.graph.node import Node, feeders_of

# Readers this many steps apart are taken to be in different blocks.
_FAR_APART = 8


class NodeLinks:
    """The links between the nodes of one graph. Only `order` includes plumbing."""

    def __init__(self, graph: Graph, plumbing: Plumbing) -> None:
        nodes = graph.sorted_nodes()
        working = [node for node in nodes if node not in plumbing]
        producers = {id(node): unique(feeders_of(node)) for node in nodes}
        self.feeders = {
            id(node): [other for other in producers[id(node)] if other not in plumbing]
            for node in working
        }
        self.readers: dict[int, list[Node]] = {id(node): [] for node in working}
        self._depth: dict[int, int] = {}
        for node in working:
            feeders = self.feeders[id(node)]
            self._depth[id(node)] = 1 + max((self._depth.get(id(n), 0) for n in feeders), default=0)
            for feeder in feeders:
                self.readers[id(feeder)].append(node)

        # A step on a side branch is needed just before its reader, however early it could run.
        self._needed = dict(self._depth)
        for node in reversed(working):
            if len(readers := self.readers[id(node)]) == 1 == len(self.feeders[id(node)]):
                self._needed[id(node)] = self._needed[id(readers[0])] - 1

        # An attention mask would otherwise land in the first layer, and make it unlike the rest.
        shared = sorted(filter(self._is_shared, working), key=lambda node: self._depth[id(node)])
        ends = self._deepest_first(node for node in working if not self.readers[id(node)])
        ordered = post_order(
            [*shared, *ends, *working], lambda node: self._deepest_first(self.feeders[id(node)])
        )
        self.order = post_order([*ordered, *nodes], lambda node: producers[id(node)])

        def private_feeders(node: Node) -> list[Node]:
            feeders = self.feeders[id(node)]
            return [n for n in feeders if len(self.readers[id(n)]) == 1 and not plumbing.weights(n)]

        weightless = [node for node in shared if not plumbing.weights(node)]
        self.shared = {id(node) for node in post_order(weightless, private_feeders)}

    def _deepest_first(self, nodes: Iterable[Node]) -> list[Node]:
        return sorted(nodes, key=lambda node: -self._depth[id(node)])

    def _is_shared(self, node: Node) -> bool:
        """Whether it is off the main path, and read in the same way at places far along it."""
        readers = self.readers[id(node)]
        if len(readers) < 2 or any(
            self._needed[id(n)] <= self._depth[id(node)] + 1 for n in readers
        ):
            return False
        depths = defaultdict(list)
        for reader in readers:
            depths[reader.op].append(self._needed[id(reader)])
        return any(max(each) - min(each) >= _FAR_APART for each in depths.values())
