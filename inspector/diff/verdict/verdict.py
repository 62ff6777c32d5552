"""The verdict: both sides run as they are, and their outputs judged a sample at a time."""

import itertools
import math
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from inspector.base.progress import Progress
from inspector.diff.interface.interface import Interface
from inspector.diff.measures.tally import Measures
from inspector.diff.options import CompareOptions
from inspector.diff.results import Decoding, OutputPair, SampleResult, StepResult
from inspector.diff.verdict.decoding import Follower
from inspector.diff.verdict.outputs import OutputJudge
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

# Of the measures that are the same for both sides, these are worse when they are lower.
_AGREEMENTS = ("top1", "cosine", "boxes")
# A sample of odd size is looked into only if it is clearly worse than the usual one.
_OPTIONAL_WEIGHT = 0.5


@dataclass(frozen=True)
class Verdict:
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
        return _summary(self.standard, self.marks)[2]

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
    with closing(answered(reference, samples, progress, greedy)) as answers:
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
    sheet = _Sheet(standard)
    with loaded(candidate, progress) as run:
        follower = Follower(run, standard)
        for sample in samples:
            progress.check()
            try:
                sheet.add(sample, follower.outputs(sample))
            except Refusal as refusal:
                sheet.refuse(sample, refusal.reason)
        sheet.close_sample()
        failing = [standard.failing(marks) for marks in sheet.phases]
        failed_in = next((phase for phase, names in enumerate(failing) if names), None)
        worst = (
            max(sheet.worst, key=lambda w: w.rank[2:])
            if failed_in is None
            else sheet.worst[failed_in]
        )
        # The look inside feeds both sides the reference's cache.
        got = (
            run(standard.interface.for_candidate(worst.sample)) if worst.sample.step else worst.got
        )
        by_step = (StepResult(n, *_summary(standard, m)) for n, m in sorted(sheet.steps.items()))
        decoding = follower.decoding(worst.sample, failed_in is not None, tuple(by_step))
    marks: Marks = {}
    for phase in sheet.phases:
        marks = _joined(marks, phase)
    unmeasured = {name for name, _ in standard.unmeasured(marks)}
    outputs = tuple(
        output.pair(
            marks[name].tally,
            match=name not in unmeasured
            and all(m[name].passes(standard.tolerances[name]) for m in sheet.phases if name in m),
            judged=name in standard.judged,
        )
        for name, output in sheet.outputs.items()
    )
    passes = all(pair.match for pair in outputs if pair.judged)
    match = standard.is_complete and passes and not sheet.refused
    ranked = sorted(sheet.samples, key=lambda result: result[0], reverse=True)
    by_sample = tuple(result for _, result in ranked)
    refused = tuple(sheet.refused)
    return Verdict(standard, match, outputs, marks, by_sample, decoding, worst.sample, got, refused)


class _Worst(NamedTuple):
    rank: tuple[float, ...]
    sample: Sample
    got: Values


class _Sheet:
    """All the marks so far. Prompts and decoded steps are two phases, and each must pass.

    Pooled as one, a long prompt would hide a fault that only decoding shows.
    """

    def __init__(self, standard: Standard) -> None:
        self._standard = standard
        self.outputs = {
            link.reference: OutputJudge(link, standard.tolerances[link.reference])
            for link in standard.interface.outputs
        }
        self.phases: list[Marks] = []
        self.worst: list[_Worst] = []
        self.steps: dict[int, Marks] = {}
        self.samples: list[tuple[tuple[float, ...], SampleResult]] = []
        self.refused: list[tuple[Sample, str]] = []
        self._open: tuple[Sample, list[Marks]] | None = None

    def add(self, sample: Sample, got: Values) -> None:
        marks = self._marked(sample, got)
        if self._open is None or not sample.step:
            self.close_sample()
            self._open = sample, []
        phase = _pool(self.phases, sample.step, marks)
        _pool(self._open[1], sample.step, marks)
        if self._standard.greedy is not None:
            self.steps[sample.step] = _joined(self.steps.get(sample.step, {}), marks)
        fails = bool(self._standard.failing(marks))
        weight = _OPTIONAL_WEIGHT if sample.optional else 1
        rank = fails, -sample.step * fails, *(loss * weight for loss in self._badness(marks))
        if phase == len(self.worst) or rank > self.worst[phase].rank:
            self.worst[phase : phase + 1] = [_Worst(rank, replace(sample, optional=False), got)]

    def refuse(self, sample: Sample, reason: str) -> None:
        self.refused.append((sample, reason))
        result = SampleResult(sample.label, False, math.inf, {}, sample.index, None, None)
        self.samples.append(((True, math.inf), result))

    def close_sample(self) -> None:
        if self._open is not None:
            sample, phases = self._open
            marks = _joined(phases[0], phases[-1]) if phases[1:] else phases[0]
            match = not any(map(self._standard.failing, phases))
            _, error, measures = _summary(self._standard, marks)
            result = SampleResult(
                sample.label, match, error, measures, sample.index, sample.file, sample.text
            )
            self.samples.append(((not match, *self._badness(marks)), result))

    def _badness(self, marks: Marks) -> tuple[float, float]:
        return self._standard.aim.loss(marks), self._standard.by_error.loss(marks)

    def _marked(self, sample: Sample, got: Values) -> Marks:
        standard, written, turned = self._standard, {}, {}
        for link in standard.interface.outputs:
            # After the prompt, a cache is judged by what it does to the other outputs.
            if not (sample.step and link.reference in standard.caches):
                both = (sample.expected or {})[link.reference], got[link.candidate]
                written[link.reference] = both
                turned[link.reference] = both[0], link.checked(*both).relation.to_reference(both[1])
        if sample.step and standard.greedy is not None and not standard.greedy.decoder.caches:
            # With no cache, the earlier tokens come again at every step.
            turned = {name: (_last(a), _last(b)) for name, (a, b) in turned.items()}
        tallies, compared = standard.meter.measured(sample, turned)
        return {n: self.outputs[n].add(written[n], compared[n], tallies[n]) for n in written}


def _last(value: Any) -> Any:
    return value[:, -1:] if getattr(value, "ndim", 0) == 3 else value


def _pool(phases: list[Marks], step: int, marks: Marks) -> int:
    """Adds them to the phase of that step, and gives its place."""
    phase = min(step, 1, len(phases))
    phases[phase : phase + 1] = [_joined(phases[phase], marks) if phases[phase:] else marks]
    return phase


def _joined(first: Marks, second: Marks) -> Marks:
    return {**first, **{n: first[n].joined(m) if n in first else m for n, m in second.items()}}


def _summary(standard: Standard, marks: Marks) -> tuple[bool, float, Measures]:
    """Whether the judged outputs pass, their largest error, and the worst of each measure."""
    failing = standard.failing(marks)
    names = [name for name in (*standard.by_error.outputs, *failing) if name in marks]
    measures: Measures = {}
    for name in names:
        for title, figure in marks[name].tally.measures().items():
            worse = min if title in _AGREEMENTS else max
            before: Any = measures.get(title, figure)
            measures[title] = before if isinstance(figure, dict) else worse(before, figure)
    return not failing, max((marks[name].error for name in names), default=0.0), measures


def _counted(workload: Workload, inputs: Inputs, progress: Progress) -> Iterator[Sample]:
    for done, sample in enumerate(workload):
        progress.report("Running both models", done, inputs.total(done))
        yield sample
