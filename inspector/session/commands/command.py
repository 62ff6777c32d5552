"""What a row of the command table holds, and how it asks for its argument."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, TypeAlias

from inspector.base.errors import InputError
from inspector.base.files import expanded
from inspector.session.state import Asking, State

Handler: TypeAlias = Callable[[State, str], State]
_MOST_SHOWN = 8


@dataclass(frozen=True)
class Condition:
    """When a command applies. `otherwise` tells the user who tries it at another time."""

    holds: Callable[[State], object]
    otherwise: str = ""
    # It is about the selection, which an argument can stand in for.
    unless_named: bool = False


ALWAYS = Condition(lambda state: True)


@dataclass(frozen=True)
class Prompt:
    """How a command asks for its argument."""

    label: str
    example: str = ""
    offer: Callable[[State], str] = lambda state: ""
    # "live" runs at each key stroke. "start" offers the start of the answer, not the whole.
    kind: Literal["text", "live", "start"] = "text"
    # The model that the answer is for, where that is not plain.
    about: Callable[[State], str] = lambda state: ""

    def asking(self, command: str, state: State) -> Asking:
        label = self.about(state) + self.label
        return Asking(command, label, self.offer(state), self.example, self.kind != "start")


@dataclass(frozen=True)
class Command:
    """Of the commands that share a key, the first that applies gets it."""

    name: str
    title: str
    # None for a command that the terminal carries out itself.
    run: Handler | None
    help: str = ""
    keys: tuple[str, ...] = ()
    when: Condition = ALWAYS
    prompt: Prompt | None = None
    # A heading of the help screen. Commands without one serve clicks and prompts.
    group: str = ""
    # For buttons and hints, where the title is too long.
    short: str = ""
    terminal_only: bool = False

    @property
    def label(self) -> str:
        return self.short or self.title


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
    state = replace(state, prompt=replace(state.prompt, offer=longer, replaceable=False))
    more = " …" if len(names) > _MOST_SHOWN else ""
    return state.saying("  ".join(names[:_MOST_SHOWN]) + more, "muted") if names[1:] else state
