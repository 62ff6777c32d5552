"""Two graphs side by side. Each difference is planted, so its mark is known."""

import re

import numpy as np
import pytest
from onnx import numpy_helper
from onnx.helper import make_node

import inspector
from inspector.base.errors import InputError
from inspector.panels.drawing.composition import compose
from inspector.panels.drawing.options import DrawOptions
from inspector.render.diagram.diagram import Diagram
from tests.support.building import make_model, parse_model
from tests.support.drawn import BRANCHING, CALLING, SVG, groups, layered, words


def chain(*steps):
    """Each step reads the one before."""
    names = ["x", *(f"t{at}" for at in range(len(steps) - 1)), "y"]
    body = " ".join(f"{names[at + 1]} = {step}({names[at]})" for at, step in enumerate(steps))
    return parse_model(f"g (float[2,3] x) => (float[2,3] y) {{ {body} }}")


def drawn(reference, candidate, **options):
    comparison = inspector.compare(reference, candidate, static=True)
    return inspector.draw(reference, against=comparison, **options)


def rows(drawing):
    """The titles of each row's two boxes."""
    found = {}
    for box in drawing._figure.boxes:
        found.setdefault(box.row, ["", ""])[box.column] = box.title
    return [tuple(found[row]) for row in sorted(found)]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (["Softmax<axis=1>"], ["Softmax<axis=0>"], [("~ Softmax", "~ Softmax")]),
        (["Relu"], [], [("− Relu", "")]),
        ([], ["Relu"], [("", "+ Relu")]),
        (
            ["Exp", "Log", "Sqrt"],
            ["Softplus"],
            [("» Exp", "» Softplus"), ("» Log", ""), ("» Sqrt", "")],
        ),
    ],
)
def test_a_difference_is_marked_between_partners_that_share_a_row(before, after, expected):
    found = rows(drawn(chain("Sin", *before, "Cos"), chain("Sin", *after, "Cos")))
    marked = found[found.index(("Sin", "Sin")) + 1 : found.index(("Cos", "Cos"))]
    for side in (0, 1):
        assert [row[side] for row in marked if row[side]] == [r[side] for r in expected if r[side]]
    assert len(marked) == len(expected)


def faulty(layers=30, layer=14):
    model = layered(["Tanh"] * layers)
    (weight,) = [each for each in model.graph.initializer if each.name == f"w{layer}"]
    weight.CopyFrom(numpy_helper.from_array(2 * np.eye(4, dtype=np.float32), weight.name))
    return model


def test_equal_stretches_fold_and_every_node_is_counted_once():
    drawing = drawn(layered(["Tanh"] * 30), faulty())
    assert [left for left, _ in rows(drawing)] == [
        "55 equal nodes",
        "Add",
        "~ MatMul",
        "Sub",
        "62 equal nodes",
    ]
    assert "no culprits" not in drawing.svg
    (changed,) = [b for b in drawing._figure.boxes if b.column and b.title == "~ MatMul"]
    assert "net/layer.14" in changed.lines
    assert any("w14" in line for line in changed.lines)


def test_partners_stand_at_one_height_in_a_picture_and_in_text():
    reference, candidate = layered(["Tanh", "Relu", "Abs"]), layered(["Tanh", "Neg", "Erf"])
    drawing = drawn(reference, candidate, selected="@6")
    heights = {}
    for box in groups(drawing.svg, "node"):
        outline = box.find(f"{SVG}path").get("d") if box.find(f"{SVG}path") is not None else ""
        ys = [float(point.split(",")[1]) for point in outline[1:].replace("C", " ").split()]
        heights.setdefault(box.get("data-pair"), []).append((min(ys) + max(ys)) / 2 if ys else 0)
    assert all(first == pytest.approx(second, abs=0.5) for first, second in heights.values())
    assert [words(box).split()[1] for box in groups(drawing.svg, "selected")] == ["Relu", "Neg"]
    diagram = Diagram(drawing._figure, 80)
    assert all(
        diagram.places[b.id].y == diagram.places[b.partner].y for b in diagram.boxes.values()
    )
    assert diagram.width <= 80


@pytest.mark.parametrize("budget", [3, 8, 21])
def test_the_budget_holds_when_everything_differs(budget):
    figure = drawn(layered(["Tanh"] * 20), layered(["Relu"] * 20), max_boxes=budget)._figure
    assert len(figure.boxes) <= budget
    assert "20 changed" in figure.notes[0]


def test_a_run_marks_the_culprit_on_both_sides():
    # Away from 1, every Tanh has saturated by the faulty layer.
    sound = layered(["Tanh"] * 30)
    comparison = inspector.compare(sound, faulty(), {"x": np.ones((2, 4), np.float32)})
    drawing = inspector.draw(sound, against=comparison, side_by_side=True)
    blamed = [box for box in groups(drawing.svg, "node") if "#1 creates" in words(box)]
    assert ["MatMul net/layer.14" in words(box) for box in blamed] == [True, True]


