"""Histograms, heat maps and plots made of characters, for any width, with or without colour."""

import io
import math
import os
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np
from rich.color import Color, blend_rgb
from rich.color_triplet import ColorTriplet
from rich.console import Console
from rich.style import Style
from rich.text import Text

from inspector.panels.parts import HeatMap, Histogram, Picture, Plot, Point
from inspector.render.scales import NOT_FINITE, Axis, diverges, has_holes, heat, heat_range, tick
from inspector.render.text.panels import link_style

_Item = TypeVar("_Item")

_EIGHTHS = " ▁▂▃▄▅▆▇█"
_HISTOGRAM_LINES = 4
_PLOT_LINES = 6
_HEAT_LINES = 16
_WIDEST = 128

# Blue against orange survives every common colour blindness.
_BLUE, _NEUTRAL, _ORANGE = (
    ColorTriplet(70, 160, 255),
    ColorTriplet(38, 40, 48),
    ColorTriplet(255, 176, 60),
)
_NOT_FINITE = Color.from_rgb(255, 60, 200)
_POSITIVE_SHADES, _NEGATIVE_SHADES = "·░▒▓█", "·--=≡"


def chart_lines(
    part: Histogram | HeatMap | Picture | Plot, console: Console, width: int
) -> Iterator[Text]:
    width = min(width, _WIDEST)
    match part:
        case Histogram():
            lines = _histogram(part, width)
        case HeatMap():
            lines = _heat_map(part, width, _has_colour(console))
        case Picture():
            lines = _picture(part, width) if _has_colour(console) else iter(())
        case Plot():
            lines = _plot(part, width)
    for line in lines:
        line.truncate(width, overflow="ellipsis")
        line.no_wrap = True
        yield line


def _has_colour(console: Console) -> bool:
    # Textual hides NO_COLOR from its console and greys the screen, which would lose the sign.
    return not (console.no_color or console.color_system is None or os.environ.get("NO_COLOR"))


