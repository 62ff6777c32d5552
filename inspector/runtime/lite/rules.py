"""What each operator means in ONNX. A rule need not be sure: each use is checked by a run."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from inspector.analysis.layouts import channel_moves, channels_first, channels_last
from inspector.graph.reader.lite_file import Scaling
from inspector.runtime.lite.draft import (
    OperatorDraft,
    Order,
    Placed,
    Untranslatable,
    keeps_elements,
    plain,
)

Rule: TypeAlias = Callable[[OperatorDraft], Placed | list[Placed]]
# From the names of the inputs to that of the result.
Formula: TypeAlias = Callable[..., str]

_IMAGE = channels_first(4)
_CLAMPS = {"RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}
_ELEMENTWISE = """ABS:Abs ADD:Add ADD_N:Sum CEIL:Ceil COS:Cos DIV:Div ELU:Elu EQUAL:Equal EXP:Exp
    FLOOR:Floor GREATER:Greater GREATER_EQUAL:GreaterOrEqual HARD_SWISH:HardSwish LESS:Less
    LESS_EQUAL:LessOrEqual LOG:Log LOGICAL_AND:And LOGICAL_NOT:Not LOGICAL_OR:Or LOGISTIC:Sigmoid
    MAXIMUM:Max MINIMUM:Min MUL:Mul NEG:Neg POW:Pow PRELU:PRelu RELU:Relu ROUND:Round SELECT:Where
    SELECT_V2:Where SIGN:Sign SIN:Sin SQRT:Sqrt SUB:Sub TANH:Tanh"""
_REDUCTIONS = """MEAN:ReduceMean REDUCE_MAX:ReduceMax REDUCE_MIN:ReduceMin REDUCE_PROD:ReduceProd
    SUM:ReduceSum"""


def _named(table: str) -> dict[str, str]:
    return dict(entry.split(":") for entry in table.split())


# Element by element


def _plainly(op: str) -> Formula:
    return lambda d, *inputs: d.node(op, *inputs)


def _clamp(low: float, high: float) -> Formula:
    return lambda d, x: d.node("Clip", x, d.number(low), d.number(high))


def _gelu(d: OperatorDraft, x: str) -> str:
    op = "FastGelu" if d.options.get("approximate") else "Gelu"
    return d.node(op, x, domain="com.microsoft")


def _dequantize(d: OperatorDraft, x: str) -> str:
    return x if d.input(0).scaling else d.node("Cast", x, to=d.output.dtype)


FORMULAS: dict[str, Formula] = {
    **{op: _plainly(plain_op) for op, plain_op in _named(_ELEMENTWISE).items()},
    **{op: _clamp(*bounds) for op, bounds in _CLAMPS.items()},
    "CAST": lambda d, x: d.node("Cast", x, to=d.output.dtype),
    "DEQUANTIZE": _dequantize,
    "GELU": _gelu,
    "LEAKY_RELU": lambda d, x: d.node("LeakyRelu", x, alpha=d.options["alpha"]),
    "NOT_EQUAL": lambda d, x, y: d.node("Not", d.node("Equal", x, y)),
    "QUANTIZE": lambda d, x: x,
    "RSQRT": lambda d, x: d.node("Reciprocal", d.node("Sqrt", x)),
    "SQUARE": lambda d, x: d.node("Pow", x, d.number(2)),
    "SQUARED_DIFFERENCE": lambda d, x, y: d.node("Pow", d.node("Sub", x, y), d.number(2)),
}


def _elementwise(formula: Formula, d: OperatorDraft) -> Placed:
    slots = range(len(d.operator.inputs))
    order = d.order(*slots)
    return Placed(formula(d, *(d.read(slot, order) for slot in slots)), order)


# Windows and products


def _window(d: OperatorDraft, sizes: Sequence[int], kernel: Sequence[int]) -> dict[str, Any]:
    """The attributes of a window that slides over an image of these sizes."""
    strides = [d.options[f"stride_{axis}"] for axis in "hw"]
    dilations = [d.options.get(f"dilation_{axis}_factor", 1) for axis in "hw"]
    totals = [
        max((-(-size // stride) - 1) * stride + (width - 1) * dilation + 1 - size, 0)
        if d.options["padding"] == "SAME"
        else 0
        for size, width, stride, dilation in zip(sizes, kernel, strides, dilations, strict=True)
    ]
    pads = [total // 2 for total in totals] + [total - total // 2 for total in totals]
    dilated = {"dilations": dilations} if dilations != [1, 1] else {}
    return {"kernel_shape": kernel, "strides": strides, "pads": pads, **dilated}


def _bias(d: OperatorDraft, slot: int, image: int = 0) -> list[str]:
    """The bias, if it adds anything: the format asks for one where the original had none."""
    if not d.has(slot) or (d.input(slot).data is not None and not d.numbers(slot).any()):
        return []
    first, second = d.input(image).scaling, d.input(1).scaling
    if first is None or second is None:
        return [d.read(slot)]
    # Kernels count it in the product of the two scales, whatever scale the file gives it.
    scale = first.scale * second.scale
    return [d.read(slot, scaling=Scaling(scale, np.zeros(scale.shape, np.int64), 0))]


def _conv(filter_order: Order, d: OperatorDraft) -> Placed:
    group = d.shape()[3] // d.shape(1)[filter_order[1]]
    reads = d.read(0, _IMAGE), d.read(1, filter_order), *_bias(d, 2)
    window = _window(d, d.shape()[1:3], d.shape(1)[1:3])
    return Placed(d.node("Conv", *reads, group=group, **window), _IMAGE)


def _transpose_conv(d: OperatorDraft) -> Placed:
    wanted, kernel = d.output_shape[1:3], d.shape(1)[1:3]
    window = _window(d, wanted, kernel)
    sizes = zip(wanted, d.shape(2)[1:3], kernel, window["strides"], strict=True)
    extra = [
        size - (given - 1) * stride - width + sum(window["pads"][axis::2])
        for axis, (size, given, width, stride) in enumerate(sizes)
    ]
    reads = d.read(2, _IMAGE), d.read(1, (3, 0, 1, 2)), *_bias(d, 3, image=2)
    return Placed(d.node("ConvTranspose", *reads, output_padding=extra, **window), _IMAGE)


def _pool(op: str, d: OperatorDraft) -> Placed:
    window = _window(d, d.shape()[1:3], [d.options["filter_height"], d.options["filter_width"]])
    return Placed(d.node(op, d.read(0, _IMAGE), **window), _IMAGE)


def _fully_connected(d: OperatorDraft) -> str:
    x, width = d.read(0), d.shape(1)[1]
    if len(d.output_shape) != 2:
        product = d.node("MatMul", x, d.read(1, (1, 0)))
        return d.node("Add", product, *bias) if (bias := _bias(d, 2)) else product
    if d.shape()[1:] != (width,):
        x = d.node("Reshape", x, shape=[-1, width])
    return d.node("Gemm", x, d.read(1), *_bias(d, 2), transB=1)


def _batch_matmul(d: OperatorDraft) -> str:
    def factor(slot: int, is_flipped: bool) -> str:
        *batch, rows, columns = plain(len(d.shape(slot)))
        return d.read(slot, (*batch, columns, rows) if is_flipped else None)

    flipped = (d.options.get(name, False) for name in ("adjoint_lhs", "adjoint_rhs"))
    return d.node("MatMul", *map(factor, (0, 1), flipped))


def _resize(mode: str, d: OperatorDraft) -> Placed:
    corners, halves = d.options.get("align_corners"), d.options.get("half_pixel_centers")
    grid = "align_corners" if corners else "half_pixel" if halves else "asymmetric"
    settings = {"coordinate_transformation_mode": grid}
    if mode == "nearest":
        settings["nearest_mode"] = "round_prefer_ceil" if corners or halves else "floor"
    sizes = [d.output_shape[axis] for axis in _IMAGE]
    return Placed(d.node("Resize", d.read(0, _IMAGE), sizes=sizes, mode=mode, **settings), _IMAGE)


def _blocks(op: str, d: OperatorDraft) -> Placed:
    return Placed(d.node(op, d.read(0, _IMAGE), blocksize=d.options["block_size"]), _IMAGE)


def _instance_norm(d: OperatorDraft) -> Placed:
    reads = d.read(0, _IMAGE), d.read(1), d.read(2)
    return Placed(d.node("InstanceNormalization", *reads, epsilon=d.options["epsilon"]), _IMAGE)


# Along axes


def _axis(order: Order, axis: Any) -> int:
    """Where one of the file's axes is in a layout."""
    return order.index(int(axis) % len(order))


