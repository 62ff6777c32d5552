"""What a front end shows of a state, with no toolkit in it. Each piece is made when asked for."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import PurePath
from typing import TYPE_CHECKING, Literal, get_args

from inspector.analysis.caches import is_cache
from inspector.base.names import file_names
from inspector.base.text import plural, short_count
from inspector.diff.results import Comparison, Culprit, Pair
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor
from inspector.panels.diff.samples import on_generated
from inspector.panels.model.lanes import lanes_panel
from inspector.panels.parts import Action, Line, Notice, Panel, Span, Tone, Words
from inspector.session.commands.command import Command
from inspector.session.commands.graph import cursor_in
from inspector.session.commands.table import COMMANDS, view_terms
from inspector.session.document import Document
from inspector.session.drawings import (
    diagram_of,
    diagram_question,
    drawing_question,
    key_of_selection,
    latest_drawing,
    shows_graph,
)
from inspector.session.entries import Branch
from inspector.session.jobs import list_question
from inspector.session.questions import (
    Pending,
    Question,
    ShapesOf,
    blame_question,
    findings_of,
    sample_question,
    whole_findings,
)
from inspector.session.screen.help import help_panel, key_label, search_help_panel
from inspector.session.screen.pages import page_panel
from inspector.session.screen.row_list import RowList
from inspector.session.selection import COMPARISON_TABS, focus, name_of, selected
from inspector.session.state import Failure, Found, State, Tab

if TYPE_CHECKING:
    from inspector.render.diagram.diagram import Diagram
    from inspector.render.drawing.drawing import Drawing

_VERDICTS: dict[bool | None, tuple[str, Tone]] = {
    True: ("match", "good"),
    False: ("differ", "error"),
    None: ("not shown", "warning"),
}
_URGENT_HINTS = ("cancel", "next")
# Those without a key are for a front end with buttons.
_NODE_EDITS = ("bypass", "set-attribute", "replace-weight", "rename", "rename-node", "extract")
_HINTS = {
    "values": (
        "close",
        "pass",
        "next-slice",
        "slice",
        "worst",
        "inputs",
        "save-values",
        "producer",
    ),
    "page": ("close", "search", "inputs", "dims"),
    "graph": (
        "close",
        "next-row",
        "goal",
        "last-repair",
        "open",
        "fold-box",
        "search",
        "next-match",
        "values",
        "back",
        "export",
    ),
    "comparison": (
        *("graph", "goal", "last-repair", "blame", "values", "order", "summary", "open"),
        *("report", "export"),
    ),
    "samples": ("sample", "inputs", "summary", "report"),
    "no comparison": ("inputs", "compare", "changes", "modules"),
    "module": (
        *("open", "graph", "search", "measure", "compare", "export", "plumbing", "cost", "check"),
    ),
    "item": (
        *("out", "search", "next-match", "graph", "producer", "consumer", "back", "values"),
        *("export", "docs", *_NODE_EDITS, "switch-pane"),
    ),
}


@dataclass(frozen=True)
class GraphPane:
    """The graph as text, as a terminal shows it."""

    diagram: Diagram
    # The id of a box or a frame.
    cursor: str
    title: str

    @property
    def colour(self) -> tuple[str, str] | None:
        """That of the box under the cursor, and what it means."""
        box = self.diagram.boxes.get(self.cursor)
        return next((key for key in self.diagram.figure.legend if box and key[0] == box.fill), None)


class Screen:
    def __init__(self, state: State) -> None:
        self._state = state
        self.page = state.page
        self.prompt = state.prompt
        self.clipboard = state.clipboard
        self.finished = state.finished
        self.loss = state.loss
        listing = state.place.listing
        self.tab = "" if isinstance(listing, Found) else listing

    @cached_property
    def heading(self) -> Words:
        state, summary = self._state, self._state.document.summary
        reference, candidate = state.models.reference, state.models.candidate
        if candidate is None:
            figures = f"{plural(summary.nodes, 'node')}, {short_count(summary.parameters)}"
            name = _file_words(state, PurePath(reference.model.name).name, reference)
            return (*name, Span(f"  {figures} parameters", "muted"))
        path = candidate.model.name if isinstance(candidate, Document) else str(candidate)
        names = file_names(reference.model.name, path)
        name, other = map(partial(_file_words, state), names, (reference, candidate))
        whole, shown = whole_findings(state), findings_of(state)
        verdict = () if whole is None else _verdict(whole.comparison)
        if whole and shown and shown.comparison.samples < whole.comparison.samples:
            inside = PurePath(shown.comparison.by_sample[0].sample).name
            verdict += (Span(f"  inside {inside}", "warning", Action("samples")),)
        return (*name, Span(" against ", "muted"), *other, *verdict)

    @cached_property
    def rows(self) -> RowList:
        return RowList(self._state)

    @cached_property
    def panel(self) -> Panel:
        return self.panel_with(columns=8)

    def panel_with(self, columns: int) -> Panel:
        """With this many columns in a grid of numbers. A panel that fails shows why."""
        state = self._state
        if state.prompt is not None and state.prompt.command == "search" and not state.typed:
            return search_help_panel()
        if state.page == "help":
            return help_panel(c for c in COMMANDS.values() if c.group and self._is_offered(c))
        title = COMMANDS[state.page].title if state.page in COMMANDS else ""
        try:
            with view_terms(state.in_notebook):
                return page_panel(state, columns)
        except Pending as pending:
            return Panel(title, (Line(Span(str(pending), "muted")),))
        except Exception as error:
            return failed_panel(error, title)

    @property
    def layout(self) -> Literal["card", "wide", "page", "graph"]:
        """A wide panel wants the whole width, and a page the whole screen and the keys."""
        if self._state.page != "card":
            return "page"
        if shows_graph(self._state):
            return "graph"
        return "wide" if self.tab in COMPARISON_TABS else "card"

    @cached_property
    def status(self) -> Words:
        state = self._state
        if state.message is not None:
            return state.message
        if state.changed_on_disk:
            link = Span(f"Reload ({key_label(COMMANDS['reload'].keys[0])})", "op", Action("reload"))
            return Span(f"{PurePath(state.changed_on_disk).name} changed on disk. ", "error"), link
        if failure := self._unseen_failure():
            return Span(failure.message, "error")
        return Span(f"A path starts at {name_of(state.mark)}", "muted") if state.mark else ""

    @property
    def error(self) -> str | None:
        """Why the last command, or the work that it asked for, was refused or failed."""
        state = self._state
        if state.message is not None and (state.refused or state.message.tone == "error"):
            return state.message.text
        outcome = state.asked.outcome(state) if isinstance(state.asked, Question) else None
        return outcome.message if isinstance(outcome, Failure) else None

    @property
    def has_lanes(self) -> bool:
        return self.layout == "card" and isinstance(selected(self._state), Node | Tensor)

    @property
    def has_two_graphs(self) -> bool:
        return self.layout == "graph" and self.tab in COMPARISON_TABS

    def lanes(self, count: int, width: int = 60) -> Panel:
        state = self._state
        return lanes_panel(state.document.tree, focus(state), count, width, state.plumbing)

    @cached_property
    def graph(self) -> GraphPane | None:
        """None until it is drawn."""
        diagram = diagram_of(self._state) if self.layout == "graph" else None
        if diagram is None:
            return None
        title = diagram.figure.title if self.selected == "/" else self.selected
        return GraphPane(diagram, cursor_in(self._state, diagram), title)

    @property
    def drawing(self) -> Drawing | None:
        return latest_drawing(self._state)

    @cached_property
    def selected(self) -> str:
        return name_of(selected(self._state))

    @property
    def highlighted(self) -> str:
        """The key of the drawing's box that stands for the selection."""
        return "" if self.drawing is None else key_of_selection(self._state, self.drawing._figure)

    @cached_property
    def tabs(self) -> tuple[Command, ...]:
        return self._applicable(get_args(Tab))

    @cached_property
    def commands(self) -> tuple[Command, ...]:
        return self._applicable(tuple(name for name, c in COMMANDS.items() if c.group))

    @cached_property
    def unavailable(self) -> tuple[Command, ...]:
        """For a menu to list last, each with what it waits for in place of its help."""
        applying = {command.name for command in self.commands}
        return tuple(
            replace(command, help=command.when.otherwise, keys=(), prompt=None)
            for command in COMMANDS.values()
            if command.group and self._is_offered(command) and command.name not in applying
        )

    @cached_property
    def hints(self) -> tuple[Command, ...]:
        """The commands that are most likely wanted next, and then help."""
        state, subject = self._state, selected(self._state)
        if state.page != "card":
            kind = "values" if state.page == "values" else "page"
        elif self.layout == "graph":
            kind = "graph"
        elif self.tab == "samples":
            kind = "samples"
        elif isinstance(subject, Pair | Culprit) or self.tab in COMPARISON_TABS:
            kind = "comparison" if findings_of(state) or subject else "no comparison"
        else:
            kind = "module" if isinstance(subject, Branch) else "item"
        unsaved = ("save",) if state.models.unsaved else ()
        names = (*_URGENT_HINTS, *unsaved, *_HINTS[kind], "palette", "quit", "help")
        if not COMMANDS["repair"].when.holds(state):
            names = tuple(name for name in names if name != "goal")
        # Of two commands with one key, only the first gets it.
        hints = self._applicable(names)
        return (
            *self.history,
            *(c for c in hints if not c.keys or self.command_for(c.keys[0]) is c),
        )

    @property
    def history(self) -> tuple[Command, ...]:
        """Undo and redo come together, so that neither takes the other's place under a pointer."""
        is_edited = self._state.undoable or self._state.redoable
        return (COMMANDS["undo"], COMMANDS["redo"]) if is_edited else ()

    def command_for(self, key: str) -> Command | None:
        """If none that has the key applies, the last, which will say why not."""
        having = [command for command in COMMANDS.values() if key in command.keys]
        applying = (command for command in having if command.when.holds(self._state))
        return next(applying, having[-1] if having else None)

    def _is_offered(self, command: Command) -> bool:
        return not (command.terminal_only and self._state.draws)

    def _applicable(self, names: tuple[str, ...]) -> tuple[Command, ...]:
        commands = (COMMANDS[name] for name in names)
        return tuple(c for c in commands if self._is_offered(c) and c.when.holds(self._state))

    def _unseen_failure(self) -> Failure | None:
        """Of the work that has no panel to say so in."""
        state = self._state
        questions = (
            sample_question(state),
            blame_question(state) if state.blaming else None,
            None if self.tab in COMPARISON_TABS else list_question(state),
            ShapesOf(state.document, state.setup),
            drawing_question(state) if state.draws else diagram_question(state),
        )
        outcomes = (question.outcome(state) for question in questions if question is not None)
        return next((outcome for outcome in outcomes if isinstance(outcome, Failure)), None)


