"""Feeds Textual's command palette from the session's table."""

from collections.abc import Callable
from functools import partial

from textual.command import DiscoveryHit, Hit, Hits, Provider
from textual.content import Content

from inspector.session.commands.command import Command
from inspector.session.screen.help import key_label
from inspector.session.screen.screen import Screen


def provider_of(screen: Screen, run: Callable[[str], None]) -> type[Provider]:
    """The palette takes a class, and makes the instance itself."""

    class Commands(Provider):
        async def discover(self) -> Hits:
            for command in screen.commands:
                shown = _with_key(Content(command.title), command)
                yield DiscoveryHit(shown, partial(run, command.name), help=command.help)

        async def search(self, query: str) -> Hits:
            matcher = self.matcher(query)
            for command in screen.commands:
                in_help = query.casefold() in command.help.casefold()
                if score := matcher.match(command.title) or in_help * 0.01:
                    shown = _with_key(matcher.highlight(command.title), command)
                    yield Hit(score, shown, partial(run, command.name), help=command.help)
            for command in screen.unavailable:
                if query.casefold() in command.title.casefold():
                    shown = Content.styled(command.title, "dim")
                    yield Hit(0.001, shown, partial(run, command.name), help=command.help)

    return Commands


def _with_key(title: Content, command: Command) -> Content:
    keys = "  " + key_label(command.keys[0]) if command.keys else ""
    return Content.assemble(title, (keys, "$text-accent"))
