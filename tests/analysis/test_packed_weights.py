"""4-bit weights as the user meets them: counted, shown, saved and compared."""

import numpy as np
import pytest
from onnx.helper import make_node

import inspector
from inspector.analysis.values.tensor import tensor_values
from tests.support.building import make_model, saved
from tests.support.cli import run_cli

RANDOM = np.random.default_rng(0)
# Six rows of two blocks. With no zero point, 8 stands for 0.
NUMBERS = RANDOM.integers(0, 16, (6, 32), np.uint8)
BYTES = NUMBERS[:, ::2] | NUMBERS[:, 1::2] << 4
SCALES = RANDOM.uniform(0.1, 1, (6, 2)).astype(np.float32)
REAL = (NUMBERS - np.float32(8)) * SCALES.repeat(16, 1)
MICROSOFT = {"com.microsoft": 1}


def product(x, y):
    sizes = {"K": 32, "N": 6, "bits": 4, "block_size": 16}
    return make_node("MatMulNBits", [x, "w", "s"], [y], domain="com.microsoft", **sizes)


def four_bit(data=BYTES):
    weights = {"w": data.reshape(6, 2, 8), "s": SCALES}
    return make_model([product("x", "y")], {"x": [1, 32]}, {"y": None}, weights, domains=MICROSOFT)


def test_summary_counts_what_packed_weights_stand_for_once():
    gather = make_node(
        "GatherBlockQuantized", ["table", "i", "t"], ["x"], domain="com.microsoft", block_size=16
    )
    nodes = [gather, product("x", "a"), product("x", "b"), make_node("Sum", "abc", "y")]
    weights = {"table": BYTES, "t": SCALES, "w": BYTES.reshape(6, 2, 8), "s": SCALES}
    weights["c"] = np.ones(6, np.float32)
    model = make_model(nodes, {"i": (np.int64, [1])}, {"y": None}, weights, domains=MICROSOFT)
    summary = inspector.summarize(model)
    assert summary.parameters == 2 * (96 + 12) + 6
    assert (summary.packed_parameters, summary.unpacked_parameters) == (2 * 192, 2 * 192 + 6)


def test_show_unpacks_the_numbers_and_saves_the_bytes(tmp_path):
    path = saved(four_bit(), tmp_path / "m.onnx")
    shown = run_cli("show", path, "w", "--values", "-o", tmp_path / "w.npy").out
    assert "uint4[6,32]  unpacked from uint8[6,2,8]" in shown
    row = next(line.split() for line in shown.splitlines() if line.startswith("0  stored"))
    assert row[2:6] == list(map(str, NUMBERS[0, :4]))
    np.testing.assert_array_equal(np.load(tmp_path / "w.npy"), BYTES.reshape(6, 2, 8))


def test_each_channel_has_its_real_range():
    channels = tensor_values(inspector.load(four_bit()).tensor("w")).overview.channels
    assert channels.low == pytest.approx(REAL.min(1))
    assert channels.high == pytest.approx(REAL.max(1))


def test_a_static_comparison_reads_the_numbers():
    nodes = [make_node("MatMul", ["x", "w"], ["y"])]
    reference = make_model(nodes, {"x": [1, 32]}, {"y": None}, {"w": REAL.T})
    sound, swapped = (
        {c.kind: c.detail for c in inspector.compare(reference, four_bit(b), static=True).changes}
        for b in (BYTES, BYTES >> 4 | BYTES << 4)
    )
    assert sound["storage"] == "uint4 in blocks of 16 instead of float32, within rounding"
    assert "weight" not in sound
    assert "weight" in swapped
