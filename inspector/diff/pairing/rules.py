"""The rules that choose a partner for one tensor of the candidate, or none."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import numpy as np

from inspector.analysis.operands import before_conversion, plain_op, scaled_integer_product
from inspector.diff.links import Link
from inspector.diff.pairing.lookahead import Lookahead
from inspector.diff.pairing.previews import (
    Form,
    family,
    form_of,
    is_distinctive,
    rounding,
    share_weights,
)
from inspector.diff.pairing.proposals import Origin, Proposal, Unpaired, nearest, stored_as
from inspector.diff.pairing.thresholds import (
    CLEAR_GAIN,
    CLOSE,
    DECISIVE_GAIN,
    EXTRA_STEPS,
    EXTRA_STEPS_IF_FUSED,
    FUTURE,
    HARMLESS_GAIN,
    HOPS,
    MOST_STEPS,
    PLAUSIBLE,
    ROUNDING,
    SHORTLIST,
    SMALLEST_WEIGHT,
)
from inspector.diff.pairing.trace import Trace
from inspector.graph.operators import plain_domain
from inspector.graph.value_type import ValueType
from inspector.graph.weights import element_count
from inspector.runtime.evaluation import Evaluation
from inspector.runtime.flow import Step
from inspector.runtime.held import Held, Preview

# What a quantiser folds into the range of a QuantizeLinear, or has added to the reference too.
_ABSORBED = frozenset(["Relu", "Clip", "QuantizeLinear", "DequantizeLinear"])


# A partner, and the `paired_by` of the rule that chose it.
Decision = tuple[Proposal, str]


class Rules:
    """The pairing rules, with the links that they have made so far.

    `sure_partner` holds those that leave no doubt, and `likely_partner` those that weigh evidence.
    A *twin* is what the same operator makes in the reference, from the partners of the same inputs.
    """

    def __init__(self, trace: Trace, evaluation: Evaluation) -> None:
        self._trace = trace
        self._evaluation = evaluation
        self._flow = evaluation.flow
        # By the candidate's name.
        self.links: dict[str, Link] = {}
        self._taken: set[str] = set()
        # For a tensor, the partner that it leaves to another.
        self._left: dict[str, str] = {}
        self._paired_leaders: set[str] = set()

    def record(self, link: Link) -> None:
        self.links[link.candidate] = link
        self._taken.add(link.reference)
        self._paired_leaders.add(self._trace.leader(link.reference))

    def reserve(self, reference: str) -> None:
        """Keep a tensor for a link that the user has given."""
        self._taken.add(reference)

    def stand_in(self, value_type: ValueType, partner: Proposal | Link) -> Held:
        """The partner's value, as the candidate would hold it."""
        return partner.relation.held_to_candidate(self._trace.held(partner.reference), value_type)

    def may_pair(self, name: str, held: Held) -> bool:
        """What types alone tell, so that no one waits for the child to compute the value."""
        step = self._flow.maker[name]
        # An integer product is no float until it has been scaled. Only a twin can stand for it.
        op = self._flow.op_of(step.live_reads[0]) if step.op == "Cast" else step.op
        if op.endswith("Integer") and not all(read in self.links for read in step.live_reads):
            return False
        is_known = family(held.type.dtype or "") in self._trace.families
        is_known = is_known or stored_as(self._flow, name, held) is not None
        return is_known and name not in self._flow.blocked

    def sure_partner(
        self, name: str, tensor: Unpaired, origin: Origin
    ) -> Decision | list[Proposal]:
        """A partner that is beyond doubt, or else all that are possible."""
        step = self._flow.maker[name]
        twins = self._twins(step, name, tensor)
        if exact := [proposal for proposal in twins if proposal.exact]:
            best = self._best_of_equals(name, tensor, exact)
            if not self._is_a_siblings(step, name, best):
                return best, "structure"
            self._left[name] = best.reference
            twins = self._twins(step, name, tensor)
        if not twins and (round_trip := self._round_trip(step, tensor)) is not None:
            return round_trip, "structure"
        if not twins and (product := self._float_product(step, name, tensor)) is not None:
            return product, "structure"
        proposals = self._proposals(tensor, origin, twins)
        proposals = [p for p in proposals if p.reference != self._left.get(name)]
        exact = [proposal for proposal in proposals if proposal.exact]
        if not is_distinctive(tensor.preview):
            exact = [proposal for proposal in exact if proposal.reference == name]
        if exact:
            return self._best_of_equals(name, tensor, exact), "value"
        return [proposal for proposal in proposals if not proposal.exact]

    def likely_partner(
        self, name: str, tensor: Unpaired, origin: Origin, proposals: Sequence[Proposal]
    ) -> Decision | None:
        """For a tensor that equals nothing: a fault, a loss of precision, or a halfway result."""
        step = self._flow.maker[name]
        free = [proposal for proposal in proposals if proposal.reference not in self._taken]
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
        sizes = self._sizes(step, origin, free)
        read_alike = {p for p in sizes if flow.reading_ops(p.reference) == readers}
        shortlist = _shortlist(name, sizes, read_alike)
        first = nearest(shortlist)
        if first and first.twin and first.distance < CLOSE and self._loses_precision(step, tensor):
            return first, "structure"
        stand_in = partial(self.stand_in, tensor.held.type)
        ahead = Lookahead(self._trace, self._evaluation, name, origin.turned, stand_in)
        for proposal in shortlist:
            if proposal.distance < PLAUSIBLE and ahead.confirms(proposal):
                return proposal, "effect"
        gains = {p: ahead.gain(p, shortlist) for p in shortlist if not ahead.is_outdone(p)}
        decision = None if first is None else self._by_gain(name, gains, sizes, first)
        # Steps that the reference lacks altogether end at the partner that they started from.
        bar = max(DECISIVE_GAIN, gains[decision[0]] + CLEAR_GAIN if decision else 0)
        for start in self._starts(tensor, origin):
            if ahead.gain(start, [start]) > bar and not ahead.is_outdone(start):
                return start, "effect"
        return decision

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

    def _starts(self, tensor: Unpaired, origin: Origin) -> list[Proposal]:
        pairable = filter(self._trace.is_pairable, sorted(origin.sources))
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

    def _is_a_siblings(self, step: Step, name: str, partner: Proposal) -> bool:
        """Whether a like node makes the same value, and is read as the partner is read.

        So it is when one of two towers has been given the other's weight.
        """
        if not self._trace.has_rivals(partner.reference):
            return False
        future = self._trace.flow.future(partner.reference, FUTURE)
        if self._flow.future(name, FUTURE) == future:
            return False
        for other in self._flow.readers[step.live_reads[0]][:MOST_STEPS]:
            sibling = other.outputs[0]
            is_like = other.op == step.op and other.live_reads == step.live_reads
            if (
                is_like
                and sibling not in self.links
                and self._flow.future(sibling, FUTURE) == future
            ):
                held = self._evaluation.fork().value(sibling)
                tensor = held and Unpaired(self._trace, held, turned=False)
                if tensor and tensor.distance_to(partner.reference) <= 2 * partner.distance:
                    return True
        return False

    def _twins(self, step: Step, name: str, tensor: Unpaired) -> list[Proposal]:
        if not all(read in self.links for read in step.live_reads):
            return []
        partners = [self.links[read].reference for read in step.live_reads]
        for twins in self._trace.twins(step, name, partners, tensor.preview):
            pool: defaultdict[Form, list[str]] = defaultdict(list)
            for twin in twins:
                # A range that starts at zero may do the work of the Relu that follows.
                for each in (twin, *self._absorbed(twin)) if tensor.quantised else (twin,):
                    if each not in self._taken and each != self._left.get(name):
                        pool[form_of(self._trace.preview(each))].append(each)
            if proposals := tensor.proposals(pool, twin=True):
                return proposals
        return []

    def _proposals(self, tensor: Unpaired, origin: Origin, twins: list[Proposal]) -> list[Proposal]:
        if self._trace.forms.isdisjoint(tensor.forms.values()):
            return twins
        below = self._trace.below(origin.sources, HOPS + 2 * origin.depth)
        listed = {proposal.reference for proposal in twins}
        pool = {
            form: [
                name
                for name in below.get(form, ())
                if name not in self._taken and name not in listed
            ]
            for form in tensor.forms.values()
        }
        return twins + tensor.proposals(pool)

    def _round_trip(self, step: Step, tensor: Unpaired) -> Proposal | None:
        """The partner that an added Cast, or an added Q and DQ, started from."""
        start = step.live_reads[0]
        if step.op == "DequantizeLinear" and self._flow.op_of(start) == "QuantizeLinear":
            start = self._flow.maker[start].live_reads[0]
        elif step.op not in ("Cast", "DequantizeLinear", "QuantizeLinear"):
            return None
        link = self.links.get(start)
        if link is None or not self._trace.is_pairable(link.reference):
            return None
        is_stored = step.op == "QuantizeLinear" or link.relation.zero_point is not None
        relation = tensor.related(link.relation.axes) if is_stored else link.relation
        form = tensor.forms.get(relation)
        if form != form_of(self._trace.preview(link.reference)):
            return None
        # Each reader may have a round trip of its own, and each does the work of the same Relu.
        readers = self._trace.flow.readers.get(link.reference, ())
        clamped = (s.outputs[0] for s in readers if s.op in ("Relu", "Clip"))
        absorbed = (*self._absorbed(link.reference), *filter(self._taken.__contains__, clamped))
        names = [link.reference, *(absorbed if step.op != "Cast" else ())]
        proposals = [
            tensor.proposal(name, relation)
            for name in names
            if form_of(self._trace.preview(name)) == form
        ]
        alike = [p for p in proposals[1:] if self._trace.flow.op_of(p.reference) == step.op]
        return self._nearest_in_full(tensor, alike or proposals)

    def _float_product(self, step: Step, name: str, tensor: Unpaired) -> Proposal | None:
        """For an integer product that has been scaled back: the one float product of its input."""
        product = scaled_integer_product(step.node)
        source = None if product is None else before_conversion(product.inputs[0])
        if product is None or source is None or source.name not in self.links:
            return None
        twins = self._trace.made_by(plain_op(product.op), self.links[source.name].reference)
        if len(twins) != 1 or twins[0] in self._taken or self._trace.flow.has_bias(twins[0]):
            return None
        near = nearest(tensor.proposals({form_of(self._trace.preview(twins[0])): twins}))
        return near if near is not None and near.distance < CLOSE else None

    def _absorbed(self, name: str) -> Iterable[str]:
        wave = [name]
        while wave:
            readers = [step for name in wave for step in self._trace.flow.readers.get(name, ())]
            made = [step.outputs[0] for step in readers if step.op in _ABSORBED]
            wave = [m for m in made if m not in self._taken and self._trace.is_pairable(m)]
            yield from wave
            wave = [m for m in wave if self._trace.flow.op_of(m) != "DequantizeLinear"]

    def _best_of_equals(self, name: str, tensor: Unpaired, proposals: list[Proposal]) -> Proposal:
        """The nearest in full. Previews can agree where whole tensors do not."""
        if len(proposals) == 1:
            return proposals[0]
        proposals.sort(key=lambda proposal: proposal.reference != name)
        by_group = {(self._trace.leader(p.reference), p.relation): p for p in reversed(proposals)}
        return self._nearest_in_full(tensor, list(by_group.values())[::-1])

    def _nearest_in_full(self, tensor: Unpaired, proposals: Sequence[Proposal]) -> Proposal:
        if len(proposals) == 1:
            return proposals[0]
        replies = [
            self._trace.held(p.reference).error_of(p.relation.held_to_reference(tensor.held))
            for p in proposals
        ]
        errors = [reply.result() for reply in replies]
        # Of those that rounding cannot tell apart, the first has the name or is the shallowest.
        enough = max(2 * min(errors), ROUNDING / 10) if min(errors) <= ROUNDING else min(errors)
        return next(p for p, error in zip(proposals, errors, strict=True) if error <= enough)

    def _sizes(self, step: Step, origin: Origin, proposals: list[Proposal]) -> dict[Proposal, int]:
        """The proposals that would make a believable region, with its size in the reference."""
        is_fused = plain_domain(step.node.domain) != "" or "Attention" in step.op
        limit = 2 * origin.depth + (EXTRA_STEPS_IF_FUSED if is_fused else EXTRA_STEPS)
        level = self._trace.flow.level
        deepest = max((level.get(source, 0) for source in origin.sources), default=0)

        def is_paired(name: str) -> bool:
            # What lies ahead is not, even if it repeats a stretch that has been paired.
            is_repeat = level[name] <= deepest and self._trace.leader(name) in self._paired_leaders
            return is_repeat or name in self._taken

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
    wanted.update([proposal for proposal in by_size if proposal in read_alike][:2])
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
