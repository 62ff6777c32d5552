"""The partition: both graphs, cut into regions at the paired tensors."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from inspector.analysis.operands import is_quantised, plain_op
from inspector.diff.pairing.borders import Borders
from inspector.diff.pairing.pairing import Pairing
from inspector.diff.pairing.previews import family
from inspector.diff.pairing.trace import ReferenceTrace, unequal_ops
from inspector.diff.pairs import TensorPair
from inspector.diff.region import Region
from inspector.diff.results import Coverage
from inspector.graph.links import unique
from inspector.graph.node import Node, node_reads
from inspector.graph.value_type import UNKNOWN, ValueType
from inspector.runtime.evaluation import Evaluation
from inspector.runtime.flow import Flow, Step

_SHAPES = ("integer", "bool")
# A region with more nodes than this on both sides does not point at anything.
SMALL_REGION = 12


class Partition:
    """The live steps that lead to each pair, by the candidate's name.

    A `Region` costs more, so one is made only when it is needed.
    """

    def __init__(self, trace: ReferenceTrace, evaluation: Evaluation, pairing: Pairing) -> None:
        self.trace, self.evaluation, self.pairing = trace, evaluation, pairing
        self._borders = Borders(trace, evaluation.flow, pairing.pairs)
        self.reference_steps: dict[str, list[Step]] = {}
        self.candidate_steps: dict[str, list[Step]] = {}
        # The pairs that the candidate's steps read.
        self.reads: dict[str, list[TensorPair]] = {}
        for name in self._borders.ends:
            end = [pairing.pairs[name]]
            self.candidate_steps[name], self.reads[name] = self._borders.candidate_steps(end)
            self.reference_steps[name], _ = self._borders.reference_steps(end, self.reads[name])

    def ends(self) -> list[list[str]]:
        """The tensors at which each region ends, worst first. One node's outputs share a region."""
        by_steps: defaultdict[object, list[str]] = defaultdict(list)
        for name, steps in self.candidate_steps.items():
            if self.pairing.created(name) is not None:
                by_steps[tuple(steps) or name, tuple(self.reference_steps[name])].append(name)
        return [sorted(names, key=self.created, reverse=True) for names in by_steps.values()]

    def created(self, name: str) -> float:
        return self.pairing.created(name) or 0.0

    def sizes(self, name: str) -> tuple[int, int]:
        return len(self.reference_steps[name]), len(self.candidate_steps[name])

    def is_unequal(self, nodes: Iterable[Node]) -> bool:
        """Whether one model has more nodes than the other, of the operator of any of these."""
        return any(plain_op(node.op) in self._unequal_ops for node in nodes)

    @cached_property
    def _unequal_ops(self) -> set[str]:
        return unequal_ops(self.trace.flow, self.evaluation.flow)

    @cached_property
    def is_quantised(self) -> bool:
        """Whether any of the candidate is."""
        return any(is_quantised(step.node) for step in self.evaluation.flow.steps)

    def coverage(self) -> Coverage:
        trace, reference, candidate = self.trace, self.trace.flow, self.evaluation.flow
        measured = (name for name in self.reads if self.pairing.created(name) is not None)
        small = [name for name in measured if min(self.sizes(name)) <= SMALL_REGION]
        # A repeated node is covered with the one that it repeats.
        made = (n for end in small for step in self.reference_steps[end] for n in step.outputs)
        partners = (self.pairing.pairs[name].reference for name in self.reads)
        return Coverage(
            _share_of_steps(reference, {reference.maker[m] for n in made for m in trace.group(n)}),
            _share_of_steps(candidate, {s for end in small for s in self.candidate_steps[end]}),
            _share_of_tensors(reference, {m for name in partners for m in trace.group(name)}),
            _share_of_tensors(candidate, set(self.reads)),
        )

    def region(self, names: Sequence[str]) -> Region:
        """The region of one item of `ends`."""
        ends, borders = [self.pairing.pairs[name] for name in names], self._borders
        candidate, candidate_reads = borders.candidate_steps(ends, live_only=False)
        reference, reference_reads = borders.reference_steps(ends, candidate_reads, candidate)
        inputs = {self._border(pair): None for pair in candidate_reads}
        for name in reference_reads:
            partners = borders.pairs_of(name)
            partner = next((pair for pair in partners if pair in candidate_reads), partners[0])
            inputs[self._border(partner, name)] = None
        shown_reference, shown_candidate = self._shown(reference, candidate, ends)
        return Region(
            reference_nodes=tuple(step.node for step in shown_reference),
            candidate_nodes=tuple(step.node for step in shown_candidate),
            reference_closure=_with_constants(self.trace.flow, reference),
            candidate_closure=_with_constants(self.evaluation.flow, candidate),
            inputs=tuple(inputs),
            outputs=tuple(map(self._border, ends)),
            created=self.created(names[0]),
        )

    def _border(self, pair: TensorPair, reference: str | None = None) -> TensorPair:
        reference = reference or pair.reference
        return replace(
            pair,
            reference=reference,
            reference_type=_seen_type(self.trace.evaluation, reference),
            candidate_type=_seen_type(self.evaluation, pair.candidate),
        )

    def _shown(
        self, reference: Sequence[Step], candidate: Sequence[Step], ends: Sequence[TensorPair]
    ) -> tuple[list[Step], list[Step]]:
        """The live steps, and the plumbing whose results the other side does not have."""
        sides = [
            (self.trace.evaluation, reference, [pair.reference for pair in ends]),
            (self.evaluation, candidate, [pair.candidate for pair in ends]),
        ]
        if all(step.live_reads for step in (*reference, *candidate)):
            return list(reference), list(candidate)
        lone = [
            _unexplained(evaluation, steps, names, _plumbing_values(*other[:2]))
            for (evaluation, steps, names), other in zip(sides, sides[::-1], strict=True)
        ]
        # Shape arithmetic that only one side has was folded away by the other.
        both_reckon = all(
            any(_reckons(evaluation, step) for step in found)
            for (evaluation, _, _), found in zip(sides, lone, strict=True)
        )
        first, second = (
            [step for step in found if both_reckon or not _reckons(evaluation, step)] or found
            for (evaluation, _, _), found in zip(sides, lone, strict=True)
        )
        return first, second


