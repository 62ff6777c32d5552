"""A detector's boxes: the layout that passes its control, and how far two sides agree by it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inspector.base.errors import InputError
from inspector.base.terms import option
from inspector.base.text import listed
from inspector.diff.measures.boxes import Boxes, agreement, partners, suppressed
from inspector.diff.measures.exporters import has_nms, proposed_layouts
from inspector.diff.measures.layouts import (
    BoxLayout,
    Head,
    Listing,
    OwnLayout,
    Postprocess,
    Queries,
    Size,
)
from inspector.graph.model import Model
from inspector.runtime.inputs.entries import Values
from inspector.runtime.worker.errors import relative_error

CONFIDENT = 0.25
# The first DETR's own threshold. Below it, its boxes are duplicates that come and go with rounding.
_CONFIDENT_AFTER_SOFTMAX = 0.5
# A partner may score less: a box that crosses the threshold by rounding is not lost.
_PARTNER = 0.2
# Boxes that a blank picture gives too agree whatever the candidate does. With this share of them,
# losing a third of the others still leaves less than 90%.
_MOST_ON_BLANK = 0.25
# Ultralytics' prototypes have a cell for each 4 × 4 pixels.
_PROTOTYPE_STRIDE = 4
# What outputs of other shapes raise, when they are read by a layout.
_MISFITS = (ValueError, IndexError, AttributeError, TypeError)

# The reference's outputs on other inputs, or None if it cannot be run on them.
Rerun = Callable[[Values], Values | None]


class UnreadBoxes(InputError):
    """The outputs cannot be trusted to hold boxes in any known layout."""

    def __init__(self, reason: str, layout: BoxLayout | None = None) -> None:
        advice = f"Decode them with {option('postprocess', 'FILE.py:FUNCTION')}."
        if isinstance(layout, OwnLayout):
            advice = f"Have {option('postprocess')} return the corners and odds of objects alone."
        how = f"read as {layout.title}, " if layout else ""
        super().__init__(f"Boxes cannot be compared: {how}{reason}. {advice}")


@dataclass(frozen=True)
class Detector:
    """A layout, and the score from which its boxes count."""

    layout: BoxLayout
    least: float = CONFIDENT

    def compared(
        self, feeds: Values, expected: Values, got: Values
    ) -> tuple[int, int, dict[str, Any]]:
        """The boxes that have a partner, all boxes, and a list's outputs with partners in line."""
        size, layout = _size(feeds), self.layout
        wanted = self._checked(expected, size)
        try:
            pictures = list(zip(wanted, self._found(got, size), strict=True))
        except InputError:
            raise
        except _MISFITS:
            return 0, max(sum(len(boxes.scores) for boxes in wanted), 1), {}
        floor = min(_PARTNER, self.least)
        found = [(*both, partners(*both, floor)) for both in pictures]
        counts = [agreement(*picture, self.least, floor) for picture in found]
        lined = {}
        if isinstance(layout, Listing) and found:
            for name in filter(None, (layout.boxes, layout.scores, layout.labels)):
                sides = [layout.batched(side, name) for side in (expected, got)]
                if sides[0].shape[2:] == sides[1].shape[2:]:
                    rows = zip(*map(_in_line, *sides, found), strict=True)
                    lined[name] = tuple(map(np.concatenate, rows))
        return sum(n for n, _ in counts), sum(n for _, n in counts), lined

    def score_error(self, expected: Values, got: Values) -> float:
        """That of a head's scores alone, which its boxes drown in the output's error."""
        head = self.layout
        if not isinstance(head, Head) or np.shape(got[head.boxes]) != expected[head.boxes].shape:
            return 0.0
        return relative_error(head.table(expected)[..., 4:], head.table(got)[..., 4:])

    def control(self, feeds: Values, outputs: Values, rerun: Rerun) -> None:
        """Refuses a layout that counts padding or background: a blank picture has those too."""
        wanted = self._checked(outputs, _size(feeds))
        # Zeros beside other inputs are a state. Alone, they are a picture that is blank already.
        pictures = _pictures(feeds).items()
        blank = {name: np.zeros_like(v) for name, v in pictures if v.any() or len(feeds) == 1}
        count = sum(int((boxes.scores >= self.least).sum()) for boxes in wanted)
        if not (count and blank) or (idle := rerun({**feeds, **blank})) is None:
            return
        same = 0
        for boxes, others in zip(wanted, self._found(idle, _size(feeds)), strict=False):
            boxes, others = (side.taken(side.scores >= self.least) for side in (boxes, others))
            same += int((partners(boxes, others, 0) >= 0).sum())
        if same > _MOST_ON_BLANK * count:
            reason = f"{same:,} of {count:,} boxes are found in a blank picture too"
            raise UnreadBoxes(reason, self.layout)

    def _checked(self, outputs: Values, size: Size) -> list[Boxes]:
        """The reference's boxes, which must look like boxes on every sample."""
        try:
            pictures = list(self.layout.read(outputs, size))
        except InputError:
            raise
        except _MISFITS as error:
            raise UnreadBoxes("the outputs have other shapes", self.layout) from error
        for boxes in pictures:
            counted = boxes.taken(boxes.scores >= self.least)
            if ((boxes.scores < 0) | (boxes.scores > 1)).any():
                raise UnreadBoxes("their scores are not from 0 to 1", self.layout)
            if (counted.corners[:, 2:] < counted.corners[:, :2]).any(1).sum() * 4 > len(counted[0]):
                raise UnreadBoxes("they end before they start", self.layout)
            if self._has_anchors and len(counted.scores) * 2 > len(boxes.scores):
                raise UnreadBoxes("most anchors would be objects", self.layout)
        return self._kept(pictures, outputs)

    def _found(self, outputs: Values, size: Size) -> list[Boxes]:
        return self._kept(list(self.layout.read(outputs, size)), outputs)

    @property
    def _has_anchors(self) -> bool:
        """Whether several rows see one object. DETR learns to give each to one query."""
        layout = self.layout
        return isinstance(layout, Head) or (isinstance(layout, Queries) and not layout.activation)

    def _kept(self, pictures: list[Boxes], outputs: Values) -> list[Boxes]:
        if self._has_anchors:
            pictures = [suppressed(boxes, _PARTNER) for boxes in pictures]
        elif not isinstance(self.layout, Listing):
            pictures = [boxes.taken(~(boxes.scores < _PARTNER)) for boxes in pictures]
        if self.layout.prototypes is None:
            return pictures
        return list(map(_with_masks, pictures, outputs[self.layout.prototypes]))


