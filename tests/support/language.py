"""A decoder of one layer that is built in milliseconds, and the same sums in plain numpy."""

import json
from pathlib import Path

import numpy as np
from onnx import numpy_helper
from tokenizers import Tokenizer, models, pre_tokenizers

from tests.support.building import parse_model, saved

WORDS = [
    "?",
    "the",
    "a",
    "cat",
    "dog",
    "sat",
    "ran",
    "on",
    "under",
    "mat",
    "log",
    "and",
    "then",
    "slept",
    "barked",
    ".",
]
_WIDTH = 8
_rng = np.random.default_rng(3)
WEIGHTS = {
    name: _rng.normal(size=shape).astype(np.float32)
    for name, shape in (
        ("words", (len(WORDS), _WIDTH)),
        ("places", (64, _WIDTH)),
        ("query", (_WIDTH, _WIDTH)),
        ("head", (_WIDTH, len(WORDS))),
    )
}
_CACHES = ("0.key", "0.value", "1.key")
_GRAPH = """
g (int64[batch, new] input_ids, int64[batch, total] attention_mask, int64[batch, new] position_ids,
   {past}) => (float[batch, new, 16] logits, {present})
<int64 zero = {{0}}, int64 one = {{1}}, int64[1] second = {{1}}, int64[1] third = {{2}},
 float low = {{-1e9}}>
{{
    ids_shape = Shape(input_ids)
    new = Gather(ids_shape, one)
    positions = {positions}
    word = Gather(words, input_ids)
    place = Gather(places, positions)
    x = Add(word, place)
    bent = Tanh(x)
    "present.0.key" = Concat<axis=1>("past.0.key", bent)
    "present.0.value" = Concat<axis=1>("past.0.value", x)
    "present.1.key" = Concat<axis=1>("past.1.key", word)
    asked = MatMul(x, query)
    keys = Transpose<perm=[0, 2, 1]>("present.0.key")
    scores = MatMul(asked, keys)
    mask_shape = Shape(attention_mask)
    total = Gather(mask_shape, one)
    before = Sub(total, new)
    columns = Range(zero, total, one)
    row_numbers = Range(before, total, one)
    rows = Unsqueeze(row_numbers, second)
    earlier = LessOrEqual(columns, rows)
    kept = Cast<to=9>(attention_mask)
    kept_rows = Unsqueeze(kept, second)
    seen = And(earlier, kept_rows)
    masked = Where(seen, scores, low)
    shares = Softmax<axis=-1>(masked)
    mixed = MatMul(shares, "present.0.value")
    hidden = Add(mixed, x)
    logits = MatMul(hidden, head)
}}
"""


def decoder(path: Path, restarts: bool = False, **changed: np.ndarray) -> Path:
    """With a tokenizer beside it. One that `restarts` counts positions from 0 at every step."""
    model = parse_model(
        _GRAPH.format(
            past=", ".join(f'float[batch, past, 8] "past.{name}"' for name in _CACHES),
            present=", ".join(f'float[batch, total, 8] "present.{name}"' for name in _CACHES),
            positions="Range(zero, new, one)" if restarts else "Identity(position_ids)",
        )
    )
    weights = (WEIGHTS | changed).items()
    model.graph.initializer.extend(numpy_helper.from_array(a, name) for name, a in weights)
    for node in model.graph.node:
        node.name = f"make_{node.output[0]}"
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(path.parent / "tokenizer.json"))
    (path.parent / "tokenizer_config.json").write_text(json.dumps({"model_max_length": 20}))
    return saved(model, path)


def logits_of(tokens: list[int], **changed: np.ndarray) -> np.ndarray:
    """Of the whole text at once, with no cache."""
    w = {name: array.astype(float) for name, array in (WEIGHTS | changed).items()}
    x = w["words"][tokens] + w["places"][: len(tokens)]
    scores = np.where(np.tri(len(tokens)), x @ w["query"] @ np.tanh(x).T, -np.inf)
    shares = np.exp(scores - scores.max(1, keepdims=True))
    return (shares / shares.sum(1, keepdims=True) @ x + x) @ w["head"]


def tokens_of(text: str) -> list[int]:
    return [WORDS.index(word) for word in text.split()]


def continued(text: str, count: int, **changed: np.ndarray) -> str:
    """The `count` words that greedy decoding adds."""
    tokens = tokens_of(text)
    for _ in range(count):
        tokens.append(int(logits_of(tokens, **changed)[-1].argmax()))
    return " ".join(WORDS[token] for token in tokens[-count:])
