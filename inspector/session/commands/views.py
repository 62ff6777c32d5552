"""Commands that open pages, set inputs, look at values, and write what is seen."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from inspector.analysis.selection import Selector
from inspector.base.errors import InputError
from inspector.base.guard import ARRAY, Format, Target, guard
from inspector.base.progress import Progress
from inspector.base.text import listed, plural
from inspector.graph.graph import Graph
from inspector.graph.names import STEP, tensor_address
from inspector.graph.value_type import shape_text
from inspector.runtime.inputs import InputOptions, prepare_inputs
from inspector.runtime.inputs.data.dataset import Dataset, dataset
from inspector.runtime.inputs.sizes import check_dims
from inspector.session.commands.command import Handler, path_in
from inspector.session.commands.cursor import open_tab, whole_number
from inspector.session.drawings import drawing_question
from inspector.session.jobs import list_question, page_question, values_question
from inspector.session.questions import ShapesOf, Viewed, put
from inspector.session.screen.module_figures import MEASURES
from inspector.session.selection import focused_tensor, name_of, selected, selected_pair
from inspector.session.state import Failure, Page, State, Tab, Task

_LONGEST_FILE_STEM = 60


def page_opener(page: Page) -> Handler:
    """Asking again closes the page, or tries again if it had failed."""

    def open_page(state: State, _: str) -> State:
        opened = replace(state, page=page, result=None)
        question = page_question(opened)
        has_failed = question is not None and isinstance(question.outcome(state), Failure)
        if state.page == page and not has_failed:
            return replace(state, page="card")
        return put(opened, question)

    return open_page


def tab_opener(tab: Tab) -> Handler:
    def open_and_retry(state: State, _: str) -> State:
        opened = open_tab(state, tab)
        return put(opened, list_question(opened))

    return open_and_retry


def choice_after(now: str, choices: tuple[str, ...], wanted: str) -> str:
    """The one that is wanted, or else the next."""
    if wanted and wanted not in choices:
        raise InputError(f"{wanted!r} is no choice here. Choose from {', '.join(choices)}.")
    return wanted or choices[(choices.index(now) + 1) % len(choices)]


def next_measure(state: State, measure: str) -> State:
    state = replace(state, measure=choice_after(state.measure, tuple(MEASURES), measure))
    return put(state, list_question(state))


def set_hops(state: State, text: str) -> State:
    hops = Selector(hops=whole_number(text)).hops
    return replace(state, hops=hops).saying(f"Drawings and extracts reach {plural(hops, 'step')}.")


def copy_name(state: State, _: str) -> State:
    name = name_of(selected(state))
    return replace(state, clipboard=name).saying(f"Copied {name}")


def inputs_text(state: State) -> str:
    data = Dataset.of(state.setup.inputs.source)
    if data.inputs is None and len(data.texts) == 1:
        return f'"{data.texts[0]}"'
    return str(data.inputs) if isinstance(data.inputs, str | Path) else ""


def set_inputs(state: State, text: str) -> State:
    """Words in quotes are a text. Sizes that were set would contradict the file's, so they go."""
    source, origin = None, "generated"
    if text.strip():
        path, kept = path_in(text), Dataset.of(state.setup.inputs.source)
        quoted = re.fullmatch(r'\s*"(.+)"\s*', text)
        if quoted and not os.path.lexists(path):
            source = dataset(None, text=quoted[1], preprocess=kept.preprocess, chat=kept.chat)
            origin = "from text"
        else:
            source, origin = kept.with_inputs(path), f"from {path.name}"
    options = InputOptions(source, seed=state.setup.inputs.seed)

    def read(_: Progress) -> Callable[[State], State]:
        if state.models.reference.is_of_export:
            # They are the encoder's, whichever file is shown.
            return lambda now: now.with_inputs(options).saying(f"Inputs {origin}.", "good")
        feeds = prepare_inputs(state.models.reference.model, options).first.feeds
        shapes = [f"{n}{shape_text(getattr(v, 'shape', None))}" for n, v in feeds.items()]
        said = f"Inputs {origin}: {listed(shapes, 4)}."
        return lambda now: now.with_inputs(options).saying(said, "good")

    return state.starting(Task("Reading inputs", read))


def dims_text(state: State) -> str:
    dims = state.setup.inputs.dims
    return " ".join(f"{name}={dims.get(name, '')}" for name in state.document.symbols)


def set_dims(state: State, text: str) -> State:
    """A name with no size is free again."""
    setting = re.compile(r"[\s,]*([^=]+?)\s*=\s*(\d{0,18})(?=[\s,]|$)")
    if setting.sub("", text).strip(" ,"):
        raise InputError(f"Cannot read {text!r}. Write sizes as in batch=2 length=128.")
    dims = {name: int(size) for name, size in setting.findall(text) if size}
    check_dims(state.document.model, dims)
    said = ", ".join(f"{name} is {size:,}" for name, size in dims.items())
    changed = state.with_inputs(replace(state.setup.inputs, dims=dims))
    return changed.saying(f"Now {said or 'every dimension is free'}.", "good")


