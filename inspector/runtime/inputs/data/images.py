"""Pictures, turned into the model's image input."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from inspector.analysis.caches import is_cache
from inspector.base.errors import InputError
from inspector.base.terms import option
from inspector.graph.value_type import ValueType, numpy_dtype
from inspector.runtime.inputs.data.dataset import Dataset
from inspector.runtime.inputs.data.recipe import Recipe, channels, processor_of, recipe_of
from inspector.runtime.inputs.data.sidecars import IMAGE_SETTINGS, Sidecars, short_path
from inspector.runtime.inputs.elements import is_float
from inspector.runtime.inputs.entries import Remarks
from inspector.runtime.inputs.sizes import named_dims

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow knows more, but opens some of them by running other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF")
_MODES = {1: "L", 3: "RGB"}


def open_picture(path: Path, enough: int | None = None) -> "Image":
    """A picture as a viewer shows it: upright, in 8-bit RGB, and on white if transparent.

    A JPEG is read faster if sides of `enough` pixels will do.
    """
    from PIL import Image

    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_FORMATS) as image:
            if enough is not None:
                image.draft(None, (enough, enough))
            return _as_seen(image, path)
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(f"{path}: has too many pixels. Make it smaller.") from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        reason = getattr(error, "strerror", None) or "it is cut off, or is not an image"
        raise InputError(f"{path}: cannot be read: {reason}. Save it again.") from error


def _as_seen(image: "Image", label: object) -> "Image":
    from PIL import Image, ImageOps

    # Pillow also holds the 16 bits of a PGM in 32.
    if image.mode == "F" or (image.mode == "I" and image.format != "PPM"):
        raise InputError(
            f"{label}: has float or signed pixels, and nothing says which value is white. "
            f"Scale them with {option('preprocess', 'FILE.py:FUNCTION')}."
        )
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):
        # Pillow would clip 16 bits to 255.
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


class Images:
    """The preparation of pictures for one model, with notes that say how."""

    def __init__(
        self,
        model_name: str,
        types: Mapping[str, ValueType],
        dims: Mapping[str, int],
        data: Dataset,
        sidecars: Sidecars,
        remarks: Remarks,
    ) -> None:
        self._types = types
        self._name = _image_input(model_name, types)
        declared = types[self._name]
        named = named_dims(self._name, declared)
        sizes = [dim if isinstance(dim, int) else dims.get(dim) for dim in named]
        self._batched = len(sizes) == 4
        self._channels_last = sizes[-3] not in _MODES and sizes[-1] in _MODES
        self._channels = sizes.pop(-1 if self._channels_last else -3) or 3
        self._dtype = np.dtype(numpy_dtype(declared.dtype))
        recipe, origin = _given_recipe(sidecars, remarks)
        recipe = _sized(recipe, sizes[-2], sizes[-1], remarks if origin else Remarks())
        if not is_float(declared.dtype):
            recipe = replace(recipe, scale=1, mean=None, std=None)
        self._recipe = self._with_flags(recipe, data, remarks)
        kind = "grey" if self._channels == 1 else "" if self._recipe.bgr else "RGB"
        layout = "channels last" if self._channels_last else ""
        steps = ", ".join(filter(None, (str(self._recipe), kind, layout)))
        remarks.note(f"Images{origin}: {steps}.")
        if not origin and is_float(declared.dtype) and data.mean is None and data.std is None:
            remarks.warn(
                f"No {IMAGE_SETTINGS} says what {model_name} expects, so images are only scaled "
                f"to 0..1. If it needs more, give {option('mean')} and {option('std')}, or "
                f"{option('preprocess')}."
            )

    def read(self, picture: "Path | Image") -> dict[str, Any]:
        recipe = self._recipe
        image = open_picture(picture) if isinstance(picture, Path) else _as_seen(picture, "image")
        if self._channels == 1:
            image = image.convert("L")
        height, width = recipe.resized(image.height, image.width)
        if height * width > 10**8:
            raise InputError(f"{picture}: is too long and thin to be resized. Crop it.")
        image = image.resize((width, height), recipe.resample)
        if recipe.crop is not None:
            top, left = (height - recipe.crop[0]) // 2, (width - recipe.crop[1]) // 2
            image = image.crop((left, top, left + recipe.crop[1], top + recipe.crop[0]))
        planes = np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)
        pixels = np.array(planes[::-1] if recipe.bgr else planes, np.float32, order="C")
        pixels *= recipe.scale
        pixels -= np.array(recipe.mean or 0, np.float32).reshape(-1, 1, 1)
        pixels /= np.array(recipe.std or 1, np.float32).reshape(-1, 1, 1)
        pixels = pixels.transpose(1, 2, 0) if self._channels_last else pixels
        values = {self._name: np.asarray(pixels[None] if self._batched else pixels, self._dtype)}
        if (mask := self._types.get("pixel_mask")) is not None:
            whole = (1, image.height, image.width)
            declared = zip(mask.shape or whole, whole, strict=False)
            shape = [dim if isinstance(dim, int) else size for dim, size in declared]
            values["pixel_mask"] = np.ones(shape, numpy_dtype(mask.dtype))
        return values

    def _with_flags(self, recipe: Recipe, data: Dataset, remarks: Remarks) -> Recipe:
        for keyword in ("mean", "std"):
            if (values := channels(getattr(data, keyword))) is not None:
                if not is_float(self._dtype.name):
                    raise InputError(
                        f"{option(keyword)}: {self._name!r} takes raw pixels. Leave it out."
                    )
                if max(values, default=0) > 1:
                    scaled = tuple(round(value / 255, 4) for value in values)
                    remarks.warn(
                        f"{option(keyword)} applies to pixels in 0..1. If yours is for 0..255, "
                        f"give {','.join(map(str, scaled))}."
                    )
                recipe = replace(recipe, scale=1 / 255, **{keyword: values})  # type: ignore[arg-type]
            used = getattr(recipe, keyword) or (1,)
            if len(used) not in (1, self._channels) or (keyword == "std" and not all(used)):
                raise InputError(
                    f"{option(keyword)}: {self._name!r} has {self._channels} channels, which "
                    f"{used} does not suit. Give one number for each, and no std of 0."
                )
        return replace(recipe, bgr=recipe.bgr or data.bgr)


def _image_input(model_name: str, types: Mapping[str, ValueType]) -> str:
    def takes_pictures(wanted: ValueType) -> bool:
        shape = wanted.shape or ()
        if len(shape) not in (3, 4) or not (is_float(wanted.dtype) or wanted.dtype == "uint8"):
            return False
        is_free = len(shape) == 4 and not isinstance(shape[1], int)
        return shape[-3] in _MODES or shape[-1] in _MODES or is_free

    names = [name for name in types if takes_pictures(types[name]) and "mask" not in name]
    names = [name for name in names if not is_cache(name, types[name].shape)]
    if len(names) != 1:
        raise InputError(
            f"{model_name}: has {len(names) or 'no'} inputs shaped like a grey or RGB image. "
            f"Turn each file into inputs with {option('preprocess', 'FILE.py:FUNCTION')}."
        )
    return names[0]


def _given_recipe(sidecars: Sidecars, remarks: Remarks) -> tuple[Recipe, str]:
    """The recipe, with the words that say where it is from."""
    path = sidecars.find(IMAGE_SETTINGS)
    if path is None:
        if sidecars.named is not None:
            raise InputError(f"{sidecars.named}: has no {IMAGE_SETTINGS}. Name a folder that has.")
        return Recipe(), ""
    settings = sidecars.settings(IMAGE_SETTINGS)
    name, is_known = processor_of(settings)
    if name and not is_known:
        remarks.warn(
            f"Only the size, crop, scale, mean and std of {name} were followed. If it has steps "
            f"of its own, give {option('preprocess', 'FILE.py:FUNCTION')}."
        )
    try:
        return recipe_of(settings), f", as {short_path(path)} says"
    except (ValueError, TypeError, LookupError, ZeroDivisionError) as error:
        raise InputError(
            f"{path}: has a setting that cannot be followed ({error}). "
            f"Give {option('preprocess', 'FILE.py:FUNCTION')}."
        ) from error


def _sized(recipe: Recipe, height: int | None, width: int | None, remarks: Remarks) -> Recipe:
    """A size that the model fixes wins over the recipe's."""
    if not (height and width) or (recipe.crop or recipe.stretch) == (height, width):
        return recipe
    remarks.note(f"The model takes {height}×{width}, which replaces the size in {IMAGE_SETTINGS}.")
    return replace(recipe, stretch=(height, width), shorter=None, longest=None, crop=None)
