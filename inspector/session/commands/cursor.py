"""Commands that move the cursor, change the list, and go back and forward."""

from dataclasses import replace

from inspector.base.errors import InputError
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor
from inspector.session.entries import Branch, Subject, lineage, parent_of
from inspector.session.selection import (
    COMPARISON_TABS,
    cursor_of,
    entries_of,
    focus,
    outline_of,
    selected,
)
from inspector.session.state import Bookmark, State, Tab

_MOST_PLACES = 200
_PAGE_ROWS = 20
# These pages are about the selection, and so they follow it.
_FOLLOWING = ("docs", "values", "plot")


def whole_number(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise InputError(f"{text!r} is not a whole number. Give one, such as 2.") from None


def standing_at(state: State, place: Bookmark) -> State:
    page = state.page if state.page in _FOLLOWING else "card"
    return replace(state, place=place, page=page, result=None, slice="", alternatives=())


def going_to(state: State, place: Bookmark) -> State:
    behind = (*state.behind[1 - _MOST_PLACES :], _pinned(state))
    return replace(standing_at(state, place), behind=behind, ahead=())


def back(state: State, _: str) -> State:
    moved = _returned(state, state.behind[-1])
    return replace(moved, behind=state.behind[:-1], ahead=(*state.ahead, _pinned(state)))


def forward(state: State, _: str) -> State:
    moved = _returned(state, state.ahead[-1])
    return replace(moved, ahead=state.ahead[:-1], behind=(*state.behind, _pinned(state)))


def to_row(state: State, index: str) -> State:
    row = max(0, min(whole_number(index), len(entries_of(state)) - 1))
    return standing_at(state, replace(state.place, cursor=row, picked=None))


def move(state: State, rows: str) -> State:
    return to_row(state, str(cursor_of(state) + whole_number(rows)))


def up(state: State, _: str) -> State:
    return move(state, "-1")


def down(state: State, _: str) -> State:
    return move(state, "1")


def to_first(state: State, _: str) -> State:
    return to_row(state, "0")


def page_down(state: State, rows: str) -> State:
    return move(state, rows or str(_PAGE_ROWS))


def page_up(state: State, rows: str) -> State:
    return move(state, f"-{rows or _PAGE_ROWS}")


def to_last(state: State, _: str) -> State:
    return to_row(state, str(len(entries_of(state))))


def show(state: State, item: Node | Tensor | Branch) -> State:
    return going_to(state, place_of(state, item))


def place_of(state: State, item: Node | Tensor | Branch) -> Bookmark:
    """In the present list if that has it, else in the tree or the nodes of its graph."""
    listing = state.place.listing
    if listing not in COMPARISON_TABS and (row := entries_of(state).index(item)) is not None:
        return replace(state.place, cursor=row, picked=None)
    return place_in(state, "modules" if isinstance(item, Branch) else state.home, item)


def place_in(state: State, tab: Tab, item: Node | Tensor | Branch) -> Bookmark:
    place = replace(state.place, listing=tab, picked=None)
    if isinstance(item, Branch):
        return _on(state, replace(place, revealed=frozenset(lineage(parent_of(item)))), item)
    node = _listed_neighbour(state, item)
    if node is not None and tab == "modules":
        place = replace(place, revealed=frozenset(lineage(state.document.tree.module_of(node))))
    graph = item.graph if node is None else node.graph
    if tab != state.place.listing or (tab == "nodes" and graph is not place.graph):
        place = replace(place, cursor=0)
    return _on(state, replace(place, graph=graph), item, node)


def open_tab(state: State, tab: Tab) -> State:
    """The selection comes along, if the other list has it."""
    item = focus(state) or _first_node(state)
    if tab in ("modules", "nodes"):
        state = replace(state, home=tab)
        if item is not None:
            return replace(going_to(state, place_in(state, tab, item)), page="card")
    in_candidate = state.place.in_candidate and tab not in COMPARISON_TABS
    return replace(going_to(state, Bookmark(tab, in_candidate=in_candidate)), page="card")


def keeping_selection(before: State, after: State) -> State:
    """For a change to what the list holds, or to its order."""
    subject = selected(before)
    if subject is None:
        return after
    near = _listed_neighbour(after, subject) if isinstance(subject, Node | Tensor) else None
    return replace(after, place=_on(after, after.place, subject, near))


def toggle_plumbing(state: State, _: str) -> State:
    changed = keeping_selection(state, replace(state, plumbing=not state.plumbing))
    return changed.saying(
        f"Constants and shape arithmetic are {'shown' if changed.plumbing else 'hidden'}."
    )


def unfold(state: State, path: str) -> State:
    """Without a path, the selected module. One that is open already leads to its first row."""
    branch = selected(state)
    if not path and isinstance(branch, Branch):
        if outline_of(state).is_open(branch):
            return move(state, "1")
        path = branch.path
    return _refolded(
        state, replace(state, unfolded=state.unfolded | {path}, folded=state.folded - {path})
    )


def fold(state: State, path: str) -> State:
    """Without a path, the selected module. Anything else leads to the module above it."""
    if not path:
        subject = selected(state)
        above = _module_above(state)
        if not (isinstance(subject, Branch) and above and outline_of(state).is_open(subject)):
            return state if above is None else standing_at(state, _on(state, state.place, above))
        path = subject.path
    place = replace(state.place, revealed=state.place.revealed - {state.document.branch(path)})
    folded = replace(
        state, place=place, unfolded=state.unfolded - {path}, folded=state.folded | {path}
    )
    return _refolded(state, folded)


def toggle_row(state: State, index: str) -> State:
    state = to_row(state, index)
    branch = selected(state)
    if not isinstance(branch, Branch):
        return state
    return (fold if outline_of(state).is_open(branch) else unfold)(state, branch.path)


def _refolded(before: State, after: State) -> State:
    return keeping_selection(before, after) if before.place.listing == "modules" else after


def _module_above(state: State) -> Branch | None:
    subject = outline_of(state)[cursor_of(state)]
    if isinstance(subject, Node):
        return state.document.tree.module_of(subject)
    return parent_of(subject) if isinstance(subject, Branch) else None


def _on(state: State, place: Bookmark, subject: Subject, near: Node | None = None) -> Bookmark:
    """With the cursor on the subject, or else as near as the list allows."""
    entries = entries_of(replace(state, place=place))
    if (row := entries.index(subject)) is not None:
        return replace(place, cursor=row, picked=None)
    row = None if near is None else entries.index(near)
    return replace(place, cursor=place.cursor if row is None else row, picked=subject)


def _listed_neighbour(state: State, item: Node | Tensor) -> Node | None:
    """The node itself or the tensor's producer. For one that is hidden, what it leads to."""
    node = item if isinstance(item, Node) else item.producer or next(iter(item.consumers), None)
    seen = set()
    while node is not None and not state.plumbing and state.document.is_plumbing(node):
        seen.add(id(node))
        readers = (reader for tensor in node.outputs for reader in tensor.consumers)
        if (reader := next((r for r in readers if id(r) not in seen), None)) is None:
            break
        node = reader
    return node


def _first_node(state: State) -> Node | None:
    subject = selected(state)
    if isinstance(subject, Branch) and parent_of(subject) is not None:
        return state.document.first_worker(subject)
    return None


def _pinned(state: State) -> Bookmark:
    """The list may be another by the time that the user returns."""
    subject = selected(state)
    pinned = isinstance(subject, Node | Tensor | Branch)
    return replace(state.place, picked=subject if pinned else None)


def _returned(state: State, place: Bookmark) -> State:
    subject = place.picked
    if subject is not None:
        there = replace(state, place=place)
        place = _on(there, place, subject)
        if place.listing == "modules" and place.picked and isinstance(subject, Node | Branch):
            place = place_in(there, "modules", subject)
    return standing_at(state, place)
