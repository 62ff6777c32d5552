"""The look inside: pairing, regions and causes in turn, on one sample."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from inspector.base.progress import Progress
from inspector.base.text import plural
from inspector.diff.causes.unexercised import unexercised_differences
from inspector.diff.findings import Findings
from inspector.diff.links import Link
from inspector.diff.pairing.breaks import pair_first_break
from inspector.diff.pairing.figures import own_figures
from inspector.diff.pairing.trace import Trace
from inspector.diff.pairing.walk import Walk
from inspector.diff.regions.culprits import Suspects, amplifiers_of
from inspector.diff.regions.partition import Partition
from inspector.runtime.evaluation import Evaluation
from inspector.runtime.nonfinite import is_nonfinite, nonfinite_in


class Brief(NamedTuple):
    """What a look inside is asked for."""

    # The links that the interface or the user settled.
    given: Sequence[Link]
    # The smallest error that the user minds.
    tolerance: float = math.inf
    # The outputs pass, so any difference that they did not bring out must be told.
    passes: bool = False


def look_inside(trace: Trace, candidate: Evaluation, brief: Brief, progress: Progress) -> Findings:
    """The findings of two runs of the candidate: on the reference's values, and on its own."""
    alone = candidate.restarted()
    pairing = Walk(trace, candidate, brief.given).run(progress)
    pair_first_break(trace, candidate, pairing)
    suspects = Suspects(Partition(trace, candidate, pairing), brief.tolerance, progress)
    partition = suspects.partition
    pairs = own_figures(trace, alone, pairing, progress)
    expected, got = trace.evaluation.fetched_outputs(), alone.fetched_outputs()
    ends = (pairing.links[name] for name in got.keys() & pairing.links.keys())
    suspects.find_flattened_channels(
        expected, {link.reference: link.relation.to_reference(got[link.candidate]) for link in ends}
    )
    is_spoilt = any(map(is_nonfinite, expected.values()))
    found = nonfinite_in(trace.evaluation, progress) if is_spoilt else None
    return Findings(
        pairs=trace.in_order(pairs.values()),
        suspects=suspects.ranked(brief.passes),
        amplifiers=amplifiers_of(partition, pairs),
        coverage=partition.coverage(),
        warnings=[*_failures(trace.evaluation, candidate)],
        alerts=[*suspects.warnings, *_unexercised(suspects, brief.passes)],
        links=pairing.links,
        created={name: pairing.created(name) for name in pairing.links},
        nonfinite=found.sentence if found else None,
        expected=expected,
        got=got,
    )


def _unexercised(suspects: Suspects, passes: bool) -> Iterable[str]:
    """A failure that is all put down to rounding must not hide a difference either."""
    if not passes and suspects.faulty:
        return
    found = list(unexercised_differences(suspects.partition, suspects.exercised, thorough=passes))
    if found:
        more = f" And {plural(len(found) - 1, 'more place')} like it." * (len(found) > 1)
        yield f"These inputs do not bring out a difference at {found[0]}{more}"


def _failures(*evaluations: Evaluation) -> Iterable[str]:
    for evaluation in evaluations:
        if failure := evaluation.first_failure():
            step, reason = failure
            yield (
                f"{evaluation.flow.model.name}: {step.node.label} does not run on its own "
                f"({reason}), so little that depends on it was compared."
            )
