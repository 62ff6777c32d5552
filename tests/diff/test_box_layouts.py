"""Each exporter's layout of boxes, the control on a blank picture, and `postprocess`."""

from functools import partial

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.helper import make_node

from inspector import compare, load
from inspector.base.errors import InputError
from inspector.diff.measures.detections import detector_of
from tests.support.building import make_model

SIDE, CLASSES = 128, 4
PICTURE = {"images": np.ones((1, 3, SIDE, SIDE), np.float32)}
# Column, row and stride of each anchor.
CELLS = np.array(
    [(x, y, stride) for stride in (8, 16, 32) for y, x in np.ndindex((SIDE // stride,) * 2)]
)
# Corners, score and label.
OBJECTS = np.array(
    [[4 + 20 * n, 10 + 3 * n, 22 + 20 * n, 40 + 3 * n, 0.9 - n / 20, n % CLASSES] for n in range(6)]
)
DOWN = np.array([0, 60, 0, 60, 0, 0])
# Each with the count of boxes that then have a partner, and of all: less than 90%.
FAULTS = {
    "loses": (OBJECTS[:4], (8, 10)),
    "moves": (np.vstack((OBJECTS[:4], OBJECTS[4:] + DOWN)), (8, 12)),
    "invents": (np.vstack((OBJECTS, OBJECTS[4:] + DOWN)), (12, 14)),
}


def seeing(tables, nms=False, **metadata):
    """A model that makes these outputs of a white picture, and zeros of a blank one."""
    rng, weights = np.random.default_rng(0), {}
    nodes = [make_node("GlobalAveragePool", ["images"], ["p"]), make_node("Flatten", ["p"], ["v"])]
    for name, table in tables.items():
        shares = rng.dirichlet([9] * 3, table.size).T
        weights[f"{name}.w"] = np.float32(shares * table.ravel())
        weights[f"{name}.shape"] = np.int64(table.shape)
        nodes += [
            make_node("MatMul", ["v", f"{name}.w"], [f"{name}.flat"]),
            make_node("Reshape", [f"{name}.flat", f"{name}.shape"], [f"{name}.near"]),
        ]
        # Labels come from an ArgMax, and so are whole.
        weights[f"{name}.whole"] = table == table.round()
        nodes += [
            make_node("Round", [f"{name}.near"], [f"{name}.round"]),
            make_node("Where", [f"{name}.whole", f"{name}.round", f"{name}.near"], [name]),
        ]
    if nms:
        weights |= {"b": np.ones((1, 1, 4), np.float32), "s": np.ones((1, 1, 1), np.float32)}
        nodes.append(make_node("NonMaxSuppression", ["b", "s"], ["chosen"]))
    outputs = {name: [None] * table.ndim for name, table in tables.items()}
    model = make_model(nodes, {"images": [1, 3, SIDE, SIDE]}, outputs, weights)
    onnx.helper.set_model_props(model, metadata)
    return model


def centred(objects):
    return np.hstack(((objects[:, :2] + objects[:, 2:4]) / 2, objects[:, 2:4] - objects[:, :2]))


def anchors(objects, count=None):
    """Centres and sizes, and class scores. The objects are at every ninth anchor."""
    boxes = np.hstack(((CELLS[:, :2] + 0.5) * CELLS[:, 2:], CELLS[:, [2, 2]]))[:count]
    scores = np.full((len(boxes), CLASSES), 0.002)
    places = np.arange(len(objects)) * 9
    boxes[places], scores[places, objects[:, 5].astype(int)] = centred(objects), objects[:, 4]
    return boxes, scores


def ultralytics(objects):
    names = str(dict(enumerate(["a", "it's", "c, 1: d", "e"])))
    return seeing({"output0": np.hstack(anchors(objects)).T[None]}, task="detect", names=names)


def ultralytics_with_nms(objects):
    return seeing({"output0": np.pad(objects, ((0, 300 - len(objects)), (0, 0)))[None]}, nms=True)


def segmentation(objects, sign=1):
    rng = np.random.default_rng(1)
    head = np.hstack((*anchors(objects), rng.normal(size=(len(CELLS), 8))))
    return seeing({"output0": head.T[None], "output1": sign * rng.normal(size=(1, 8, 32, 32))})


def with_objectness(objects):
    """An anchor of background has a likely class too."""
    boxes, scores = anchors(objects)
    return boxes, scores.max(1, keepdims=True), np.eye(CLASSES)[scores.argmax(1)] * 0.95


def yolov5(objects):
    return seeing({"output0": np.hstack(with_objectness(objects))[None]})


def yolox(objects):
    boxes, *scores = with_objectness(objects)
    boxes = boxes / CELLS[:, 2:]
    head = np.hstack((boxes[:, :2] - CELLS[:, :2], np.log(boxes[:, 2:]), *scores))
    return seeing({"output": head[None]})


def yolov7(objects):
    rows = np.column_stack((np.zeros(len(objects)), objects[:, [0, 1, 2, 3, 5, 4]]))
    return seeing({"output": rows}, nms=True)


def detr(objects):
    boxes, scores = anchors(objects, 100)
    logits = np.log(np.column_stack((scores, 1 - scores.sum(1)))) + 3
    return seeing({"logits": logits[None], "pred_boxes": boxes[None] / SIDE})


def rt_detr(objects):
    boxes, scores = anchors(objects, 100)
    return seeing({"logits": np.log(scores / (1 - scores))[None], "pred_boxes": boxes[None] / SIDE})


def background_first(objects):
    boxes, scores = anchors(objects)
    corners = np.hstack((boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2))
    odds = np.column_stack((1 - scores.sum(1), scores))
    return seeing({"scores": odds[None], "boxes": corners[None] / SIDE})


LAYOUTS = [ultralytics, ultralytics_with_nms, segmentation, yolov5, yolox, yolov7, detr, rt_detr]


def share(reference, candidate, **options):
    result = compare(reference, candidate, PICTURE, min_boxes=0.9, **options)
    return result.match, result.outputs[0].measures["boxes"]


@pytest.mark.parametrize("layout", [*LAYOUTS, background_first])
def test_a_third_of_the_boxes_wrong_fails_and_int8_passes(layout, tmp_path):
    from onnxruntime.quantization import quantize_dynamic

    def run(model, feeds=PICTURE):
        session = onnxruntime.InferenceSession(model.SerializeToString())
        names = [output.name for output in model.graph.output]
        return dict(zip(names, session.run(None, feeds), strict=True))

    reference = layout(OBJECTS)
    detector = detector_of(load(reference), PICTURE, run(reference), partial(run, reference), None)
    for objects, counts in FAULTS.values():
        assert detector.compared(PICTURE, run(reference), run(layout(objects)))[:2] == counts
    quantize_dynamic(layout(OBJECTS), tmp_path / "int8.onnx", per_channel=True)
    assert share(reference, tmp_path / "int8.onnx") == (True, 1)


def test_a_box_with_another_mask_has_no_partner():
    assert share(segmentation(OBJECTS), segmentation(OBJECTS, sign=-1)) == (False, 0)


def test_a_candidate_that_gives_only_padding_agrees_in_nothing():
    assert share(ultralytics_with_nms(OBJECTS), ultralytics_with_nms(OBJECTS[:0])) == (False, 0)


def test_boxes_that_a_blank_picture_gives_too_are_refused():
    model = seeing({"dets": OBJECTS[None] * 0})
    model.graph.node[-1].output[0] = "seen"
    model.graph.node.append(make_node("Add", ["seen", "fixed"], ["dets"]))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(OBJECTS), "fixed"))
    with pytest.raises(InputError, match=r"6 of 6 boxes .* blank picture.*postprocess"):
        share(model, model)
    assert "boxes" not in compare(model, model, PICTURE).outputs[0].measures
    with pytest.raises(InputError, match="blank picture"):
        compare(model, model, [{"images": PICTURE["images"] * 0}, PICTURE], min_boxes=0.9)


def unknown(objects):
    """Label and score come first, as Paddle has them."""
    embedding = objects[:1, :4] * len(objects)
    return seeing({"y": objects[:, [5, 4, 0, 1, 2, 3]], "embedding": embedding})


def decode(outputs):
    rows = outputs["y"]
    rows[:, 2:] /= SIDE
    return {"boxes": rows[:, 2:], "scores": rows[:, 1], "labels": rows[:, 0]}


def test_an_unknown_layout_is_refused_until_a_function_reads_it(tmp_path):
    models = unknown(OBJECTS), unknown(OBJECTS[:4])
    with pytest.raises(InputError, match=r"neither the graph nor its metadata.*postprocess"):
        share(*models)
    assert share(*models, postprocess=decode) == (False, 0.8)
    (tmp_path / "own.py").write_text("def f(o): return o['y'][:, 2:], o['y'][:, 1], o['y'][:, 0]")
    result = compare(*models, PICTURE, min_boxes=0.8, postprocess=f"{tmp_path}/own.py:f")
    # The function does not read the embedding, which so keeps its own test.
    assert [pair.match for pair in result.outputs] == [True, False]
    for function, words in ((lambda o: o["y"], "gave no boxes"), (lambda o: o["z"], "KeyError")):
        with pytest.raises(InputError, match=words):
            share(*models, postprocess=function)
