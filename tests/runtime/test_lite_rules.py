"""Each rule of the translation, against LiteRT's own kernel."""

import numpy as np
import pytest

from inspector import load
from inspector.base.progress import SILENT
from inspector.runtime.lite import rules
from inspector.runtime.lite.meaning import checked_translation
from inspector.runtime.lite.runner import program_of
from tests.support.lite import RELU, VALID, LiteBuilder

X, SHAPE = "x", [1, 6, 5, 4]


def floats(*shape):
    return np.random.default_rng(len(shape)).uniform(0.5, 2, shape).astype(np.float32)


def case(op, *inputs, kind="", dtype="float32", outputs=1, **options):
    return pytest.param(op, inputs or [X], kind, dtype, outputs, options, id=op)


def strides(h, w):
    return {"strideH": h, "strideW": w}


UNARY = """ABS CEIL COS ELU EXP FLOOR GELU HARD_SWISH LOG LOGISTIC LOG_SOFTMAX NEG RELU RELU6
    RELU_0_TO_1 RELU_N1_TO_1 ROUND RSQRT SIGN SIN SQRT SQUARE TANH"""
BINARY = "ADD DIV MAXIMUM MINIMUM MUL POW PRELU SQUARED_DIFFERENCE SUB"
COMPARISONS = "EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL"
POOL = {"kind": "Pool2D", "filterHeight": 3, "filterWidth": 2, **strides(2, 1)}
PADS = [[0, 0], [1, 2], [0, 1], [0, 0]]
CASES = [
    *(case(op) for op in UNARY.split()),
    *(case(op, X, floats(4)) for op in BINARY.split()),
    *(case(op, X, floats(5, 1), dtype="bool") for op in COMPARISONS.split()),
    *(
        case(op, X, axes, kind="Reducer", keepDims=keeps)
        for op in ("MEAN", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "SUM")
        for axes, keeps in (([1], False), ([2, -1], True))
    ),
    *(
        case(f"RESIZE_{name}", X, [9, 3], kind=kind, **{flag: True} if flag else {})
        for name, kind in (
            ("BILINEAR", "ResizeBilinear"),
            ("NEAREST_NEIGHBOR", "ResizeNearestNeighbor"),
        )
        for flag in ("", "alignCorners", "halfPixelCenters")
    ),
    case("ADD", X, floats(6, 5, 4) - 1, kind="Add", fusedActivationFunction=RELU),
    case("ADD_N", X, X, X),
    case("ARG_MAX", X, [3], kind="ArgMax", dtype="int32", outputType=2),
    case("ARG_MIN", X, [1], kind="ArgMin", dtype="int32", outputType=2),
    case("AVERAGE_POOL_2D", **POOL),
    case("BATCH_MATMUL", X, floats(3, 4), kind="BatchMatMul", adjointRhs=True),
    case("BROADCAST_TO", X, [2, 6, 5, 4]),
    case("CAST", dtype="int32"),
    case("CONCATENATION", X, floats(1, 6, 5, 2), kind="Concatenation", axis=-1),
    case("CONV_2D", X, floats(3, 3, 2, 4), floats(3), kind="Conv2D", **strides(2, 3)),
    case(
        "CONV_2D",
        X,
        floats(6, 2, 2, 2),
        floats(6),
        kind="Conv2D",
        dilationHFactor=2,
        padding=VALID,
        **strides(1, 1),
    ),
    case("CUMSUM", X, np.int32(2), kind="Cumsum", exclusive=True, reverse=True),
    case(
        "DEPTHWISE_CONV_2D",
        X,
        floats(1, 3, 3, 8),
        floats(8),
        kind="DepthwiseConv2D",
        depthMultiplier=2,
        **strides(2, 2),
    ),
    case("DEPTH_TO_SPACE", kind="DepthToSpace", blockSize=2),
    case("EXPAND_DIMS", X, [2]),
    case("FULLY_CONNECTED", X, floats(3, 20), floats(3), kind="FullyConnected"),
    case("FULLY_CONNECTED", X, floats(3, 4), floats(3), kind="FullyConnected", keepNumDims=True),
    case("GATHER", X, [3, 0, 0], kind="Gather", axis=3),
    case("GATHER", X, [[1, 0]], kind="Gather", axis=1),
    case("GELU", kind="Gelu", approximate=True),
    case("L2_NORMALIZATION", kind="L2Norm"),
    case("LEAKY_RELU", kind="LeakyRelu", alpha=0.3),
    case("MAX_POOL_2D", **POOL),
    case("MIRROR_PAD", X, PADS, kind="MirrorPad"),
    case("PACK", X, X, kind="Pack", valuesCount=2, axis=1),
    case("PAD", X, PADS),
    case("PADV2", X, PADS, floats(1)),
    case("RESHAPE", X, [-1, 10]),
    case("REVERSE_V2", X, [2]),
    case("SELECT_V2", floats(4) > 1, X, floats(5, 4)),
    case("SLICE", X, [0, 1, 2, 0], [1, 3, -1, 2]),
    case("SOFTMAX", kind="Softmax", beta=2.0),
    case("SPLIT", np.int32(3), X, kind="Split", outputs=2, numSplits=2),
    case("SPLIT_V", X, [2, -1], np.int32(1), kind="SplitV", outputs=2, numSplits=2),
    case("SQUEEZE", kind="Squeeze", squeezeDims=[0]),
    case(
        "STRIDED_SLICE",
        X,
        [0, -1, 4, 1],
        [1, 0, 0, 4],
        [1, 1, -2, 2],
        kind="StridedSlice",
        shrinkAxisMask=2,
        endMask=4,
    ),
    case("TILE", X, [1, 2, 1, 3]),
    case("TRANSPOSE", X, [0, 3, 1, 2]),
    case("TRANSPOSE", X, [0, 2, 3, 1]),
    case(
        "TRANSPOSE_CONV",
        [1, 12, 10, 3],
        floats(3, 3, 4, 4),
        X,
        floats(3),
        kind="TransposeConv",
        **strides(2, 2),
    ),
    case("UNPACK", kind="Unpack", outputs=4, num=4, axis=3),
]


