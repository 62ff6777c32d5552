"""Prompts, and a decoder's inputs for them."""

from pathlib import Path

import numpy as np
import onnx

from tests.support.models import Feeds


def prompts() -> Path:
    """A text file with a prompt on each line."""
    return Path(__file__).with_name("prompts.txt")


def decoder_inputs(path: Path, seed: int, past: int = 0, text: str = "") -> Feeds:
    """A prompt, or `text`. Its first `past` tokens are in the cache, which a run fills."""
    from tokenizers import Tokenizer

    lines = prompts().read_text().splitlines()
    tokenizer = Tokenizer.from_file(str(path.with_name("tokenizer.json")))
    ids = np.array([tokenizer.encode(text or lines[seed % len(lines)]).ids], np.int64)
    declared = {v.name: v.type for v in onnx.load(path, load_external_data=False).graph.input}
    cache = {
        name: np.zeros([1, dims[1].dim_value, 0, dims[3].dim_value], np.float32)
        for name, kind in declared.items()
        if name.startswith("past_key_values.") and (dims := kind.tensor_type.shape.dim)
    }

    def feeds(start: int, end: int) -> Feeds:
        known = cache | {
            "input_ids": ids[:, start:end],
            "attention_mask": np.ones((1, end), np.int64),
            "position_ids": np.arange(start, end)[None],
            "use_cache_branch": np.array([start > 0]),
        }
        return {name: known[name] for name in declared}

    if past:
        from onnxruntime import InferenceSession

        presents = [name.replace("past_key_values", "present") for name in cache]
        cache |= zip(cache, InferenceSession(path).run(presents, feeds(0, past)), strict=True)
    return feeds(past, ids.shape[1])