def _along_last(op: str, d: OperatorDraft) -> Placed:
    order, beta = d.order(0), d.options.get("beta", 1)
    x = d.read(0, order)
    x = x if beta == 1 else d.node("Mul", x, d.number(beta))
    return Placed(d.node(op, x, axis=-1 if order[-1] == max(order) else _axis(order, -1)), order)


def _without(order: Order, axes: Sequence[int]) -> Order:
    """The layout that is left when these axes of it go."""
    left = [axis for place, axis in enumerate(order) if place not in axes]
    return tuple(map(sorted(left).index, left))


def _reduce(op: str, d: OperatorDraft) -> Placed:
    order, keeps = d.order(0), d.options.get("keep_dims", False)
    axes = sorted({_axis(order, axis) for axis in d.numbers(1).flat})
    result = d.node(op, d.read(0, order), axes=axes, keepdims=keeps)
    return Placed(result, order if keeps else _without(order, axes))


def _arg(op: str, d: OperatorDraft) -> str:
    places = d.node(op, d.read(0), axis=d.numbers(1).item(), keepdims=0)
    return d.node("Cast", places, to=d.output.dtype)


def _cumsum(d: OperatorDraft) -> Placed:
    order = d.order(0)
    axis = _axis(order, d.numbers(1).item())
    return Placed(d.node("CumSum", d.read(0, order), axis=axis, **d.options), order)


