"""DETR, followed by TopK and NonMaxSuppression. Boxes are corners, as shares of the image."""

import json
import re
from pathlib import Path

import onnx
from safetensors.torch import load_file
from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig

from tests.support import conversions
from tests.support.building import parse_model
from tests.support.cache import downloaded
from tests.support.zoo.images import pixels
from tests.support.zoo.tracing import export_traced

# The checkpoint's backbone is timm's, which needs torchvision. transformers has the same one.
_RENAMINGS = (
    (r"conv_encoder\.model\.(conv|bn)1", r"model.embedder.embedder.\g<1>1"),
    (r"conv_encoder\.model\.layer(\d)", lambda m: f"model.encoder.stages.{int(m[1]) - 1}.layers"),
    (r"(layers\.\d)\.(conv|bn)(\d)", lambda m: f"{m[1]}.layer.{int(m[3]) - 1}.{m[2]}1"),
    (r"conv1", "convolution"),
    (r"bn1", "normalization"),
    (r"downsample\.0", "shortcut.convolution"),
    (r"downsample\.1", "shortcut.normalization"),
    (r"out_proj", "o_proj"),
    (r"\.(fc\d)", r".mlp.\1"),
)
_DETECTION = """
detection (float[1,100,92] logits, float[1,100,4] pred_boxes)
    => (float[detections,4] boxes, float[detections] scores, int64[detections] labels)
<int64[1] zero = {0}, int64[1] two = {2}, int64[1] classes = {91}, int64[1] most = {50},
 int64[2] row = {1,-1}, int64[3] cube = {1,1,-1}, int64 last = {2}, float half = {0.5},
 float[1] overlap = {0.5}, float[1] least = {0.05}>
{
    odds = Softmax<axis=-1>(logits)
    objects = Slice(odds, zero, classes, two)
    flat = Reshape(objects, row)
    top, places = TopK(flat, most)
    top_places = Squeeze(places, zero)
    queries = Div(top_places, classes)
    top_labels = Mod(top_places, classes)
    centres, sizes = Split<axis=2>(pred_boxes)
    halves = Mul(sizes, half)
    starts = Sub(centres, halves)
    ends = Add(centres, halves)
    corners = Concat<axis=2>(starts, ends)
    top_boxes = Gather<axis=1>(corners, queries)
    top_cube = Reshape(top, cube)
    selected = NonMaxSuppression(top_boxes, top_cube, most, overlap, least)
    kept = Gather<axis=1>(selected, last)
    box_rows = Squeeze(top_boxes, zero)
    score_rows = Squeeze(top, zero)
    boxes = Gather(box_rows, kept)
    scores = Gather(score_rows, kept)
    labels = Gather(top_labels, kept)
}
"""


def export(repository: str, target: Path) -> None:
    labels = json.loads(downloaded(repository, "config.json").read_bytes())["id2label"]
    backbone = ResNetConfig(out_features=["stage4"])
    config = DetrConfig(backbone_config=backbone, id2label=labels, attn_implementation="eager")
    network = DetrForObjectDetection(config)
    weights = load_file(downloaded(repository, "model.safetensors"))
    network.load_state_dict({_renamed(name): value for name, value in weights.items()})
    example = {"pixel_values": pixels(0, 256, 320)}
    sizes = {"pixel_values": {2: "height", 3: "width"}}
    export_traced(network, example, ["logits", "pred_boxes"], target, dynamic_axes=sizes)

    model, detection = onnx.load(target), parse_model(_DETECTION).graph
    for node in detection.node:
        node.name = f"/detection/{node.output[0]}/{node.op_type}"
    model.graph.node.extend(detection.node)
    model.graph.initializer.extend(detection.initializer)
    del model.graph.output[:]
    model.graph.output.extend(detection.output)
    conversions.save_with_data_file(model, target)


def _renamed(name: str) -> str:
    for pattern, replacement in _RENAMINGS:
        name = re.sub(pattern, replacement, name)
    return name
