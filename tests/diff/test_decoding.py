"""Language models: prompts, perplexity and --steps, against a numpy decoder with no cache."""

import json

import numpy as np
import onnx
import pytest

from inspector import compare
from inspector.base.errors import InputError
from tests.support import language
from tests.support.building import parse_model
from tests.support.language import WEIGHTS, continued, logits_of, tokens_of

PROMPTS = ["the cat sat on the mat", "a dog ran"]
NOISE = np.random.default_rng(1).normal(0, 0.3, WEIGHTS["query"].shape).astype(np.float32)
NOISY = {"query": WEIGHTS["query"] + NOISE}


@pytest.fixture
def models(tmp_path):
    return lambda **changed: (
        language.decoder(tmp_path / "reference.onnx"),
        language.decoder(tmp_path / "candidate.onnx", **changed),
    )


def log_softmax(logits):
    return logits - np.log(np.exp(logits).sum(-1, keepdims=True))


def test_measures_pool_the_prompts_and_the_steps(models):
    result = compare(*models(**NOISY), text=PROMPTS, steps=4, max_kl=9, allow="op:MatMul")
    texts = [tokens_of(f"{prompt} {continued(prompt, 4)}") for prompt in PROMPTS]
    p, q = (np.concatenate([log_softmax(logits_of(t, **w)) for t in texts]) for w in ({}, NOISY))
    measures = result.outputs[0].measures
    assert measures["kl"] == pytest.approx((np.exp(p) * (p - q)).sum(1).mean(), rel=1e-4)
    assert measures["top1"] == np.mean(p.argmax(1) == q.argmax(1))
    for side, weights in (("reference", {}), ("candidate", NOISY)):
        likelihoods = [
            log_softmax(logits_of(tokens, **weights))[range(len(tokens) - 1), tokens[1:]]
            for tokens in map(tokens_of, PROMPTS)
        ]
        expected = np.exp(-np.concatenate(likelihoods).mean())
        assert measures["perplexity"][side] == pytest.approx(expected, rel=1e-4)
    assert result and result.decoding.first_mismatch is None and result.samples == 2
    assert [step.step for step in result.decoding.by_step] == [0, 1, 2, 3, 4]
    assert not result.generated


def test_padding_is_not_counted(models):
    tokens = tokens_of(PROMPTS[1])
    padded = {"input_ids": [[*tokens, 0, 0]], "attention_mask": [[1, 1, 1, 0, 0]]}
    pair = models(**NOISY)
    alone = compare(*pair, text=PROMPTS[1], steps=2)
    with_padding = compare(*pair, padded | {"position_ids": [[0, 1, 2, 3, 4]]}, steps=2)
    for name in ("kl", "perplexity"):
        expected = alone.outputs[0].measures[name]
        assert with_padding.outputs[0].measures[name] == pytest.approx(expected, rel=1e-4)


def test_each_side_has_its_own_text(models):
    head = {"head": np.roll(WEIGHTS["head"], 1, 1)}
    decoding = compare(*models(**head), text=PROMPTS[0], steps=6).decoding
    assert decoding.reference_text == continued(PROMPTS[0], 6)
    assert decoding.candidate_text == continued(PROMPTS[0], 6, **head) != decoding.reference_text


def test_positions_that_restart_are_caught_at_the_first_step(models):
    pair = models(restarts=True)
    # The prompts pass. Without steps, it takes the search to fill a cache.
    assert compare(*pair, text=PROMPTS, max_kl=1e-6).by_sample[0].sample.startswith("found: ")
    result = compare(*pair, text=PROMPTS, steps=3, max_kl=0.05)
    assert not result and result.decoding.first_mismatch.step == 1
    assert [step.match for step in result.decoding.by_step[:2]] == [True, False]
    assert {"make_positions", "make_place"} & set(result.culprits[0].candidate_nodes)
    assert not any("one node at a time" in text for text in (*result.notes, *result.warnings))


@pytest.mark.parametrize("goal", [{"max_kl": 0.05}, {}])
def test_a_fault_in_decoding_is_blamed_at_its_step(models, goal):
    result = compare(*models(restarts=True), text=PROMPTS, steps=3, blame=True, **goal)
    assert result.decoding.first_mismatch.step == 1
    assert result.culprits[0].recovered == pytest.approx(1)


def test_the_candidate_keeps_its_own_cache(models):
    reference, candidate = models()
    model = onnx.load(candidate)
    for node in model.graph.node:
        for names in (node.input, node.output):
            names[:] = ["sound" if name == "present.0.key" else name for name in names]
    model.graph.node.append(onnx.helper.make_node("Neg", ["sound"], ["present.0.key"], "spoil"))
    assert compare(reference, model, text=PROMPTS, max_kl=0.01, allow="spoil")
    result = compare(reference, model, text=PROMPTS, steps=3, max_kl=0.01)
    assert (
        result.decoding.first_mismatch.step >= 1 and "spoil" in result.culprits[0].candidate_nodes
    )


def test_decoding_stops_at_the_end_token(models, tmp_path):
    first = continued(PROMPTS[0], 1)
    (tmp_path / "config.json").write_text(json.dumps({"eos_token_id": tokens_of(first)}))
    assert compare(*models(), text=PROMPTS[0], steps=5).decoding.reference_text == first


def test_steps_need_a_language_model():
    model = parse_model("g (float[2] x) => (float[2] y) { y = Neg(x) }")
    with pytest.raises(InputError, match="no input that takes tokens"):
        compare(model, model, steps=2)


def test_a_model_with_no_cache_reads_the_whole_text_again(tmp_path):
    def uncached(**changed):
        model = onnx.load(language.decoder(tmp_path / "lm.onnx", **changed))
        for past in model.graph.input[3:]:
            empty = onnx.numpy_helper.from_array(np.zeros((1, 0, 8), np.float32), past.name)
            model.graph.initializer.append(empty)
        del model.graph.input[3:], model.graph.output[1:]
        return model

    result = compare(uncached(), uncached(**NOISY), text=PROMPTS[0], steps=4, preprocess=tmp_path)
    tokens = tokens_of(f"{PROMPTS[0]} {continued(PROMPTS[0], 4)}")
    p, q = (log_softmax(logits_of(tokens, **weights)) for weights in ({}, NOISY))
    assert result.decoding.reference_text == continued(PROMPTS[0], 4)
    expected = (np.exp(p) * (p - q)).sum(1).mean()
    assert result.outputs[0].measures["kl"] == pytest.approx(expected, rel=1e-4)
