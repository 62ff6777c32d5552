"""The drawing that a state asks for: as a picture for a canvas, or as text for a terminal."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from inspector.analysis.selection import Selector
from inspector.analysis.shapes import Shapes
from inspector.base.progress import Progress
from inspector.diff.results import Comparison
from inspector.graph.node import Node
from inspector.graph.tensor import Constant, Tensor
from inspector.panels.drawing.figure import Figure
from inspector.session.document import Document
from inspector.session.entries import Branch, modules_in
from inspector.session.questions import Question, findings_of, measuring_question, shapes_of
from inspector.session.screen.module_figures import Totals
from inspector.session.selection import COMPARISON_TABS, focus, selected, selector_of
from inspector.session.state import Failure, Found, State

if TYPE_CHECKING:
    from inspector.panels.drawing.options import DrawOptions
    from inspector.render.diagram.diagram import Diagram
    from inspector.render.drawing.drawing import Drawing

# A pane with fewer lines has boxes of one line.
_ROOMY_LINES = 32


@dataclass(frozen=True)
class DrawingOf(Question["Drawing"]):
    document: Document
    selector: Selector
    shapes: Shapes
    plumbing: bool
    unfolded: frozenset[str]
    folded: frozenset[str]
    against: Comparison | None = None
    colour_by: str = "kind"
    totals: Totals | None = None
    title = "Drawing"

    def work(self, progress: Progress) -> Drawing:
        from inspector.render.drawing.drawing import drawing_of

        return drawing_of(self.document.model, self.options(), progress)

    def options(self, text_width: int | None = None) -> DrawOptions:
        from inspector.panels.drawing.options import DrawOptions

        return DrawOptions(
            self.selector,
            plumbing=self.plumbing,
            unfolded=self.unfolded,
            folded=self.folded,
            selected=self.selector.around,
            colour_by=self.colour_by,
            comparison=self.against,
            text_width=text_width,
            cost=None if self.totals is None else self.totals.cost,
            shapes=self.shapes,
            tree=self.document.tree,
        )


@dataclass(frozen=True)
class DiagramOf(Question["Diagram"]):
    drawing: DrawingOf
    width: int
    compact: bool
    title = "Drawing"

    def work(self, progress: Progress) -> Diagram:
        from inspector.panels.drawing.composition import compose
        from inspector.render.diagram.diagram import Diagram

        figure = compose(self.drawing.document.model, self.drawing.options(self.width), progress)
        return Diagram(figure, self.width, self.compact, progress)


def drawing_question(state: State) -> DrawingOf:
    """A graph that is moved about in stays the same, and so does a canvas beside the tree."""
    listing = state.place.listing
    in_tree = listing == "modules"
    is_chosen = isinstance(listing, Found) and listing.selector is not None
    is_whole = (in_tree and state.draws) or (state.graphing and not is_chosen)
    findings = findings_of(state) if listing in COMPARISON_TABS or state.graphing else None
    measuring = measuring_question(state) if in_tree else None
    totals = None if measuring is None else measuring.known(state)
    return DrawingOf(
        state.document,
        Selector() if is_whole else selector_of(state),
        shapes_of(state),
        state.plumbing,
        state.unfolded,
        state.folded,
        against=None if findings is None or totals is not None else findings.comparison,
        colour_by="kind" if totals is None else state.measure,
        totals=totals,
    )


def diagram_question(state: State) -> DiagramOf | None:
    if not shows_graph(state) or state.room is None:
        return None
    width, height = state.room
    return DiagramOf(drawing_question(state), width, height < _ROOMY_LINES)


def shows_graph(state: State) -> bool:
    """A page covers it, and a search needs its list."""
    is_searching = state.prompt is not None and state.prompt.command == "search"
    return state.graphing and state.page == "card" and not is_searching


def diagram_of(state: State) -> Diagram | None:
    """The latest of this model, even while the next is being made."""
    question, outcome = state.answers.get(DiagramOf, (None, None))
    if not isinstance(question, DiagramOf) or isinstance(outcome, Failure):
        return None
    return outcome if question.drawing.document is state.document else None


def key_of_selection(state: State, figure: Figure) -> str:
    """The target of the box, or the key of the frame, that stands for the selection."""
    subject, item = selected(state), focus(state)
    if isinstance(subject, Branch):
        # No one box stands for the whole model.
        is_root = subject is state.document.tree.root
        return "" if is_root else figure.stand_ins.get(modules_in(subject)[0].path, "")
    if isinstance(item, Tensor):
        if not isinstance(item, Constant) and item.name in figure.ports:
            return item.name
        item = item.producer or next(iter(item.consumers), None)
    return figure.stand_ins.get(item.id, "") if isinstance(item, Node) else ""
