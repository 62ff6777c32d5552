"""The node at which the candidate fails, or first gives another shape: no value can pair it."""

import math
from dataclasses import replace

from inspector.diff.pairing.pairing import Pairing
from inspector.diff.pairing.trace import ReferenceTrace
from inspector.diff.pairs import TensorPair
from inspector.runtime.evaluation import Evaluation


def with_first_break(trace: ReferenceTrace, candidate: Evaluation, pairing: Pairing) -> Pairing:
    """Above an output that is lost or misshapen, it pairs with the one twin that it has."""
    pairs, flow = pairing.pairs, candidate.flow

    def is_broken(name: str, partner: str) -> bool:
        got, expected = candidate.previews.get(name), trace.evaluation.previews.get(partner)
        if got is None or expected is None or not expected.exists:
            return False
        return not got.exists or sorted(got.shape or ()) != sorted(expected.shape or ())

    ends = [n for n in flow.outputs if n in pairs and is_broken(n, pairs[n].reference)]
    taken = {pair.reference for name, pair in pairs.items() if name not in ends}
    sound = pairs.keys() - ends
    for step in flow.ancestors(ends, sound.__contains__, live_only=True)[0]:
        name = step.outputs[0]
        if name not in candidate.previews or not sound.issuperset(step.live_reads):
            continue
        partners = [pairs[read].reference for read in step.live_reads]
        *_, alike = trace.twins(step, name, partners, candidate.previews[name])
        twins = [twin for twin in alike if twin not in taken]
        if len(twins) == 1 and is_broken(name, twins[0]):
            # What lies below it was fed nothing that could be right.
            below = [
                e
                for e in ends
                if step in flow.ancestors([e], sound.__contains__, live_only=True)[0]
            ]
            errors = {key: error for key, error in pairing.errors.items() if key not in below}
            pair = pairs.get(name) or TensorPair(twins[0], name, "structure")
            return replace(pairing, pairs={**pairs, name: pair}, errors={**errors, name: math.inf})
    return pairing
