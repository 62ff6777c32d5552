"""One inspection. A front end sends it commands and draws its screen."""

import os
import threading
import time
from collections.abc import Callable
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from typing import Any

from inspector.base.exports import export_in
from inspector.base.progress import Cancelled
from inspector.diff.options import CompareOptions
from inspector.graph.loader import ModelLike
from inspector.runtime.graphless import is_graphless, is_module
from inspector.runtime.inputs import InputOptions
from inspector.runtime.inputs.sizes import check_dims
from inspector.session.commands.comparison import open_candidate
from inspector.session.commands.dispatch import dispatch
from inspector.session.commands.links import searching_again
from inspector.session.commands.table import view_terms
from inspector.session.document import Document, UntracedReference
from inspector.session.inputs import SessionOptions
from inspector.session.jobs import Activity, wanted_jobs
from inspector.session.questions import ComparisonOf, ShapesOf
from inspector.session.screen.screen import Screen
from inspector.session.state import Bookmark, Failure, Job, Models, State

# Cancelled work gets this long to remove its half-written files and end its processes.
_SECONDS_TO_CLEAN_UP = 2
# The module tree of this many nodes takes a few frames.
_QUICK_NODES = 1000


class Session:
    """Any thread may call it. Background work starts at the first subscribe, send or wait."""

    def __init__(
        self,
        model: ModelLike,
        other: ModelLike | None = None,
        options: CompareOptions | None = None,
        *,
        draws: bool = False,
        in_notebook: bool = False,
        welcome: str = "",
    ) -> None:
        """`draws` is for a front end with a canvas: it keeps `screen.drawing` filled,
        and hides the terminal's own commands. With a `welcome`, a comparison opens on that
        message and both graphs, and measures blame.
        """
        options = options or CompareOptions()
        models, inputs = _opened(model, other, options.inputs)
        place = Bookmark("modules" if other is None else "culprits")
        indexing = other is None and models.reference.summary.nodes > _QUICK_NODES
        setup = SessionOptions.of(options, inputs)
        self._state = State(models, setup, draws, in_notebook, indexing, place)
        if welcome:
            self._state = replace(self._state, graphing=not draws, blaming=True).saying(welcome)
        self._given = models.candidate
        self.screen = Screen(self._state)
        self._lock = threading.Condition()
        self._running: dict[Job, Activity] = {}
        # Those of cancelled jobs too, which may still be cleaning up.
        self._threads: list[threading.Thread] = []
        self._listeners: list[Callable[[], object]] = []
        self._closed = False

    @property
    def activities(self) -> tuple[Activity, ...]:
        with self._lock:
            return tuple(self._running.values())

    @property
    def choices(self) -> dict[str, Any]:
        """The keywords that open a session with this one's inputs and its file to compare with."""
        state = self._state
        candidate, options = state.models.candidate, state.setup.compare
        if (origin := state.models.reference.origin) is not None:
            options = replace(options, inputs=origin.inputs(options.inputs))
        other = candidate.model.path if isinstance(candidate, Document) else candidate
        # A model that was given as an object may differ from its file.
        is_given = candidate is not None and (other is None or candidate is self._given)
        return {"options": options} if is_given else {"options": options, "other": other}

    def subscribe(self, listener: Callable[[], object]) -> None:
        """It is called, from any thread, when the screen or the activities have changed."""
        self._listeners.append(listener)
        self._change(lambda state: state)

    def send(self, command: str, argument: str | None = None) -> None:
        """Without an argument, a command that needs one opens its prompt."""
        self._change(lambda state: dispatch(_noting_changed_file(state), command, argument))

    def resize(self, columns: int, lines: int) -> None:
        """Give the room that the graph has as text. It is not drawn before that is known."""
        room = columns, lines
        self._change(lambda state: state if state.room == room else replace(state, room=room))

    def check_files(self) -> None:
        """Each command does this too."""
        self._change(_noting_changed_file)

    def wait(self, timeout: float | None = None) -> bool:
        """Until no work is running. False if the time ran out."""
        self._change(lambda state: state)
        with self._lock:
            return self._lock.wait_for(lambda: not self._running, timeout)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._listeners.clear()
            self._reconcile()
        deadline = time.monotonic() + _SECONDS_TO_CLEAN_UP
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join(max(0, deadline - time.monotonic()))

    def _change(self, change: Callable[[State], State]) -> None:
        with self._lock:
            before = self.screen, self.activities
            with view_terms(self._state.in_notebook):
                self._apply(change)
            changed = before != (self.screen, self.activities)
        if changed:
            self._notify()

    def _apply(self, change: Callable[[State], State]) -> None:
        try:
            state = change(self._state)
        except Exception as error:
            state = self._state.saying(Failure.caught(error).message, "error")
        if state is not self._state:
            self._state, self.screen = state, Screen(state)
        self._reconcile()

    def _reconcile(self) -> None:
        """Cancels the jobs that the state no longer wants, and starts those that it lacks."""
        wanted = [] if self._closed else wanted_jobs(self._state)
        for job in [job for job in self._running if job not in wanted]:
            self._running.pop(job).progress.cancel()
        for job in wanted:
            if job not in self._running:
                activity = self._running[job] = Activity(job.title, self._notify)
                run = partial(copy_context().run, self._run, job, activity)
                thread = threading.Thread(target=run, name=job.title, daemon=True)
                self._threads = [*(t for t in self._threads if t.is_alive()), thread]
                thread.start()
        self._lock.notify_all()

    def _run(self, job: Job, activity: Activity) -> None:
        try:
            outcome = job.work(activity.progress)
        except Cancelled:
            return
        except Exception as error:
            # Only its text is kept: its traceback holds on to every array of the run.
            outcome = Failure.of(error)
        with self._lock:
            # A job that was cancelled is dropped, even if its work came to an end.
            if self._running.get(job) is not activity:
                return
            del self._running[job]
            # Those who wait go on when the lock is free, even if what follows raises.
            self._lock.notify_all()
            self._apply(lambda state: job.finish(state, outcome))
            # A query may be about shapes or errors.
            if isinstance(job, ShapesOf | ComparisonOf):
                self._apply(searching_again)
        self._notify()

    def _notify(self) -> None:
        for listener in list(self._listeners):
            listener()


def _opened(
    model: ModelLike, other: ModelLike | None, inputs: InputOptions
) -> tuple[Models, InputOptions]:
    """With the inputs that are left for the session's own runs."""
    if other is not None and export_in(model) and export_in(other):
        first, second = map(UntracedReference, (model, other))
        return Models(Document.blank(first), Document.blank(second)), inputs
    if other is not None and is_graphless(model):
        origin = UntracedReference(model)
        if is_module(model) and not isinstance(inputs.source, str | os.PathLike):
            origin, inputs = UntracedReference(model, inputs.source), replace(inputs, source=None)
        reference = Document.blank(origin)
    else:
        reference = Document.open(model)
        if inputs.dims:
            check_dims(reference.model, inputs.dims)
    return Models(reference, None if other is None else open_candidate(other)), inputs


def _noting_changed_file(state: State) -> State:
    if state.setup.stamps.changed():
        state = replace(state.with_inputs(state.setup.inputs), slice=state.slice)
        state = state.saying("The inputs changed on disk, and are read again.", "warning")
    models = (document.model for document in state.models.documents if not document.stored.outdated)
    name = next((model.name for model in models if model.changed_on_disk()), "")
    if name == state.changed_on_disk:
        return state
    return replace(state, changed_on_disk=name, message=None)
