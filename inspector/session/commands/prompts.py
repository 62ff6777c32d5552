"""Prompts: what they offer, and the completion of file names."""

import os
from dataclasses import replace
from pathlib import Path

from inspector.base.errors import InputError
from inspector.base.files import expanded
from inspector.session.commands.command import Command
from inspector.session.state import Asking, State

_MOST_SHOWN = 8


def asking(state: State, command: Command) -> State:
    assert command.prompt is not None
    prompt = command.prompt
    replaceable = prompt.kind != "start"
    label = prompt.about(state) + prompt.label
    opened = Asking(command.name, label, example=prompt.example, replaceable=replaceable)
    return replace(state, prompt=opened.offering(prompt.offer(state)), typed="")


def path_in(text: str) -> Path:
    """Terminals put quotes around a file that is dropped on them."""
    name = text.strip().strip("'\"")
    if not name or "\0" in name:
        raise InputError("Give the name of a file.")
    return expanded(name)


def complete(state: State, text: str) -> State:
    """As a shell does: as far as the names that fit agree."""
    assert state.prompt is not None
    folder, slash, start = text.rpartition("/")
    try:
        entries = list(path_in(folder + slash or ".").iterdir())
        names = sorted(
            e.name + ("/" if e.is_dir() else "") for e in entries if e.name.startswith(start)
        )
    except OSError:
        names = []
    if not names:
        return state.saying("No file has a name that starts so.", "warning")
    longer = folder + slash + os.path.commonprefix(names)  # noqa: RUF071
    state = replace(state, prompt=replace(state.prompt.offering(longer), replaceable=False))
    more = " …" if len(names) > _MOST_SHOWN else ""
    return state.saying("  ".join(names[:_MOST_SHOWN]) + more, "muted") if names[1:] else state
