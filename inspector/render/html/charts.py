"""Histograms, heat maps and plots as inline SVG. Their colours suit light and dark pages."""

import math
from collections import defaultdict
from collections.abc import Sequence

from inspector.panels.parts import HeatMap, Histogram, Plot, Point
from inspector.render.html.markup import action_attributes, escaped
from inspector.render.scales import NOT_FINITE, Axis, diverges, has_holes, heat, heat_range, tick

_HOT, _COLD, _NOT_FINITE = "#e8710a", "#2b83e8", "#e0119d"
_HEAT_LEVELS = 50
_HEAT_PIXELS = 280
_LARGEST_CELL_PIXELS = 28
_SHORTEST_SIDE_PIXELS = 160


def _stretched_svg(units: tuple[int, int], pixels: tuple[int, int], label: str, body: str) -> str:
    """Labels stay outside, in HTML, so the picture can take any width."""
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {units[0]} {units[1]}" '
        f'width="{pixels[0]}" height="{pixels[1]}" preserveAspectRatio="none" fill="{_COLD}" '
        f'shape-rendering="crispEdges" role="img" aria-label="{label}">{body}</svg>'
    )


def _keys(marks: str = "", *, holes: bool) -> str:
    keys = [(_HOT, marks)] if marks else []
    return keys_html([*keys, (_NOT_FINITE, NOT_FINITE)] if holes else keys)


def keys_html(legend: Sequence[tuple[str, str]]) -> str:
    """Colours, each with its meaning."""
    keys = (f'<span><i style="color:{fill}">■</i> {escaped(text)}</span> ' for fill, text in legend)
    return f'<div class="oi-keys">{"".join(keys)}</div>' if legend else ""


def histogram_html(histogram: Histogram) -> str:
    bins, tallest = len(histogram.counts), max(histogram.counts, default=0)
    if not tallest:
        return ""
    bin_width = histogram.high / bins - histogram.low / bins
    bars = []
    for index, count in enumerate(histogram.counts):
        if count:
            # A lone outlier must stay visible beside a peak of millions.
            height = max(2.0, 100 * count / tallest)
            middle = histogram.low + (index + 0.5) * bin_width
            bars.append(
                f'<rect x="{index + 0.05}" y="{100 - height:.1f}" width=".9" height="{height:.1f}">'
                f"<title>{count:,} near {tick(middle)}</title></rect>"
            )
    picture = _stretched_svg((bins, 100), (640, 72), "histogram", "".join(bars))
    return (
        f'<div class="oi-histogram">{picture}'
        f'<div class="oi-ends"><span>{tick(histogram.low)}</span> '
        f"<span>{tick(histogram.high)}</span></div></div>"
    )


def _heat_paths(heat_map: HeatMap) -> str:
    """One path a shade, which is a tenth the size of one rectangle a cell."""
    low, high = heat_range(heat_map)
    strokes: defaultdict[int | None, list[str]] = defaultdict(list)
    for y, row in enumerate(heat_map.rows):
        for x, value in enumerate(row):
            level = round(heat(value, low, high) * _HEAT_LEVELS) if math.isfinite(value) else None
            strokes[level].append(f"M{x} {y}h1")
    paths = []
    for level, cells in strokes.items():
        colour = _NOT_FINITE if level is None else _HOT if level > 0 else _COLD
        opacity = 1.0 if level is None else abs(level) / _HEAT_LEVELS
        if opacity:
            paths.append(f'<path stroke="{colour}" opacity="{opacity:.2f}" d="{"".join(cells)}"/>')
    return f'<g transform="translate(0 .5)">{"".join(paths)}</g>'


def heat_map_html(heat_map: HeatMap) -> str:
    if not heat_map.rows or not heat_map.rows[0]:
        return ""
    height, width = len(heat_map.rows), len(heat_map.rows[0])
    cell = min(_LARGEST_CELL_PIXELS, _HEAT_PIXELS / height, 2 * _HEAT_PIXELS / width)
    # Square cells would leave a sliver of a few tokens by hundreds of features.
    across, down = (
        round(max(cell * count, min(_LARGEST_CELL_PIXELS * count, _SHORTEST_SIDE_PIXELS)))
        for count in (width, height)
    )
    low, high = heat_range(heat_map)
    ramp = "oi-ramp oi-diverging" if diverges(heat_map) else "oi-ramp"
    picture = _stretched_svg((width, height), (across, down), "heat map", _heat_paths(heat_map))
    keys = _keys(holes=has_holes(heat_map))
    return (
        f'<div class="oi-heat">{picture}<div class="oi-legend">'
        f'{tick(low)} <span class="{ramp}"></span> {tick(high)}</div>{keys}</div>'
    )


def _column(axis: Axis, index: int, point: Point) -> str:
    """The first rectangle is the whole column, so that a short bar is easy to click."""
    floor = 0.0 if axis.logarithmic else axis.share(0.0)
    bottom, top = sorted((floor, axis.share(point.value)))
    marked = f' fill="{_HOT}"' if point.marked else ' fill-opacity=".6"'
    marked = marked if math.isfinite(point.value) else f' fill="{_NOT_FINITE}"'
    return (
        f"<g{marked}{action_attributes(point.action)}>"
        f"<title>{escaped(point.label)}: {tick(point.value)}</title>"
        f'<rect class="oi-lane" fill="transparent" x="{index}" width="1" height="100"/>'
        f'<rect x="{index}" y="{100 - 100 * top:.1f}" width="1" '
        f'height="{100 * (top - bottom):.1f}"/></g>'
    )


def _marker(axis: Axis, index: int, point: Point, count: int) -> str:
    place = f"left:{(index + 0.5) / count:.2%};bottom:{axis.share(point.value):.1%}"
    return (
        f'<span class="oi-marker" style="{place}"{action_attributes(point.action)} '
        f'title="{escaped(point.label)}: {tick(point.value)}"></span>'
    )


def plot_html(plot: Plot) -> str:
    if not plot.points:
        return ""
    axis, points = Axis.of(plot), list(enumerate(plot.points))
    ticks = "".join(
        f'<div class="oi-tick" style="bottom:{share:.1%}"><span>{axis.label(share)}</span></div>'
        for share in axis.ticks()
    )
    columns = "".join(_column(axis, index, point) for index, point in points)
    markers = "".join(_marker(axis, i, point, len(points)) for i, point in points if point.marked)
    keys = _keys(plot.marks if markers else "", holes=axis.reach < 1)
    picture = _stretched_svg((len(points), 100), (640, 96), "plot", columns)
    return f'<div class="oi-plot">{ticks}{picture}{markers}</div>{keys}'
