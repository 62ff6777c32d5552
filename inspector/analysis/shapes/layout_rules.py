"""Sizes for the operators that broadcast, cut, join and reshape, where onnx needs plain numbers.

A rule gives the shape of each output. It leaves as None what it cannot tell.
"""

from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import TypeAlias

from inspector.analysis.operands import slot_of
from inspector.analysis.shapes.facts import Call, Dim, ShapeConflict, Undetermined
from inspector.analysis.shapes.sizes import (
    Expression,
    Size,
    at_most,
    ceil_divide,
    high,
    low,
    maximum,
    minimum,
    product,
)

Dims: TypeAlias = Sequence[Dim]
Rule: TypeAlias = Callable[[Call], Sequence[Dims]]

# Exporters write "to the end" as the largest int32 or int64.
_FAR = 2**31 - 1

BROADCASTING = frozenset(
    {"Add", "Sub", "Mul", "Div", "Mod", "Pow", "Min", "Max", "Sum", "Mean", "Where"}
    | {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "And", "Or", "Xor"}
    | {"BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "StringConcat"}
)


def broadcast(*shapes: Dims) -> list[Dim]:
    columns = zip_longest(*map(reversed, shapes), fillvalue=1)
    return [_broadcast_axis([d for d in column if d != 1]) for column in columns][::-1]


def _broadcast_axis(dims: list[Dim]) -> Dim:
    numbers = {dim for dim in dims if isinstance(dim, int)}
    if len(numbers) > 1:
        raise ShapeConflict(f"sizes {' and '.join(map(str, sorted(numbers)))} do not broadcast")
    if numbers or not dims:
        return numbers.pop() if numbers else 1
    result = dims[0]
    for dim in dims[1:]:
        # Either may turn out to be 1, so two symbols are not taken to be equal.
        result = None if result is None or dim is None else maximum(result, dim)
    return result


def _elementwise(call: Call) -> list[Dims]:
    if call.opset < 7:  # Then the second input was fitted to the first.
        return [call.shape()]
    return [broadcast(*map(call.shape, call.given()))]


def matrix_product(a: Dims, b: Dims) -> list[Dim]:
    return [*broadcast(a[:-2], b[:-2]), *a[-2:-1], *(b[-1:] if len(b) > 1 else ())]


def _reshape(call: Call) -> list[Dims]:
    source, target = call.shape(), call.elements(1, "shape")
    if not call.attrs.get("allowzero"):
        target = [source[axis] if size == 0 else size for axis, size in enumerate(target)]
    # A computed size that may be negative may be the -1.
    target = [None if isinstance(size, Expression) and size.low < 0 else size for size in target]
    open_axes = [axis for axis, size in enumerate(target) if size in (-1, None)]
    if len(open_axes) == 1:
        target[open_axes[0]] = _left_over(source, [s for s in target if s not in (-1, None)])
    elif not open_axes:
        _require_equal_counts(product(source), product(target))
    return [[None if size == -1 else size for size in target]]


def _left_over(source: Sequence[Size], taken: Sequence[Size]) -> Dim:
    above, below = list(source), []
    for size in taken:
        if size in above and size != 0:
            above.remove(size)
        else:
            below.append(size)
    count, divisor = product(above), product(below)
    if count is None or not divisor:
        return None
    if isinstance(count, int) and isinstance(divisor, int) and count % divisor:
        raise ShapeConflict(f"{product(source)} elements do not divide by {product(taken)}")
    return count // divisor


def _require_equal_counts(before: Dim, after: Dim) -> None:
    if isinstance(before, int) and isinstance(after, int) and before != after:
        raise ShapeConflict(f"{before} elements cannot be reshaped into {after}")


def _flatten(call: Call) -> list[Dims]:
    shape, axis = call.shape(), call.attrs.get("axis", 1)
    return [[product(shape[:axis]), product(shape[axis:])]]


def _squeeze(call: Call) -> list[Dims]:
    shape = call.shape()
    if "axes" in call.attrs or call.has(1) or any(_may_be_one(size) for size in shape):
        raise Undetermined
    return [[size for size in shape if size != 1]]


def _may_be_one(size: Size) -> bool:
    return isinstance(size, Expression) and size.low <= 1


def _concat(call: Call) -> list[Dims]:
    axis, shapes = call.attrs.get("axis", 1), list(map(call.shape, call.given()))
    # The other axes are equal in all inputs, so the plainest spelling of each will do.
    result = [min(sizes, key=_complexity) for sizes in zip(*shapes, strict=True)]
    result[axis] = sum(shape[axis] for shape in shapes)
    return [result]


def _complexity(size: Size) -> int:
    return size.weight if isinstance(size, Expression) else 0


def _split(call: Call) -> list[Dims]:
    shape, axis, count = call.shape(), call.attrs.get("axis", 0), len(call.outputs)
    each = ceil_divide(shape[axis], count) if "num_outputs" in call.attrs else shape[axis] // count
    last = shape[axis] - each * (count - 1) if "num_outputs" in call.attrs else each
    sizes = call.elements(1, "split", [each] * (count - 1) + [last])
    return [_replaced(shape, {axis: size}) for size in sizes]


def slice_arguments(call: Call) -> list[tuple[int, Dim, Dim, Dim]]:
    """The axis, start, end and step of each cut."""
    starts, ends = call.elements(1, "starts"), call.elements(2, "ends")
    axes = call.integers(3, "axes", range(len(starts)))
    return list(zip(axes, starts, ends, call.elements(4, default=[1] * len(axes)), strict=True))


def _slice(call: Call) -> list[Dims]:
    shape = call.shape()
    cuts = {axis: _slice_length(shape[axis], *cut) for axis, *cut in slice_arguments(call)}
    return [_replaced(shape, cuts)]


def _slice_length(size: Size, start: Dim, end: Dim, step: Dim) -> Dim:
    if start is None or end is None or not isinstance(step, int):
        return None
    if step > 0:
        first, last = _position(start, size, 0, size), _position(end, size, 0, size)
    elif low(end) >= _FAR:
        return None  # onnxruntime and the specification disagree on this.
    else:
        last, first = _position(start, size, 0, size - 1), _position(end, size, -1, size - 1)
    if first is None or last is None:
        return None
    return ceil_divide(maximum(last - first, 0), abs(step))


def _position(index: Size, size: Size, first: Size, last: Size) -> Dim:
    if isinstance(index, int) and isinstance(size, Expression) and abs(index) >= _FAR:
        return last if index > 0 else first
    if at_most(0, index):
        return minimum(index, last)
    return maximum(index + size, first) if high(index) < 0 else None


def _pad(call: Call) -> list[Dims]:
    shape, pads = call.shape(), call.elements(1, "pads")
    axes = call.integers(3, default=range(len(shape)))
    sides = zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True)
    sizes = {axis: None if None in (a, b) else shape[axis] + a + b for axis, a, b in sides}
    return [_replaced(shape, sizes)]


