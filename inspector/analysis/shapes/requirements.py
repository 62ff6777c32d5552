"""What operators ask of their inputs and attributes, and onnx's inference does not check.

Only numbers are compared: a symbol may turn out to fit.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress

from inspector.analysis.operands import slot_of
from inspector.analysis.shapes.facts import NO_ANSWER, Call, Dim, ShapeConflict, contradicts
from inspector.analysis.shapes.sizes import product

_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def require_fit(call: Call) -> None:
    """Raise a Mismatch if a standard operator cannot run so."""
    if call.op in _REQUIREMENTS:
        with suppress(*NO_ANSWER):
            _REQUIREMENTS[call.op](call)


def _text(shape: Sequence[Dim]) -> str:
    return f"[{','.join(str(size) if isinstance(size, int) else '?' for size in shape)}]"


def _require_shape(call: Call, index: int, role: str, wanted: Sequence[Dim]) -> None:
    if call.has(index) and contradicts(call.shape(index), wanted):
        raise ShapeConflict(f"{role} is {_text(call.shape(index))}, and must be {_text(wanted)}")


def _require_broadcast(call: Call, index: int, role: str, target: Sequence[Dim]) -> None:
    shape = call.shape(index)
    pairs = zip(reversed(shape), reversed(target), strict=False)
    if any(size != 1 and contradicts([size], [wanted]) for size, wanted in pairs):
        raise ShapeConflict(
            f"{role} is {_text(shape)}, which does not broadcast to {_text(target)}"
        )


def _convolution(call: Call) -> None:
    weight, group = call.shape(slot_of(call.op, 1)), call.attrs.get("group", 1)
    if contradicts(kernel := call.attrs.get("kernel_shape", weight[2:]), weight[2:]):
        raise ShapeConflict(
            f"kernel_shape is {_text(kernel)}, but the weight's is {_text(weight[2:])}"
        )
    if group < 1 or (isinstance(weight[0], int) and weight[0] % group):
        raise ShapeConflict(f"the weight {_text(weight)} does not divide into {group} groups")
    if call.op == "ConvTranspose":
        _require_shape(call, 2, "the bias", [weight[1] * group])
        _require_shape(call, 1, "the weight", [call.shape()[1], *weight[1:]])
    else:
        _require_shape(call, slot_of(call.op, 2), "the bias", weight[:1])


def _gemm(call: Call) -> None:
    rows, inner = call.shape(0)[:: -1 if call.attrs.get("transA") else 1]
    other, columns = call.shape(1)[:: -1 if call.attrs.get("transB") else 1]
    if contradicts([inner], [other]):
        raise ShapeConflict(f"the inner sizes {inner} and {other} differ")
    if call.opset >= 7:  # Before it, an attribute said how to broadcast.
        _require_broadcast(call, 2, "C", [rows, columns])


def _recurrence(call: Call) -> None:
    directions = 2 if call.attrs.get("direction") == "bidirectional" else 1
    hidden = call.attrs.get("hidden_size") or call.shape(2)[-1]
    rows = hidden * _GATES[call.op]
    _require_shape(call, 2, "R", [directions, rows, hidden])
    _require_shape(call, 1, "W", [directions, rows, call.shape()[-1]])
    _require_shape(call, 3, "B", [directions, 2 * rows])


def _quantisation(call: Call) -> None:
    if len(call.shape(1)) == 1 and call.shape(1) != (1,) and not call.attrs.get("block_size"):
        shape, axis = call.shape(), call.attrs.get("axis", 1)
        if not -len(shape) <= axis < len(shape):
            raise ShapeConflict(f"its input has no axis {axis}")
        _require_shape(call, 1, "the scale", [shape[axis]])


def _layer_normalisation(call: Call) -> None:
    normalised = call.shape()[call.attrs.get("axis", -1) :]
    # onnxruntime also takes a scale that is flattened.
    if contradicts([product(call.shape(1))], [product(normalised)]):
        _require_broadcast(call, 1, "the scale", call.shape())


def _prelu(call: Call) -> None:
    if call.opset >= 7:
        # onnxruntime broadcasts both ways.
        target = [None if size == 1 else size for size in call.shape()]
        _require_broadcast(call, 1, "the slope", target)


def _gather(call: Call) -> None:
    """Only from a shape or a table. The sizes of other data may be ones that `cost` assumed."""
    size = call.shape()[call.attrs.get("axis", 0)]
    for index in call.integers(1) if call.fact(0).values and isinstance(size, int) else ():
        if index not in range(-size, size):
            raise ShapeConflict(f"the index {index} is outside an axis of size {size}")


_REQUIREMENTS: dict[str, Callable[[Call], None]] = {
    **dict.fromkeys(("Conv", "ConvInteger", "ConvTranspose", "QLinearConv"), _convolution),
    **dict.fromkeys(_GATES, _recurrence),
    **dict.fromkeys(("QuantizeLinear", "DequantizeLinear"), _quantisation),
    "Gather": _gather,
    "Gemm": _gemm,
    "InstanceNormalization": lambda call: _require_shape(call, 1, "the scale", call.shape()[1:2]),
    "LayerNormalization": _layer_normalisation,
    "PRelu": _prelu,
}
