"""Measures and goals, against plain numpy."""

import json
from functools import partial

import numpy as np
import onnx
import pytest
from onnx import helper
from PIL import Image

from inspector import Measure, compare
from inspector.base.errors import InputError
from tests.support.building import make_model, parse_model, saved

RNG = np.random.default_rng(0)
W = RNG.normal(size=(6, 5)).astype(np.float32)
NOISY = W + RNG.normal(0, 0.3, W.shape).astype(np.float32)
X = RNG.normal(size=(40, 6)).astype(np.float32)
ROWS = [{"x": row[None]} for row in X]


# Noise this large is a fault in the weight, which a goal judges only if it is allowed.
tolerant = partial(compare, allow="op:MatMul")


def weighted(text, **weights):
    model = parse_model(text)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(a, n) for n, a in weights.items())
    return model


def classifier(w, last="Identity", name="y"):
    text = f"g (float[n, 6] x) => (float[n, 5] {name}) {{ s = MatMul(x, w) {name} = {last}(s) }}"
    return weighted(text, w=w)


def softmax(logits, axis=-1):
    raised = np.exp(logits.astype(float))
    return raised / raised.sum(axis, keepdims=True)


def kl(first, second, axis=-1):
    p, q = softmax(first, axis), softmax(second, axis)
    return (p * np.log(p / q)).sum(axis)


def cosines(a, b):
    return (a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


AGREES = (X @ W).argmax(1) == (X @ NOISY).argmax(1)


@pytest.mark.parametrize("last", ["Identity", "Softmax", "LogSoftmax"])
def test_scores_are_measured_unasked_and_pooled_by_row(last):
    batches = [{"x": X[:30]}, {"x": X[30:]}]
    [output] = compare(classifier(W, last), classifier(NOISY, last), batches).outputs
    assert output.measures["top1"] == AGREES.mean() < 1
    assert output.measures["kl"] == pytest.approx(kl(X @ W, X @ NOISY).mean(), rel=1e-4)


def test_a_goal_replaces_the_elementwise_test_and_samples_come_worst_first():
    models = classifier(W), classifier(NOISY)
    met = tolerant(*models, ROWS, min_top1=AGREES.mean())
    assert met and met.criterion == f"top-1 ≥ {AGREES.mean():g}"
    assert not tolerant(*models, ROWS, min_top1=AGREES.mean() + 0.01)
    failing = {f"sample {n + 1}" for n in np.flatnonzero(~AGREES)}
    assert {result.sample for result in met.by_sample[: len(failing)]} == failing
    divergences = kl(X @ W, X @ NOISY)
    by_kl = tolerant(*models, ROWS, max_kl=divergences.mean() * 0.99)
    assert not by_kl and by_kl.worst_sample == divergences.argmax()
    figures = [result.measures["kl"] for result in by_kl.by_sample]
    np.testing.assert_allclose(figures, np.sort(divergences)[::-1], rtol=1e-3)


def test_embeddings_get_a_cosine_and_refuse_a_goal_that_they_do_not_suit():
    models = [classifier(w, name="embedding") for w in (W, NOISY)]
    [output] = compare(*models, ROWS).outputs
    assert output.measures == {"cosine": pytest.approx(cosines(X @ W, X @ NOISY).mean())}
    with pytest.raises(InputError, match="suits no output"):
        compare(*models, ROWS, min_top1=0.5)
    forced = compare(*models, ROWS, min_top1={"embedding": 0.5})
    assert forced.outputs[0].measures["top1"] == AGREES.mean()


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1)])
def test_a_masks_classes_are_where_its_convolution_puts_them(order):
    image = RNG.normal(size=(1, 6, 3, 4)).astype(np.float32)
    text = f"g (float[1,6,3,4] x) => (float[a,b,c,d] y) {{ s = Conv(x, w) y = Transpose<perm={list(order)}>(s) }}"  # noqa: E501
    models = [weighted(text, w=w.T[..., None, None].copy()) for w in (W, NOISY)]
    first, second = (image[0].reshape(6, -1).T @ w for w in (W, NOISY))
    # Nothing shows that it is more than a feature map, until a goal does.
    assert list(compare(*models, {"x": image}).outputs[0].measures) == ["cosine"]
    measures = compare(*models, {"x": image}, min_top1=0.5).outputs[0].measures
    assert measures["top1"] == np.mean(first.argmax(1) == second.argmax(1))
    assert measures["kl"] == pytest.approx(kl(first, second).mean(), rel=1e-4)


