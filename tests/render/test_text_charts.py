import math

from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from inspector.panels.parts import Action, HeatMap, Histogram, Panel, Plot, Point
from inspector.render.text.panels import RichPanel


def lines_of(part, width=40, **settings):
    console = Console(width=width, **{"color_system": None, **settings})
    return console.render_lines(RichPanel(Panel("", (part,))), pad=False)


def text_of(part, width=40, **settings):
    return ["".join(s.text for s in line) for line in lines_of(part, width, **settings)]


@given(st.lists(st.floats(), min_size=1, max_size=200), st.integers(1, 140), st.booleans())
def test_any_values_fit_any_width(values, width, logarithmic):
    finite = [value for value in values if math.isfinite(value)] or [0.0]
    charts = (
        Plot(tuple(Point(value, "") for value in values), logarithmic),
        HeatMap((tuple(values),) * 3, min(finite), max(finite)),
        Histogram(tuple(range(1, len(values) + 1)), min(finite), max(finite)),
    )
    for chart in charts:
        assert 0 < max(map(len, text_of(chart, width, color_system="truecolor"))) <= width


def test_one_outlier_shows_beside_a_peak_of_millions():
    *_, floor, ends = text_of(Histogram((5_000_000, 0, 1), -1, 8), width=6)
    assert (floor, ends) == ("██  ▁▁", "-1   8")


def test_signs_and_nan_can_be_told_apart_without_colour(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    heat_map = HeatMap(((-2.0, 0.0, 2.0, math.nan),), -2, 2)
    assert text_of(heat_map, width=4, color_system="truecolor", no_color=False)[0] == "≡·█!"


def test_a_narrow_heat_map_keeps_its_outlier():
    row = (0.0,) * 77 + (9.0,) + (0.0,) * 22
    assert text_of(HeatMap((row,), 0, 9), width=10)[0] == "·······█··"


def test_a_culprit_stays_marked_and_clickable_among_thousands():
    points = [Point(0.1, "", action=Action("pair", f"t{i}")) for i in range(3000)]
    points[1234] = Point(1e-3, "", marked=True, action=Action("pair", "culprit"))
    (marker,) = [segment for segment in lines_of(Plot(tuple(points)))[-2] if "▲" in segment.text]
    assert tuple(marker.style.meta["action"]) == ("pair", "culprit")


def test_a_narrow_legend_gives_up_shades_before_digits():
    legend = text_of(HeatMap(((-0.00355, 0.00355),), -0.00355, 0.00355), width=22)[-1]
    assert legend == "-0.00355 ≡-·▒█ 0.00355"
