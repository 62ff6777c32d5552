"""All that the user has chosen, and the answers that have come in. It is frozen."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

from inspector.analysis.selection import Selector
from inspector.base.errors import InputError, InspectorError, is_debugging
from inspector.base.progress import Progress
from inspector.base.text import visible
from inspector.diff.results import Comparison
from inspector.graph.graph import Graph
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor
from inspector.panels.parts import Panel, Span, Tone
from inspector.runtime.inputs import InputOptions
from inspector.session.document import Document
from inspector.session.entries import Branch, Entries, Subject
from inspector.session.inputs import SessionOptions

Tab: TypeAlias = Literal["modules", "nodes", "weights", "culprits", "pairs", "changes", "samples"]
Page: TypeAlias = Literal[
    "card", "summary", "help", "docs", "cost", "profile", "check", "run", "values", "plot", "result"
]


@dataclass(frozen=True, eq=False)
class Found:
    """A list that a command made. `selector` picks the same nodes for drawing and extracting."""

    title: str
    everything: Entries
    without_plumbing: Entries
    selector: Selector | None = None
    # Of a search: its query, and how many of its rows are tensors.
    query: str = ""
    tensors: int = 0


@dataclass(frozen=True, eq=False)
class Bookmark:
    """What back and forward return to."""

    listing: Tab | Found = "modules"
    cursor: int = 0
    # What is selected, when that is not the row under the cursor.
    picked: Subject | None = None
    # The graph whose nodes are listed, if not the main one, and the calls that led into it.
    graph: Graph | None = None
    calls: tuple[Node, ...] = ()
    # Modules that are open only to show the selection.
    revealed: frozenset[Branch] = frozenset()
    in_candidate: bool = False


@dataclass(frozen=True, eq=False)
class Searched:
    """The last search, and the row of its results that was last gone to."""

    document: Document
    found: Found
    row: int = 0


@dataclass(frozen=True, eq=False)
class LastMove:
    """The last move in a diagram. It holds for as long as `subject` is selected."""

    diagram: object
    subject: Subject | None
    # These are ids of boxes: where it led, all that it could have, and where it came from.
    box: str
    ways: tuple[str, ...] = ()
    before: str = ""


@dataclass(frozen=True, eq=False)
class Models:
    reference: Document
    # A path is a file of saved tensors.
    candidate: Document | Path | None = None

    @property
    def documents(self) -> list[Document]:
        return [side for side in (self.reference, self.candidate) if isinstance(side, Document)]

    @property
    def unsaved(self) -> list[Document]:
        """An original that its own edit was saved over is not waiting to be saved."""
        originals = [document.original for document in self.documents if document.saved]
        return [d for d in self.documents if not (d.saved or d in originals)]


@dataclass(frozen=True, eq=False)
class Version:
    """What undo and redo return to."""

    models: Models
    place: Bookmark
    # The edit between here and there closes a comparison, as an extract does.
    ends_comparison: bool = False


@dataclass(frozen=True, eq=False)
class Asking:
    """An open prompt. The front end holds what is being typed."""

    command: str
    label: str
    offer: str
    example: str
    # Typing replaces the offer. Otherwise it goes on from its end.
    replaceable: bool

    @property
    def text(self) -> str:
        """The offer, with its control characters made visible."""
        return visible(self.offer)

    def meant_by(self, answer: str) -> str:
        return answer.replace(self.text, self.offer, 1)


@dataclass(frozen=True)
class Failure:
    message: str

    @classmethod
    def of(cls, error: Exception) -> Failure:
        if isinstance(error, InspectorError):
            return cls(str(error))
        return cls(f"{type(error).__name__}: {error}. This is a bug in ONNX Inspector.")

    @classmethod
    def caught(cls, error: Exception) -> Failure:
        """For what must not end a front end. While debugging, a bug is raised again."""
        if is_debugging() and not isinstance(error, InspectorError):
            raise error
        return cls.of(error)


class Job:
    """Slow work that runs for as long as the state wants it."""

    title: str

    def work(self, progress: Progress) -> Any:
        raise NotImplementedError

    def finish(self, state: State, outcome: Any) -> State:
        """`outcome` is what `work` gave, or a Failure."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Task(Job):
    """Work that a command started. It gives a function that brings the state up to date."""

    title: str
    run: Callable[[Progress], Callable[[State], State]]
    changes_models: bool = False
    # A prompt asks before any of these is replaced.
    writes: tuple[Path, ...] = ()
    # What to tell the user, if cancelling leaves something behind.
    if_cancelled: str = ""

    def work(self, progress: Progress) -> Callable[[State], State]:
        return self.run(progress)

    def finish(self, state: State, outcome: Callable[[State], State] | Failure) -> State:
        state = replace(state, tasks=tuple(task for task in state.tasks if task is not self))
        if not isinstance(outcome, Failure):
            return outcome(state)
        if state.answered is not None and state.answered[0] is self:
            state = replace(state, prompt=state.answered[1], answered=None)
        return state.saying(outcome.message, "error")