def _tile(call: Call) -> list[Dims]:
    return [[product(pair) for pair in zip(call.shape(), call.elements(1), strict=True)]]


def _range(call: Call) -> list[Dims]:
    (start,), (end,), (step,) = (call.elements(index) for index in range(3))
    if None in (start, end) or not isinstance(step, int | float):
        raise Undetermined
    distance = _whole(end) - _whole(start)
    return [[maximum(ceil_divide(distance if step > 0 else -distance, _whole(abs(step))), 0)]]


def _whole(number: Size | float) -> Size:
    if isinstance(number, float) and not number.is_integer():
        raise Undetermined
    return int(number) if isinstance(number, float) else number


def _top_k(call: Call) -> list[Dims]:
    count = call.attrs["k"] if "k" in call.attrs else call.elements(1)[0]
    return [_replaced(call.shape(), {call.attrs.get("axis", -1): count})] * 2


def _one_hot(call: Call) -> list[Dims]:
    shape: list[Dim] = list(call.shape())
    shape.insert(call.attrs.get("axis", -1) % (len(shape) + 1), _whole(call.elements(1)[0]))
    return [shape]


def _depth_to_space(call: Call) -> list[Dims]:
    (batch, depth, height, width), block = call.shape(), call.attrs["blocksize"]
    return [[batch, depth // block**2, height * block, width * block]]


def _space_to_depth(call: Call) -> list[Dims]:
    (batch, depth, height, width), block = call.shape(), call.attrs["blocksize"]
    return [[batch, depth * block**2, height // block, width // block]]


def _compress(call: Call) -> list[Dims]:
    return [_replaced(call.shape(), {call.attrs["axis"]: None}) if "axis" in call.attrs else [None]]


def _replaced(shape: Dims, sizes: dict[int, Dim]) -> list[Dim]:
    result = list(shape)
    for axis, size in sizes.items():
        result[axis] = size
    return result


LAYOUT_RULES: dict[str, Rule] = {
    **dict.fromkeys(BROADCASTING, _elementwise),
    **dict.fromkeys(
        ("MatMul", "MatMulInteger", "QLinearMatMul"),
        lambda call: [matrix_product(call.shape(0), call.shape(slot_of(call.op, 1)))],
    ),
    "Expand": lambda call: [broadcast(call.shape(), call.elements(1))],
    "ConstantOfShape": lambda call: [call.elements(0)],
    "Reshape": _reshape,
    "Flatten": _flatten,
    "Squeeze": _squeeze,
    "Concat": _concat,
    "Split": _split,
    "Slice": _slice,
    "Pad": _pad,
    "Tile": _tile,
    "Range": _range,
    "TopK": _top_k,
    "OneHot": _one_hot,
    "Compress": _compress,
    "DepthToSpace": _depth_to_space,
    "SpaceToDepth": _space_to_depth,
}
