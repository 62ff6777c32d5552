"""What a drawing holds, before layout."""

from functools import cache
from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx.helper import make_node

from inspector.analysis.selection import Selector
from inspector.graph.loader import load
from inspector.panels.drawing.composition import compose
from inspector.panels.drawing.kinds import Kind
from inspector.panels.drawing.options import DrawOptions
from tests.support import models
from tests.support.building import make_model, parse_model
from tests.support.drawn import BRANCHING, CALLING, anonymous, layered


def figure_of(model, selector=None, **options):
    return compose(load(model), DrawOptions(selector or Selector(), **options))


@cache
def overview(path):
    return figure_of(path())


def edges(figure):
    """By the boxes' titles. A cut edge is followed through its two connectors."""
    title = {box.id: box.title for box in figure.boxes}
    pairs = {(title[link.source], title[link.target]) for link in figure.links}
    cut = {box.title for box in figure.boxes if box.role == "connector"}
    rejoined = {(a, d) for a, b in pairs for c, d in pairs if b == c and b in cut}
    return {pair for pair in pairs if not cut & set(pair)} | rejoined


def titles(items):
    return [item.title for item in items]


@pytest.mark.parametrize(
    ("path", "frames", "boxes"),
    [
        (models.minilm, {"embeddings", "encoder/layer ×6", "attention"}, {"Softmax", "LayerNorm"}),
        (models.minilm_int8, {"encoder/layer ×6"}, {"MatMulInteger"}),
        (models.kokoro, {"bert", "predictor", "text_encoder", "generator"}, {"LSTM", "STFT"}),
        (models.piper, {"enc_p", "block ×6", "dp", "flow/flows_block ×4", "dec"}, {"resblocks.8"}),
        (models.resnet18, {"layer1 ×2", "layer4.1"}, {"MaxPool", "Gemm"}),
    ],
)
def test_an_overview_shows_the_architecture(path, frames, boxes):
    figure = overview(path)
    assert len(figure.boxes) <= 150
    assert frames <= set(titles(figure.frames))
    assert boxes <= set(titles(figure.boxes))


def test_the_overview_of_a_model_without_names():
    figure = figure_of(anonymous(models.minilm()))
    assert titles(figure.frames) == ["block ×6"]
    assert {("Linear", "GELU"), ("LayerNorm", "last_hidden_state")} <= edges(figure)


def test_a_deep_model_is_set_in_columns_and_loses_no_edge():
    ops = [f"Step{at}" for at in range(80)]
    nodes = [make_node(op, [f"t{at}"], [f"t{at + 1}"]) for at, op in enumerate(ops)]
    model = make_model(nodes, {"t0": [2]}, {"t80": [2]})
    assert {box.column for box in figure_of(model, columns=1).boxes} == {0}
    figure = figure_of(model)
    column = {box.id: box.column for box in figure.boxes}
    assert max(column.values()) > 1
    assert all(column[link.source] == column[link.target] for link in figure.links)
    assert edges(figure) == set(zip(["t0", *ops], [*ops, "t80"], strict=True))


@st.composite
def graphs(draw):
    """Any wiring, with scopes that need not follow it, and many inputs and outputs."""
    inputs = [f"in{at}" for at in range(draw(st.integers(1, 12)))]
    names, nodes = list(inputs), []
    for at in range(draw(st.integers(1, 60))):
        scope = draw(st.sampled_from(["", "/", "/a/", "/a/b.0/", "/a/b.1/", "/c/"]))
        reads = [draw(st.sampled_from(names[-3:])), draw(st.sampled_from(names))]
        op = draw(st.sampled_from(["Add", "MatMul", "Mul"]))
        nodes.append(make_node(op, reads, [f"t{at}"], f"{scope}n{at}"))
        names.append(f"t{at}")
    outputs = draw(st.sets(st.sampled_from(names), min_size=1))
    return make_model(nodes, dict.fromkeys(inputs, (2, 2)), dict.fromkeys(sorted(outputs), (2, 2)))


@settings(max_examples=60, deadline=None)
@given(graphs(), st.integers(3, 80), st.sampled_from([Selector(), Selector(around="t0", hops=5)]))
def test_the_budget_holds_for_any_graph(model, max_boxes, selector):
    figure = figure_of(model, selector, max_boxes=max_boxes)
    ids = [box.id for box in figure.boxes]
    assert len(set(ids)) == len(ids) <= max_boxes
    assert {end for link in figure.links for end in (link.source, link.target)} <= set(ids)


def test_a_large_graph_without_any_structure_is_folded_into_ranges():
    ops = np.random.default_rng(0).integers(0, 1000, 3000)
    nodes = [make_node(f"Op{op}", [f"t{at}"], [f"t{at + 1}"]) for at, op in enumerate(ops)]
    figure = figure_of(make_model(nodes, {"t0": [2]}, {"t3000": [2]}), max_boxes=40)
    sizes = [int(box.title.split()[0]) for box in figure.boxes if box.role == "folded"]
    assert len(figure.boxes) <= 40
    assert sum(sizes) + sum(box.role == "node" for box in figure.boxes) == 3000


