"""Kinds of operator, and their colours."""

from collections.abc import Sequence
from enum import Enum
from functools import cache

from inspector.analysis.plumbing import Plumbing
from inspector.graph.node import Node


class Kind(Enum):
    """The most telling first. The colours are Paul Tol's "light" set, made for labelled cells."""

    SEQUENCE = "#EE8866", "attention, recurrence"
    PRODUCT = "#77AADD", "convolution, product"
    LOOKUP = "#BBCC33", "table lookup"
    NORMALISATION = "#EEDD88", "normalisation"
    OTHER = "#FFFFFF", "other"
    ACTIVATION = "#FFAABB", "activation"
    POOLING = "#44BB99", "pooling, reduction"
    ARITHMETIC = "#99DDFF", "arithmetic"
    LAYOUT = "#DDDDDD", "layout, conversion"

    def __init__(self, colour: str, meaning: str) -> None:
        self.colour, self.meaning = colour, meaning


RANK = {kind: rank for rank, kind in enumerate(Kind)}
# These make a layer. The rest are drawn together where they follow each other.
MAJOR = frozenset({Kind.SEQUENCE, Kind.PRODUCT, Kind.NORMALISATION, Kind.LOOKUP, Kind.OTHER})

# Fragments of names, so that fused and quantised variants are found too. The first that fits wins.
_FRAGMENTS = {
    Kind.SEQUENCE: "Attention LSTM GRU RNN Softmax",
    Kind.PRODUCT: "Conv MatMul Matmul Gemm Einsum FullyConnected",
    Kind.NORMALISATION: "Norm LRN",
    Kind.ACTIVATION: "Relu Gelu Sigmoid Swish Softplus Softsign Logistic Prelu",
    Kind.POOLING: "Pool Reduce ArgM TopK CumSum",
    Kind.LAYOUT: """Gather Scatter Constant Sequence Cast Split Concat Quantize Dequantize Pad
        Resize Slice""",
    Kind.ARITHMETIC: "Bitwise QLinear",
}
_NAMES = {
    Kind.ACTIVATION: "Celu Clip Elu Erf Hardmax Mish Selu Shrink Tanh",
    Kind.ARITHMETIC: """Abs Acos Acosh Add And Asin Asinh Atan Atanh BitShift Ceil Cos Cosh Div
        Equal Exp Floor Greater GreaterOrEqual IsInf IsNaN Less LessOrEqual Log Max Mean Min Mod
        Mul Neg Not Or Pow Reciprocal Round Sign Sin Sinh Sqrt Sub Sum Tan Where Xor""",
    Kind.LAYOUT: """Compress DepthToSpace Dropout Expand EyeLike Flatten Identity NonZero OneHot
        Pad Range Reshape Resize Shape Size Slice SpaceToDepth Squeeze Tile Transpose Trilu
        Unsqueeze Upsample""",
    Kind.OTHER: "RandomNormal RandomNormalLike",
}
_BY_NAME = {op: kind for kind, ops in _NAMES.items() for op in ops.split()}


def is_quantiser(node: Node) -> bool:
    return node.op.endswith(("QuantizeLinear", "DequantizeLinear"))


def kind_of(node: Node, plumbing: Plumbing) -> Kind:
    if node.op in ("Gather", "GatherBlockQuantized") and plumbing.weights(node):
        return Kind.LOOKUP
    return _kind_of_op(node.op)


def kind_of_all(nodes: Sequence[Node], plumbing: Plumbing) -> Kind:
    """The most telling kind. A mean and a square root together spell out a normalisation."""
    kinds = {kind_of(node, plumbing) for node in nodes}
    if {"ReduceMean", "Sqrt"} <= {node.op for node in nodes}:
        kinds.add(Kind.NORMALISATION)
    return min(kinds, key=RANK.__getitem__)


@cache
def _kind_of_op(op: str) -> Kind:
    # LiteRT's and Circle's names: MAX_POOL_2D is much like MaxPool.
    if op.isupper() and op not in ("GRU", "LRN", "LSTM", "RNN"):
        op = op.title().replace("_", "")
    fitting = (kind for kind, bits in _FRAGMENTS.items() if any(b in op for b in bits.split()))
    return _BY_NAME.get(op) or next(fitting, Kind.OTHER)
