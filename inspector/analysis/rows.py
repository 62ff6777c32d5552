"""A proof that a model treats each row of a batch as it would treat it alone.

Shapes are inferred for a batch of a size that no other axis has. Every tensor that is computed from
the inputs must then have that size on exactly one axis. So a sum over the batch, or the one scale
that dynamic quantisation takes from it, ends the proof. What remains is to know that each operator
keeps the rows apart along that axis.
"""

import math
from collections.abc import Mapping
from typing import Any

from inspector.analysis.dependence import value_reads
from inspector.analysis.shapes.facts import Fact
from inspector.analysis.shapes.symbols import named_input_type
from inspector.analysis.shapes.trace import TraceStep
from inspector.base.progress import SILENT
from inspector.graph.model import Model
from inspector.graph.operators import is_random_node

_BATCH = 1_000_003

# Whichever axis these work along, they change its size or leave its places apart.
_ANY_AXIS = frozenset(
    """Abs Add And ArgMax ArgMin Binarizer Cast CategoryMapper Ceil Celu Clip Concat Cos
    DequantizeLinear Div Elu Equal Erf Exp Floor Gelu Gemm Greater GreaterOrEqual HardSigmoid
    HardSwish Identity IsInf IsNaN LabelEncoder LeakyRelu Less LessOrEqual Log MatMul MatMulInteger
    Max Mean Min Mish Mod Mul Neg Not OneHotEncoder Or Pow PRelu QLinearMatMul QuantizeLinear
    Reciprocal ReduceL1 ReduceL2 ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum
    ReduceSumSquare Relu Round Selu Sigmoid Sign Sin Softplus Softsign Split Sqrt Squeeze Sub Sum
    Tanh Transpose Unsqueeze Where Xor""".split()  # noqa: SIM905
)
# These take rows on the first axis of their first input, and work along the given one by default.
_ALONG = {"Gather": 0, "Slice": 1} | dict.fromkeys(
    """ArrayFeatureExtractor AveragePool BatchNormalization Conv GlobalAveragePool Imputer
    LayerNormalization LinearClassifier LinearRegressor LogSoftmax LpNormalization MaxPool
    Normalizer Scaler Softmax SVMClassifier SVMRegressor TopK TreeEnsemble TreeEnsembleClassifier
    TreeEnsembleRegressor ZipMap""".split(),  # noqa: SIM905
    -1,
)


def widest_row(model: Model, feeds: Mapping[str, Any]) -> int | None:
    """The most elements that one row has in any tensor, or None if rows may depend on each other.

    `feeds` are those of one row.
    """
    from inspector.analysis.shapes.engine import trace_model

    dims: dict[str, int] = {}
    for tensor in model.graph.inputs:
        if tensor.name in feeds:
            sizes = (_BATCH, *feeds[tensor.name].shape[1:])
            declared = zip(named_input_type(tensor).shape or (), sizes, strict=False)
            dims |= {dim: size for dim, size in declared if isinstance(dim, str)}
    trace, _ = trace_model(model, dims, SILENT)
    given = zip(model.graph.inputs, trace.inputs, strict=True)
    live = {tensor.name: fact for tensor, fact in given if tensor.name in feeds}
    if any(_batch_axis(fact) != 0 for fact in live.values()):
        return None
    # What is computed from the batch's size may go into the shape of a Reshape, and no further.
    sized: set[str] = set()
    for step in trace.steps:
        node, made = step.node, [tensor.name for tensor in step.node.outputs if tensor.name]
        if node.subgraphs or model.function(node) or is_random_node(node):
            return None
        if not any(tensor.name in live for tensor in value_reads(node)):
            if any(tensor.name in live or tensor.name in sized for tensor in node.inputs):
                sized.update(made)
            continue
        values = node.inputs[:1] if node.op == "Reshape" else node.inputs
        places = [n for n, tensor in enumerate(node.inputs) if tensor.name in live]
        if any(tensor.name in sized for tensor in values) or not _keeps_rows(step, places):
            return None
        # A ZipMap makes a map of each row.
        facts = [step.call.fact(0)] if node.op == "ZipMap" else step.outputs
        live |= {t.name: fact for t, fact in zip(node.outputs, facts, strict=False) if t.name}
        if any(_batch_axis(live[name]) is None for name in made):
            return None
    if any(t.name not in live or _batch_axis(live[t.name]) for t in model.graph.outputs):
        return None
    return max(math.prod(_sizes(fact)) // _BATCH for fact in live.values())


def _keeps_rows(step: TraceStep, live: list[int]) -> bool:
    """`live` are the places of its inputs that have rows."""
    call, fact = step.call, step.call.fact(0)
    if call.domain not in ("", "ai.onnx.ml"):
        return False
    if call.op in ("Reshape", "Flatten"):
        before = [_sizes(f)[: _batch_axis(f)] for f in (fact, step.outputs[0])]
        return live == [0] and math.prod(before[0]) == math.prod(before[1])
    if call.op in ("Gather", "ArrayFeatureExtractor") and live == [1]:
        return True
    if call.op not in _ALONG:
        return call.op in _ANY_AXIS
    rank = len(_sizes(fact))
    # A step of -1 would reverse the rows, and training takes the batch's statistics.
    if (call.has(4) and call.op == "Slice" and set(call.fact(4).values or [0]) != {1}) or (
        call.attrs.get("training_mode")
    ):
        return False
    axis = call.attrs.get("axis", _ALONG[call.op])
    return bool(live == [0] and _batch_axis(fact) == 0 and rank > 1 and axis % rank)


def _sizes(fact: Fact) -> list[int]:
    """Empty unless all are known."""
    sizes = [dim for dim in fact.shape or () if isinstance(dim, int)]
    return sizes if len(sizes) == len(fact.shape or ()) else []


def _batch_axis(fact: Fact) -> int | None:
    sizes = _sizes(fact)
    return sizes.index(_BATCH) if sizes.count(_BATCH) == 1 else None
