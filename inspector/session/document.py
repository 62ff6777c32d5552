"""A model that no longer changes, and the indexes on it, each made when first needed."""

import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from onnx import GraphProto, helper

from inspector.analysis.hierarchy import ModuleTree, module_tree
from inspector.analysis.modules import Repeat, modules_in
from inspector.analysis.search import Finder
from inspector.analysis.shapes import Shapes, input_symbols
from inspector.analysis.summary import summarize
from inspector.base.collector import paused_collector
from inspector.base.exports import export_in
from inspector.graph.graph import Graph
from inspector.graph.loader import ModelLike, load
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.storage.skeleton import skeleton_of
from inspector.graph.weights import element_count
from inspector.runtime.inputs import InputOptions
from inspector.runtime.inputs.entries import Values
from inspector.runtime.recording import Recording
from inspector.session.entries import Branch, Entries, Outline, Subject

# The first screen opens modules until the tree fills the list of a small terminal.
_FIRST_ROWS = 18


@dataclass(frozen=True, eq=False)
class UntracedReference:
    """A side that has no graph until it is compared: a module, saved tensors or an export."""

    source: Any
    # Arguments of `forward`, which only the comparison can take.
    example: Any = None

    @cached_property
    def is_export(self) -> bool:
        return export_in(self.source) is not None

    def inputs(self, chosen: InputOptions) -> InputOptions:
        return replace(chosen, source=self.example) if chosen.source is None else chosen


@dataclass(frozen=True, eq=False)
class Carried:
    """What stands for a source of inputs that an edited model no longer takes."""

    source: object
    # None if they could not be computed, and so are generated.
    samples: tuple[dict[str, Any], ...] | None
    # Of the files that they were computed from. A recording depends on none.
    stamps: object = None


@dataclass(eq=False)
class Stored:
    """A model as it was read. Undo does not undo the disk, so all states share this."""

    model: Model
    # The session has since written, or read, something else under its name.
    outdated: bool = False


