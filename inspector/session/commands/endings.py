"""Commands that end something: a prompt, a page, running work, the session."""

from dataclasses import replace

from inspector.session.commands.cursor import back, open_tab
from inspector.session.commands.links import undo_search
from inspector.session.jobs import wanted_jobs
from inspector.session.questions import Question
from inspector.session.state import Failure, Found, Job, State


def cancellable(state: State) -> list[Job]:
    jobs = wanted_jobs(state)
    return [job for job in jobs if not isinstance(job, Question) or job.cancellable]


def cancel(state: State, _: str) -> State:
    """Work that waited for a cancelled answer does not start in its place."""
    told = " ".join(filter(None, ("Cancelled.", *(task.if_cancelled for task in state.tasks))))
    while jobs := cancellable(state):
        state = jobs[0].finish(state, Failure("Cancelled. Ask again to start over."))
    return replace(state, blaming=False).saying(told, "warning")


def close(state: State, _: str) -> State:
    """The innermost thing that is open. Work goes on: one Esc too many must cost nothing."""
    if state.prompt is not None:
        return replace(undo_search(state) if state.typed else state, prompt=None, typed="")
    if state.page != "card":
        return replace(state, page="card", result=None)
    if state.graphing:
        return replace(state, graphing=False)
    if isinstance(state.place.listing, Found):
        return back(state, "") if state.behind else open_tab(state, state.home)
    return replace(state, mark=None)


def finish(state: State, _: str) -> State:
    if state.loss and state.warned != "quit":
        warning = f"{state.loss}. Quit again to leave."
        return replace(state, warned="quit").saying(warning, "warning")
    return replace(state, finished=True)
