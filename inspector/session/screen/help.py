"""The help screen, and the help for searching."""

from collections.abc import Iterable
from itertools import groupby

from inspector.analysis.query import QUERY_HELP
from inspector.panels.parts import Action, Fields, Heading, Line, Panel, Part, Span, Words
from inspector.session.commands.command import Command

_KEY_LABELS = {
    "up": "↑",
    "down": "↓",
    "left": "←",
    "right": "→",
    "pageup": "PgUp",
    "pagedown": "PgDn",
    "escape": "Esc",
    "backspace": "Bksp",
}
# Each has its commands, with what to type at its prompt.
_RECIPES = (
    ("What is it made of?", (("modules", ""),), "Layers that repeat are one row: layer ×6."),
    ("Which weight is the largest?", (("weights", ""),), ""),
    (
        "What does a tensor hold for my input?",
        (("inputs", "my.npz"), ("search", "layer.3 softmax"), ("values", "")),
        "Without a file, inputs are generated.",
    ),
    (
        "Where does a converted model go wrong?",
        (("compare", "other.onnx"), ("blame", "")),
        "The worst culprit is first.",
    ),
)
_MARKS: tuple[tuple[str, Words], ...] = (
    ("▸ ▾", "a module, folded and open"),
    ("×6", "six modules that are alike"),
    ("…", "pieces of a name are left out. Hover for all of it"),
    ("≥ ?", "the cost of some nodes, or of all, is not known"),
    ("↑2 ↓1", "edges that the lanes leave out"),
    (
        "bars",
        "a share of the model or of the largest weight; an error from 1e-7 to 1, by powers of "
        "ten; after blame, the share recovered",
    ),
    ("culprits", (Span("this colour", "error"), " where rounding does not explain the error")),
    ("!", "in the heading: the comparison has warnings. See its summary"),
    ("text", (Span("operator ", "op"), Span("type ", "type"), Span("figure", "number"))),
)


def key_label(key: str) -> str:
    return _KEY_LABELS.get(key, key if len(key) == 1 else key.title())


def help_panel(commands: Iterable[Command]) -> Panel:
    by_name = {command.name: command for command in commands}
    parts: list[Part] = []
    for question, presses, remark in _RECIPES:
        words = [span for name, typed in presses for span in _press(by_name[name], typed)]
        parts += [
            Line(Span(question, "strong")),
            Line((*words[1:], Span(f"  {remark}", "muted")), indent=2),
        ]
    for group, members in groupby(by_name.values(), key=lambda command: command.group):
        parts += [Heading(group), Fields(tuple(map(_command_row, members)))]
    parts += [Heading("Marks and colours"), Fields(_MARKS)]
    return Panel("Help", (*parts, Heading("Searching"), *search_help_panel().parts))


def search_help_panel() -> Panel:
    return Panel("Search", (Line("Every word must hold."), Fields(QUERY_HELP)))


def _press(command: Command, typed: str) -> tuple[Span, ...]:
    link = Action(command.name)
    return (
        Span("  then  ", "muted"),
        Span(key_label(command.keys[0]), "op", link),
        Span(f" {command.label.lower()}", "plain", link),
        Span(f" {typed}".rstrip(), "type"),
    )


def _command_row(command: Command) -> tuple[str, tuple[Span, ...]]:
    keys = " ".join(map(key_label, command.keys[:2])).ljust(11)
    title = Span(command.title, "op", Action(command.name))
    return keys, (title, Span(f"  {command.help}" if command.help else "", "muted"))
