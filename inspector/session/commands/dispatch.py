"""A state and a command give the next state."""

from dataclasses import replace

from inspector.base.errors import InspectorError
from inspector.base.text import listed
from inspector.session.commands.command import Command
from inspector.session.commands.graph import revealing
from inspector.session.commands.table import COMMANDS, command_named
from inspector.session.selection import selected
from inspector.session.state import State

# These may come while a prompt is open, and leave it so.
_BESIDE_PROMPT = ("up", "down", "page-up", "page-down", "row", "move", "complete", "close")


def dispatch(state: State, name: str, argument: str | None) -> State:
    """What the user can put right becomes the message, and changes nothing else."""
    if name in ("type", "answer") and not _is_awaited(state, name):
        return state
    indexing = state.indexing and name == "quit"
    fresh = replace(state, message=None, clipboard="", answered=None, indexing=indexing)
    fresh = replace(fresh, refused=False, asked=None)
    try:
        if name in ("type", "answer"):
            after = _prompted(fresh, argument or "", final=name == "answer")
        else:
            after = _run(fresh, command_named(name), argument)
    except InspectorError as error:
        after = fresh.saying(str(error), "error")
    if after.graphing and (state.prompt is not None or selected(after) is not selected(state)):
        after = revealing(after)
    # A warning is answered by the very next command, or not at all.
    return replace(after, warned="") if after.warned == state.warned else after


def _is_awaited(state: State, name: str) -> bool:
    prompt = None if state.prompt is None else COMMANDS[state.prompt.command].prompt
    return prompt is not None and (name == "answer" or prompt.kind == "live")


def _run(state: State, command: Command, argument: str | None) -> State:
    if not ((argument and command.when.unless_named) or command.when.holds(state)):
        return replace(state, refused=True).saying(command.when.otherwise, "warning")
    if command.run is None:
        return state
    if command.name not in _BESIDE_PROMPT:
        state = replace(state, prompt=None, typed="")
    if command.prompt is not None and argument is None:
        return replace(state, prompt=command.prompt.asking(command.name, state))
    return command.run(state, argument or "")


def _prompted(state: State, text: str, final: bool) -> State:
    assert state.prompt is not None
    command, text = COMMANDS[state.prompt.command], state.prompt.meant_by(text)
    assert command.run is not None and command.prompt is not None
    if not command.when.holds(state):
        return replace(state, prompt=None).saying(command.when.otherwise, "warning")
    # Only a command that has not refused is asked about. Its task starts with the new state.
    after = command.run(state, text)
    if after.tasks[len(state.tasks) :]:
        existing = [str(file) for file in after.tasks[-1].writes if file.exists()]
        if existing and state.warned != text:
            exists, them = ("exist", "them") if existing[1:] else ("exists", "it")
            warning = f"{listed(existing)} {exists}. Answer again to replace {them}."
            return replace(state, warned=text).saying(warning, "warning")
        again = replace(state.prompt, offer=text, replaceable=False)
        after = replace(after, answered=(after.tasks[-1], again))
    return replace(after, prompt=None, typed="") if final else after
