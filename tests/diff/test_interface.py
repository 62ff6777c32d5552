"""Two models' inputs and outputs are matched across names, order, types and layouts."""

import ast

import numpy as np
import pytest

import inspector
from inspector.base.errors import InputError
from tests.support.building import parse_model

PAIRS = {
    "order": (
        "g (float[2] a, float[2] b) => (float[2] s, float[2] d) { s = Add(a, b) d = Sub(a, b) }",
        "g (float[2] b, float[2] a) => (float[2] d, float[2] s) { s = Add(a, b) d = Sub(a, b) }",
    ),
    "decorated names": (
        "g (float[2] a, float[2] b) => (float[2] y) { n = Neg(a) m = Neg(b) y = Sub(n, m) }",
        'g (float[2] "serving_default_B:0", float[2] "A:0") => (float[2] out) '
        '{ n = Neg("A:0") m = Neg("serving_default_B:0") out = Sub(n, m) }',
    ),
    "other names": (
        "g (float[2] a, float[2] b) => (float[2] s, float[2] d) { s = Sin(a) d = Sub(a, b) }",
        "g (float[2] p, float[2] q) => (float[2] u, float[2] v) { u = Sin(p) v = Sub(p, q) }",
    ),
    "symbols numbered otherwise": (
        "g (float[s1, s2, s3] x) => (float[s1, s2, s3] y) { y = Softmax(x) }",
        "g (float[s1, s3, s2] x) => (float[s1, s3, s2] y) { y = Softmax(x) }",
    ),
    "a classifier with its channels last": (
        "g (float[1, 3, 4, 4] x) => (float[1, 48] y) { y = Flatten(x) }",
        "g (float[1, 4, 4, 3] x) => (float[1, 48] y) "
        "{ t = Transpose<perm=[0,3,1,2]>(x) y = Flatten(t) }",
    ),
    "types": (
        "g (float[4] x, int64[3] i) => (float[3] y) { y = Gather(x, i) }",
        "g (int32[3] j, double[4] z) => (double[3] o) { o = Gather(z, j) }",
    ),
    "layout": (
        "g (float[n, 3, h, w] x) => (float[n, 3, h, w] y) { y = Softmax<axis=1>(x) }",
        "g (float[n, h, w, 3] x) => (float[n, h, w, 3] y) { y = Softmax<axis=3>(x) }",
    ),
    "layout of a cube": (
        "g (float[1, 4, 4, 4] x) => (float[1, 4, 4, 4] y) { y = Softmax<axis=1>(x) }",
        "g (float[1, 4, 4, 4] x) => (float[1, 4, 4, 4] y) { t = Transpose<perm=[0,3,1,2]>(x) "
        "s = Softmax<axis=1>(t) y = Transpose<perm=[0,2,3,1]>(s) }",
    ),
    "a fixed batch": (
        "g (float[n, 3] x) => (float[n, 3] y) { y = Sin(x) }",
        "g (float[1, 3] x) => (float[1, 3] y) { y = Sin(x) }",
    ),
}
TWINS = "g (float[2] {}, float[2] {}) => (float[2] y) {{ n = Neg({}) m = Neg({}) y = Sub(n, m) }}"


def compared(first, second, **options):
    return inspector.compare(parse_model(first), parse_model(second), **options)


@pytest.mark.parametrize("kind", PAIRS)
def test_the_same_function_matches(kind):
    result = compared(*PAIRS[kind])
    assert result.match and not result.warnings


