"""Judging a folder of images, and decoding, beside plain onnxruntime loops over both models."""

import itertools
import shutil
import tempfile
from pathlib import Path

import numpy as np
from onnx.helper import make_node

from tests.benchmarks.harness import Result, inspector, peak_bytes, python, seconds_once
from tests.support import zoo
from tests.support.building import make_model, saved

_IMAGE_LOOP = """
import pathlib, sys, numpy as np, onnxruntime
from PIL import Image
sessions = [onnxruntime.InferenceSession(path) for path in sys.argv[1:3]]
mean, std = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
agreed = 0
for file in sorted(pathlib.Path(sys.argv[3]).iterdir()):
    image = Image.open(file).convert("RGB")
    width, height = (int(side * 256 / min(image.size)) for side in image.size)
    left, top = (width - 224) // 2, (height - 224) // 2
    image = image.resize((width, height), Image.BICUBIC).crop((left, top, left + 224, top + 224))
    pixels = ((np.asarray(image, np.float32) / 255 - mean) / std).transpose(2, 0, 1)[None]
    first, second = (session.run(None, {"images": pixels})[0].argmax() for session in sessions)
    agreed += first == second
"""
_DECODING_LOOP = """
import pathlib, sys, numpy as np, onnxruntime, tokenizers
sessions = [onnxruntime.InferenceSession(path) for path in sys.argv[1:3]]
tokenizer = tokenizers.Tokenizer.from_file(str(pathlib.Path(sys.argv[1]).parent / "tokenizer.json"))
pasts = [i for i in sessions[0].get_inputs() if i.name.startswith("past")]
empty = {i.name: np.zeros((1, i.shape[1], 0, i.shape[3]), np.float32) for i in pasts}
agreed = 0
for line in pathlib.Path(sys.argv[3]).read_text().splitlines():
    new, length, caches = tokenizer.encode(line).ids, 0, [empty, empty]
    for step in range(int(sys.argv[4]) + 1):
        feeds = {
            "input_ids": np.array([new]),
            "position_ids": np.arange(length, length + len(new))[None],
            "attention_mask": np.ones((1, length + len(new)), np.int64),
        }
        results = [s.run(None, feeds | cache) for s, cache in zip(sessions, caches)]
        caches = [dict(zip(empty, outputs[1:])) for outputs in results]
        first, second = (int(outputs[0][0, -1].argmax()) for outputs in results)
        agreed += first == second
        new, length = [first], length + len(new)
"""


def benchmark():
    with tempfile.TemporaryDirectory() as folder:
        yield from _images(Path(folder))
    yield from _decoding()


def _photographs(folder: Path, count: int) -> Path:
    folder.mkdir()
    files = itertools.cycle(sorted(zoo.photographs().glob("*.jpg")))
    for number in range(count):
        (folder / f"{number}.jpg").symlink_to(next(files))
    return folder


def _images(folder: Path):
    few, many = (_photographs(folder / str(count), count) for count in (1000, 10_000))
    pair = zoo.model("resnet18"), zoo.model("resnet18", "qdq")
    ours, plain = seconds_once(
        inspector("diff", *pair, "--inputs", few, "--min-top1", 0.99, exits=(1,)),
        python(_IMAGE_LOOP, *pair, few),
    )
    work = "diff, ResNet-18 against int8 on 1,000 images"
    yield Result(work, ours, "s", plain, "plain loop", at_most=1.3)

    # Beside a model this small, whatever grows with the samples shows most.
    shutil.copy(pair[0].with_name("preprocessor_config.json"), folder)
    small = [_small_classifier(folder / f"{seed}.onnx", seed) for seed in (0, 1)]
    runs = (inspector("diff", *small, "--inputs", each, exits=(1,)) for each in (many, few))
    peaks = peak_bytes(*runs)
    yield Result("diff on 10,000 images", peaks[0], "bytes", peaks[1], "on 1,000", at_most=1.2)


def _small_classifier(path: Path, seed: int) -> Path:
    nodes = [
        make_node("GlobalAveragePool", ["images"], ["pooled"]),
        make_node("Flatten", ["pooled"], ["flat"]),
        make_node("MatMul", ["flat", "w"], ["logits"]),
    ]
    weights = {"w": np.random.default_rng(seed).normal(size=(3, 1000)).astype(np.float32)}
    shapes = {"images": [1, 3, 224, 224]}, {"logits": [1, 1000]}
    return saved(make_model(nodes, *shapes, weights), path)


def _decoding():
    for name, conversion in (("distilgpt2", "dynamic"), ("smollm2", "int4")):
        pair, prompts = (zoo.model(name), zoo.model(name, conversion)), zoo.prompts()
        ours, plain = seconds_once(
            inspector(
                "diff", *pair, "--inputs", prompts, "--steps", 32, "--max-kl", 0.05, exits=(1,)
            ),
            python(_DECODING_LOOP, *pair, prompts, 32),
        )
        count = len(prompts.read_text().splitlines())
        work = f"diff, {name} against {conversion}, {count} prompts of 32 steps"
        yield Result(work, ours, "s", plain, "plain loop", at_most=1.5)
