"""Pairs that agree on the first generated sample, and differ somewhere else."""

import numpy as np
import onnxruntime
import pytest
from onnx import numpy_helper

import inspector
from inspector.base.progress import Cancelled, Progress
from inspector.runtime.inputs import InputOptions, prepare_inputs
from tests.support.building import parse_model
from tests.support.small_decoders import MERGED_DECODER, fused_decoder

ROWS = "float[batch, length, 4] x"
IMAGE = "float[batch, 2, height, width] x"
TOKENS = "int64[batch, length] x"
TABLE = np.random.default_rng(0).standard_normal((700, 4), np.float32)
NUMBERS = {f"n{n}": np.int64(n) for n in range(4)} | {f"v{n}": np.int64([n]) for n in range(3)}
SIZES = "s = Shape(x) b = Gather(s, n0) l = Gather(s, n1) w = Gather(s, n2) "
POSITIONS = SIZES + "p = Range(n0, l, n1) "
BRANCH = """y = If(c)<then_branch = t () => (float[] a) { a = Sin(x) },
                      else_branch = e () => (float[] d) { d = Cos(x) }>"""


def model(inputs, body, **weights):
    built = parse_model(f"g ({inputs}) => (float[] y) {{ {body} }}")
    arrays = {name: np.asarray(value) for name, value in (NUMBERS | weights).items()}
    built.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in arrays.items())
    return built


def traced(test, inputs=ROWS, **weights):
    """A branch that the first sample takes, and a candidate that has only that one."""
    return model(inputs, f"{SIZES}{test} {BRANCH}", **weights), model(inputs, "y = Sin(x)")


def both(inputs, body, **weights):
    """Each weight is a pair: the reference's and the candidate's."""
    return [model(inputs, body, **{k: v[side] for k, v in weights.items()}) for side in (0, 1)]


def pooled(first, *forms):
    body = "a = MaxPool<{}>(x) p = AveragePool<{}>(a) y = GlobalAveragePool(p)"
    return [model(IMAGE, body.format(first, form)) for form in forms]


def window(stride, more=""):
    return f"kernel_shape = [{stride}, {stride}], strides = [{stride}, {stride}]{more}"


