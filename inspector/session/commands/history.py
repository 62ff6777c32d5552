"""The versions of the open models: one taking another's place, undo and redo."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from inspector.base.errors import UnknownNameError
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor
from inspector.session.commands.comparison import with_models
from inspector.session.commands.cursor import place_in
from inspector.session.commands.links import searching_again
from inspector.session.document import Document
from inspector.session.selection import COMPARISON_TABS, entries_of, focus, name_of
from inspector.session.state import Bookmark, Found, Models, State, Version

_MOST_VERSIONS = 50


def remembering(state: State, ends_comparison: bool = False) -> State:
    version = Version(state.models, state.place, ends_comparison)
    return replace(state, undoable=(*state.undoable[1 - _MOST_VERSIONS :], version), redoable=())


def undo(state: State, _: str) -> State:
    undone, left = _returned(state, state.undoable[-1])
    undone = replace(undone, undoable=state.undoable[:-1], redoable=(*state.redoable, left))
    return undone.saying("Undone.")


def redo(state: State, _: str) -> State:
    redone, left = _returned(state, state.redoable[-1])
    redone = replace(redone, redoable=state.redoable[:-1], undoable=(*state.undoable, left))
    return redone.saying("Redone.")


def replaced(state: State, successors: Mapping[Document, Document]) -> State:
    """The selection stays on what has its name, or else on the same row."""
    reference, candidate = state.models.reference, state.models.candidate
    # A model that is compared with itself changes as the candidate.
    if reference is not candidate:
        reference = successors.get(reference, reference)
    if isinstance(candidate, Document):
        candidate = successors.get(candidate, candidate)
    before, item = state.place, focus(state)
    tab = state.home if isinstance(before.listing, Found) else before.listing
    cursor = before.cursor if tab == before.listing else 0
    place = Bookmark(tab, cursor, in_candidate=before.in_candidate)
    changed = searching_again(with_models(state, Models(reference, candidate), place))
    if isinstance(before.listing, Found) and before.listing.query and changed.searched:
        place = replace(place, listing=changed.searched.found, cursor=before.cursor)
        changed = replace(changed, place=place)
    if item is None or tab in COMPARISON_TABS or tab == "weights":
        return changed
    twin = _twin(item, changed.document.model)
    if twin is None:
        return changed
    if isinstance(place.listing, Found):
        row = entries_of(changed).index(twin)
        return changed if row is None else replace(changed, place=replace(place, cursor=row))
    return replace(changed, place=place_in(changed, tab, twin))


def _twin(item: Node | Tensor, model: Model) -> Node | Tensor | None:
    for name in (name_of(item), item.id) if isinstance(item, Node) else (name_of(item),):
        with suppress(UnknownNameError):
            return model.node(name) if isinstance(item, Node) else model.tensor(name)
    return None


def _returned(state: State, version: Version) -> tuple[State, Version]:
    """The state at `version`, and the version that it leaves.

    Opening or closing a comparison is no edit, and so it stays as it is.
    """
    now, then = state.models, version.models
    left = Version(now, state.place, version.ends_comparison)
    # Where both sides have one lineage, the candidate is the one that was edited.
    latest = {document.lineage: document for document in now.documents}
    earlier = {latest[d.lineage]: d for d in then.documents if d.lineage in latest}
    is_whole = version.ends_comparison and (now.candidate is None) != (then.candidate is None)
    if is_whole or _lineages(now) == _lineages(then) or all(a is b for a, b in earlier.items()):
        return searching_again(with_models(state, then, version.place)), left
    return replaced(state, earlier), left


def _lineages(models: Models) -> list[object]:
    sides = models.reference, models.candidate
    return [side.lineage if isinstance(side, Document) else side for side in sides]
