"""Files of pictures, opened as a viewer shows them."""

import math
import warnings
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from inspector.base.errors import InputError
from inspector.base.terms import option

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow knows more, but opens some of them by running other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF")
# Each step copies a picture. One larger than a camera's is therefore thinned out first.
_MOST_PIXELS = 2**26
_THINNED_PIXELS = 2**22


def open_picture(path: Path, enough: int | None = None) -> "Image":
    """A picture upright, in 8-bit RGB, and on white if transparent.

    A JPEG is read faster if sides of `enough` pixels will do.
    """
    from PIL import Image

    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_FORMATS) as image:
            if enough is not None:
                image.draft(None, (enough, enough))
            return as_seen(image, path)
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(f"{path}: has too many pixels. Make it smaller.") from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        reason = getattr(error, "strerror", None) or "it is cut off, or is not an image"
        raise InputError(f"{path}: cannot be read: {reason}. Save it again.") from error


def as_seen(image: "Image", label: object) -> "Image":
    """A copy. Its `info` has "thinned" if pixels were left out."""
    from PIL import Image, ImageOps

    # Pillow also holds the 16 bits of a PGM in 32.
    if image.mode == "F" or (image.mode == "I" and image.format != "PPM"):
        raise InputError(
            f"{label}: has float or signed pixels, and nothing says which value is white. "
            f"Scale them with {option('preprocess', 'FILE.py:FUNCTION')}."
        )
    pixels = image.width * image.height
    step = math.isqrt(pixels // _THINNED_PIXELS) if pixels > _MOST_PIXELS else 1
    image = image.resize(
        (-(-image.width // step), -(-image.height // step)), Image.Resampling.NEAREST
    )
    # It turns the picture first, and then fails in any number of ways to rewrite an odd tag.
    with suppress(Exception):
        ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I"):
        # Pillow would clip 16 bits to 255.
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image if image.mode == "RGB" else image.convert("RGB")
    image.info["thinned"] = step > 1
    return image