CEIL = ", ceil_mode = 1"
LOOKUP = POSITIONS + "e = Gather(table, p) y = Add(x, e)"
SLICED = "s = Shape<start = 1, end = 2>(x) e = Slice(table, v0, s) y = Add(x, e)"
BAND = (
    POSITIONS
    + """q = Unsqueeze(p, v1) d = Sub(q, p) a = Abs(d) near = Less(a, k)
    m = Cast<to = 1>(near) y = MatMul(m, x)"""
)
FLAGS = "float[3] x, bool first, bool second"
HIDDEN = {
    "ceil_mode": pooled(window(1), window(2, CEIL), window(2)),
    "ceil_mode at stride 3": pooled(window(1), window(3), window(3, CEIL)),
    "ceil_mode behind other strides": pooled(window(5), window(4, CEIL), window(4)),
    "the side that is padded": pooled(
        window(3), window(2, ', auto_pad = "SAME_UPPER"'), window(2, ', auto_pad = "SAME_LOWER"')
    ),
    "long inputs": traced("c = LessOrEqual(l, k)", k=64),
    "very long inputs": traced("c = Less(l, k)", k=5000),
    "short inputs": traced("c = Greater(l, k)", k=4),
    "one length": traced("e = Equal(l, k) c = Not(e)", k=77),
    "even lengths": traced("r = Mod(l, n2) c = Cast<to = 9>(r)"),
    "multiples of eight": traced("r = Mod(l, k) c = Greater(r, n0)", k=8),
    "a large batch": traced("c = Less(b, k)", k=32),
    "a batch of one": traced("c = Greater(b, n1)"),
    "all elements": traced("z = Size(x) c = Less(z, k)", k=10_000),
    "a float threshold": traced("f = Cast<to = 1>(l) c = Less(f, k)", k=np.float32(900.5)),
    "a ratio": traced(
        "f = Cast<to = 1>(l) r = Div(f, k) c = Less(r, one)", k=np.float32(2048), one=np.float32(1)
    ),
    "the shorter side": traced(
        "h = Gather(s, n3) m = Min(w, h) c = Less(m, k)", IMAGE, k=100
    ),
    "a threshold off by one": both(ROWS, f"{SIZES}c = Less(l, k) {BRANCH}", k=(40, 41)),
    "a table that is looked up": both(ROWS, LOOKUP, table=(TABLE[:100], TABLE[:99])),
    "a table along the first axis": both(
        "float[n, 4, 4] x", SIZES + "p = Range(n0, b, n1) e = Gather(table, p) y = Add(x, e)",
        table=(TABLE.reshape(-1, 1, 4), TABLE.reshape(-1, 1, 4)[:30]),
    ),
    "a table of given positions": both(
        f"{ROWS}, int64[batch, length] position_ids",
        "e = Gather(table, position_ids) y = Add(x, e)", table=(TABLE[:90], TABLE[:80]),
    ),
    "a table of counted positions": both(
        TOKENS, "k = Less(x, n3) o = Cast<to = 7>(k) m = Max(o, n1) p = CumSum(m, n1) "
        "y = Gather(table, p)", table=(TABLE[:300], TABLE[:200]),
    ),
    "a table that is sliced": both(ROWS, SLICED, table=(TABLE, TABLE[:600])),
    "positions that are clipped": both(
        ROWS, POSITIONS + "c = Min(p, k) e = Gather(table, c) y = Add(x, e)",
        table=(TABLE, TABLE), k=(699, 650),
    ),
    "a mask's band": both(ROWS, BAND, k=(600, 601)),
    "a fused window": (fused_decoder(), fused_decoder(window=600)),
    "a vocabulary": both(TOKENS, "y = Gather(table, x)", table=(TABLE, TABLE[:-1])),
    "two flags": (
        model(FLAGS, f"n = Not(second) c = And(first, n) {BRANCH}"), model(FLAGS, "y = Cos(x)")
    ),
    "a mode": traced("e = Equal(mode, k) c = Not(e)", f"{ROWS}, int64 mode", k=8000),
    "the data's sign": traced("m = ReduceMin(x) c = Less(m, k)", k=np.float32(0)),
    "a traced length in a mean": (
        model(ROWS, "y = ReduceMean(x, v1)"),
        model(ROWS, "s = ReduceSum(x, v1) y = Div(s, k)", k=np.float32(11)),
    ),
    "a traced batch in a shape": both(
        ROWS, "y = Reshape(x, k)", k=(np.int64([0, -1]), np.int64([2, -1]))
    ),
    "a Squeeze with no axes": [
        model(ROWS, f"u = Unsqueeze(x, v0) y = Squeeze(u{axes})") for axes in (", v0", "")
    ],
    "a merged decoder's first step": [
        parse_model(text) for text in (MERGED_DECODER, MERGED_DECODER.replace(
            "b = Gather(table, ids)", "c = Gather(table, ids) b = Neg(c)"
        ))
    ],
}  # fmt: skip


@pytest.mark.parametrize("kind", HIDDEN)
def test_a_difference_that_the_first_sample_hides_is_a_mismatch(kind):
    reference, candidate = HIDDEN[kind]
    first = prepare_inputs(inspector.load(reference), InputOptions()).first.feeds
    expected, got = (
        onnxruntime.InferenceSession(side.SerializeToString()).run(None, first)[0]
        for side in (reference, candidate)
    )
    np.testing.assert_allclose(got, expected, atol=1e-6)
    assert inspector.compare(reference, candidate).match is False
    same = inspector.compare(reference, reference)
    assert same.match and same.samples > 1


