"""Inputs from files, as people really save them."""

import base64
import io
import json
import pickle

import ml_dtypes
import numpy as np
import pytest
from onnx import numpy_helper

import inspector
from inspector.base.errors import InputError
from inspector.graph.loader import load
from inspector.runtime.inputs import InputOptions, prepare_inputs
from tests.support.building import parse_model

MODEL = "g (float[n, 3] x, int64[n] ids) => (float[n, 3] y) { y = Gather(x, ids) }"
SINGLE = "g (float[1, 3] x) => (float[1, 3] y) { y = Neg(x) }"
X, IDS = np.float32([[0.5, 1, 2], [3, 4, -5]]), np.int64([1, 0])
PLAIN = {"x": X.tolist(), "ids": IDS.tolist()}


def read(source, model=MODEL):
    return prepare_inputs(load(parse_model(model)), InputOptions(source))


def written(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def npz(*arrays, **named):
    np.savez(file := io.BytesIO(), *arrays, **named)
    return file.getvalue()


def pb(array, name=None):
    return numpy_helper.from_array(array, name).SerializeToString()


def polygraphy(content):
    return {"array": base64.b64encode(content).decode(), "polygraphy_class": "ndarray"}


PRETTY = json.dumps(PLAIN, indent=1)
SAVED = {
    "npz": {"in.npz": npz(ids=IDS, x=X)},
    "npz without names": {"in.npz": npz(X, IDS)},
    "wider and narrower types": {"é x.NPZ": npz(x=X.astype(float), ids=IDS.astype(np.int32))},
    "big-endian, Fortran": {"in.npz": npz(x=np.asfortranarray(X, ">f4"), ids=IDS.astype(">i8"))},
    "npy": {"x.npy": npy(X), "ids.NPY": npy(IDS)},
    "json": {"in.json": PRETTY},
    "json from Windows": {"IN.JSON": "\ufeff" + PRETTY.replace("\n", "\r\n")},
    "json with whole floats": {"in.json": json.dumps(PLAIN | {"ids": [1.0, 0.0]})},
    "json lines": {"in.jsonl": f"\ufeff{json.dumps(PLAIN)}\r\n\r\n"},
    "polygraphy": {"in.json": json.dumps([{"x": polygraphy(npy(X)), "ids": polygraphy(npy(IDS))}])},
    "pb by stored name": {"a.pb": pb(IDS, "ids"), "b.PB": pb(X, "x")},
    "pb by position": {"input_0.pb": pb(X), "input_1.pb": pb(IDS, "other")},
}


@pytest.mark.parametrize("kind", SAVED)
def test_every_form_gives_the_same_feeds(kind, tmp_path):
    paths = [written(tmp_path / name, content) for name, content in SAVED[kind].items()]
    for source in (paths, tmp_path):
        [feeds] = read(source).samples
        np.testing.assert_array_equal(feeds["x"], X, strict=True)
        np.testing.assert_array_equal(feeds["ids"], IDS, strict=True)


def test_data_sets_are_samples_in_numeric_order(tmp_path):
    for number in (10, 2):
        for name, array in {"input_0": X * number, "input_1": IDS, "output_0": X}.items():
            written(tmp_path / f"test_data_set_{number}" / f"{name}.pb", pb(array))
    inputs = read(tmp_path)
    assert [sample["x"][0, 1] for sample in inputs.samples] == [2, 10]
    assert inputs.labels[1].endswith("test_data_set_10")


def test_a_sequence_is_read_from_a_data_set(tmp_path):
    written(tmp_path / "input_0.pb", numpy_helper.from_list([X, X]).SerializeToString())
    model = "g (seq(float[2, 3]) q) => (int64 y) { y = SequenceLength(q) }"
    np.testing.assert_array_equal(read(tmp_path, model).samples[0]["q"], [X, X])


@pytest.mark.parametrize("result", ["output.npy", "Outputs.npz", "y.npy", "cat_expected.npy"])
def test_results_beside_the_inputs_are_no_sample(result, tmp_path):
    written(tmp_path / "input.npy", npy(X[:1]))
    written(tmp_path / result, npy(-X[:1]))
    assert [sample["x"].tolist() for sample in read(tmp_path, SINGLE).samples] == [X[:1].tolist()]


def test_an_input_may_be_named_like_a_result(tmp_path):
    written(tmp_path / "output_ids.npy", npy(IDS))
    written(tmp_path / "x.npy", npy(X))
    assert read(tmp_path, MODEL.replace("ids", "output_ids")).generated == ()


@pytest.mark.parametrize(
    ("file", "stored", "others"),
    [("input_0.pb", None, ""), ("any.pb", None, ""), ("any.pb", "m", ", float other")],
)
def test_a_map_is_read_and_runs(file, stored, others, tmp_path):
    entries = {"a": np.array(2, np.float32), "é": np.array(3, np.float32)}
    content = numpy_helper.from_dict({key.encode(): v for key, v in entries.items()}, stored)
    model = parse_model(f"""<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 1]>
        g (map(string, float) m{others}) => (float[1, 2] y) {{
            y = ai.onnx.ml.DictVectorizer<string_vocabulary = ["é", "a"]>(m) }}""")
    path = written(tmp_path / file, content.SerializeToString())
    assert inspector.run(model, path)["y"].tolist() == [[3, 2]]


DEFAULTED = "g (float[n] x, float[k] gain) => (float[n] y) <float[1] gain = {2}> {y = Mul(x, gain)}"


def test_a_given_value_replaces_a_default(tmp_path):
    model, x, gain = parse_model(DEFAULTED), np.float32([1, 2]), np.float32([5, 7])
    files = [written(tmp_path / "any.npy", npy(x)), written(tmp_path / "gain.npy", npy(gain))]
    assert inspector.run(model, files)["y"].tolist() == [5, 14]
    assert inspector.run(model, files[0])["y"].tolist() == [2, 4]


def test_infinity_reaches_a_float8_model():
    x = np.array([np.inf, -np.inf, 3], ml_dtypes.float8_e5m2)
    model = parse_model("g (float8e5m2[3] x) => (float[3] y) { y = Cast<to = 1>(x) }")
    assert inspector.run(model, {"x": x})["y"].tolist() == [np.inf, -np.inf, 3]


def test_missing_inputs_are_generated_to_fit():
    inputs = read({"x": np.ones((5, 3))})
    assert inputs.samples[0]["ids"].shape == (5,) and inputs.generated == ("ids",)
    assert "Converted x from float64 to float32." in inputs.notes


def test_rows_for_a_batch_of_one_are_samples():
    assert [sample["x"].tolist() for sample in read(X, SINGLE).samples] == [[r] for r in X.tolist()]


def test_a_spare_array_is_left_out_with_a_warning():
    assert "'labels'" in read(PLAIN | {"labels": [1]}).warnings[0]


class Trap:
    def __reduce__(self):
        return pytest.fail, ("it was unpickled",)


TRAP = np.array([Trap()], object)
REFUSED = {
    "a.npz": (npz(x=TRAP), "pickled"),
    "x.npy": (npy(TRAP), "pickled"),
    "b.npz": (pickle.dumps(Trap()), "not an .npz"),
    "ids.npy": (pickle.dumps(Trap()), "not an .npy"),
    "a.json": (json.dumps([{"x": polygraphy(npy(TRAP))}]), "pickled"),
    "b.json": (json.dumps([{"x": polygraphy(pickle.dumps(Trap()))}]), "Polygraphy"),
    "c.json": ('[{"x": {"tensor": "AA==", "polygraphy_class": "Tensor"}}]', "torch"),
    "cut.npz": (npz(x=X)[:90], "cut off"),
    "empty.npz": (b"", "empty"),
    "unnamed.npy": (npy(X), "which input"),
    "x.pb": (b"\xff\xff\xff", "not an ONNX tensor"),
    "in.xlsx": ("1,2", "Give a .txt or .csv file, or images"),
    "name.npz": (npz(x=X, idz=IDS), "no input 'idz'. Did you mean 'ids'"),
    "shape.npz": (npz(x=X.T), r"shape \[3,2\].*float32\[n,3\]"),
    "fraction.npz": (npz(ids=np.array([0.5])), "0.5, which int64 cannot hold"),
    "overflow.npz": (npz(x=X.astype(float) * 1e300), "float32 cannot hold"),
    "text.json": ('{"ids": ["one"]}', "'one', which is not a number"),
    "null.json": ('{"ids": [null]}', "null"),
    "ragged.json": ('{"x": [[1], [1, 2]]}', "rows differ"),
    "twice.json": ('{"ids": [1], "ids": [0]}', "twice"),
    "comma.json": ('{"ids": [1,]}', "line 1, column"),
    "nothing.json": ("{}", "holds no inputs"),
    "cp1252.json": ('{\n"é": [1]}'.encode("cp1252"), "line 2 is not UTF-8.*as UTF-8"),
    "utf16.json": (PRETTY.encode("utf-16"), "line 1 is not UTF-8"),
    "bare utf16.json": (PRETTY.encode("utf-16-le"), "zero bytes.*as UTF-8"),
    "deep.json": ("[" * 100_000, "not JSON"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_file_gets_one_line_that_names_it(name, tmp_path):
    content, reason = REFUSED[name]
    with pytest.raises(InputError, match=reason) as refusal:
        read(written(tmp_path / name, content))
    assert name in str(refusal.value) and "\n" not in str(refusal.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"gone\.npz: cannot be read"):
        read(tmp_path / "gone.npz")


def test_complex_numbers_keep_both_parts_in_a_narrower_type():
    model = "g (complex64[2] x) => (complex64[2] y) { y = Identity(x) }"
    fed = read({"x": np.array([3 + 4j, -1j])}, model).first.feeds["x"]
    assert (fed.dtype, fed.tolist()) == (np.complex64, [3 + 4j, -1j])
