"""Turns what Rich can draw into Textual's lines, and a click on those lines into a command."""

from functools import cache

from rich.console import Console, RenderableType
from rich.text import Text
from textual import events
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from inspector.render.text.panels import theme


class LinkClicked(Message):
    def __init__(self, command: str, argument: str | None) -> None:
        super().__init__()
        self.command = command
        self.argument = argument


def follow_link(widget: Widget, click: events.Click) -> bool:
    """False if the click was on no link."""
    if action := click.style.meta.get("action"):
        command, argument = action
        widget.post_message(LinkClicked(command, argument or None))
    return bool(action)


def strips(widget: Widget, renderable: RenderableType, width: int) -> list[Strip]:
    console = _console(widget.app.current_theme.dark)
    lines = console.render_lines(renderable, console.options.update_width(max(width, 1)))
    return [Strip(line) for line in lines]


def strip(text: Text, dark: bool) -> Strip:
    """For a line that is known to fit, which needs none of Rich's layout."""
    return Strip(text.render(_console(dark)))


@cache
def _console(dark: bool) -> Console:
    return Console(theme=theme(dark), color_system="truecolor", markup=False, emoji=False)