def test_the_sample_that_shows_it_is_named_and_looked_into():
    result = inspector.compare(*HIDDEN["ceil_mode"])
    assert "ceil_mode" in str(result) and "height=65" in str(result)


def test_a_sample_that_only_the_candidate_fails_on_is_a_finding():
    result = inspector.compare(*HIDDEN["a table that is looked up"])
    assert result.failure is None and result.outputs[0].match
    assert [reason.kind for reason in result.reasons] == ["refused sample"]
    assert "length=100" in result.reasons[0].message


def test_a_sample_that_the_reference_fails_on_is_dropped_quietly():
    short, long = both(ROWS, LOOKUP, table=(TABLE[:20], TABLE))
    result = inspector.compare(short, long)
    assert result.match and not result.warnings


def test_sizes_that_the_candidate_does_not_declare_are_not_tried():
    reference = model("float[n, 4] x", "y = Sin(x)")
    text = "r = Reshape(x, k) s = Sin(r) t = Shape(x) y = Reshape(s, t)"
    for dim, matches in (("2", True), ('"2*half"', True), ("n", False)):
        candidate = model(f"float[{dim}, 4] x", text, k=np.int64([2, -1, 4]))
        assert inspector.compare(reference, candidate).match is matches


def test_given_sizes_and_given_inputs_are_kept():
    pair = HIDDEN["long inputs"]
    # At that size no input leads into the branch that differs.
    assert inspector.compare(*pair, dims={"length": 9}).match is None
    result = inspector.compare(*pair, {"x": np.ones((1, 3, 4))})
    assert [each.match for each in result.by_sample] == [False, True]


def test_a_threshold_that_would_take_long_is_named_and_not_tried():
    square = "t = Transpose<perm = [0, 2, 1]>(x) m = MatMul(x, t) z = ReduceMax(m, v2) "
    reference = model(ROWS, f"{SIZES}{square}c = Less(l, k) y = Where(c, z, x)", k=100_000)
    candidate = model(ROWS, f"{square}s = Shape(x) y = Expand(z, s)")
    result = inspector.compare(reference, candidate)
    assert result.match and any("'length': 100000" in note for note in result.notes)


def test_a_loop_over_a_heavy_body_gets_no_long_sample():
    def lengths(width):
        text = f"""{SIZES} y = Loop(l, go, m) <body = turn (int64 i, bool c, float[] v)
            => (bool d, float[] u) {{ d = Identity(c) u = MatMul(v, v) }}>"""
        loop = inspector.load(model(f"{ROWS}, float[{width}, {width}] m", text, go=True))
        inputs = prepare_inputs(loop, InputOptions())
        inputs.add_further()
        return {sample.feeds["x"].shape[1] for sample in inputs}

    assert max(lengths(4)) > 500 and 11 < max(lengths(400)) < 100


def test_the_worst_sample_is_counted_among_those_that_ran():
    # The reference takes no batch but the first sample's.
    start = f"{SIZES} e = Add(x, two) c = Less(l, k) "
    weights = {"two": np.ones((2, 1, 1), np.float32), "k": 300}
    reference = model(ROWS, start + "m = Neg(e) y = Where(c, e, m)", **weights)
    result = inspector.compare(reference, model(ROWS, start + "y = Identity(e)", **weights))
    ran = sorted(result.by_sample, key=lambda sample: sample._index)
    assert ran[result.worst_sample]._index > result.worst_sample, "no sample was dropped"
    assert not ran[result.worst_sample].match


def test_the_search_for_samples_can_be_cancelled():
    stages = []

    def cancel(status):
        stages.append(status.stage)
        if "further samples" in status.stage:
            progress.cancel()

    progress, same = Progress(cancel), model(ROWS, "y = Sin(x)")
    with pytest.raises(Cancelled):
        inspector.compare(same, same, progress=progress)
    assert stages[-1] == "Choosing further samples"
