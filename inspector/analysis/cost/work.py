"""The arithmetic that one operator does. One that is in no table here has an unknown cost."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from inspector.analysis.operands import slot_of
from inspector.analysis.shapes.facts import NO_ANSWER, Call, Dim, Fact, Undetermined
from inspector.analysis.shapes.fused_rules import MICROSOFT, ML, fused_operands
from inspector.analysis.shapes.layout_rules import BROADCASTING
from inspector.analysis.shapes.window_rules import split_heads

Formula: TypeAlias = Callable[[Call, Fact], int]


class Work(NamedTuple):
    """None where a size that the figure needs is not known."""

    macs: int | None = 0
    elementwise: int | None = 0


def work_of(call: Call, outputs: Sequence[Fact]) -> Work | None:
    """None for an operator without a formula."""
    key, first = (call.domain, call.op), outputs[0] if outputs else Fact()
    try:
        if key in _PRODUCTS:
            return Work(macs=_PRODUCTS[key](call, first))
        if key in _ELEMENTWISE:
            return Work(elementwise=max(count(call.fact(0).shape), count(first.shape)))
    except NO_ANSWER:
        return Work(macs=None) if key in _PRODUCTS else Work(elementwise=None)
    return Work() if key in _MOVING else None


def count(shape: Sequence[Dim] | None) -> int:
    if shape is None or not all(isinstance(size, int) for size in shape):
        raise Undetermined
    return math.prod(shape)  # type: ignore[arg-type]


def _matrix_product(call: Call, output: Fact) -> int:
    return count(output.shape) * count(fused_operands(call)[0][-1:])


def _gemm(call: Call, output: Fact) -> int:
    return count(output.shape) * count([call.shape()[0 if call.attrs.get("transA") else -1]])


def _convolution(call: Call, output: Fact) -> int:
    return count(output.shape) * count(call.shape(slot_of(call.op, 1))[1:])


def _transposed_convolution(call: Call, _: Fact) -> int:
    return count(call.shape()) * count(call.shape(1)[1:])


def _causal_convolution(call: Call, _: Fact) -> int:
    return count(call.shape()) * count(call.shape(1)[-1:])


def _recurrence(call: Call, _: Fact) -> int:
    """Each step of each sequence uses every element of W and R once."""
    return count(call.shape()[:2]) * (count(call.shape(1)) + count(call.shape(2)))


def _einsum(call: Call, _: Fact) -> int:
    terms = call.attrs["equation"].replace(" ", "").partition("->")[0].split(",")
    if len(terms) == 1:
        return 0
    if len(terms) > 2:  # The count depends on the order that the runtime chooses.
        raise Undetermined
    sizes: dict[str | int, int] = {}
    for index, term in enumerate(terms):
        before, _dots, after = term.partition("...")
        shape = call.shape(index)
        labels: list[str | int] = [*before, *range(len(before + after) - len(shape), 0), *after]
        for label, size in zip(labels, shape, strict=True):
            if sizes.get(label, 1) == 1:
                sizes[label] = count([size])
    return math.prod(sizes.values())


def _scores_and_mix(query: Sequence[Dim], output: Fact, keys: Dim) -> int:
    """Q times K, then the scores times V. A mask saves nothing in this count."""
    return (count(query) + count(output.shape)) * count([keys])


def _cached(call: Call, index: int, axis: int = 2) -> int:
    return count([call.shape(index)[axis]]) if call.has(index) else 0


def _attention(call: Call, output: Fact) -> int:
    keys = split_heads(call.shape(1), 1)[2] + _cached(call, 4)
    return _scores_and_mix(call.shape(), output, keys)


def _projecting_attention(call: Call, output: Fact) -> int:
    tokens, weight = call.shape()[:2], call.shape(1)
    width = call.attrs.get("qkv_hidden_sizes", [weight[1] // 3])[0]
    keys = tokens[1] + _cached(call, 8 if call.op == "QAttention" else 4, axis=3)
    return count([*tokens, *weight]) + _scores_and_mix([*tokens, width], output, keys)


def _multi_head_attention(call: Call, output: Fact) -> int:
    query = call.shape() if len(call.shape()) == 3 else (*call.shape()[:3], call.shape()[4])
    key = call.shape(1 if call.has(1) else 0)
    return _scores_and_mix(query, output, key[2 if len(key) == 4 else 1] + _cached(call, 6))


def _group_query_attention(call: Call, output: Fact) -> int:
    # The last of the required inputs holds the length of the cache with the new tokens.
    known = call.fact(6).values
    keys = known[0] if known else call.shape()[1] + _cached(call, 3)
    return _scores_and_mix(output.shape or [None], output, keys)  # type: ignore[arg-type]


def _linear_model(call: Call, _: Fact) -> int:
    return count(call.shape()[:-1]) * len(call.attrs["coefficients"])


def _support_vectors(call: Call, output: Fact) -> int:
    if "support_vectors" not in call.attrs:
        return _linear_model(call, output)
    return count(call.shape()[:-1]) * len(call.attrs["support_vectors"])


def _keys(domain: str, names: str) -> list[tuple[str, str]]:
    return [(domain, name) for name in names.split()]


def _table(domain: str, formulas: dict[str, Formula]) -> dict[tuple[str, str], Formula]:
    return {key: formula for names, formula in formulas.items() for key in _keys(domain, names)}


_STANDARD_PRODUCTS: dict[str, Formula] = {
    "MatMul MatMulInteger QLinearMatMul": _matrix_product,
    "Gemm": _gemm,
    "Conv ConvInteger QLinearConv DeformConv": _convolution,
    "ConvTranspose": _transposed_convolution,
    "CausalConvWithState": _causal_convolution,
    "RNN GRU LSTM": _recurrence,
    "Einsum": _einsum,
    "Attention": _attention,
}
_MICROSOFT_PRODUCTS: dict[str, Formula] = {
    "FusedMatMul TransposeMatMul MatMulNBits MatMulBnb4 MatMulInteger16": _matrix_product,
    "DynamicQuantizeMatMul MatMulIntegerToFloat": _matrix_product,
    "FusedGemm QGemm": _gemm,
    "FusedConv QLinearConv": _convolution,
    "DynamicQuantizeLSTM": _recurrence,
    "Attention QAttention": _projecting_attention,
    "MultiHeadAttention": _multi_head_attention,
    "GroupQueryAttention": _group_query_attention,
}
_ML_PRODUCTS: dict[str, Formula] = {
    "LinearClassifier LinearRegressor": _linear_model,
    "SVMClassifier SVMRegressor": _support_vectors,
}
_PRODUCTS = (
    _table("", _STANDARD_PRODUCTS)
    | _table(MICROSOFT, _MICROSOFT_PRODUCTS)
    | _table(ML, _ML_PRODUCTS)
)

_STANDARD_ELEMENTWISE = """
    Abs Acos Acosh AffineGrid ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization
    Bernoulli BitwiseNot Cast CastLike Ceil Celu Clip Col2Im Cos Cosh CumProd CumSum
    DequantizeLinear Dropout DynamicQuantizeLinear Elu Erf Exp Expm1 Floor GeGLU Gelu
    GlobalAveragePool GlobalLpPool GlobalMaxPool GridSample GroupNormalization HardSigmoid HardSwish
    Hardmax InstanceNormalization IsInf IsNaN LRN LayerNormalization LeakyRelu Log Log1p
    LogCumSumExp LogSoftmax LpNormalization LpPool MaxPool MaxRoiPool MeanVarianceNormalization Mish
    Multinomial Neg NegativeLogLikelihoodLoss Not PRelu QuantizeLinear RMSNormalization
    RandomNormalLike RandomUniformLike Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp
    ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Resize RoiAlign
    RotaryEmbedding Round Selu Shrink Sigmoid Sign SimplifiedLayerNormalization Sin Sinh Softmax
    SoftmaxCrossEntropyLoss Softplus Softsign Sqrt SwiGLU Swish Tan Tanh ThresholdedRelu TopK
    Upsample
