"""The one place where text enters HTML."""

from html import escape
from urllib.parse import quote

from inspector.base.text import visible
from inspector.panels.parts import Action


def escaped(text: str) -> str:
    """Safe between tags and inside a quoted attribute."""
    return escape(visible(text))


def action_attributes(action: Action | None) -> str:
    """The argument is percent-encoded, because a name must come back exactly as it left."""
    if action is None:
        return ""
    argument = quote(action.argument, errors="surrogatepass")
    return f' data-command="{escaped(action.command)}" data-argument="{argument}"'