def test_accuracy_is_for_each_side():
    labels = (X @ W).argmax(1)
    labels[:4] = (labels[:4] + 1) % 5
    right = np.mean((X @ NOISY).argmax(1) == labels)
    models = classifier(W), classifier(NOISY)
    result = tolerant(*models, {"x": X}, labels=labels, max_accuracy_drop=0.9 - right)
    assert result and result.outputs[0].measures["accuracy"] == {
        "reference": 0.9,
        "candidate": right,
    }
    loader = iter(zip(np.split(X, 4), np.split(labels, 4), strict=True))
    assert not tolerant(*models, loader, max_accuracy_drop=0.89 - right)
    with pytest.raises(InputError, match="needs the true class"):
        compare(*models, {"x": X}, max_accuracy_drop=0.1)


@pytest.mark.parametrize(
    ("folders", "names"),
    [
        ("abc", None),
        (["red", "lime", "blue"], ["Red", "green, lime", "blue"]),
        (["1", "10", "02"], ["1", "10", "02"]),
    ],
)
def test_folders_are_classes_by_name_or_else_in_order(tmp_path, folders, names):
    for folder, colour in zip(folders, ("red", "lime", "blue"), strict=True):
        (tmp_path / "photos" / folder).mkdir(parents=True)
        Image.new("RGB", (2, 2), colour).save(tmp_path / "photos" / folder / "a.png")
    if names:
        (tmp_path / "config.json").write_text(json.dumps({"id2label": dict(enumerate(names))}))
    text = "g (float[1,3,2,2] x) => (float[1,3] y) { p = GlobalMaxPool(x) y = Flatten(p) }"
    model = saved(text, tmp_path / "m.onnx")
    result = compare(model, model, tmp_path / "photos", std=1)
    assert result.outputs[0].measures["accuracy"]["reference"] == 1
    assert any("alphabetical" in note for note in result.notes) == (names is None)


def test_a_missing_label_is_left_out():
    model, labels = classifier(W), (X @ W).argmax(1)
    result = compare(model, model, {"x": X}, labels=[-1, *labels[1:]])
    assert result.outputs[0].measures["accuracy"]["reference"] == 1
    assert "leaves out 1 missing label" in result.warnings[0]


@pytest.mark.parametrize("classes", [[-1, 1, 2, 3, 4], [*"vwxyz"]])
def test_scores_have_the_classes_that_their_classifier_names(classes):
    is_text = isinstance(classes[0], str)
    named = {"classlabels_strings" if is_text else "classlabels_ints": classes}
    settings = {"coefficients": W.T.ravel().tolist(), "intercepts": [0.0] * 5, **named}
    node = helper.make_node("LinearClassifier", ["x"], ["c", "y"], domain="ai.onnx.ml", **settings)
    outputs = {"c": (object if is_text else np.int64, ["n"]), "y": ["n", 5]}
    model = make_model([node], {"x": ["n", 6]}, outputs, {}, domains={"ai.onnx.ml": 3})
    result = compare(model, model, {"x": X}, labels=np.take(classes, (X @ W).argmax(1)))
    assert [output.measures["accuracy"]["reference"] for output in result.outputs] == [1, 1]
    assert not result.warnings


def test_a_sigmoid_that_is_reshaped_gives_no_logits():
    text = "g (float[n, 6] x) => (float[n, 5] y) { z = MatMul(x, w) s = Sigmoid(z) y = Flatten(s) }"
    model, other = weighted(text, w=W), weighted(text, w=NOISY)
    first, second = (np.stack((X @ w * 0, X @ w), -1) for w in (W, NOISY))
    measures = compare(model, other, {"x": X}).outputs[0].measures
    assert measures["kl"] == pytest.approx(kl(first, second).sum(1).mean(), rel=1e-3)


def test_one_sigmoid_for_each_row_is_a_choice_of_two():
    text = "g (float[n, 6] x) => (float[n] y) { s = MatMul(x, w) y = Sigmoid(s) }"
    result = compare(*(weighted(text, w=w[:, 0]) for w in (W, NOISY)), {"x": X})
    first, second = (X @ w[:, :1] * [0, 1] for w in (W, NOISY))
    measures = result.outputs[0].measures
    assert measures["top1"] == np.mean(first.argmax(1) == second.argmax(1)) < 1
    assert measures["kl"] == pytest.approx(kl(first, second).mean(), rel=1e-3)


