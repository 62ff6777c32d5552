"""The memory that computed tensors take."""

from functools import cache

from inspector.analysis.cost.work import count
from inspector.analysis.dependence import constant_nodes
from inspector.analysis.shapes.facts import Fact, Undetermined
from inspector.analysis.shapes.trace import ShapeTrace, TraceStep
from inspector.graph.node import Node, node_reads
from inspector.graph.storage.tensors import packed_bytes
from inspector.graph.value_type import dtype_code


def fact_bytes(fact: Fact) -> int | None:
    if fact.dtype in (None, "string"):
        return None
    try:
        return packed_bytes(dtype_code(fact.dtype), count(fact.shape))
    except Undetermined:
        return None


def used_outputs(step: TraceStep) -> list[Fact]:
    return [fact for fact, used in zip(step.outputs, step.call.outputs, strict=True) if used]


def peak_memory(main: ShapeTrace) -> tuple[int, Node | None]:
    """The most bytes that are alive at once, and the node that runs then.

    Nodes run in the model's order. A tensor lives until its last reader has finished, and none is
    overwritten in place. What depends on weights alone counts as a weight.
    """

    @cache
    def peak_of(trace: ShapeTrace) -> tuple[int, Node | None]:
        inputs = zip(trace.graph.inputs, trace.inputs, strict=True) if trace is main else ()
        alive = {id(tensor): fact_bytes(fact) or 0 for tensor, fact in inputs}
        reads = [node_reads(step.node) for step in trace.steps]
        last_read = {id(t): index for index, tensors in enumerate(reads) for t in tensors}
        last_read.update((id(tensor), len(reads)) for tensor in trace.graph.outputs)
        fixed = constant_nodes(step.node for step in trace.steps)
        held = sum(alive.values())
        peak: tuple[int, Node | None] = held, None
        for index, (step, tensors) in enumerate(zip(trace.steps, reads, strict=True)):
            if id(step.node) in fixed:
                continue
            pairs = zip(step.node.outputs, step.outputs, strict=True)
            made = {id(tensor): fact_bytes(fact) or 0 for tensor, fact in pairs if tensor.name}
            inside = [peak_of(body.trace)[0] for body in step.bodies if body.repeats != 0]
            if (needed := held + max([sum(made.values()), *inside])) > peak[0]:
                peak = needed, step.node
            alive.update(made)
            held += sum(made.values())
            ended = [key for key in (*map(id, tensors), *made) if last_read.get(key, 0) <= index]
            held -= sum(alive.pop(key, 0) for key in ended)
        return peak

    return peak_of(main)
