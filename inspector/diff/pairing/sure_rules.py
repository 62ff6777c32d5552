"""The pairing rules that leave no doubt: twins, equal values and round trips."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from inspector.analysis.operands import before_conversion, plain_op, scaled_integer_product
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
    MOST_PLACES,
    MOST_STEPS,
    ROUNDING,
    STEPS_PER_STEP,
)
from inspector.diff.pairing.trace import ReferenceTrace
from inspector.diff.pairs import SAME, TensorPair
from inspector.graph.value_type import ValueType
from inspector.runtime.evaluation import Evaluation
from inspector.runtime.flow import Step
from inspector.runtime.held import Held, Preview

# What a quantiser folds into the range of a QuantizeLinear, or has added to the reference too.
_ABSORBED = frozenset(["Relu", "Clip", "QuantizeLinear", "DequantizeLinear"])


# A partner, and the `paired_by` of the rule that chose it.
Decision = tuple[Proposal, str]


class SureRules:
    """Those rules, with the pairs that have been made so far.

    A *twin* is what the same operator makes in the reference, from the partners of the same inputs.
    A tensor is *in place* of another if the same operators follow both.
    """

    def __init__(self, trace: ReferenceTrace, evaluation: Evaluation) -> None:
        self._trace = trace
        self._evaluation = evaluation
        self._flow = evaluation.flow
        # By the candidate's name.
        self.pairs: dict[str, TensorPair] = {}
        self._taken: set[str] = set()
        # The last partner that had each value, and the partner whose value a tensor only repeats.
        self._by_values: dict[object, str] = {}
        self._repeats: dict[str, str] = {}
        self._paired_leaders: set[str] = set()

    def record(self, pair: TensorPair) -> None:
        self.pairs[pair.candidate] = pair
        self._paired_leaders.add(self._trace.leader(pair.reference))
        self.reserve(pair.reference)

    def reserve(self, reference: str) -> None:
        """Keep a tensor from any other partner."""
        self._taken.add(reference)
        if (preview := self._trace.evaluation.previews.get(reference)) is not None:
            self._by_values[_values_of(preview)] = reference

    def stand_in(self, value_type: ValueType, partner: Proposal | TensorPair) -> Held:
        """The partner's value, as the candidate would hold it."""
        return partner.relation.held_to_candidate(self._trace.held(partner.reference), value_type)

    def may_pair(self, name: str, held: Held) -> bool:
        """What types alone tell, so that no one waits for the child to compute the value."""
        step = self._flow.maker[name]
        # An integer product is no float until it has been scaled. Only a twin can stand for it.
        op = self._flow.op_of(step.live_reads[0]) if step.op == "Cast" else step.op
        if op.endswith("Integer") and not all(read in self.pairs for read in step.live_reads):
            return False
        if self._is_scale(name) and "DynamicQuantizeLinear" not in self._trace.ops:
            return False
        is_known = family(held.type.dtype or "") in self._trace.families
        is_known = is_known or stored_as(self._flow, name, held) is not None
        return is_known and name not in self._flow.blocked

    def _is_scale(self, name: str) -> bool:
        """Whether a dynamic quantiser has chosen it, or it is that times a weight's scale."""
        step = self._flow.maker[name]
        if step.op == "Mul" and len(step.live_reads) == 1:
            name = step.live_reads[0]
        is_quantiser = self._flow.op_of(name) == "DynamicQuantizeLinear"
        return is_quantiser and name != self._flow.maker[name].outputs[0]

    def sure_partner(
        self, name: str, tensor: Unpaired, ancestry: Ancestry
    ) -> Decision | list[Proposal]:
        """A partner that is beyond doubt, or else all that are possible."""
        step = self._flow.maker[name]
        twins = self._twins(step, name, tensor)
        equal = [proposal for proposal in twins if proposal.exact]
        places = (
            [] if any(self._is_in_place(name, p) for p in equal) else self._places(name, tensor)
        )
        if equal and name in places and self._trace.flow.op_of(name) == step.op:
            # Its name, its operator and its place together outrank values in another place.
            return tensor.proposal(name, SAME), "structure"
        if equal and not self._is_a_siblings(step, name, equal):
            return self._best_of_equals(name, tensor, equal), "structure"
        is_added = not twins and step.op not in map(self._trace.flow.op_of, places)
        if is_added and (round_trip := self._round_trip(step, tensor)) is not None:
            return round_trip, "structure"
        if not twins and (product := self._float_product(step, name, tensor)) is not None:
            return product, "structure"
        proposals = self._proposals(tensor, ancestry, twins, places)
        others = [proposal for proposal in proposals if not proposal.exact]
        exact = equal or [proposal for proposal in proposals if proposal.exact]
        is_repeat = not equal and self._is_repeat(step, name, tensor)
        if is_repeat or (exact and not equal and not is_distinctive(tensor.preview)):
            # Such values tell nothing. Going by them, all the pairs below would slip by a node.
            exact = [p for p in exact if self._is_alike(name, p, is_distinctive(tensor.preview))]
            others = [p for p in others if self._is_in_place(name, p)]
        # Values can be equal by chance, so the next node or a namesake in its place has a say.
        is_contested = not any(self._is_in_place(name, p) for p in exact) and any(
            self._is_in_place(name, p) and (self._is_next(p) or p.reference == name) for p in others
        )
        if exact and not equal and not is_contested:
            return self._best_of_equals(name, tensor, exact), "value"
        return [] if not (twins or exact) and self._before_smoothing(name) else exact + others

    def _before_smoothing(self, name: str) -> TensorPair | None:
        """The pair that this is a constant times, if only a dynamic quantiser reads it."""
        step = self._flow.maker.get(name)
        if step is None or step.op != "Mul" or len(step.live_reads) != 1:
            return None
        is_quantised = self._flow.reading_ops(name) == {"DynamicQuantizeLinear"}
        return self.pairs.get(step.live_reads[0]) if is_quantised else None

    def _places(self, name: str, tensor: Unpaired) -> list[str]:
        """The free tensors in its place, anywhere in the reference."""
        key = self._flow.future(name, FUTURE), form_of(tensor.preview)
        places = self._trace.by_future.get(key, [])
        return [p for p in places if p not in self._taken] if len(places) <= MOST_PLACES else []

    def _is_in_place(self, name: str, partner: Proposal, depth: int = FUTURE) -> bool:
        future = self._trace.flow.future(partner.reference, depth)
        return partner.relation == SAME and self._flow.future(name, depth) == future

    def _is_next(self, partner: Proposal) -> bool:
        """Whether one node makes it from tensors that have partners."""
        reads = self._trace.flow.maker[partner.reference].live_reads
        return self._paired_leaders.issuperset(map(self._trace.leader, reads))

    def _is_a_siblings(self, step: Step, name: str, equal: Sequence[Proposal]) -> bool:
        """Whether a like node on the same inputs is in the place of its equal twins, and it is not.

        So it is when one of two towers has been given the other's weight.
        """
        siblings = [
            other.outputs[0]
            for other in self._flow.readers[(step.live_reads or step.reads)[0]][:MOST_STEPS]
            if other is not step and other.op == step.op and other.outputs[0] not in self.pairs
        ]
        if not any(self._is_in_place(sibling, p) for sibling in siblings for p in equal):
            return False
        return not any(self._is_in_place(name, p) for p in equal)

    def _is_repeat(self, step: Step, name: str, tensor: Unpaired) -> bool:
        """Whether it has the very value of a tensor that is taken, as after an Identity."""
        values, previews = _values_of(tensor.preview), self._trace.evaluation.previews
        earlier = list(map(self._partner_of, step.live_reads))
        if is_distinctive(tensor.preview):
            earlier.append(self._by_values.get(values))
        for other in filter(None, earlier):
            is_like = other in previews and _values_of(previews[other]) == values
            if is_like and self._trace.held(other).error_of(tensor.held).result() == 0:
                self._repeats[name] = other
                return True
        return False

    def _is_alike(self, name: str, partner: Proposal, by_operator: bool) -> bool:
        is_same_op = self._trace.flow.op_of(partner.reference) == self._flow.op_of(name)
        is_named = partner.reference == name
        return self._is_in_place(name, partner) or (is_same_op if by_operator else is_named)

    def _partner_of(self, name: str) -> str | None:
        return self.pairs[name].reference if name in self.pairs else self._repeats.get(name)

    def _twins(self, step: Step, name: str, tensor: Unpaired) -> list[Proposal]:
        partners = list(filter(None, map(self._partner_of, step.live_reads)))
        if len(partners) < len(step.live_reads):
            return []
        for twins in self._trace.twins(step, name, partners, tensor.preview):
            pool: defaultdict[Form, list[str]] = defaultdict(list)
            for twin in twins:
                # A range that starts at zero may do the work of the Relu that follows.
                for each in (twin, *self._absorbed(twin)) if tensor.quantised else (twin,):
                    if each not in self._taken:
                        pool[form_of(self._trace.preview(each))].append(each)
            if proposals := tensor.proposals(pool, twin=True):
                return proposals
        return []

    def _proposals(
        self, tensor: Unpaired, ancestry: Ancestry, twins: list[Proposal], places: list[str]
    ) -> list[Proposal]:
        if self._trace.forms.isdisjoint(tensor.forms.values()):
            return twins
        below = self._trace.below(ancestry.sources, HOPS + STEPS_PER_STEP * ancestry.depth)
        pool = {form: dict.fromkeys(below.get(form, ())) for form in tensor.forms.values()}
        # A node that reads the wrong tensor has a partner that is not below it.
        pool[form_of(tensor.preview)] |= dict.fromkeys(places)
        listed = {proposal.reference for proposal in twins}
        free = {
            form: [other for other in names if other not in self._taken and other not in listed]
            for form, names in pool.items()
        }
        return twins + tensor.proposals(free)

    def _round_trip(self, step: Step, tensor: Unpaired) -> Proposal | None:
        """The partner that an added Cast, or an added Q and DQ, started from."""
        if step.op not in ("Cast", "DequantizeLinear", "QuantizeLinear"):
            return None
        start = step.live_reads[0]
        if step.op == "DequantizeLinear" and self._flow.op_of(start) == "QuantizeLinear":
            start = self._flow.maker[start].live_reads[0]
        pair = self.pairs.get(start)
        if pair is None or not self._trace.is_pairable(pair.reference):
            return None
        is_stored = step.op == "QuantizeLinear" or pair.relation.zero_point is not None
        relation = tensor.related(pair.relation.axes) if is_stored else pair.relation
        form = tensor.forms.get(relation)
        if form != form_of(self._trace.preview(pair.reference)):
            return None
        # Each reader may have a round trip of its own, and each does the work of the same Relu.
        readers = self._trace.flow.readers.get(pair.reference, ())
        clamped = (s.outputs[0] for s in readers if s.op in ("Relu", "Clip"))
        absorbed = (*self._absorbed(pair.reference), *filter(self._taken.__contains__, clamped))
        names = [pair.reference, *(absorbed if step.op != "Cast" else ())]
        proposals = [
            tensor.proposal(name, relation)
            for name in names
            if form_of(self._trace.preview(name)) == form
        ]
        alike = [p for p in proposals[1:] if self._trace.flow.op_of(p.reference) == step.op]
        return self._nearest_in_full(tensor, alike or proposals)

    def _float_product(self, step: Step, name: str, tensor: Unpaired) -> Proposal | None:
        """For an integer product that has been scaled back: the one float product of its input."""
        twins = self._float_twins(step)
        # Of several, such as a query, a key and a value, only the name leaves no doubt.
        twins = [name] if name in twins else twins
        if len(twins) != 1 or twins[0] in self._taken or self._trace.flow.has_bias(twins[0]):
            return None
        near = nearest(tensor.proposals({form_of(self._trace.preview(twins[0])): twins}))
        return near if near is not None and near.distance < CLOSE else None

    def _float_twins(self, step: Step) -> Sequence[str]:
        product = scaled_integer_product(step.node)
        source = None if product is None else before_conversion(product.inputs[0])
        if product is None or source is None:
            return ()
        pair = self.pairs.get(source.name) or self._before_smoothing(source.name)
        return self._trace.made_by(plain_op(product.op), pair.reference) if pair else ()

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
        proposals.sort(key=lambda p: (not self._is_in_place(name, p), p.reference != name))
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
        # Of those that rounding cannot tell apart, the first has the place, or the name.
        enough = (
            max(AS_EQUAL * min(errors), LAST_PLACES) if min(errors) <= ROUNDING else min(errors)
        )
        return next(p for p, error in zip(proposals, errors, strict=True) if error <= enough)


def _values_of(preview: Preview) -> object:
    return preview.dtype, preview.shape, preview.fingerprint