def test_a_sample_has_the_worst_figure_of_its_outputs():
    model = parse_model("g (float[1] x) => (float[1] a, float[1] b) { a = Abs(x) b = Neg(x) }")
    own = {"value": Measure(lambda _, got: got[0], at_least=0)}
    assert compare(model, model, {"x": [3]}, measures=own).by_sample[0].measures["value"] == -3


def test_a_function_is_a_measure_and_may_be_a_goal():
    def gap(expected, got):
        return np.abs(expected - got).max()

    mean = np.abs(X @ W - X @ NOISY).max(1).mean()
    models = classifier(W), classifier(NOISY)
    shown = tolerant(*models, ROWS, measures={"gap": gap})
    assert not shown and shown.outputs[0].measures["gap"] == pytest.approx(mean, rel=1e-5)
    assert tolerant(*models, ROWS, measures={"gap": Measure(gap, at_most=mean * 1.01)})
    assert not tolerant(*models, ROWS, measures={"gap": Measure(gap, at_most=mean * 0.99)})


def test_only_the_chosen_outputs_are_judged():
    text = "g (float[3] x) => (float[3] a, float[3] b) { a = Neg(x) b = %s(x) }"
    models = parse_model(text % "Abs"), parse_model(text % "Exp")
    result = compare(*models, judge="a")
    assert result and [(o.judged, o.match) for o in result.outputs] == [
        (True, True),
        (False, False),
    ]
    assert not compare(*models, judge=["b"])
    with pytest.raises(InputError, match="no such output"):
        compare(*models, judge="c")


def test_a_match_with_a_poor_top1_is_warned_of():
    text = "g (float[n, 6] x) => (float[n, 5] y) { s = MatMul(x, w) y = Add(s, far) }"
    models = (weighted(text, w=w, far=np.float32(1000)) for w in (W, -W))
    result = tolerant(*models, ROWS, max_error=0.05)
    assert result and "its best class agrees only 0% of the time" in result.warnings[0]


def test_nan_agrees_with_nothing():
    broken = np.where(np.arange(5) == 0, np.nan, W).astype(np.float32)
    measures = compare(classifier(W), classifier(broken), {"x": X}).outputs[0].measures
    assert measures == {"top1": 0, "kl": np.inf, "cosine": 0}


@pytest.mark.parametrize(
    ("reference", "candidate"),
    [([0, 0, -6e3, -7e3], [0, 0, -6e6, -7e6]), ([0, 0, -1e9, -1e9], [9, 0, -1e9, -1e9])],
)
def test_masked_elements_neither_escape_a_verdict_nor_drown_the_rest(reference, candidate):
    text = "g (float[4] x) => (float[4] y) { y = Add(x, z) }"
    assert not compare(
        *(weighted(text, z=np.float32(z)) for z in (reference, candidate)), max_error=0.1
    )


def test_an_integer_output_stays_exact_against_a_float_one():
    whole = weighted("g (int64[4] x) => (int64[4] y) { y = Add(x, z) }", z=np.int64(30000))
    text = "g (int64[4] x) => (float[4] y) { s = Add(x, z) y = Cast<to=1>(s) }"
    assert compare(whole, weighted(text, z=np.int64(30000)))
    assert not compare(whole, weighted(text, z=np.int64(30007)), max_error=0.1)


def zipped(w):
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["s"]),
        helper.make_node("Softmax", ["s"], ["p"]),
        helper.make_node(
            "ZipMap", ["p"], ["y"], domain="ai.onnx.ml", classlabels_strings=[*"abcde"]
        ),
    ]
    maps = helper.make_map_type_proto(onnx.TensorProto.STRING, helper.make_tensor_type_proto(1, []))
    output = helper.make_value_info("y", helper.make_sequence_type_proto(maps))
    return make_model(nodes, {"x": ["n", 6]}, [output], {"w": w}, domains={"ai.onnx.ml": 3})


def test_a_zipmap_is_a_table():
    assert compare(zipped(W), classifier(W, "Softmax"), {"x": X})
    assert compare(classifier(W, "Softmax"), zipped(W), {"x": X})
    labels = ["abcde"[n] for n in (X @ W).argmax(1)]
    [output] = compare(zipped(W), zipped(NOISY), {"x": X}, labels=labels).outputs
    p, q = softmax(X @ W), softmax(X @ NOISY)
    assert output.error == pytest.approx(np.linalg.norm(p - q) / np.linalg.norm(p), rel=1e-4)
    assert output.measures["accuracy"] == {"reference": 1, "candidate": AGREES.mean()}


