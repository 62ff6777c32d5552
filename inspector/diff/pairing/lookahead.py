"""The test of a partner by its effect: with its value put in, do the next steps come out right?"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import fmean

from inspector.analysis.operands import INTEGER_PRODUCTS, QUANTISING
from inspector.diff.pairing.previews import (
    Form,
    is_distinctive,
)
from inspector.diff.pairing.proposals import Proposal, Unpaired, nearest, stored_as
from inspector.diff.pairing.thresholds import (
    AS_NEAR,
    HOPS,
    LOOSELY_RELATED,
    MOST_DESCENDANTS,
    MOST_DETOUR,
    MOST_STEPS,
    NEARER,
    RELATED,
    SMALLEST_DISTANCE,
)
from inspector.diff.pairing.trace import ReferenceTrace
from inspector.runtime.evaluation import Evaluation
from inspector.runtime.flow import Step
from inspector.runtime.held import Held

# Their results repeat their inputs or are quantised, so they show no effect.
_SILENT_OPS = frozenset({"Identity", "Dropout", "Cast", *QUANTISING, *INTEGER_PRODUCTS})
_NORMS = frozenset({"GroupNormalization", "InstanceNormalization", "LayerNormalization"})


class Lookahead:
    """Trials of proposals for one tensor, judged by its first few descendants in the candidate."""

    def __init__(
        self,
        trace: ReferenceTrace,
        evaluation: Evaluation,
        name: str,
        turned: bool,
        stand_in: Callable[[Proposal], Held],
    ) -> None:
        self._trace = trace
        self._evaluation = evaluation
        self._name = name
        self._turned = turned
        self._stand_in = stand_in
        self._descendants = _descendants(evaluation, name, _starts_norm(trace, evaluation, name))
        self._trials: dict[Proposal | None, Evaluation] = {None: evaluation.fork()}
        self._tensors: dict[tuple[Proposal | None, str], Unpaired | None] = {}
        self._pools: dict[str, Mapping[Form, Sequence[str]]] = {}

    def confirms(self, proposal: Proposal) -> bool:
        """The first descendant that can tell then equals a tensor below the proposal."""
        for descendant in self._descendants:
            if (tensor := self._unpaired(proposal, descendant)) is None:
                continue
            if (best := nearest(tensor.proposals(self._below(proposal)))) is not None:
                return best.exact and is_distinctive(tensor.preview)
        return False

    def is_right_without(self, sources: Iterable[str]) -> bool:
        """With no partner put in, every way down soon equals a tensor below the `sources`."""
        flow, pool = self._evaluation.flow, self._trace.below(sources, HOPS)

        def is_equal(name: str) -> bool:
            tensor = self._unpaired(None, name) if name in self._descendants else None
            best = tensor and nearest(tensor.proposals(pool))
            return bool(tensor and best and best.exact and is_distinctive(tensor.preview))

        pending = [self._name]
        for _ in range(MOST_DESCENDANTS):
            if (name := pending.pop()) in flow.outputs:
                return False
            steps = (step for step in flow.readers.get(name, ()) if name in step.live_reads)
            pending += [step.outputs[0] for step in steps if not is_equal(step.outputs[0])]
            if not pending:
                return True
        return False

    def is_outdone(self, proposal: Proposal) -> bool:
        """A later tensor stands for the proposal better, so this one is only halfway there."""
        if self.confirms(proposal):
            return False
        for descendant in self._descendants:
            plain = self._unpaired(None, descendant)
            gap = math.inf if plain is None else plain.distance_to(proposal.reference)
            if gap < min(RELATED, NEARER * proposal.distance):
                return True
            # As near, and with no partner of its own: such as after a bias that the reference
            # adds inside its Conv.
            if gap <= AS_NEAR * proposal.distance and (
                tried := self._unpaired(proposal, descendant)
            ):
                own = nearest(tried.proposals(self._below(proposal)))
                # At no distance at all, the descendant only moves the value about.
                bar = min(LOOSELY_RELATED, own.distance if own else 1)
                if 0 < tried.distance_to(proposal.reference) < bar:
                    return True
        return False

    def gain(self, proposal: Proposal, rivals: Sequence[Proposal]) -> float:
        """The mean fall, in powers of ten, of the descendants' distance from the reference."""
        falls = []
        for descendant in self._descendants:
            before = [self._nearest(None, descendant, rival) for rival in rivals]
            if any(gap is not None for gap in before):
                least = min(gap for gap in before if gap is not None)
                after = self._nearest(proposal, descendant, proposal)
                falls.append(_magnitude(least) - _magnitude(1 if after is None else after))
        return fmean(falls) if falls else 0.0

    def _nearest(self, tried: Proposal | None, descendant: str, above: Proposal) -> float | None:
        tensor = self._unpaired(tried, descendant)
        best = tensor and nearest(tensor.proposals(self._below(above)))
        return best.distance if best else None

    def _below(self, proposal: Proposal) -> Mapping[Form, Sequence[str]]:
        if proposal.reference not in self._pools:
            self._pools[proposal.reference] = self._trace.below([proposal.reference], HOPS)
        return self._pools[proposal.reference]

    def _unpaired(self, proposal: Proposal | None, descendant: str) -> Unpaired | None:
        if (proposal, descendant) not in self._tensors:
            if proposal is not None and proposal not in self._trials:
                self._trials[proposal] = self._evaluation.fork(
                    {self._name: self._stand_in(proposal)}
                )
            held = self._trials[proposal].value(descendant)
            turned = self._turned or self._descendants[descendant]
            flow = self._evaluation.flow
            tensor = None
            if held is not None:
                tensor = Unpaired(self._trace, held, turned, stored_as(flow, descendant, held))
            self._tensors[proposal, descendant] = tensor
        return self._tensors[proposal, descendant]


