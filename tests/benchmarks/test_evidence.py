from types import SimpleNamespace

import numpy as np
import pytest

from tests.benchmarks.evidence import Evidence
from tests.support.building import saved

_FLOAT = "g (float[16,2] x) => (float[16,2] y) { [square] y = Mul(x, x) }"
_QUANTISED = """g (float[16,2] x) => (float[16,2] y) <float s = {2.5}, uint8 z = {0}> {
    t = Mul(x, x)
    [round] q = QuantizeLinear(t, s, z)
    y = DequantizeLinear(q, s, z)
}"""


def _evidence(folder, peaks):
    pair = saved(_FLOAT, folder / "a.onnx"), saved(_QUANTISED, folder / "b.onnx")
    return Evidence(*pair, {"x": np.linspace([0, 0], peaks, 16, dtype=np.float32)})


def _culprit(kind):
    nodes = {"reference_nodes": ("square",), "candidate_nodes": ("round",)}
    return SimpleNamespace(
        reference="y", candidate="y", proof=SimpleNamespace(kinds=(kind,)), **nodes
    )


@pytest.mark.parametrize(
    ("kind", "peaks", "is_true"),
    [
        ("range", [25, 1], True),
        ("range", [25, 20], False),
        ("range", [25, 0], False),
        ("overflow", [256, 20], True),
        ("overflow", [255, 20], False),
        ("attribute", [256, 1], False),
    ],
)
def test_a_fault_is_confirmed_only_by_its_own_symptom(kind, peaks, is_true, tmp_path):
    assert _evidence(tmp_path, peaks).confirms_fault(_culprit(kind)) is is_true


@pytest.mark.parametrize(
    ("warning", "is_true"),
    [
        ("The range of 'y' flattens a channel.", True),
        ("The range of 'x' flattens a channel.", False),
        ("y passes, yet its best class agrees only 100% of the time.", True),
        ("y passes, yet its best class agrees only 55% of the time.", False),
        ("A branch never ran.", False),
        ("Something about 'y' looks odd.", False),
    ],
)
def test_a_warning_is_false_unless_a_calculation_confirms_it(warning, is_true, tmp_path):
    result = SimpleNamespace(culprits=[_culprit("range")])
    assert _evidence(tmp_path, [25, 1]).confirms_warning(warning, result) is is_true
