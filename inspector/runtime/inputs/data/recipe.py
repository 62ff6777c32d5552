"""How a picture becomes numbers, as `transformers` reads preprocessor_config.json."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

BILINEAR, BICUBIC = 2, 3
FILTERS = ("nearest", "Lanczos", "bilinear", "bicubic", "box", "Hamming")

_HALF = {"image_mean": 0.5, "image_std": 0.5}
_IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}
_CLIP = {
    "image_mean": (0.48145466, 0.4578275, 0.40821073),
    "image_std": (0.26862954, 0.26130258, 0.27577711),
}
_CROPPED = {"do_center_crop": True, "crop_size": 224}
_DETR = {**_IMAGENET, "size": {"shortest_edge": 800, "longest_edge": 1333}, "by_edge": True}
# What each processor does where its file is silent. With `by_edge`, a bare size is the shorter one.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "beit": {**_HALF, "resample": BICUBIC, "size": 224},
    "bit": {**_CLIP, **_CROPPED, "resample": BICUBIC, "size": 224, "by_edge": True},
    "clip": {**_CLIP, **_CROPPED, "resample": BICUBIC, "size": 224, "by_edge": True},
    "convnext": {**_HALF, "resample": BICUBIC, "size": 384, "by_edge": True, "crop_pct": 0.875},
    "deit": {**_HALF, **_CROPPED, "resample": BICUBIC, "size": 256},
    "detr": _DETR,
    "mobilenetv2": {**_HALF, **_CROPPED, "size": 256, "by_edge": True},
    "rtdetr": {"size": 640, "do_normalize": False},
    "segformer": {**_IMAGENET, "size": 512},
    "siglip": {**_HALF, "resample": BICUBIC, "size": 224},
    "vit": {**_HALF, "size": 224},
}
# From this size on, ConvNeXt stretches and does not crop.
_CONVNEXT_STRETCHES = 384


@dataclass(frozen=True)
class Recipe:
    """How a picture is prepared. Sizes are (height, width). The steps come in this order."""

    stretch: tuple[int, int] | None = None
    shorter: int | None = None
    longest: int | None = None
    resample: int = BILINEAR
    crop: tuple[int, int] | None = None
    scale: float = 1 / 255
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    bgr: bool = False

    def resized(self, height: int, width: int) -> tuple[int, int]:
        if self.shorter is None:
            return self.stretch or (height, width)
        short, long = sorted((height, width))
        exact: float = self.shorter
        if self.longest is not None and long / short * exact > self.longest:
            exact = self.longest * short / long
        if round(exact) == short:
            return height, width
        sizes = max(round(exact), 1), int(exact * long / short)
        return sizes if height <= width else (sizes[1], sizes[0])

    def __str__(self) -> str:
        how = FILTERS[self.resample]
        limit = f" and a longer one of at most {self.longest}" if self.longest else ""
        steps = (
            self.stretch and f"resized to {self.stretch[0]}×{self.stretch[1]} ({how})",
            self.shorter and f"resized to a shorter side of {self.shorter}{limit} ({how})",
            self.crop and f"cropped to {self.crop[0]}×{self.crop[1]}",
            "0..255" if self.scale == 1 else f"0..{255 * self.scale:.4g}",
            self.mean and f"mean {','.join(f'{value:.3g}' for value in self.mean)}",
            self.std and f"std {','.join(f'{value:.3g}' for value in self.std)}",
            "BGR" if self.bgr else "",
        )
        return ", ".join(str(step) for step in steps if step)


def processor_of(settings: Mapping[str, Any]) -> tuple[str, bool]:
    """The processor's name, and whether its own defaults and steps are known here."""
    name = str(settings.get("image_processor_type") or settings.get("feature_extractor_type") or "")
    return name, _family(name) in _DEFAULTS


def recipe_of(given: Mapping[str, Any]) -> Recipe:
    """The recipe that settings describe.

    Raises ValueError, TypeError or LookupError for settings that it cannot follow.
    """
    family = _family(processor_of(given)[0])
    settings = _DEFAULTS.get(family, {}) | {k: v for k, v in given.items() if v is not None}
    geometry = _geometry(settings) if settings.get("do_resize", True) else {}
    if settings.get("do_center_crop"):
        geometry["crop"] = _height_and_width(settings["crop_size"])
    if family == "convnext" and (edge := geometry.get("shorter")):
        cropped = {"shorter": int(edge / settings["crop_pct"]), "crop": (edge, edge)}
        geometry = cropped if edge < _CONVNEXT_STRETCHES else {"stretch": (edge, edge)}
    normalises = settings.get("do_normalize", True)
    rescales = settings.get("do_rescale", True)
    return Recipe(
        **geometry,
        resample=range(len(FILTERS))[settings.get("resample", BILINEAR)],
        scale=float(settings.get("rescale_factor", 1 / 255)) if rescales else 1,
        mean=channels(settings.get("image_mean")) if normalises else None,
        std=channels(settings.get("image_std")) if normalises else None,
        bgr=bool(settings.get("do_flip_channel_order")),
    )


def channels(values: Any) -> tuple[float, ...] | None:
    if values is None:
        return None
    return tuple(map(float, values if hasattr(values, "__len__") else [values]))


def _family(name: str) -> str:
    return re.sub(r"(imageprocessor|featureextractor)(fast|pil)?$", "", name.lower())


def _geometry(settings: Mapping[str, Any]) -> dict[str, Any]:
    size = settings.get("size")
    if isinstance(size, int) and settings.get("by_edge"):
        size = {"shortest_edge": size, "longest_edge": settings.get("max_size")}
    if isinstance(size, dict) and size.get("shortest_edge"):
        longest = size.get("longest_edge")
        return {"shorter": _edge(size["shortest_edge"]), "longest": longest and _edge(longest)}
    return {} if size is None else {"stretch": _height_and_width(size)}


def _height_and_width(size: Any) -> tuple[int, int]:
    if isinstance(size, dict):
        size = size["height"], size["width"]
    height, width = (size, size) if isinstance(size, int) else size
    return _edge(height), _edge(width)


def _edge(size: Any) -> int:
    if not 0 < size <= 2**14:
        raise ValueError(f"a size of {size}")
    return int(size)