# Moving elements


def _concatenation(d: OperatorDraft) -> Placed:
    slots = range(len(d.operator.inputs))
    order = d.order(*slots)
    reads = (d.read(slot, order) for slot in slots)
    return Placed(d.node("Concat", *reads, axis=_axis(order, d.options.get("axis", 0))), order)


def _pack(d: OperatorDraft) -> str:
    axis = d.options["axis"]
    parts = (d.node("Unsqueeze", d.read(s), axes=[axis]) for s in range(len(d.operator.inputs)))
    return d.node("Concat", *parts, axis=axis)


def _unpack(d: OperatorDraft) -> list[Placed]:
    axis, count = d.options["axis"], len(d.operator.outputs)
    parts = d.node_with(count, "Split", d.read(0), split=[1] * count, axis=axis)
    order = plain(len(d.output_shape))
    return [Placed(d.node("Squeeze", part, axes=[axis]), order) for part in parts]


def _split(slot: int, axis_slot: int, d: OperatorDraft) -> list[Placed]:
    order, axis = d.order(slot), d.numbers(axis_slot).item()
    sizes = [shape[axis] for shape in d.output_shapes]
    x = d.read(slot, order)
    parts = d.node_with(len(sizes), "Split", x, split=sizes, axis=_axis(order, axis))
    return [Placed(part, order) for part in parts]


def _reshape(d: OperatorDraft) -> str:
    order = d.order(0)
    x = d.read(0, order if keeps_elements(d.shape(), order) else None)
    return d.node("Reshape", x, shape=d.output_shape)


def _transpose(d: OperatorDraft) -> Placed:
    """A move of the channels makes no node, until a reader needs the elements in that order."""
    held, perm = d.order(0), tuple(axis % len(d.shape()) for axis in d.numbers(1).tolist())
    if d.is_constant(0) or held == perm:
        return Placed(d.read(0, perm), plain(len(perm)))
    order = tuple(map(perm.index, held))
    if perm == channels_last(len(perm)) and order in channel_moves(len(perm)):
        return Placed(d.read(0, held), order)
    return Placed(d.read(0, perm), plain(len(perm)))


def _pad(d: OperatorDraft) -> Placed:
    order = d.order(0)
    if d.options.get("mode") == "SYMMETRIC":
        raise Untranslatable("ONNX has no such mode")
    pads = d.numbers(1)[list(order)].T.ravel().astype(np.int64)
    value = [d.node("Reshape", d.read(2), shape=[])] if d.has(2) else []
    mode = "reflect" if d.operator.op == "MIRROR_PAD" else "constant"
    return Placed(d.node("Pad", d.read(0, order), pads, *value, mode=mode), order)


def _sliced(d: OperatorDraft, cuts: Sequence[slice]) -> Placed:
    order, shape = d.order(0), d.shape()
    ranges = {axis: range(shape[axis])[cut] for axis, cut in enumerate(cuts)}
    ranges = {a: kept for a, kept in ranges.items() if kept != range(shape[a])} or {0: ranges[0]}
    settings = {
        "starts": [kept.start for kept in ranges.values()],
        # To ONNX, a stop of -1 is the last element.
        "ends": [kept.stop if kept.stop >= 0 else -1 - shape[a] for a, kept in ranges.items()],
        "axes": [_axis(order, axis) for axis in ranges],
        "steps": [kept.step for kept in ranges.values()],
    }
    return Placed(d.node("Slice", d.read(0, order), **settings), order)


def _slice(d: OperatorDraft) -> Placed:
    starts = zip(d.numbers(1).tolist(), d.output_shape, strict=True)
    return _sliced(d, [slice(start, start + size) for start, size in starts])


