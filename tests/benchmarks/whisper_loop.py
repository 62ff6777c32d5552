"""The plain loop that `diff` is timed against. Given CLIPS FOLDER FOLDER, it prints the WER."""

import json
import sys
from pathlib import Path

# Or it would spend most of its time importing torch.
sys.modules["torch"] = None

import jiwer  # noqa: E402
import numpy as np  # noqa: E402
import onnxruntime  # noqa: E402
import soundfile  # noqa: E402
import soxr  # noqa: E402
import transformers  # noqa: E402

clips, *folders = map(Path, sys.argv[1:])
processor = transformers.WhisperProcessor.from_pretrained(folders[0])
settings = json.loads((folders[0] / "generation_config.json").read_text())
languages = sorted(settings["lang_to_id"].values())


def transcript(encoder, decoder, features):
    [hidden] = encoder.run(None, {"input_features": features})
    pasts = [value.name for value in decoder.get_inputs() if value.name.startswith("past")]
    feeds = dict.fromkeys(pasts, np.zeros((1, 6, 0, 64), np.float32))
    feeds["encoder_hidden_states"] = hidden

    def step(tokens, has_cache):
        new = {"input_ids": np.array([tokens]), "use_cache_branch": np.array([has_cache])}
        logits, *presents = decoder.run(None, feeds | new)
        feeds.update({name: v for name, v in zip(pasts, presents, strict=True) if v.size})
        return logits[0, -1]

    tokens = [settings["decoder_start_token_id"]]
    language = languages[step(tokens, False)[languages].argmax()]
    tokens += [language, settings["task_to_id"]["transcribe"], settings["no_timestamps_token_id"]]
    scores = step(tokens, False)
    scores[settings["begin_suppress_tokens"]] = -np.inf
    while True:
        scores[settings["suppress_tokens"]] = -np.inf
        tokens.append(int(scores.argmax()))
        if tokens[-1] == settings["eos_token_id"] or len(tokens) == settings["max_length"]:
            return processor.decode(tokens, skip_special_tokens=True)
        scores = step(tokens[-1:], True)


waves = (soxr.resample(*soundfile.read(f, dtype="float32"), 16000) for f in sorted(clips.iterdir()))
heard = [processor(w, sampling_rate=16000, return_tensors="np").input_features for w in waves]
texts = []
for folder in folders:
    files = (next(folder.glob(name)) for name in ("encoder*.onnx", "decoder*merged*.onnx"))
    sessions = list(map(onnxruntime.InferenceSession, files))
    texts.append([transcript(*sessions, features) for features in heard])
print("WER", jiwer.wer(*texts), flush=True)
