"""All the pairing rules: the sure ones, and those that weigh a partner by its effect."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial

import numpy as np

from inspector.analysis.operands import plain_op
from inspector.diff.pairing.lookahead import Lookahead
from inspector.diff.pairing.previews import (
    family,
    form_of,
    rounding,
    share_weights,
)
from inspector.diff.pairing.proposals import Ancestry, Proposal, Unpaired, nearest
from inspector.diff.pairing.sure_rules import Decision, SureRules
from inspector.diff.pairing.thresholds import (
    CLEAR_GAIN,
    CLOSE,
    DECISIVE_GAIN,
    EXTRA_STEPS,
    EXTRA_STEPS_IF_FUSED,
    HARMLESS_GAIN,
    LEAD,
    PLAUSIBLE,
    ROUNDING,
    SHORTLIST,
    SHORTLIST_BY_READERS,
    SMALLEST_WEIGHT,
    STEPS_PER_STEP,
)
from inspector.diff.pairing.trace import unequal_ops
from inspector.diff.pairs import SAME
from inspector.graph.operators import plain_domain
from inspector.graph.weights import element_count
from inspector.runtime.evaluation import Evaluation
from inspector.runtime.flow import Step
from inspector.runtime.held import Preview


class Rules(SureRules):
    """The rules for a tensor that has no sure partner, once all that have one have taken it."""

    def likely_partner(
        self, name: str, tensor: Unpaired, ancestry: Ancestry, proposals: Sequence[Proposal]
    ) -> Decision | None:
        """For a tensor that equals nothing: a fault, a loss of precision, or a halfway result."""
        step = self._flow.maker[name]
        free = [proposal for proposal in proposals if proposal.reference not in self._taken]
        free = [p for p in free if p.exact or self._may_replace(step, p)]
        exact = [proposal for proposal in free if proposal.exact]
        if not any(p.twin for p in exact) and (place := self._by_place(step, name, ancestry, free)):
            return place, "structure"
        if exact:
            return self._best_of_equals(name, tensor, exact), "value"
        readers, flow = self._flow.reading_ops(name), self._trace.flow

        def is_placed_alike(p: Proposal) -> bool:
            return flow.op_of(p.reference) == step.op and flow.reading_ops(p.reference) == readers

        if tensor.quantised is not None:
            free = [p for p in free if not self._is_clamped_next(tensor, p)]
        if self._flow.awaits_bias(name):
            free = [p for p in free if not self._trace.flow.has_bias(p.reference)]
        if (first := nearest(free)) is not None and first.distance < CLOSE:
            # So near a tensor leaves no doubt about the far ones, but for those in its place.
            free = [p for p in free if p.distance < PLAUSIBLE or p.twin or is_placed_alike(p)]
        sizes = self._sizes(step, ancestry, free)
        read_alike = {p for p in sizes if flow.reading_ops(p.reference) == readers}
        shortlist = _shortlist(name, sizes, read_alike)
        first = nearest(shortlist)
        if first and first.twin and first.distance < CLOSE and self._loses_precision(step, tensor):
            return first, "structure"
        stand_in = partial(self.stand_in, tensor.held.type)
        ahead = Lookahead(self._trace, self._evaluation, name, ancestry.turned, stand_in)
        decision = self._by_effect(name, tensor, ancestry, ahead, {p: sizes[p] for p in shortlist})
        if decision is None or decision[0].twin or decision[0].reference in self._float_twins(step):
            return decision
        # Halfway through a rewrite, a tensor may well look like one that lies further on.
        return None if ahead.is_right_without(ancestry.sources) else decision

    def _by_effect(
        self,
        name: str,
        tensor: Unpaired,
        ancestry: Ancestry,
        ahead: Lookahead,
        sizes: Mapping[Proposal, int],
    ) -> Decision | None:
        shortlist, first = list(sizes), nearest(sizes)
        for proposal in shortlist:
            if proposal.distance < PLAUSIBLE and ahead.confirms(proposal):
                return proposal, "effect"
        gains = {p: ahead.gain(p, shortlist) for p in shortlist if not ahead.is_outdone(p)}
        decision = None if first is None else self._by_gain(name, gains, sizes, first)
        # Steps that the reference lacks altogether end at the partner that they started from.
        bar = max(DECISIVE_GAIN, gains[decision[0]] + CLEAR_GAIN if decision else 0)
        is_added = plain_op(self._flow.op_of(name)) in self._unequal_ops
        for start in self._starts(tensor, ancestry) if is_added else ():
            if ahead.gain(start, [start]) > bar and not ahead.is_outdone(start):
                return start, "effect"
        return decision

    @cached_property
    def _unequal_ops(self) -> set[str]:
        return unequal_ops(self._trace.flow, self._flow)

    def _may_replace(self, step: Step, proposal: Proposal) -> bool:
        """No operator has replaced another if both models have as many of each."""
        ops = {plain_op(step.op), plain_op(self._trace.flow.op_of(proposal.reference))}
        return len(ops) == 1 or not ops.isdisjoint(self._unequal_ops)

    def _by_place(
        self, step: Step, name: str, ancestry: Ancestry, free: list[Proposal]
    ) -> Proposal | None:
        """Where the graphs have the same structure, that explains most with the fewest edits."""
        flow = self._trace.flow
        # Behind steps that cannot be paired, the candidate may be only halfway through them.
        free = [p for p in free if flow.blocked.isdisjoint(flow.maker[p.reference].live_reads)]
        placed = [p for p in free if self._is_in_place(name, p)]
        # In a loop, a change comes after itself, so the same node may have another future.
        placed = placed or [
            p
            for p in free
            if self._is_namesake(name, p)
            and set(step.reads) == set(self._trace.flow.maker[name].reads)
        ]
        if not placed and step.op in self._unequal_ops:
            # In a loop, a changed operator comes after itself, so only the next steps are alike.
            near = [
                p
                for p in free
                if self._is_next(p) and self._is_in_place(name, p, 1 if p.reference == name else 2)
            ]
            placed = near if len(near) == 1 else []
        # A wrong wire can skip any number of nodes, so here the region's size says nothing.
        named = {p: 0 for p in placed if self._is_namesake(name, p)}
        sizes = named or self._sizes(step, ancestry, placed)
        op_of = self._trace.flow.op_of
        places = [p for p in sizes if self._is_one_edit(step, p)]
        if not places:
            return None
        place = min(places, key=lambda p: (sizes[p], p.reference != name, p.distance))
        # Where a reader's inputs are swapped, each is in the other's place, but keeps its values.
        bar = min(PLAUSIBLE, place.distance / LEAD)
        rivals = (p for p in free if p.distance < bar and self._is_next(p))
        is_swapped = any(op_of(p.reference) == op_of(place.reference) or p.twin for p in rivals)
        return None if is_swapped else place

    def _is_namesake(self, name: str, partner: Proposal) -> bool:
        """Whether both have one name and one operator, and so do the results of their readers."""
        if partner.reference != name or partner.relation != SAME:
            return False
        own, other = (
            (flow.op_of(name), {(s.op, s.outputs) for s in flow.readers.get(name, ())})
            for flow in (self._trace.flow, self._flow)
        )
        return own == other

    def _is_one_edit(self, step: Step, partner: Proposal) -> bool:
        """Whether the partner's step has this one's operator or, failing that, its inputs."""
        maker, leader = self._trace.flow.maker[partner.reference], self._trace.leader
        reads = {leader(name) for name in map(self._partner_of, step.live_reads) if name}
        is_beside = self._is_next(partner) and not reads.isdisjoint(map(leader, maker.live_reads))
        return maker.op == step.op or is_beside

    def _is_clamped_next(self, tensor: Unpaired, proposal: Proposal) -> bool:
        """Whether only a Relu or a Clip reads it, whose work the tensor's range does."""
        readers = [s for s in self._trace.flow.readers.get(proposal.reference, ()) if s.live_reads]
        if [step.op for step in readers] not in (["Relu"], ["Clip"]):
            return False
        clamped = readers[0].outputs[0]
        limits = np.iinfo(tensor.preview.dtype)
        starts_at_zero = tensor.quantised is not None and tensor.quantised.zero_point == limits.min
        is_free = self._trace.is_pairable(clamped) and clamped not in self._taken
        return is_free and (starts_at_zero or tensor.distance_to(clamped) < proposal.distance)

    def _starts(self, tensor: Unpaired, ancestry: Ancestry) -> list[Proposal]:
        pairable = filter(self._trace.is_pairable, sorted(ancestry.sources))
        proposals = tensor.proposals({form_of(self._trace.preview(s)): [s] for s in pairable})
        return [proposal for proposal in proposals if not proposal.exact]

    def _by_gain(
        self,
        name: str,
        gains: Mapping[Proposal, float],
        sizes: Mapping[Proposal, int],
        first: Proposal,
    ) -> Decision | None:
        bar = max(CLEAR_GAIN, max(gains.values(), default=0) - CLEAR_GAIN)
        if clear := [proposal for proposal, gain in gains.items() if gain > bar]:
            best = min(clear, key=lambda p: (sizes[p], not self._same_weights(name, p), -gains[p]))
            return best, "effect"
        # The descendants are no better off, nor worse: their own error may drown this one.
        harmless = [proposal for proposal, gain in gains.items() if gain >= HARMLESS_GAIN]
        if weighed := nearest(p for p in harmless if p.twin and self._same_weights(name, p)):
            return weighed, "weights"
        if first in harmless and first.distance < CLOSE:
            return first, "value"
        twins = [proposal for proposal in gains if proposal.twin]
        if len({self._trace.leader(p.reference) for p in twins}) == 1 and twins[0] in harmless:
            return twins[0], "structure"
        return None

    def _sizes(
        self, step: Step, ancestry: Ancestry, proposals: list[Proposal]
    ) -> dict[Proposal, int]:
        """The proposals that would make a believable region, with its size in the reference."""
        is_fused = plain_domain(step.node.domain) != "" or "Attention" in step.op
        limit = STEPS_PER_STEP * ancestry.depth + (
            EXTRA_STEPS_IF_FUSED if is_fused else EXTRA_STEPS
        )
        level = self._trace.flow.level
        deepest = max((level.get(source, 0) for source in ancestry.sources), default=0)

        def is_paired(name: str) -> bool:
            # What lies ahead is not, even if it is reserved or repeats a stretch that is paired.
            is_reached = self._trace.leader(name) in self._paired_leaders
            return is_reached and (level[name] <= deepest or name in self._taken)

        sizes = {
            proposal: self._trace.region_size(proposal.reference, is_paired, limit + 1)
            for proposal in proposals
        }
        return {proposal: size for proposal, size in sizes.items() if size <= limit}

    def _loses_precision(self, step: Step, tensor: Unpaired) -> bool:
        constant_ops = {self._flow.op_of(r) for r in step.reads if r not in self._flow.varying}
        is_coarse = rounding(tensor.preview.dtype) > ROUNDING or tensor.quantised is not None
        return is_coarse or not constant_ops.isdisjoint(["DequantizeLinear", "Cast"])

    def _same_weights(self, name: str, proposal: Proposal) -> bool:
        if family(self._trace.preview(proposal.reference).dtype) != "float":
            return False
        expected = _weights(self._trace.evaluation, proposal.reference)
        return share_weights(expected, _weights(self._evaluation, name))