def test_a_repeat_shows_one_copy_between_what_enters_and_leaves_them_all():
    figure = figure_of(layered(["Relu"] * 5))
    assert titles(figure.frames) == ["net/layer ×5"]
    chain = ["x", "MatMul", "Sub", "Relu", "Add", "y4"]
    assert edges(figure) == {*pairwise(chain), ("x", "Add")}


def test_the_keys_of_boxes_and_frames_fold_and_unfold():
    model = layered(["Relu"] * 5)
    (frame,) = figure_of(model).frames
    (box,) = [b for b in figure_of(model, folded=[frame.key]).boxes if b.role == "repeat"]
    assert (box.title, box.target) == ("net/layer ×5", frame.key)
    for unfolded in ([frame.repeat_key], ["*"]):
        assert titles(figure_of(model, unfolded=unfolded).boxes).count("Relu") == 5


def test_unfolding_by_hand_outranks_the_budget():
    figure = figure_of(layered(["Relu"] * 5), max_boxes=3, unfolded=["net.layer.3"])
    assert "@12" in [box.target for box in figure.boxes]


def test_edges_that_leave_end_in_labelled_stubs():
    figure = figure_of(layered(["Relu"] * 3), Selector(around="/net/layer.1/Sub", hops=1))
    stubs = {(box.title, box.lines) for box in figure.boxes if box.role == "stub"}
    assert stubs == {("y0", ("batch×4", "from Add")), ("a1", ("batch×4", "to Add"))}
    assert [box.title for box in figure.boxes if box.stressed] == ["Sub"]


def test_bodies_read_outer_values_at_any_depth():
    figure = figure_of(parse_model(BRANCHING))
    title = {box.id: box.title for box in figure.boxes}
    captured = {(title[link.source], title[link.target]) for link in figure.links if link.captured}
    assert captured == {("Relu", "Tanh"), ("Relu", "Neg"), ("x", "Abs"), ("c", "If")}
    assert {("Tanh", "If"), ("If", "If"), ("If", "y")} <= edges(figure)


def test_a_loop_feeds_its_body():
    figure = figure_of(
        parse_model("""
        g (float[2] x, int64 n) => (float[2] y) {
            a = Relu(x)
            y = Loop(n, "", a) <body = b (int64 i, bool go, float[2] v) => (bool go, float[2] w) {
                w = Neg(v)
            }>
        }""")
    )
    expected = {("x", "Relu"), ("Relu", "Neg"), ("Neg", "Loop"), ("n", "Loop"), ("Loop", "y")}
    assert edges(figure) == expected


def test_a_function_is_drawn_inside_its_call():
    figure = figure_of(parse_model(CALLING))
    assert edges(figure) == {("x", "MatMul"), ("MatMul", "Tanh"), ("Tanh", "Layer"), ("Layer", "y")}


def test_a_later_call_of_a_function_has_its_inputs():
    figure = figure_of(parse_model(CALLING), Selector(around="b", hops=0))
    assert edges(figure) == {("a", "Layer"), ("Layer", "b")}


def test_plumbing_is_hidden_with_a_count_unless_asked_for():
    model = parse_model("""
        g (float[2,3] x) => (float[2,3] y) { [size] s = Shape(x) r = Relu(x) y = Reshape(r, s) }""")
    figure = figure_of(model)
    assert "Shape" not in titles(figure.boxes)
    assert "1 hidden" in figure.notes[0]
    assert ("Shape", "Reshape") in edges(figure_of(model, plumbing=True))
    assert "Shape" in titles(figure_of(model, Selector(around="size")).boxes)


def test_cost_colours_count_every_copy():
    figure = figure_of(layered(["Relu"] * 5), colour_by="macs", dims={"batch": 3})
    boxes = {box.title: box for box in figure.boxes}
    assert boxes["MatMul"].lines[-1] == f"{5 * 3 * 4 * 4} MACs · 100.0%"
    assert dict(figure.legend) == {
        boxes["MatMul"].fill: "from 20%",
        boxes["Add"].fill: "under 0.1%",
    }


# Machado, Oliveira and Fernandes (2009), at full severity, in linear RGB.
VISION = {
    "normal": np.eye(3),
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}
TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])


def seen_as_lab(colour, vision):
    linear = ((np.array(list(bytes.fromhex(colour[1:]))) / 255 + 0.055) / 1.055) ** 2.4
    x, y, z = np.cbrt(TO_XYZ @ np.clip(np.dot(vision, linear), 0, 1) / TO_XYZ.sum(axis=1))
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])


@pytest.mark.parametrize("vision", VISION)
def test_kinds_can_be_told_apart_with_any_colour_vision(vision):
    seen = {kind: seen_as_lab(kind.colour, VISION[vision]) for kind in Kind}
    # A distance of about 2 is just noticeable.
    close = [(a, b) for a, b in combinations(Kind, 2) if np.linalg.norm(seen[a] - seen[b]) < 10]
    assert close == []
