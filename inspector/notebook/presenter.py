"""The view in a web page, whether a kernel or our own server carries its messages."""

from importlib.resources import files
from json import dumps
from typing import Any

from inspector.notebook import regions
from inspector.render.html.panels import style_sheet, words_html
from inspector.session.commands.table import COMMANDS
from inspector.session.screen.screen import Screen
from inspector.session.session import Session
from inspector.session.state import Asking

_SCRIPTS = ("canvas.js", "fit.js", "grips.js", "list.js", "still.js", "prompt.js", "view.js")


def view_script() -> str:
    constants = {
        "SKELETON": _static("view.html"),
        "DRAWING_STYLE": _static("drawing.css"),
        "OWN_KEYS": [key for c in COMMANDS.values() if not c.terminal_only for key in c.keys],
    }
    lines = [f"const {name} = {dumps(value)};" for name, value in constants.items()]
    return "\n".join([*lines, *map(_static, _SCRIPTS)])


def view_style() -> str:
    return style_sheet() + _static("view.css")


def _static(name: str) -> str:
    return (files("inspector.notebook") / "static" / name).read_text(encoding="utf-8")


def command_in(message: dict[str, Any], screen: Screen) -> tuple[str, str | None] | None:
    """The command and the argument that a click or a key in the page stands for."""
    name = message.get("command")
    if message["kind"] == "key" and (command := screen.command_for(message["key"])):
        name = None if command.terminal_only else command.name
    if name in ("page-up", "page-down"):
        return name, str(message["page"])
    return None if name is None else (name, message.get("argument"))


class Presenter:
    """Keeps what one page shows, region by region, so that only what changes is sent."""

    def __init__(self) -> None:
        self._shown: dict[str, Any] = {}
        self._screen: Screen | None = None
        self._asking: Asking | None = None
        self._questions = 0

    def painted(self, session: Session) -> dict[str, Any]:
        """The regions that have changed since the last call."""
        wanted = {"_activity": regions.activity_html(session.activities)}
        if (screen := session.screen) is not self._screen:
            wanted |= self._regions(screen)
            self._screen = screen
        return self._changed(wanted)

    def scrolled(self, row: int) -> dict[str, Any]:
        assert self._screen is not None
        window = regions.list_window(self._screen.rows, row)
        return self._changed({"_list": self._shown["_list"] | window})

    def _changed(self, wanted: dict[str, Any]) -> dict[str, Any]:
        changed = {name: new for name, new in wanted.items() if self._shown.get(name, ...) != new}
        self._shown |= changed
        return changed

    def _regions(self, screen: Screen) -> dict[str, Any]:
        return {
            "_heading": words_html(screen.heading),
            "_tabs": regions.tabs_html(screen),
            "_tools": regions.tools_html(screen),
            "_history": regions.history_html(screen),
            "_edits": regions.edits_html(screen),
            "_commands": regions.command_table(screen),
            "_panel": regions.shown_panel_html(screen),
            "_status": words_html(screen.status),
            "_layout": screen.layout,
            # Changes when the panel is about something else, and so should scroll to its top.
            "_subject": str(hash((screen.page, screen.selected))),
            "_svg": "" if screen.drawing is None else screen.drawing.svg,
            "_legend": regions.legend_html(screen),
            "_highlighted": screen.highlighted,
            "_list": self._list(screen),
            "_prompt": self._prompt(screen.prompt),
        }

    def _list(self, screen: Screen) -> dict[str, Any]:
        """It goes back to the cursor only when that moves, so scrolling is not undone."""
        rows, shown = screen.rows, self._shown.get("_list", {})
        place = str(hash((rows.cursor, rows.title, screen.selected)))
        stays = place == shown.get("place")
        centre = (shown["start"] + shown["stop"]) // 2 if stays else rows.cursor
        return {"place": place, **regions.list_window(rows, centre)}

    def _prompt(self, asking: Asking | None) -> dict[str, Any] | None:
        if asking is not self._asking:
            self._asking, self._questions = asking, self._questions + 1
        if asking is None:
            return None
        return {
            "question": self._questions,
            "label": asking.label,
            "text": asking.text,
            "example": asking.example,
            "replaceable": asking.replaceable,
        }
