"""The candidate's run, step by step, with the reference's value in the place of each pair.

So an error stays in the region that makes it, and all below a fault still pairs exactly.
"""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial

from inspector.analysis.layouts import permuted
from inspector.base.progress import Progress
from inspector.diff.measures.nearness import value_error
from inspector.diff.pairing.borders import with_repeats_told_apart
from inspector.diff.pairing.breaks import with_first_break
from inspector.diff.pairing.pairing import Pairing
from inspector.diff.pairing.proposals import Ancestry, Proposal, Unpaired, stored_as
from inspector.diff.pairing.rules import Rules
from inspector.diff.pairing.sure_rules import Decision
from inspector.diff.pairing.trace import ReferenceTrace
from inspector.diff.pairs import SAME, TensorPair
from inspector.runtime.connection import Reply
from inspector.runtime.evaluation import Evaluation
from inspector.runtime.flow import Step
from inspector.runtime.held import Held


def pair_tensors(
    trace: ReferenceTrace, candidate: Evaluation, given: Iterable[TensorPair], progress: Progress
) -> Pairing:
    """The pairing of two graphs. It leaves the reference's values in `candidate`."""
    pairing = with_first_break(trace, candidate, _Walk(trace, candidate, given).run(progress))
    return with_repeats_told_apart(trace, candidate.flow, pairing)


@dataclass(order=True)
class _Parked:
    """A tensor that equals nothing. It waits, so that surer ones take their partners first."""

    distance: float
    name: str
    tensor: Unpaired = field(compare=False)
    proposals: list[Proposal] = field(compare=False)


class _Walk:
    """One such run, which pairs as it goes. The interface or the user settled `given`."""

    def __init__(
        self, trace: ReferenceTrace, evaluation: Evaluation, given: Iterable[TensorPair]
    ) -> None:
        self._trace = trace
        self._evaluation = evaluation
        self._flow = flow = evaluation.flow
        self._rules = Rules(trace, evaluation)
        self._given = {pair.candidate: pair for pair in given}
        self._errors: dict[str, Reply | float] = {}
        self._same: set[str] = set()
        for pair in self._given.values():
            if pair.paired_by == "map" or pair.candidate not in flow.outputs:
                self._rules.reserve(pair.reference)
        self._ancestries: dict[str, Ancestry] = {}
        self._parked: list[_Parked] = []
        self._waiting = [sum(name in flow.varying for name in step.reads) for step in flow.steps]
        self._ready = [step.index for step in flow.varying_steps if not self._waiting[step.index]]

    def run(self, progress: Progress) -> Pairing:
        for tensor in self._flow.model.graph.inputs:
            if tensor.name in self._given:
                self._record(self._given[tensor.name])
            self._release(tensor.name, live=False)
            self._release(tensor.name, live=True)
        total = sum(map(bool, self._waiting)) + len(self._ready)
        done = 0
        while self._ready or self._parked:
            progress.report("Pairing tensors", done, total)
            if self._ready:
                self._take(self._flow.steps[heapq.heappop(self._ready)])
                done += 1
            else:
                self._reconsider(heapq.heappop(self._parked))
        for name in self._given.keys() - self._rules.pairs.keys():
            self._impose(name, self._evaluation.value(name))  # It depends on no input.
        return Pairing(self._rules.pairs, self._errors, self._same, set(self._given))

    def _take(self, step: Step) -> None:
        self._evaluation.advance(step)
        for name in step.outputs:
            self._release(name, live=False)
            held = self._evaluation.made(name)
            if name in self._given:
                self._impose(name, held)
            elif name in self._flow.level:
                self._ancestries[name] = self._ancestry(step)
                if held is not None and self._park_unless_sure(name, held):
                    continue
            self._release(name, live=True)

    def _park_unless_sure(self, name: str, held: Held) -> bool:
        if not self._rules.may_pair(name, held):
            return False
        ancestry = self._ancestries[name]
        # A Transpose with the wrong order would otherwise pass for a change of layout.
        turned = ancestry.turned and self._flow.op_of(name) != "Transpose"
        tensor = Unpaired(self._trace, held, turned, stored_as(self._flow, name, held))
        found = self._rules.sure_partner(name, tensor, ancestry) if tensor.forms else []
        if isinstance(found, tuple):
            self._accept(name, tensor, found)
        elif found:
            least = min(proposal.distance for proposal in found)
            heapq.heappush(self._parked, _Parked(least, name, tensor, found))
            return True
        return False

    def _reconsider(self, parked: _Parked) -> None:
        name, tensor = parked.name, parked.tensor
        decision = self._rules.likely_partner(
            name, tensor, self._ancestries[name], parked.proposals
        )
        if decision is not None:
            self._accept(name, tensor, decision)
        self._release(name, live=True)

    def _accept(self, name: str, tensor: Unpaired, decision: Decision) -> None:
        proposal, how = decision
        pair = TensorPair(proposal.reference, name, how, proposal.relation)
        self._record(pair)
        self._substitute(pair, tensor.held)

    def _impose(self, name: str, held: Held | None) -> None:
        pair = self._given[name]
        expected = self._trace.evaluation.preview(pair.reference)
        got = None if held is None else held.preview()
        if got and got.shape is not None and len(pair.relation.axes or got.shape) != len(got.shape):
            pair = replace(pair, relation=SAME)
        self._record(pair)
        if held is None or got is None or expected is None or not (expected.exists and got.exists):
            return
        self._evaluation.previews.setdefault(name, got)
        if got.shape is None or expected.shape is None:
            # The child measures only tensors. An output may be a sequence or a map too.
            values = self._trace.held(pair.reference).fetch(), held.fetch()
            self._errors[name] = value_error(*values)
        elif expected.elements is None or got.elements is None:
            self._measure(pair, held)
        elif permuted(got.shape, pair.relation.axes) == expected.shape:
            self._substitute(pair, held)
        else:
            self._measure(pair, held)

    def _record(self, pair: TensorPair) -> None:
        self._rules.record(pair)
        turned = pair.relation.axes is not None
        self._ancestries[pair.candidate] = Ancestry(frozenset([pair.reference]), 0, turned)

    def _measure(self, pair: TensorPair, held: Held) -> None:
        got = pair.relation.held_to_reference(held)
        expected = self._trace.held(pair.reference)
        self._errors[pair.candidate] = expected.error_of(got, pair.candidate in self._flow.exposed)
        if got is expected:
            self._same.add(pair.candidate)

    def _substitute(self, pair: TensorPair, held: Held) -> None:
        self._measure(pair, held)
        self._evaluation.replace(pair.candidate, partial(self._rules.stand_in, held.type, pair))

    def _ancestry(self, step: Step) -> Ancestry:
        parents = [self._ancestries.get(name, Ancestry()) for name in step.live_reads]
        levels = {s: self._trace.flow.level.get(s, 0) for parent in parents for s in parent.sources}
        deepest = max(levels.values(), default=0)
        return Ancestry(
            frozenset(source for source, level in levels.items() if level == deepest),
            1 + max((parent.depth for parent in parents), default=0),
            step.op == "Transpose" or any(parent.turned for parent in parents),
        )

    def _release(self, name: str, *, live: bool) -> None:
        """Shape arithmetic need not wait for a tensor's partner. Live steps must."""
        for step in self._flow.readers.get(name, ()):
            if bool(step.live_reads) == live:
                self._waiting[step.index] -= 1
                if not self._waiting[step.index]:
                    heapq.heappush(self._ready, step.index)
