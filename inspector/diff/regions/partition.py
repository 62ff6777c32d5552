"""The partition: both graphs, cut into regions at the paired tensors."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from inspector.analysis.operands import is_quantised
from inspector.diff.links import Link
from inspector.diff.pairing.pairing import Pairing
from inspector.diff.pairing.previews import family
from inspector.diff.pairing.trace import Trace
from inspector.diff.regions.region import Region
from inspector.diff.results import Coverage
from inspector.graph.links import unique
from inspector.graph.node import Node, node_reads
from inspector.graph.value_type import UNKNOWN, ValueType
from inspector.runtime.evaluation import Evaluation
from inspector.runtime.flow import Flow, Step

_SHAPES = ("integer", "bool")
# A region with more nodes than this on both sides does not point at anything.
SMALL_REGION = 12


@dataclass(frozen=True)
class Span:
    """The live steps that lead to a pair, and the pairs that the candidate's steps read."""

    link: Link
    reference_steps: tuple[Step, ...]
    candidate_steps: tuple[Step, ...]
    inputs: tuple[Link, ...]


class Partition:
    """The spans of all links, from which a region is made when one is needed."""

    def __init__(self, trace: Trace, evaluation: Evaluation, pairing: Pairing) -> None:
        self.trace, self.evaluation, self.pairing = trace, evaluation, pairing
        self._links = pairing.links
        self._by_leader: defaultdict[str, list[str]] = defaultdict(list)
        for name, link in self._links.items():
            self._by_leader[trace.leader(link.reference)].append(name)
        inputs = {tensor.name for tensor in evaluation.flow.model.graph.inputs}
        # Readers come first, for they tell which member of a group a tensor stands for.
        computed = [name for name in self._links if name not in inputs]
        self.spans = [self._span(self._links[name]) for name in reversed(computed)][::-1]

    def groups(self) -> list[list[Span]]:
        """The spans of each region: the outputs of one node make one. The worst comes first."""
        by_steps: defaultdict[object, list[Span]] = defaultdict(list)
        for span in self.spans:
            if self.pairing.created(span.link.candidate) is not None:
                steps = span.candidate_steps or span.link.candidate
                by_steps[steps, span.reference_steps].append(span)
        return [sorted(spans, key=lambda span: -self.created(span)) for spans in by_steps.values()]

    def created(self, span: Span) -> float:
        return self.pairing.created(span.link.candidate) or 0.0

    def coverage(self) -> Coverage:
        trace, reference, candidate = self.trace, self.trace.flow, self.evaluation.flow
        small = [
            span
            for span in self.spans
            if self.pairing.created(span.link.candidate) is not None
            and min(len(span.reference_steps), len(span.candidate_steps)) <= SMALL_REGION
        ]
        # A repeated node is covered with the one that it repeats.
        made = (name for span in small for step in span.reference_steps for name in step.outputs)
        return Coverage(
            _share_of_steps(reference, {reference.maker[m] for n in made for m in trace.group(n)}),
            _share_of_steps(candidate, {step for span in small for step in span.candidate_steps}),
            _share_of_tensors(
                reference, {m for s in self.spans for m in trace.group(s.link.reference)}
            ),
            _share_of_tensors(candidate, {span.link.candidate for span in self.spans}),
        )

    def region(self, spans: Sequence[Span], created: float) -> Region:
        """The region of spans that share their steps, as a node's several outputs do."""
        ends = [span.link for span in spans]
        candidate, candidate_reads = self._candidate_steps(ends, live_only=False)
        reference, reference_reads = self._reference_steps(ends, candidate_reads, candidate)
        inputs = {self._border(link): None for link in candidate_reads}
        for name in reference_reads:
            partners = [self._links[n] for n in self._by_leader[self.trace.leader(name)]]
            partner = next((link for link in partners if link in candidate_reads), partners[0])
            inputs[self._border(partner, name)] = None
        shown_reference, shown_candidate = self._shown(reference, candidate, ends)
        return Region(
            reference_nodes=tuple(step.node for step in shown_reference),
            candidate_nodes=tuple(step.node for step in shown_candidate),
            reference_closure=_with_constants(self.trace.flow, reference),
            candidate_closure=_with_constants(self.evaluation.flow, candidate),
            inputs=tuple(inputs),
            outputs=tuple(map(self._border, ends)),
            created=created,
        )

    def _span(self, link: Link) -> Span:
        candidate, reads = self._candidate_steps([link], live_only=True)
        reference, reference_reads = self._reference_steps([link], reads)
        by_leader = defaultdict(list)
        for name in reference_reads:
            by_leader[self.trace.leader(name)].append(name)
        for read in reads:
            leader = self.trace.leader(read.reference)
            members = by_leader[leader]
            if not reference and self.trace.leader(link.reference) == leader:
                members = [link.reference]
            is_settled = read.reference == read.candidate or read.candidate in self.pairing.given
            if len(members) == 1 and members[0] != read.reference and not is_settled:
                self._links[read.candidate] = replace(read, reference=members[0])
        return Span(link, tuple(reference), tuple(candidate), tuple(reads))

    def _candidate_steps(
        self, ends: Sequence[Link], *, live_only: bool
    ) -> tuple[list[Step], list[Link]]:
        names = [link.candidate for link in ends]
        paired = self._links.__contains__
        steps, border = self.evaluation.flow.ancestors(names, paired, live_only=live_only)
        return steps, [self._links[name] for name in border]

    def _reference_steps(
        self, ends: Sequence[Link], reads: Iterable[Link], whole: Sequence[Step] | None = None
    ) -> tuple[list[Step], list[str]]:
        """The live steps or, beside the candidate's `whole` side of a region, all steps."""
        leader = self.trace.leader
        starts = {leader(link.reference) for link in reads}
        names = [link.reference for link in ends if leader(link.reference) not in starts]
        # A fused node may give out a tensor that it also goes on with. That is no border.
        made = (self._links.get(name) for step in whole or () for name in step.outputs)
        inside = {leader(link.reference) for link in made if link is not None} - starts

        def is_border(name: str) -> bool:
            return leader(name) in self._by_leader and leader(name) not in inside

        return self.trace.flow.ancestors(names, is_border, live_only=whole is None)

    def _border(self, link: Link, reference: str | None = None) -> Link:
        reference = reference or link.reference
        return replace(
            link,
            reference=reference,
            reference_type=_seen_type(self.trace.evaluation, reference),
            candidate_type=_seen_type(self.evaluation, link.candidate),
        )

    def _shown(
        self, reference: Sequence[Step], candidate: Sequence[Step], ends: Sequence[Link]
    ) -> tuple[list[Step], list[Step]]:
        """The live steps, and the plumbing whose results the other side does not have."""
        sides = [
            (self.trace.evaluation, reference, [link.reference for link in ends]),
            (self.evaluation, candidate, [link.candidate for link in ends]),
        ]
        if all(step.live_reads for step in (*reference, *candidate)):
            return list(reference), list(candidate)
        suspects = [
            _unexplained(evaluation, steps, names, _plumbing_values(*other[:2]))
            for (evaluation, steps, names), other in zip(sides, sides[::-1], strict=True)
        ]
        # Shape arithmetic that only one side has was folded away by the other.
        both_reckon = all(
            any(_reckons(evaluation, step) for step in found)
            for (evaluation, _, _), found in zip(sides, suspects, strict=True)
        )
        first, second = (
            [step for step in found if both_reckon or not _reckons(evaluation, step)] or found
            for (evaluation, _, _), found in zip(sides, suspects, strict=True)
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