def _starts_norm(trace: ReferenceTrace, evaluation: Evaluation, name: str) -> bool:
    """Whether the next steps spell out a norm that is one node in the reference."""
    if "ReduceMean" not in evaluation.flow.reading_ops(name):
        return False
    return not _NORMS.isdisjoint(trace.ops - {step.op for step in evaluation.flow.steps})


def _descendants(evaluation: Evaluation, name: str, is_far: bool) -> dict[str, bool]:
    """Nearest first, each with whether a Transpose lies on the way to it.

    With `is_far` they are the last in reach, since the first have no partners to show an effect.
    """
    flow = evaluation.flow
    found: dict[str, bool] = {}
    seen: set[Step] = set()
    queue = deque([(name, False)])
    while queue and len(seen) < MOST_STEPS and (is_far or len(found) < MOST_DESCENDANTS):
        read, turned = queue.popleft()
        for step in flow.readers.get(read, ())[:MOST_STEPS]:
            if step in seen or read not in step.live_reads or not _is_near(evaluation, step):
                continue
            seen.add(step)
            queue.extend((made, turned or step.op == "Transpose") for made in step.outputs)
            if step.op not in _SILENT_OPS:
                found[step.outputs[0]] = turned and step.op != "Transpose"
    ordered = list(found.items())
    return dict(ordered[-MOST_DESCENDANTS:] if is_far else ordered[:MOST_DESCENDANTS])


def _is_near(evaluation: Evaluation, step: Step) -> bool:
    flow = evaluation.flow
    missing = {step}
    pending = [step]
    live = 0
    while pending and live <= MOST_STEPS + MOST_DETOUR:
        for name in pending.pop().reads:
            maker = flow.maker.get(name) if name in flow.varying else None
            if maker is not None and maker not in missing and not evaluation.has(name):
                missing.add(maker)
                pending.append(maker)
                live += bool(maker.live_reads)
    return not pending


def _magnitude(gap: float) -> float:
    return math.log10(min(max(gap, SMALLEST_DISTANCE), 1))
