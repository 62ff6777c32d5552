"""One small pair of graphs for each pairing rule. Each test fails if its rule is taken out.

The reference's tensors have small letters, and the candidate's have capitals: no name helps.
"""

import re
import zlib

import numpy as np
import pytest
from onnx import numpy_helper

import inspector
from tests.support.building import parse_model


def normal(name, *shape):
    return np.random.default_rng(zlib.crc32(name.encode())).standard_normal(shape, np.float32)


X = normal("x", 8, 8)
GRID = np.arange(64, dtype=np.float32).reshape(8, 8) % 5 + 1.1
IMAGE = normal("image", 1, 4, 5, 6)
WEIGHTS = {
    "w1": normal("w1", 8, 8) / 3,
    "w2": normal("w2", 8, 8) / 3,
    "w1_fivefold": normal("w1", 8, 8) / 0.6,
    "b1_small": normal("b1", 8) / 100,
    "n0": np.float32(0),
    "whole": normal("w1", 8, 8).round(),
    "floor": np.float32(-4),
    "ceiling": np.float32(4),
    "minus1": np.float32(-1),
    "n1": np.float32(1),
    "n2": np.float32(2),
    "near1": np.float32(1.01),
    "near2": np.float32(2.02),
    "near_fifth": np.float32(0.204),
    "step1": np.float32(0.02),
    "zero8": np.uint8(0),
    "mid8": np.uint8(128),
}


def model(body, x):
    proto = parse_model(f"g (float{list(x.shape)} x) => (float[] y) {{ {body} }}")
    used = set(re.findall(r"\w+", body)) & WEIGHTS.keys()
    proto.graph.initializer.extend(numpy_helper.from_array(WEIGHTS[n], n) for n in sorted(used))
    return proto


def compared(reference, candidate, x=X, **options):
    candidate = model(candidate, x) if isinstance(candidate, str) else candidate
    return inspector.compare(model(reference, x), candidate, {"x": x}, **options)


def partners(reference, candidate, x=X, **options):
    """For each tensor of the candidate that has one, its partner and the rule that chose it."""
    pairs = compared(reference, candidate, x, **options).pairs
    return {pair.candidate: (pair.reference, pair.paired_by) for pair in pairs}


# Two graphs: partners that are beyond doubt


def test_an_equal_twin_pairs_by_structure():
    found = partners("a = Tanh(x) y = Neg(a)", "A = Tanh(x) y = Neg(A)")
    assert found["A"] == ("a", "structure")


def test_an_equal_tensor_from_other_operators_pairs_by_value():
    found = partners("a = Add(x, x) y = Tanh(a)", "A = Mul(x, n2) y = Tanh(A)")
    assert found["A"] == ("a", "value")


def test_zeros_do_not_pair_by_value():
    assert "A" not in partners("a = Sub(x, x) y = Add(a, x)", "A = Mul(x, n0) y = Sum(A, x)")


def test_the_users_pair_is_kept_against_the_values():
    body = "a = Tanh(x) b = Erf(a) y = Neg(b)"
    found = partners(body, "A = Tanh(x) B = Erf(A) y = Neg(B)", mapping={"b": "A"})
    assert found["A"] == ("b", "map")


def test_of_equal_tensors_the_one_with_the_name_is_taken():
    body = "a = Tanh(x) b = Tanh(x) y = Add(a, b)"
    assert partners(body, "b = Tanh(x) y = Add(b, b)")["b"][0] == "b"


def test_repeated_nodes_are_one_group_to_those_that_read_them():
    reference = "a = Tanh(x) b = Tanh(x) c = Erf(a) d = Sin(b) y = Add(c, d)"
    found = partners(reference, "A = Tanh(x) C = Erf(A) D = Sin(A) y = Add(C, D)")
    assert (found["C"], found["D"]) == (("c", "structure"), ("d", "structure"))


