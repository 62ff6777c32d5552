"""Commands that follow names and edges: select, search, trace, go in and out."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from inspector.analysis.selection import Selector, downstream, path_between, upstream
from inspector.base.errors import InputError, InspectorError, UnknownNameError
from inspector.base.text import plural
from inspector.graph.graph import Function, Graph
from inspector.graph.links import unique
from inspector.graph.node import Node, node_reads
from inspector.graph.tensor import Constant, Tensor
from inspector.session.commands.command import Handler
from inspector.session.commands.cursor import (
    fold,
    going_to,
    keeping_selection,
    place_in,
    place_of,
    show,
    standing_at,
    unfold,
)
from inspector.session.entries import Branch, Entries
from inspector.session.questions import findings_of, shapes_of
from inspector.session.selection import address_of, focus, name_of, outline_of, selected
from inspector.session.state import Bookmark, Found, Searched, State


def select(state: State, name: str) -> State:
    """The panels of a comparison name things in the reference, whichever model is listed."""
    about_both = state.page == "summary" and state.comparing
    try:
        return select_in(state, name, state.place.in_candidate and not about_both)
    except UnknownNameError:
        if (branch := state.document.branch(name)) is None:
            raise
        return show(state, branch)


def select_in(state: State, name: str, in_candidate: bool) -> State:
    there = state
    if in_candidate != state.place.in_candidate:
        state = replace(state, mark=None)
        there = replace(state, place=Bookmark(state.home, in_candidate=in_candidate))
    return going_to(state, place_of(there, there.document.model.find(name)))


def select_module(state: State, path: str) -> State:
    """A drawing's box for a run of nodes has the key "path#@first-@last"."""
    document = state.document
    if document.branch(path) is None and (run := re.search(r"#(@[^-]+)(-@.*)?$", path)):
        return show(state, document.model.node(run[1]))
    return show(state, document.branch(path.removesuffix("/all")) or document.tree.module(path))


def search(state: State, query: str) -> State:
    """While the user types, each result takes the place of the one before."""
    listing = state.place.listing
    refining = isinstance(listing, Found) and state.prompt is not None and state.typed != ""
    if not query.strip():
        return replace(undo_search(state), typed="") if refining else state
    if refining and query == state.typed:
        return state
    found = _found(state, query)
    place = replace(state.place, listing=found, cursor=0, picked=None)
    moved = (standing_at if refining else going_to)(state, place)
    return replace(moved, typed=query, searched=Searched(state.document, found))


def searching_again(state: State) -> State:
    """The last search holds for the model as it is now, and for all that is known of it."""
    if state.searched is None:
        return state
    listing = state.place.listing
    listed = listing.query if isinstance(listing, Found) else ""
    query = listed or state.searched.found.query
    try:
        found = _found(state, query)
    except InspectorError:
        # It asks for errors, and the comparison has yet to end.
        found = Found(f"Search: {query}", Entries(()), Entries(()), query=query)
    again = replace(state, searched=Searched(state.document, found, state.searched.row))
    if not listed:
        return again
    return keeping_selection(state, replace(again, place=replace(state.place, listing=found)))


def _found(state: State, query: str) -> Found:
    findings = findings_of(state)
    errors = None if findings is None else findings.errors(state.place.in_candidate)
    matches = state.document.finder(shapes_of(state), errors).find(query)
    # A node's row shows its output, which need not be listed again.
    nodes = set(map(id, matches.nodes))
    tensors = [tensor for tensor in matches.tensors if id(tensor.producer) not in nodes]
    items: list[Node | Tensor] = [*matches.nodes, *tensors]
    shown = state.document.without_plumbing(items)
    return Found(f"Search: {query}", Entries(items), shown, query=query, tensors=len(tensors))


def has_matches(state: State) -> bool:
    searched = state.searched
    return bool(searched and searched.document is state.document and searched.found.everything)


def match_mover(by: int) -> Handler:
    """The matches are shown in the present list, which need not be theirs."""

    def to_match(state: State, _: str) -> State:
        assert state.searched is not None
        found, now = state.searched.found, selected(state)
        matches = found.everything if state.plumbing else found.without_plumbing
        here = None if now is None else matches.index(now)
        row = ((state.searched.row if here is None else here) + by) % len(matches)
        match = matches[row]
        assert isinstance(match, Node | Tensor)
        moved = replace(show(state, match), searched=replace(state.searched, row=row))
        return moved.saying(f"Match {row + 1:,} of {len(matches):,}.", "muted")

    return to_match


def undo_search(state: State) -> State:
    return replace(standing_at(state, state.behind[-1]), behind=state.behind[:-1])


def to_producer(state: State, _: str) -> State:
    item = _focus(state)
    if isinstance(item, Node):
        sources = [tensor.producer or tensor for tensor in node_reads(item)]
    else:
        sources = list(item.inputs)
    return _followed(state, sources, f"Nothing feeds {name_of(item)}.")


def to_consumer(state: State, _: str) -> State:
    item = _focus(state)
    targets: list[Node | Tensor] = []
    for tensor in item.outputs if isinstance(item, Node) else [item]:
        targets += tensor.consumers if tensor.name else []
        is_output = tensor.graph is not None and any(tensor is t for t in tensor.graph.outputs)
        targets += [tensor] if is_output and tensor is not item else []
    return _followed(state, targets, f"Nothing reads {name_of(item)}.")


