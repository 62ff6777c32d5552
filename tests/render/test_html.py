from base64 import b64decode
from html.parser import HTMLParser
from typing import get_args
from urllib.parse import unquote
from xml.etree import ElementTree

from inspector.panels import parts
from inspector.panels.parts import Action, Panel, Span
from inspector.render.html.panels import panel_html, styled

BLUE, ORANGE, PINK = "#2b83e8", "#e8710a", "#e0119d"
HOSTILE = '</td><script>alert("x")</script>\x1b[31m & 50% é'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def having(self, attribute):
        return [attributes for _, attributes in self.tags if attribute in attributes]


def every_part(text):
    link = Span(text, "name", Action("select", text))
    return (
        parts.Heading(text),
        parts.Line((text, link), indent=2),
        parts.Notice(text),
        parts.Fields(((text, link),)),
        parts.Table((parts.Column(text), parts.Column()), ((link, parts.Bar(0.5)),)),
        parts.Histogram((1, 0, 3), 0, 3),
        parts.HeatMap(((-1.0, 2.0),), -1, 2),
        parts.Plot((parts.Point(0.1, text, True, link.action),)),
        parts.Picture(b""),
        parts.Clip(b""),
        parts.SideBySide((Panel(link, ()),)),
    )


def page_of(*content):
    return Page(panel_html(Panel("", content)))


def test_names_stay_text_in_every_kind_of_part():
    assert set(map(type, every_part(""))) == set(get_args(parts.Part))
    hostile, harmless = page_of(*every_part(HOSTILE)), page_of(*every_part("x"))
    assert [tag for tag, _ in hostile.tags] == [tag for tag, _ in harmless.tags]
    assert '<script>alert("x")</script>\\x1b[31m' in hostile.text
    assert "\x1b" not in panel_html(Panel(HOSTILE, every_part(HOSTILE)))


def test_a_click_carries_the_exact_name():
    links = page_of(*every_part(HOSTILE)).having("data-command")
    assert {(link["data-command"], unquote(link["data-argument"])) for link in links} == {
        ("select", HOSTILE)
    }


def test_in_a_saved_output_charts_are_images_which_a_sanitiser_keeps():
    page = Page(styled(panel_html(Panel("", every_part(HOSTILE)))))
    sources = [image["src"] for image in page.having("src") if "svg" in image["src"][:20]]
    charts = [b64decode(source.partition(",")[2]) for source in sources]
    labels = [ElementTree.fromstring(chart).get("aria-label") for chart in charts]
    assert labels == ["histogram", "heat map", "plot"]
    assert "svg" not in [tag for tag, _ in page.tags]


def test_a_table_without_titles_has_no_header():
    table = parts.Table((parts.Column(),), (("a",),))
    assert "th" not in [tag for tag, _ in page_of(table).tags]


def test_a_heat_map_of_few_long_rows_is_no_sliver():
    (picture,) = page_of(parts.HeatMap(((1.0,) * 128,) * 13, 0, 1)).having("viewbox")
    assert int(picture["height"]) >= 10 * 13


def test_a_heat_map_gives_both_signs_one_reach_and_marks_nan():
    page = page_of(parts.HeatMap(((-1.0, 2.0), (0.0, float("nan"))), -1, 2))
    assert {(path["stroke"], path["opacity"], path["d"]) for path in page.having("d")} == {
        (BLUE, "0.50", "M0 0h1"),
        (ORANGE, "1.00", "M1 0h1"),
        (PINK, "1.00", "M1 1h1"),
    }


def test_a_logarithmic_plot_spaces_powers_of_ten_evenly():
    points = tuple(parts.Point(value, "") for value in (0.0, 1e-3, 1e-2, 1e-1, 1.0, float("inf")))
    bars = page_of(parts.Plot(points)).having("y")
    assert [float(bar["height"]) for bar in bars] == [0, 16.7, 33.3, 50, 66.7, 100]