def detector_of(
    model: Model, feeds: Values, outputs: Values, rerun: Rerun, postprocess: Postprocess | None
) -> Detector:
    """The detector, as told from the reference's outputs on one sample."""
    if postprocess is not None:
        own = Detector(OwnLayout(title="your function gives them", boxes="", function=postprocess))
        own.control(feeds, outputs, rerun)
        return own
    refusals = []
    for layout in proposed_layouts(model, outputs, _size(feeds)):
        detector = Detector(layout, _least_score(layout, model))
        try:
            detector.control(feeds, outputs, rerun)
        except UnreadBoxes as refusal:
            refusals.append(refusal)
        else:
            return detector
    unknown = f"neither the graph nor its metadata shows boxes in {listed(list(outputs))}"
    raise next(iter(refusals), UnreadBoxes(unknown))


def _least_score(layout: BoxLayout, model: Model) -> float:
    if isinstance(layout, Queries) and layout.activation == "softmax":
        return _CONFIDENT_AFTER_SOFTMAX
    # A graph with its own NMS has already decided which boxes count.
    return 0 if isinstance(layout, Listing) and has_nms(model) else CONFIDENT


def _pictures(feeds: Values) -> dict[str, NDArray[Any]]:
    return {
        name: value
        for name, value in feeds.items()
        if getattr(value, "ndim", 0) in (3, 4) and value.dtype.kind in "fu"
    }


def _size(feeds: Values) -> Size:
    shape = next((value.shape[-3:] for value in _pictures(feeds).values()), None)
    return shape and (shape[1:] if shape[0] <= shape[-1] else shape[:2])


def _with_masks(boxes: Boxes, prototypes: NDArray[Any]) -> Boxes:
    """A mask is where the mix of the prototypes is positive, inside the box."""
    depth, height, width = prototypes.shape
    masks = boxes.masks.astype(np.float32) @ prototypes.reshape(depth, -1) > 0
    rows, columns = np.indices((height, width)).reshape(2, -1)
    left, top, right, bottom = boxes.corners.T[..., None] / _PROTOTYPE_STRIDE
    inside = (left <= columns) & (columns < right) & (top <= rows) & (rows < bottom)
    return boxes._replace(masks=masks & inside)


def _in_line(
    expected: NDArray[Any], got: NDArray[Any], picture: tuple[Boxes, Boxes, NDArray[np.intp]]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each row beside its partner, and a row with none beside zeros. Padding is left out."""
    own, others, found = picture
    extra = np.setdiff1d(np.arange(len(others.rows)), found)

    def taken(rows: NDArray[Any], places: NDArray[Any]) -> NDArray[Any]:
        return np.take(
            np.concatenate((rows, np.zeros((1, *rows.shape[1:]), rows.dtype))), places, 0
        )

    places = np.concatenate((np.arange(len(own.rows)), np.full(len(extra), -1)))
    other_places = np.concatenate((found, extra))
    return taken(expected[own.rows], places), taken(got[others.rows], other_places)
