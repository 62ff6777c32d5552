"""Detections, matched by label and overlap."""

import numpy as np
import pytest
from onnx.helper import make_node

from inspector import compare
from tests.support.building import make_model

BOXES = np.float32([[0, 0, 10, 10], [20, 20, 40, 50], [60, 5, 90, 25], [5, 70, 30, 95]])
SCORES, LABELS = np.float32([0.9, 0.8, 0.7, 0.6]), np.int64([1, 2, 1, 0])


def giving(**outputs):
    nodes = [make_node("Identity", [f"{name}_0"], [name]) for name in outputs]
    types = {name: (value.dtype, [None] * value.ndim) for name, value in outputs.items()}
    return make_model(nodes, {"x": [1]}, types, {f"{n}_0": value for n, value in outputs.items()})


def separate(rows, boxes=BOXES, scores=SCORES, labels=LABELS):
    return giving(boxes=boxes[rows], scores=scores[rows], labels=labels[rows])


def packed(rows, boxes=BOXES, scores=SCORES, labels=LABELS):
    return giving(output0=np.float32(np.column_stack((boxes, scores, labels)))[None, rows])


def anchors(rows, boxes, scores, labels):
    """Each object is seen by two anchors, as centres and sizes."""
    table = np.zeros((50, 7), np.float32)
    table[:, :4] = 50, 50, 4, 4
    for place, row in enumerate(rows):
        centred = *(boxes[row, :2] + boxes[row, 2:]) / 2, *(boxes[row, 2:] - boxes[row, :2])
        table[[place, place + 10], :4] = centred
        table[[place, place + 10], 4 + labels[row]] = scores[row], scores[row] - 0.1
    return table


def head(rows, boxes=BOXES, scores=SCORES, labels=LABELS):
    return giving(output0=anchors(rows, boxes, scores, labels).T[None].copy())


def head_with_objectness(rows, boxes=BOXES, scores=SCORES, labels=LABELS):
    table = anchors(rows, boxes, scores, labels)
    classes = np.eye(3, dtype=np.float32)[table[:, 4:].argmax(1)]
    return giving(output0=np.column_stack((table[:, :4], table[:, 4:].max(1), classes))[None])


def queries(rows, boxes=BOXES, scores=SCORES, labels=LABELS):
    """As DETR gives them: the last class is "no object"."""
    table = anchors(rows, boxes, scores, labels)
    odds = np.column_stack((table[:, 4:], 1 - table[:, 4:].sum(1)))
    return giving(logits=np.log(odds + 1e-9)[None], pred_boxes=table[None, :, :4] / 100)


FORMS = [separate, packed, head, head_with_objectness, queries]
ALL = [0, 1, 2, 3]


@pytest.mark.parametrize("form", FORMS)
def test_boxes_are_matched_by_label_and_overlap(form):
    def share(*rows, **changed):
        return compare(form(ALL), form(*rows, **changed)).outputs[0].measures["boxes"]

    assert share([3, 1, 0, 2], boxes=BOXES + 1) == 1
    assert share([0, 1, 2]) == 6 / 7
    assert share(ALL, labels=np.int64([1, 2, 2, 0])) == 6 / 8
    # The first box then overlaps by 60 / 140.
    assert share(ALL, boxes=BOXES + np.float32([4, 0, 4, 0])) == 6 / 8


def test_order_does_not_count_and_an_extra_box_is_a_finite_error():
    assert compare(separate(ALL), separate([2, 0, 3, 1]))
    extra = compare(separate([0, 1, 2]), separate(ALL))
    assert not extra
    assert extra.outputs[0].error == pytest.approx(
        np.linalg.norm(BOXES[3]) / np.linalg.norm(BOXES[:3])
    )
    assert compare(separate([0, 1, 2]), separate(ALL), min_boxes=0.85)
    assert not compare(separate([0, 1, 2]), separate(ALL), min_boxes=0.86)


@pytest.mark.parametrize("form", FORMS)
def test_a_box_that_lost_its_score_is_lost(form):
    faint = form(ALL, scores=np.float32([0.9, 0.8, 0.7, 0.15]))
    for models in ((form(ALL), faint), (faint, form(ALL))):
        assert compare(*models).outputs[0].measures["boxes"] == 6 / 7


def test_neither_padding_nor_a_faint_twin_takes_the_place_of_a_partner():
    counted = (giving(boxes=BOXES, scores=SCORES, num_dets=np.int64([n])) for n in (4, 3))
    assert compare(*counted).outputs[0].measures["boxes"] == 6 / 7
    twins = giving(boxes=BOXES[[0, 0]] + np.float32([[0], [1]]), scores=np.float32([0.01, 0.9]))
    assert compare(giving(boxes=BOXES[:1], scores=SCORES[:1]), twins, min_boxes=1)


@pytest.mark.parametrize("form", [separate, head])
def test_a_score_that_crosses_the_threshold_by_a_hair_loses_no_box(form):
    above, below = (np.float32([0.9, 0.8, 0.7, last]) for last in (0.251, 0.249))
    assert compare(form(ALL, scores=above), form(ALL, scores=below), min_boxes=1)


def test_lost_scores_are_warned_of_and_no_boxes_prove_nothing():
    lost = compare(head(ALL), head(ALL, scores=SCORES * 0 + 0.1), max_error=0.1)
    assert lost and any("boxes agree only 0%" in warning for warning in lost.warnings)
    empty = compare(head([]), head([]), min_boxes=0.9)
    assert empty.match is None and "neither model finds a box" in empty.reasons[0].message


def test_a_topk_that_magnifies_error_is_named_with_the_error_before_it():
    def best_two(bias):
        nodes = [
            make_node("Add", ["x", "bias"], ["s"]),
            make_node("TopK", ["s", "k"], ["top", "places"], "pick"),
            make_node("Gather", ["table", "places"], ["y"]),
        ]
        weights = {"bias": np.float32(bias), "k": np.int64([2]), "table": BOXES}
        return make_model(nodes, {"x": [4]}, {"y": [2, 4]}, weights)

    x = np.float32([1, 1.001, 0.9995, 0])
    result = compare(best_two([0, 0, 0, 0]), best_two([0, 0, 0.001, 0]), {"x": x})
    before = f"the error is {0.001 / np.linalg.norm(x):.2g} before it"
    assert any(note.startswith("TopK pick chooses") and before in note for note in result.notes)


def test_boxes_with_no_area_match_as_they_would_element_wise():
    points = np.float32(np.tile(BOXES[:, :2], 2))
    assert compare(separate(ALL, boxes=points), separate(ALL, boxes=points + 1e-5))


def test_a_classifier_of_four_classes_keeps_the_order_of_its_rows():
    def classifier(rows):
        odds = np.float32([[0.7, 0.1, 0.1, 0.1], [0.1, 0.6, 0.2, 0.1]])[rows]
        return giving(odds=odds, confidence=odds.max(1), label=odds.argmax(1))

    assert not compare(classifier([0, 1]), classifier([1, 0]))
