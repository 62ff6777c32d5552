"""All the tallies of one candidate: by output, by sample and by step."""

import math
import operator
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from inspector.diff.measures.tally import Measures, Tallies, Tally, pool
from inspector.diff.measures.ties import holds_scores, tied_rows
from inspector.diff.measures.words import word_errors
from inspector.diff.outputs.decoding import Transcripts
from inspector.diff.outputs.figures import pair_of, tallied
from inspector.diff.outputs.standard import Standard
from inspector.diff.results import OutputPair, SampleResult, StepResult
from inspector.runtime.inputs.entries import Sample, Values

# A sample of odd size is looked into only if it is clearly worse than the usual one.
_OPTIONAL_WEIGHT = 0.5

# A row that fails only by which of its tied classes it names comes after all others that fail.
ONLY_TIED = 0.5

# Whether a sample fails, and its losses by the goals and by error. The worst is the greatest.
Rank = tuple[float, ...]


class _Worst(NamedTuple):
    rank: Rank
    sample: Sample
    got: Values


class CandidateTallies:
    """The tallies so far. Prompts and decoded steps are two phases, and each must pass.

    Pooled as one, a long prompt would hide a fault that only decoding shows.
    """

    def __init__(self, standard: Standard) -> None:
        self._standard = standard
        self._phases: list[dict[str, Tally]] = []
        self._worst: list[_Worst] = []
        self._steps: dict[int, dict[str, Tally]] = {}
        self._samples: list[tuple[Rank, SampleResult]] = []
        self.refused: list[tuple[Sample, str]] = []
        self._open: tuple[Sample, list[dict[str, Tally]]] | None = None
        self._classes: tuple[Any, ...] = ()
        self._is_tied = False
        # Of the text with the most wrong words: the step at which the two sides part.
        self._parting: _Worst | None = None

    def add(self, sample: Sample, got: Values) -> None:
        tallies = tallied(self._standard, sample, got)
        if self._open is None or not sample.step:
            self.close_sample()
            self._open = sample, []
            [self._classes] = best_classes(self._standard, sample, got)
        _add_to_phase(self._open[1], sample.step, tallies)
        if self._standard.greedy is not None:
            pool(self._steps.setdefault(sample.step, {}), tallies)
        rank, expected = self._rank(tallies), sample.expected or {}
        self._is_tied = bool(rank[0] and sample.rows == 1 and tied_rows(expected, 1)[0]) and all(
            tallies[name].is_near for name in tallies if holds_scores(expected[name])
        )
        self._add_pooled(tallies, (ONLY_TIED, *rank[1:]) if self._is_tied else rank, sample, got)

    def refuse(self, sample: Sample, reason: str) -> None:
        self.refused.append((sample, reason))
        result = SampleResult(sample.label, False, math.inf, {}, sample.index)
        self._samples.append(((True, math.inf), result))

    def close_sample(self, texts: Transcripts | None = None) -> None:
        if self._open is None:
            return
        (sample, phases), self._open = self._open, None
        wrong = (0.0, 0.0) if texts is None else self._add_words(phases[0], texts)
        tallies = pool({}, *phases) if phases[1:] else phases[0]
        match = not any(map(self._standard.failing, phases))
        _, error, measures = summary(self._standard, tallies)
        facts = sample.index, sample.file, sample.text, () if texts else self._classes
        result = SampleResult(sample.label, match, error, measures, *facts)
        if texts is not None:
            reference, candidate = "\n".join(texts.reference), "\n".join(texts.candidate)
            result = replace(result, reference_text=reference, candidate_text=candidate)
        fails = ONLY_TIED if self._is_tied else not match
        self._samples.append(((fails, *wrong, *self._rank(tallies)[1:]), result))

    def wer(self) -> float | None:
        tally = self._phases[0].get(self._standard.worded)
        return tally.mean("wer") if tally else None

    def _add_words(self, own: dict[str, Tally], texts: Transcripts) -> Rank:
        """Adds the word errors to a sample's tallies and to all. Gives the sample's rank."""
        errors, words = word_errors(texts.reference, texts.candidate)
        # Words where the reference has none are errors too, so that sample needs a rate.
        for tallies, count in ((self._phases[0], words), (own, max(words, 1))):
            tally = Tally()
            tally.add("wer", errors, count)
            tallies[self._standard.worded].absorb(tally)
        rank = errors / max(words, 1), errors
        if texts.parting and errors and (self._parting is None or rank > self._parting.rank):
            sample, got = texts.parting
            self._parting = _Worst(rank, replace(sample, optional=False), got)
        return rank

    def by_output(self) -> Tallies:
        return pool({}, *self._phases)

    def pairs(self) -> tuple[OutputPair, ...]:
        standard, tallies = self._standard, self.by_output()
        failing = {n for phase in self._phases for n in phase if not standard.passes(n, phase[n])}
        judged = set(standard.judged)
        return tuple(
            pair_of(pair, tallies[name], name not in failing, name in judged)
            for pair in standard.interface.outputs
            for name in [pair.reference]
        )

    def by_sample(self) -> tuple[SampleResult, ...]:
        ranked = sorted(self._samples, key=operator.itemgetter(0), reverse=True)
        return tuple(result for _, result in ranked)

    def by_step(self) -> tuple[StepResult, ...]:
        steps = sorted(self._steps.items())
        return tuple(StepResult(step, *summary(self._standard, each)) for step, each in steps)

    def to_look_inside(self) -> tuple[Sample, Values, bool]:
        """The worst of the first phase that fails, or else of all. And whether one does."""
        both = zip(self._phases, self._worst, strict=True)
        failed = next((worst for phase, worst in both if self._standard.failing(phase)), None)
        worst = failed or max(self._worst, key=lambda worst: worst.rank[2:])
        # No step fails by words, which are counted in whole texts.
        if self._parting is not None and not (failed and failed.rank[0]):
            worst = self._parting
        return worst.sample, worst.got, failed is not None

    def _add_pooled(self, tallies: Tallies, own: Rank, sample: Sample, got: Values) -> None:
        phase = _add_to_phase(self._phases, sample.step, tallies)
        fails, *losses = own
        weight = _OPTIONAL_WEIGHT if sample.optional else 1
        rank = fails, -sample.step * fails, *(loss * weight for loss in losses)
        if phase == len(self._worst) or rank > self._worst[phase].rank:
            self._worst[phase : phase + 1] = [_Worst(rank, replace(sample, optional=False), got)]

    def _rank(self, tallies: Tallies) -> Rank:
        standard = self._standard
        fails = bool(standard.failing(tallies))
        return fails, standard.aim.loss(tallies), standard.by_error.loss(tallies)


