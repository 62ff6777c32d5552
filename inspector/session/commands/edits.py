"""Commands that change a model, save it and read it again. Each works on a copy."""

from collections.abc import Callable
from pathlib import Path

from inspector.analysis.selection import Selector
from inspector.base.errors import InputError
from inspector.base.guard import MODEL, Target, guard, same_file
from inspector.base.names import elide
from inspector.base.progress import Progress
from inspector.base.text import listed, plural, shorten, visible
from inspector.edit.table import EditCommand
from inspector.graph.loader import load
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.tensor import Constant, Tensor
from inspector.graph.writer.files import noting_unused_data
from inspector.session.commands.command import Handler, path_in
from inspector.session.commands.comparison import refuse_to_drop_edits, with_models
from inspector.session.commands.history import remembering, replaced
from inspector.session.commands.views import given_files
from inspector.session.document import Document
from inspector.session.inputs import carried_inputs, dims_for
from inspector.session.selection import (
    COMPARISON_TABS,
    address_of,
    candidate_focus,
    focus,
    name_of,
    selector_of,
    to_edit,
)
from inspector.session.state import Bookmark, Models, State, Task
from inspector.tasks.edits import tried_edit

_NAME_WIDTH = 30


def to_save(state: State) -> Document:
    """While comparing with the original, that is the edited model, whichever is listed."""
    document, unsaved = to_edit(state), state.models.unsaved
    return unsaved[0] if unsaved and document not in unsaved else document


def about_edited(state: State) -> str:
    return _about(state, to_edit(state))


def about_saved(state: State) -> str:
    return _about(state, to_save(state))


def subject_of(state: State, edit: EditCommand) -> Node | Tensor | None:
    subjects = (_subject_at(item, edit) for item in _selected_places(state))
    return next((subject for subject in subjects if subject is not None), None)


def editor(edit: EditCommand) -> Handler:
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
    from inspector.edit.extraction import extract_selection

    document, selector = to_edit(state), selector_of(state)
    if document is not state.document:
        around = next(map(address_of, _selected_places(state)), None)
        selector = Selector(around=around, hops=state.hops)
    if selector.is_empty:
        raise InputError("Select a module, a node or a path to extract.")
    refuse_to_drop_edits(state, document)
    dims = dims_for(document, state.setup)

    def change(model: Model, _: Progress) -> tuple[Model, str]:
        piece = extract_selection(model, selector, dims)
        inputs, outputs = (
            [elide(t.name, 24) for t in ends] for ends in (piece.graph.inputs, piece.graph.outputs)
        )
        taken = f"Extracted {plural(len(piece.graph.nodes), 'node')} {selector.words(model)}"
        return piece, f"{taken}: {listed(inputs) or 'no input'} → {listed(outputs)}."

    return _changing(state, "Extracting", change, alone=True)


def unroll(state: State, _: str) -> State:
    dims = dims_for(to_edit(state), state.setup)

    def change(model: Model, _: Progress) -> tuple[Model, str]:
        from inspector.edit.recurrent import layers

        unrolled = layers.unroll(model, dims=dims)
        return unrolled, f"Unrolled: there are now {plural(len(unrolled.graph.nodes), 'node')}."

    return _changing(state, "Unrolling", change)


def save_as(state: State, text: str) -> State:
    """The session goes on with the file that it wrote."""
    path, document, kept = path_in(text), to_save(state), state.kept_documents
    # It may replace the file of any version of itself, which undo reads from the open file.
    own = {d.model.path for d in kept if d.lineage is document.lineage}
    others = [d.model.path for d in state.models.documents if d.lineage is not document.lineage]
    weights = [d.model._files() - own for d in kept]
    guard(Target(path, MODEL), reads=[given_files(state), others, weights])

    def run(progress: Progress) -> Callable[[State], State]:
        notes: list[str] = []
        with noting_unused_data([path], notes.append):
            document.model.save(path, progress=progress)
        for earlier in kept:
            if earlier.model.path is not None and same_file(earlier.model.path, path):
                earlier.stored.outdated = True
        saved = document.written_to(path).indexed()
        said = ". ".join([f"Wrote {path}", *notes])
        return lambda now: replaced(now, {document: saved}).saying(said, "good")

    return state.starting(Task("Saving", run, changes_models=True, writes=(path,)))


def reload(state: State, _: str) -> State:
    """Undo brings back what this discards: edits, or a model that its file no longer holds."""
    documents = state.models.documents
    stale = [document for document in documents if document.model.changed_on_disk()]
    paths = {d: d.model.path for d in stale or documents if d.model.path is not None}

    def run(_: Progress) -> Callable[[State], State]:
        fresh = {before: Document(load(path), before).indexed() for before, path in paths.items()}

        def update(now: State) -> State:
            for document in stale:
                document.stored.outdated = True
            # Files of inputs are read again too.
            now = now.with_inputs(now.setup.inputs)
            now = now if all(document.saved for document in fresh) else remembering(now)
            return replaced(now, fresh).saying("Reloaded.", "good")

        return update

    return state.starting(Task("Reloading", run, changes_models=True))


def _about(state: State, document: Document) -> str:
    """The start of a prompt or a message, where two models are open."""
    if not isinstance(state.models.candidate, Document):
        return ""
    side = "Candidate" if document is state.models.candidate else "Reference"
    return f"{side} {shorten(visible(Path(document.model.name).name), _NAME_WIDTH)}: "


def _selected_places(state: State) -> list[Node | Tensor]:
    document = to_edit(state)
    if state.place.listing in COMPARISON_TABS and document is state.models.candidate:
        return candidate_focus(state, document.model)
    return [] if (item := focus(state)) is None else [item]


def _subject_at(item: Node | Tensor, edit: EditCommand) -> Node | Tensor | None:
    if isinstance(item, Tensor):
        return item.producer if edit.subject == "node" else item
    if edit.name == "replace-weight":
        return next((tensor for tensor in item.inputs if isinstance(tensor, Constant)), None)
    return next((t for t in item.outputs if t.name), None) if edit.subject == "tensor" else item


def _changing(
    state: State,
    title: str,
    change: Callable[[Model, Progress], tuple[Model | None, str]],
    alone: bool = False,
) -> State:
    document, about = to_edit(state), about_edited(state)

    def run(progress: Progress) -> Callable[[State], State]:
        model, report = change(document.model, progress)
        if model is None:
            return lambda now: now.saying(about + report, "warning")
        carried = carried_inputs(document, model, state.setup, progress)
        edited = document.edited(model, carried).indexed()

        def update(now: State) -> State:
            now = remembering(now, ends_comparison=alone and now.comparing)
            if alone:
                now = with_models(now, Models(edited), Bookmark(now.home))
            else:
                now = replaced(now, {document: edited})
            return now.saying(about + report, "good")

        return update

    return state.starting(Task(title, run, changes_models=True))
