"""The picture of a view that a saved notebook shows when it has no kernel."""

from collections.abc import Callable, Iterator
from typing import Any
from weakref import WeakSet

from IPython.core.getipython import get_ipython
from ipywidgets import Box

from inspector.notebook.presenter import legend_html, shown_panel_html
from inspector.render.html.panels import image_html, styled, words_html
from inspector.session.screen.screen import Screen

# In pixels. No more than this can be read at once.
_WINDOW = (800, 560)
_watched: WeakSet[object] = WeakSet()


def still_mark(view_id: str) -> str:
    """How its HTML starts."""
    return f'<div class="oi-still" data-view="{view_id}">'


def still_html(screen: Screen, view_id: str) -> str:
    panes = shown_panel_html(screen)
    if screen.drawing is not None and screen.layout != "page":
        from inspector.render.drawing.svg import excerpt

        picture = image_html(excerpt(screen.drawing.svg, screen.highlighted, _WINDOW), "The graph")
        panes = f'<div class="oi-beside"><div>{picture}{legend_html(screen)}</div>{panes}</div>'
    title = f'<div class="oi-title">{words_html(screen.heading)}</div>'
    return f"{still_mark(view_id)}{styled(title + panes)}</div>"


def watch_boxes(show: Callable[[object], None]) -> None:
    """A box does not tell its children that it is displayed. So IPython is asked to, and at the
    end of that cell `show` is called with each.
    """
    shell = get_ipython()
    if shell is None or shell in _watched:
        return
    _watched.add(shell)
    waiting: list[object] = []
    formatter = shell.display_formatter.formatters["text/html"]

    def displayed(box: Any) -> Any:
        waiting.extend(_contents(box))
        return earlier and earlier(box)

    def cell_ended(_: object) -> None:
        while waiting:
            show(waiting.pop(0))

    earlier = formatter.for_type(Box, displayed)
    shell.events.register("pre_run_cell", lambda _: waiting.clear())
    shell.events.register("post_run_cell", cell_ended)


def _contents(widget: Any) -> Iterator[object]:
    for child in widget.children:
        yield from _contents(child) if isinstance(child, Box) else [child]
