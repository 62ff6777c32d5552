"""Detections, matched by label and overlap."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# The intersection over union from which two boxes are one object.
OVERLAP = 0.5
_MOST_KEPT = 300
_MOST_CONSIDERED = 3000


class Boxes(NamedTuple):
    """The boxes of one picture."""

    corners: NDArray[Any]
    scores: NDArray[Any]
    labels: NDArray[Any]
    # A row of pixels for each box. It is empty where the model gives no masks.
    masks: NDArray[Any]
    # Where each is in the model's output.
    rows: NDArray[Any]

    @classmethod
    def of(cls, corners: Any, scores: Any, labels: Any, masks: Any = None) -> "Boxes":
        masks = np.zeros((len(scores), 0), bool) if masks is None else masks
        # Quantising an output moves the labels that it holds a little.
        labels = labels.round() if labels.dtype.kind == "f" else labels
        return cls(corners, scores.astype(np.float32), labels, masks, np.arange(len(scores)))

    def taken(self, rows: NDArray[Any]) -> "Boxes":
        return Boxes(*(column[rows] for column in self))


def are_corners(boxes: NDArray[Any]) -> bool:
    """Whether boxes are given by corners.

    Of centres and sizes, some size would be less than its centre.
    """
    boxes = boxes[(boxes > 0).any(-1)]
    return bool(np.mean(boxes[:, 2:] >= boxes[:, :2]) > 0.95) if boxes.size else True


def corners_of(centred: NDArray[Any]) -> NDArray[Any]:
    centres, halves = centred[..., :2], centred[..., 2:] / 2
    return np.concatenate((centres - halves, centres + halves), -1)


def overlaps(box: NDArray[Any], others: NDArray[Any]) -> NDArray[Any]:
    """Intersection over union. Equal boxes overlap wholly, even if they have no area."""
    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    shared = sides.clip(0).prod(1)
    union = (box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(1) - shared
    return np.where((box == others).all(1), 1, np.nan_to_num(shared / union))


def suppressed(boxes: Boxes, least: float) -> Boxes:
    """What non-maximum suppression keeps of each label, from this score on."""
    waiting = np.flatnonzero(boxes.scores >= least)
    waiting = waiting[np.argsort(-boxes.scores[waiting], kind="stable")][:_MOST_CONSIDERED]
    kept: list[int] = []
    while waiting.size and len(kept) < _MOST_KEPT:
        best, waiting = waiting[0], waiting[1:]
        kept.append(best)
        hidden = overlaps(boxes.corners[best], boxes.corners[waiting]) > OVERLAP
        waiting = waiting[~(hidden & (boxes.labels[waiting] == boxes.labels[best]))]
    return boxes.taken(np.array(kept, int))


def partners(expected: Boxes, got: Boxes, floor: float) -> NDArray[np.intp]:
    """The row of each expected box's partner, or -1. The best scores choose first.

    They prefer a box on their own side of the score `floor`.
    """
    if all(map(_are_near, expected[:3], got[:3])):
        # Boxes with no area, or with a NaN, would overlap nothing.
        return np.arange(len(expected.scores))
    found = np.full(len(expected.scores), -1)
    free = np.ones(len(got.scores), bool)
    for row in np.argsort(-expected.scores, kind="stable"):
        others = np.flatnonzero(free & (got.labels == expected.labels[row]))
        if others.size:
            shares = overlaps(expected.corners[row], got.corners[others])
            if shares.max() >= OVERLAP:
                gaps = np.nan_to_num(np.abs(got.scores[others] - expected.scores[row]))
                crosses = (got.scores[others] < floor) != (expected.scores[row] < floor)
                found[row] = others[np.lexsort((gaps, -shares, crosses, shares < OVERLAP))[0]]
                free[found[row]] = False
    return found


def _are_near(first: NDArray[Any], second: NDArray[Any]) -> bool:
    if first.dtype.kind != "f" or first.shape != second.shape:
        return np.array_equal(first, second)
    return np.allclose(first, second, 1e-3, 1e-4, equal_nan=True)


def agreement(
    expected: Boxes, got: Boxes, found: NDArray[np.intp], least: float, floor: float
) -> tuple[int, int]:
    """Two counts of both sides' boxes from the score `least` on: those with a partner, and all.

    A partner that scores less than `floor` is none, nor is one with another mask. A NaN is the
    partner of a NaN alone.
    """
    counted = ~(np.concatenate((expected.scores, got.scores)) < least)
    own, other = expected.scores, np.append(got.scores, -np.inf)[found]
    holds = (np.minimum(own, other) >= floor) | (np.isnan(own) & np.isnan(other))
    if expected.masks.size and got.masks.size:
        masks = expected.masks, got.masks[found]
        holds &= (masks[0] & masks[1]).sum(1) >= OVERLAP * (masks[0] | masks[1]).sum(1)
    matched = np.concatenate((holds, np.isin(np.arange(len(got.scores)), found[holds])))
    return int((counted & matched).sum()), int(counted.sum())
