"""Panels as HTML. It is plain enough to read where a notebook viewer strips the style sheet."""

import re
from base64 import b64encode
from functools import cache
from importlib.resources import files
from typing import assert_never

from inspector.base.names import Shortener
from inspector.base.text import visible
from inspector.panels.parts import (
    Bar,
    Clip,
    Column,
    Fields,
    Heading,
    HeatMap,
    Histogram,
    Line,
    Notice,
    Panel,
    Part,
    Picture,
    Plot,
    SideBySide,
    Span,
    Table,
    Words,
    spans,
)
from inspector.render.html.charts import heat_map_html, histogram_html, plot_html
from inspector.render.html.markup import action_attributes, escaped

# A longer one may break between its dimensions.
_LONG_TYPE = 32


@cache
def style_sheet() -> str:
    return (files("inspector.render.html") / "panels.css").read_text(encoding="utf-8")


def styled(html: str) -> str:
    """A fragment for a notebook's output. It needs nothing else from the page that it lands in."""
    # A model's text is escaped, so these can only be our own charts, which never nest.
    html = re.sub(r"<svg .*?</svg>", lambda chart: image_html(chart[0], "A chart"), html)
    return f'<style>{" ".join(style_sheet().split())}</style><div class="oi">{html}</div>'


def image_html(svg: str, description: str) -> str:
    """As an image, an SVG survives a notebook's sanitiser, and its styles stay its own."""
    source = f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"
    return f'<img alt="{escaped(description)}" src="{source}">'


def panel_html(panel: Panel) -> str:
    title = words_html(panel.title)
    header = f'<div class="oi-title">{title}</div>' if title else ""
    return f'<div class="oi-panel">{header}{"".join(map(_part_html, panel.parts))}</div>'


def words_html(words: Words, may_wrap: bool = False) -> str:
    return "".join(_span_html(span, may_wrap) for span in spans(words))


def name_attributes(words: Words, shortener: Shortener | None) -> str:
    """The whole name for hovering, and for a live view the order in which its pieces may go."""
    name = "".join(visible(span.text) for span in spans(words))
    turns = shortener and " ".join(f"{len(text)}:{turn}" for text, turn in shortener.ranked(name))
    return f' title="{escaped(name.strip())}"' + (f' data-turns="{turns}"' if turns else "")


def bar_html(bar: Bar) -> str:
    return f'<div class="oi-{bar.tone}" style="width:{bar.share:.1%}"></div>'


def _span_html(span: Span, may_wrap: bool) -> str:
    text = escaped(span.text)
    if span.tone == "type" and may_wrap and len(span.text) > _LONG_TYPE:
        text = text.replace(",", ",<wbr>")
    if span.action is not None:
        return f'<span class="oi-{span.tone}"{action_attributes(span.action)}>{text}</span>'
    if span.tone == "number" and "  " in span.text:
        # Padding lines figures up in a terminal. Here a space is narrower than a digit.
        side = "right" if span.text.startswith(" ") else "left"
        style = f"display:inline-block;min-width:{len(span.text)}ch;text-align:{side}"
        return f'<span class="oi-number" style="{style}">{text}</span>'
    return text if span.tone == "plain" else f'<span class="oi-{span.tone}">{text}</span>'


def _part_html(part: Part) -> str:
    match part:
        case Heading(words):
            return f'<div class="oi-heading">{words_html(words)}</div>'
        case Line(words, indent):
            margin = f' style="margin-left:{indent}ch"' if indent else ""
            return f'<div class="oi-line"{margin}>{words_html(words)}</div>'
        case Notice(text, tone):
            return f'<div class="oi-notice oi-{tone}">{escaped(text)}</div>'
        case Fields():
            return _fields_html(part)
        case Table():
            return _table_html(part)
        case Histogram():
            return histogram_html(part)
        case HeatMap():
            return heat_map_html(part)
        case Picture(jpeg):
            source = f"data:image/jpeg;base64,{b64encode(jpeg).decode()}"
            return f'<img class="oi-picture" alt="the sample" src="{source}">'
        case Clip(wav):
            source = f"data:audio/wav;base64,{b64encode(wav).decode()}"
            return f'<audio controls aria-label="the sample" src="{source}"></audio>'
        case Plot():
            return plot_html(part)
        case SideBySide(panels):
            return f'<div class="oi-beside">{"".join(map(panel_html, panels))}</div>'
        case _:
            assert_never(part)


def _fields_html(fields: Fields) -> str:
    rows = "".join(
        f"<tr><th>{escaped(label)}</th><td>{words_html(words, may_wrap=True)}</td></tr>"
        for label, words in fields.rows
    )
    return f'<table class="oi-fields">{rows}</table>'


def _cell_html(tag: str, column: Column, cell: Words | Bar, shortener: Shortener | None) -> str:
    if isinstance(cell, Bar):
        return f'<td class="oi-bar">{bar_html(cell)}</td>'
    kind = "oi-right" if column.align == "right" else "oi-shrinks" if column.shrinks else ""
    opening = f'{tag} class="{kind}"' if kind else tag
    opening += name_attributes(cell, shortener) if shortener and column.shrinks else ""
    return f"<{opening}>{words_html(cell)}</{tag}>"


def _table_html(table: Table) -> str:
    cells = [list(zip(table.columns, row, strict=False)) for row in table.rows]
    shortener = Shortener(
        "".join(span.text for span in spans(cell))
        for row in cells
        for column, cell in row
        if column.shrinks and not isinstance(cell, Bar)
    )
    rows = ["".join(_cell_html("td", *pair, shortener) for pair in row) for row in cells]
    if any(column.title for column in table.columns):
        rows.insert(0, "".join(_cell_html("th", c, c.title, None) for c in table.columns))
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<div class="oi-table"><table>{body}</table></div>'
