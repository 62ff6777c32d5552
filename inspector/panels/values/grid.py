"""A window of a tensor as a grid of numbers, and the links that move between slices."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from inspector.analysis.statistics import as_native
from inspector.analysis.values.elements import Array
from inspector.analysis.values.slices import Plane
from inspector.base.text import shorten, visible
from inspector.panels.parts import Action, Column, Line, Span, Table, Tone, Words

_LONGEST_STRING = 24


@dataclass(frozen=True)
class GridRows:
    """One reading of a window. Several take turns, row by row, so that their numbers line up."""

    label: str
    values: Array
    tone: Tone = "plain"


def number_text(value: object, digits: int = 4) -> str:
    if isinstance(value, str | bytes):
        return shorten(visible(value), _LONGEST_STRING)
    if isinstance(value, int | np.integer | np.bool_):
        return str(value)
    if isinstance(value, np.generic) and value.dtype.kind != "c":
        value = as_native(np.asarray(value)).item()
    return str(value) if isinstance(value, int) else f"{value:.{digits}g}"


def slice_link(label: str, index: str | Sequence[int]) -> Span:
    text = index if isinstance(index, str) else ", ".join(map(str, index))
    return Span(label, "name", Action("slice", text))


def grid(window: Plane, layers: Sequence[GridRows], columns: int) -> Table:
    spread = window.spread
    focus = None if window.focus is None else [window.focus[axis] for axis in spread]
    ranges = list(spread.values()) or [range(1)]
    if len(ranges) == 2:
        labels, titles = ranges[0], [str(position) for position in ranges[1]]
        marked = focus and ranges[0].index(focus[0]) * len(titles) + ranges[1].index(focus[1])
    else:
        labels = ranges[0][::columns]
        titles = [f"{i * ranges[0].step:+}" for i in range(min(columns, len(ranges[0])))]
        marked = focus and ranges[0].index(focus[0])
    named = len(layers) > 1
    rows: list[tuple[Words, ...]] = []
    for row, label in enumerate(labels):
        for layer in layers:
            start = row * len(titles)
            cells = [
                Span(number_text(value), "warning" if place == marked else layer.tone)
                for place, value in enumerate(layer.values.flat[start : start + len(titles)], start)
            ]
            margin = [Span(str(label) if layer is layers[0] else "", "muted")]
            if named:
                margin.append(Span(layer.label, "muted"))
            rows.append((*margin, *cells, *[""] * (len(titles) - len(cells))))
    heads = [
        Column(align="right"),
        *([Column()] if named else []),
        *(Column(t, "right") for t in titles),
    ]
    return Table(tuple(heads), tuple(rows))


def steppers(plane: Plane) -> Iterator[Line]:
    """A line for each axis that is held at one position, with links to its neighbours."""
    for axis, (item, size) in enumerate(zip(plane.index, plane.shape, strict=True)):
        if isinstance(item, int) and size > 1:
            before, after = (plane.replacing({axis: (item + by) % size}).text for by in (-1, 1))
            yield Line(
                (
                    Span(f"axis {axis}  ", "muted"),
                    slice_link("‹ previous", before),
                    Span(f"  {item}", "strong"),
                    Span(f" of 0…{size - 1}  ", "muted"),
                    slice_link("next ›", after),
                )
            )