def test_it_needs_a_second_graph():
    with pytest.raises(InputError, match="second model"):
        inspector.draw(chain("Sin"), side_by_side=True)


ODD = [
    parse_model(BRANCHING),
    parse_model(CALLING),
    make_model([], {"x": [1]}, {"x": [1]}),
    make_model([make_node("Neg", ["x"], ["y"])] * 2, {"x": None}, {"y": None}),
    make_model(
        [make_node("Add", ["y", "lost"], ["a"]), make_node("Neg", ["a"], ["y"])], {}, {"y": [1]}
    ),
    chain("Sin", "Cos"),
    chain("Cos", "Sin"),
]


@pytest.mark.parametrize("reference", ODD)
def test_any_two_graphs_can_be_set_side_by_side(reference):
    """With bodies, calls, no nodes, repeated names, a cycle, and partners in another order."""
    for candidate in ODD:
        comparison = inspector.compare(reference, candidate, static=True)
        figure = compose(comparison._reference_model, DrawOptions(comparison=comparison))
        assert len(Diagram(figure, 60).in_order) == len(figure.boxes) > 0
    assert "Candidate" in drawn(reference, ODD[-1]).svg


def test_a_node_whose_body_or_function_differs_is_not_equal():
    branches = drawn(parse_model(BRANCHING), parse_model(BRANCHING.replace("Tanh", "Sin")))
    assert ("~ If", "~ If") in rows(branches)
    reference, candidate = parse_model(CALLING), parse_model(CALLING.replace("Tanh", "Sin"))
    assert rows(drawn(reference, candidate)).count(("~ Layer", "~ Layer")) == 3
    run = inspector.draw(reference, against=candidate, side_by_side=True)
    assert "#1 creates" in run.svg


def test_a_node_that_another_opset_defines_otherwise_is_changed():
    older, newer = chain("Softmax<axis=1>"), chain("Softmax<axis=1>")
    older.opset_import[0].version, newer.opset_import[0].version = 11, 13
    figure = drawn(older, newer)._figure
    assert "1 changed" in figure.notes[0] and "version 13 instead of 11" in figure.notes[0]
    assert "Softmax spans one axis, as from opset 13" in [c.detail for c in figure.changes.values()]
    for model in (older, newer):
        model.graph.node[0].attribute[0].i = -1
    assert "changed" not in drawn(older, newer)._figure.notes[0]


def test_a_culprit_keeps_its_whole_name_and_has_its_sign_explained():
    reference, candidate = chain("Relu"), chain("Abs")
    reference.graph.node[0].name = "a → b"
    comparison = inspector.compare(reference, candidate)
    figure = inspector.draw(reference, against=comparison, side_by_side=True)._figure
    assert "~ changed" in dict(figure.legend).values()
    assert any("a → b" in line.plain for line in Diagram(figure, 160).lines())


def test_an_added_culprit_is_not_blamed_on_a_node_of_the_reference():
    reference, candidate = chain("Neg"), chain("Neg", "Relu")
    comparison = inspector.compare(reference, candidate)
    figure = inspector.draw(reference, against=comparison, side_by_side=True)._figure
    blamed = [box for box in figure.boxes if "#1" in "".join(box.lines)]
    assert [(box.column, box.title) for box in blamed] == [(1, "+ Relu")]


def test_a_node_that_takes_in_neighbours_on_both_sides_counts_them_all():
    head = "g (float[2,2] x) => (float[2,2] y) <float[2,2] w = {1,2,3,4}, float[2] b = {5,6}>"
    body = "{ s = Sin(x)  t = Transpose(s)  [fc] p = MatMul(t, w)  a = Add(p, b)  y = Cos(a) }"
    fused = "{ s = Sin(x)  [fc] a = Gemm<transA=1>(s, w, b)  y = Cos(a) }"
    figure = drawn(*(parse_model(head + each) for each in (body, fused)))._figure
    [gemm] = [box for box in figure.boxes if "Gemm" in box.title]
    assert re.findall(r"1 node in the place of (\d+)", gemm.tooltip) == ["3"]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["/act/A", "/act/B", "/act/C"], ("in act",)),
        (["/act/A", "/body/B", "/act/C"], ("from act", "to act")),
        (["", "", ""], ("from @3", "to @5")),
    ],
)
def test_a_fold_says_where_its_nodes_are(names, expected):
    labels = ["", "", "", *names, "", "", ""]
    nodes = [make_node("Sin", [f"t{n}"], [f"t{n + 1}"], name) for n, name in enumerate(labels)]
    model = make_model(nodes, {"t0": [2]}, {"t9": [2]})
    comparison = inspector.compare(model, model, static=True)
    options = DrawOptions(comparison=comparison, focus=(["@1", "@7"], []))
    figure = compose(comparison._reference_model, options)
    [fold] = [box for box in figure.boxes if box.title == "3 equal nodes" and not box.column]
    assert fold.lines == expected
