"""The pairing rules that leave no doubt: twins, equal values and round trips."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from inspector.analysis.operands import before_conversion, plain_op, scaled_integer_product
from inspector.diff.links import Link
from inspector.diff.pairing.previews import (
    Form,
    family,
    form_of,
    is_distinctive,
)
from inspector.diff.pairing.proposals import Ancestry, Proposal, Unpaired, nearest, stored_as
from inspector.diff.pairing.thresholds import (
    AS_EQUAL,
    CLOSE,
    FUTURE,
    HOPS,
    LAST_PLACES,
    MOST_STEPS,
    ROUNDING,
    STEPS_PER_STEP,
)
from inspector.diff.pairing.trace import ReferenceTrace
from inspector.graph.value_type import ValueType
from inspector.runtime.evaluation import Evaluation
from inspector.runtime.flow import Step
from inspector.runtime.held import Held

# What a quantiser folds into the range of a QuantizeLinear, or has added to the reference too.
_ABSORBED = frozenset(["Relu", "Clip", "QuantizeLinear", "DequantizeLinear"])


# A partner, and the `paired_by` of the rule that chose it.
Decision = tuple[Proposal, str]


class SureRules:
    """Those rules, with the links that have been made so far.

    A *twin* is what the same operator makes in the reference, from the partners of the same inputs.
    """

    def __init__(self, trace: ReferenceTrace, evaluation: Evaluation) -> None:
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
        self, name: str, tensor: Unpaired, ancestry: Ancestry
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
        proposals = self._proposals(tensor, ancestry, twins)
        proposals = [p for p in proposals if p.reference != self._left.get(name)]
        exact = [proposal for proposal in proposals if proposal.exact]
        if not is_distinctive(tensor.preview):
            exact = [proposal for proposal in exact if proposal.reference == name]
        if exact:
            return self._best_of_equals(name, tensor, exact), "value"
        return [proposal for proposal in proposals if not proposal.exact]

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
                if tensor and tensor.distance_to(partner.reference) <= AS_EQUAL * partner.distance:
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

    def _proposals(
        self, tensor: Unpaired, ancestry: Ancestry, twins: list[Proposal]
    ) -> list[Proposal]:
        if self._trace.forms.isdisjoint(tensor.forms.values()):
            return twins
        below = self._trace.below(ancestry.sources, HOPS + STEPS_PER_STEP * ancestry.depth)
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
        enough = (
            max(AS_EQUAL * min(errors), LAST_PLACES) if min(errors) <= ROUNDING else min(errors)
        )
        return next(p for p, error in zip(proposals, errors, strict=True) if error <= enough)
