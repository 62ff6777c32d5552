"""The error of each pair, in the order in which the reference computes them."""

import math

from inspector.diff.results import Comparison
from inspector.panels.parts import Action, Plot, Point

_MOST_POINTS = 600
# Rounding makes a culprit of every region. Marking them all would point at nothing.
_MOST_MARKS = 10


def error_plot(comparison: Comparison) -> Plot:
    """The worst culprits are marked. Where pairs share a point, the worst stands for them."""
    marked = {(c.reference, c.candidate) for c in comparison.culprits[:_MOST_MARKS]}
    points = [
        Point(
            pair.error,
            pair.reference,
            marked=(pair.reference, pair.candidate) in marked,
            action=Action("pair", pair.reference),
        )
        for pair in comparison.pairs
    ]
    step = math.ceil(len(points) / _MOST_POINTS) or 1
    runs = (points[start : start + step] for start in range(0, len(points), step))
    return Plot(tuple(max(run, key=_urgency) for run in runs), marks="worst culprits")


def _urgency(point: Point) -> tuple[bool, bool, float]:
    return point.marked, math.isnan(point.value), point.value
