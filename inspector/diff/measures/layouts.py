"""The ways in which detectors lay out their boxes, and how each is read."""

import math
from abc import ABC, abstractmethod
from collections import UserDict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from inspector.base.errors import InputError
from inspector.base.functions import users_code
from inspector.base.terms import option
from inspector.diff.measures.boxes import Boxes, corners_of
from inspector.helpers.arrays import as_array
from inspector.runtime.inputs.entries import Values

# The height and width of the picture that was fed, if one was.
Size: TypeAlias = tuple[int, int] | None
Postprocess: TypeAlias = Callable[[Values], Any]


@dataclass(frozen=True, kw_only=True)
class BoxLayout(ABC):
    """The outputs that hold detections."""

    # How a note calls it.
    title: str
    boxes: str
    scores: str | None = None
    labels: str | None = None
    count: str | None = None
    # Of Ultralytics' segmentation: the maps that each box's last fields mix into its mask.
    prototypes: str | None = None
    is_centred: bool = False

    @property
    def names(self) -> list[str]:
        named = self.boxes, self.scores, self.labels, self.count, self.prototypes
        return [name for name in named if name]

    @abstractmethod
    def read(self, outputs: Values, size: Size) -> Iterator[Boxes]:
        """All the rows of each picture, whatever they score."""

    def batched(self, outputs: Values, name: str) -> NDArray[Any]:
        return np.asarray(outputs[name] if outputs[self.boxes].ndim == 3 else outputs[name][None])

    def _corners(self, rows: NDArray[Any]) -> NDArray[Any]:
        box = rows[:, :4].astype(np.float64)
        return corners_of(box) if self.is_centred else box

    def _mixes(self, outputs: Values, rows: NDArray[Any]) -> NDArray[Any]:
        width = outputs[self.prototypes].shape[1] if self.prototypes else 0
        return rows[:, rows.shape[1] - width :]


@dataclass(frozen=True, kw_only=True)
class Listing(BoxLayout):
    """A row for each detection. What has no output of its own follows the box: score, label."""

    # YOLOv7's rows, for all pictures at once: picture, box, label, score.
    starts_with_picture: bool = False

    def read(self, outputs: Values, size: Size) -> Iterator[Boxes]:
        for picture, rows in enumerate(self.batched(outputs, self.boxes)):
            if self.starts_with_picture:
                # Boxes of two pictures are as far from partners as those of two labels.
                labels = rows[:, 5].astype(np.float64) + rows[:, 0].round() * 10**6
                rows = np.column_stack((rows[:, 1:5], rows[:, 6], labels))
            scores = rows[:, 4] if rows.shape[1] > 4 else (rows > 0).any(1) * 1.0
            labels = rows[:, 5] if rows.shape[1] > 5 else np.zeros(len(rows))
            if self.scores:
                scores = self.batched(outputs, self.scores)[picture].reshape(len(rows))
            if self.labels:
                labels = self.batched(outputs, self.labels)[picture].reshape(len(rows))
            # A list of fixed length is filled up with 0 or -1, or has a count.
            is_padding = (scores == 0) | (scores == -1)
            if self.count:
                is_padding[int(outputs[self.count].flat[picture]) :] = True
            found = Boxes.of(self._corners(rows), scores, labels, self._mixes(outputs, rows))
            yield found.taken(~is_padding)


@dataclass(frozen=True, kw_only=True)
class Head(BoxLayout):
    """A row for each anchor, in one output: centre, size, perhaps objectness, class scores."""

    classes: int
    fields_first: bool = False
    objectness: bool = False
    # YOLOX leaves the centre relative to its cell, and the size as a logarithm, both in strides.
    is_raw: bool = False

    def table(self, outputs: Values) -> NDArray[Any]:
        return np.asarray(outputs[self.boxes].swapaxes(1, 2 if self.fields_first else 1))

    def read(self, outputs: Values, size: Size) -> Iterator[Boxes]:
        for rows in self.table(outputs):
            box = rows[:, :4].astype(np.float64)
            if self.is_raw:
                if (cells := cells_of(len(rows), size)) is None:
                    raise ValueError("the anchors fit no picture")
                box = np.hstack((box[:, :2] + cells[:, :2], np.exp(box[:, 2:]))) * cells[:, 2:]
            start = 5 if self.objectness else 4
            odds = rows[:, start : start + self.classes]
            scores = odds.max(1) * (rows[:, 4] if self.objectness else 1)
            yield Boxes.of(corners_of(box), scores, odds.argmax(1), self._mixes(outputs, rows))


@dataclass(frozen=True, kw_only=True)
class Queries(BoxLayout):
    """A box for each query or anchor, and its class scores in an output of their own."""

    activation: Literal["sigmoid", "softmax"] | None = None
    # The class that stands for no object.
    background: int | None = None

    def read(self, outputs: Values, size: Size) -> Iterator[Boxes]:
        both = (self.batched(outputs, name) for name in self.names)
        for rows, scores in zip(*both, strict=True):
            odds = scores.astype(np.float32)
            if self.activation == "softmax":
                odds = np.exp(odds - odds.max(1, keepdims=True))
                odds /= odds.sum(1, keepdims=True)
            elif self.activation == "sigmoid":
                odds = 1 / (1 + np.exp(-odds))
            if self.background is not None:
                odds[:, self.background] = 0
            yield Boxes.of(self._corners(rows), odds.max(1), odds.argmax(1))


@dataclass(frozen=True, kw_only=True)
class OwnLayout(BoxLayout):
    """What the user's function makes of one sample's outputs."""

    function: Postprocess
    # The outputs that it has looked at. A goal on boxes says nothing of the others.
    used: dict[str, None] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return list(self.used)

    def read(self, outputs: Values, size: Size) -> Iterator[Boxes]:
        with users_code(option("postprocess")):
            found = self.function(_NotedOutputs(outputs, self.used))
        try:
            if isinstance(found, Mapping):
                found = found["boxes"], found["scores"], found["labels"]
            corners, scores, labels = map(as_array, found)
            corners = corners.astype(np.float64).reshape(scores.size, 4)
            boxes = Boxes.of(corners, scores.astype(float).ravel(), labels.reshape(scores.size))
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{option('postprocess')}: gave no boxes. Return a mapping of `boxes` [N,4] as "
                "corners, `scores` [N] and `labels` [N]."
            ) from error
        yield boxes


class _NotedOutputs(UserDict[str, Any]):
    """Outputs that note which are taken. Each is a copy, since decoders often work in place."""

    def __init__(self, outputs: Values, used: dict[str, None]) -> None:
        self.data, self._used = dict(outputs), used

    def __getitem__(self, name: str) -> Any:
        value = self.data[name]
        self._used[name] = None
        return value.copy() if isinstance(value, np.ndarray) else value


def cells_of(anchors: int, size: Size) -> NDArray[Any] | None:
    """The column, row and stride of each anchor, if a YOLO's grids have that many cells.

    A picture of unknown size is taken to be square.
    """
    for strides in ((8, 16, 32), (8, 16, 32, 64)):
        side = round(math.sqrt(anchors / sum(stride**-2 for stride in strides)))
        grids = [[-(-length // stride) for length in size or (side, side)] for stride in strides]
        if sum(map(math.prod, grids)) == anchors:
            cells = [
                np.column_stack(
                    (*np.indices(grid).reshape(2, -1)[::-1], [stride] * math.prod(grid))
                )
                for grid, stride in zip(grids, strides, strict=True)
            ]
            return np.concatenate(cells)
    return None
