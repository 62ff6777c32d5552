"""Where a value lies on a chart. The terminal and HTML share this, so they draw alike."""

import math
from dataclasses import dataclass

from inspector.panels.parts import HeatMap, Plot

# A logarithmic axis shows at most this many powers of ten. Anything smaller sits on its floor.
_DECADES = 10
_FINITE_REACH = 2 / 3
NOT_FINITE = "infinite or NaN"


def tick(value: float) -> str:
    return f"{value:.3g}"


def diverges(heat_map: HeatMap) -> bool:
    return heat_map.low < 0 < heat_map.high


def has_holes(heat_map: HeatMap) -> bool:
    return not all(math.isfinite(value) for row in heat_map.rows for value in row)


def heat_range(heat_map: HeatMap) -> tuple[float, float]:
    """The values at the two ends of the legend. Both signs get the same reach."""
    if diverges(heat_map):
        reach = max(-heat_map.low, heat_map.high)
        return -reach, reach
    return heat_map.low, heat_map.high


def heat(value: float, low: float, high: float) -> float:
    """From -1 to 1 if the range spans zero, else from 0 to 1."""
    if low < 0 < high:
        return max(-1.0, min(1.0, value / high))
    return max(0.0, min(1.0, (value - low) / (high - low))) if high > low else 0.0


@dataclass(frozen=True)
class Axis:
    """The y axis of a plot. If it is logarithmic, `low` and `high` are exponents."""

    low: float
    high: float
    logarithmic: bool
    # The share of the height that finite values have. Infinities and NaN go above them.
    reach: float = 1.0

    @classmethod
    def of(cls, plot: Plot) -> "Axis":
        finite = [point.value for point in plot.points if math.isfinite(point.value)]
        reach = 1.0 if len(finite) == len(plot.points) else _FINITE_REACH
        if not plot.logarithmic:
            return cls(min([0.0, *finite]), max([0.0, *finite]), False, reach)
        exponents = [math.log10(value) for value in finite if value > 0] or [0.0]
        high = math.ceil(max(exponents))
        low = max(math.ceil(min(exponents)) - 1, high - _DECADES)
        return cls(low, high, True, reach)

    def share(self, value: float) -> float:
        """From 0 at the bottom to 1 at the top."""
        if not math.isfinite(value):
            return 1.0
        if self.logarithmic:
            value = math.log10(value) if value > 0 else self.low
        return self.reach * max(0.0, min(1.0, (value - self.low) / (self.high - self.low or 1.0)))

    def label(self, share: float) -> str:
        if share > self.reach:
            return "∞"
        value = self.low + share / self.reach * (self.high - self.low)
        return f"1e{value:.0f}" if self.logarithmic else tick(value)

    def ticks(self) -> list[float]:
        """The shares that deserve a label."""
        if not self.logarithmic:
            zero = self.share(0.0)
            finite = (
                [0.0, zero, self.reach] if 0.15 < zero / self.reach < 0.85 else [0.0, self.reach]
            )
        else:
            decades = round(self.high - self.low)
            labelled = range(decades, -1, -math.ceil(decades / (5 * self.reach)))
            finite = [self.reach * (decade / decades) for decade in labelled]
        return finite + ([1.0] if self.reach < 1 else [])