class Document:
    def __init__(
        self, model: Model, before: "Document | None" = None, carried: Carried | None = None
    ) -> None:
        """It takes the place of `before`."""
        self.model = model
        self.carried = carried
        # The same for all that follow each other by edits, saves and reloads.
        self.lineage: object = before.lineage if before else object()
        # What the first edit started from.
        self.original: Document | None = None
        # What it is a recording of.
        self.origin: UntracedReference | None = None
        self.stored = Stored(model)
        self._is_as_stored = True
        self.summary = summarize(model)
        self._lock = threading.Lock()
        self._tree: ModuleTree | None = None
        self._lists: dict[tuple[int, bool], Entries] = {}
        self._outline: tuple[object, Outline] | None = None
        self._finder: tuple[object, Finder] | None = None

    @classmethod
    def open(cls, source: ModelLike) -> "Document":
        """The caller may go on changing a Model of theirs."""
        return cls(source.copy() if isinstance(source, Model) else load(source))

    @classmethod
    def made_by(
        cls,
        origin: UntracedReference,
        model: Model,
        inputs: object = None,
        feeds: Values | None = None,
    ) -> "Document":
        """A recording, or an export's file, runs on one sample, whatever the `inputs` were."""
        feeds = model.feeds if isinstance(model, Recording) else feeds
        samples = None if feeds is None else (dict(feeds),)
        document = cls(model, None, Carried(inputs, samples))
        document.origin = origin
        return document

    @classmethod
    def blank(cls, origin: UntracedReference) -> "Document":
        """What is shown until the comparison gives it a graph."""
        model, source = load(helper.make_model(GraphProto(name="blank"))), origin.source
        is_file = isinstance(source, str | os.PathLike)
        model.name = os.fspath(source) if is_file else type(source).__name__
        return cls.made_by(origin, model)

    def edited(self, model: Model, carried: Carried | None) -> "Document":
        edited = Document(model, self, carried)
        edited.original, edited.stored = self.original or self, self.stored
        # An edit may take back an earlier one.
        edited._is_as_stored = skeleton_of(model).proto == skeleton_of(self.stored.model).proto
        return edited

    def written_to(self, path: Path) -> "Document":
        written = Document(load(path), self, self.carried)
        written.original = self.original
        return written

    @property
    def is_of_export(self) -> bool:
        return self.origin is not None and self.origin.is_export

    @property
    def saved(self) -> bool:
        """Whether it is what its file holds."""
        return self._is_as_stored and not self.stored.outdated

    def indexed(self) -> "Document":
        """For a job to call, so that showing it is quick."""
        self.outline(self.first_opened, plumbing=False)
        return self

    @property
    def stem(self) -> str:
        return Path(self.model.name).stem if self.model.path else "model"

    @property
    def tree(self) -> ModuleTree:
        # A job and a command may both ask, and must get the same modules.
        if self._tree is None:
            with self._lock, paused_collector():
                self._tree = self._tree or module_tree(self.model)
        return self._tree

    @cached_property
    def symbols(self) -> list[str]:
        return list(input_symbols(self.model))

    @cached_property
    def weights(self) -> Entries:
        """Largest first."""
        weights = (weight for graph in self.model.graphs() for weight in graph.initializers)
        return Entries(sorted(weights, key=element_count, reverse=True))

    @cached_property
    def first_opened(self) -> frozenset[Branch]:
        opened: set[Branch] = set()
        waiting: list[Branch] = [self.tree.root]
        rows = 1
        while waiting:
            branch = max(waiting, key=lambda branch: branch.node_count)
            waiting.remove(branch)
            children = self.children(branch, plumbing=False).subjects
            inner = [child for child in children if isinstance(child, Branch)]
            fits = rows + len(children) <= _FIRST_ROWS
            if not opened or (fits and inner and not isinstance(branch, Repeat)):
                opened.add(branch)
                rows += len(children)
                waiting += inner if fits else []
        return frozenset(opened)

    def is_plumbing(self, subject: Subject) -> bool:
        return isinstance(subject, Node) and subject in self.tree.constants

    def without_plumbing(self, subjects: Sequence[Subject]) -> Entries:
        """A list that has nothing else keeps its plumbing."""
        kept = [subject for subject in subjects if not self._only_plumbing(subject)] or subjects
        return Entries(kept, hidden=len(subjects) - len(kept))

    def nodes(self, graph: Graph, plumbing: bool) -> Entries:
        key = (id(graph), plumbing)
        if key not in self._lists:
            nodes = graph.sorted_nodes()
            self._lists[key] = Entries(nodes) if plumbing else self.without_plumbing(nodes)
        return self._lists[key]

    def children(self, branch: Branch, plumbing: bool) -> Entries:
        """In the order of the data. Modules come first where loose nodes would bury them."""
        key = (id(branch), plumbing)
        if key not in self._lists:
            children: list[Node | Branch] = (
                [*branch.members]
                if isinstance(branch, Repeat)
                else [*branch.folded_children(), *branch.nodes]
            )
            children.sort(key=self._place)
            own = (c for c in children if isinstance(c, Node) and not self.is_plumbing(c))
            if sum(1 for _ in own) > _FIRST_ROWS:
                children.sort(key=lambda child: isinstance(child, Node))
            self._lists[key] = Entries(children) if plumbing else self.without_plumbing(children)
        return self._lists[key]

    def outline(self, opened: frozenset[Branch], plumbing: bool) -> Outline:
        if self._outline is None or self._outline[0] != (opened, plumbing):
            hidden = 0 if plumbing else self._plumbing_count
            outline = Outline(self.tree.root, lambda b: self.children(b, plumbing), opened, hidden)
            self._outline = (opened, plumbing), outline
        return self._outline[1]

    def branch(self, path: str) -> Branch | None:
        return self._branches.get(path)

    def finder(self, shapes: Shapes, errors: dict[str, float] | None) -> Finder:
        if self._finder is None or self._finder[0] != (shapes, errors):
            self._finder = (shapes, errors), Finder(self.model, shapes, errors, self.tree)
        return self._finder[1]

    @cached_property
    def _branches(self) -> dict[str, Branch]:
        modules = list(self.tree.modules())
        repeats = {module.repeat for module in modules if module.repeat is not None}
        return {m.path: m for m in modules} | {repeat.path: repeat for repeat in repeats}

    @cached_property
    def _plumbing_count(self) -> int:
        return sum(map(self.is_plumbing, self.tree.root.all_nodes()))

    def first_worker(self, branch: Branch) -> Node | None:
        nodes = (node for module in modules_in(branch) for node in module.all_nodes())
        return next((node for node in nodes if not self.is_plumbing(node)), None)

    def _only_plumbing(self, subject: Subject) -> bool:
        if isinstance(subject, Branch):
            return self.first_worker(subject) is None
        return self.is_plumbing(subject)

    def _place(self, child: Node | Branch) -> int:
        if isinstance(child, Node):
            return self.tree.place(child)
        node = self.first_worker(child) or next(modules_in(child)[0].all_nodes(), None)
        return 0 if node is None else self.tree.place(node)