def _add_to_phase(phases: list[dict[str, Tally]], step: int, tallies: Tallies) -> int:
    """Adds them to the phase of that step, and gives its place."""
    phase = min(step, 1, len(phases))
    if phase == len(phases):
        phases.append({})
    pool(phases[phase], tallies)
    return phase


def best_classes(
    standard: Standard, sample: Sample, got: Values, batch: int = 1
) -> list[tuple[Any, ...]]:
    """Each side's, by a judged output that chooses one class: the first in which they differ."""
    expected, judged = sample.expected or {}, set(standard.judged)
    found: list[tuple[Any, ...]] = [()] * batch
    for pair in standard.interface.outputs:
        if (name := pair.reference) in judged:
            both = expected[name], got[pair.candidate]
            first, second = (standard.meter.chosen_classes(name, side, batch) for side in both)
            if first and second:
                found = [
                    new
                    if None not in new and (not old or (old[0] == old[1] and new[0] != new[1]))
                    else old
                    for old, new in zip(found, zip(first, second, strict=True), strict=True)
                ]
    return found


def summary(standard: Standard, tallies: Tallies) -> tuple[bool, float, Measures]:
    """Whether the judged outputs pass, their largest error, and the worst of each measure."""
    failing = standard.failing(tallies)
    shown = [tallies[name] for name in (*standard.by_error.outputs, *failing) if name in tallies]
    measures = worst_measures(standard, (tally.measures() for tally in shown))
    return not failing, max((tally.error for tally in shown), default=0.0), measures


def worst_measures(standard: Standard, of_outputs: Iterable[Measures]) -> Measures:
    found: Measures = {}
    for measures in of_outputs:
        for title, figure in measures.items():
            if title not in found:
                found[title] = figure
            elif not isinstance(figure, dict):
                found[title] = (min if title in standard.rising else max)(found[title], figure)
    return found
