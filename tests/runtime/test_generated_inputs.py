"""Generated inputs suit the graph. onnxruntime is the judge of whether a model survives them."""

import numpy as np
import onnxruntime
import pytest
from onnx import helper

from inspector.base.errors import InputError
from inspector.graph.loader import load
from inspector.runtime.inputs import InputOptions, absurd_values_warning, prepare_inputs
from inspector.runtime.inputs.formulas import evaluate, symbols_in
from tests.support import models
from tests.support.building import make_model, parse_model
from tests.support.small_decoders import MERGED_DECODER, fused_decoder

node = helper.make_node


def generated(model, **options):
    model = parse_model(model) if isinstance(model, str) else model
    return prepare_inputs(load(model), InputOptions(**options)).samples[0]


def survives(model, feeds):
    source = model.SerializeToString() if hasattr(model, "graph") else str(model)
    return onnxruntime.InferenceSession(source).run(None, feeds)


def ones(*shape):
    return np.ones(shape, np.float32)


def with_inputs(inputs):
    return make_model([node("Identity", [next(iter(inputs))], ["y"])], inputs, {"y": None})


@pytest.mark.parametrize("path", [models.minilm, models.minilm_int8])
def test_minilm_gets_varied_tokens_and_a_mask_with_padding(path):
    inputs = prepare_inputs(load(path()), InputOptions())
    feeds = inputs.samples[0]
    batch, length = feeds["input_ids"].shape
    assert 1 < batch != length > 1
    assert 15_000 < feeds["input_ids"].max() < 30_522
    assert set(feeds["token_type_ids"].flat) == {0, 1}
    mask = feeds["attention_mask"]
    assert mask[0].all() and mask[:, 0].all() and not mask[-1, -1]
    assert "indices below 30522" in inputs.notes[0] and "mask" in inputs.notes[0]


def test_speech_models_get_sane_settings():
    kokoro = generated(models.kokoro())
    assert 0.5 < kokoro["speed"][0] < 1.5 and kokoro["style"].std() < 0.2
    assert kokoro["input_ids"].max() < 178
    piper = generated(models.piper())
    assert piper["input_lengths"][0] == piper["input"].shape[1] > piper["input_lengths"][1] > 0
    assert (piper["scales"] > 0.5).all() and piper["input"].max() < 256


