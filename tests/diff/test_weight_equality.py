"""The quick test for equal weights."""

import numpy as np
import pytest

from inspector.diff.differences.weight_equality import same_bytes
from inspector.diff.differences.weights import Weight
from inspector.graph.tensor import Constant


@pytest.mark.parametrize("shape", [(3, 5), (1, 7), (300, 4001), (2, 3, 4)])
@pytest.mark.parametrize("stored", ["alike", "transposed", "strided"])
def test_equal_weights_are_known_however_they_lie_and_one_element_tells_them_apart(shape, stored):
    values = np.random.default_rng(0).random(shape, np.float32)

    def weight(array):
        if stored == "transposed":
            return Weight(Constant("w", array.swapaxes(-1, -2).copy())).transposed()
        return Weight(Constant("w", np.asfortranarray(array) if stored == "strided" else array))

    reference = Weight(Constant("w", values))
    assert same_bytes(reference, weight(values))
    for place in (0, values.size // 2, -1):
        changed = values.copy()
        changed.flat[place] += 1
        assert not same_bytes(reference, weight(changed))
