"""Which outputs hold a detector's boxes, and in what form."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from inspector.base.text import listed
from inspector.diff.measures.boxes import (
    OVERLAP,
    Boxes,
    agreement,
    are_corners,
    corners_of,
    partners,
    suppressed,
)
from inspector.diff.measures.output_kinds import maker_of
from inspector.graph.model import Model
from inspector.runtime.worker.errors import relative_error

CONFIDENT = 0.25
# A partner may score a little less: a box that crosses the threshold by rounding is not lost.
_PARTNER = 0.2
_BOX_NAME = re.compile(r"box|dets|detection|rois|rects|coord|locations", re.IGNORECASE)
_LABEL_NAME = re.compile(r"label|class|categor", re.IGNORECASE)
_COUNT_NAME = re.compile(r"num_?det|count|valid_det", re.IGNORECASE)
_FEWEST_ANCHORS = 16

Outputs = Mapping[str, Any]


@dataclass(frozen=True)
class Detector:
    """The outputs that hold detections.

    A `list` has a row for each detection. A `head` has one for each anchor or query.
    """

    form: Literal["list", "head"]
    # With no other output named, the fields after its first four are the scores and the label.
    boxes: str
    scores: str | None = None
    labels: str | None = None
    count: str | None = None
    # Of a YOLO head: whether its fields come before its anchors, and the fifth is objectness.
    fields_first: bool = False
    objectness: bool = False
    # Of class scores: how they become probabilities.
    activation: Literal["", "sigmoid", "softmax"] = ""
    # The score from which a box counts. A graph with its own NMS has already decided.
    least: float = CONFIDENT

    @property
    def names(self) -> list[str]:
        return [name for name in (self.boxes, self.scores, self.labels, self.count) if name]

    def __str__(self) -> str:
        how = ""
        if self.form == "head":
            scores = "objectness × class score" if self.objectness else "class scores"
            how = f" as a head with {self.activation and self.activation + ' '}{scores}, after NMS"
        least = f", from a score of {self.least:g}" if self.least > 0 else ""
        return (
            f"Boxes are read from {listed(self.names, 4)}{how}, and matched by label and an "
            f"overlap of {OVERLAP:g}{least}."
        )

    def compared(self, expected: Outputs, got: Outputs) -> tuple[int, int, dict[str, Any]]:
        """The boxes that have a partner, all boxes, and a list's outputs with partners in line."""
        wanted = self._table(expected)
        is_cornered = are_corners(wanted[..., :4])
        pictures = list(self._pictures(expected, is_cornered))
        try:
            both = list(zip(pictures, self._pictures(got, is_cornered), strict=True))
        except (ValueError, IndexError, AttributeError):
            # The candidate's outputs have other forms.
            return 0, max(sum(len(boxes.scores) for boxes in pictures), 1), {}
        floor = min(_PARTNER, self.least)
        found = [partners(*pair, floor) for pair in both]
        counts = [
            agreement(*pair, rows, self.least, floor)
            for pair, rows in zip(both, found, strict=True)
        ]
        lined = {}
        if self.form == "list":
            for name in filter(None, (self.boxes, self.scores, self.labels)):
                sides = [_batched(side[name], expected[self.boxes]) for side in (expected, got)]
                if found and sides[0].shape[2:] == sides[1].shape[2:]:
                    rows = zip(*map(_in_line, *sides, found), strict=True)
                    lined[name] = tuple(map(np.concatenate, rows))
        return sum(n for n, _ in counts), sum(n for _, n in counts), lined

    def score_error(self, expected: Outputs, got: Outputs) -> float:
        """That of a head's scores alone, which its boxes drown in the output's error."""
        is_packed = self.form == "head" and self.scores is None
        if not is_packed or np.shape(got[self.boxes]) != expected[self.boxes].shape:
            return 0.0
        return relative_error(self._table(expected)[..., 4:], self._table(got)[..., 4:])

    def _table(self, outputs: Outputs) -> NDArray[Any]:
        table = _batched(outputs[self.boxes], outputs[self.boxes])
        return table.swapaxes(1, 2) if self.fields_first else table

    def _pictures(self, outputs: Outputs, is_cornered: bool) -> Iterator[Boxes]:
        def column(name: str | None, picture: int, otherwise: NDArray[Any]) -> NDArray[Any]:
            return _batched(outputs[name], outputs[self.boxes])[picture] if name else otherwise

        for picture, rows in enumerate(self._table(outputs)):
            corners = rows[:, :4].astype(np.float64)
            corners = corners if is_cornered else corners_of(corners)
            scores: Any = column(self.scores, picture, rows[:, 4:]).astype(np.float32)
            if self.form == "head":
                odds = self._odds(scores)
                yield suppressed(Boxes(corners, odds.max(1), odds.argmax(1)), _PARTNER)
                continue
            if self.scores is None:
                scores = scores[:, 0] if scores.shape[1] else np.ones(len(rows))
            last = rows[:, 5] if rows.shape[1] > 5 else np.zeros(len(rows))
            labels = column(self.labels, picture, last)
            boxes = Boxes(corners, scores.reshape(len(rows)), labels.reshape(len(rows)))
            if self.count is not None:
                # Rows past the count are padding.
                boxes.scores[int(outputs[self.count].flat[picture]) :] = -np.inf
            yield boxes

    def _odds(self, scores: NDArray[Any]) -> NDArray[Any]:
        if self.activation == "softmax":
            raised = np.exp(scores - scores.max(1, keepdims=True))
            # The last class is "no object".
            return np.asarray(raised / raised.sum(1, keepdims=True))[:, :-1]
        if self.activation == "sigmoid":
            return np.asarray(1 / (1 + np.exp(-scores)))
        return scores[:, 1:] * scores[:, :1] if self.objectness else scores


