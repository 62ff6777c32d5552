"""The lines above and below the panes: heading, tabs, status and key hints."""

from collections.abc import Sequence
from dataclasses import replace

from rich.text import Text
from textual import events
from textual.geometry import Size
from textual.strip import Strip
from textual.widget import Widget

from inspector.base.text import shorten, visible
from inspector.panels.parts import Action, Words, spans
from inspector.render.text.panels import link_style, rich_words
from inspector.session.commands.command import Command
from inspector.session.jobs import Activity
from inspector.session.screen.help import key_label
from inspector.tui.ink import follow_link, strips

_PROGRESS_WIDTH = 16
# A heading that needs them shorter still takes another line.
_SHORTEST_NAME = 14


class TextBar(Widget):
    def __init__(self, *, id: str) -> None:
        super().__init__(id=id)
        self._text = Text()

    def show(self, text: Text) -> None:
        self._text = text
        height = len(strips(self, text, self.size.width)) if self.size.width else 0
        # Laying the screen out again is slow.
        self.refresh(layout=height != self.size.height)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(strips(self, self._text, width))

    def render_line(self, y: int) -> Strip:
        lines = strips(self, self._text, self.size.width)
        line = lines[y] if y < len(lines) else Strip.blank(self.size.width)
        return line.apply_style(self.rich_style)

    def on_click(self, event: events.Click) -> None:
        follow_link(self, event)


def heading_text(heading: Words, tabs: Sequence[Command], active: str, width: int) -> Text:
    """The tabs share its line, if they fit. The names of files give way to the verdict."""
    right = Text()
    for tab in tabs:
        label = Text(f" {key_label(tab.keys[0])} {tab.label} ", link_style(Action(tab.name)))
        label.stylize("bold reverse" if tab.name == active else "inspector.muted")
        right.append_text(label)
    left = rich_words(heading)
    for room in range(width, _SHORTEST_NAME - 1, -1):
        if left.cell_len <= width:
            break
        names = (
            replace(s, text=shorten(s.text, room)) if s.tone == "strong" else s
            for s in spans(heading)
        )
        left = rich_words(tuple(names))
    gap = width - left.cell_len - right.cell_len
    return Text.assemble(left, " " * gap if gap > 0 else "\n", right)


def status_text(status: Words, activities: Sequence[Activity]) -> Text:
    message = rich_words(status)
    if not activities:
        return message
    newest = activities[-1]
    text = Text(no_wrap=not message, overflow="ellipsis")
    if message:
        text.append_text(message).append("  ")
    if newest.share is not None:
        done = round(min(newest.share, 1) * _PROGRESS_WIDTH)
        text.append("━" * done, "inspector.number")
        text.append("─" * (_PROGRESS_WIDTH - done) + " ", "inspector.muted")
    return text.append(f"{visible(newest.text)}…", "inspector.muted")


def hints_text(hints: Sequence[Command], width: int) -> Text:
    """As many as fit. The last one, which leads to all the others, always shows."""
    labels = [_hint(command) for command in hints if command.keys]
    while len(labels) > 1 and sum(label.cell_len + 2 for label in labels) - 2 > width:
        del labels[-2]
    return Text("  ", no_wrap=True, overflow="crop").join(labels)


def _hint(command: Command) -> Text:
    return Text.assemble(
        (key_label(command.keys[0]), "inspector.op"),
        (f" {command.label.lower()}", "inspector.muted"),
        style=link_style(Action(command.name)),
    )
