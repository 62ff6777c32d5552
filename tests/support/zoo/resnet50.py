"""ResNet-50, for one image of 224 pixels a side."""

from pathlib import Path

from transformers import AutoModelForImageClassification

from tests.support.zoo.images import pixels
from tests.support.zoo.tracing import export_traced


def export(repository: str, target: Path) -> None:
    network = AutoModelForImageClassification.from_pretrained(repository)
    export_traced(network, {"pixel_values": pixels(0, 224, 224)}, ["logits"], target)