@dataclass(frozen=True, eq=False)
class State:
    models: Models
    setup: SessionOptions
    # Whether the front end has a canvas to keep filled.
    draws: bool = False
    # There, messages name Python's keywords and not flags.
    in_notebook: bool = False
    # The first screen of a large model does not wait for the module tree. A command does.
    indexing: bool = False

    place: Bookmark = Bookmark()
    behind: tuple[Bookmark, ...] = ()
    ahead: tuple[Bookmark, ...] = ()
    undoable: tuple[Version, ...] = ()
    redoable: tuple[Version, ...] = ()

    page: Page = "card"
    result: Panel | None = None
    # The page of the last repair, which took too long to be lost when it is closed.
    repaired: Panel | None = None
    slice: str = ""
    # A body or a function, and the pass or call of it whose values are shown, as in "#3".
    chosen_pass: tuple[Graph | None, str] = (None, "")
    # The list in which a node is shown when the present one lacks it.
    home: Tab = "modules"
    plumbing: bool = False
    # Paths of modules, and the keys of a drawing's boxes.
    unfolded: frozenset[str] = frozenset()
    folded: frozenset[str] = frozenset()
    measure: str = "parameters"
    pair_order: str = "error"
    hops: int = 2
    blaming: bool = False
    # A sample of a comparison that is looked inside in place of its worst, by its row.
    sample: tuple[Comparison, int] | None = None
    # The other ways that the last move could have gone, and where a path starts.
    alternatives: tuple[Node | Tensor, ...] = ()
    mark: Node | Tensor | None = None
    searched: Searched | None = None
    # Whether the graph takes the place of the list, and the columns and lines that it has.
    graphing: bool = False
    room: tuple[int, int] | None = None
    walk: LastMove | None = None

    tasks: tuple[Task, ...] = ()
    # For each kind of question, the last one that was answered, and its answer.
    answers: Mapping[type, tuple[Job, Any]] = field(default_factory=dict)
    changed_on_disk: str = ""
    prompt: Asking | None = None
    # The text of a live prompt that the list now shows.
    typed: str = ""

    # These last until the next command.
    message: Span | None = None
    # Whether the command did not apply, and the question that it put.
    refused: bool = False
    asked: Job | None = None
    clipboard: str = ""
    warned: str = ""
    # If the task that an answer started fails, its prompt comes back to be put right.
    answered: tuple[Task, Asking] | None = None
    finished: bool = False

    @property
    def document(self) -> Document:
        candidate = self.models.candidate
        if self.place.in_candidate and isinstance(candidate, Document):
            return candidate
        return self.models.reference

    @property
    def comparing(self) -> bool:
        return self.models.candidate is not None

    @property
    def kept_documents(self) -> set[Document]:
        """Those that are open, their originals, and those that undo and redo lead to."""
        versions = (*self.undoable, *self.redoable)
        kept = {d for m in (self.models, *(v.models for v in versions)) for d in m.documents}
        return kept | {document.original for document in kept if document.original}

    @property
    def loss(self) -> str:
        """What ending the session now would cost, if anything."""
        if self.tasks:
            return f"{self.tasks[0].title} is not finished"
        return "Edits are not saved" if self.models.unsaved else ""

    def saying(self, text: str, tone: Tone = "plain") -> State:
        return replace(self, message=Span(text, tone))

    def with_inputs(self, inputs: InputOptions) -> State:
        """All that ran is run again, even if the inputs are the same."""
        setup = SessionOptions.of(self.setup.compare, inputs)
        return replace(self, setup=setup, blaming=False, slice="")

    def starting(self, task: Task) -> State:
        if task.changes_models and any(other.changes_models for other in self.tasks):
            return self.saying("The model is being changed. Wait for that, or cancel it.", "error")
        # Windows and macOS do not tell letter cases apart.
        wanted = {str(file.resolve()).casefold() for file in task.writes}
        for file in (file for other in self.tasks for file in other.writes):
            if str(file.resolve()).casefold() in wanted:
                raise InputError(f"{file}: is being written. Wait, or choose another name.")
        return replace(self, tasks=(*self.tasks, task))

    def showing(self, result: Panel) -> State:
        return replace(self, page="result", result=result)

    def showing_repair(self, result: Panel) -> State:
        return replace(self.showing(result), repaired=result)
