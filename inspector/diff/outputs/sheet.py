"""The sheet: the marks of one candidate, by output, by sample and by step."""

import functools
import math
from dataclasses import replace
from typing import Any, NamedTuple

from inspector.diff.measures.tally import Measures
from inspector.diff.outputs.figures import OutputJudge
from inspector.diff.outputs.standard import Marks, Standard
from inspector.diff.results import OutputPair, SampleResult, StepResult
from inspector.runtime.inputs.entries import Sample, Values

# Of the measures that are the same for both sides, these are worse when they are lower.
_AGREEMENTS = ("top1", "cosine", "boxes")
# A sample of odd size is looked into only if it is clearly worse than the usual one.
_OPTIONAL_WEIGHT = 0.5


class _Worst(NamedTuple):
    rank: tuple[float, ...]
    sample: Sample
    got: Values


class Sheet:
    """All the marks so far. Prompts and decoded steps are two phases, and each must pass.

    Pooled as one, a long prompt would hide a fault that only decoding shows.
    """

    def __init__(self, standard: Standard) -> None:
        self._standard = standard
        self._outputs = {
            link.reference: OutputJudge(link, standard.tolerances[link.reference])
            for link in standard.interface.outputs
        }
        self._phases: list[Marks] = []
        self._worst: list[_Worst] = []
        self._steps: dict[int, Marks] = {}
        self._samples: list[tuple[tuple[float, ...], SampleResult]] = []
        self.refused: list[tuple[Sample, str]] = []
        self._open: tuple[Sample, list[Marks]] | None = None
        self._classes: tuple[Any, ...] = ()

    def add(self, sample: Sample, got: Values) -> None:
        marks = self.marked(sample, got)
        if self._open is None or not sample.step:
            self.close_sample()
            self._open = sample, []
            self._classes = self._best_classes(sample, got)
        phase = _pool(self._phases, sample.step, marks)
        _pool(self._open[1], sample.step, marks)
        if self._standard.greedy is not None:
            self._steps[sample.step] = _joined(self._steps.get(sample.step, {}), marks)
        fails = bool(self._standard.failing(marks))
        weight = _OPTIONAL_WEIGHT if sample.optional else 1
        rank = fails, -sample.step * fails, *(loss * weight for loss in self._badness(marks))
        if phase == len(self._worst) or rank > self._worst[phase].rank:
            self._worst[phase : phase + 1] = [_Worst(rank, replace(sample, optional=False), got)]

    def refuse(self, sample: Sample, reason: str) -> None:
        self.refused.append((sample, reason))
        result = SampleResult(sample.label, False, math.inf, {}, sample.index)
        self._samples.append(((True, math.inf), result))

    def close_sample(self) -> None:
        if self._open is not None:
            sample, phases = self._open
            marks = _joined(phases[0], phases[-1]) if phases[1:] else phases[0]
            match = not any(map(self._standard.failing, phases))
            _, error, measures = summary(self._standard, marks)
            result = SampleResult(
                sample.label,
                match,
                error,
                measures,
                sample.index,
                sample.file,
                sample.text,
                self._classes,
            )
            self._samples.append(((not match, *self._badness(marks)), result))

    def marks(self) -> Marks:
        return functools.reduce(_joined, self._phases, {})

    def pairs(self) -> tuple[OutputPair, ...]:
        standard, marks = self._standard, self.marks()
        unmeasured = {name for name, _ in standard.unmeasured(marks)}

        def passes(name: str) -> bool:
            phases = (phase[name] for phase in self._phases if name in phase)
            return name not in unmeasured and all(
                m.passes(standard.tolerances[name]) for m in phases
            )

        return tuple(
            output.pair(marks[name].tally, passes(name), judged=name in standard.judged)
            for name, output in self._outputs.items()
        )

    def by_sample(self) -> tuple[SampleResult, ...]:
        ranked = sorted(self._samples, key=lambda result: result[0], reverse=True)
        return tuple(result for _, result in ranked)

    def by_step(self) -> tuple[StepResult, ...]:
        steps = sorted(self._steps.items())
        return tuple(StepResult(step, *summary(self._standard, marks)) for step, marks in steps)

    def to_look_inside(self) -> tuple[Sample, Values, bool]:
        """The worst of the first phase that fails, or else of all. And whether one does."""
        both = zip(self._phases, self._worst, strict=True)
        failed = next((worst for marks, worst in both if self._standard.failing(marks)), None)
        worst = failed or max(self._worst, key=lambda worst: worst.rank[2:])
        return worst.sample, worst.got, failed is not None

    def _badness(self, marks: Marks) -> tuple[float, float]:
        return self._standard.aim.loss(marks), self._standard.by_error.loss(marks)

    def _best_classes(self, sample: Sample, got: Values) -> tuple[Any, ...]:
        """Each side's, by a judged output that chooses one class: the first that differs."""
        standard, expected = self._standard, sample.expected or {}
        found = [
            tuple(standard.meter.chosen_class(link.reference, value) for value in both)
            for link in standard.interface.outputs
            if link.reference in standard.judged
            for both in [(expected[link.reference], got[link.candidate])]
        ]
        known = [classes for classes in found if None not in classes]
        return max(known, key=lambda classes: classes[0] != classes[1], default=())

    def marked(self, sample: Sample, got: Values) -> Marks:
        """The marks of the outputs that both sides have. A run node by node may lack some."""
        standard, expected, written, turned = self._standard, sample.expected or {}, {}, {}
        greedy = standard.greedy if sample.step else None
        for link in standard.interface.outputs:
            # After the prompt, a cache is judged by what it does to the other outputs.
            is_spared = greedy is not None and link.reference in standard.caches
            if link.reference in expected and link.candidate in got and not is_spared:
                both = expected[link.reference], got[link.candidate]
                written[link.reference] = both
                turned[link.reference] = both[0], link.checked(*both).relation.to_reference(both[1])
        if greedy is not None and not greedy.decoder.caches:
            # With no cache, the earlier tokens come again at every step.
            turned = {name: (_last(a), _last(b)) for name, (a, b) in turned.items()}
        tallies, compared = standard.meter.measured(sample, turned)
        return {n: self._outputs[n].add(written[n], compared[n], tallies[n]) for n in written}


def _last(value: Any) -> Any:
    return value[:, -1:] if getattr(value, "ndim", 0) == 3 else value


def _pool(phases: list[Marks], step: int, marks: Marks) -> int:
    """Adds them to the phase of that step, and gives its place."""
    phase = min(step, 1, len(phases))
    phases[phase : phase + 1] = [_joined(phases[phase], marks) if phases[phase:] else marks]
    return phase


def _joined(first: Marks, second: Marks) -> Marks:
    return {**first, **{n: first[n].joined(m) if n in first else m for n, m in second.items()}}


def summary(standard: Standard, marks: Marks) -> tuple[bool, float, Measures]:
    """Whether the judged outputs pass, their largest error, and the worst of each measure."""
    failing = standard.failing(marks)
    names = [name for name in (*standard.by_error.outputs, *failing) if name in marks]
    measures: Measures = {}
    goals = (goal for name in names for goal in standard.tolerances[name].goals)
    rising = {*_AGREEMENTS, *(goal.measure for goal in goals if goal.is_least)}
    for name in names:
        for title, figure in marks[name].tally.measures().items():
            worse = min if title in rising else max
            before: Any = measures.get(title, figure)
            measures[title] = before if isinstance(figure, dict) else worse(before, figure)
    return not failing, max((marks[name].error for name in names), default=0.0), measures
