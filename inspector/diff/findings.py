"""Findings: what a look inside both sides shows, on one sample."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from inspector.base.progress import Progress
from inspector.diff.links import Link
from inspector.diff.pairing.by_value import pair_by_value
from inspector.diff.pairing.figures import Figures, OwnRun
from inspector.diff.pairing.trace import Trace
from inspector.diff.pairing.walk import Walk
from inspector.diff.regions.culprits import Suspect, amplifiers_of, suspects_of, value_suspects
from inspector.diff.regions.partition import Partition
from inspector.diff.results import Amplifier, Coverage, Pair
from inspector.runtime.evaluation import Evaluation


@dataclass(frozen=True)
class Findings:
    # In the reference's order.
    pairs: Sequence[Pair] = ()
    # Worst first.
    suspects: Sequence[Suspect] = ()
    amplifiers: Sequence[Amplifier] = ()
    coverage: Coverage | None = None
    warnings: Sequence[str] = ()
    # Both by the candidate's name, with the outputs that are not tensors.
    links: Mapping[str, Link] = field(default_factory=dict)
    created: Mapping[str, float | None] = field(default_factory=dict)
    # Each side's outputs when it ran node by node.
    expected: Mapping[str, Any] = field(default_factory=dict)
    got: Mapping[str, Any] = field(default_factory=dict)


def look_inside(
    trace: Trace, candidate: Evaluation, given: Iterable[Link], progress: Progress
) -> Findings:
    """Two runs of the candidate, node by node: on the reference's values, and on its own."""
    alone = candidate.restarted()
    pairing = Walk(trace, candidate, given).run(progress)
    partition = Partition(trace, candidate, pairing)
    own_run = OwnRun(trace, alone, pairing, progress)
    suspects = suspects_of(partition, own_run.advance)
    pairs = own_run.pairs()
    return Findings(
        pairs=trace.in_order(pairs.values()),
        suspects=suspects,
        amplifiers=amplifiers_of(partition, pairs),
        coverage=partition.coverage(),
        warnings=[*_failures(trace.evaluation, candidate)],
        links=pairing.links,
        created={name: pairing.created(name) for name in pairing.links},
        expected=trace.evaluation.fetched_outputs(),
        got=alone.fetched_outputs(),
    )


def look_at_values(
    trace: Trace, tensors: Mapping[str, Any], mapping: Mapping[str, str]
) -> Findings:
    """For a candidate that has values, but no nodes to run."""
    held = {key: trace.evaluation.stepper.hold(value) for key, value in tensors.items()}
    pairing = pair_by_value(trace, held, mapping)
    figures = [Figures(trace, link, held[key]) for key, link in pairing.links.items()]
    pairs = trace.in_order(figure.pair(pairing) for figure in figures)
    return Findings(
        pairs=pairs,
        suspects=value_suspects(trace.flow, pairs),
        links=pairing.links,
        created={pair.candidate: pair.created for pair in pairs},
    )


def _failures(*evaluations: Evaluation) -> Iterable[str]:
    for evaluation in evaluations:
        if failure := evaluation.first_failure():
            step, reason = failure
            yield (
                f"{evaluation.flow.model.name}: {step.node.label} does not run on its own "
                f"({reason}), so little that depends on it was compared."
            )
