"""Types and shapes where onnx infers none: onnxruntime's own operators, and some classical ones."""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from inspector.analysis.operands import operand_of, operands_among, result_of, slot_of
from inspector.analysis.shapes.facts import NOTHING, Call, Fact, Shape, Undetermined, tensor_fact
from inspector.analysis.shapes.layout_rules import broadcast, matrix_product
from inspector.analysis.shapes.window_rules import WINDOW_RULES

FusedRule: TypeAlias = Callable[[Call], Sequence[Fact]]

MICROSOFT = "com.microsoft"
ML = "ai.onnx.ml"


def _like_input(call: Call) -> list[Fact]:
    return [call.fact(0)._replace(values=None)]


def _skip_normalisation(call: Call) -> list[Fact]:
    (result,) = _like_input(call)
    return [result, NOTHING, NOTHING, result]


def _typed_as(call: Call, index: int) -> list[Fact]:
    return [tensor_fact(call.fact(index).dtype, call.fact(0).shape)]


def fused_operands(call: Call) -> tuple[Shape, Shape]:
    """The two matrices of a FusedMatMul, after its transpositions."""
    operands = []
    for index, side in enumerate("AB"):
        shape = call.shape(index)
        if call.attrs.get(f"transBatch{side}"):
            shape = (*shape[1:-1], shape[0], shape[-1])
        if call.attrs.get(f"trans{side}"):
            shape = (*shape[:-2], *shape[:-3:-1])
        operands.append(shape)
    return operands[0], operands[1]


def _operand_shape(call: Call, position: int) -> Shape:
    return call.shape(slot_of(call.op, position))


def _result_dtype(call: Call) -> str | None:
    """That of its zero point if it is quantised. Else that of the first operand's real values."""
    result, first = result_of(call.op), operand_of(call.op, 0)
    if result is not None and result.zero_point is not None and call.has(result.zero_point):
        return call.fact(result.zero_point).dtype
    return call.fact(first.slot if first.scale is None else first.scale).dtype


def _product(call: Call) -> list[Fact]:
    return [tensor_fact(_result_dtype(call), matrix_product(*fused_operands(call)))]


def _gemm(call: Call) -> list[Fact]:
    a, b = _operand_shape(call, 0), _operand_shape(call, 1)
    shape = a[1 if call.attrs.get("transA") else 0], b[0 if call.attrs.get("transB") else 1]
    return [tensor_fact(_result_dtype(call), shape)]


def _windowed(op: str) -> FusedRule:
    return lambda call: [
        tensor_fact(call.fact(0).dtype, WINDOW_RULES[op](_channels_first(call))[0])
    ]


def _channels_first(call: Call) -> Call:
    if call.attrs.get("channels_last"):
        raise Undetermined
    return call


def _global_pool(call: Call) -> list[Fact]:
    shape = _channels_first(call).shape()
    return [tensor_fact(call.fact(0).dtype, [*shape[:2], *[1] * len(shape[2:])])]


def _quantised_pair(call: Call) -> list[Fact]:
    return [tensor_fact(call.fact(0).dtype, broadcast(call.shape(), _operand_shape(call, 1)))]


def _quantised_concat(call: Call) -> list[Fact]:
    shapes = [call.shape(operand.slot) for operand in operands_among(call.op, len(call.inputs))]
    axis = call.attrs["axis"]
    shape = list(shapes[0])
    shape[axis] = sum(other[axis] for other in shapes)
    return [tensor_fact(_result_dtype(call), shape)]


def _quantised_lstm(call: Call) -> list[Fact]:
    (steps, batch, _), directions = call.shape(), call.shape(1)[0]
    state = directions, batch, call.attrs["hidden_size"]
    return [tensor_fact("float32", shape) for shape in ((steps, *state), state, state)]


def _embedding(call: Call) -> list[Fact]:
    result = tensor_fact(call.fact(2).dtype, [*call.shape(), call.shape(2)[1]])
    return [result, tensor_fact("int32", call.shape()[:1]), result]


def _quantised_gather(call: Call) -> list[Fact]:
    data = list(call.shape())
    if call.fact(0).dtype == "uint8":  # Several values are packed into each byte.
        data[-1] *= 8 // call.attrs.get("bits", 4)
    axis = call.attrs.get("gather_axis", 0) % len(data)
    return [tensor_fact(_result_dtype(call), [*data[:axis], *call.shape(1), *data[axis + 1 :]])]


