"""What If, Loop and Scan give to their bodies, and make of what comes back."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from inspector.analysis.shapes.facts import (
    Call,
    Dim,
    Fact,
    ShapeConflict,
    Undetermined,
    either,
    tensor_fact,
    without_shape,
)
from inspector.analysis.shapes.sizes import maximum
from inspector.analysis.shapes.trace import Body, ShapeTrace
from inspector.graph.graph import Graph
from inspector.graph.value_type import declared_type

Enter: TypeAlias = Callable[[Graph, Sequence[Fact]], ShapeTrace]
Result: TypeAlias = tuple[Sequence[Fact], Sequence[Body]]
Bodies: TypeAlias = Mapping[str, Graph]

_TRUE = (1,)


def _if(call: Call, bodies: Bodies, enter: Enter) -> Result:
    then, otherwise = enter(bodies["then_branch"], ()), enter(bodies["else_branch"], ())
    _require_same_types(then.outputs, otherwise.outputs, "its branches give {} and {}")
    condition = call.fact(0).values
    if condition in (_TRUE, (0,)):
        taken, skipped = (then, otherwise) if condition == _TRUE else (otherwise, then)
        return taken.outputs, [Body(taken, 1), Body(skipped, 0)]
    return list(map(either, then.outputs, otherwise.outputs)), [Body(then, 1), Body(otherwise, 1)]


def _loop(call: Call, bodies: Bodies, enter: Enter) -> Result:
    body = bodies["body"]
    counter, condition = (_single(declared_type(tensor).shape) for tensor in body.inputs[:2])
    fixed = [tensor_fact("int64", counter), Fact("tensor", "bool", condition, values=_TRUE)]
    start = [call.fact(index) for index in range(2, len(call.inputs))]
    trace, carried = _settle(start, lambda state: enter(body, [*fixed, *state]), first_output=1)

    limit: Dim = None
    if (not call.has(1) or call.fact(1).values == _TRUE) and trace.outputs[0].values == _TRUE:
        (limit,) = call.fact(0).values or (None,)  # type: ignore[assignment]
    trips = None if limit is None else maximum(limit, 0)
    stacked = [_stacked(fact, 0, trips) for fact in trace.outputs[1 + len(start) :]]
    return [*carried, *stacked], [Body(trace, trips)]


def _single(declared: Sequence[object] | None) -> tuple[int, ...]:
    """Some exporters declare the counter and the condition with the shape [1]."""
    return (1,) if declared == (1,) else ()


def _scan(call: Call, bodies: Bodies, enter: Enter) -> Result:
    states = len(call.inputs) - call.attrs["num_scan_inputs"]
    if call.opset < 9 or not 0 <= states < len(call.inputs):  # Opset 8 had a batch axis.
        raise Undetermined
    scanned = range(states, len(call.inputs))
    axes = call.attrs.get("scan_input_axes", [0] * len(scanned))
    slices = [_sliced(call.fact(index), axis) for index, axis in zip(scanned, axes, strict=True)]
    trips = call.shape(states)[axes[0]] if call.fact(states).shape else None
    start = [call.fact(index) for index in range(states)]
    trace, carried = _settle(start, lambda state: enter(bodies["body"], [*state, *slices]), 0)

    pieces = trace.outputs[states:]
    axes = call.attrs.get("scan_output_axes", [0] * len(pieces))
    stacked = [_stacked(fact, axis, trips) for fact, axis in zip(pieces, axes, strict=True)]
    return [*carried, *stacked], [Body(trace, trips)]


def _settle(
    start: Sequence[Fact], run: Callable[[Sequence[Fact]], ShapeTrace], first_output: int
) -> tuple[ShapeTrace, Sequence[Fact]]:
    """Forget what a pass changes of the carried values, until what is left holds in every pass."""
    carried = [fact._replace(values=None) for fact in start]
    for _ in range(3):
        trace = run(carried)
        after = trace.outputs[first_output : first_output + len(carried)]
        _require_same_types(carried, after, "its body takes {} and gives back {}")
        widened = [either(*pair) for pair in zip(carried, after, strict=True)]
        if widened == carried:
            return trace, carried
        carried = widened
    carried = list(map(without_shape, carried))
    return run(carried), carried


def _require_same_types(first: Sequence[Fact], second: Sequence[Fact], fault: str) -> None:
    for one, other in zip(first, second, strict=False):
        if one.dtype and other.dtype and one.dtype != other.dtype:
            raise ShapeConflict(fault.format(one.dtype, other.dtype))


def _sliced(fact: Fact, axis: int) -> Fact:
    if fact.shape is None:
        return fact
    shape = list(fact.shape)
    del shape[axis]
    return fact._replace(shape=tuple(shape), values=None)


def _stacked(fact: Fact, axis: int, count: Dim) -> Fact:
    if fact.shape is None:
        return fact
    shape = list(fact.shape)
    shape.insert(axis % (len(shape) + 1), count)
    return fact._replace(shape=tuple(shape), values=None)


CONTROL_FLOW: dict[str, Callable[[Call, Bodies, Enter], Result]] = {
    "If": _if,
    "Loop": _loop,
    "Scan": _scan,
}
