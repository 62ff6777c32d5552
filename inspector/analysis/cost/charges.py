"""Charges each node with its work, through loops, branches and function calls."""

from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple

from inspector.analysis.cost.memory import fact_bytes, used_outputs
from inspector.analysis.cost.results import Figures, total
from inspector.analysis.cost.work import work_of
from inspector.analysis.shapes.sizes import symbols_in
from inspector.analysis.shapes.symbols import is_local
from inspector.analysis.shapes.trace import Body, ShapeTrace, TraceStep
from inspector.graph.graph import Function
from inspector.graph.node import Node


class Charge(NamedTuple):
    """A call of a function has one for each operator inside, under that operator's name."""

    node: Node
    op: str
    figures: Figures
    reason: str | None = None


class Ledger:
    def __init__(self) -> None:
        self.chose_a_branch = False
        self._by_function: dict[ShapeTrace, list[tuple[str, Figures, str | None]]] = {}

    def charges(self, trace: ShapeTrace) -> list[Charge]:
        found = []
        for step in trace.steps:
            if not step.bodies:
                found.append(_charge(step))
            elif isinstance(step.bodies[0].trace.graph, Function):
                found += [Charge(step.node, *row) for row in self._function(step.bodies[0].trace)]
            else:
                found += self._with_bodies(step)
        return found

    def _function(self, trace: ShapeTrace) -> list[tuple[str, Figures, str | None]]:
        if trace not in self._by_function:
            groups = defaultdict(list)
            for charge in self.charges(trace):
                groups[charge.op, charge.reason].append(charge.figures)
            self._by_function[trace] = [
                (op, merged(parts), reason) for (op, reason), parts in groups.items()
            ]
        return self._by_function[trace]

    def _with_bodies(self, step: TraceStep) -> list[Charge]:
        bodies = [self._repeated(body) for body in step.bodies]
        if step.call.op == "If" and all(body.repeats == 1 for body in step.bodies):
            self.chose_a_branch = True
            bodies.sort(key=_dearness)
            bodies[0] = [_times(charge, 0) for charge in bodies[0]]
        size = _output_bytes(step)
        reason = _why_unknown(step) if size is None else None
        if not all(isinstance(body.repeats, int) for body in step.bodies):
            reason = "how often its body runs is not known"
        figures = Figures(1, int(reason is not None), activation_bytes=size)
        inner = [charge for body in bodies for charge in body]
        return [Charge(step.node, step.call.op, figures, reason), *inner]

    def _repeated(self, body: Body) -> list[Charge]:
        repeats = body.repeats if isinstance(body.repeats, int) else None
        return [_times(charge, repeats) for charge in self.charges(body.trace)]


def merged(parts: list[Figures]) -> Figures:
    """The parts of one node. A figure is unknown if that of a part is."""
    if len(parts) == 1:
        return parts[0]
    whole = total(parts)
    if not whole.uncounted and all(None not in (part.macs, part.elementwise) for part in parts):
        return whole
    names = ("macs", "elementwise", "activation_bytes")
    unknown: dict[str, Any] = {n: None for n in names for part in parts if getattr(part, n) is None}
    return replace(whole, **unknown)


def _dearness(charges: list[Charge]) -> tuple[int, int, int]:
    whole = total(charge.figures for charge in charges)
    # A branch that cannot be counted may be the dearer one.
    is_open = any(charge.figures.macs is None for charge in charges)
    return is_open, whole.macs or 0, whole.elementwise or 0


def _times(charge: Charge, repeats: int | None) -> Charge:
    figures = charge.figures
    if repeats == 0:
        return Charge(charge.node, charge.op, Figures(figures.nodes))
    macs, elementwise = (
        work and (repeats and work * repeats) for work in (figures.macs, figures.elementwise)
    )
    return charge._replace(figures=replace(figures, macs=macs, elementwise=elementwise))


def _charge(step: TraceStep) -> Charge:
    size = 0 if step.call.op == "Constant" else _output_bytes(step)
    work = work_of(step.call, step.outputs)
    if work is None:
        figures = Figures(1, 1, None, None, activation_bytes=size)
        return Charge(step.node, step.call.op, figures, "there is no formula for this operator")
    reason = _why_unknown(step) if size is None or None in work else None
    figures = Figures(1, int(reason is not None), *work, activation_bytes=size)
    return Charge(step.node, step.call.op, figures, reason)


def _output_bytes(step: TraceStep) -> int | None:
    sizes = list(map(fact_bytes, used_outputs(step)))
    return None if None in sizes else sum(filter(None, sizes))


def _why_unknown(step: TraceStep) -> str:
    if step.failure:
        return f"it cannot run at these sizes: {step.failure}"
    facts = [*filter(None, step.call.inputs), *used_outputs(step)]
    names = {name for fact in facts for dim in fact.shape or () for name in symbols_in(dim)}
    if names:
        return (
            "a size varies inside a body" if all(map(is_local, names)) else "a size depends on data"
        )
    if any(fact.kind != "tensor" or fact.dtype == "string" for fact in facts):
        return "strings, sequences and maps have no fixed size"
    if all(fact.has_rank for fact in facts):
        return "the work depends on the runtime's method"
    return "a shape is not known"
