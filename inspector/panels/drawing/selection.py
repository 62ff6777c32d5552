"""The nodes that a drawing is of."""

from collections.abc import Iterator
from dataclasses import dataclass

from inspector.analysis.hierarchy import ModuleTree
from inspector.analysis.selection import neighbourhood, select
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.panels.drawing.options import DrawOptions


@dataclass(frozen=True)
class DrawnNodes:
    # Those of their bodies and functions too.
    nodes: list[Node]
    hides_plumbing: bool
    hidden: int = 0


def choose(model: Model, tree: ModuleTree, options: DrawOptions) -> DrawnNodes:
    """Plumbing shows unasked where it is the very thing that was chosen."""
    selector, plumbing = options.selector, tree.constants
    chosen = select(model, selector, tree)
    shown = [node for node in chosen if node not in plumbing]
    is_asked_for = options.plumbing or not shown
    if selector.around is not None:
        centre = model.find(selector.around)
        is_asked_for |= all(node in plumbing for node in neighbourhood(centre, 0))
        shown = neighbourhood(centre, selector.hops, tree.plumbing)
    if is_asked_for:
        return DrawnNodes(list(_with_contents(chosen, tree)), hides_plumbing=False)
    hidden = [node for node in _with_contents(chosen, tree) if node in plumbing]
    nodes = [node for node in _with_contents(shown, tree) if node not in plumbing]
    return DrawnNodes(nodes, hides_plumbing=True, hidden=len(hidden))


def _with_contents(nodes: list[Node], tree: ModuleTree) -> Iterator[Node]:
    for node in nodes:
        yield from tree.module_of(node).all_nodes() if tree.is_holder(node) else (node,)
