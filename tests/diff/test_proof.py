"""A cause is what a trial has shown, and so is rounding. Each fault here is planted."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnxruntime import quantization

import inspector
from tests.support.building import parse_model, saved

MICROSOFT = '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>'


def normal(seed, *shape, scale=1.0):
    return (np.random.default_rng(seed).standard_normal(shape) * scale).astype(np.float32)


def model(text, **weights):
    proto = parse_model(text)
    arrays = map(np.asarray, weights.values())
    proto.graph.initializer.extend(map(numpy_helper.from_array, arrays, weights))
    for node in proto.graph.node:
        node.name = f"make {node.output[0]}"
    return proto


def faults(result):
    return [culprit for culprit in result.culprits if not culprit.expected]


def relative(expected, got):
    return np.linalg.norm(got - expected) / np.linalg.norm(expected)


def test_of_two_differences_only_the_harmful_one_is_named():
    text = "g (float[1,2,7,7] x) => (float[1,3,7,7] y) { y = Conv<%s>(x, w) }"
    w = normal(0, 3, 2, 3, 3)
    candidate = model(text % 'auto_pad="SAME_LOWER"', w=w * 0.5)
    [culprit] = inspector.compare(model(text % "pads=[1,1,1,1]", w=w), candidate).culprits
    assert culprit.cause == "The weight 'w' is scaled by 0.5."
    assert culprit.created == pytest.approx(0.5) and culprit.proof.created < 1e-6


def test_two_differences_that_only_pass_together_are_one_cause():
    text = "g (float[5,4] x) => (float[5,4] y) { y = Gemm<alpha=%s>(x, w) }"
    w = normal(0, 4, 4)
    [culprit] = inspector.compare(model(text % 1.0, w=w), model(text % 3.0, w=w.T)).culprits
    assert "alpha is 3 instead of 1" in culprit.cause and "transposed" in culprit.cause


def test_an_operand_goes_by_its_name():
    text = "g (float[4,4] x) => (float[4] y) { y = ReduceSum<keepdims=0>(x, a) }"
    [culprit] = inspector.compare(model(text, a=[0]), model(text, a=[1])).culprits
    assert "ReduceSum's input axes ('a') is 1 instead of 0" in culprit.cause


def test_a_setting_that_became_an_input_is_still_compared():
    start = '<ir_version: 8, opset_import: ["": %d]> g (float[4,4] x) => (float[4] y) '
    old = model(start % 11 + "{ y = ReduceSum<keepdims=0, axes=[0]>(x) }")
    new = start % 13 + "{ y = ReduceSum<keepdims=0>(x, a) }"
    assert not inspector.compare(old, model(new, a=[0])).culprits
    assert (
        "axes is [1] instead of [0]" in inspector.compare(old, model(new, a=[1])).culprits[0].cause
    )


def test_what_no_trial_bears_out_is_untested():
    chain = " ".join(f"t{k + 1} = Sin(t{k})" for k in range(14))
    reference = model(f"g (float[9] t0) => (float[9] y) {{ {chain} y = Neg(t14) }}")
    candidate = model("g (float[9] t0) => (float[9] y) { y = Exp(t0) }")
    [culprit] = inspector.compare(reference, candidate).culprits
    assert culprit.cause.startswith("No cause was found") and culprit.proof is None
    assert "Exp in place of 15 nodes" in culprit.untested[0]


def test_a_node_that_only_the_candidate_has_heads_its_region():
    text = "g (float[5,4] x) => (float[5,4] y) { p = MatMul(x, w) %s }"
    w = normal(0, 4, 4)
    candidate = model(text % "r = Relu(p) y = Tanh(r)", w=w)
    result = inspector.compare(model(text % "y = Tanh(p)", w=w), candidate)
    assert (result.culprits[0].node, result.culprits[0].in_candidate) == ("make r", True)
    assert "Relu    make r" in str(result)


def test_a_tower_with_the_other_towers_weight():
    text = """g (float[5,4] x) => (float[5,4] y) {
        a = MatMul(x, A)  b = MatMul(x, B)  c = Sin(a)  d = Sin(b)  y = Sub(c, d) }"""
    a, b = normal(0, 4, 4), normal(1, 4, 4)
    for node, weight in (("make a", b), ("make b", a)):
        result = inspector.compare(model(text, A=a, B=b), model(text, A=weight, B=weight))
        assert [(c.node, c.proof.kinds) for c in result.culprits] == [(node, ("weight",))]


@pytest.mark.parametrize(("slot", "kind"), [(0, "scale"), (1, "zero point")])
def test_a_tensor_that_is_read_otherwise_than_it_was_written(slot, kind):
    text = """g (float[9,8] x) => (float[9,8] y) {
        t = Tanh(x)  q = QuantizeLinear(t, s, z)  y = DequantizeLinear(q, s2, z2) }"""
    read = [np.float32(0.008), np.int8(0)]
    read[slot] = [np.float32(0.009), np.int8(20)][slot]
    candidate = model(text, s=np.float32(0.008), z=np.int8(0), s2=read[0], z2=read[1])
    reference = model("g (float[9,8] x) => (float[9,8] y) { y = Tanh(x) }")
    [culprit] = faults(inspector.compare(reference, candidate))
    assert (culprit.proof.kinds, culprit.node) == ((kind,), "make y")


W = normal(0, 64, 32, scale=0.1) * np.exp(normal(1, 32, scale=0.5))
PRODUCT = "g (float[20,64] x) => (float[20,32] y) { p = %s  y = Neg(p) }"


def four_bits(spoil=lambda numbers, scales: (numbers, scales), level=0):
    """The model, and the matrix that it multiplies by if nothing is spoilt."""
    blocks = W.T.reshape(32, 4, 16)
    scales = np.abs(blocks).max(-1) / 7
    numbers = np.rint(blocks / scales[..., None])
    matrix = (numbers * scales[..., None]).reshape(32, 64).T
    numbers, scales = spoil((numbers + 8).astype(np.uint8), scales)
    sizes = f"K=64, N=32, bits=4, block_size=16, accuracy_level={level}"
    text = MICROSOFT + PRODUCT % f"com.microsoft.MatMulNBits<{sizes}>(x, w, s)"
    return model(text, w=numbers[..., ::2] | numbers[..., 1::2] << 4, s=scales.ravel()), matrix


def test_four_bit_rounding_is_rounding():
    x, (candidate, matrix) = normal(2, 20, 64), four_bits()
    [culprit] = inspector.compare(
        model(PRODUCT % "MatMul(x, w)", w=W), candidate, {"x": x}
    ).culprits
    assert culprit.expected and culprit.cause == "Rounding of the weights to 16 levels."
    assert culprit.created == pytest.approx(relative(x @ W, x @ matrix), rel=1e-3)


@pytest.mark.parametrize(
    ("spoil", "kind"),
    [
        (lambda numbers, scales: (numbers, scales.T), "scale"),
        (
            lambda numbers, scales: (numbers.reshape(-1, 2)[:, ::-1].reshape(32, 4, 16), scales),
            "packing",
        ),
        (lambda numbers, scales: (numbers ^ 8, scales), "packing"),
        (lambda numbers, scales: (numbers - 1, scales), "zero point"),
    ],
)
def test_a_corrupt_four_bit_weight_is_no_rounding(spoil, kind):
    result = inspector.compare(model(PRODUCT % "MatMul(x, w)", w=W), four_bits(spoil)[0])
    [culprit] = faults(result)
    assert culprit.proof.kinds == ("weight", kind) and culprit.proof.created < 0.15


def test_a_weight_that_was_fitted_to_the_data_is_no_fault():
    """As GPTQ does: single weights move by whole steps, and the result moves less."""
    mix = normal(3, 8, 64)
    x = normal(4, 20, 8) @ mix
    unseen = np.eye(64) - np.linalg.pinv(mix) @ mix
    step = np.float32(np.abs(W).max() / 100)
    moved = np.rint((W + unseen @ normal(5, 64, 32, scale=4 * step)) / step).astype(np.int8)
    assert np.abs(moved * step - W).max() > 5 * step
    candidate = model(
        PRODUCT.replace("p =", "v = DequantizeLinear(w, s) p =") % "MatMul(x, v)", w=moved, s=step
    )
    result = inspector.compare(model(PRODUCT % "MatMul(x, w)", w=W), candidate, {"x": x})
    assert result.culprits and not faults(result)


def test_accuracy_level_counts_in_a_single_node():
    result = inspector.compare(four_bits(level=1)[0], four_bits(level=4)[0])
    assert result.culprits[0].created == pytest.approx(result.outputs[0].error, rel=0.01)
    assert "accuracy_level is 4 instead of 1" in result.culprits[0].cause


def statically_quantised(reference, samples, folder, **options):
    class Reader(quantization.CalibrationDataReader):
        def get_next(self, rows=iter(samples)):  # noqa: B008
            return next(rows, None)

    options = {"activation_type": quantization.QuantType.QUInt8, "reduce_range": True, **options}
    source = saved(reference, folder / "float.onnx")
    quantization.quantize_static(source, folder / "int8.onnx", Reader(), **options)
    return onnx.load(folder / "int8.onnx")


@pytest.fixture(scope="module")
def integer_stretch(tmp_path_factory):
    layers = " ".join(
        f"c{k} = Conv<pads=[1,1,1,1], strides=[{1 + (k == 1)},1]>(r{k}, w{k}, b{k}) r{k + 1} = "
        f"Relu(c{k})"
        for k in range(6)
    )
    weights = {f"w{k}": normal(k, 6, 6, 3, 3, scale=0.2) for k in range(6)}
    weights |= {f"b{k}": normal(k + 9, 6, scale=0.2) for k in range(6)}
    reference = model(f"g (float[1,6,12,12] r0) => (float[1,6,6,12] r6) {{ {layers} }}", **weights)
    feeds = {"r0": normal(20, 1, 6, 12, 12)}
    form = {"quant_format": quantization.QuantFormat.QOperator}
    folder = tmp_path_factory.mktemp("stretch")
    return reference, statically_quantised(reference, [feeds], folder, **form), feeds


def test_integer_operators_pair_layer_by_layer(integer_stretch):
    result = inspector.compare(*integer_stretch, blame=True)
    assert [pair.reference for pair in result.pairs] == [f"r{k}" for k in range(7)]
    assert not faults(result) and not result.warnings
    assert all(c.created < 0.05 and c.recovered is not None for c in result.culprits)
    expected, got = result._investigation.arrays(result.pairs[3])
    assert relative(expected, got) == pytest.approx(result.pairs[3].error, rel=1e-4)


@pytest.mark.parametrize(
    ("slot", "change", "words"),
    [
        (3, lambda w: w[::-1].copy(), "'w3' holds the same values in another order"),
        (4, lambda scale: scale * np.float32(0.5), "'w3' is scaled by 0.5"),
        (8, lambda bias: -4 * bias, "'b3'"),
    ],
)
def test_a_fault_among_integer_operators(integer_stretch, slot, change, words):
    reference, sound, feeds = integer_stretch
    candidate = onnx.ModelProto.FromString(sound.SerializeToString())
    name = next(n for n in candidate.graph.node if n.name == "make c3_quant").input[slot]
    stored = next(tensor for tensor in candidate.graph.initializer if tensor.name == name)
    stored.CopyFrom(
        numpy_helper.from_array(np.asarray(change(numpy_helper.to_array(stored))), name)
    )
    [culprit] = faults(inspector.compare(reference, candidate, feeds, blame=True))
    assert culprit.node == "make c3" and words in culprit.cause and culprit.recovered > 0.7


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
@pytest.mark.parametrize("is_shared", [True, False])
def test_a_range_that_flattens_small_channels(form, is_shared, tmp_path):
    text = """g (float[1,4,50] x) => (float[1,8,50] y) {
        small = Sigmoid(x)  large = Mul(small, k)  y = Concat<axis=1>(large, small) }"""
    reference, feeds = (
        model(text, k=np.float32(900 if is_shared else 3)),
        {"x": normal(0, 1, 4, 50)},
    )
    candidate = statically_quantised(
        reference, [feeds], tmp_path, quant_format=quantization.QuantFormat[form]
    )
    result = inspector.compare(reference, candidate, feeds, max_error=0.1)
    assert result.outputs[0].match and result.match is not is_shared
    assert ["flattens channels 4–7" in fault.cause for fault in faults(result)] == [
        True
    ] * is_shared
    assert result.culprits[0].expected != is_shared


@pytest.mark.parametrize("spread", [0.03, 1.0])
@pytest.mark.parametrize("is_scaled_back", [True, False])
def test_channels_that_are_scaled(spread, is_scaled_back):
    layers = " ".join(f"p{k} = MatMul(r{k}, w{k}) r{k + 1} = Relu(p{k})" for k in range(4))
    text = f"g (float[30,8] r0) => (float[30,8] r4) {{ {layers} }}"
    weights = {f"w{k}": normal(k, 8, 8, scale=0.5) for k in range(4)}
    factors = [
        np.ones(8, "f"),
        *(np.exp(normal(k + 5, 8, scale=spread)) for k in range(3)),
        np.ones(8, "f"),
    ]
    scaled = {
        n: w * factors[k + 1] / factors[k][:, None] for k, (n, w) in enumerate(weights.items())
    }
    if not is_scaled_back:
        scaled = weights | {"w1": weights["w1"] * factors[2]}
    result = inspector.compare(model(text, **weights), model(text, **scaled))
    assert result.match == is_scaled_back and not result.warnings
    assert [culprit.node for culprit in result.culprits] == ["make p1"] * (not is_scaled_back)


def test_the_bar_follows_the_type_and_the_tolerance():
    def culprits(dtype, change, **options):
        text = f"g ({dtype}[9] x) => ({dtype}[9] y) {{ m = Mul(x, k) y = Sin(m) }}"
        numpy_type = {"float": np.float32, "double": np.float64}[dtype]
        pair = (model(text, k=numpy_type(k)) for k in (1, 1 + change))
        return [culprit.node for culprit in inspector.compare(*pair, **options).culprits]

    assert culprits("float", 4e-6) == []
    assert culprits("float", 4e-6, max_error=1e-6) == ["make m"]
    assert culprits("double", 1e-9) == ["make m"]


def test_a_fault_in_one_of_several_weights_that_were_joined():
    a, b = normal(0, 8, 8), normal(1, 8, 8)
    start = "g (float[5,8] x) => (float[5,8] y) "
    reference = model(start + "{ p = MatMul(x, a) q = MatMul(x, b) y = Mul(p, q) }", a=a, b=b)
    text = """<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        g (float[5,8] x) => (float[5,8] y) {
        j = MatMul(x, w)  r = Reshape(j, shape)  y = ReduceProd<keepdims=0>(r, axes) }"""
    candidate = model(text, w=np.hstack([a, b.T]), shape=[5, 2, 8], axes=[1])
    [culprit] = inspector.compare(reference, candidate).culprits
    assert "joins 'a', 'b' differs in columns 8–15" in culprit.cause and culprit.node == "make q"


def test_a_constant_that_became_an_attribute():
    start = MICROSOFT + "g (float[4,4] x) => (float[4,4] y) "
    reference = model(start + "{ p = MatMul(x, x) y = Div(p, k) }", k=np.float32(4))
    candidate = model(start + "{ y = com.microsoft.FusedMatMul<alpha=0.0625>(x, x) }")
    [culprit] = inspector.compare(reference, candidate).culprits
    assert "alpha is 0.0625, where the reference's Div needs 0.25" in culprit.cause