def detector_of(outputs: Outputs, model: Model | None) -> Detector | None:
    """The detector, as told from the reference's outputs on one sample."""
    arrays = {name: value for name, value in outputs.items() if isinstance(value, np.ndarray)}
    nodes = model.graph.nodes if model is not None else ()
    least = 0 if any("NMS" in n.op or n.op == "NonMaxSuppression" for n in nodes) else CONFIDENT
    makers = {t.name: maker_of(t) for t in model.graph.outputs} if model is not None else {}
    tables = [name for name, v in arrays.items() if v.ndim in (2, 3) and v.dtype.kind == "f"]
    for name in sorted(tables, key=lambda name: not _BOX_NAME.search(name)):
        is_joined = (maker := makers.get(name)) is not None and maker.op == "Concat"
        is_likely = bool(_BOX_NAME.search(name)) or not least
        found = _separate(name, arrays, is_likely, least) or _packed(
            name, arrays[name], is_likely or is_joined, least
        )
        if found is not None:
            return found
    return None


def _separate(name: str, arrays: Outputs, is_likely: bool, least: float) -> Detector | None:
    boxes = arrays[name]
    if boxes.shape[-1] not in (4, 5):
        return None
    rows = boxes.shape[:-1]
    others = {n: value for n, value in arrays.items() if n != name}
    count = next((n for n, value in others.items() if _COUNT_NAME.search(n)), None)
    columns = [n for n, v in others.items() if v.shape in (rows, (*rows, 1)) and n != count]
    floats = [n for n in columns if others[n].dtype.kind == "f"]
    scores = next((n for n in floats if "score" in n.lower() or not _LABEL_NAME.search(n)), None)
    labels = next(
        (n for n in columns if n not in floats or (_LABEL_NAME.search(n) and n != scores)), None
    )
    dense = next((n for n, v in others.items() if v.shape[:-1] == rows and n not in columns), None)
    if is_likely and dense and not (scores or labels) and others[dense].size:
        values = others[dense]
        has_background = np.mean(values.argmax(-1) == values.shape[-1] - 1) > 0.5
        activation: Any = "" if _are_odds(values) else "softmax" if has_background else "sigmoid"
        return Detector("head", name, dense, activation=activation)
    # A classifier of four classes may have such outputs too.
    is_complete = scores and labels and are_corners(boxes[..., :4])
    if (is_likely and (scores or labels or "box" in name.lower())) or is_complete:
        return Detector("list", name, scores, labels, count, least=least)
    return None


def _packed(name: str, value: NDArray[Any], is_likely: bool, least: float) -> Detector | None:
    """One output in which the scores follow the box."""

    def holds_boxes(table: NDArray[Any]) -> bool:
        # Pixels tell boxes from probabilities. Shares of the picture do not.
        return is_likely or (table.size > 0 and table[..., :4].max() > 2)

    is_listed = value.shape[-1] == 6 and np.array_equal(value[..., 5], value[..., 5].round())
    is_listed = is_listed and (is_likely or are_corners(value[..., :4]))
    if is_listed and _are_odds(value[..., 4]) and holds_boxes(value):
        return Detector("list", name, least=least)
    for first in sorted((True, False), key=lambda f: value.shape[1 if f else -1]):
        table = value.swapaxes(1, 2) if first and value.ndim == 3 else value
        if value.ndim < 3 or table.shape[1] < _FEWEST_ANCHORS or table.shape[2] < 5:
            continue
        if _are_odds(table[..., 4:]) and holds_boxes(table):
            # Where objectness is apart, an anchor of background still has a likely class.
            is_apart = table.shape[2] > 5 and np.median(table[..., 5:].max(-1)) > 0.1
            return Detector("head", name, fields_first=first, objectness=not first and is_apart)
    return None


def _are_odds(values: NDArray[Any]) -> bool:
    return bool(((values >= 0) & (values <= 1)).all())


def _batched(value: NDArray[Any], boxes: NDArray[Any]) -> NDArray[Any]:
    return value if boxes.ndim == 3 else value[None]


def _in_line(
    expected: NDArray[Any], got: NDArray[Any], found: NDArray[np.intp]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each row beside its partner, and a row with none beside zeros."""
    extra = np.setdiff1d(np.arange(len(got)), found)

    def taken(rows: NDArray[Any], places: NDArray[Any]) -> NDArray[Any]:
        return np.take(
            np.concatenate((rows, np.zeros((1, *rows.shape[1:]), rows.dtype))), places, 0
        )

    own = np.concatenate((np.arange(len(expected)), np.full(len(extra), -1)))
    return taken(expected, own), taken(got, np.concatenate((found, extra)))
