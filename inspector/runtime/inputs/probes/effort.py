"""A rough price for running a graph at given sizes, so that no sample takes long."""

import math
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from inspector.analysis.cost.work import work_of
from inspector.analysis.shapes.facts import Dim, Fact
from inspector.analysis.shapes.sizes import value_of
from inspector.analysis.shapes.trace import Step, Trace

# In multiply-adds, for an element: to write it, and to send it across the pipe and compare it.
_WRITING, _SENDING = 20, 400


class Price(NamedTuple):
    work: int
    # The elements of the largest tensor that is made.
    largest: int
    # Axes that would be empty or less: a window that no longer fits its input.
    vanished: int


class Effort:
    """Nodes with equal shapes are priced once."""

    def __init__(self, trace: Trace) -> None:
        self._steps: dict[Hashable, Step] = {}
        self._counts: Counter[Hashable] = Counter()
        ends = set(map(id, trace.graph.outputs))
        self._sent = Counter(fact.shape for fact in trace.inputs)
        for inner in trace.with_inner():
            for step in inner.steps:
                facts = (*step.call.inputs, *step.outputs)
                key = step.call.op, *(fact and fact.shape for fact in facts)
                self._steps.setdefault(key, step)
                self._counts[key] += 1
                made = zip(step.node.outputs, step.outputs, strict=True)
                self._sent.update(fact.shape for tensor, fact in made if id(tensor) in ends)

    def price(self, size_of: Callable[[str], int]) -> Price:
        @cache
        def number(dim: Dim) -> int:
            return size_of("") if dim is None else value_of(dim, size_of)

        def elements(shape: tuple[Dim, ...] | None) -> int:
            return abs(math.prod(map(number, shape or ())))

        def sized(fact: Fact) -> Fact:
            return fact.with_dims(number)

        work = _SENDING * sum(elements(shape) * count for shape, count in self._sent.items())
        largest, vanished = max(map(elements, self._sent), default=0), 0
        for key, step in self._steps.items():
            call = replace(step.call, inputs=tuple(f and sized(f) for f in step.call.inputs))
            outputs = list(map(sized, step.outputs))
            made = max((elements(fact.shape) for fact in outputs), default=0)
            macs = found.macs if (found := work_of(call, outputs)) else None
            if macs is None or not all(fact.has_rank for fact in outputs[:1]):
                # With nothing else to go by: every weight, once for each place of the longest axis.
                macs = size_of("") * max((elements(f.shape) for f in call.inputs if f), default=0)
            work += self._counts[key] * (abs(macs) + _WRITING * made)
            if call.op != "Constant" and any(
                f.shape != g.shape for f, g in zip(outputs, step.outputs, strict=True)
            ):
                largest = max(largest, made)
            if "kernel_shape" in call.attrs or "Conv" in call.op:
                vanished += any(number(dim) < 1 for fact in outputs for dim in fact.shape or ())
        return Price(work, largest, vanished)
