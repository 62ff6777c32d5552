"""The layouts of boxes that a model's metadata, nodes and outputs point to."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inspector.diff.measures.boxes import are_corners
from inspector.diff.measures.layouts import BoxLayout, Head, Listing, Queries, Size, cells_of
from inspector.diff.measures.output_kinds import adds_up, maker_of
from inspector.graph.model import Model
from inspector.runtime.inputs.entries import Values

_BOX_NAME = re.compile(r"box|dets|detection|rois|rects|coord|locations", re.IGNORECASE)
_LABEL_NAME = re.compile(r"label|class|categor", re.IGNORECASE)
_COUNT_NAME = re.compile(r"num_?det|count|valid_det", re.IGNORECASE)
# What Ultralytics, YOLOX, YOLOv6 and YOLOv7 call their output.
_YOLO_NAMES = ("output0", "output", "outputs")
# A key in Ultralytics' `names`, which is a printed dict.
_CLASS_NUMBER = re.compile(r"(?:^\{|['\"], )\d+: ['\"]")
_FEWEST_ANCHORS = 16
# Each output that is tried looks at all the others for its scores.
_MOST_TRIED = 8


def has_nms(model: Model) -> bool:
    ops = {node.op for graph in model.graphs() for node in graph.nodes}
    return any("NMS" in op or op == "NonMaxSuppression" for op in ops)


def proposed_layouts(model: Model, outputs: Values, size: Size) -> Iterator[BoxLayout]:
    """Those that the model shows, the likeliest first. `outputs` are its own, on one sample."""
    if model.metadata.get("task") in ("obb", "classify"):
        return
    arrays = {name: value for name, value in outputs.items() if isinstance(value, np.ndarray)}
    tables = [name for name, v in arrays.items() if v.ndim in (2, 3) and v.dtype.kind == "f"]
    tables.sort(key=lambda name: not (_BOX_NAME.search(name) or name in _YOLO_NAMES))
    selects = has_nms(model)
    for name in tables[:_MOST_TRIED]:
        if arrays[name].shape[-1] in (4, 5) and (selects or _BOX_NAME.search(name)):
            yield from _separate(name, arrays, selects)
        yield from _packed(model, name, arrays, size, selects)


def _separate(name: str, arrays: Values, selects: bool) -> Iterator[BoxLayout]:
    """Boxes, with their scores and labels in other outputs."""
    rows = arrays[name].shape[:-1]
    others = {n: value for n, value in arrays.items() if n != name}
    count = next((n for n in others if _COUNT_NAME.search(n)), None)
    columns = [n for n, v in others.items() if v.shape in (rows, (*rows, 1)) and n != count]
    columns = [n for n in columns if "logit" not in n]
    floats = [n for n in columns if others[n].dtype.kind == "f"]
    scores = next((n for n in floats if "score" in n.lower() or not _LABEL_NAME.search(n)), None)
    named = (n for n in columns if others[n].dtype.kind != "f" or _LABEL_NAME.search(n))
    labels = next((n for n in named if n != scores), None)
    dense = next((n for n, v in others.items() if v.shape[:-1] == rows and v.size), None)
    is_centred = not are_corners(arrays[name][..., :4])
    if dense and not (scores or labels):
        yield from _queries(name, dense, others[dense], is_centred)
    # Without NMS, rows that are no corners may as well be distances from anchors.
    elif (scores or labels or _BOX_NAME.search(name)) and (selects or not is_centred):
        parts: dict[str, Any] = {"scores": scores, "labels": labels, "count": count}
        yield Listing(title="a list", boxes=name, is_centred=is_centred, **parts)


def _queries(
    boxes: str, scores: str, values: NDArray[Any], is_centred: bool
) -> Iterator[BoxLayout]:
    """Most queries find nothing, so the usual one shows how that is written."""
    both: dict[str, Any] = {"boxes": boxes, "scores": scores, "is_centred": is_centred}
    last = values.shape[-1] - 1
    usual = int(np.bincount(values.argmax(-1).ravel()).argmax())
    if last and adds_up(values, -1):
        if usual in (0, last):
            yield Queries(title=f"anchors whose class {usual} is none", background=usual, **both)
    elif _are_odds(values):
        yield Queries(title="anchors with class scores", **both)
    # Under a sigmoid, such a query has no class above even odds.
    elif np.median(values.max(-1)) < -0.7:
        yield Queries(title="DETR's queries, after a sigmoid", activation="sigmoid", **both)
    elif last and usual == last:
        title = "DETR's queries, after a softmax"
        yield Queries(title=title, activation="softmax", background=last, **both)


def _packed(
    model: Model, name: str, arrays: Values, size: Size, selects: bool
) -> Iterator[BoxLayout]:
    """One output in which the scores follow the box."""
    value, metadata = arrays[name], model.metadata
    classes = len(_CLASS_NUMBER.findall(metadata.get("names", "")))
    maps = itertools.islice((n for n, v in arrays.items() if v.ndim == 4), _MOST_TRIED)
    prototypes = next((n for n in maps if n == "output1" or "proto" in n), None)
    mixes = arrays[prototypes].shape[1] if prototypes else 0
    both: dict[str, Any] = {"boxes": name, "prototypes": prototypes}
    is_declared = bool(classes or selects or _BOX_NAME.search(name))
    is_hinted = name in _YOLO_NAMES or _is_joined(model, name)
    width = value.shape[-1]

    is_row = width == 6 + mixes or (width > 6 and metadata.get("task") == "pose")
    # Pixels tell boxes from probabilities. Shares of the picture do not.
    has_boxes = is_declared or (is_hinted and value[..., :4].max(initial=0) > 2)
    if value.shape[1:] == (7,) and has_boxes and _are_whole(value[:, [0, 5]]):
        yield Listing(title="YOLOv7's rows of seven", boxes=name, starts_with_picture=True)
    if is_row and has_boxes and _are_whole(value[..., 5]):
        is_centred = "RTDETR" in metadata.get("head", "") or not are_corners(value[..., :4])
        yield Listing(title="rows of box, score and label", is_centred=is_centred, **both)
    if value.ndim < 3 or selects:
        return

    fields_first = value.shape[1] < width
    table = value.swapaxes(1, 2) if fields_first else value
    anchors, room = table.shape[1], table.shape[2] - 4 - mixes
    if anchors < _FEWEST_ANCHORS or not table.size or not max(classes, 1) <= room:
        return
    # Of the exporters, those that put the anchors first have an objectness.
    objectness = not fields_first and room > max(classes, 1)
    is_grid = cells_of(anchors, size) is not None
    is_small = np.mean(table[..., :2] < 4) > 0.5
    is_raw = bool(objectness and is_grid and is_small and not _are_odds(table[..., :4]))
    is_likely = is_hinted or (is_grid and size is not None)
    if is_declared or (is_likely and (is_raw or not is_small)):
        title = "a YOLO head with objectness" if objectness else "a YOLO head"
        yield Head(
            title="YOLOX's head" if is_raw else title,
            classes=classes or (room - 1 if objectness else room),
            fields_first=fields_first,
            objectness=objectness,
            is_raw=is_raw,
            **both,
        )


def _is_joined(model: Model, name: str) -> bool:
    maker = maker_of(next((t for t in model.graph.outputs if t.name == name), None))
    return maker is not None and maker.op == "Concat"


def _are_odds(values: NDArray[Any]) -> bool:
    return bool(((values >= 0) & (values <= 1)).all())


def _are_whole(values: NDArray[Any]) -> bool:
    return np.array_equal(values, values.round())