def test_an_added_cast_goes_back_to_its_partner():
    candidate = "A = Tanh(x) H = Cast<to=10>(A) F = Cast<to=1>(H) y = Neg(F)"
    assert partners("a = Tanh(x) y = Neg(a)", candidate)["F"] == ("a", "structure")


def rounded(source, zero):
    return f"Q = QuantizeLinear({source}, step1, {zero}) D = DequantizeLinear(Q, step1, {zero})"


def test_added_quantisation_goes_back_to_its_partner():
    found = partners("a = Tanh(x) y = Erf(a)", f"A = Tanh(x) {rounded('A', 'mid8')} y = Erf(D)")
    assert found["D"] == ("a", "structure")


def test_a_range_that_starts_at_zero_absorbs_a_relu():
    candidate = f"A = Tanh(x) {rounded('A', 'zero8')} y = Erf(D)"
    assert partners("a = Tanh(x) r = Relu(a) y = Erf(r)", candidate)["D"] == ("r", "structure")


def test_moved_channels_pair_after_a_transpose():
    candidate = "T = Transpose<perm=[0,2,3,1]>(x) A = Tanh(T) B = Transpose<perm=[0,3,1,2]>(A)"
    pairs = compared("a = Tanh(x) y = Neg(a)", f"{candidate} y = Neg(B)", IMAGE).pairs
    assert ("a", "A", (0, 3, 1, 2)) in [(p.reference, p.candidate, p.axes) for p in pairs]


def test_a_transpose_itself_never_passes_for_a_layout():
    body = "{0} = Transpose<perm={1}>(x) {0}2 = Tanh({0}) y = Neg({0}2)"
    cube = normal("cube", 2, 4, 4, 4)
    pairs = compared(body.format("t", [0, 2, 3, 1]), body.format("T", [0, 3, 1, 2]), cube).pairs
    assert [pair.axes for pair in pairs if pair.candidate == "T"] == [None]


def test_a_tower_with_its_siblings_weight_keeps_its_own_partner():
    towers = "{0} = MatMul(x, {2}) {1} = MatMul(x, w2) p = Tanh({0}) q = Erf({1}) y = Sub(p, q)"
    found = partners(towers.format("a", "b", "w1"), towers.format("A", "B", "w2"))
    assert (found["A"][0], found["B"][0]) == ("a", "b")


def test_an_integer_product_waits_for_its_scale():
    """Here the scale is 1, so that the values alone would pair it too early."""
    candidate = """Q = QuantizeLinear(x, n1, mid8) V = QuantizeLinear(whole, n1, mid8)
        I = MatMulInteger(Q, V, mid8, mid8) F = Cast<to=1>(I) A = Mul(F, n1) y = Neg(A)"""
    found = partners("a = MatMul(x, whole) y = Neg(a)", candidate, X.round())
    assert ("F" in found, found["A"][0]) == (False, "a")


def test_integers_that_integer_operators_read_stand_for_floats():
    candidate = """Q = QuantizeLinear(x, step1, mid8) V = QuantizeLinear(w1, step1, mid8)
        A = QLinearMatMul(Q, step1, mid8, V, step1, mid8, step1, mid8)
        B = QLinearMatMul(A, step1, mid8, V, step1, mid8, step1, mid8)
        y = DequantizeLinear(B, step1, mid8)"""
    assert partners("a = MatMul(x, w1) y = MatMul(a, w1)", candidate, X / 2)["A"][0] == "a"


def test_an_integer_twin_absorbs_the_relu_after_it():
    candidate = """Q = QuantizeLinear(x, step1, mid8) V = QuantizeLinear(w1, step1, mid8)
        A = QLinearMatMul(Q, step1, mid8, V, step1, mid8, step1, zero8)
        B = QLinearMatMul(A, step1, zero8, V, step1, mid8, step1, mid8)
        y = DequantizeLinear(B, step1, mid8)"""
    found = partners("a = MatMul(x, w1) r = Relu(a) y = MatMul(r, w1)", candidate, X / 2)
    assert found["A"] == ("r", "structure")


