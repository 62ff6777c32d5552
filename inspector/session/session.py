"""One inspection. A front end sends it commands and draws its screen."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from inspector.base.exports import export_in
from inspector.diff.options import CompareOptions
from inspector.graph.loader import ModelLike
from inspector.runtime.graphless import is_graphless
from inspector.runtime.inputs import InputOptions
from inspector.runtime.inputs.sizes import check_dims
from inspector.runtime.options import RunOptions
from inspector.session.commands.command import Command
from inspector.session.commands.comparison import open_candidate
from inspector.session.commands.dispatch import dispatch
from inspector.session.commands.links import searching_again
from inspector.session.commands.table import view_terms
from inspector.session.document import Document
from inspector.session.jobs import Activity, Jobs
from inspector.session.needs import wanted_jobs
from inspector.session.origin import UntracedReference
from inspector.session.questions import ComparisonOf, ShapesOf
from inspector.session.screen.screen import Screen
from inspector.session.stamps import Stamps
from inspector.session.state import Bookmark, Failure, Job, Models, SessionOptions, State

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
        *,
        inputs: InputOptions | None = None,
        run_options: RunOptions | None = None,
        compare_options: CompareOptions | None = None,
        draws: bool = False,
        in_notebook: bool = False,
        welcome: str = "",
    ) -> None:
        """`inputs` and `run_options` stand in for those of `compare_options`.

        `draws` is for a front end with a canvas: it keeps `screen.drawing` filled,
        and hides the terminal's own commands. With a `welcome`, a comparison opens on that
        message and both graphs, and measures blame.
        """
        compare = compare_options or CompareOptions()
        inputs = inputs or compare.inputs
        candidate: Document | Path | None = None
        if other is not None and export_in(model) and export_in(other):
            reference, candidate = (
                Document.made_by(o, o.blank()) for o in map(UntracedReference, (model, other))
            )
        elif other is not None and is_graphless(model):
            origin, inputs = UntracedReference.of(model, inputs)
            reference = Document.made_by(origin, origin.blank())
        else:
            reference = Document.open(model)
            if inputs.dims:
                check_dims(reference.model, inputs.dims)
        if other is not None and candidate is None:
            candidate = open_candidate(other)
        models = Models(reference, candidate)
        setup = SessionOptions(inputs, run_options or compare.run, compare, Stamps(inputs.source))
        place = Bookmark("modules" if other is None else "culprits")
        indexing = other is None and models.reference.summary.nodes > _QUICK_NODES
        self._state = State(models, setup, draws, in_notebook, indexing, place)
        if welcome:
            self._state = replace(self._state, graphing=not draws, blaming=True).saying(welcome)
        self._given = models.candidate
        self.screen = Screen(self._state)
        self._lock = threading.Condition()
        self._jobs = Jobs(self._lock, self._notify)
        self._listeners: list[Callable[[], object]] = []
        self._closed = False

    @property
    def activities(self) -> tuple[Activity, ...]:
        with self._lock:
            return self._jobs.activities

    @property
    def choices(self) -> dict[str, Any]:
        """The keywords that open a session with this one's inputs and its file to compare with."""
        state = self._state
        candidate, inputs = state.models.candidate, state.setup.inputs
        other = candidate.model.path if isinstance(candidate, Document) else candidate
        # A model that was given as an object may differ from its file.
        is_given = candidate is not None and (other is None or candidate is self._given)
        return {"inputs": inputs} if is_given else {"inputs": inputs, "other": other}

    def subscribe(self, listener: Callable[[], object]) -> None:
        """It is called, from any thread, when the screen or the activities have changed."""
        self._listeners.append(listener)
        self._change(lambda state: state)

    def send(self, command: str, argument: str | None = None) -> None:
        """Without an argument, a command that needs one opens its prompt."""
        self._change(lambda state: dispatch(_noting_changed_file(state), command, argument))

    def press(self, key: str) -> Command | None:
        if (command := self.screen.command_for(key)) is not None:
            self.send(command.name)
        return command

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
            return self._lock.wait_for(lambda: not self._jobs.keys, timeout)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._listeners.clear()
            self._reconcile()
            threads = self._jobs.threads
        deadline = time.monotonic() + _SECONDS_TO_CLEAN_UP
        for thread in threads:
            if thread is not threading.current_thread():
                thread.join(max(0, deadline - time.monotonic()))

    def _change(self, change: Callable[[State], State]) -> None:
        with self._lock:
            before = self.screen, self._jobs.keys
            with view_terms(self._state.in_notebook):
                self._apply(change)
            changed = before != (self.screen, self._jobs.keys)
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
        wanted = [] if self._closed else wanted_jobs(self._state)
        running = self._jobs.keys
        for key in running:
            if key not in wanted:
                self._jobs.cancel(key)
        for job in wanted:
            if job not in running:
                self._jobs.start(job, job.title, job.work, partial(self._finish, job))

    def _finish(self, job: Job, outcome: object) -> None:
        # Only the text of an error is kept: its traceback holds on to every array of the run.
        answer = Failure.of(outcome) if isinstance(outcome, Exception) else outcome
        self._apply(lambda state: job.finish(state, answer))
        # A query may be about shapes or errors.
        if isinstance(job, ShapesOf | ComparisonOf):
            self._apply(searching_again)

    def _notify(self) -> None:
        for listener in list(self._listeners):
            listener()


def _noting_changed_file(state: State) -> State:
    if state.setup.stamps.changed():
        state = replace(state, setup=state.setup.with_inputs(state.setup.inputs), blaming=False)
        state = state.saying("The inputs changed on disk, and are read again.", "warning")
    models = (document.model for document in state.models.documents if not document.stored.outdated)
    name = next((model.name for model in models if model.changed_on_disk()), "")
    if name == state.changed_on_disk:
        return state
    return replace(state, changed_on_disk=name, message=None)
