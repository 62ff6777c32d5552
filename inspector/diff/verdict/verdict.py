"""The verdict: both sides run as they are, and their outputs judged a sample at a time."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace

from inspector.base.progress import Progress
from inspector.diff.interface.interface import Interface
from inspector.diff.measures.tally import Measures
from inspector.diff.options import CompareOptions
from inspector.diff.results import Decoding, OutputPair, SampleResult
from inspector.diff.verdict.decoding import Follower
from inspector.diff.verdict.sheet import Sheet, summary
from inspector.diff.verdict.standard import Aim, Marks, Standard
from inspector.diff.verdict.workload import (
    Refusal,
    Runnable,
    Sample,
    Values,
    Workload,
    answered,
    loaded,
    read_ahead,
)
from inspector.runtime.decoding import Greedy
from inspector.runtime.inputs import Inputs


@dataclass(frozen=True)
class Verdict:
    """Whether a candidate meets a standard, with the figures and the sample that tell most."""

    standard: Standard
    match: bool
    outputs: tuple[OutputPair, ...]
    # Each output's, over all samples.
    marks: Marks
    # Worst first.
    by_sample: tuple[SampleResult, ...]
    decoding: Decoding | None
    # The sample to look inside, with the candidate's outputs: the worst, or the first step to fail.
    worst: Sample
    got: Values
    # The optional samples that the reference takes and the candidate fails on, with the reasons.
    refused: tuple[tuple[Sample, str], ...] = ()

    @property
    def expected(self) -> Values:
        return self.worst.expected or {}

    @property
    def samples(self) -> int:
        return len(self.by_sample)

    @property
    def measures(self) -> Measures:
        """The worst figure of the judged outputs, for each measure."""
        return summary(self.standard, self.marks)[2]

    @property
    def aim(self) -> Aim:
        """What this candidate is judged on.

        `aim.loss(other.marks)` says how another candidate does by what this one is judged on.
        """
        return self.standard.aim_for(self.marks)

    @property
    def loss(self) -> float:
        """A smooth stand-in for the judged measures, by which to search. Errors add up in it."""
        return self.standard.aim.smooth_loss(self.marks)


def judge(
    reference: Runnable,
    candidate: Runnable,
    workload: Workload,
    inputs: Inputs,
    interface: Interface,
    options: CompareOptions,
    progress: Progress,
) -> Verdict:
    """The verdict on a workload. `inputs` are those that the workload was made from."""
    # An input that the candidate cannot take is refused before anything runs.
    interface.for_candidate(inputs.first)
    greedy = Greedy(inputs, options.steps) if options.steps else None
    samples = _counted(workload, inputs, progress)
    with closing(answered(reference, samples, progress, greedy, inputs.skip)) as answers:
        first = next(answers)
        # A reference that is no graph has its outputs from the candidate's.
        graph = inputs.model if inputs.model.graph.nodes else getattr(candidate, "model", None)
        standard = Standard(
            graph or inputs.model, interface, options.tolerances, inputs, first, greedy
        )
        # An export that fails where its module runs has a size fixed, which a look inside finds.
        is_module = getattr(reference, "is_recorded", False)
        later = (replace(s, optional=True) if is_module and s.index else s for s in answers)
        answered_samples = read_ahead(itertools.chain([first], later))
        verdict = judged(candidate, answered_samples, standard, progress)
    ran = {result._index for result in verdict.by_sample}
    inputs.keep_optional(ran - {sample.index for sample, _ in verdict.refused})
    if is_module and verdict.refused and all(pair.match for pair in verdict.outputs):
        return replace(verdict, worst=replace(verdict.refused[0][0], optional=False), got={})
    return verdict


def judged(
    candidate: Runnable, samples: Iterable[Sample], standard: Standard, progress: Progress
) -> Verdict:
    """The verdict on samples that have the reference's outputs as `expected`."""
    sheet = Sheet(standard)
    with loaded(candidate, progress) as run:
        follower = Follower(run, standard)
        for sample in samples:
            progress.check()
            try:
                sheet.add(sample, follower.outputs(sample))
            except Refusal as refusal:
                sheet.refuse(sample, refusal.reason)
        sheet.close_sample()
        worst, got, fails = sheet.to_look_inside()
        if worst.step:
            # The look inside feeds both sides the reference's cache.
            got = run(standard.interface.for_candidate(worst))
        decoding = follower.decoding(worst, fails, sheet.by_step())
    outputs, refused = sheet.pairs(), tuple(sheet.refused)
    match = standard.is_complete and not refused and all(p.match for p in outputs if p.judged)
    return Verdict(
        standard, match, outputs, sheet.marks(), sheet.by_sample(), decoding, worst, got, refused
    )


def _counted(workload: Workload, inputs: Inputs, progress: Progress) -> Iterator[Sample]:
    for done, sample in enumerate(workload):
        progress.report("Running both models", done, inputs.total(done))
        yield sample
