"""The regions that create no error of their own, but magnify the error that reaches them."""

import math
from collections.abc import Mapping

from inspector.diff.pairing.thresholds import ROUNDING
from inspector.diff.region import labels
from inspector.diff.regions.partition import Partition
from inspector.diff.results import Amplifier, Pair

_MOST_AMPLIFIERS = 5
_AMPLIFYING = 5
_EPSILON = 1e-7


def amplifiers_of(partition: Partition, pairs: Mapping[str, Pair]) -> list[Amplifier]:
    """The regions in which the error grows most, in the order of the graph."""
    growing = []
    for name, reads in partition.reads.items():
        pair = pairs.get(name)
        if pair is None or pair.created is None or pair.error <= ROUNDING:
            continue
        error_in = max(
            (pairs[r.candidate].error for r in reads if r.candidate in pairs), default=0.0
        )
        growth = pair.error / max(error_in, pair.created, _EPSILON)
        if error_in < math.inf and growth >= _AMPLIFYING:
            sides = partition.reference_steps[name], partition.candidate_steps[name]
            reference, candidate = (labels(step.node for step in steps) for steps in sides)
            growing.append((growth, Amplifier(reference, candidate, error_in, pair.error)))
    bar = min(sorted(growth for growth, _ in growing)[-_MOST_AMPLIFIERS:], default=0)
    return [amplifier for growth, amplifier in growing if growth >= bar][:_MOST_AMPLIFIERS]
