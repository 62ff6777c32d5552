"""One change is one fault, and what is said of it is in the files."""

import itertools

import numpy as np
import onnx
import pytest

import inspector
from tests.support.building import parse_model

SQUARE = "g (float[4,4] x) => (float[4,4] y) { %s }"
BRANCHES = """g (float[4,4] x, bool c) => (float[4,4] y) {
    %s <then_branch = a () => (float[4,4] p) { p = %s(x) },
        else_branch = b () => (float[4,4] q) { q = %s(x) }>
}"""
LOOP = """g (float[4,4] x) => (float[4,4] y) {
    other = Sin(x)
    n = Constant<value_int = 3>()
    y = Loop(n, , %s) <body = b (int64 i, bool on, float[4,4] s) => (bool on, float[4,4] t) {
        a = Mul(s, other)
        b = Sub(x, s)
        c = Add(a, b)
        t = Tanh(c)
    }>
}"""


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def model(text, **weights):
    """Each node is named after its result."""
    made = parse_model(text, 17)
    for name, values in weights.items():
        made.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(values), name))
    for node in made.graph.node:
        node.name = f"make_{node.output[0]}"
    return made


def claims(*arguments, **options):
    result = inspector.compare(*arguments, **options)
    return [(c.kind, c.node, c.cause) for c in result.culprits if not c.expected]


def test_a_norm_that_is_folded_and_also_kept_is_one_fault():
    text = """g (float[1,3,6,6] x) => (float[1,4,6,6] y, float[1,4,6,6] z) {
        raw = Conv(x, w) normed = BatchNormalization(raw, g, zero, zero, one)
        positive = Relu(normed) y = Tanh(positive) soft = Softplus(raw) z = Sin(soft)
    }"""
    w, gain = normal(0, 4, 3, 1, 1), np.float32([0.5, 2, 1.5, 3])
    norm = {"g": gain, "zero": np.zeros(4, "f"), "one": np.ones(4, "f") - np.float32(1e-5)}
    folded = model(text, w=w * gain[:, None, None, None], **norm)
    [(kind, node, cause)] = claims(model(text, w=w, **norm), folded)
    assert (kind, node) == ("fault", "make_raw") and cause.startswith("The weight 'w'")


def test_a_change_whose_result_equals_another_tensor_is_found_where_it_is():
    text = SQUARE % "a = Tanh(x) b = %s(a) c = Neg(b) d = Erf(b) y = Sub(c, d)"
    assert claims(model(text % "Neg"), model(text % "Identity")) == [
        ("fault", "make_b", "The candidate lacks the Neg.")
    ]


def test_added_identities_make_no_pair_slip():
    plain = "a = Tanh(x) t = Softmax(a) h = Cast<to=10>(t) f = Cast<to=1>(h) y = Sin(f)"
    padded = plain.replace("t = Softmax(a)", "s = Softmax(a) t = Identity(s)")
    assert claims(model(SQUARE % plain), model(SQUARE % padded)) == []


def test_a_node_that_is_passed_by_is_not_said_to_be_lost():
    text = SQUARE % "a = Tanh(x) b = Sin(a) y = Erf(%s)"
    assert claims(model(text % "b"), model(text % "a")) == [
        ("fault", "make_y", "Erf reads 'a' instead of 'b'.")
    ]


@pytest.mark.parametrize("condition", [True, False])
def test_a_negated_condition_with_swapped_branches_is_the_same_if(condition):
    feeds = {"x": normal(0, 4, 4), "c": np.array(condition)}
    reference = model(BRANCHES % ("y = If(c)", "Relu", "Tanh"))
    result = inspector.compare(
        reference, model(BRANCHES % ("d = Not(c) y = If(d)", "Tanh", "Relu")), feeds
    )
    assert result.match and not result.warnings and not result.culprits
    negated = model(BRANCHES % ("d = Not(c) y = If(d)", "Relu", "Tanh"))
    assert claims(reference, negated, feeds) == [("fault", "make_d", "The candidate adds Not.")]


def test_what_a_loop_starts_from_is_one_fault_of_the_loop():
    assert claims(model(LOOP % "x"), model(LOOP % "other")) == [
        ("fault", "make_y", "Loop reads 'other' instead of 'x'.")
    ]
    start = normal(1, 4, 4)
    pair = model(LOOP % "w", w=start), model(LOOP % "w", w=start * 2)
    assert claims(*pair) == [("fault", "make_y", "The weight 'w' is scaled by 2.")]
    assert inspector.compare(*pair, max_error=10, allow=["make_y"]).match


