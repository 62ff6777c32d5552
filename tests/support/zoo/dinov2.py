"""DINOv2, a vision transformer, for images of 112 pixels a side."""

from pathlib import Path

from transformers import AutoModel

from tests.support.zoo.images import pixels
from tests.support.zoo.tracing import export_traced


def export(repository: str, target: Path) -> None:
    network = AutoModel.from_pretrained(repository, attn_implementation="eager")
    outputs = ["last_hidden_state", "pooler_output"]
    export_traced(network, {"pixel_values": pixels(0, 112, 112)}, outputs, target)
