"""The drawing that a state asks for: as a picture for a canvas, or as text for a terminal."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from inspector.analysis.modules import modules_in
from inspector.analysis.selection import Selector
from inspector.base.progress import Progress
from inspector.diff.results import Change, Culprit, Pair
from inspector.graph.tensor import Tensor
from inspector.panels.drawing.figure import SLOT_KEY, Figure, candidate_key
from inspector.panels.drawing.options import DrawOptions
from inspector.session.document import Document
from inspector.session.entries import Branch
from inspector.session.questions import (
    ChangesOf,
    Question,
    comparison_question,
    findings_of,
    measuring_question,
    shapes_of,
)
from inspector.session.screen.module_figures import Totals
from inspector.session.selection import COMPARISON_TABS, focus, selected, selector_of
from inspector.session.state import Failure, Found, State

if TYPE_CHECKING:
    from inspector.render.diagram.diagram import Diagram
    from inspector.render.drawing.drawing import Drawing

# A pane with fewer lines has boxes of one line.
_ROOMY_LINES = 32
_BOXES_SIDE_BY_SIDE = 80


@dataclass(frozen=True)
class DrawingOf(Question["Drawing"]):
    document: Document
    options: DrawOptions
    totals: Totals | None = None
    title = "Drawing"

    def work(self, progress: Progress) -> Drawing:
        from inspector.render.drawing.drawing import drawing_of

        return drawing_of(self.document.model, self.full_options(), progress)

    def full_options(self) -> DrawOptions:
        """With all that needs the module tree, which only a job may wait for."""
        from inspector.panels.drawing.folds import known_keys

        tree = self.document.tree
        return replace(
            self.options,
            unfolded=known_keys(tree, self.options.unfolded),
            folded=known_keys(tree, self.options.folded),
            cost=None if self.totals is None else self.totals.cost,
            tree=tree,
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

        options = replace(self.drawing.full_options(), text_width=self.width)
        figure = compose(self.drawing.document.model, options, progress)
        return Diagram(figure, self.width, self.compact, progress, has_cursor=True)


def drawing_question(state: State) -> DrawingOf:
    """A graph that is moved about in stays the same, and so does a canvas beside the tree."""
    listing = state.place.listing
    if (both := _side_by_side(state)) is not None:
        return DrawingOf(state.document, both)
    in_tree = listing == "modules"
    is_chosen = isinstance(listing, Found) and listing.selector is not None
    is_whole = (in_tree and state.draws) or (state.graphing and not is_chosen)
    findings = findings_of(state) if listing in COMPARISON_TABS or state.graphing else None
    against = findings.comparison if findings is not None and findings.comparison.pairs else None
    measuring = measuring_question(state) if in_tree else None
    totals = None if measuring is None else measuring.known(state)
    selector = Selector() if is_whole else selector_of(state)
    options = DrawOptions(
        selector,
        plumbing=state.plumbing,
        unfolded=state.unfolded,
        folded=state.folded,
        selected=selector.around,
        colour_by="kind" if totals is None else state.measure,
        comparison=against if totals is None else None,
        shapes=shapes_of(state),
    )
    return DrawingOf(state.document, options, totals)


def _side_by_side(state: State) -> DrawOptions | None:
    """The lists of a comparison show both graphs."""
    listing, models = state.place.listing, state.models
    if listing not in COMPARISON_TABS or not isinstance(models.candidate, Document):
        return None
    # One pairing serves all these lists. Only if the run has failed does structure stand in.
    findings = findings_of(state)
    if listing == "changes" and isinstance(comparison_question(state).outcome(state), Failure):
        findings = comparison_question(state, ChangesOf).known(state)
    if findings is None:
        return None
    row = selected(replace(state, place=replace(state.place, picked=None)))
    return DrawOptions(
        max_boxes=_BOXES_SIDE_BY_SIDE,
        plumbing=state.plumbing,
        unfolded=frozenset(key for key in state.unfolded if key.startswith(SLOT_KEY)),
        comparison=findings.comparison,
        side_by_side=True,
        focus=_names_in(row),
        only_focus=isinstance(row, Culprit | Pair),
        narrow=True,
        shapes=shapes_of(state),
    )


def _names_in(row: object) -> tuple[Sequence[str], Sequence[str]]:
    if isinstance(row, Culprit):
        return row.reference_nodes or (row.reference,), row.candidate_nodes
    if isinstance(row, Pair | Change):
        return tuple(filter(None, [row.reference])), tuple(filter(None, [row.candidate]))
    return (), ()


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
    if picked := next((key for key, change in figure.changes.items() if change is subject), ""):
        return picked
    if figure.sides and isinstance(subject, Change) and subject.reference is None:
        return figure.stand_ins.get(candidate_key(subject.candidate or ""), "")
    if figure.sides and isinstance(subject, Culprit) and subject.in_candidate:
        return figure.stand_ins.get(candidate_key(subject.node), "")
    if isinstance(item, Tensor):
        if item.name in (figure.stand_ins if figure.sides else figure.ports):
            return figure.stand_ins[item.name] if figure.sides else item.name
        item = item.producer or next(iter(item.consumers), None)
    # Side by side, a body is in the box of its owner.
    while item is not None and item.id not in figure.stand_ins:
        item = None if item.graph is None else item.graph.parent
    return "" if item is None else figure.stand_ins[item.id]


def as_drawn(state: State, change: Change) -> Change:
    """A node that the list has as removed or added may have been fused with others."""
    drawing, diagram = latest_drawing(state), diagram_of(state)
    figure = drawing._figure if drawing else diagram.figure if diagram else None
    drawn = None if figure is None else figure.changes.get(key_of_selection(state, figure))
    is_lone = change.kind in ("removed", "added")
    return drawn if is_lone and drawn and drawn.kind in ("fused", "replaced") else change


def latest_drawing(state: State) -> Drawing | None:
    """The latest, even while the next is being made."""
    outcome = state.answers.get(DrawingOf, (None, None))[1]
    return None if isinstance(outcome, Failure) else outcome