def _strided_slice(d: OperatorDraft) -> Placed:
    def marks(mask: str, axis: int) -> bool:
        return bool(d.options.get(f"{mask}_mask", 0) >> axis & 1)

    cuts, gone = [], []
    bounds = zip(*(d.numbers(slot).tolist() for slot in (1, 2, 3)), strict=True)
    for axis, (start, stop, step) in enumerate(bounds):
        start, stop = None if marks("begin", axis) else start, None if marks("end", axis) else stop
        if marks("shrink_axis", axis):
            stop, step = (start or 0) + 1 or None, 1
            gone.append(axis)
        cuts.append(slice(start, stop, step))
    name, order = _sliced(d, cuts)
    axes = [_axis(order, axis) for axis in gone]
    return Placed(d.node("Squeeze", name, axes=axes) if axes else name, _without(order, axes))


def _gather(d: OperatorDraft) -> Placed:
    axis = d.options.get("axis", 0)
    order = d.order(0) if len(d.shape(1)) == 1 else plain(len(d.shape()))
    result = d.node("Gather", d.read(0, order), d.read(1), axis=_axis(order, axis))
    return Placed(result, order if len(d.shape(1)) == 1 else plain(len(d.output_shape)))


def _reverse(d: OperatorDraft) -> Placed:
    rank = len(d.shape())
    axes = {axis % rank for axis in d.numbers(1).flat}
    return _sliced(d, [slice(None, None, -1 if axis in axes else 1) for axis in range(rank)])


def _tile(d: OperatorDraft) -> Placed:
    order = d.order(0)
    return Placed(d.node("Tile", d.read(0, order), repeats=d.numbers(1)[list(order)]), order)


def _as_filed(rule: Callable[[OperatorDraft], str]) -> Rule:
    """A rule whose result has the file's own layout."""
    return lambda d: Placed(rule(d), plain(len(d.output_shape)))


# Their kernels copy the stored numbers, and so do not heed the scale of their output.
MOVERS: dict[str, Rule] = {
    **dict.fromkeys(("EXPAND_DIMS", "RESHAPE", "SQUEEZE"), _as_filed(_reshape)),
    **dict.fromkeys(("MIRROR_PAD", "PAD", "PADV2"), _pad),
    "BROADCAST_TO": _as_filed(lambda d: d.node("Expand", d.read(0), shape=d.output_shape)),
    "DEPTH_TO_SPACE": partial(_blocks, "DepthToSpace"),
    "GATHER": _gather,
    "MAX_POOL_2D": partial(_pool, "MaxPool"),
    "RESIZE_NEAREST_NEIGHBOR": partial(_resize, "nearest"),
    "REVERSE_V2": _reverse,
    "SLICE": _slice,
    "SPACE_TO_DEPTH": partial(_blocks, "SpaceToDepth"),
    "SPLIT_V": partial(_split, 0, 2),
    "STRIDED_SLICE": _strided_slice,
    "TILE": _tile,
    "TRANSPOSE": _transpose,
    "UNPACK": _unpack,
}
RULES: dict[str, Rule] = {
    **MOVERS,
    **{op: partial(_elementwise, formula) for op, formula in FORMULAS.items()},
    **{op: partial(_reduce, plain_op) for op, plain_op in _named(_REDUCTIONS).items()},
    "ARG_MAX": _as_filed(partial(_arg, "ArgMax")),
    "ARG_MIN": _as_filed(partial(_arg, "ArgMin")),
    "AVERAGE_POOL_2D": partial(_pool, "AveragePool"),
    "BATCH_MATMUL": _as_filed(_batch_matmul),
    "CONCATENATION": _concatenation,
    "CONV_2D": partial(_conv, _IMAGE),
    "CUMSUM": _cumsum,
    "DEPTHWISE_CONV_2D": partial(_conv, (3, 0, 1, 2)),
    "EMBEDDING_LOOKUP": _as_filed(lambda d: d.node("Gather", d.read(1), d.read(0))),
    "FILL": _as_filed(lambda d: d.node("Expand", d.read(1), shape=d.output_shape)),
    "FULLY_CONNECTED": _as_filed(_fully_connected),
    "INSTANCE_NORM": _instance_norm,
    "L2_NORMALIZATION": partial(_along_last, "LpNormalization"),
    "LOG_SOFTMAX": partial(_along_last, "LogSoftmax"),
    "PACK": _as_filed(_pack),
    "RESIZE_BILINEAR": partial(_resize, "linear"),
    "SOFTMAX": partial(_along_last, "Softmax"),
    "SPLIT": partial(_split, 1, 0),
    "TRANSPOSE_CONV": _transpose_conv,
}
