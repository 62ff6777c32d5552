"""Preprocessing and decoding, held to those of transformers. Nothing here is timed."""

import json
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import inspector
from tests.benchmarks.harness import Result
from tests.support import zoo
from tests.support.building import saved

_IDENTITY = "g (float[n, 3, h, w] x) => (float[n, 3, h, w] y) { y = Identity(x) }"
# Each with nothing set, so that its defaults are tried, and then some as checkpoints set them.
_PROCESSORS = [
    *((name, {}) for name in ("Beit", "Bit", "CLIP", "ConvNext", "DeiT", "Detr", "MobileNetV2")),
    *((name, {}) for name in ("RTDetr", "Segformer", "Siglip", "ViT")),
    ("Bit", {"size": {"shortest_edge": 256}, "crop_size": {"height": 224, "width": 224}}),
    ("CLIP", {"size": 336, "crop_size": 336}),
    ("ConvNext", {"size": 224, "crop_pct": 0.875, "image_mean": [0.485, 0.456, 0.406]}),
    ("ViT", {"size": 384, "do_normalize": False}),
]
_DECODERS = {
    "distilgpt2": "distilbert/distilgpt2",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
}
_STEPS = 16
_TOKENS = "int64[b, n] input_ids"
# A real model's settings, the input that they are for, and the kind of data.
_CHECKPOINTS = [
    ("microsoft/resnet-50", "float[b, c, h, w] pixel_values", "picture"),
    ("facebook/detr-resnet-50", "float[b, c, h, w] pixel_values", "picture"),
    ("google-t5/t5-small", _TOKENS, "text"),
    ("cross-encoder/ms-marco-MiniLM-L6-v2", _TOKENS, "pair"),
    (_DECODERS["smollm2"], _TOKENS, "chat"),
    ("openai/whisper-tiny", "float[b, f, t] input_features", "sound"),
    ("facebook/wav2vec2-base-960h", "float[b, t] input_values", "sound"),
]


def benchmark():
    with tempfile.TemporaryDirectory() as folder:
        gaps = list(_image_gaps(Path(folder)))
        equal = [_is_fed_alike(Path(folder), *checkpoint) for checkpoint in _CHECKPOINTS]
    yield Result("real models fed as by transformers", np.mean(equal), "share", at_least=1)
    work = f"images within 1e-5 of transformers', of {len(gaps)}"
    yield Result(work, np.mean(np.array(gaps) < 1e-5), "share", at_least=1)
    for name, repository in _DECODERS.items():
        same = list(_same_texts(zoo.model(name), repository))
        yield Result(f"{name}'s texts that equal generate's", np.mean(same), "share", at_least=1)


def _image_gaps(folder: Path):
    import transformers

    model = saved(_IDENTITY, folder / "identity.onnx")
    photograph = Image.open(min(zoo.photographs().glob("*.jpg")))
    translucent = photograph.resize((301, 457))
    translucent.putalpha(translucent.convert("L"))
    images = [photograph, translucent, photograph.resize((900, 211)).convert("L")]
    for name, settings in _PROCESSORS:
        named = {"image_processor_type": f"{name}ImageProcessor", **settings}
        (folder / "preprocessor_config.json").write_text(json.dumps(named))
        processor = getattr(transformers, f"{name}ImageProcessorPil").from_pretrained(folder)
        for image in images:
            image.save(folder / "image.png")
            expected = processor(image, do_convert_rgb=True, return_tensors="np")["pixel_values"]
            got = inspector.run(model, folder / "image.png")["y"]
            yield np.abs(got - expected).max() if got.shape == expected.shape else np.inf


def _is_fed_alike(folder: Path, repository: str, taken: str, kind: str) -> bool:
    import soundfile
    import transformers
    from huggingface_hub import snapshot_download

    files = snapshot_download(repository, allow_patterns=["*.json", "*.txt", "*.model"])
    name, text, given = taken.split()[-1], "Où est la gare?", {}
    if kind == "picture":
        given["inputs"] = min(zoo.photographs().glob("*.jpg"))
        processor = transformers.AutoImageProcessor.from_pretrained(files, backend="pil")
        expected = processor(Image.open(given["inputs"]))
    elif kind == "sound":
        wave = np.random.default_rng(0).uniform(-0.5, 0.5, 20_000).astype(np.float32)
        soundfile.write(given.setdefault("inputs", folder / "a.wav"), wave, 16_000, "FLOAT")
        extractor = transformers.AutoFeatureExtractor.from_pretrained(files)
        expected = extractor(wave, sampling_rate=16_000)
    elif kind == "chat":
        given = {"text": text, "chat": True}
        expected = transformers.AutoTokenizer.from_pretrained(files).apply_chat_template(
            [[{"role": "user", "content": text}]], add_generation_prompt=True, return_dict=True
        )
    else:
        columns = {"text": text, "text_pair": "Here."} if kind == "pair" else {"text": text}
        rows = f"{','.join(columns)}\n{','.join(columns.values())}"
        given.setdefault("inputs", folder / "a.csv").write_text(rows, "utf-8")
        tokenizer = transformers.AutoTokenizer.from_pretrained(files)
        expected = tokenizer(**{key: [value] for key, value in columns.items()})
    model = saved(f"g ({taken}) => ({taken}_) {{ {name}_ = Identity({name}) }}", folder / "m.onnx")
    got = inspector.run(model, preprocess=files, **given)[f"{name}_"]
    # With torch at hand, Whisper's extractor takes another FFT.
    return got.shape == np.shape(expected[name]) and np.allclose(got, expected[name], atol=1e-4)


def _same_texts(model: Path, repository: str):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(repository)
    network = AutoModelForCausalLM.from_pretrained(repository, dtype=torch.float32)
    for prompt in zoo.prompts().read_text().splitlines()[:3]:
        given = tokenizer(prompt, return_tensors="pt")
        tokens = network.generate(**given, max_new_tokens=_STEPS, do_sample=False)
        expected = tokenizer.decode(tokens[0, given.input_ids.shape[1] :], skip_special_tokens=True)
        yield inspector.run(model, text=prompt, steps=_STEPS)["text"] == expected
