"""Outputs that match only because they hold nothing."""

import numpy as np
import pytest

import inspector
from tests.support.building import parse_model

MODEL = parse_model(
    """g (float[4] x) => (float[?] kept, float[4] y) <float limit = {50}>
    { large = Greater(x, limit) kept = Compress(x, large) y = Neg(x) }"""
)


@pytest.mark.parametrize(("peaks", "is_warned"), [([1], True), ([1, 2], True), ([1, 99], False)])
def test_an_output_that_is_empty_in_every_sample_is_warned_of(peaks, is_warned):
    result = inspector.compare(MODEL, MODEL, [{"x": np.float32([0, p, 0, 1])} for p in peaks])
    assert result.match
    starts = [warning.split(",")[0] for warning in result.warnings]
    assert starts == ["kept is empty in every sample"] * is_warned
