"""Figures as text. What a picture says is read back from its characters, as an eye would."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx.helper import make_node
from rich.cells import cell_len

from inspector import load
from inspector.panels.drawing.composition import compose
from inspector.panels.drawing.figure import Arrow, Box, Figure, Frame
from inspector.panels.drawing.options import DrawOptions
from inspector.render.diagram.diagram import Diagram, diagram_lines
from tests.support import models
from tests.support.building import make_model, parse_model
from tests.support.drawn import BRANCHING

DOWN, LEFT, RIGHT = (0, 1), (-1, 0), (1, 0)
GOES_ON = {DOWN: "│╎╭╮├┤┬┼", LEFT: "─╌╮╯┤┬┴┼", RIGHT: "─╌╭╰├┬┴┼"}


def edges_read_from(diagram):
    lines = [line.plain for line in diagram.lines()]
    places = {name: diagram.places[name] for name in diagram.boxes}
    words = {
        name: " ".join(line[x : x + width] for line in lines[y : y + height])
        for name, (x, y, width, height) in places.items()
    }
    edges = set()
    for name, (left, top, _, height) in places.items():
        for number in re.findall(r"(\d+)›", words[name]):
            edges |= {(name, other) for other in words if re.search(rf"›{number}\b", words[other])}
        start = (left + 2, top + height)
        waiting = [(start, DOWN)] if lines[top + height - 1][left + 2] == "┬" else []
        while waiting:
            (x, y), came = waiting.pop()
            mark = lines[y][x]
            if mark == "▼":
                edges.add((name, diagram.at(x, y)))
                continue
            is_crossing = came != DOWN and mark in "│╎"
            ways = [came] if is_crossing else [w for w in GOES_ON if mark in GOES_ON[w]]
            assert ways, f"An edge of {name} ends in nothing."
            waiting += [((x + a, y + b), (a, b)) for a, b in ways if (-a, -b) != came]
    return edges


@st.composite
def figures(draw):
    """Frames hold neighbours in the order. Links may point back, as between folded modules."""
    count, frames, boxes, around = draw(st.integers(1, 16)), [], [], ()
    for at in range(count):
        around = around[: draw(st.integers(0, 4))]
        if draw(st.integers(0, 3)) == 0:
            frames.append(Frame(f"f{at}", "m" * draw(st.integers(1, 30)), "", "", f"/{at}"))
            around += (f"f{at}",)
        title = "T" * draw(st.integers(1, 30))
        boxes.append(Box(f"n{at}", "node", title, lines=("→ 1×2",), frames=around, shape="1×2"))
    ends = st.integers(0, count - 1)
    pairs = draw(st.lists(st.tuples(ends, ends, st.integers(0, 9)), max_size=30))
    pairs = {tuple(sorted((a, b), reverse=turn == 9)) for a, b, turn in pairs if a != b}
    links = tuple(Arrow(f"n{a}", f"n{b}") for a, b in sorted(pairs))
    return Figure("", tuple(boxes), tuple(frames), links, (), (), {})


@settings(max_examples=150)
@given(figures(), st.integers(24, 130))
def test_every_edge_and_no_other_can_be_read_back_within_the_width(figure, width):
    diagram = Diagram(figure, width)
    assert edges_read_from(diagram) == {(link.source, link.target) for link in figure.links}
    assert diagram.width <= width
    assert Diagram(figure, width, compact=True).width <= width


def figure_of(model, **options):
    return compose(load(model), DrawOptions(text_width=80, **options))


@pytest.mark.parametrize("path", [models.resnet18, models.minilm, models.piper])
def test_a_real_model_fits_80_columns_with_every_edge_drawn(path):
    figure = figure_of(path())
    diagram = Diagram(figure, 80)
    assert edges_read_from(diagram) == {(link.source, link.target) for link in figure.links}
    assert diagram.width <= 80
    assert "›" not in "".join(line.plain for line in diagram.lines())


def test_the_chosen_box_and_its_edges_stand_out_without_colour():
    model = parse_model("g (float[2] x) => (float[2] y) { a = Relu(x) b = Neg(a) y = Add(a, b) }")
    diagram = Diagram(figure_of(model), 40, compact=True)
    lines = diagram.lines(chosen=diagram.by_target[0, "@2"].id)
    assert [line.plain.rstrip() for line in lines[2:8]] == [
        "[ Relu ]",
        "  ┃ 2",
        "  ┣───╮",
        "  ┃ [ Neg ]",
        "  ┃   ┃ 2",
        "█ Add  █",
    ]


def test_the_caption_explains_only_the_marks_in_use():
    text = " ".join(line.plain for line in diagram_lines(figure_of(parse_model(BRANCHING)), 80))
    assert "╌ a body reads an outer value" in text
    assert "██ activation" in text
    assert "copies" not in text


def test_names_stay_text_and_wide_ones_keep_the_box_square():
    name = "模型\x1b[2J[red]e\u0301" * 9
    model = make_model([make_node(name, ["x"], [name], name)], {"x": [1]}, {name: [1]})
    diagram = Diagram(figure_of(model), 40)
    lines = [line.plain for line in diagram.lines()]
    assert {cell_len(line) for line in lines} == {diagram.width}
    assert "\x1b" not in "".join(lines)