def test_a_seed_decides_the_values():
    model = with_inputs({"x": [4]})
    first, again, other = (generated(model, seed=seed)["x"] for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_free_dimensions_are_distinct_and_above_one():
    feeds = generated(with_inputs({"a": ["m", "k"], "b": ["k", "n"], "c": [None, None, None]}))
    assert feeds["a"].shape[1] == feeds["b"].shape[0]
    assert len({*feeds["a"].shape, *feeds["b"].shape}) == len(set(feeds["c"].shape)) == 3
    assert min(min(value.shape) for value in feeds.values()) > 1


@pytest.mark.parametrize(
    "names", [[None] * 4, ["s7", "s53", "s4", "s9"], [f"unk__{n}" for n in "1234"]]
)
def test_made_up_symbols_agree_across_inputs(names):
    feeds = generated(with_inputs({"a": names[:2], "b": names[2:]}))
    assert feeds["a"].shape == feeds["b"].shape


def test_indices_stay_inside_the_smallest_table_behind_plumbing_and_functions():
    model = parse_model("""
        <ir_version: 10, opset_import: ["": 21, "local": 1]>
        g (int32[b, 40] x) => (float[b, 40] y, float[b, 40] z)
        <float[9] big = {1,2,3,4,5,6,7,8,9}> {
            wide = Cast<to=7>(x)
            y = Gather(big, wide)
            z = local.Lookup(wide)
        }
        <domain: "local", opset_import: ["": 21]>
        Lookup (i) => (o) { small = Constant<value = float[4] {1,2,3,4}>() o = Gather(small, i) }
    """)
    assert set(generated(model)["x"].flat) == {0, 1, 2, 3}


def decoder(mask_axis, new="seq"):
    inputs = {
        "input_ids": (np.int64, ["batch", new]),
        "attention_mask": (np.int64, ["batch", mask_axis]),
        "position_ids": (np.int64, ["batch", new]),
        "past.0.key": ["batch", 2, "past", 4],
        "past.1.key": ["batch", 2, "s99", 4],
    }
    gather = node("Gather", ["table", "input_ids"], ["y"])
    return make_model([gather], inputs, {"y": None}, {"table": ones(50, 8)})


@pytest.mark.parametrize("axis", ["past + 1", "past+seq", "total", "s1 + s2", "seq", None])
@pytest.mark.parametrize("dims", [{}, {"past": 9}, {"past": 0, "seq": 4}])
def test_a_mask_covers_the_cache_and_the_new_tokens(axis, dims):
    feeds = generated(decoder(axis), dims=dims)
    past, new = feeds["past.0.key"].shape[2], feeds["input_ids"].shape[1]
    assert past == dims.get("past", past) == feeds["past.1.key"].shape[2]
    assert feeds["attention_mask"].shape[1] == past + new
    assert feeds["attention_mask"].any(axis=1).all()
    assert feeds["position_ids"][0].tolist() == list(range(past, past + new))


def test_a_given_mask_decides_the_size_of_the_cache():
    feeds = generated(decoder("past + 1"), source={"attention_mask": np.ones((3, 9), np.int64)})
    assert feeds["past.0.key"].shape == (3, 2, 8, 4) and feeds["input_ids"].shape == (3, 1)


def test_given_tokens_start_a_prompt_and_nothing_is_made_up():
    source = {"input_ids": np.int64([[4, 5, 6]])}
    inputs = prepare_inputs(load(decoder("total")), InputOptions(source))
    feeds = inputs.samples[0]
    assert feeds["past.0.key"].shape == (1, 2, 0, 4) and inputs.generated == ()
    assert feeds["attention_mask"].tolist() == [[1, 1, 1]]
    assert feeds["position_ids"].tolist() == [[0, 1, 2]]


@pytest.mark.parametrize(
    ("dims", "cache"),
    [({}, (1, 1, 5, 16)), ({"batch": 3}, (3, 1, 0, 16)), ({"batch": 3, "seq": 1}, (3, 1, 5, 16))],
)
def test_group_query_attention_gets_its_head_size_and_a_batch_that_it_takes(dims, cache):
    model = fused_decoder()
    feeds = generated(model, dims=dims)
    assert feeds["past_key"].shape == cache and feeds["attention_mask"].all()
    assert np.isfinite(survives(model, feeds)[0]).all()


def test_a_merged_decoder_takes_the_branch_that_suits_its_cache():
    assert generated(MERGED_DECODER)["use_cache_branch"].all()
    for options in ({"dims": {"past": 0}}, {"source": {"ids": np.int64([[1, 2]])}}):
        assert not generated(MERGED_DECODER, **options)["use_cache_branch"].any()


IMAGE = {"x": ["n", "c", "h", "w"]}
SIZED_BY_THE_GRAPH = {
    "u-net": (
        [
            node("Conv", ["x", "w"], ["a"], strides=[8, 8]),
            node("MaxPool", ["a"], ["b"], kernel_shape=[16, 16], strides=[16, 16]),
            node("Resize", ["b", "", "up"], ["c"]),
            node("Add", ["c", "x"], ["y"]),
        ],
        IMAGE,
        {"w": ones(5, 5, 8, 8), "up": np.float32([1, 1, 128, 128])},
    ),
    "dense head": (
        [
            node("Conv", ["x", "w"], ["a"]),
            node("MaxPool", ["a"], ["b"], kernel_shape=[2, 2], strides=[2, 2]),
            node("Flatten", ["b"], ["c"]),
            node("Gemm", ["c", "fc"], ["y"], transB=1),
        ],
        IMAGE,
        {"w": ones(6, 1, 5, 5), "fc": ones(10, 6 * 12 * 12)},
    ),
    "whisper's positions": (
        [
            node("Conv", ["x", "w"], ["a"], pads=[1, 1], strides=[2]),
            node("Transpose", ["a"], ["b"], perm=[0, 2, 1]),
            node("Add", ["b", "positions"], ["y"]),
        ],
        {"x": ["batch_size", "feature_size", "encoder_sequence_length"]},
        {"w": ones(4, 80, 3), "positions": ones(1500, 4)},
    ),
    "channels last": (
        [node("Transpose", ["x"], ["a"], perm=[0, 3, 1, 2]), node("Conv", ["a", "w"], ["y"])],
        {"x": [None] * 4},
        {"w": ones(2, 7, 31, 31)},
    ),
    "sound": (
        [node("Unsqueeze", ["x", "one"], ["a"]), node("Conv", ["a", "w"], ["y"], strides=[320])],
        {"x": ["batch", "samples"]},
        {"w": ones(2, 1, 400), "one": np.int64([1])},
    ),
    "features": ([node("MatMul", ["x", "w"], ["y"])], {"x": ["b", "t", "f"]}, {"w": ones(37, 2)}),
}


@pytest.mark.parametrize("kind", SIZED_BY_THE_GRAPH)
def test_sizes_survive_the_graph(kind):
    nodes, inputs, weights = SIZED_BY_THE_GRAPH[kind]
    model = make_model(nodes, inputs, {"y": None}, weights)
    assert survives(model, generated(model))[0].size


def test_both_branches_of_an_if_are_taken():
    model = parse_model("""g (bool c, float[2] x) => (float[2] y) { y = If(c)<
        then_branch = t () => (float[2] a) { a = Neg(x) },
        else_branch = e () => (float[2] b) { b = Abs(x) }> }""")
    samples = prepare_inputs(load(model), InputOptions()).samples
    assert [bool(sample["c"]) for sample in samples] == [True, False]


def test_lengths_of_a_recurrent_operator_count_its_first_axis():
    model = make_model(
        [node("RNN", ["x", "w", "r", "", "n"], ["y"], hidden_size=2)],
        {"x": [6, 3, 4], "n": (np.int32, [3])},
        {"y": None},
        {"w": ones(1, 2, 4), "r": ones(1, 2, 2)},
    )
    assert generated(model)["n"].max() == 6


def test_divisors_and_logarithms_get_positive_values():
    model = parse_model("g (float[9] a, float[9] b) => (float[9] y) { l = Log(a) y = Div(l, b) }")
    assert np.isfinite(survives(model, generated(model))[0]).all()


def test_every_kind_of_value_is_generated():
    model = parse_model("""g (string[2] s, seq(float[3]) q, optional(int8[2]) o, float16 h,
        map(int64, float) m) => (string[2] y) { y = Identity(s) }""")
    feeds = generated(model)
    assert isinstance(feeds["s"][0], str) and feeds["q"][1].shape == (3,)
    assert (feeds["o"].dtype, feeds["h"].dtype, feeds["h"].shape) == (np.int8, np.float16, ())
    assert all(isinstance(key, int) for key in feeds["m"])


@pytest.mark.parametrize("shape", [[2**40], [2**62, 2**62], [0, 2**62], ["2000000*n", 9999]])
def test_vast_inputs_are_refused_at_once(shape):
    with pytest.raises(InputError, match=r"limited to 2 GB.*'x'"):
        generated(with_inputs({"x": shape}))


def test_wrong_dims_are_refused():
    model = with_inputs({"x": ["batch", None]})
    assert generated(model, dims={"batch": 1, "x_dim1": 7})["x"].shape == (1, 7)
    with pytest.raises(InputError, match="Did you mean 'batch'"):
        generated(model, dims={"bach": 1})
    with pytest.raises(InputError, match="has 2 there"):
        generated(model, dims={"batch": 3}, source={"x": ones(2, 2)})
    # Rows run one by one at a batch size of 1, whoever has fixed it.
    assert generated(model, dims={"batch": 1}, source={"x": ones(2, 2)})["x"].shape == (1, 2)


def test_formulas_are_arithmetic_and_never_code():
    assert evaluate("floor(h/2) + max(w, 3)*2", {"h": 9, "w": 1}) == 10
    for text in ("__import__('os').getpid()", "9**9**9", "batch size", "(" * 150, "a.b", "x\0"):
        assert symbols_in(text) == (text,)


def test_absurd_outputs_get_a_warning_but_masked_logits_do_not():
    inputs = prepare_inputs(load(with_inputs({"x": [2]})), InputOptions())
    assert "1e+20" in absurd_values_warning(inputs, {"y": np.float32([1, 1e20])})
    assert absurd_values_warning(inputs, {"y": np.float32([3, -1e30, -np.inf])}) is None
