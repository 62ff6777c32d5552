"""The session's screen as the pieces of HTML that the browser puts in place."""

from collections.abc import Sequence
from functools import partial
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
    words_html,
)
from inspector.session.commands.command import Command
from inspector.session.jobs import Activity
from inspector.session.screen.help import key_label
from inspector.session.screen.row_list import RowList
from inspector.session.screen.screen import Screen, failed_panel

# Enough for a full screen, with some to scroll into while the next ones are on their way.
_ROWS_EACH_SIDE = 60


def tabs_html(screen: Screen) -> str:
    return "".join(
        _button(tab, "oi-tab oi-current" if tab.name == screen.tab else "oi-tab")
        for tab in screen.tabs
    )


def tools_html(screen: Screen) -> str:
    tools = (command for command in screen.hints if command.keys and command not in screen.history)
    return "".join(_button(command, "oi-tool") for command in tools)


def history_html(screen: Screen) -> str:
    """These stand apart from the tools, which come and go, so that they stay under the pointer."""
    return "".join(
        _button(command, "oi-tool" if command in screen.commands else "oi-tool oi-muted")
        for command in screen.history
    )


def edits_html(screen: Screen) -> str:
    """Edits have no keys. Their buttons stand under the card of what they edit."""
    return "".join(_button(command, "oi-tool") for command in screen.hints if not command.keys)


def _button(command: Command, kind: str) -> str:
    key = f" ({key_label(command.keys[0])})" if command.keys else ""
    hint = ": ".join(filter(None, (command.title, command.help))) + key
    return (
        f'<button class="{kind}"{action_attributes(Action(command.name))} '
        f'title="{escaped(hint)}">{escaped(command.label)}</button>'
    )


def command_table(screen: Screen) -> list[dict[str, Any]]:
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


def activity_html(activities: Sequence[Activity]) -> str:
    if not activities:
        return ""
    newest = activities[-1]
    value = "" if newest.share is None else f' value="{newest.share:.2f}"'
    return f"{escaped(newest.text)}… <progress{value}></progress>"


def list_window(rows: RowList, centre: int) -> dict[str, Any]:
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
