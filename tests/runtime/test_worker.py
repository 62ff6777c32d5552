"""The parts of the child that need no process."""

import tracemalloc

import numpy as np
import pytest

from inspector.runtime.worker.errors import relative_error
from inspector.runtime.worker.store import Store


@pytest.mark.parametrize("size", [5, 100_000])
@pytest.mark.parametrize(
    ("dtype", "scale"),
    [("f2", 100), ("f4", 1), ("f4", 1e30), ("f4", 1e-30), ("f8", 1), ("i8", 1e6), ("u1", 20)],
)
def test_relative_error_is_that_of_numpy_in_float64(dtype, scale, size):
    values = np.abs(np.random.default_rng(0).standard_normal((2, size))) * scale
    expected, got = values.astype(dtype)
    wide = expected.astype(float)
    wanted = np.linalg.norm(got - wide) / np.linalg.norm(wide)
    assert relative_error(expected, got) == pytest.approx(wanted, rel=1e-4)


@pytest.mark.parametrize(
    ("expected", "got", "error"),
    [
        ([1, np.nan, np.inf], [2, np.nan, np.inf], 1),
        ([1, 2], [1, np.nan], np.inf),
        ([1, np.inf], [1, -np.inf], np.inf),
        ([0, 0], [0, 0], 0),
        ([0, 0], [0, 5], 1),
        ([2, -np.inf, -1e4], [3, -3e38, -65504], 0.5),
        # Nothing sets these apart as masks.
        ([-3e4, -4e4], [-6e4, -8e4], 1),
        ([3e4, -4e4], [3e4, -9e4], 1),
    ],
)
def test_special_values(expected, got, error):
    assert relative_error(np.float32(expected), np.float32(got)) == pytest.approx(error)


def test_the_store_keeps_to_its_budget():
    store = Store()
    store.budget = 3_000_000
    tracemalloc.start()
    try:
        for key in range(40):
            store.put(key, np.full(250_000, key, np.float32))
        assert [store.get(key)[-1] for key in range(40)] == list(range(40))
        assert tracemalloc.get_traced_memory()[1] < 1.5 * store.budget
    finally:
        tracemalloc.stop()
        store.close()
