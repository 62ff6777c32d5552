"""Panels as terminal text."""

import pytest
from rich.cells import cell_len

from inspector.panels.parts import (
    Bar,
    Column,
    Fields,
    Heading,
    Notice,
    Panel,
    Plot,
    Point,
    SideBySide,
    Table,
)
from inspector.render.text.panels import plain_text

TABLE = Table(
    (Column("name", shrinks=True), Column("count", "right"), Column()),
    (("/encoder/layer.0/attention/名前/Softmax", "12", Bar(0.5)), ("short", "1,000", Bar(0))),
)
SIDES = SideBySide((Panel("left", (Fields((("a", "1"),)),)), Panel("right", (Notice("odd"),))))


def test_a_narrow_table_keeps_its_figures_and_the_layer_of_its_names():
    assert plain_text(Panel("", (TABLE,)), 34).splitlines() == [
        "name             count",
        "…layer.0/…          12  █████",
        "short            1,000",
    ]


def test_long_values_hang_under_their_label():
    text = plain_text(Panel("", (Fields((("key", "one two three"),)),)), 13)
    assert text.splitlines() == ["key  one two", "     three"]


def test_sides_stack_only_where_space_is_short():
    assert plain_text(Panel("", (SIDES,)), 80).splitlines()[0].split() == ["left", "│", "right"]
    assert plain_text(Panel("", (SIDES,)), 40).split() == ["left", "a", "1", "right", "!", "odd"]


@pytest.mark.parametrize("width", [1, 5, 20, 80])
def test_nothing_is_wider_than_the_screen(width):
    text = plain_text(Panel("title", (Heading("heading"), TABLE, SIDES)), width)
    assert max(map(cell_len, text.splitlines())) <= width


def test_a_number_is_shown_whole_or_not_at_all():
    table = Table((Column(align="right"),) * 3, (("-0.1028",) * 3,))
    for width in range(9, 30):
        assert set(plain_text(Panel("", (table,)), width).split()) <= {"-0.1028", "…"}


def test_an_infinite_error_stands_above_every_finite_one_and_has_a_legend():
    plot = Plot((Point(1.0, "a"), Point(float("inf"), "b")))
    lines = plain_text(Panel("", (plot,))).splitlines()
    assert lines[0].split() == ["∞│", "!!!"]
    assert lines[2].strip() == "1e0│███!!!"
    assert "! infinite or NaN" in lines[-1]


def test_a_last_column_drops_under_the_others_before_either_is_cut():
    row = "attention_mask", "int64[batch_size,sequence_length]"
    panel = Panel("", (Table((Column(shrinks=True), Column(drops=True)), (row,)),))
    assert plain_text(panel, 49) == "  ".join(row)
    assert plain_text(panel, 48) == "\n  ".join(row)