def _shortlist(
    name: str, sizes: Mapping[Proposal, int], read_alike: set[Proposal]
) -> list[Proposal]:
    """Nearest first. A fault can put the true partner at any distance, but not at any depth."""
    by_distance = sorted(sizes, key=lambda proposal: proposal.distance)
    wanted = {proposal for proposal in sizes if proposal.reference == name}
    wanted.update([proposal for proposal in by_distance if proposal.twin][:SHORTLIST])
    wanted.update(by_distance[:SHORTLIST])
    by_size = sorted(by_distance, key=sizes.__getitem__)
    wanted.update(by_size[:SHORTLIST])
    # After a fused operator, the partner is deep, but the same operators read it.
    wanted.update(
        [proposal for proposal in by_size if proposal in read_alike][:SHORTLIST_BY_READERS]
    )
    return [proposal for proposal in by_distance if proposal in wanted]


def _weights(evaluation: Evaluation, name: str) -> Iterable[Preview]:
    flow = evaluation.flow
    for read in flow.maker[name].reads:
        constant = flow.constants.get(read)
        if read in flow.varying or (constant and element_count(constant) < SMALLEST_WEIGHT):
            continue
        preview = evaluation.preview(read)
        if preview and preview.elements is not None and preview.elements.size >= SMALLEST_WEIGHT:
            yield preview
