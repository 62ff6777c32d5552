"""The preparations of pictures that `transformers` lacks: timm's, Ultralytics' and the flags'."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from PIL.Image import Image

_LETTERBOX_GREY = 114


@dataclass(frozen=True)
class Recipe:
    """How a picture is prepared. Sizes are (height, width)."""

    size: tuple[int, int] | None = None
    # "squash" stretches, "center" crops, and "letterbox" pads. "fill" stretches as OpenCV does.
    fit: str = "squash"
    resample: str = "bilinear"
    # The share of each side that the crop keeps.
    share: float = 1
    # A letterbox is padded only to a multiple of this.
    stride: int | None = None
    scale: float = 1 / 255
    mean: Sequence[float] = (0,)
    std: Sequence[float] = (1,)

    def __call__(self, image: "Image") -> dict[str, Any]:
        """What a processor of `transformers` would return."""
        height, width = self.size or (image.height, image.width)
        if self.size and not 0 < max(height, width) / self.share <= 2**13:
            raise ValueError(f"a size of {height}×{width}")
        fitted = self._boxed if self.fit in ("letterbox", "fill") else self._cropped
        pixels, mask = fitted(image, height, width)
        planes = np.array(pixels.transpose(2, 0, 1), np.float32, order="C")
        planes *= self.scale
        planes -= np.array(self.mean, np.float32).reshape(-1, 1, 1)
        planes /= np.array(self.std, np.float32).reshape(-1, 1, 1)
        return {"pixel_values": planes[None], "pixel_mask": mask[None]}

    def _cropped(self, image: "Image", height: int, width: int) -> tuple[Any, Any]:
        from PIL.Image import Resampling

        high, wide = int(height / self.share), int(width / self.share)
        if self.fit == "center" and high == wide:
            wide, high = (int(high * side / min(image.size)) for side in image.size)
        elif self.fit == "center":
            ratio = min(image.height / high, image.width / wide)
            wide, high = (round(side / ratio) for side in image.size)
        elif self.fit != "squash":
            raise ValueError(f"the crop mode {self.fit!r}")
        image = image.resize((wide, high), Resampling[self.resample.upper()])
        pixels = np.atleast_3d(np.asarray(image))
        top, left = round((high - height) / 2), round((wide - width) / 2)
        return pixels[top : top + height, left : left + width], np.ones((height, width), bool)

    def _boxed(self, image: "Image", height: int, width: int) -> tuple[Any, Any]:
        from PIL.Image import Resampling, Transform

        ratio = min(height / image.height, width / image.width)
        wide, high = (max(round(side * ratio), 1) for side in image.size)
        size = (width, height) if self.fit == "fill" else (wide, high)
        # Like OpenCV's resize, and unlike Pillow's, this does not smooth what it shrinks.
        image = image.transform(size, Transform.EXTENT, (0, 0, *image.size), Resampling.BILINEAR)
        rooms = height - image.height, width - image.width
        rooms = (rooms[0] % self.stride, rooms[1] % self.stride) if self.stride else rooms
        sides = [(room // 2, room - room // 2) for room in rooms]
        pixels = np.atleast_3d(np.asarray(image))
        mask = np.pad(np.ones(pixels.shape[:2], bool), sides)
        return np.pad(pixels, [*sides, (0, 0)], constant_values=_LETTERBOX_GREY), mask


def timm_recipe(given: Mapping[str, Any], size: tuple[int, int] | None) -> Recipe:
    """That of a `pretrained_cfg`. A model of the size for testing gets the crop for testing."""
    is_test = tuple(given.get("test_input_size", ())[1:]) == size != tuple(given["input_size"][1:])
    _, height, width = given["test_input_size" if is_test else "input_size"]
    share = (is_test and given.get("test_crop_pct")) or given.get("crop_pct") or 0.875
    steps = given.get("crop_mode") or "center", given.get("interpolation") or "bicubic", share
    return Recipe((height, width), *steps, mean=given["mean"], std=given["std"])


def ultralytics_recipe(metadata: Mapping[str, str], size: tuple[int, int] | None) -> Recipe:
    """That of its `predict`, which pads as little as it can for a model of free size."""
    height, width = json.loads(metadata["imgsz"])
    if metadata.get("task") == "classify":
        return Recipe((height, width), "center" if height == width else "squash")
    about = f"{metadata.get('head')} {metadata.get('description')}".lower().replace("-", "")
    if "rtdetr" in about or metadata.get("task") == "depth":
        return Recipe((height, width), "fill")
    return Recipe((height, width), "letterbox", stride=None if size else int(metadata["stride"]))
