"""The graph as text, as a terminal shows it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from inspector.session.commands.graph import cursor_in
from inspector.session.drawings import diagram_of
from inspector.session.selection import name_of, selected
from inspector.session.state import State

if TYPE_CHECKING:
    from inspector.render.diagram.diagram import Diagram


@dataclass(frozen=True)
class GraphPane:
    diagram: Diagram
    # The id of a box or a frame.
    cursor: str
    title: str

    @property
    def colour(self) -> tuple[str, str] | None:
        """That of the box under the cursor, and what it means."""
        box = self.diagram.boxes.get(self.cursor)
        return next((key for key in self.diagram.figure.legend if box and key[0] == box.fill), None)


def graph_pane(state: State) -> GraphPane | None:
    diagram = diagram_of(state)
    if diagram is None:
        return None
    name = name_of(selected(state))
    return GraphPane(
        diagram, cursor_in(state, diagram), diagram.figure.title if name == "/" else name
    )
