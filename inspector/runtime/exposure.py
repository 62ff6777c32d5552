"""Skeletons whose outputs show what happens inside a run."""

from collections.abc import Iterable

from inspector.graph.protos import needed_nodes
from inspector.graph.storage.skeleton import Skeleton


def exposed(skeleton: Skeleton, names: Iterable[str]) -> Skeleton:
    """A copy with these as its outputs, and only the nodes that they need.

    If all are outputs already, the model stays as it is.
    """
    result, wanted = skeleton.copy(), list(dict.fromkeys(names))
    graph = result.proto.graph
    if {value.name for value in graph.output}.issuperset(wanted):
        return result
    del graph.output[:]
    for name in wanted:
        graph.output.add(name=name)
    kept = needed_nodes(graph.node, wanted)
    del graph.node[:]
    graph.node.extend(kept)
    return result