def to_alternative(state: State, _: str) -> State:
    ways, now = state.alternatives, selected(state)
    index = (next(i for i, way in enumerate(ways) if way is now) + 1) % len(ways)
    return _among(standing_at(state, place_of(state, ways[index])), ways, index)


def list_tensors(state: State, _: str) -> State:
    node = _focus(state)
    assert isinstance(node, Node)
    tensors = unique([*node_reads(node), *(tensor for tensor in node.outputs if tensor.name)])
    return going_to(state, _listing(state, f"Tensors of {node.label}", tensors))


def list_upstream(state: State, _: str) -> State:
    item = _focus(state)
    selector = Selector(targets=[address_of(item)])
    return _traced(state, f"All that feeds {name_of(item)}", upstream(item), selector)


def list_downstream(state: State, _: str) -> State:
    item = _focus(state)
    selector = Selector(sources=[address_of(item)])
    return _traced(state, f"All that depends on {name_of(item)}", downstream(item), selector)


def mark_or_path(state: State, name: str) -> State:
    """The path to `name`. Without one, the first call marks an end and the second the other."""
    here = _focus(state)
    other = state.document.model.find(name) if name else state.mark
    if other is None:
        marked = replace(state, mark=here)
        return marked.saying("Marked. Go to the other end of the path, and mark that too.")
    state = replace(state, mark=None)
    nodes = path_between(other, here)
    if not nodes:
        return state.saying(f"No path joins {name_of(other)} and {name_of(here)}.", "warning")
    on_path = set(map(id, nodes))
    ends = (other, here) if on_path <= set(map(id, downstream(other))) else (here, other)
    selector = Selector(sources=[address_of(ends[0])], targets=[address_of(ends[1])])
    return _traced(state, f"Path from {name_of(ends[0])} to {name_of(ends[1])}", nodes, selector)


def open_selected(state: State, _: str) -> State:
    """A module folds or unfolds, a node leads into its body, and a result to its place."""
    subject = selected(state)
    if isinstance(subject, Branch):
        return (fold if outline_of(state).is_open(subject) else unfold)(state, subject.path)
    item = _focus(state)
    if state.place.listing != state.home:
        return going_to(state, place_in(state, state.home, item))
    if not isinstance(item, Node):
        return replace(state, page="values")
    if not (bodies := bodies_of(state, item)):
        return list_tensors(state, "")
    starts = [start for body in bodies if (start := _start_of(state, body)) is not None]
    calls = (*state.place.calls, item) if isinstance(bodies[0], Function) else state.place.calls
    inside = _followed(state, starts, f"The body of {item.label} is empty.")
    return replace(inside, place=replace(inside.place, calls=calls))


def bodies_of(state: State, node: Node) -> list[Graph]:
    function = state.document.model.function(node)
    return [function] if function is not None else list(node.subgraphs.values())


def owner_of(state: State) -> Node | None:
    """The node whose body or function the selection is in."""
    item = focus(state)
    graph = None if item is None else item.graph
    if not isinstance(graph, Function):
        return None if graph is None else graph.parent
    calls = [call for call in state.place.calls if state.document.model.function(call) is graph]
    return calls[-1] if calls else state.document.tree.first_call(graph)


def go_out(state: State, _: str) -> State:
    owner = owner_of(state)
    assert owner is not None
    calls = tuple(call for call in state.place.calls if call is not owner)
    return going_to(state, replace(place_of(state, owner), calls=calls))


def _focus(state: State) -> Node | Tensor:
    item = focus(state)
    if item is None:
        raise InputError("That has no place in the graph. Select a node or a tensor.")
    return item


def _start_of(state: State, body: Graph) -> Node | Tensor | None:
    nodes = state.document.nodes(body, state.plumbing).subjects
    return next(
        (item for item in (*nodes[:1], *body.outputs) if isinstance(item, Node | Tensor)), None
    )


def _listing(
    state: State, title: str, items: Sequence[Node | Tensor], selector: Selector | None = None
) -> Bookmark:
    found = Found(title, Entries(items), state.document.without_plumbing(items), selector)
    return replace(state.place, listing=found, cursor=0, picked=None)


def _traced(state: State, title: str, nodes: list[Node], selector: Selector) -> State:
    if not nodes:
        return state.saying(f"{title}: {plural(0, 'node')}.", "warning")
    listed = going_to(state, _listing(state, title, nodes, selector))
    here = _focus(state)
    node = here.producer if isinstance(here, Tensor) else here
    if node is None or not any(node is other for other in nodes):
        return listed
    place = place_of(listed, node)
    return replace(listed, place=place) if place.listing is listed.place.listing else listed


def _followed(state: State, candidates: Iterable[Node | Tensor], dead_end: str) -> State:
    """The way just come by is first, then data, then weights, then shape arithmetic."""
    came_from = state.behind[-1].picked if state.behind else None

    def rank(item: Node | Tensor) -> tuple[bool, bool, bool]:
        return item is not came_from, state.document.is_plumbing(item), isinstance(item, Constant)

    ways = tuple(sorted(unique(candidates), key=rank))
    return _among(show(state, ways[0]), ways, 0) if ways else state.saying(dead_end, "warning")


def _among(state: State, ways: tuple[Node | Tensor, ...], index: int) -> State:
    if len(ways) == 1:
        return state
    return replace(state, alternatives=ways).saying(f"Way {index + 1} of {len(ways)}.", "muted")
