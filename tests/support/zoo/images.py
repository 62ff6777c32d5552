"""Crops of the photographs that scikit-learn and scikit-image ship with."""

import random
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from tests.support.cache import cached_folder

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_CROPS_OF_EACH = 30
_PHOTOGRAPHS = {
    "sklearn": ("datasets/images", ["china.jpg", "flower.jpg"]),
    "skimage": (
        "data",
        [
            "astronaut.png",
            "camera.png",
            "chelsea.png",
            "coffee.png",
            "coins.png",
            "hubble_deep_field.jpg",
            "motorcycle_left.png",
            "rocket.jpg",
        ],
    ),
}


def photographs() -> Path:
    """A folder of 300 JPEG files of many sizes. In the order of their names, subjects alternate."""

    def write(folder: Path) -> None:
        from PIL import Image

        chance = random.Random(0)
        originals = {
            Path(name).stem: Image.open(Path(find_spec(package).origin).parent / within / name)
            for package, (within, names) in _PHOTOGRAPHS.items()
            for name in names
        }
        for index, (subject, image) in enumerate([*originals.items()] * _CROPS_OF_EACH):
            width, height = (round(side * chance.uniform(0.5, 1)) for side in image.size)
            left = chance.randint(0, image.width - width)
            top = chance.randint(0, image.height - height)
            crop = image.convert("RGB").crop((left, top, left + width, top + height))
            crop.save(folder / f"{index:03}-{subject}.jpg", quality=90)

    return cached_folder("zoo-photographs", write)


def pixels(seed: int, height: int, width: int, normalised: bool = True) -> np.ndarray:
    """One of the photographs as [1, 3, height, width]: in 0..1, or normalised as for ImageNet."""
    from PIL import Image

    files = sorted(photographs().iterdir())
    values = np.asarray(Image.open(files[seed % len(files)]).resize((width, height))) / 255
    if normalised:
        values = (values - IMAGENET_MEAN) / IMAGENET_STD
    return np.ascontiguousarray(values.transpose(2, 0, 1)[None], np.float32)
