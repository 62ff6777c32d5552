"""What a row of the command table holds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from inspector.session.state import State

Handler: TypeAlias = Callable[[State, str], State]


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
    kind: Literal["text", "live", "start", "file", "new file"] = "text"
    # The model that the answer is for, where that is not plain.
    about: Callable[[State], str] = lambda state: ""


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