def viewed_values(state: State) -> Viewed | None:
    question = values_question(state) if state.page == "values" else None
    return None if question is None else question.known(state)


def _viewed(state: State) -> Viewed:
    viewed = viewed_values(state)
    assert viewed is not None
    return viewed


def slice_text(state: State) -> str:
    from inspector.panels.values.viewer import plane_of

    return plane_of(_viewed(state).values, state.slice).text


def set_slice(state: State, text: str) -> State:
    sliced = replace(state, slice=text)
    slice_text(sliced)
    return sliced


def viewed_body(state: State) -> Graph | None:
    """The body or the function whose values are open, or failed to."""
    is_open = state.page == "values" and selected_pair(state) is None
    tensor = focused_tensor(state) if is_open else None
    return None if tensor is None or tensor.graph is state.document.model.graph else tensor.graph


def set_pass(state: State, text: str) -> State:
    """The note offers whole keys, so one of those will do too."""
    tensor = focused_tensor(state)
    assert tensor is not None
    chosen = text.strip()
    for start in (tensor_address(tensor), tensor.name, ""):
        chosen = chosen.removeprefix(start + STEP)
    state = replace(state, chosen_pass=(tensor.graph, chosen and STEP + chosen))
    return replace(state, asked=values_question(state))


def slice_mover(by: int) -> Handler:
    """Counts through the fixed axes as an odometer does: the last one turns fastest."""

    def to_slice(state: State, _: str) -> State:
        from inspector.panels.values.viewer import plane_of

        plane = plane_of(_viewed(state).values, state.slice)
        fixed = {axis: item for axis, item in enumerate(plane.index) if isinstance(item, int)}
        if all(plane.shape[axis] == 1 for axis in fixed):
            return state.saying("There is no other slice.", "warning")
        carry = by
        for axis in reversed(fixed):
            carry, fixed[axis] = divmod(fixed[axis] + carry, plane.shape[axis])
        return replace(state, slice=plane.replacing(fixed).text)

    return to_slice


def to_worst(state: State, _: str) -> State:
    """For one tensor, that is its first NaN or infinity, or else its largest magnitude."""
    from inspector.analysis.values.pair import PairValues

    values = _viewed(state).values
    if isinstance(values, PairValues):
        place = values.worst_element
    elif values.stats is None or values.overview is None:
        place = None
    else:
        end = "smallest" if -(values.stats.min or 0) > (values.stats.max or 0) else "largest"
        landmarks = values.overview.landmarks
        place = next((landmarks[n] for n in ("NaN", "infinity", end) if n in landmarks), None)
    if place is None:
        return state.saying("No element stands out.", "warning")
    return replace(state, slice=", ".join(map(str, place)))


def file_offer(extension: str) -> Callable[[State], str]:
    def offer(state: State) -> str:
        name = re.sub(r"[^\w.×-]+", "_", name_of(selected(state)))[-_LONGEST_FILE_STEM:]
        return (name.strip("_.-") or state.document.stem) + extension

    return offer


def given_files(state: State) -> list[object]:
    """What the session reads beside its models."""
    origins = [document.origin.source for document in state.kept_documents if document.origin]
    return [
        origins,
        state.models.candidate,
        state.setup.inputs.source,
        state.setup.compare.run.custom_ops,
    ]


def guarded(state: State, *targets: Target) -> tuple[Path, ...]:
    """Their files, for a task to write. It refuses any that the session reads."""
    guard(*targets, reads=[given_files(state), [d.model for d in state.kept_documents]])
    return tuple(target.file for target in targets)


def writing(
    state: State,
    text: str,
    title: str,
    write: Callable[[Path, Progress], str | None],
    form: Format | None = None,
) -> State:
    """`write` may say what it wrote."""
    path = path_in(text)
    files = guarded(state, Target(path, form))

    def run(progress: Progress) -> Callable[[State], State]:
        said = ": ".join(filter(None, (f"Wrote {path}", write(path, progress))))
        return lambda now: now.saying(said, "good")

    return state.starting(Task(title, run, writes=files))


def save_values(state: State, text: str) -> State:
    from inspector.analysis.values.files import save_npy

    values = _viewed(state).values
    return writing(state, text, "Saving", partial(save_npy, values), ARRAY)


def export_drawing(state: State, text: str) -> State:
    from inspector.render.drawing.drawing import picture_format

    picture_format(path_in(text))
    question = drawing_question(state)

    def write(path: Path, progress: Progress) -> str:
        # The shapes may not be in yet, and the file should not depend on that.
        inference = ShapesOf(state.document, state.setup)
        shapes = inference.known(state) or inference.work(progress)
        full = replace(question, options=replace(question.options, shapes=shapes))
        drawing = full.known(state) or full.work(progress)
        drawing.save(path, progress=progress)
        return f"{drawing._figure.title}, {drawing._figure.census}."

    return writing(state, text, "Drawing", write)