def failed_panel(error: Exception, title: str = "") -> Panel:
    return Panel(title, (Notice(Failure.caught(error).message, "error"),))


def _file_words(state: State, name: str, side: object) -> tuple[Span, ...]:
    strong = Span(name, "strong")
    if side in state.models.unsaved:
        return strong, Span(" (edited)", "warning")
    is_older = isinstance(side, Document) and not side.saved
    return (strong, Span(" (before the edits)", "muted")) if is_older else (strong,)


def _verdict(comparison: Comparison) -> tuple[Span, ...]:
    link = Action("summary")
    word, tone = _VERDICTS[comparison.match]
    if comparison._file is not None:
        # The heading names one file, but the verdict is on them all.
        word = f"folders: {word}"
    outputs = [pair for pair in comparison.outputs if pair.judged]
    leading = [p for p in outputs if not is_cache(p.reference, p.reference_shape)] or outputs
    rest = f", error {max(pair.error for pair in leading):.2g}" if leading else ""
    if comparison.decoding is not None and comparison.decoding.wer is not None:
        rest = f", WER {comparison.decoding.wer:.1%}"
    rest += f" {on_generated(comparison)}".rstrip()
    if comparison.skipped:
        rest += f", {comparison.skipped:,} skipped"
    if comparison.warnings:
        rest += "  !"
    return Span(f"  {word}", tone, link), Span(rest, "muted", link)