"""
_MICROSOFT_ELEMENTWISE = """
    BiasAdd BiasDropout BiasGelu BiasSoftmax DequantizeLinear EmbedLayerNormalization FastGelu Gelu
    GroupNorm QLinearAdd QLinearAveragePool QLinearGlobalAveragePool QLinearLeakyRelu QLinearMul
    QLinearSigmoid QLinearSoftmax QuantizeLinear QuickGelu RotaryEmbedding SkipLayerNormalization
    SkipSimplifiedLayerNormalization
"""
_ELEMENTWISE = {
    *(("", op) for op in BROADCASTING),
    *_keys("", _STANDARD_ELEMENTWISE),
    *_keys(MICROSOFT, _MICROSOFT_ELEMENTWISE),
    *_keys(ML, "Binarizer Imputer Normalizer Scaler"),
}

_STANDARD_MOVING = """
    BitCast BlackmanWindow CenterCropPad Compress Concat ConcatFromSequence Constant ConstantOfShape
    DepthToSpace Expand EyeLike Flatten Gather GatherElements GatherND HammingWindow HannWindow
    Identity MaxUnpool MelWeightMatrix NonZero OneHot Optional OptionalGetElement OptionalHasElement
    Pad RandomNormal RandomUniform Range Reshape ReverseSequence Scatter ScatterElements ScatterND
    SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceLength Shape
    Size Slice SpaceToDepth Split SplitToSequence Squeeze TensorScatter Tile Transpose Trilu Unique
    Unsqueeze
"""
_MOVING = {
    *_keys("", _STANDARD_MOVING),
    *_keys(MICROSOFT, "GatherBlockQuantized QLinearConcat Trilu"),
    *_keys(ML, "ArrayFeatureExtractor CategoryMapper LabelEncoder OneHotEncoder ZipMap"),
}
