"""A tiny encoder with its decoders, named as Optimum names them, and the same sums in numpy."""

import json
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from tokenizers import Tokenizer, models, pre_tokenizers

from tests.support.building import parse_model, saved
from tests.support.language import WORDS

START, END, LONGEST = 0, len(WORDS) - 1, 12
SETTINGS = {"decoder_start_token_id": START, "eos_token_id": END, "max_length": LONGEST}
_WIDTH = 32
_rng = np.random.default_rng(5)
WEIGHTS = {
    name: (_rng.normal(size=shape) * scale).astype(np.float32)
    for name, shape, scale in (
        ("sources", (len(WORDS), _WIDTH), 1),
        ("mixer", (_WIDTH, _WIDTH), 0.3),
        ("words", (len(WORDS), _WIDTH), 1),
        ("cross", (_WIDTH, _WIDTH), 0.5),
        ("head", (_WIDTH, len(WORDS)), 1),
    )
}
_ENCODER = """
g (int64[batch, length] input_ids, int64[batch, length] attention_mask)
    => (float[batch, length, 32] last_hidden_state)
{
    source = Gather(sources, input_ids)
    mixed = MatMul(source, mixer)
    last_hidden_state = Tanh(mixed)
}
"""
_OWN, _CROSS = '"present.0.decoder.key"', '"present.0.encoder.key"'
_PAST_OWN, _PAST_CROSS = '"past_key_values.0.decoder.key"', '"past_key_values.0.encoder.key"'
_PASTS = f"float[batch, past, 32] {_PAST_OWN}, float[batch, source, 32] {_PAST_CROSS}"
_TOKENS = "int64[batch, new] input_ids, float[batch, length, 32] encoder_hidden_states"


def _body(tag: str, has_past: bool, own: str, cross: str, logits: str) -> str:
    """It scores only the last token, which is all that decoding reads."""
    caches = f"{own} = Identity(x{tag})\n {cross} = MatMul(encoder_hidden_states, cross)"
    if has_past:
        caches, cross = f"{own} = Concat<axis=1>({_PAST_OWN}, x{tag})", _PAST_CROSS
    return f"""
        x{tag} = Gather(words, input_ids)
        {caches}
        said{tag} = ReduceMean<axes=[1]>({own})
        heard{tag} = ReduceMean<axes=[1]>({cross})
        both{tag} = Add(said{tag}, heard{tag})
        sum{tag} = Add(both{tag}, x{tag})
        bent{tag} = Tanh(sum{tag})
        {logits} = MatMul(bent{tag}, head)
    """


def _decoder(inputs: str, outputs: list[str], body: str) -> str:
    caches = "".join(f", float[batch, ?, 32] {name}" for name in outputs)
    return f"g ({inputs}) => (float[batch, new, 16] logits{caches}) {{ {body} }}"


_DECODERS = {
    "decoder_model": _decoder(_TOKENS, [_OWN, _CROSS], _body("", False, _OWN, _CROSS, "logits")),
    "decoder_with_past_model": _decoder(
        f"int64[batch, new] input_ids, {_PASTS}", [_OWN], _body("", True, _OWN, "", "logits")
    ),
    "decoder_model_merged": _decoder(
        f"{_TOKENS}, {_PASTS}, bool[1] use_cache_branch",
        [_OWN, _CROSS],
        f"""logits, {_OWN}, {_CROSS} = If(use_cache_branch) <
            then_branch = later () => (l1, o1, c1) {{
                {_body("1", True, "o1", "", "l1")}
                c1 = Constant<value = float[0, 1, 32] {{}}>()
            }},
            else_branch = first () => (l0, o0, c0) {{
                {_body("0", False, "o0", "c0", "l0")}
            }}>""",
    ),
}
MERGED, APART = ("decoder_model_merged",), ("decoder_model", "decoder_with_past_model")


def export(folder: Path, decoders=MERGED, suffix="", settings=SETTINGS, **changed) -> Path:
    """With no `settings`, it has only models."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in {"encoder_model": _ENCODER, **{n: _DECODERS[n] for n in decoders}}.items():
        model = parse_model(text, opset=17)
        weights = ("sources", "mixer") if text is _ENCODER else ("words", "cross", "head")
        for weight in (w for w in weights if f" {w})" in text or f"({w}," in text):
            model.graph.initializer.append(
                numpy_helper.from_array((WEIGHTS | changed)[weight], weight)
            )
        for node in _nodes(model):
            node.name = f"/{name[:7]}/block/{node.output[0]}"
        saved(model, folder / f"{name}{suffix}.onnx")
    if settings:
        tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "?"))
        tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
        tokenizer.save(str(folder / "tokenizer.json"))
        (folder / "generation_config.json").write_text(json.dumps(settings))
    return folder


def with_sigmoid(path: Path, node_name: str) -> None:
    """Plants a fault."""
    model = onnx.load(path)
    [node] = (node for node in _nodes(model) if node.name == node_name)
    node.op_type = "Sigmoid"
    onnx.save(model, path)


def _nodes(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    branches = [a.g for node in model.graph.node for a in node.attribute if a.HasField("g")]
    return [node for graph in (model.graph, *branches) for node in graph.node]


def next_scores(prompt: str, tokens: list[int], **changed: np.ndarray) -> np.ndarray:
    """From the whole text at once, with no cache."""
    w = {name: array.astype(float) for name, array in (WEIGHTS | changed).items()}
    hidden = np.tanh(w["sources"][[WORDS.index(word) for word in prompt.split()]] @ w["mixer"])
    x = w["words"][tokens]
    return np.tanh(x.mean(0) + (hidden @ w["cross"]).mean(0) + x[-1]) @ w["head"]


def generated(prompt: str, start=(START,), barred=lambda tokens: [], **changed) -> str:
    tokens = list(start)
    while len(tokens) < LONGEST and END not in tokens[len(start) :]:
        scores = next_scores(prompt, tokens, **changed)
        scores[barred(tokens)] = -np.inf
        tokens.append(int(scores.argmax()))
    return " ".join(WORDS[token] for token in tokens[len(start) :])


def prompts(count: int) -> list[str]:
    rng = np.random.default_rng(1)
    return [" ".join(rng.choice(WORDS[1:-1], 3 + n % 3)) for n in range(count)]
