"""Labels are checked before they judge, and padding that the tool adds counts in nothing."""

import json

import numpy as np
import pytest
from PIL import Image

from inspector import compare
from inspector.base.errors import InputError
from inspector.diff.measures.output_kinds import Reading
from inspector.diff.measures.padding import real_places, unpadded
from tests.diff.test_measures import NOISY, W, X, classifier, weighted
from tests.support.building import saved

TRUE = (X @ W).argmax(1)


@pytest.mark.parametrize(
    ("labels", "goal", "words"),
    [
        (TRUE + 1, None, "no class 5. Its classes count from 0 to 4"),
        ((TRUE + 1) % 5, None, "gets 0% of 40 labels right"),
        (np.random.default_rng(1).permutation(TRUE), 0.01, "chance gets"),
        ([*TRUE[:19], *[None] * 21], 0.01, "21 of 40 are missing"),
        (["cat", *TRUE[1:].tolist()], 0.01, "no class cat"),
        (np.eye(5)[TRUE], None, "fit no output"),
        (TRUE, 1, "cannot fail"),
        ([*TRUE[:30], *(TRUE[30:] + 1) % 5], 0.75, "cannot fail.*75%"),
    ],
)
def test_labels_that_cannot_judge_are_refused(labels, goal, words):
    with pytest.raises(InputError, match=words):
        compare(classifier(W), classifier(W), {"x": X}, labels=labels, max_accuracy_drop=goal)


def test_always_choosing_the_commonest_class_is_chance():
    model = classifier(W * 0)
    with pytest.raises(InputError, match="gets 95% of 40 labels right, and chance gets 95%"):
        compare(model, model, {"x": X}, labels=[1, 2, *[0] * 38], max_accuracy_drop=0.01)


def test_labels_that_no_output_can_use_are_an_error():
    model = classifier(W, name="embedding")
    with pytest.raises(InputError, match="fit no output"):
        compare(model, model, {"x": X}, labels=TRUE)


def test_folders_in_another_order_give_no_accuracy(tmp_path):
    for colour in ("red", "lime", "blue"):
        (tmp_path / "photos" / colour).mkdir(parents=True)
        Image.new("RGB", (2, 2), colour).save(tmp_path / "photos" / colour / "a.png")
    text = "g (float[1,3,2,2] x) => (float[1,3] y) { p = GlobalMaxPool(x) y = Flatten(p) }"
    model = saved(text, tmp_path / "m.onnx")
    result = compare(model, model, tmp_path / "photos", std=1)
    assert all("accuracy" not in each.measures for each in (*result.outputs, *result.by_sample))
    assert "No accuracy" in result.warnings[0]
    with pytest.raises(InputError, match="chance"):
        compare(model, model, tmp_path / "photos", std=1, max_accuracy_drop=0.01)


@pytest.mark.parametrize(("shape", "column"), [("n, 1", slice(1)), ("n", 0)])
def test_a_single_logit_has_an_accuracy(shape, column):
    text = f"g (float[n, 6] x) => (float[{shape}] y) {{ y = MatMul(x, w) }}"
    labels = (X @ W)[:, 0] > 0
    result = compare(*(weighted(text, w=w[:, column]) for w in (W, NOISY)), {"x": X}, labels=labels)
    right = np.mean(((X @ NOISY)[:, 0] > 0) == labels)
    assert result.outputs[0].measures["accuracy"] == {"reference": 1, "candidate": right}


def test_each_token_may_have_a_label():
    text = """g (int64[b,n] input_ids, int64[b,n] attention_mask) => (float[b,n,5] logits)
    { logits = Gather(w, input_ids) }"""
    table = np.eye(5, dtype=np.float32)
    models = weighted(text, w=table), weighted(text, w=table[[0, 1, 2, 3, 0]])
    feeds = {"input_ids": [[0, 1, 4, 4], [2, 3, 4, 1]], "attention_mask": [[1, 1, 1, 0], [1] * 4]}
    for labels in ([[0, 1, 4, 0], [2, 3, 4, -100]], [[0, 1, 4], [2, 3, 4, -100]]):
        accuracy = compare(*models, feeds, labels=labels).outputs[0].measures["accuracy"]
        assert accuracy == {"reference": 1, "candidate": 4 / 6}
    batches = iter([{**feeds, "labels": np.array([[0, 1, 4, -100], [2, 3, 4, -100]])}])
    assert compare(*models, batches).outputs[0].measures["accuracy"] == accuracy


def test_added_padding_counts_in_no_measure_and_no_verdict(tmp_path):
    from tokenizers import Tokenizer, models, pre_tokenizers

    tokenizer = Tokenizer(models.WordLevel({w: n for n, w in enumerate(["_", *"abcde"])}, "_"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "_"}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    text = "g (int64[1,32] input_ids) => (float[1,32,5] logits) { logits = Gather(w, input_ids) }"
    words = np.vstack((W[:1], -W[1:]))
    [output] = compare(
        weighted(text, w=W), weighted(text, w=words), text="a b c", preprocess=tmp_path
    ).outputs
    assert output.measures["top1"] == 0 and output.error == pytest.approx(2)
    result = compare(
        weighted(text, w=W), weighted(text, w=-words), text="a b c", preprocess=tmp_path
    )
    assert result.outputs[0].match and result.outputs[0].n == 15


@pytest.mark.parametrize(
    ("name", "shape", "real", "fed", "left"),
    [
        ("embedding", (1, 16), (3,), (16,), (1, 16)),
        ("start_logits", (1, 16), (3,), (16,), (1, 3)),
        ("hidden", (1, 16, 16), (3,), (16,), (1, 3, 16)),
        ("present", (1, 16, 16, 4), (3,), (16,), (1, 16, 3, 4)),
        ("hidden", (1, 1500, 8), (101,), (3000,), (1, 51, 8)),
        ("mask", (1, 2, 8, 8), (16, 32), (32, 32), (1, 2, 4, 8)),
        ("hidden", (1, 17, 8), (16, 32), (32, 32), (1, 17, 8)),
    ],
)
def test_only_axes_that_run_along_the_input_lose_their_padding(name, shape, real, fed, left):
    padding, value = np.ones((1, *fed), bool), np.zeros(shape)
    padding[(0, *map(slice, real))] = False
    places = real_places(name, value, Reading("features"), padding, are_tokens=fed == (16,))
    assert unpadded(value, places).shape == left


def test_labels_with_no_run_are_refused():
    with pytest.raises(InputError, match="judge nothing with static=True"):
        compare("a.onnx", "b.onnx", "rows.npz", labels=[0], static=True)
