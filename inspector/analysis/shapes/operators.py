"""The outputs of one operator: what onnx infers, completed by the symbolic rules."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

from inspector.analysis.shapes.facts import (
    NO_ANSWER,
    NOTHING,
    Call,
    Dim,
    Fact,
    ShapeConflict,
    is_small,
    tensor_fact,
)
from inspector.analysis.shapes.fused_rules import FUSED_RULES
from inspector.analysis.shapes.layout_rules import BROADCASTING, LAYOUT_RULES
from inspector.analysis.shapes.onnx_inference import ask_onnx
from inspector.analysis.shapes.requirements import require_fit
from inspector.analysis.shapes.sizes import known_at_least
from inspector.analysis.shapes.value_rules import FOLLOWED_TYPES, VALUE_RULES, output_values
from inspector.analysis.shapes.window_rules import WINDOW_RULES
from inspector.graph.operators import schema_of

_SHAPE_RULES = LAYOUT_RULES | WINDOW_RULES
_INT64_MAX = 2**63 - 1


class InferredOutputs(NamedTuple):
    outputs: Sequence[Fact]
    is_symbolic: bool = False  # Whether the rules knew more than onnx.
    failure: str | None = None


def cache_key(call: Call) -> Hashable:
    """Equal for calls with equal outcomes. The value of a scale or a bias does not matter."""
    shapes = (fact.shape for fact in call.inputs if fact is not None)
    if call.op in BROADCASTING and not all(
        shape is not None and is_small(shape) for shape in shapes
    ):
        inputs = tuple(fact and fact._replace(values=None) for fact in call.inputs)
        return replace(call, inputs=inputs).key()
    return call.key()


def apply_operator(call: Call) -> InferredOutputs:
    try:
        outcome = _apply(call)
        return outcome._replace(outputs=[fact.with_dims(_checked) for fact in outcome.outputs])
    except ShapeConflict as error:
        # Where an input's type is unknown, onnx objects to just that.
        is_fair = all(call.fact(index).is_typed for index in call.given())
        return InferredOutputs((), failure=str(error) if is_fair else None)
    except NO_ANSWER:
        return InferredOutputs(())


def _apply(call: Call) -> InferredOutputs:
    schema = schema_of(call.op, call.domain, call.opset)
    rule = FUSED_RULES.get((call.domain, call.op))
    if schema is None or (rule and call.domain):
        return InferredOutputs(rule(call) if rule else (), is_symbolic=True)
    call = _as_specified(call)
    plain = ask_onnx(call, schema)
    if call.domain:
        return InferredOutputs(plain)
    require_fit(call)
    outputs = _with_rule(call, plain)
    is_symbolic = outputs != plain
    if outputs and call.op in VALUE_RULES:
        outputs[0] = _with_values(call, outputs[0])
    return InferredOutputs(outputs, is_symbolic)


def _as_specified(call: Call) -> Call:
    """Exporters take two liberties that onnxruntime allows and onnx does not."""
    first = call.fact(0)
    if call.op == "STFT" and first.shape is not None and len(first.shape) == 2:
        return replace(call, inputs=(first._replace(shape=(*first.shape, 1)), *call.inputs[1:]))
    if call.op == "Range":
        scalars = [f._replace(shape=()) if f and f.shape == (1,) else f for f in call.inputs]
        return replace(call, inputs=tuple(scalars))
    return call


def _with_rule(call: Call, plain: list[Fact]) -> list[Fact]:
    try:
        shapes = _SHAPE_RULES[call.op](call) if call.op in _SHAPE_RULES else ()
    except NO_ANSWER:
        shapes = ()
    refined = [_refined(fact, shape) for fact, shape in zip(plain, shapes, strict=False)]
    return refined + plain[len(refined) :]


def _refined(fact: Fact, shape: Sequence[Dim]) -> Fact:
    if fact == NOTHING:
        return fact
    if fact.shape is not None and len(fact.shape) == len(shape):
        shape = [old if new is None else new for old, new in zip(fact.shape, shape, strict=True)]
    return tensor_fact(fact.dtype, shape)


def _with_values(call: Call, fact: Fact) -> Fact:
    if fact.dtype not in FOLLOWED_TYPES or fact.shape is None or not is_small(fact.shape):
        return fact
    try:
        return fact._replace(values=output_values(call, fact))
    except NO_ANSWER:
        return fact


def _checked(dim: Dim) -> Dim:
    if isinstance(dim, int) and not 0 <= dim <= _INT64_MAX:
        raise ShapeConflict(f"an axis of its output would have the size {dim}")
    return None if dim is None or isinstance(dim, float) else known_at_least(dim, 0)