def translated(path, shape=SHAPE):
    """The operators whose translation agrees with LiteRT."""
    model = load(path)
    feeds = {"x": np.random.default_rng(0).normal(size=shape).astype(np.float32)}
    translation, _ = checked_translation(program_of(model, None), model, 17, feeds, None, SILENT)
    return [operator.op for operator in translation.translated]


@pytest.mark.parametrize("op, inputs, kind, dtype, outputs, options", CASES)
def test_a_rule_agrees_with_the_kernel_in_both_layouts(
    tmp_path, op, inputs, kind, dtype, outputs, options
):
    builder = LiteBuilder()
    x = builder.input(SHAPE)
    # A convolution's result is held channels-first.
    moved = builder.conv(x, floats(4, 4, 1, 1) - 1, floats(4) - 1, SHAPE)
    ends = []
    for source in (x, moved):
        made = tuple(builder.tensor([1], dtype) for _ in range(outputs))
        reads = [source if isinstance(each, str) else each for each in inputs]
        builder.operator(op, reads, made, kind, **options)
        ends += made
    assert translated(builder.save(tmp_path / "m.tflite", *ends)) == ["CONV_2D", op, op]


def test_a_rule_that_is_wrong_is_dropped(tmp_path, monkeypatch):
    builder = LiteBuilder()
    builder.operator("NEG", [builder.operator("TANH", [builder.input(SHAPE)], SHAPE)], SHAPE)
    monkeypatch.setitem(rules.RULES, "TANH", rules.RULES["SIN"])
    assert translated(builder.save(tmp_path / "m.tflite")) == ["NEG"]


def test_a_wrong_rule_is_not_excused_by_values_that_are_all_alike(tmp_path, monkeypatch):
    builder = LiteBuilder()
    zeros = builder.operator("MUL", [builder.input(SHAPE), np.zeros(1, np.float32)], SHAPE)
    builder.operator("TANH", [zeros], SHAPE)
    monkeypatch.setitem(rules.RULES, "TANH", rules.RULES["SIN"])
    assert translated(builder.save(tmp_path / "m.tflite")) == ["MUL"]


def test_sizes_that_the_file_computes_are_those_of_the_sample(tmp_path):
    builder = LiteBuilder()
    x = builder.input([-1, 4])
    sizes = builder.operator("SHAPE", [x], (builder.tensor([2], "int32"),), "Shape", outType=2)
    filled = builder.operator("FILL", [sizes, np.float32(2)], [-1, 4])
    builder.operator("TILE", [builder.operator("ADD", [x, filled], [-1, 4]), sizes], [-1, 16])
    assert translated(builder.save(tmp_path / "m.tflite"), shape=[3, 4]) == ["FILL", "ADD", "TILE"]
