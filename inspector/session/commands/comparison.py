"""Commands on two models."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from inspector.base.errors import InputError, UnknownNameError
from inspector.base.guard import MODEL, PAGE, Target, reproducer_targets
from inspector.base.progress import Progress
from inspector.base.text import did_you_mean
from inspector.diff.results import Culprit, SampleResult
from inspector.graph.loader import ModelLike
from inspector.graph.names import tensor_address
from inspector.runtime.graphless import holds_predictions, holds_tensors, names_ir
from inspector.session.commands.command import path_in
from inspector.session.commands.cursor import going_to, keeping_selection, to_row, whole_number
from inspector.session.commands.links import open_selected, select_in
from inspector.session.commands.views import choice_after, guarded, writing
from inspector.session.document import Document
from inspector.session.findings import PAIR_ORDERS, ComparisonReport
from inspector.session.questions import (
    awaited_findings,
    blame_question,
    comparison_question,
    findings_of,
    put,
    sample_question,
    verdict_of,
)
from inspector.session.selection import cursor_of, focused_tensor, selected, selected_pair, to_edit
from inspector.session.state import Bookmark, Models, State, Task


def open_candidate(source: ModelLike) -> Document | Path:
    if isinstance(source, str | Path) and (
        holds_tensors(source) or holds_predictions(source) or names_ir(source)
    ):
        return Path(source)
    return Document.open(source)


def with_models(state: State, models: Models, place: Bookmark) -> State:
    """Whatever points into the models that were open goes with them."""
    for task in state.tasks:
        if task.changes_models:
            raise InputError(f"{task.title} is not finished. Wait for it, or cancel it.")
    return replace(
        state,
        models=models,
        place=place,
        behind=(),
        ahead=(),
        alternatives=(),
        mark=None,
        page="card",
        result=None,
        slice="",
        typed="",
        blaming=False,
        changed_on_disk="",
    )


def refuse_to_drop_edits(state: State, *kept: Document) -> None:
    for document in state.models.unsaved:
        if document not in kept:
            name = Path(document.model.name).name
            raise InputError(f"{name}: its edits would be lost. Save or undo them first.")


def compare_with(state: State, text: str) -> State:
    path = path_in(text)
    refuse_to_drop_edits(state, state.models.reference)

    def run(_: Progress) -> Callable[[State], State]:
        models = replace(state.models, candidate=open_candidate(path))
        return lambda now: _comparing(now, models)

    return state.starting(Task(f"Opening {path.name}", run, changes_models=True))


def compare_with_original(state: State, _: str) -> State:
    document = to_edit(state)
    assert document.original is not None
    refuse_to_drop_edits(state, document)
    return _comparing(state, Models(document.original, document))


def _comparing(state: State, models: Models) -> State:
    state = with_models(state, models, Bookmark("culprits"))
    return put(state, comparison_question(state))


def stop_comparing(state: State, _: str) -> State:
    """The model that was edited is the one to keep."""
    models, candidate = state.models, state.models.candidate
    is_edit = isinstance(candidate, Document) and candidate.original is models.reference
    kept = next(iter(models.unsaved), models.documents[-1] if is_edit else state.document)
    refuse_to_drop_edits(state, kept)
    return with_models(state, Models(kept), Bookmark(state.home))


def next_order(state: State, order: str) -> State:
    ordered = replace(state, pair_order=choice_after(state.pair_order, PAIR_ORDERS, order))
    return (
        keeping_selection(state, ordered)
        if ordered.pair_order == PAIR_ORDERS[-1]
        else to_row(ordered, "0")
    )


def select_pair(state: State, name: str) -> State:
    """Without a name, the pair of the selected tensor."""
    findings = awaited_findings(state)
    tensor = focused_tensor(state)
    if name or tensor is None:
        pair = findings.pair_of(name)
    else:
        name = tensor_address(tensor)
        pair = selected_pair(state) or findings.pair_of(name, state.place.in_candidate)
    if pair is None:
        hint = did_you_mean(name, findings.errors(False), "See the list of pairs.")
        raise UnknownNameError(f"{name!r} has no partner. {hint}")
    row = findings.pairs(state.pair_order).index(pair) or 0
    return replace(going_to(state, Bookmark("pairs", row)), page="card")


def select_culprit(state: State, index: str) -> State:
    # The summary numbers the culprits of the whole comparison.
    if state.page == "summary":
        state = replace(state, sample=None)
    return replace(to_row(going_to(state, Bookmark("culprits")), index), page="card")


def show_file(state: State, name: str) -> State:
    """Of two exports. Without a name, the next of those that differ."""
    question = comparison_question(state)
    shown = question.answer(state).comparison
    names = tuple(file.file for file in shown.files if file.differs or file.file == shown._file)
    if not names[1:]:
        raise InputError("That needs two folders in which several files differ.")
    refuse_to_drop_edits(state)
    name = choice_after(shown._file or "", names, name)
    state = replace(state, sample=None, blaming=False, page="card")
    return question.finish(state, ComparisonReport(shown.in_file(name)))


def open_sample(state: State, row: str) -> State:
    """Culprits, pairs and values are then those of this sample. The worst has them already."""
    whole = comparison_question(state).answer(state).comparison if state.comparing else None
    if whole is None or not whole.by_sample:
        raise InputError("There are no samples to look inside. Compare two models that run.")
    if row:
        state = to_row(going_to(state, Bookmark("samples")), row)
    index = cursor_of(state)
    is_known = whole.by_sample[index]._index == whole._worst_index
    state = replace(state, sample=None if is_known else (whole, index), blaming=False, page="card")
    return going_to(put(state, sample_question(state)), Bookmark("culprits"))


def open_row(state: State, _: str) -> State:
    is_sample = isinstance(selected(state), SampleResult)
    return open_sample(state, "") if is_sample else open_selected(state, "")


def select_candidate(state: State, name: str) -> State:
    return select_in(state, name, in_candidate=True)


def switch_model(state: State, _: str) -> State:
    """To the partner of the selection, where it has one."""
    to_candidate = not state.place.in_candidate
    findings, tensor = findings_of(state), focused_tensor(state)
    pair = selected_pair(state)
    if pair is None and findings is not None and tensor is not None:
        pair = findings.pair_of(tensor_address(tensor), state.place.in_candidate)
    if pair is None:
        return replace(going_to(state, Bookmark(state.home, in_candidate=to_candidate)), mark=None)
    return select_in(state, pair.candidate if to_candidate else pair.reference, to_candidate)


def blame(state: State, _: str) -> State:
    asked = put(state, blame_question(state))
    return replace(going_to(asked, Bookmark("culprits")), blaming=True, page="card")


def repair_offer(state: State) -> str:
    candidate = state.models.candidate
    stem = candidate.stem if candidate is not None else "model"
    return f"{min(3, len(verdict_of(state).culprits))} {stem}.repaired.onnx"


def repair(state: State, text: str) -> State:
    from inspector.panels.diff.repair import repair_panel

    number, _, file = text.strip().partition(" ")
    if not file:
        raise InputError(f"Give a number of regions and a file, as in {repair_offer(state)}.")
    count, path = whole_number(number), path_in(file)
    if count < 1:
        raise InputError("Restore at least one region.")
    files = guarded(state, Target(path, MODEL))
    comparison = verdict_of(state)

    def run(progress: Progress) -> Callable[[State], State]:
        panel = repair_panel(comparison.repair(count, path, progress=progress))
        return lambda now: now.showing_repair(panel)

    return state.starting(Task("Repairing", run, writes=files))


def show_last_repair(state: State, _: str) -> State:
    assert state.repaired is not None
    return state.showing(state.repaired)


def write_reproducer(state: State, text: str) -> State:
    from inspector.panels.diff.repair import reproducer_panel

    folder, comparison = path_in(text), awaited_findings(state).comparison
    files = guarded(state, *reproducer_targets(folder))
    index = cursor_of(state) if isinstance(selected(state), Culprit) else 0

    def run(progress: Progress) -> Callable[[State], State]:
        panel = reproducer_panel(comparison.write_reproducer(folder, index, progress=progress))
        return lambda now: now.showing(panel)

    return state.starting(Task("Writing a reproducer", run, writes=files))


def write_report(state: State, text: str) -> State:
    from inspector.render.html import report

    write = partial(report.write_report, verdict_of(state))
    return writing(state, text, "Writing the report", write, PAGE)
