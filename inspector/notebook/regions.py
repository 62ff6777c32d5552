"""The session's screen as the pieces of HTML that the browser puts in place."""

from collections.abc import Iterable, Sequence
from typing import Any

from inspector.panels.help import key_label
from inspector.panels.parts import Action, Bar
from inspector.panels.rows import Cell, RowColumn
from inspector.render.html.markup import action_attributes, escaped
from inspector.render.html.panels import bar_html, image_html, panel_html, styled, words_html
from inspector.session.commands.command import Command
from inspector.session.jobs import Activity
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
    return "".join(_button(command, "oi-tool") for command in screen.hints)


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
        f'<div class="oi-row{" oi-current" * (index == rows.cursor)}" data-row="{index}">'
        f"{_cells_html(rows.columns, cells)}</div>"
        for index, cells in enumerate(rows.window(start, stop), start)
    ]
    note = f'  <span class="oi-muted">{escaped(rows.note)}</span>'
    head = f'<div class="oi-list-title"><b>{words_html(rows.title)}</b>{note}</div>'
    if any(titles := [column.title for column in rows.columns]):
        head += f'<div class="oi-row oi-muted">{_cells_html(rows.columns, titles)}</div>'
    return {
        "head": head,
        "rows": "".join(lines),
        "start": start,
        "stop": stop,
        "count": len(rows),
        "cursor": rows.cursor,
    }


def _cells_html(columns: Sequence[RowColumn], cells: Iterable[Cell]) -> str:
    return "".join(map(_cell_html, columns, cells))


def _cell_html(column: RowColumn, cell: Cell) -> str:
    kinds = {
        "oi-stretches": not column.width,
        "oi-right": column.align == "right",
        "oi-keeps-end": column.keeps_end,
        "oi-optional": column.optional,
        "oi-bar": isinstance(cell, Bar),
    }
    content = bar_html(cell) if isinstance(cell, Bar) else f"<bdi>{words_html(cell)}</bdi>"
    width = f' style="width:{column.width}ch"' if column.width else ""
    return f'<div class="{" ".join(k for k, on in kinds.items() if on)}"{width}>{content}</div>'


def shown_panel_html(screen: Screen) -> str:
    try:
        return panel_html(screen.panel)
    except Exception as error:
        return panel_html(failed_panel(error))


def still_html(screen: Screen) -> str:
    """What a saved notebook shows. A live view hides it."""
    panes = shown_panel_html(screen)
    if screen.drawing is not None and screen.layout != "page":
        drawing = image_html(screen.drawing.svg, "The graph")
        panes = f'<div class="oi-beside"><div>{drawing}</div>{panes}</div>'
    title = f'<div class="oi-title">{words_html(screen.heading)}</div>'
    return f'<div class="oi-still">{styled(title + panes)}</div>'