def test_tensors_with_equal_previews_are_told_apart_in_full():
    """The two differ in one element of many."""
    reference = "a = Neg(x) b = Max(a, floor) y = Sub(a, b)"
    x = np.clip(normal("large", 300, 300), -3, 3)
    x[151, 7] = 99
    found = partners(reference, "M = Min(x, ceiling) B = Mul(M, minus1) y = Neg(B)", x)
    assert found["B"][0] == "b"


# Two graphs: partners that the evidence must speak for


def test_a_near_twin_in_lower_precision_pairs_by_structure():
    candidate = f"{rounded('w1', 'mid8')} A = MatMul(x, D) B = Tanh(A) y = Neg(B)"
    assert partners("a = MatMul(x, w1) b = Tanh(a) y = Neg(b)", candidate)["A"] == (
        "a",
        "structure",
    )


def test_a_near_tensor_that_makes_the_next_one_equal_pairs_by_effect():
    """Nothing is gained after it, since Floor hides the error."""
    body = "{0} = Mul(x, {1}) {0}2 = Floor({0}) {0}3 = Neg({0}2) y = {2}({0}3)"
    found = partners(body.format("a", "n2", "Neg"), body.format("A", "near2", "Abs"), GRID)
    assert found["A"] == ("a", "effect")


def test_a_far_tensor_that_mends_what_follows_pairs_by_effect():
    body = "{0} = {1}(x) {0}2 = MatMul({0}, w1) y = {2}({0}2)"
    reference = body.format("a", "Sin", "Neg")
    assert partners(reference, body.format("A", "Cos", "Abs"))["A"] == ("a", "effect")


def test_a_tensor_that_the_same_operators_follow_pairs_by_its_place():
    body = "{0} = {1}(x) {0}2 = Neg({0}) {0}3 = Tanh({0}2) y = Add({0}, {0}3)"
    assert partners(body.format("a", "Neg"), body.format("A", "Identity"))["A"] == (
        "a",
        "structure",
    )


def test_a_node_that_the_reference_lacks_goes_back_to_its_partner():
    reference = "a = Tanh(x) b = MatMul(a, w1) c = Erf(b) y = Neg(c)"
    found = partners(reference, "A = Tanh(x) E = Cos(A) B = MatMul(E, w1) C = Erf(B) y = Neg(C)")
    assert found["E"] == ("a", "effect")


def blind(reference, candidate, x=X):
    """From `a` and `A` on, no tensors are of one shape, so none can show an effect."""
    ending = "S = ReduceSum<keepdims=0>(A) y = Identity(S)"
    return partners(f"{reference} y = ReduceSum(a)", f"{candidate} {ending}", x)


def test_without_an_effect_a_twin_with_the_same_weights_pairs_by_weights():
    assert blind("a = MatMul(x, w1)", "A = MatMul(x, w1_fivefold)")["A"] == ("a", "weights")


def test_without_an_effect_a_near_tensor_pairs_by_value():
    assert blind("a = Identity(x)", "A = Mul(x, near1)")["A"] == ("a", "value")


def test_without_an_effect_an_only_twin_pairs_by_structure():
    assert blind("a = MatMul(x, w1)", "A = MatMul(x, w2)")["A"] == ("a", "structure")


def test_a_product_waits_for_the_bias_that_the_reference_has_inside():
    candidate = f"{rounded('w1', 'mid8')} M = Gemm(x, D) A = Add(M, b1_small) y = Tanh(A)"
    found = partners("a = Gemm(x, w1, b1_small) y = Tanh(a)", candidate)
    assert ("M" in found, found["A"][0]) == (False, "a")


def test_a_halfway_result_is_outdone_by_a_nearer_one():
    found = blind("a = MatMul(x, w1)", "M = MatMul(x, w1_fivefold) A = Mul(M, near_fifth)")
    assert ("M" in found, found["A"][0]) == (False, "a")


def test_a_halfway_result_gives_way_to_one_as_near_that_has_no_other_partner():
    assert "M" not in blind("a = MatMul(x, w1)", "M = MatMul(x, w1_fivefold) A = Mul(M, near1)")


