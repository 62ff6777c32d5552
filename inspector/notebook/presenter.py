"""The view in a web page, whether a kernel or our own server carries its messages."""

from collections.abc import Sequence
from functools import partial
from importlib.resources import files
from json import dumps
from typing import Any

from inspector.base.names import Shortener
from inspector.panels.parts import Action, Bar
from inspector.panels.rows import Cell, Row, RowColumn
from inspector.render.html.charts import keys_html
from inspector.render.html.markup import action_attributes, escaped
from inspector.render.html.panels import (
    bar_html,
    name_attributes,
    panel_html,
    style_sheet,
    words_html,
)
from inspector.session.commands.command import Command
from inspector.session.commands.table import COMMANDS
from inspector.session.jobs import Activity
from inspector.session.screen.help import key_label
from inspector.session.screen.row_list import RowList
from inspector.session.screen.screen import Screen, failed_panel
from inspector.session.session import Session
from inspector.session.state import Asking

_SCRIPTS = ("canvas.js", "fit.js", "grips.js", "list.js", "still.js", "prompt.js", "view.js")
# Enough for a full screen, with some to scroll into while the next ones are on their way.
_ROWS_EACH_SIDE = 60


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
        wanted = {"_activity": _activity_html(session.activities)}
        if (screen := session.screen) is not self._screen:
            wanted |= self._regions(screen)
            self._screen = screen
        return self._changed(wanted)

    def scrolled(self, row: int) -> dict[str, Any]:
        assert self._screen is not None
        window = _list_window(self._screen.rows, row)
        return self._changed({"_list": self._shown["_list"] | window})

    def _changed(self, wanted: dict[str, Any]) -> dict[str, Any]:
        changed = {name: new for name, new in wanted.items() if self._shown.get(name, ...) != new}
        self._shown |= changed
        return changed

    def _regions(self, screen: Screen) -> dict[str, Any]:
        return {
            "_heading": words_html(screen.heading),
            **_buttons(screen),
            "_commands": _command_table(screen),
            "_panel": shown_panel_html(screen),
            "_status": words_html(screen.status),
            "_layout": screen.layout,
            # Changes when the panel is about something else, and so should scroll to its top.
            "_subject": str(hash((screen.page, screen.selected))),
            "_svg": "" if screen.drawing is None else screen.drawing.svg,
            "_legend": legend_html(screen),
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
        return {"place": place, **_list_window(rows, centre)}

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


def _buttons(screen: Screen) -> dict[str, str]:
    tools = [command for command in screen.hints if command not in screen.history]
    return {
        "_tabs": "".join(
            _button(tab, "oi-tab oi-current" if tab.name == screen.tab else "oi-tab")
            for tab in screen.tabs
        ),
        "_tools": "".join(_button(command, "oi-tool") for command in tools if command.keys),
        # These stand apart from the tools, which come and go, so that they stay under the pointer.
        "_history": "".join(
            _button(command, "oi-tool" if command in screen.commands else "oi-tool oi-muted")
            for command in screen.history
        ),
        # Edits have no keys. Their buttons stand under the card of what they edit.
        "_edits": "".join(_button(command, "oi-tool") for command in tools if not command.keys),
    }


def _button(command: Command, kind: str) -> str:
    key = f" ({key_label(command.keys[0])})" if command.keys else ""
    hint = ": ".join(filter(None, (command.title, command.help))) + key
    return (
        f'<button class="{kind}"{action_attributes(Action(command.name))} '
        f'title="{escaped(hint)}">{escaped(command.label)}</button>'
    )


def _command_table(screen: Screen) -> list[dict[str, Any]]:
    return [
        {
            "name": command.name,
            "title": command.title,
            "help": command.help,
            "keys": list(command.keys),
            "key": key_label(command.keys[0]) if command.keys else "",
            "asks": command.prompt is not None,
        }
        for command in (*screen.commands, *screen.unavailable)
    ]


def _activity_html(activities: Sequence[Activity]) -> str:
    if not activities:
        return ""
    newest = activities[-1]
    value = "" if newest.share is None else f' value="{newest.share:.2f}"'
    return f"{escaped(newest.text)}… <progress{value}></progress>"


def _list_window(rows: RowList, centre: int) -> dict[str, Any]:
    centre = min(centre, len(rows))
    start, stop = max(0, centre - _ROWS_EACH_SIDE), min(len(rows), centre + _ROWS_EACH_SIDE)
    lines = [
        f'<div class="oi-row{" oi-current" if index == rows.cursor else ""}" data-row="{index}">'
        f"{_cells_html(rows, cells, index)}</div>"
        for index, cells in enumerate(rows.window(start, stop), start)
    ]
    note = f'  <span class="oi-muted"{name_attributes(rows.note, None)}>{escaped(rows.note)}</span>'
    head = f'<div class="oi-list-title"><b>{words_html(rows.title)}</b>{note}</div>'
    if any(titles := tuple(column.title for column in rows.columns)):
        head += f'<div class="oi-row oi-muted">{_cells_html(rows, titles, start)}</div>'
    return {
        "head": head,
        "rows": "".join(lines),
        "start": start,
        "stop": stop,
        "count": len(rows),
        "cursor": rows.cursor,
    }


def _cells_html(rows: RowList, cells: Row, index: int) -> str:
    return "".join(map(partial(_cell_html, rows.shortener(index, cells)), rows.columns, cells))


def _cell_html(shortener: Shortener, column: RowColumn, cell: Cell) -> str:
    kinds = {
        "oi-stretches": not column.width,
        "oi-right": column.align == "right",
        "oi-optional": column.optional,
        "oi-bar": isinstance(cell, Bar),
    }
    content = bar_html(cell) if isinstance(cell, Bar) else words_html(cell)
    more = f' style="width:{column.width}ch"' if column.width else ""
    if not isinstance(cell, Bar) and column.align == "left":
        more += name_attributes(cell, None if column.width else shortener)
    return f'<div class="{" ".join(k for k, on in kinds.items() if on)}"{more}>{content}</div>'


def shown_panel_html(screen: Screen) -> str:
    try:
        return panel_html(screen.panel)
    except Exception as error:
        return panel_html(failed_panel(error))


def legend_html(screen: Screen) -> str:
    """The colours of the drawing, whose own caption is often out of view."""
    return keys_html(() if screen.drawing is None else screen.drawing._figure.legend)
