"""What Optimum's users do. It runs in Optimum's own environment, as COMMAND ARGUMENT..."""

import json
import logging
import shutil
import sys
from pathlib import Path

import soundfile
import soxr
import transformers
from optimum import onnxruntime as optimum


def quantise(source, target):
    settings = optimum.AutoQuantizationConfig.avx2(is_static=False, per_channel=False)
    for name in ("encoder_model.onnx", "decoder_model_merged.onnx"):
        optimum.ORTQuantizer.from_pretrained(source, file_name=name).quantize(settings, target)
    shutil.copy(Path(source, "generation_config.json"), target)


def transcribe(folder, clips):
    """A folder is loaded by Optimum, and a name by PyTorch."""
    is_export = Path(folder).is_dir()
    kind = optimum.ORTModelForSpeechSeq2Seq if is_export else transformers.AutoModelForSpeechSeq2Seq
    model, processor = (k.from_pretrained(folder) for k in (kind, transformers.AutoProcessor))
    if is_export:
        # As where torch is not installed. Its features differ by 1e-5, and that is enough to send
        # a badly quantised model to other words.
        extractor = processor.feature_extractor
        extractor._torch_extract_fbank_features = extractor._np_extract_fbank_features
    texts = {}
    for clip in sorted(Path(clips).iterdir()):
        wave = soxr.resample(*soundfile.read(clip, dtype="float32"), 16000)
        features = processor(wave, sampling_rate=16000, return_tensors="pt").input_features
        texts[clip.name] = processor.decode(model.generate(features)[0], skip_special_tokens=True)
    print(json.dumps(texts))


def translate(folder, prompts):
    is_export = Path(folder).is_dir()
    kind = optimum.ORTModelForSeq2SeqLM if is_export else transformers.AutoModelForSeq2SeqLM
    model, tokenizer = (k.from_pretrained(folder) for k in (kind, transformers.AutoTokenizer))
    texts = {}
    for number, line in enumerate(Path(prompts).read_text().splitlines(), 1):
        tokens = model.generate(**tokenizer(line, return_tensors="pt"), max_length=256)[0]
        texts[f"{Path(prompts).name}:{number}"] = tokenizer.decode(tokens, skip_special_tokens=True)
    print(json.dumps(texts))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    globals()[sys.argv[1]](*sys.argv[2:])
