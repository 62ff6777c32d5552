"""A rough price for running a graph at given sizes, so that no sample takes long."""

import math
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import cache
from typing import NamedTuple, TypeAlias

from inspector.analysis.cost.work import work_of
from inspector.analysis.shapes.facts import Dim
from inspector.analysis.shapes.sizes import value_of
from inspector.analysis.shapes.trace import ShapeTrace, TraceStep

# How many nodes there are of each kind, inside loops of which lengths.
_Tally: TypeAlias = Counter[tuple[Hashable, tuple[Dim, ...]]]

# In multiply-adds, for an element: to write it, and to send it across the pipe and compare it.
_WRITING, _SENDING = 20, 400


class Price(NamedTuple):
    work: int
    # The elements of the largest tensor that is made.
    largest: int
    # Axes that would be empty or less: a window that no longer fits its input.
    vanished: int


class Effort:
    """What a run at some sizes would cost. Nodes with equal shapes are priced once."""

    def __init__(self, trace: ShapeTrace) -> None:
        self._steps: dict[Hashable, TraceStep] = {}
        self._tallies: dict[ShapeTrace, _Tally] = {}
        self._tally = self._tallied(trace)
        ends = set(map(id, trace.graph.outputs))
        made = (both for s in trace.steps for both in zip(s.node.outputs, s.outputs, strict=True))
        outputs = [fact for tensor, fact in made if id(tensor) in ends]
        self._sent = Counter(fact.shape for fact in (*trace.inputs, *outputs))

    def price(self, symbols: Mapping[str, int]) -> Price:
        """A size that depends on data is taken to be that of the longest free axis."""
        longest = max(symbols.values(), default=1)

        @cache
        def number(dim: Dim) -> int:
            return longest if dim is None else value_of(dim, lambda s: symbols.get(s, longest))

        def elements(shape: tuple[Dim, ...] | None) -> int:
            return abs(math.prod(map(number, shape or ())))

        largest, vanished, works = max(map(elements, self._sent), default=0), 0, {}
        for key, step in self._steps.items():
            inputs = tuple(fact and fact.with_dims(number) for fact in step.call.inputs)
            outputs = [fact.with_dims(number) for fact in step.outputs]
            made = max((elements(fact.shape) for fact in outputs), default=0)
            work = work_of(replace(step.call, inputs=inputs), outputs)
            macs = 0 if step.bodies else work and work.macs
            if macs is None:
                # With nothing else to go by: every weight, once for each place of the longest axis.
                macs = longest * max((elements(fact.shape) for fact in inputs if fact), default=0)
            works[key] = abs(macs) + _WRITING * made
            largest = max(largest, made)
            if "kernel_shape" in step.call.attrs or "Conv" in step.call.op:
                vanished += any(number(dim) < 1 for fact in outputs for dim in fact.shape or ())
        total = sum(works[key] * elements(loops) * n for (key, loops), n in self._tally.items())
        sent = sum(elements(shape) * count for shape, count in self._sent.items())
        return Price(total + _SENDING * sent, largest, vanished)

    def _tallied(self, trace: ShapeTrace) -> _Tally:
        if trace not in self._tallies:
            tally: _Tally = Counter()
            for step in trace.steps:
                key = step.call.op, *(f and f.shape for f in (*step.call.inputs, *step.outputs))
                self._steps.setdefault(key, step)
                tally[key, ()] += 1
                for body, repeats in step.bodies:
                    outer = () if repeats == 1 else (repeats,)
                    for (inner, loops), count in self._tallied(body).items():
                        tally[inner, (*outer, *loops)] += count
            self._tallies[trace] = tally
        return self._tallies[trace]