def _share_of_steps(flow: Flow, covered: set[Step]) -> float:
    live = [step in covered for step in flow.steps if step.live_reads]
    return sum(live) / len(live) if live else 1.0


def _share_of_tensors(flow: Flow, paired: set[str]) -> float:
    live = [name in paired for name in flow.level if name in flow.maker]
    return sum(live) / len(live) if live else 1.0


def _unexplained(
    evaluation: Evaluation, steps: Sequence[Step], ends: list[str], known: set[object]
) -> list[Step]:
    inside = set(steps)

    def is_innocent(name: str) -> bool:
        if evaluation.flow.maker.get(name) not in inside:
            return True
        preview = None if name in evaluation.flow.level else evaluation.previews.get(name)
        return preview is not None and preview.fingerprint in known

    return [step for step in evaluation.flow.ancestors(ends, is_innocent)[0] if step in inside]


def _plumbing_values(evaluation: Evaluation, steps: Sequence[Step]) -> set[object]:
    """What the steps' constants and shapes hold.

    Weights are left out: their previews would cost a read of each.
    """
    names = {name for step in steps for name in step.reads if name not in evaluation.flow.level}
    previews = [evaluation.previews.get(name) for name in names]
    return {preview.fingerprint for preview in previews if preview is not None}


def _reckons(evaluation: Evaluation, step: Step) -> bool:
    """Whether a step is arithmetic on shapes. An integer product of constants is not."""
    preview = evaluation.previews.get(step.outputs[0])
    is_integer = preview is not None and family(preview.dtype) in _SHAPES
    return is_integer and not step.live_reads and not is_quantised(step.node)


def _seen_type(evaluation: Evaluation, name: str) -> ValueType:
    preview = evaluation.previews.get(name)
    return UNKNOWN if preview is None else preview.type


def _with_constants(flow: Flow, steps: Sequence[Step]) -> tuple[Node, ...]:
    makers = (tensor.producer for step in steps for tensor in node_reads(step.node))
    constants = [n for n in makers if n is not None and n.outputs[0].name in flow.constants]
    return (*unique(constants), *(step.node for step in steps))
