"""Commands that change the model, save it, and take a change back. Each works on a copy."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from inspector.base.errors import InputError, UnknownNameError
from inspector.base.files import refuse_to_overwrite
from inspector.base.progress import Progress
from inspector.base.text import plural
from inspector.edit.table import Edit
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.tensor import Constant, Tensor
from inspector.session.commands.command import Handler
from inspector.session.commands.comparison import with_models
from inspector.session.commands.cursor import place_in
from inspector.session.commands.prompts import path_in
from inspector.session.commands.views import source_files
from inspector.session.document import Document
from inspector.session.kept_inputs import carried_inputs
from inspector.session.questions import dims_for
from inspector.session.selection import (
    COMPARISON_TABS,
    focus,
    focused_node,
    focused_tensor,
    name_of,
    selector_of,
)
from inspector.session.state import Found, Models, Place, State, Task
from inspector.tasks.edits import tried_edit

_MOST_UNDO_STEPS = 50


def subject_of(state: State, edit: Edit) -> Node | Tensor | None:
    item = focus(state)
    if edit.name == "replace-weight" and isinstance(item, Node):
        return next((tensor for tensor in item.inputs if isinstance(tensor, Constant)), None)
    finders = {"node": focused_node, "tensor": focused_tensor}
    return finders.get(edit.subject or "", focus)(state)


def editor(edit: Edit) -> Handler:
    def run_edit(state: State, argument: str) -> State:
        argument = argument or edit.prefill(name_of(subject_of(state, edit)))

        def change(model: Model, progress: Progress) -> tuple[Model | None, str]:
            result = tried_edit(model, edit.name, argument, progress)
            if not result.changes:
                return None, "There was nothing to change."
            more = len(result.changes) - 1
            return result.model, result.changes[0] + (f" (and {more:,} more)" if more else "")

        return _changing(state, "Editing", change)

    return run_edit


def extract(state: State, _: str) -> State:
    selector, dims = selector_of(state), dims_for(state.document, state.setup)
    if selector.is_empty:
        raise InputError("Select a module, a node or a path to extract.")

    def change(model: Model, _: Progress) -> tuple[Model, str]:
        from inspector.edit.extraction import extract_selection

        part = extract_selection(model, selector, dims)
        return part, f"Extracted {plural(len(part.graph.nodes), 'node')}."

    return _changing(state, "Extracting", change, alone=True)


def unroll(state: State, _: str) -> State:
    dims = dims_for(state.document, state.setup)

    def change(model: Model, _: Progress) -> tuple[Model, str]:
        from inspector.edit.recurrent import layers

        unrolled = layers.unroll(model, dims=dims)
        return unrolled, f"Unrolled: there are now {plural(len(unrolled.graph.nodes), 'node')}."

    return _changing(state, "Unrolling", change)


def undo(state: State, _: str) -> State:
    undone = with_models(state, *state.undoable[-1])
    redoable = (*state.redoable, (state.models, state.place))
    return replace(undone, undoable=state.undoable[:-1], redoable=redoable).saying("Undone.")


def redo(state: State, _: str) -> State:
    redone = with_models(state, *state.redoable[-1])
    undoable = (*state.undoable, (state.models, state.place))
    return replace(redone, redoable=state.redoable[:-1], undoable=undoable).saying("Redone.")


def to_save(state: State) -> Document:
    """While comparing with the original, that is the edited model, whichever is listed."""
    unsaved = [document for document in state.models.documents if not document.saved]
    return unsaved[0] if unsaved and state.document.saved else state.document


def save_as(state: State, text: str) -> State:
    """The session goes on with the file that it wrote."""
    path, document = path_in(text), to_save(state)
    own = [d.model.path for d in (document, document.original) if d is not None]
    refuse_to_overwrite(path, [file for file in source_files(state) if file not in own])

    def run(progress: Progress) -> Callable[[State], State]:
        document.model.save(path, progress=progress)
        written = Document.open(path).model
        saved = Document(written, document.original, carried=document.carried).indexed()
        return lambda now: _replaced(now, {document: saved}).saying(f"Wrote {path}", "good")

    return state.starting(Task("Saving", run, changes_models=True))


def reload(state: State, _: str) -> State:
    """Undo brings back edits that this discards."""
    documents = state.models.documents
    stale = [d for d in documents if d.model.changed_on_disk()] or documents
    paths: dict[Document, Path] = {d: d.model.path for d in stale if d.model.path is not None}

    def run(_: Progress) -> Callable[[State], State]:
        fresh = {document: Document.open(path).indexed() for document, path in paths.items()}

        def update(now: State) -> State:
            # Files of inputs are read again too.
            now = replace(now, setup=replace(now.setup))
            now = now if all(document.saved for document in fresh) else _remembering(now)
            return _replaced(now, fresh).saying("Reloaded.", "good")

        return update

    return state.starting(Task("Reloading", run, changes_models=True))


def _changing(
    state: State,
    title: str,
    change: Callable[[Model, Progress], tuple[Model | None, str]],
    alone: bool = False,
) -> State:
    document = state.document

    def run(progress: Progress) -> Callable[[State], State]:
        model, report = change(document.model, progress)
        if model is None:
            return lambda now: now.saying(report, "warning")
        carried = carried_inputs(document, model, state.setup, progress)
        original = document.original or document
        edited = Document(model, original, saved=False, carried=carried).indexed()

        def update(now: State) -> State:
            now = _remembering(now)
            if alone:
                return with_models(now, Models(edited), Place(now.home)).saying(report, "good")
            return _replaced(now, {document: edited}).saying(report, "good")

        return update

    return state.starting(Task(title, run, changes_models=True))


def _remembering(state: State) -> State:
    undoable = (*state.undoable[1 - _MOST_UNDO_STEPS :], (state.models, state.place))
    return replace(state, undoable=undoable, redoable=())


def _replaced(state: State, successors: dict[Document, Document]) -> State:
    """The selection stays on what has its name, or else on the same row."""
    reference, candidate = state.models.reference, state.models.candidate
    if isinstance(candidate, Document):
        candidate = successors.get(candidate, candidate)
    models = Models(successors.get(reference, reference), candidate)
    before, item = state.place, focus(state)
    tab = state.home if isinstance(before.listing, Found) else before.listing
    cursor = before.cursor if tab == before.listing else 0
    changed = with_models(state, models, Place(tab, cursor, in_candidate=before.in_candidate))
    if item is None or tab in COMPARISON_TABS or tab == "weights":
        return changed
    model = changed.document.model
    for name in (name_of(item), item.id) if isinstance(item, Node) else (name_of(item),):
        with suppress(UnknownNameError):
            twin = model.node(name) if isinstance(item, Node) else model.tensor(name)
            return replace(changed, place=place_in(changed, tab, twin))
    return changed
