"""Commands for the graph as text: opening it, moving along its edges, and folding its boxes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from inspector.diff.results import Change
from inspector.panels.drawing.figure import SLOT_KEY, Box
from inspector.session.commands.command import Handler
from inspector.session.commands.cursor import fold, standing_at, unfold
from inspector.session.commands.links import select, select_module
from inspector.session.drawings import (
    diagram_of,
    diagram_question,
    key_of_selection,
    latest_drawing,
    shows_graph,
)
from inspector.session.entries import lineage
from inspector.session.questions import put
from inspector.session.selection import COMPARISON_TABS, focused_node, selected
from inspector.session.state import LastMove, State

if TYPE_CHECKING:
    from inspector.render.diagram.diagram import Diagram

# It is given the id of the box or frame under the cursor.
_Move = Callable[[State, "Diagram", str], State]


def toggle_graph(state: State, _: str) -> State:
    if shows_graph(state):
        return replace(state, graphing=False)
    opened = revealing(replace(state, graphing=True, page="card", result=None))
    return put(opened, diagram_question(opened)).saying("↑ ↓ follow the edges.", "muted")


def revealing(state: State) -> State:
    """With the module of the selected node unfolded, unless the graph shows that node already."""
    node, diagram = focused_node(state), diagram_of(state)
    if node is None or not shows_graph(state) or state.place.listing in COMPARISON_TABS:
        return state
    if diagram is not None and (_walk(state, diagram) or (0, node.id) in diagram.by_target):
        return state
    module = state.document.tree.module_of(node)
    keys = {branch.path for branch in lineage(module)}
    wanted = {module.path} if module.parent is not None else set()
    return replace(state, unfolded=state.unfolded | wanted, folded=state.folded - keys)


def cursor_in(state: State, diagram: Diagram) -> str:
    """The id of the box or frame that stands for the selection, or else of the first box."""
    if walk := _walk(state, diagram):
        return walk.box
    key = key_of_selection(state, diagram.figure)
    frame = next((frame.id for frame in diagram.figure.frames if frame.key == key), "")
    if frame in diagram.places:
        return frame
    box = diagram.by_target.get((0, key)) or diagram.by_target.get((1, key))
    inside = (name for name in diagram.in_order if not frame or frame in diagram.boxes[name].frames)
    return box.id if box else next(inside, "")


def _walk(state: State, diagram: Diagram) -> LastMove | None:
    walk = state.walk
    return walk if walk and walk.diagram is diagram and walk.subject is selected(state) else None


def or_else(move: _Move, otherwise: Handler | None = None) -> Handler:
    """One key for the graph and for the list."""

    def handle(state: State, argument: str) -> State:
        if otherwise is not None and not shows_graph(state):
            return otherwise(state, argument)
        diagram = diagram_of(state)
        cursor = "" if diagram is None else cursor_in(state, diagram)
        return move(state, diagram, cursor) if diagram is not None and cursor else state

    return handle


def to_box(state: State, name: str) -> State:
    diagram = diagram_of(state)
    return _at(state, diagram, name) if diagram is not None and name in diagram.places else state


def to_partners(state: State, key: str) -> State:
    """A click on a canvas that has two graphs."""
    drawing = latest_drawing(state)
    change = None if drawing is None else drawing._figure.changes.get(key)
    return state if change is None else _picking(state, change)


def _picking(state: State, change: Change) -> State:
    """The list keeps its row, and so the figure stays as it is."""
    if state.place.listing not in COMPARISON_TABS:
        return state
    return standing_at(state, replace(state.place, picked=change))


def follow(downwards: bool) -> _Move:
    """The way just come by is first, and then the nearest."""

    def move(state: State, diagram: Diagram, cursor: str) -> State:
        if cursor not in diagram.boxes:
            inside = [name for name in diagram.in_order if cursor in diagram.boxes[name].frames]
            return _at(state, diagram, inside[0])
        places = diagram.places
        ways = (diagram.readers if downwards else diagram.sources).get(cursor, [])
        if not ways:
            return state.saying(f"No edge {'leaves' if downwards else 'enters'} here.", "warning")
        walk = _walk(state, diagram)
        before = walk.before if walk else ""
        best = min(
            ways, key=lambda w: (w != before, abs(places[w].y - places[cursor].y), places[w])
        )
        return _at(state, diagram, best, sorted(ways, key=places.__getitem__), cursor)

    return move


def sideways(direction: int) -> _Move:
    """To the other ways that the last move could have gone, or else to the box beside."""

    def move(state: State, diagram: Diagram, cursor: str) -> State:
        walk = _walk(state, diagram)
        if walk is not None and walk.ways[1:]:
            way = walk.ways[(walk.ways.index(cursor) + direction) % len(walk.ways)]
            return _at(state, diagram, way, walk.ways, walk.before)
        here = diagram.places[cursor]

        def distance(name: str) -> tuple[int, int]:
            return abs(diagram.places[name].y - here.y), abs(diagram.places[name].x - here.x)

        beside = [
            name
            for name in diagram.in_order
            if (diagram.places[name].x - here.x) * direction > 0
            and distance(name)[0] <= here.height
            and name not in (*diagram.sources.get(cursor, ()), *diagram.readers.get(cursor, ()))
        ]
        return _at(state, diagram, min(beside, key=distance)) if beside else state

    return move


def leap(pages: float) -> _Move:
    def move(state: State, diagram: Diagram, cursor: str) -> State:
        lines = pages * (state.room or (0, 0))[1]
        wanted = max(0, min(diagram.height, diagram.places[cursor].y + lines))
        nearest = min(diagram.in_order, key=lambda name: abs(diagram.places[name].y - wanted))
        return _at(state, diagram, nearest)

    return move


def open_box(state: State, diagram: Diagram, cursor: str) -> State:
    """A folded box unfolds. A frame shows all its copies, or else folds."""
    if (box := diagram.boxes.get(cursor)) is None:
        frame = next(frame for frame in diagram.figure.frames if frame.id == cursor)
        return unfold(state, frame.repeat_key) if frame.repeat_key else fold(state, frame.key)
    if box.role in ("folded", "repeat"):
        return unfold(state, box.target)
    # The card of a node does not fit beside a narrow graph.
    return replace(_at(state, diagram, cursor), page="result")


def fold_box(state: State, diagram: Diagram, cursor: str) -> State:
    """The selected frame, or the run of operators or the frame that the selected box is in."""
    if diagram.figure.sides:
        unfolded = (key for key in state.unfolded if not key.startswith(SLOT_KEY))
        return replace(state, unfolded=frozenset(unfolded))
    box = diagram.boxes.get(cursor)
    if box is not None and box.run:
        return fold(_at(state, diagram, cursor), box.run)
    wanted = cursor if box is None else (("", *box.frames)[-1])
    frame = next((frame for frame in diagram.figure.frames if frame.id == wanted), None)
    if frame is None:
        return state.saying("Nothing around this can be folded.", "warning")
    return fold(select_module(state, frame.key), frame.key)


def _at(
    state: State, diagram: Diagram, name: str, ways: Sequence[str] = (), before: str = ""
) -> State:
    box = diagram.boxes.get(name)
    if box is None:
        moved = select_module(state, next(f.key for f in diagram.figure.frames if f.id == name))
    elif diagram.figure.sides:
        moved = _picking(state, diagram.figure.changes[box.target])
    else:
        moved = _selecting(state, box)
    moved = replace(moved, walk=LastMove(diagram, selected(moved), name, tuple(ways), before))
    if not ways[1:]:
        return moved
    return moved.saying(f"Way {ways.index(name) + 1} of {len(ways)}. ← → take the others.", "muted")


def _selecting(state: State, box: Box) -> State:
    return (select_module if box.role in ("folded", "repeat") else select)(state, box.target)
