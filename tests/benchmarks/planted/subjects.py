"""The models that faults are planted in, and the conversions that they go through."""

import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from tests.support import conversions, models, zoo

# Each is a group with a figure of its own. "bodies" is the float model in an If, a Loop or a call.
VARIANTS = ("float", "fused", "float16", "int8", "qdq", "qoperator", "int4", "bodies")
CALIBRATED = ("qdq", "qoperator")
QUANTISED = ("int8", "int4", *CALIBRATED)
_WORDS = ("həlˈoʊ", "ðɪs tˈɛst", "wˈɜːld.", "ɡʊd dˈeɪ")  # noqa: RUF001


@dataclass(frozen=True)
class Subject:
    path: Callable[[], Path]
    inputs: Callable[[int], models.Feeds]
    # How many faults are planted in each variant.
    counts: dict[str, int]
    # Whether the static quantiser may take every operator, or only the products.
    all_quantised: bool = False

    def convert(self, variant: str, source: Path, target: Path) -> Path:
        options = {} if self.all_quantised else conversions.ONLY_PRODUCTS
        static = {"calibration": map(self.inputs, range(100, 110)), **options}
        return {
            "float": conversions.with_data_file,
            "fused": conversions.fused,
            "float16": conversions.float16,
            "int8": conversions.dynamic_int8,
            "qdq": partial(conversions.qdq, **static),
            "qoperator": partial(conversions.qoperator, **static),
            "int4": conversions.four_bit,
        }[variant](source, target)


def _from_zoo(name: str, count: int, variants: Iterable[str], **options) -> Subject:
    counts = dict.fromkeys(variants, count)
    return Subject(partial(zoo.model, name), partial(zoo.inputs, name), counts, **options)


def _speech(seed: int) -> models.Feeds:
    chance = random.Random(seed)
    feeds = models.kokoro_inputs(chance.choice(_WORDS), seed)
    return feeds | {"speed": np.array([chance.uniform(1.5, 2)], np.float32)}


_ALL_BUT_INT4 = [variant for variant in VARIANTS if variant != "int4"]
SUBJECTS = {
    "minilm": _from_zoo("minilm", 10, VARIANTS),
    "resnet18": _from_zoo("resnet18", 12, _ALL_BUT_INT4, all_quantised=True),
    "yolo": _from_zoo("yolo", 6, ("float", "fused", "float16", "qdq", "qoperator", "bodies")),
    "smollm2-short": _from_zoo("smollm2-short", 10, ["int4"]),
    "dinov2": _from_zoo("dinov2", 4, ("float", "fused", "float16", "int8", "int4", "bodies")),
    # A comparison takes ten times as long as MiniLM's.
    "kokoro": Subject(models.kokoro, _speech, {"float": 2, "fused": 2}),
}