def _groups(items: Sequence[_Item], count: int) -> list[Sequence[_Item]]:
    """`count` runs of neighbours. With too few items, each is repeated."""
    edges = [len(items) * i // count for i in range(count + 1)]
    return [items[start : max(stop, start + 1)] for start, stop in pairwise(edges)]


def _block(share: float, line: int, lines: int) -> str:
    """The piece of an upright bar that falls on `line`, counted from the bottom."""
    return _EIGHTHS[max(0, min(8, math.ceil(share * lines * 8) - line * 8))]


def _ends(low: float, high: float, width: int) -> Text:
    left, right = tick(low), tick(high)
    return Text(f"{left} {right:>{max(0, width - len(left) - 1)}}", "inspector.muted")


def _histogram(histogram: Histogram, width: int) -> Iterator[Text]:
    bins = len(histogram.counts)
    if not any(histogram.counts):
        return
    # Bars of one width, or the picture would show peaks that the data does not have.
    merged = math.ceil(bins / width)
    counts = [sum(histogram.counts[i : i + merged]) for i in range(0, bins, merged)]
    thickness = max(1, min(width, 64) // len(counts))
    tallest = max(counts)
    for line in reversed(range(_HISTOGRAM_LINES)):
        bars = (_block(count / tallest, line, _HISTOGRAM_LINES) * thickness for count in counts)
        yield Text("".join(bars), "inspector.number")
    yield _ends(histogram.low, histogram.high, len(counts) * thickness)


def _severity(value: float) -> float:
    return math.inf if math.isnan(value) else abs(value)


def _resized(rows: Sequence[Sequence[float]], height: int, width: int) -> list[list[float]]:
    """Where cells merge, the largest magnitude stands for them, so no outlier is lost."""
    narrow = [[max(cells, key=_severity) for cells in _groups(row, width)] for row in rows]
    return [
        [max(cells, key=_severity) for cells in zip(*band, strict=True)]
        for band in _groups(narrow, height)
    ]


def _colour(value: float, low: float, high: float) -> Color:
    if not math.isfinite(value):
        return _NOT_FINITE
    level = heat(value, low, high)
    return Color.from_triplet(blend_rgb(_NEUTRAL, _ORANGE if level > 0 else _BLUE, abs(level)))


def _shade(value: float, low: float, high: float) -> str:
    if not math.isfinite(value):
        return "!"
    level = heat(value, low, high)
    return (_POSITIVE_SHADES if level > 0 else _NEGATIVE_SHADES)[round(abs(level) * 4)]


def _heat_line(
    upper: Sequence[float], lower: Sequence[float], low: float, high: float, coloured: bool
) -> Text:
    """A character is two cells high, and so they are about square."""
    line = Text()
    for top, bottom in zip(upper, lower, strict=True):
        if coloured:
            line.append("▀", Style.from_color(_colour(top, low, high), _colour(bottom, low, high)))
        else:
            line.append(_shade(max(top, bottom, key=_severity), low, high))
    return line


def _heat_map(heat_map: HeatMap, width: int, coloured: bool) -> Iterator[Text]:
    if not heat_map.rows or not heat_map.rows[0]:
        return
    height, length = len(heat_map.rows), len(heat_map.rows[0])
    zoom = max(1, min(4, width // length, 2 * _HEAT_LINES // height))
    tall = zoom if coloured else 2 * math.ceil(zoom / 2)
    lines = min(_HEAT_LINES, math.ceil(height * tall / 2))
    cells = _resized(heat_map.rows, 2 * lines, min(width, length * zoom))
    low, high = heat_range(heat_map)
    for upper, lower in zip(cells[::2], cells[1::2], strict=True):
        yield _heat_line(upper, lower, low, high, coloured)
    # An even number of shades puts zero in the middle.
    spare = width - len(f"{tick(low)}  {tick(high)}") - 1
    shades = max(2, min(8 if diverges(heat_map) else 4, spare - spare % 2))
    ramp = [low * (1 - at / shades) + high * (at / shades) for at in range(shades + 1)]
    yield Text.assemble(
        (f"{tick(low)} ", "inspector.muted"),
        _heat_line(ramp, ramp, low, high, coloured),
        (f" {tick(high)}", "inspector.muted"),
    )
    if has_holes(heat_map):
        hole = _heat_line([math.nan], [math.nan], low, high, coloured)
        yield Text.assemble(hole, (f" {NOT_FINITE}", "inspector.muted"))


def _picture(picture: Picture, width: int) -> Iterator[Text]:
    from PIL import Image

    image = Image.open(io.BytesIO(picture.jpeg))
    image.thumbnail((width, 2 * _HEAT_LINES))
    rows = [[Color.from_rgb(*pixel) for pixel in row] for row in np.asarray(image).tolist()]
    for upper, lower in zip(rows[::2], rows[1::2], strict=False):
        yield Text.assemble(*(("▀", Style.from_color(*c)) for c in zip(upper, lower, strict=True)))


def _plot_cell(axis: Axis, point: Point, line: int) -> str:
    share, floor = axis.share(point.value), 0.0 if axis.logarithmic else axis.share(0.0)
    zero_line = min(_PLOT_LINES - 1, int(floor * _PLOT_LINES))
    if share >= floor:
        return _block(share, line, _PLOT_LINES) if line >= zero_line else " "
    return "█" if share * _PLOT_LINES - 0.5 <= line < zero_line else " "


def _plot(plot: Plot, width: int) -> Iterator[Text]:
    if not plot.points:
        return
    axis = Axis.of(plot)
    labels = {round(share * _PLOT_LINES) - 1: axis.label(share) for share in (axis.reach, 1.0)}
    labels[0] = axis.label(0.0)
    margin = max(map(len, labels.values()))
    room = max(1, width - margin - 1)
    count = min(room, len(plot.points) * max(1, min(3, room // len(plot.points))))
    points = [
        max(group, key=lambda point: (point.marked, _severity(point.value)))
        for group in _groups(plot.points, count)
    ]
    for line in reversed(range(_PLOT_LINES)):
        text = Text()
        text.append(f"{labels.get(line, ''):>{margin}}│", "inspector.muted")
        for point in points:
            tone = "inspector.error" if point.marked else "inspector.number"
            cell = _plot_cell(axis, point, line) if math.isfinite(point.value) else "!"
            text.append(cell, tone)
            text.stylize(link_style(point.action), len(text) - 1)
        yield text
    foot = Text()
    foot.append(f"{'':>{margin}}└", "inspector.muted")
    for point in points:
        foot.append(*(("▲", "inspector.error") if point.marked else ("─", "inspector.muted")))
        foot.stylize(link_style(point.action), len(foot) - 1)
    yield foot
    keys = [f"▲ {plot.marks}"] if any(point.marked for point in points) else []
    if axis.reach < 1:
        keys.append(f"! {NOT_FINITE}")
    if keys:
        yield Text(" " * (margin + 1) + "   ".join(keys), "inspector.muted")
