"""Real classes of transformers at a small size, with random weights, and their two exports."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import torch
import transformers as hf
from torch import nn

from tests.support.cache import cached

EXPORTERS = ("torchscript", "dynamo")
_BATCH = {0: "batch"}
_TOKENS = {0: "batch", 1: "tokens"}


@dataclass(frozen=True)
class Architecture:
    build: Callable[[], nn.Module]
    # For each input: the example's shape, and the names of its free axes.
    inputs: dict[str, tuple[tuple[int, ...], dict[int, str]]]
    # The bounds of those that are integers.
    bounds: dict[str, tuple[int, int]] = field(default_factory=dict)


class Served(nn.Module):
    """Takes and gives plain tensors, as both exporters want."""

    def __init__(self, model, inputs, outputs):
        super().__init__()
        self.model, self.inputs, self.outputs = model, inputs, outputs

    def forward(self, *tensors):
        result = self.model(**dict(zip(self.inputs, tensors, strict=True)))
        return tuple(result[name] for name in self.outputs)


class ServedDecoder(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, *tensors):
        input_ids, position_ids, *past = tensors
        cache = hf.DynamicCache(list(zip(past[::2], past[1::2], strict=True)))
        logits = self.model(input_ids, position_ids=position_ids, past_key_values=cache).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


def _backbone():
    return hf.ResNetConfig(
        embedding_size=8, hidden_sizes=[16, 32], depths=[1, 2], out_features=["stage2"]
    )


def _resnet():
    config = _backbone()
    config.num_labels = 10
    return Served(hf.ResNetForImageClassification(config), ["pixel_values"], ["logits"])


_SIZES = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "vocab_size": 99,
}


def _bert():
    model = hf.BertModel(hf.BertConfig(**_SIZES))
    return Served(model, ["input_ids", "attention_mask"], ["last_hidden_state", "pooler_output"])


def _llama():
    config = hf.LlamaConfig(**_SIZES, num_key_value_heads=2, attn_implementation="eager")
    return ServedDecoder(hf.LlamaForCausalLM(config))


def _wav2vec2():
    config = hf.Wav2Vec2Config(
        **_SIZES,
        conv_dim=(16, 16, 16),
        conv_stride=(5, 2, 2),
        conv_kernel=(10, 3, 3),
        num_conv_pos_embeddings=8,
        num_conv_pos_embedding_groups=2,
    )
    return Served(hf.Wav2Vec2ForCTC(config), ["input_values"], ["logits"])


def _detr():
    config = hf.DetrConfig(
        backbone_config=_backbone(),
        d_model=32,
        num_queries=6,
        **{f"{half}_layers": 1 for half in ("encoder", "decoder")},
        **{f"{half}_ffn_dim": 48 for half in ("encoder", "decoder")},
        **{f"{half}_attention_heads": 4 for half in ("encoder", "decoder")},
    )
    return Served(hf.DetrForObjectDetection(config), ["pixel_values"], ["logits", "pred_boxes"])


_PAST = {
    f"past_key_values.{layer}.{part}": ((2, 2, 5, 8), {0: "batch", 2: "past"})
    for layer in range(2)
    for part in ("key", "value")
}
ARCHITECTURES = {
    "resnet": Architecture(_resnet, {"pixel_values": ((2, 3, 40, 40), _BATCH)}),
    "bert": Architecture(
        _bert,
        {"input_ids": ((2, 7), _TOKENS), "attention_mask": ((2, 7), _TOKENS)},
        {"input_ids": (0, 99), "attention_mask": (0, 2)},
    ),
    "llama": Architecture(
        _llama,
        {"input_ids": ((2, 3), _TOKENS), "position_ids": ((2, 3), _TOKENS), **_PAST},
        {"input_ids": (0, 99), "position_ids": (5, 20)},
    ),
    "wav2vec2": Architecture(_wav2vec2, {"input_values": ((2, 400), {0: "batch", 1: "samples"})}),
    "detr": Architecture(_detr, {"pixel_values": ((2, 3, 40, 48), {})}),
}


def module(name: str) -> nn.Module:
    """The same each time. Biases, scales and statistics are random too, so that each one counts."""
    torch.manual_seed(0)
    built = ARCHITECTURES[name].build().eval()
    for key, tensor in built.state_dict().items():
        if not tensor.is_floating_point():
            continue
        if tensor.ndim > 1:
            tensor.normal_(0, tensor[0].numel() ** -0.5)
        elif key.endswith(("weight", "running_var")):
            tensor.uniform_(0.7, 1.3)
        else:
            tensor.normal_(0, 0.2)
    return built


def example(name: str) -> tuple[torch.Tensor, ...]:
    torch.manual_seed(1)
    architecture = ARCHITECTURES[name]
    return tuple(
        torch.randint(*architecture.bounds[key], shape)
        if key in architecture.bounds
        else torch.randn(shape)
        for key, (shape, _) in architecture.inputs.items()
    )


def exported(name: str, exporter: str) -> Path:
    return cached(f"small-{name}-{exporter}.onnx", partial(export, name, exporter))


def export(name: str, exporter: str, path: Path | None = None, made: nn.Module | None = None):
    """With no `path`, the dynamo exporter returns its ONNXProgram."""
    axes = {key: free for key, (_, free) in ARCHITECTURES[name].inputs.items()}
    if exporter == "dynamo":
        free = tuple(dict.fromkeys(names, torch.export.Dim.DYNAMIC) for names in axes.values())
        settings = {"dynamic_shapes": (free,), "external_data": False, "verbose": False}
    else:
        settings = {"dynamic_axes": axes, "dynamo": False, "opset_version": 17}
    # Tracing warns of each branch, and of its own age.
    with warnings.catch_warnings(action="ignore"):
        return torch.onnx.export(
            made or module(name), example(name), path, input_names=list(axes), **settings
        )
