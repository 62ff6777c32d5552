"""Heat maps and plots of values, with a word on whatever they leave out."""

from collections.abc import Iterator

import numpy as np

from inspector.analysis.statistics import as_native
from inspector.analysis.values.elements import Array
from inspector.analysis.values.overview import Channels, Distribution
from inspector.analysis.values.picture import ColourRange, block_length, pooled
from inspector.analysis.values.slices import Plane, index_text
from inspector.panels.parts import (
    Action,
    Bar,
    Column,
    HeatMap,
    Histogram,
    Line,
    Part,
    Plot,
    Point,
    Span,
    Table,
)
from inspector.panels.values.grid import number_text, slice_link

_CELLS = (64, 128)
_POINTS = 256
_WIDEST_CHANNELS = 4


def as_matrix(values: Array, plane: Plane) -> Array:
    lengths = [1, 1, *map(len, plane.spread.values())]
    return as_native(values).astype(np.float64).reshape(lengths[-2:])


def histogram(distribution: Distribution) -> Histogram:
    return Histogram(distribution.counts, distribution.low, distribution.high)


def heat_map(matrix: Array, colours: ColourRange) -> HeatMap:
    rows = tuple(map(tuple, pooled(matrix, _CELLS).tolist()))
    return HeatMap(rows, colours.low, colours.high)


def line_plot(matrix: Array, plane: Plane) -> Plot:
    """A plane with one axis. A click on a point brings its numbers into the grid."""
    ((axis, positions),) = plane.spread.items()
    starts = positions[:: block_length(len(positions), _POINTS)]
    points = []
    for start, value in zip(starts, pooled(matrix[0], (_POINTS,)).tolist(), strict=True):
        text = plane.replacing({axis: start}).text
        points.append(Point(value, f"[{text}]", action=Action("slice", text)))
    return Plot(tuple(points), logarithmic=False)


def picture_notes(plane: Plane, sample: Plane, colours: ColourRange) -> Iterator[Line]:
    lengths = [len(positions) for positions in sample.spread.values()]
    notes = []
    if sample != plane:
        notes.append(f"Sampled for display: [{sample.text}]. A smaller slice is read in full.")
    if any(length > limit for length, limit in zip(lengths[::-1], _CELLS[::-1], strict=False)):
        notes.append("Where elements share a cell, it shows the largest in magnitude.")
    if colours.masked:
        notes.append("Huge negative values, as in a mask, are off the scale.")
    if notes:
        yield Line(Span(" ".join(notes), "muted"))


def channel_parts(channels: Channels, shape: tuple[int, ...]) -> Iterator[Part]:
    """A few channels that reach far beyond the rest are what ruins a shared scale."""
    reach = np.nan_to_num(np.fmax(np.abs(channels.low), np.abs(channels.high)))

    def index(channel: int) -> str:
        axes = (channel if i == channels.axis else range(size) for i, size in enumerate(shape))
        return index_text(tuple(axes), shape)

    block = block_length(len(reach), _POINTS)
    peaks = [i + int(reach[i : i + block].argmax()) for i in range(0, len(reach), block)]
    median = f"Largest magnitude in each; the median is {number_text(np.quantile(reach, 0.5))}."
    yield Line(Span(median, "muted"))
    yield Plot(
        tuple(
            Point(float(reach[c]), f"channel {c}", action=Action("slice", index(c))) for c in peaks
        ),
        logarithmic=False,
    )
    yield Table(
        (Column("widest", "right"), Column("min", "right"), Column("max", "right"), Column()),
        tuple(
            (
                slice_link(str(channel), index(channel)),
                number_text(channels.low[channel]),
                number_text(channels.high[channel]),
                Bar(float(reach[channel] / (reach.max() or 1.0))),
            )
            for channel in np.argsort(-reach, kind="stable")[:_WIDEST_CHANNELS].tolist()
        ),
    )
