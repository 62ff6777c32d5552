"""Parts of a graph: around a node, between tensors, or in a module.

A walk stays in the graph where it starts. A node with bodies reads whatever they read.
"""

import re
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from inspector.base.errors import InputError, UnknownNameError
from inspector.base.terms import option
from inspector.base.text import listed, plural
from inspector.base.walks import reachable
from inspector.graph.model import Model
from inspector.graph.node import Node, feeders_of
from inspector.graph.tensor import Tensor

if TYPE_CHECKING:
    from inspector.analysis.hierarchy import ModuleTree

Item: TypeAlias = Node | Tensor


@dataclass(frozen=True)
class Selector:
    """What `--around`, `--hops`, `--from`, `--to` and `--scope` say."""

    around: str | None = None
    hops: int = 2
    sources: Sequence[str] = ()
    targets: Sequence[str] = ()
    scope: str | None = None

    def __post_init__(self) -> None:
        for field in ("sources", "targets"):
            names = getattr(self, field) or ()
            object.__setattr__(self, field, (names,) if isinstance(names, str) else tuple(names))
        ways = (self.around is not None, bool(self.sources or self.targets), self.scope is not None)
        if sum(ways) > 1:
            raise InputError(
                f"Choose one of {option('around')}, {option('sources')}/{option('targets')} and "
                f"{option('scope')}."
            )
        if self.hops < 0:
            raise InputError(f"{option('hops')} is {self.hops}. Give 0 or more.")

    @property
    def is_empty(self) -> bool:
        return self.around is None and self.scope is None and not (self.sources or self.targets)

    def words(self, model: Model) -> str:
        """As in "within 2 steps of /head/Gemm". Names take the place of node ids."""

        def label(name: str) -> str:
            return model.node(name).label if re.fullmatch(r"@\d+", name) else name

        if self.around is not None:
            return f"within {plural(self.hops, 'step')} of {label(self.around)}"
        sources, targets = (listed([*map(label, ends)]) for ends in (self.sources, self.targets))
        ends = {"in": self.scope, "from": sources, "to": targets}
        return " ".join(f"{word} {names}" for word, names in ends.items() if names)


def select(model: Model, selector: Selector, tree: "ModuleTree | None" = None) -> list[Node]:
    """The chosen nodes, all of one graph, in file order. An empty selector chooses them all."""
    if selector.around is not None:
        nodes = neighbourhood(model.find(selector.around), selector.hops)
        if not nodes:
            raise InputError(
                f"{model.name}: no node makes or reads {selector.around!r}. Choose another name."
            )
        return nodes
    if selector.scope is not None:
        return _in_scope(model, selector.scope, tree)
    if selector.is_empty:
        return list(model.graph.nodes)
    return _between(model, selector)


def neighbourhood(item: Item, hops: int = 2, hidden: Container[Node] = ()) -> list[Node]:
    """The nodes up to `hops` steps above or below, without those that are `hidden`.

    A tensor stands for its producer. The readers of an input or a weight are one step away.
    """
    centre = _makers(item)
    if not centre:
        centre, hops = _takers(item), hops - 1

    def within(step: Callable[[Node], list[Node]]) -> list[Node]:
        def onward(found: tuple[Node, int]) -> list[tuple[Node, int]]:
            node, left = found
            return [(other, left - 1) for other in step(node) if left > 0 and other not in hidden]

        starts = [(node, hops) for node in centre]
        return [node for node, _ in reachable(starts, onward, lambda found: id(found[0]))]

    return _in_file_order([*within(feeders_of), *within(node_readers)])


def upstream(items: Item | Iterable[Item], stop: Iterable[Item] = ()) -> list[Node]:
    """All that feeds the items, given nodes included. The walk ends at each item in `stop`."""
    ends = {id(item) for item in stop}

    def feeders(node: Node) -> list[Node]:
        return [] if id(node) in ends else feeders_of(node, ends)

    starts = [node for item in _many(items) for node in _makers(item)]
    return _in_file_order(reachable(starts, feeders))


def downstream(items: Item | Iterable[Item]) -> list[Node]:
    """All that depends on the items, given nodes included."""
    starts = [node for item in _many(items) for node in _takers(item)]
    return _in_file_order(reachable(starts, node_readers))


def path_between(one: Item, other: Item) -> list[Node]:
    """The nodes on any path between two items, whichever comes first. Empty if there is none."""
    return _on_paths([one], [other]) or _on_paths([other], [one])


def _on_paths(sources: list[Item], targets: list[Item]) -> list[Node]:
    below = {id(node) for node in downstream(sources)}
    cuts = [source for source in sources if isinstance(source, Tensor)]
    return [node for node in upstream(targets, stop=cuts) if id(node) in below]


def _between(model: Model, selector: Selector) -> list[Node]:
    sources = [model.find(name) for name in selector.sources]
    targets = [model.find(name) for name in selector.targets]
    start, end = (" or ".join(map(repr, names)) for names in (selector.sources, selector.targets))
    if not targets:
        nodes, cause = (
            downstream(sources),
            f"no node reads {start}. Choose an earlier {option('sources')}",
        )
    elif not sources:
        nodes, cause = upstream(targets), f"no node makes {end}. Choose a later {option('targets')}"
    else:
        nodes = _on_paths(sources, targets)
        cause = f"no path leads from {start} to {end}. Swap them, or choose others"
    if not nodes:
        raise InputError(f"{model.name}: {cause}.")
    if len({id(node.graph) for node in nodes}) > 1:
        raise InputError(
            f"{model.name}: those names are in different bodies or functions. Choose from one."
        )
    return nodes


def _in_scope(model: Model, scope: str, tree: "ModuleTree | None") -> list[Node]:
    """A module, or else the nodes whose names start with `scope`."""
    from inspector.analysis.hierarchy import module_tree

    try:
        nodes = list((tree or module_tree(model)).module(scope).all_nodes())
    except UnknownNameError:
        prefix = scope.lstrip("/")
        everything = (node for graph in model.graphs() for node in graph.nodes)
        nodes = [node for node in everything if node.name.lstrip("/").startswith(prefix)]
        if not nodes:
            raise
    # Nodes in bodies come along with their owner.
    graphs = {id(node.graph) for node in nodes}
    outermost = next((graph for graph in model.graphs() if id(graph) in graphs), None)
    return _in_file_order(node for node in nodes if node.graph is outermost)


def _many(items: Item | Iterable[Item]) -> Iterable[Item]:
    return [items] if isinstance(items, Node | Tensor) else items


def _makers(item: Item) -> list[Node]:
    if isinstance(item, Node):
        return [item]
    return [] if item.producer is None else [item.producer]


def _takers(item: Item) -> list[Node]:
    if isinstance(item, Node):
        return [item]
    return list(item.consumers if item.graph is None else item.graph.readers(item))


def node_readers(node: Node) -> list[Node]:
    return [other for tensor in node.outputs if tensor.name for other in _takers(tensor)]


def _in_file_order(nodes: Iterable[Node]) -> list[Node]:
    distinct = {id(node): node for node in nodes}
    return sorted(distinct.values(), key=lambda node: int(node.id.rpartition("/")[2].lstrip("@")))
