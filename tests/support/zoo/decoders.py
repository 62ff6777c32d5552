"""Language models with a key-value cache, named as Optimum and onnxruntime-genai name them."""

import hashlib
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx
from onnx import helper

from tests.support.cache import downloaded

_CHECKPOINT = ("config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json")


def export(repository: str, target: Path, past: bool = True, **config) -> None:
    """By torch's dynamo exporter. Without `past` it fills a cache, and takes none."""
    import torch
    from transformers import AutoModelForCausalLM, DynamicCache

    class Decoder(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.lm = AutoModelForCausalLM.from_pretrained(
                repository, dtype=torch.float32, attn_implementation="eager", **config
            )

        def forward(self, input_ids, attention_mask, position_ids, cache):
            layers = DynamicCache(zip(cache[::2], cache[1::2], strict=True) if cache else None)
            given = {"attention_mask": attention_mask, "position_ids": position_ids}
            logits = self.lm(input_ids, cache=layers, use_cache=True, **given).logits
            return logits, *(t for layer in layers.layers for t in (layer.keys, layer.values))

    decoder = Decoder().eval()
    ids = torch.arange(10).reshape(2, 5)
    with torch.no_grad():
        _, *filled = decoder(ids[:, :3], torch.ones_like(ids[:, :3]), ids[:, :3], [])
    cache = [tensor.contiguous() for tensor in filled] if past else []
    slots = [f"{index // 2}.{('key', 'value')[index % 2]}" for index in range(len(filled))]
    tokens = {0: "batch_size", 1: "sequence_length"}
    torch.onnx.export(
        decoder,
        (ids, torch.ones(2, 8 if past else 5, dtype=torch.int64), ids + 3, cache),
        target,
        input_names=["input_ids", "attention_mask", "position_ids"]
        + [f"past_key_values.{slot}" for slot in slots if past],
        output_names=["logits", *(f"present.{slot}" for slot in slots)],
        dynamic_shapes=(
            tokens,
            {0: "batch_size", 1: "total_sequence_length"},
            tokens,
            [{0: "batch_size", 2: "past_sequence_length"}] * len(cache),
        ),
        opset_version=18,
        dynamo=True,
        verbose=False,
    )


def build_with_genai(repository: str, target: Path, precision: str) -> None:
    """By onnxruntime-genai's model builder, which starts from the checkpoint."""
    for name in _CHECKPOINT:
        downloaded(repository, name)
    checkpoint = downloaded(repository, "model.safetensors").parent
    with tempfile.TemporaryDirectory() as scratch:
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder"]
        places = ["--input", checkpoint, "--output", target.parent, "--cache_dir", f"{scratch}/c"]
        options = ["-p", precision, "-e", "cpu", "--extra_options", f"filename={target.name}"]
        subprocess.run([*builder, *places, *options], check=True, stdout=subprocess.DEVNULL)


def merged(first: onnx.ModelProto, later: onnx.ModelProto) -> onnx.ModelProto:
    """Both under If(use_cache_branch), with one copy of each weight outside. They are used up."""
    weights: dict[tuple, onnx.TensorProto] = {}
    branches = {}
    for branch, prefix, source in (("then_branch", "", later), ("else_branch", "no_past/", first)):
        graph = source.graph
        renamed = {name: prefix + name for node in graph.node for name in node.output if name}
        for tensor in graph.initializer:
            content = hashlib.sha256(onnx.numpy_helper.to_array(tensor).tobytes()).digest()
            name, tensor.name = tensor.name, prefix + tensor.name
            kept = weights.setdefault((tensor.data_type, *tensor.dims, content), tensor)
            renamed[name] = kept.name
        outputs = [onnx.ValueInfoProto.FromString(v.SerializeToString()) for v in graph.output]
        for value in outputs:
            renamed[value.name] = value.name = f"{branch}/{value.name}"
        for node in graph.node:
            node.name = prefix + node.name
            node.input[:] = [renamed.get(name, name) for name in node.input]
            node.output[:] = [renamed.get(name, name) for name in node.output]
        branches[branch] = helper.make_graph(graph.node, branch, [], outputs)
    switch = helper.make_tensor_value_info("use_cache_branch", onnx.TensorProto.BOOL, [1])
    names = [value.name for value in later.graph.output]
    choice = helper.make_node("If", [switch.name], names, "optimum::if", **branches)
    graph = helper.make_graph(
        [choice], "merged", [*later.graph.input, switch], later.graph.output, weights.values()
    )
    return helper.make_model(graph, opset_imports=later.opset_import, ir_version=later.ir_version)