DOUBTFUL = {
    "inputs": (
        "g (float[2] a, float[2] b) => (float[2] y) { y = Sub(a, b) }",
        "g (float[2] p, float[2] q) => (float[2] y) { y = Sub(q, p) }",
        "do not say so: a → q",
    ),
    "outputs": (
        "g (float[2] x) => (float[2] s, float[2] c) { s = Sin(x) c = Cos(x) }",
        "g (float[2] x) => (float[2] u, float[2] v) { u = Cos(x) v = Sin(x) }",
        "do not say so: s → v",
    ),
    "a first Transpose": (
        "g (float[1, 4, 4, 4] x) => (float[1, 64] y) { y = Flatten(x) }",
        "g (float[1, 4, 4, 4] x) => (float[1, 64] y) "
        "{ t = Transpose<perm=[0,3,1,2]>(x) y = Flatten(t) }",
        "channels of x were moved",
    ),
    "a last Transpose": (
        "g (float[1, 3, 5] x) => (float[1, 3, 5] y) { y = Sin(x) }",
        "g (float[1, 3, 5] x) => (float[1, 5, 3] y) { s = Sin(x) y = Transpose<perm=[0,2,1]>(s) }",
        "channels of y were moved",
    ),
}


@pytest.mark.parametrize("kind", DOUBTFUL)
def test_a_match_that_rests_on_a_rearrangement_is_not_shown(kind):
    *texts, words = DOUBTFUL[kind]
    result = compared(*texts)
    assert result.match is None and words in result.reasons[0].message
    # What the reason advises settles it.
    mapping = ast.literal_eval(result.reasons[0].message.partition("mapping=")[2].rstrip("."))
    assert compared(*texts, mapping=mapping).match


def test_positions_may_be_an_input_of_one_model_and_counted_by_the_other():
    text = """g (int64[1, 3] ids{}) => (float[1, 3] y) <float[4] table = {{1, 2, 4, 8}}{}> {{
        word = Gather(table, ids)  place = Gather(table, position_ids)  y = Sub(word, place) }}"""
    told = text.format(", int64[1, 3] position_ids", "")
    counting = text.format("", ", int64[1, 3] position_ids = {0, 1, 2}")
    for result in (compared(told, counting), compared(counting, told)):
        assert result.match and not result.warnings


def test_a_value_for_a_default_reaches_both_models():
    text = "g (float[2] x{}) => (float[2] y) <float gain = {{{}}}> {{ y = Mul(x, gain) }}"
    two, three = (text.format(", float gain", gain) for gain in (2, 3))
    given = {"x": np.ones(2), "gain": 5}
    assert not compared(two, three).match
    result = compared(two, three, inputs=given)
    assert result.match and not result.culprits and not result.warnings
    with pytest.raises(InputError, match="has no input 'gain'"):
        compared(two, text.format("", 2), inputs=given)
    required = "g (float[2] x, float gain) => (float[2] y) { y = Mul(x, gain) }"
    result = compared(two, required, inputs=given)
    assert result.match and not result.culprits and not result.warnings
    with pytest.raises(InputError, match="has no default for 'gain'"):
        compared(two, required)


def test_conversions_are_stated():
    assert any("i → j (by type, int64 as int32)" in n for n in compared(*PAIRS["types"]).notes)
    assert any("channels moved" in note for note in compared(*PAIRS["layout"]).notes)


def test_a_guess_by_order_warns_and_map_settles_it():
    models = TWINS.format(*"abab"), TWINS.format(*"qppq")
    guessed = compared(*models)
    assert not guessed.match and "mapping=" in guessed.warnings[0]
    assert compared(*models, mapping={"a": "p"}).match
    with pytest.raises(InputError, match="no such input"):
        compared(*models, mapping={"a": "n"})


def test_a_stray_last_transpose_is_a_fault_and_not_a_layout():
    text = "g (float[1, 4, 4, 4] x) => (float[1, 4, 4, 4] y) {{ {} }}"
    stray = "s = Sin(x) y = Transpose<perm=[0,2,3,1]>(s)"
    assert not compared(text.format("y = Sin(x)"), text.format(stray)).match


def test_a_missing_output_is_no_match():
    result = compared(
        PAIRS["order"][0], "g (float[2] a, float[2] b) => (float[2] s) { s = Add(a, b) }"
    )
    assert result.match is False and "no output for d" in result.reasons[0].message


def test_an_input_that_nothing_feeds_is_refused():
    with pytest.raises(InputError, match=r"mapping={'REFERENCE': 'b'}"):
        compared("g (float[2] a) => (float[2] y) { y = Neg(a) }", TWINS.format(*"abab"))