@pytest.mark.parametrize(("steps", "is_paired"), [(12, True), (14, False)])
def test_one_step_does_not_stand_for_too_many(steps, is_paired):
    chain = " ".join(f"t{index + 1} = Neg(t{index})" for index in range(steps))
    reference = f"t0 = Transpose(x) {chain} a = Transpose(t{steps})"
    assert ("A" in blind(reference, "A = Mul(x, near1)", X[:4])) == is_paired


# Saved tensors

CHAIN = "a = Tanh(x) b = MatMul(a, w1) y = Neg(b)"
A = np.tanh(X)
B = A @ WEIGHTS["w1"]


def saved(body=CHAIN, mapping=None, **tensors):
    return partners(body, {"y": -B, **tensors}, mapping=mapping)


def test_a_saved_tensor_pairs_by_its_name_whatever_it_holds():
    assert saved(a=X)["a"] == ("a", "name")


def test_a_name_gives_way_to_exactly_these_values():
    assert saved(a=B)["a"] == ("b", "value")


def test_a_saved_tensor_pairs_by_a_clearly_nearest_value():
    assert saved(near=B * 1.01)["near"] == ("b", "value")


def test_a_saved_tensor_between_two_rivals_has_no_partner():
    body = "a = Tanh(x) c = Mul(a, near1) b = MatMul(c, w1) y = Neg(b)"
    assert "between" not in saved(body, between=A * 1.006)


def test_a_saved_tensor_pairs_as_the_user_says():
    assert saved(mapping={"a": "far"}, far=X)["far"] == ("a", "map")


MODULES = '["/act/Tanh"] a = Tanh(x) ["/dense/MatMul"] b = MatMul(a, w1) y = Neg(b)'


def test_a_modules_equal_result_pairs_by_module():
    body = MODULES.replace("y = Neg(b)", '["/drop/Identity"] c = Identity(b) y = Neg(c)')
    assert saved(body, drop=B)["drop"] == ("c", "module")


def test_beside_modules_an_equal_saved_tensor_still_pairs_by_value():
    assert saved(MODULES, dense=B, other=A)["other"] == ("a", "value")


def test_a_modules_wrong_result_pairs_by_module():
    assert saved(MODULES, dense=X)["dense"] == ("b", "module")


def test_an_output_takes_the_only_tensor_of_its_type():
    assert partners(CHAIN, {"result": X})["result"] == ("y", "type")


def test_a_saved_tensor_pairs_with_its_channels_last():
    tensors = {"y": -np.tanh(IMAGE), "moved": np.tanh(IMAGE).transpose(0, 2, 3, 1)}
    pairs = compared("a = Tanh(x) y = Neg(a)", tensors, IMAGE).pairs
    assert ("a", "moved", (0, 3, 1, 2)) in [(p.reference, p.candidate, p.axes) for p in pairs]


def test_a_wrong_tensor_is_not_taken_by_a_later_one_that_happens_to_be_near():
    text = """g (float[4,6] x) => (float[4,6] y) <float big = {50}, float two = {2}> {
        end = Add(x, big)
        sum = Add(%s)  half = Div(sum, two)  y = Sin(half) }"""
    reference, candidate = (parse_model(text % reads) for reads in ("end, end", "end, x"))
    [culprit] = inspector.compare(reference, candidate).culprits
    assert (culprit.reference, culprit.candidate) == ("sum", "sum")


def test_one_integer_does_not_pair_by_its_value_alone():
    text = "g (int64[1] x) => (int64[1] y) <int64 two = {2}> { %s y = Neg(%s) }"
    reference = parse_model(text % ("sum = Add(x, two)", "sum"))
    candidate = parse_model(text % ("twice = Mul(x, two) square = Mul(twice, twice)", "square"))
    pairs = inspector.compare(reference, candidate, {"x": np.array([2])}).pairs
    assert ("sum", "twice") not in {(pair.reference, pair.candidate) for pair in pairs}
