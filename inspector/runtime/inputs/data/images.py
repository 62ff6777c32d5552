"""Pictures, turned into the model's image input."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from inspector.analysis.caches import is_cache
from inspector.base.errors import InputError
from inspector.base.notes import Aside
from inspector.base.terms import option
from inspector.graph.value_type import ValueType, shape_text
from inspector.runtime.inputs.data.dataset import Dataset
from inspector.runtime.inputs.data.pictures import as_seen, open_picture
from inspector.runtime.inputs.data.processor import Processor
from inspector.runtime.inputs.data.recipe import Recipe, timm_recipe, ultralytics_recipe
from inspector.runtime.inputs.data.sidecars import (
    PROCESSOR_FILES,
    Preparation,
    Sidecars,
    short_path,
    ways_to_prepare,
)
from inspector.runtime.inputs.elements import is_float
from inspector.runtime.inputs.entries import Prepared
from inspector.runtime.inputs.fitter import fits
from inspector.runtime.inputs.sizes import fixed_dims

if TYPE_CHECKING:
    from PIL.Image import Image

_MODES = {1: "L", 3: "RGB"}


class Images:
    """The preparation of pictures for one model, with notes that say how."""

    def __init__(self, given: Preparation) -> None:
        model, signature, dims, data, sidecars, remarks = given
        types = signature.required
        self._model, self._types, self._remarks, self._bgr = model, types, remarks, data.bgr
        self.name = _image_input(model.name, types)
        wanted = types[self.name]
        sizes = fixed_dims(self.name, wanted, dims)
        self._channels_last = sizes[-3] not in _MODES and sizes[-1] in _MODES
        self._channels = sizes.pop(-1 if self._channels_last else -3) or 3
        self._size = (sizes[-2], sizes[-1]) if sizes[-2] and sizes[-1] else None
        # Whether the user chose the size, which then wins over that of the settings.
        declared = (wanted.shape or ())[-3:-1] if self._channels_last else (wanted.shape or ())[-2:]
        self._is_resized = self._size not in (None, declared)
        self._flags = self._checked_flags(data)
        self._advice = (
            f"Give {option('mean', 0)} {option('std', 1)} to stretch pictures and feed pixels in "
            f"0..1, or the model's own mean and std, or {ways_to_prepare()}."
        )
        self._prepare: Callable[[Image], dict[str, Any]]
        try:
            how = self._follow_settings(sidecars)
        except InputError:
            if not self._flags.keys() >= {"mean", "std"}:
                raise
            remarks.note(f"The settings for pictures do not suit {model.name}, and were left out.")
            how = ""
        if not (how or self._flags):
            raise InputError(
                f"{model.name}: no {PROCESSOR_FILES[0]} says how its pictures are prepared. Give "
                f"{option('std', 1)} for pixels in 0..1, or its {option('mean')} and "
                f"{option('std')}, or {ways_to_prepare()}."
            )
        if not how:
            self._prepare = Recipe(self._size, **self._flags)
            how = "stretched to {}×{}".format(*self._size) if self._size else "at their own size"
        given_flags = self._flags.items() if is_float(wanted.dtype) else ()
        steps = [how, *(f"{k} {','.join(f'{v:g}' for v in values)}" for k, values in given_flags)]
        remarks.note(Aside(f"Images: {', '.join([*steps, 'BGR'] if data.bgr else steps)}."))

    def read(self, picture: "Path | Image") -> Prepared:
        from PIL import Image

        image = open_picture(picture) if isinstance(picture, Path) else as_seen(picture, "image")
        if max(image.size) > 1000 * min(image.size):
            raise InputError(f"{picture}: is too long and thin to be resized. Crop it.")
        fed = Image.merge("RGB", image.split()[::-1]) if self._bgr else image
        made = self._prepared(image.convert("L") if self._channels == 1 else fed)
        if image.info["thinned"]:
            if made[self.name].size >= image.width * image.height * self._channels:
                raise InputError(f"{picture}: has too many pixels. Make it smaller.")
            self._remarks.note("Pictures of over 67 million pixels were first thinned out.")
        return made

    def _prepared(self, image: "Image") -> Prepared:
        made = self._prepare(image)
        pixels = made.pop("pixel_values")
        mask = made.get("pixel_mask", np.ones((1, *pixels.shape[-2:]), bool))
        if "pixel_mask" in self._types:
            # Some exports of DETR fix its size, since the graph resizes it anyway.
            sizes = fixed_dims("pixel_mask", self._types["pixel_mask"], {})[-2:]
            sides = zip(sizes, mask.shape[-2:], strict=True)
            rows, columns = (np.arange(new or old) * old // (new or old) for new, old in sides)
            made["pixel_mask"] = mask[:, rows][..., columns]
        pixels = np.moveaxis(pixels, 1, -1) if self._channels_last else pixels
        made[self.name] = pixels if len(self._types[self.name].shape or ()) == 4 else pixels[0]
        return Prepared.typed(made, self._types, mask == 0)

    def _checked_flags(self, data: Dataset) -> dict[str, Any]:
        """The fields of a Recipe that the user has set, or that an input of bytes calls for."""
        given = {key: getattr(data, key) for key in ("mean", "std")}
        flags = {k: np.ravel(v).astype(float).tolist() for k, v in given.items() if v is not None}
        takes_bytes = not is_float(self._types[self.name].dtype)
        for key, values in flags.items():
            if takes_bytes:
                raise InputError(f"{option(key)}: {self.name!r} takes raw pixels. Leave it out.")
            is_sound = np.isfinite(values).all() and (key == "mean" or all(values))
            if len(values) not in (1, self._channels) or not is_sound:
                raise InputError(
                    f"{option(key)}: {self.name!r} has {self._channels} channels, which "
                    f"{tuple(values)} does not suit. Give one number for each, and no std of 0."
                )
            if max(values) > 1:
                scaled = ",".join(f"{value / 255:.6g}" for value in values)
                raise InputError(
                    f"{option(key)}: is for pixels in 0..1. If yours is for 0..255, give {scaled}."
                )
        return {"scale": 1, "mean": [0], "std": [1]} if takes_bytes else flags

    def _follow_settings(self, sidecars: Sidecars) -> str:
        """Set the preparation that the model's files call for, and say which. Empty for none."""
        from PIL import Image

        model, path = self._model, sidecars.find(*PROCESSOR_FILES)
        # The nearer folder wins.
        origin = sidecars.find("config.json", *PROCESSOR_FILES)
        is_config = origin is not None and origin.name == "config.json"
        timm = is_config and sidecars.settings("config.json").get("pretrained_cfg")
        # A wide picture shows up settings that keep its shape.
        probe = 96, 64
        try:
            if model.metadata.get("author") == "Ultralytics" and not sidecars.named:
                origin, how = Path(model.name), "prepared as Ultralytics does"
                self._follow_recipe(ultralytics_recipe(model.metadata, self._size))
            elif timm and origin:
                how = f"prepared as timm does, by {short_path(origin)}"
                self._follow_recipe(timm_recipe(timm, self._size))
            elif origin := path:
                processor = self._follow_processor(origin)
                how = f"prepared by {processor.name}, as {short_path(origin)} says"
                if self._size and processor.get("do_resize") is False:
                    probe = self._size[::-1]
            elif sidecars.named:
                raise sidecars.lacks(model.name, PROCESSOR_FILES[0])
            else:
                return ""
            shape = self._prepared(Image.new(_MODES[self._channels], probe))[self.name].shape
        except InputError:
            raise
        except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError) as error:
            problem = f"has a setting that cannot be followed ({error})"
            raise InputError(f"{origin}: {problem}. {self._advice}") from error
        if not fits(shape[-3:], ((wanted := self._types[self.name]).shape or ())[-3:]):
            problem = f"makes {shape_text(shape)}, but {model.name} takes {wanted}"
            raise InputError(f"{origin}: {problem}. {self._advice}")
        return how

    def _follow_recipe(self, recipe: Recipe) -> None:
        size = self._size if self._is_resized else recipe.size
        self._prepare = replace(recipe, size=size, **self._flags)

    def _follow_processor(self, path: Path) -> Processor:
        processor = Processor("AutoImageProcessor", path, self._advice)
        settings: dict[str, Any] = {"input_data_format": "channels_last"}
        if flags := self._flags:
            normalises = processor.get("do_normalize")
            settings |= {"do_rescale": True, "rescale_factor": flags.get("scale", 1 / 255)}
            for key, neutral in (("mean", 0), ("std", 1)):
                values = flags.get(key, processor.get(f"image_{key}") if normalises else neutral)
                settings[f"image_{key}"] = np.broadcast_to(values, self._channels).tolist()
            settings["do_normalize"] = True
        if self._is_resized:
            settings |= {"do_resize": False, "do_center_crop": False}
        self._bgr = self._bgr and not processor.get("do_flip_channel_order")
        resample = processor.get("resample")

        def prepare(image: "Image") -> dict[str, Any]:
            if self._size and self._is_resized:
                image = image.resize(self._size[::-1], resample)
            return processor(np.atleast_3d(np.asarray(image)), **settings)

        self._prepare = prepare
        return processor


def _image_input(model_name: str, types: Mapping[str, ValueType]) -> str:
    def takes_pictures(wanted: ValueType) -> bool:
        shape = wanted.shape or ()
        if len(shape) not in (3, 4) or not (is_float(wanted.dtype) or wanted.dtype == "uint8"):
            return False
        is_free = len(shape) == 4 and not isinstance(shape[1], int)
        return shape[-3] in _MODES or shape[-1] in _MODES or is_free

    names = [name for name in types if takes_pictures(types[name]) and "mask" not in name]
    names = [name for name in names if not is_cache(name, types[name].shape)]
    names = [name for name in names if len(types[name].shape or ()) == 4] or names
    if len(names) != 1:
        raise InputError(
            f"{model_name}: has {len(names) or 'no'} inputs shaped like a grey or RGB image. "
            f"Turn each file into inputs with {option('preprocess', 'FILE.py:FUNCTION')}."
        )
    return names[0]