def _projecting_attention(call: Call) -> list[Fact]:
    width = call.attrs.get("qkv_hidden_sizes", [call.shape(1)[1] // 3])[-1]
    dtype = _result_dtype(call)
    return [tensor_fact(dtype, [*call.shape()[:2], width]), tensor_fact(dtype, None)]


def _multi_head_attention(call: Call) -> list[Fact]:
    query, heads, dtype = call.shape(), call.attrs["num_heads"], call.fact(0).dtype
    value = call.shape(2) if call.has(2) else call.shape(1) if call.has(1) else query
    width = value[2] if len(value) == 3 else heads * value[-1]
    cache = tensor_fact(dtype, [query[0], heads, None, None])
    return [tensor_fact(dtype, [*query[:2], width]), cache, cache]


def _group_query_attention(call: Call) -> list[Fact]:
    query, dtype = call.shape(), call.fact(0).dtype
    heads, key_heads = call.attrs["num_heads"], call.attrs["kv_num_heads"]
    head_size = query[2] // (heads if call.has(1) else heads + 2 * key_heads)
    # The cache's length is the value of an input, not a shape.
    cache = tensor_fact(call.fact(3).dtype or dtype, [query[0], key_heads, None, head_size])
    return [tensor_fact(dtype, [*query[:2], heads * head_size]), cache, cache]


def _regression(call: Call) -> list[Fact]:
    rows = call.shape()[0] if len(call.shape()) > 1 else 1
    targets = call.attrs.get("targets", call.attrs.get("n_targets", 1))
    return [tensor_fact("float32", [rows, targets])]


def _classification(call: Call) -> list[Fact]:
    rows, attrs = call.shape()[0] if len(call.shape()) > 1 else 1, call.attrs
    [key] = [key for key in attrs if key.startswith("classlabels") and attrs[key]]
    scores = len(attrs[key])
    # Without probabilities, a support vector machine scores each pair of classes.
    if sum(attrs.get("vectors_per_class", ())) and not attrs.get("prob_a") and scores > 2:
        scores = math.comb(scores, 2)
    label = tensor_fact("string" if key.endswith("strings") else "int64", [rows])
    return [label, tensor_fact("float32", [rows, scores])]


def _extracted(call: Call) -> list[Fact]:
    shape = [*(call.shape()[:-1] or [1]), math.prod(call.shape(1))]
    return [tensor_fact(call.fact(0).dtype, shape)]


def _as_floats(call: Call) -> list[Fact]:
    return [tensor_fact("float32", call.fact(0).shape)]


_SHAPE_KEEPERS = (
    *("Gelu", "FastGelu", "BiasGelu", "QuickGelu", "BiasAdd", "BiasSoftmax", "BiasDropout"),
    *("GroupNorm", "RotaryEmbedding", "MoE", "QMoE", "Inverse", "Trilu"),
    *("QLinearSigmoid", "QLinearLeakyRelu", "QLinearSoftmax"),
)
_MICROSOFT_RULES: dict[str, FusedRule] = {
    **dict.fromkeys(_SHAPE_KEEPERS, _like_input),
    "SkipLayerNormalization": _skip_normalisation,
    "SkipSimplifiedLayerNormalization": _skip_normalisation,
    "EmbedLayerNormalization": _embedding,
    "QuantizeLinear": lambda call: _typed_as(call, 2),
    "DequantizeLinear": lambda call: _typed_as(call, 1),
    "FusedMatMul": _product,
    "TransposeMatMul": _product,
    "DynamicQuantizeMatMul": _product,
    "MatMulIntegerToFloat": _product,
    "MatMulNBits": lambda call: [
        tensor_fact(call.fact(0).dtype, [*call.shape()[:-1], call.attrs["N"]])
    ],
    "FusedGemm": _gemm,
    "QGemm": _gemm,
    "FusedConv": _windowed("Conv"),
    "QLinearAveragePool": _windowed("AveragePool"),
    "QLinearGlobalAveragePool": _global_pool,
    "QLinearAdd": _quantised_pair,
    "QLinearMul": _quantised_pair,
    "QLinearConcat": _quantised_concat,
    "DynamicQuantizeLSTM": _quantised_lstm,
    "GatherBlockQuantized": _quantised_gather,
    "Attention": _projecting_attention,
    "QAttention": _projecting_attention,
    "MultiHeadAttention": _multi_head_attention,
    "GroupQueryAttention": _group_query_attention,
}
FUSED_RULES: dict[tuple[str, str], FusedRule] = {
    **{(MICROSOFT, op): rule for op, rule in _MICROSOFT_RULES.items()},
    (ML, "LinearRegressor"): _regression,
    (ML, "SVMRegressor"): _regression,
    (ML, "TreeEnsembleRegressor"): _regression,
    (ML, "TreeEnsembleClassifier"): _classification,
    (ML, "SVMClassifier"): _classification,
    (ML, "ArrayFeatureExtractor"): _extracted,
    (ML, "Scaler"): _as_floats,
    (ML, "Normalizer"): _as_floats,
    (ML, "Imputer"): _like_input,
    # onnxruntime puts these in the standard domain, at opsets that lack them.
    ("", "SimplifiedLayerNormalization"): _like_input,
    ("", "LayerNormalization"): _like_input,
}