def test_a_file_that_the_reference_cannot_take_is_named_and_the_rest_go_on(tmp_path):
    for name, side in (("a", 2), ("b", 3), ("c", 2)):
        Image.new("RGB", (side, side), "red").save(tmp_path / f"{name}.png")
    text = "g (float[1,3,h,w] x) => (float[1,12] y) <int64[2] s = {1,12}> { y = Reshape(x, s) }"
    result = compare(parse_model(text), parse_model(text), tmp_path, std=1)
    assert result and result.samples == 2 and "b.png: " in result.warnings[0]
    loose = parse_model("g (float[1,3,h,w] x) => (float[1,n] y) { y = Flatten(x) }")
    assert "b.png: " in compare(loose, parse_model(text), tmp_path, std=1).failure


@pytest.mark.parametrize(
    ("goal", "blamed"), [({"max_error": 0.01}, "warm"), ({"min_top1": 1}, "mix")]
)
def test_blame_goes_by_the_measure_that_is_judged(goal, blamed):
    """A temperature changes every score, and no class."""
    text = "g (float[n, 6] x) => (float[n, 5] y) { [mix] s = MatMul(x, w) [warm] y = Mul(s, t) }"
    models = weighted(text, w=W, t=np.float32(1)), weighted(text, w=NOISY, t=np.float32(5))
    assert compare(*models, ROWS, blame=True, **goal).culprits[0].candidate_nodes == (blamed,)


@pytest.mark.parametrize(("last", "count"), [("Sigmoid", 5), ("Sigmoid", 1), ("Identity", 1)])
def test_scores_of_yes_or_no_have_a_divergence_each(last, count):
    text = f"g (float[n, 6] x) => (float[n, {count}] y) {{ s = MatMul(x, w) y = {last}(s) }}"
    weights = W[:, :count], NOISY[:, :count]
    result = tolerant(*(weighted(text, w=w) for w in weights), {"x": X}, max_kl={"y": 9})
    first, second = (np.stack((X @ w * 0, X @ w), -1) for w in weights)
    measures = result.outputs[0].measures
    assert result and measures["kl"] == pytest.approx(kl(first, second).sum(1).mean(), rel=1e-3)
    assert count > 1 or measures["top1"] == np.mean(first.argmax(-1) == second.argmax(-1)) < 1
    assert any("logit of one class" in note for note in result.notes) == (last == "Identity")


def test_a_sample_shows_the_classes_that_differ():
    text = """g (float[n, 6] x) => (float[n, 5] scores, int64[n] label)
    {{ scores = MatMul(x, w) label = {}<axis = 1, keepdims = 0>(scores) }}"""
    models = (weighted(text.format(op), w=W) for op in ("ArgMax", "ArgMin"))
    [sample] = compare(*models, ROWS[0]).by_sample
    assert sample._classes == ((X[0] @ W).argmax(), (X[0] @ W).argmin())


@pytest.mark.parametrize("last", ["Identity", "Relu", "Sigmoid"])
def test_a_feature_map_beside_scores_gets_only_a_cosine_and_keeps_its_test(last):
    text = f"""g (float[1,6,3,4] x) => (float[1,5,3,4] y, float[1,5] logits)
    {{ s = Conv(x, w) y = {last}(s) p = GlobalMaxPool(s) logits = Flatten(p) }}"""
    models = [weighted(text, w=w.T[..., None, None].copy()) for w in (W, W * 2)]
    maps, scores = compare(*models, {"x": X[:12].reshape(1, 6, 3, 4)}, min_top1=1).outputs
    assert list(maps.measures) == ["cosine"] and not maps.match and scores.match


def test_pooled_features_get_only_a_cosine_until_a_goal_says_that_they_are_scores():
    text = """g (float[2,4,6] x) => (float[2,5] y)
    { s = MatMul(x, w) p = ReduceMean(s, axes) flat = Flatten(p) y = Add(flat, flat) }"""
    models = [weighted(text, w=w, axes=np.int64([1])) for w in (W, NOISY)]
    given = {"x": X[:8].reshape(2, 4, 6)}
    assert list(compare(*models, given).outputs[0].measures) == ["cosine"]
    assert "top1" in compare(*models, given, min_top1=0.5).outputs[0].measures


def test_a_goal_that_names_an_output_which_it_does_not_suit_is_refused():
    model = parse_model("g (float[2,3] x) => (int64[2,1] y) { y = ArgMax<axis=1>(x) }")
    with pytest.raises(InputError, match="y holds classes that are already chosen"):
        compare(model, model, min_cosine={"y": 0.9})
