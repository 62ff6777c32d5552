"""The verdict: both sides run as they are, and their outputs judged."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol

from inspector.base.progress import Progress
from inspector.diff.interface import Interface
from inspector.diff.results import OutputPair
from inspector.diff.verdict.outputs import OutputJudge
from inspector.diff.verdict.tolerances import Tolerances
from inspector.diff.verdict.workload import Sample, Values, Workload


class Runnable(Protocol):
    """As much of a side as a verdict needs."""

    name: str

    def outputs(self, samples: Iterable[Sample], progress: Progress) -> Iterator[Values]: ...


@dataclass(frozen=True)
class Verdict:
    match: bool
    outputs: tuple[OutputPair, ...]
    samples: int
    failing_samples: int
    # The sample whose outputs differ most, with its position and the candidate's outputs.
    worst: Sample
    worst_index: int
    got: Values

    @property
    def expected(self) -> Values:
        return self.worst.expected or {}


def judge(
    reference: Runnable,
    candidate: Runnable,
    interface: Interface,
    workload: Workload,
    tolerances: Tolerances,
    progress: Progress,
) -> Verdict:
    """The reference runs first and is let go, so that only one model is in memory at a time."""
    # An input that the candidate cannot take is refused before anything runs.
    converted = [interface.for_candidate(sample) for sample in workload]
    expected = list(reference.outputs(_counted(workload, reference, progress), progress))
    converted = [replace(s, expected=e) for s, e in zip(converted, expected, strict=True)]
    got = list(candidate.outputs(_counted(converted, candidate, progress), progress))
    judges = [OutputJudge(link, tolerances.of(link.reference)) for link in interface.outputs]
    # For each sample: whether it fails, and its largest error.
    badness = []
    for both in zip(expected, got, strict=True):
        marks = [output.add(*both) for output in judges]
        badness.append((not all(ok for ok, _ in marks), max((e for _, e in marks), default=0)))
    worst = badness.index(max(badness))
    outputs = tuple(output.pair() for output in judges)
    return Verdict(
        match=interface.complete and all(pair.match for pair in outputs),
        outputs=outputs,
        samples=len(badness),
        failing_samples=sum(fails for fails, _ in badness),
        worst=replace(list(workload)[worst], expected=expected[worst]),
        worst_index=worst,
        got=got[worst],
    )


def _counted(workload: Workload, side: Runnable, progress: Progress) -> Iterator[Sample]:
    for done, sample in enumerate(workload):
        progress.report(f"Running {side.name}", done, len(workload) if len(workload) > 1 else None)
        yield sample
