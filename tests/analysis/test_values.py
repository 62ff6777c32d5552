import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from onnx.helper import make_node

from inspector.analysis.statistics import array_stats
from inspector.analysis.values import overview
from inspector.analysis.values.elements import Elements
from inspector.analysis.values.files import save_npy
from inspector.analysis.values.pair import pair_values
from inspector.analysis.values.slices import index_text, parse_index
from inspector.analysis.values.tensor import names_to_compute, tensor_values
from inspector.base.errors import InputError
from inspector.base.progress import SILENT
from inspector.graph.loader import load
from inspector.panels.values.viewer import values_panel
from inspector.render.text.panels import plain_text
from tests.support.building import make_model, saved


def model_with(weight):
    return make_model([make_node("Identity", ["w"], ["y"])], {}, {"y": None}, {"w": weight})


def written(item):
    if not isinstance(item, slice):
        return "..." if item is ... else str(item)
    return ":".join("" if end is None else str(end) for end in (item.start, item.stop, item.step))


@given(st.data(), arrays.array_shapes(max_dims=4))
def test_a_slice_picks_what_numpy_picks(data, shape):
    array = np.arange(np.prod(shape)).reshape(shape)
    index = np.index_exp[data.draw(arrays.basic_indices(shape))]
    text = f"[{', '.join(map(written, index))}]"
    if not array[index].size:
        with pytest.raises(InputError, match="selects nothing"):
            parse_index(text, shape)
        return
    parsed = parse_index(text, shape)
    taken = Elements.of_value("x", array).take([np.atleast_1d(item) for item in parsed])
    assert taken.ravel().tolist() == array[index].ravel().tolist()
    assert parse_index(index_text(parsed, shape), shape) == parsed


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("__import__('os')", "no integer"),
        ("1+1", "no integer"),
        ("0,,", "no integer"),
        ("..., ...", "no integer"),
        ("9" * 5000, "no integer"),
        ("0, 0, 0", "more indices"),
        ("2", "outside"),
        ("::0", "step of 0"),
    ],
    ids=range(8),
)
def test_a_bad_slice_names_its_fault(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_index(text, (2, 3))


@pytest.mark.parametrize("piece", [3, 16, 50, 1000])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_pieces_of_any_size_give_numpys_figures(monkeypatch, piece, axis):
    monkeypatch.setattr(overview, "PIECE", piece)
    array = np.random.default_rng(0).normal(size=(4, 5, 7))
    array[1, 2, 3], array[3, 0, 0] = np.nan, -np.inf
    found = overview.overview_of(Elements.of_value("x", array), array_stats(array), axis, SILENT)

    finite = np.where(np.isfinite(array), array, np.nan)
    others = tuple({0, 1, 2} - {axis})
    assert np.array_equal(found.channels.low, np.nanmin(finite, others))
    assert np.array_equal(found.channels.high, np.nanmax(finite, others))
    assert found.distribution.counts == tuple(np.histogram(array[np.isfinite(array)], 64)[0])
    assert found.landmarks["NaN"] == (1, 2, 3)
    assert found.landmarks["infinity"] == (3, 0, 0)
    assert array[found.landmarks["largest"]] == np.nanmax(finite)


def test_uniform_integers_give_a_flat_histogram():
    values = tensor_values(load(model_with(np.arange(-75, 75, dtype=np.int8))).tensor("w"))
    assert set(values.overview.distribution.counts) == {3}


def test_a_large_weight_is_sampled_and_never_held_whole(tmp_path):
    weight = np.zeros((4096, 6000), np.float32)
    weight[4001, 17] = 5
    model = load(saved(model_with(weight), tmp_path / "large.onnx"))
    tracemalloc.start()
    values = tensor_values(model.tensor("w"))
    panel = values_panel(values)
    save_npy(values, tmp_path / "w.npy")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < weight.nbytes / 2
    assert "Sampled for display" in plain_text(panel)
    assert "5 at [4001, 17]" in plain_text(panel)
    assert "Sampled" not in plain_text(values_panel(values, "4000:, :100"))
    assert np.array_equal(np.load(tmp_path / "w.npy"), weight)


@pytest.mark.parametrize(
    "weight",
    [
        np.float32(2.5),
        np.zeros((0, 3), np.float32),
        np.array([[True, False]]),
        np.array([1 + 2j, 3], np.complex64),
        np.array([2**63 - 1, -(2**63)]),
        np.array([[np.nan, np.inf], [np.nan, -np.inf]], np.float16),
        np.array([[1.7e308, -1.7e308], [0, 5e-324]]),
        np.array([[1.5, -2], [0, 3]], ml_dtypes.bfloat16),
        np.array([1.5, -2], ml_dtypes.float8_e5m2),
        np.array([[-8, 7, 1]], ml_dtypes.int4),
        np.array(["a", "longer é"], object),
    ],
    ids=lambda weight: f"{weight.dtype}{list(weight.shape)}",
)
@pytest.mark.filterwarnings("error")
def test_every_type_shows_and_saves_without_a_pickle(tmp_path, weight):
    values = tensor_values(load(model_with(weight)).tensor("w"))
    for shown in (values, pair_values("w", "w", weight, weight)):
        assert str(list(weight.shape)).replace(" ", "") in plain_text(values_panel(shown))
    save_npy(values, tmp_path / "w.npy")
    loaded = np.load(tmp_path / "w.npy", allow_pickle=False)
    np.testing.assert_array_equal(loaded, weight.astype(loaded.dtype))
    assert loaded.shape == weight.shape


def test_a_computed_tensor_needs_a_run_and_must_be_an_array():
    model = load(model_with(np.ones(2)))
    assert names_to_compute(model.tensor("w")) == []
    assert names_to_compute(model.tensor("y")) == ["y"]
    with pytest.raises(InputError, match="Run the model"):
        tensor_values(model.tensor("y"))
    with pytest.raises(InputError, match="not one array"):
        tensor_values(model.tensor("y"), {"y": [{"cat": 0.5}]})
    assert tensor_values(model.tensor("y"), {"y": [np.ones(3)] * 2}).elements.shape == (2, 3)


@pytest.mark.parametrize(
    ("reference", "candidate", "worst"),
    [
        ([1.0, 2.0, 3.0], [1.5, 0.0, 3.0], "1"),
        ([np.nan, 2.0, 3.0], [np.nan, 99.0, np.nan], "2"),
        ([-np.inf, 2.0], [-np.inf, 2.0], ""),
        (np.uint8([2, 0]), np.uint8([1, 5]), "1"),
        ([5, 2**62], [5, 2**62 + 1], "1"),
        (["a", "b"], ["a", "c"], "1"),
    ],
)
def test_the_worst_element(reference, candidate, worst):
    found = pair_values("a", "b", np.array(reference), np.array(candidate)).worst_element
    assert ", ".join(map(str, found or ())) == worst


def test_a_pair_is_saved_stacked_and_needs_one_shape(tmp_path):
    pair = pair_values("a", "b", np.float32([1, 2]), np.float16([3, 4]))
    save_npy(pair, tmp_path / "p.npz")
    arrays = {name: array.tolist() for name, array in np.load(tmp_path / "p.npz").items()}
    assert arrays == {"reference": [1, 2], "candidate": [3, 4]}
    save_npy(pair, tmp_path / "p.npy")
    assert np.load(tmp_path / "p.npy").tolist() == [[1, 2], [3, 4]]
    with pytest.raises(InputError, match=r"\[2\] and 'b' has \[3\]"):
        pair_values("a", "b", np.ones(2), np.ones(3))
