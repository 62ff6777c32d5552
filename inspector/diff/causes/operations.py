"""One side of a region as plain steps, so that fused and quantised forms line up."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from inspector.analysis.operands import (
    before_conversion,
    converted_input,
    plain_inputs,
    plain_op,
)
from inspector.diff.differences.weights import Weight, weight_behind
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor


@dataclass(frozen=True, eq=False)
class Step:
    op: str
    node: Node
    operands: tuple["Operand", ...]
    # A bias or an activation that `node` has built in. The attributes belong to its main step.
    built_in: bool = False


# A weight, an earlier step, a paired tensor by the reference's name, or something not followed.
Operand: TypeAlias = Weight | Step | str | None


def steps_of(nodes: Sequence[Node], borders: Mapping[str, str], *, relaid: bool) -> list[Step]:
    """`borders` gives this side's input tensors the reference's names.

    Conversions make no step, and nor does a Transpose where the sides' layouts differ.
    """
    sources: dict[str, Operand] = dict(borders)

    def operand(tensor: Tensor) -> Operand:
        while tensor.name not in sources:
            if (weight := weight_behind(tensor)) is not None:
                return weight
            # A conversion that several regions share may be listed with another one.
            earlier = before_conversion(tensor)
            if earlier is None:
                return None
            tensor = earlier
        return sources[tensor.name]

    steps: list[Step] = []
    for node in nodes:
        if not node.outputs or weight_behind(node.outputs[0]) is not None:
            continue
        passed = node.inputs[0] if relaid and node.op == "Transpose" else converted_input(node)
        if passed is None:
            steps += _expanded(node, [operand(tensor) for tensor in plain_inputs(node)])
        result = steps[-1] if passed is None else operand(passed)
        sources.update((tensor.name, result) for tensor in node.outputs if tensor.name)
    return steps


def _expanded(node: Node, operands: list[Operand]) -> Iterator[Step]:
    op = plain_op(node.op)
    flipped = (1, 2) if node.op == "DynamicQuantizeLSTM" else (1,) * node.attrs.get("transB", 0)
    for slot in flipped:
        if slot < len(operands) and isinstance(weight := operands[slot], Weight):
            operands[slot] = weight.transposed()
    if op not in ("Conv", "Gemm", "MatMul"):
        yield Step(op, node, tuple(operands))
        return
    step = Step("Conv" if op == "Conv" else "MatMul", node, tuple(operands[:2]))
    yield step
    for addend in operands[2:]:
        if addend is not None:
            yield (step := Step("Add", node, (step, addend), built_in=True))
    if activation := node.attrs.get("activation"):
        yield Step(str(activation), node, (step,), built_in=True)
