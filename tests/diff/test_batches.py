"""The rows of a table run in batches only where each gets the result that it would alone."""

import numpy as np
import onnx
import pytest

from inspector import compare, load
from inspector.analysis.rows import widest_row
from inspector.analysis.shapes.engine import trace_model
from inspector.base.progress import SILENT
from inspector.diff.outputs import batches
from inspector.runtime.inputs import InputOptions, prepare_inputs
from tests.diff.test_measures import NOISY, W, classifier, weighted, zipped

ROWS = np.random.default_rng(2).normal(size=(80, 6)).astype(np.float32)
CONSTANTS = {
    "w": W,
    **{name: np.int64(n) for name, n in [("zero", [0]), ("back", [-1]), ("end", [-(2**40)])]},
    "wide": np.int64([6, -1]),
}


def proof(body, batch="n"):
    model = weighted(f"g (float[{batch}, 6] x) => (float[a, b] y) {{ {body} }}", **CONSTANTS)
    return widest_row(load(model), {"x": ROWS[:1]})


@pytest.mark.parametrize(
    "body",
    [
        "m = ReduceMean(x, zero) y = Sub(x, m)",
        "q, s, z = DynamicQuantizeLinear(x) y = DequantizeLinear(q, s, z)",
        "y = Softmax<axis=0>(x)",
        "y = LpNormalization<axis=-2>(x)",
        "t = Transpose(x) s = Softmax(t) y = Transpose(s)",
        "t = Transpose(x) g = MatMul(x, t) y = MatMul(g, x)",
        "r = Reshape(x, wide) y = Transpose(r)",
        "y = Slice(x, back, end, zero, back)",
        "s = Shape<end=1>(x) n = Cast<to=1>(s) y = Div(x, n)",
        "i = ArgMax<axis=1, keepdims=0>(x) y = Gather(x, i)",
        "y = CumSum(x, zero)",
        "r = RandomNormal<shape=[6]>() y = Add(x, r)",
        "y = Transpose(x)",
    ],
)
def test_rows_that_depend_on_each_other_have_no_proof(body):
    assert proof(body) is None


def test_rows_that_stay_apart_have_one():
    body = "s = Shape(x) r = Reshape(x, s) m = ReduceMax(r, back) d = Div(r, m) y = MatMul(d, w)"
    assert proof(body) == 6
    assert proof(body, batch=1) is None


@pytest.mark.filterwarnings("ignore")
def test_the_exports_of_scikit_learn_have_one_with_the_shapes_that_they_give():
    import onnxruntime
    from skl2onnx import to_onnx
    from sklearn import ensemble, neural_network, svm

    forests = ensemble.RandomForestClassifier(2), ensemble.RandomForestRegressor(2)
    others = svm.SVC(), svm.SVC(probability=True), neural_network.MLPClassifier(4, max_iter=1)
    for estimator in (*forests, *others):
        model = to_onnx(estimator.fit(ROWS, np.arange(80) % 4), ROWS[:1])
        assert widest_row(load(model), {"X": ROWS[:1]}) == 6
        inner = [name for n in model.graph.node if n.op_type != "ZipMap" for name in n.output]
        del model.graph.output[:]
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner)
        values = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"X": ROWS})
        trace, _ = trace_model(load(model), {"X_dim0": 80}, SILENT)
        shapes = [f.shape for step in trace.steps if step.node.op != "ZipMap" for f in step.outputs]
        assert shapes == [value.shape for value in values]


def several(w):
    text = """g (float[n, 6] x) => (int64[n] label, float[n, 5] scores, float[n, 1] top) {
    scores = MatMul(x, w) label = ArgMax<axis=1, keepdims=0>(scores)
    top = ReduceMax(scores, back) }"""
    return weighted(text, w=w, back=CONSTANTS["back"])


@pytest.mark.parametrize(
    ("make", "goal"),
    [(several, {"rtol": 0.5}), (several, {"min_top1": 0.9, "max_error": 0.4}), (zipped, {})],
)
def test_each_row_has_the_result_that_it_has_alone(make, goal, tmp_path, monkeypatch):
    rows = ROWS.copy()
    rows[3], rows[5, 0], rows[7] = 0, np.nan, rows[7] * 10**4
    np.savetxt(tmp_path / "rows.csv", rows, delimiter=",")
    best = (ROWS @ W).argmax(1)
    labels = np.take([*"abcde"], best) if make is zipped else best
    sizes, add = [], batches.RowTallies.add

    def counting(self, sample, got):
        sizes.append(len(sample.feeds["x"]))
        add(self, sample, got)

    monkeypatch.setattr(batches.RowTallies, "add", counting)
    monkeypatch.setattr(batches, "_MOST_ROWS", 50)
    together = compare(make(W), make(NOISY), tmp_path / "rows.csv", labels=labels, **goal)
    monkeypatch.setattr(batches, "_FEWEST_ROWS", 1000)
    alone = compare(make(W), make(NOISY), tmp_path / "rows.csv", labels=labels, **goal)
    assert sizes == [40, 40] and together.worst_sample == alone.worst_sample
    for first, second in zip(
        (*together.outputs, *together.by_sample), (*alone.outputs, *alone.by_sample), strict=True
    ):
        assert (first.match, first.error) == (second.match, pytest.approx(second.error, 1e-4))
        assert first.measures.pop("accuracy", None) == second.measures.pop("accuracy", None)
        assert first.measures == pytest.approx(second.measures, 1e-3, 1e-6)
    assert [(r.sample, r._classes) for r in together.by_sample] == [
        (r.sample, r._classes) for r in alone.by_sample
    ]


def test_a_row_that_the_reference_fails_on_is_still_named(tmp_path):
    text = "g (float[n, 1] x) => (float[n, 1, 5] y) { i = Cast<to=7>(x) y = Gather(w, i) }"
    np.savetxt(tmp_path / "rows.csv", [*[1] * 70, 99, 2])
    result = compare(weighted(text, w=W), weighted(text, w=W), tmp_path / "rows.csv")
    assert result.samples == 71 and "71" in result.warnings[0]


def test_a_candidate_of_another_width_differs_on_every_row(tmp_path):
    np.savetxt(tmp_path / "rows.csv", ROWS, delimiter=",")
    narrow = weighted("g (float[n, 6] x) => (float[n, k] y) { y = MatMul(x, w) }", w=W[:, :4])
    result = compare(classifier(W), narrow, tmp_path / "rows.csv")
    assert [sample.match for sample in result.by_sample] == [False] * 80


@pytest.mark.parametrize(
    "odd", [";2,5;;4;5;", "1.234,5;2;3;4;5;6", "1;2;3;4;5", "1;50%;3;4;5;n/a", "x;2;3;4;5;6"]
)
def test_a_table_gives_the_same_numbers_at_once_as_row_by_row(odd, tmp_path):
    lines = ["a;b;c;d;e;f", *["0,5;1,5;2,5;3,5;4,5;5,5"] * 3, odd, "1;2;3;4;5;6"]
    (tmp_path / "rows.csv").write_text("\n".join(lines))
    options = InputOptions(tmp_path / "rows.csv")
    at_once, each = (prepare_inputs(load(classifier(W)), options) for _ in range(2))
    rows = np.concatenate([sample.feeds["x"] for sample in each])
    np.testing.assert_array_equal(at_once.stacked().feeds["x"], rows)