@pytest.mark.parametrize("zeros", [False, True])
def test_starts_pair_under_other_names_and_in_another_order(zeros):
    def looped(first, second, order, op="Max"):
        starts, states, results, ends = (
            ", ".join(names[::order])
            for names in (
                ("v", "w"),
                (f"float[4,4] {first}", f"float[4,4] {second}"),
                (f"float[4,4] next_{first}", f"float[4,4] next_{second}"),
                ("y", "z"),
            )
        )
        text = f"""g (float[4,4] x) => (float[4,4] y, float[4,4] z) {{
            {ends} = Loop(n, , {starts}) <
                body = b (int64 i, bool on, {states}) => (bool on, {results}) {{
                e_{first} = Exp({first}) [mix] m_{first} = {op}(e_{first}, {second})
                next_{first} = Sub(m_{first}, x) next_{second} = Mul({second}, x) }}>
        }}"""
        v, w = np.zeros((2, 4, 4), "f") if zeros else normal(1, 2, 4, 4)
        return model(text, n=3, v=v, w=w)

    result = inspector.compare(looped("h", "c", 1), looped("p", "q", -1))
    assert result.match and not result.culprits
    [(kind, node, cause)] = claims(looped("h", "c", 1), looped("p", "q", -1, "Min"))
    assert (kind, node) == ("fault", "mix") and cause.startswith("The operator is Min instead")


def test_a_starting_weight_that_the_body_converts_is_a_fault_of_the_loop():
    text = LOOP.replace("a = Mul(s,", "h = Cast<to=10>(s) f = Cast<to=1>(h) a = Mul(f,")
    text, start = text.replace("Sub(x, s)", "Neg(x)") % "w", normal(1, 4, 4)
    result = inspector.compare(model(text, w=start), model(text, w=start * 2))
    assert [culprit.node for culprit in result.culprits] == ["make_y"]
    assert result.reasons[-1].message == "A fault was proved at make_y."


def test_a_starting_weight_is_named_before_what_is_computed_from_it():
    text = LOOP.replace("a = Mul(s, other)", "m = Mul(s, k) d = Abs(m) a = Mul(d, other)")
    text, start = text.replace("Sub(x, s)", "Neg(x)") % "w", normal(1, 4, 4)
    pair = (model(text, w=w, k=np.float32(3)) for w in (start, start * 2))
    assert claims(*pair) == [("fault", "make_y", "The weight 'w' is scaled by 2.")]


def test_a_wrong_wire_is_one_fault_though_the_first_pass_makes_constants_of_it():
    body = "m = Mul(s, k) whole = Cast<to=7>(m) more = Abs(whole) f = Cast<to=1>(more) a = Abs(m)"
    text = LOOP.replace("a = Mul(s, other)", body).replace("Sub(x, s)", "Sub(%s, x)")
    text = text.replace("Add(a, b)", "Sin(b)")
    weights = {"w": abs(normal(1, 4, 4)) + 1, "k": np.float32(3)}
    pair = (model(text % ("w", read), **weights) for read in ("f", "m"))
    assert [(kind, cause) for kind, _, cause in claims(*pair)] == [
        ("fault", "Sub reads 'm' instead of 'f'.")
    ]


def test_an_if_that_asks_the_condition_of_another_is_said_to():
    branches = """<then_branch = a () => (float[4,4] p) { p = Sin(x) },
        else_branch = b () => (float[4,4] q) { q = Cos(x) }>"""
    text = f"""g (float[4,4] x) => (float[4,4] y, float[4,4] z) {{
        s = ReduceSum<keepdims=0>(x) c = Greater(s, low) y = If(c) {branches}
        t = ReduceMax<keepdims=0>(x) d = Greater(t, high) z = If(%s) {branches}
    }}"""
    pair = (model(text % asked, low=np.float32(-99), high=np.float32(99)) for asked in "dc")
    assert claims(*pair) == [("fault", "make_z", "If reads 'c' instead of 'd'.")]


def test_a_rewired_conversion_is_named_and_not_one_before_it():
    text = SQUARE % "h = Cast<to=10>(x) f = Cast<to=1>(h) a = Sin(f) b = Identity(%s) y = Add(a, b)"
    assert [node for _, node, _ in claims(model(text % "f"), model(text % "a"))] == ["make_b"]


