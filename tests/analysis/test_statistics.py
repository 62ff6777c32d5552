import tracemalloc

import numpy as np
import onnx
import pytest
from onnx.helper import make_node

from inspector.analysis.statistics import Stats, array_stats, chunk_stats, weight_stats
from inspector.base.progress import Cancelled, Progress
from inspector.graph.loader import load
from tests.support.building import make_model, saved

NUMERIC = [code for code in onnx.helper.get_all_tensor_dtypes() if code != onnx.TensorProto.STRING]


def stored(values, tmp_path):
    model = make_model([make_node("Identity", ["w"], ["y"])], {}, {"y": None}, {"w": values})
    return load(saved(model, tmp_path / "m.onnx")).tensor("w")


@pytest.mark.parametrize("code", NUMERIC, ids=onnx.TensorProto.DataType.Name)
def test_every_element_type_agrees_with_numpy(code, tmp_path):
    dtype = onnx.helper.tensor_dtype_to_np_dtype(code)
    # This type holds powers of two only.
    numbers = [1, 2, 4] if code == onnx.TensorProto.FLOAT8E8M0 else [0, 1, 1]
    expected = np.array(numbers * 3001, np.float64)
    stats = weight_stats(stored(expected.astype(dtype), tmp_path))
    assert (stats.min, stats.max) == (expected.min(), expected.max())
    assert (stats.mean, stats.std) == pytest.approx((expected.mean(), expected.std()))
    assert (stats.nan, stats.inf, stats.zeros) == (0, 0, (expected == 0).sum())


def test_nan_and_infinity_are_counted_and_set_aside():
    values = np.array([np.nan, -np.inf, np.inf, 0, 2], np.float16)
    assert array_stats(values) == Stats(0, 2, 1, 1, nan=1, inf=2, zeros=1)
    assert array_stats(values[:3]) == Stats(None, None, None, None, nan=1, inf=2, zeros=0)


def test_what_holds_no_numbers():
    assert array_stats(np.array(["a"], object)) is None
    assert array_stats([np.ones(2)]) is None
    assert array_stats(np.ones((0, 3))) == Stats(None, None, None, None, 0, 0, 0)


def test_extreme_values_keep_their_digits():
    assert array_stats(np.array([2**63 + 1, 2**64 - 1], np.uint64)).min == 2**63 + 1
    assert array_stats(np.array([-1e308, 1e308])).std == pytest.approx(1e308)
    assert array_stats(np.array([1e-300, 3e-300])).std / 1e-300 == pytest.approx(1)
    values = 1e9 + np.random.default_rng(0).standard_normal(5000)
    assert chunk_stats(np.array_split(values, 7)).std == pytest.approx(values.std(), rel=1e-6)


def test_a_weight_is_never_held_whole_and_can_be_cancelled(tmp_path):
    values = np.arange(12_000_000, dtype=np.float32)
    weight = stored(values, tmp_path)
    tracemalloc.start()
    stats = weight_stats(weight)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert stats.max == values[-1]
    assert peak < values.nbytes / 3

    progress = Progress(lambda step: progress.cancel())
    with pytest.raises(Cancelled):
        weight_stats(weight, progress)