def test_a_node_that_only_repeats_its_input_keeps_its_namesake():
    nodes = "t = Transpose(x) a = Min(%s, x) b = Relu(a) c = Max(b, x) d = Min(c, c) y = Sub(d, a)"
    text = SQUARE % nodes
    feeds = {"x": abs(normal(0, 4, 4))}
    assert claims(model(text % "t"), model(text % "x"), feeds) == [
        ("fault", "make_a", "Min reads 'x' instead of 't'.")
    ]


@pytest.mark.parametrize("reader", ["Erf(c)", "Mul(c, x)"])
def test_a_result_that_is_cut_off_from_the_inputs_is_one_culprit_for_all_outputs(reader):
    text = """g (float[4,4] x) => (float[4,4] y, float[4,4] z) {
        a = Sin(w) b = Sub(a, x) c = Tanh(%s) y = Cos(c) z = %s
    }"""
    assert len(claims(*(model(text % (read, reader), w=normal(1, 4, 4)) for read in "ba"))) == 1


def test_another_operator_between_constants_is_named_and_not_its_reader():
    text, w = SQUARE % "a = Tanh(w) b = %s(a, w) y = Mul(b, x)", normal(1, 4, 4)
    assert claims(model(text % "Min", w=w), model(text % "Sub", w=w)) == [
        ("fault", "make_b", "The operator is Sub instead of Min.")
    ]


@pytest.mark.parametrize(
    ("apart", "merged"),
    [
        ("a = Slice(x, one, four, zero) b = Slice(a, one, four, one)", "b = Slice(x, p, q, r)"),
        ("a = Pad(x, pads) b = Slice(a, p, q, r)", "b = Slice(x, p, q, r)"),
    ],
)
def test_nodes_that_are_merged_wrongly_are_a_fault(apart, merged):
    text = "g (float[4,4] x) => (float[n,m] y) { %s y = Tanh(b) }"
    numbers = {"zero": [0], "one": [1], "four": [4], "pads": [1, 0, 0, 0]}
    numbers |= {"p": [0, 1], "q": [3, 4], "r": [0, 1]}
    [(kind, node, _)] = claims(model(text % apart, **numbers), model(text % merged, **numbers))
    assert (kind, node) == ("fault", "make_a")


def test_a_result_in_another_order_is_said_to_be_one():
    text = "g (float[1,2,4,4] x) => (float[1,8,2,2] y) { %s }"
    unshuffled = "a = Reshape(x, cut) b = Transpose<perm=[0,1,3,5,2,4]>(a) y = Reshape(b, joined)"
    reference = model(text % unshuffled, cut=[1, 2, 2, 2, 2, 2], joined=[1, 8, 2, 2])
    [(kind, _, cause)] = claims(reference, model(text % "y = SpaceToDepth<blocksize=2>(x)"))
    assert kind == "fault" and "in another order along axis 1" in cause


def test_channels_that_are_equalised_by_large_factors_keep_their_partners():
    text = "g (float[1,3,6,6] x) => (float[1,4,6,6] y) { a=Conv(x,v) b=Relu(a) y=Conv(b,w) }"
    v, w, factors = normal(0, 4, 3, 1, 1), normal(1, 4, 4, 1, 1), np.float32([20, 30, 40, 50])
    equalised = model(text, v=v * factors[:, None, None, None], w=w / factors[:, None, None])
    result = inspector.compare(model(text, v=v, w=w), equalised)
    assert result.match and not result.culprits
    assert [pair.reference for pair in result.pairs] == ["a", "b", "y"]


def test_names_that_have_moved_to_another_layer_mislead_nothing():
    def chain(names):
        nodes = (f"{made} = Sin({read})" for read, made in itertools.pairwise(f"x{names}y"))
        return model(SQUARE % " ".join(nodes))

    assert claims(chain("abcdefghij"), chain("cbadefghij")) == []


def test_a_loop_that_ends_early_is_told_by_its_own_count():
    [(_, node, cause)] = claims(*(model(LOOP.replace("3>", f"{n}>") % "x") for n in (5, 4)))
    assert (node, cause) == ("make_y", "The loop's number of passes is 4 instead of 5.")


def test_two_numbers_have_digits_enough_to_differ():
    text = "g (double[4] x) => (double[4] y) { y = Mul(x, k) }"
    [(*_, cause)] = claims(model(text, k=1.0), model(text, k=1 + 1e-7))
    assert "is 1.0000001 instead of 1." in cause
