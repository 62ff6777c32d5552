"""The standard: which outputs a candidate is judged on, and by what."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from inspector.base.errors import InputError
from inspector.base.terms import option
from inspector.base.text import listed
from inspector.diff.interface.interface import Interface
from inspector.diff.measures.detections import Rerun
from inspector.diff.measures.goals import BUILT_IN, KEYWORDS, Goal
from inspector.diff.measures.meter import Meter
from inspector.diff.measures.tally import Tallies, Tally
from inspector.diff.measures.tolerances import OTHERS, Tolerances
from inspector.graph.model import Model
from inspector.runtime.decoding import Greedy
from inspector.runtime.inputs import Inputs, Sample

# Of the measures that are the same for both sides, these are worse when they are lower.
_AGREEMENTS = ("top1", "cosine", "boxes")
_BY_KL = Goal("kl", 1, is_least=False)
_HOLDS = {
    "cache": "a cache",
    "classes": "classes that are already chosen",
    "detections": "boxes",
    "features": "features",
    "other": "neither scores nor vectors",
}


@dataclass(frozen=True)
class Aim:
    """What blame and repair try to lower: the judged measures, or else the outputs' error."""

    outputs: tuple[str, ...]
    goals: tuple[tuple[str, Goal], ...] = ()

    def __str__(self) -> str:
        return " and ".join(dict.fromkeys(goal.title for _, goal in self.goals)) or "error"

    def loss(self, tallies: Tallies) -> float:
        """How far the tallies are from the aim.

        With no goals, the root of the sum of the squared errors: with one output, its error.
        """
        if not self.goals:
            return math.hypot(*(tallies[name].error for name in self.outputs if name in tallies))
        return sum(goal.loss(tallies[n].measures()) for n, goal in self.goals if n in tallies)

    def smooth_loss(self, tallies: Tallies) -> float:
        """KL stands in for the counts of classes, and the squared error for the rest."""
        total, asked = 0.0, {(name, goal.measure) for name, goal in self.goals}
        for name in filter(tallies.__contains__, self.outputs):
            tally = tallies[name]
            measures = {measure for measure in BUILT_IN if (name, measure) in asked}
            counts_classes = measures & {"top1", "kl", "accuracy", "wer"}
            if counts_classes and (kl := tally.mean("kl")) is not None:
                total += kl
            elif "cosine" in measures and (cosine := tally.mean("cosine")) is not None:
                total += 1 - cosine
            else:
                total += (tally.mean("_squared") or 0) + (tally.mean("_squared_scores") or 0)
        return total


class Standard:
    """What a candidate is judged by.

    It is settled on the first sample, and then serves for any candidate of that interface.
    """

    def __init__(
        self,
        model: Model,
        interface: Interface,
        tolerances: Tolerances,
        inputs: Inputs,
        first: Sample,
        greedy: Greedy | None,
        rerun: Rerun,
    ) -> None:
        """The standard for one reference.

        `model` is the graph that makes the reference's outputs, which `first` has.
        """
        self.model, self.interface, self.greedy = model, interface, greedy
        self.meter = Meter(model, inputs, first, tolerances, rerun)
        names = [pair.reference for pair in interface.outputs]
        # The output that text is decoded from, and the samples whose own text is wanted.
        self.worded = greedy.logits(first.expected or {}) if greedy else ""
        counts_words = greedy and (greedy.tells_texts or tolerances.given("max_wer"))
        self.told: Literal["all", "worst", "none"] = "all" if counts_words else "worst"
        self.tolerances = {
            name: tolerances.of(name, partial(self._suits, name=name)) for name in names
        }
        self.caches = {name for name in names if self.meter.readings[name].kind == "cache"}
        self._goals = [(n, goal) for n in names for goal in self.tolerances[n].goals]
        chosen = tolerances.chosen(self.meter.readings)
        self.is_complete = not interface.lost if chosen is None else set(chosen) <= set(names)
        # Under a goal, a cache counts by what it does to the outputs that have one.
        bounded = {*tolerances.given("rtol"), *tolerances.given("atol")}
        spared = [n for n in self.caches - bounded if self.tolerances[n].max_error is None]
        spared = [n for n in spared if self._goals and not self.tolerances[n].goals]
        judged = set(names).difference(spared) if chosen is None else set(chosen)
        self.judged = [name for name in names if name in judged]
        self._goals = [(name, goal) for name, goal in self._goals if name in judged]
        self.rising = {*_AGREEMENTS, *(goal.measure for _, goal in self._goals if goal.is_least)}
        self._check_goals(tolerances, first)
        leading = [name for name in self.judged if name not in self.caches]
        self.by_error = Aim(tuple(leading or self.judged))
        self.aim = Aim(self.by_error.outputs, tuple(self._goals))

    def __str__(self) -> str:
        return self.text({})

    def text(self, keys: Mapping[str, str]) -> str:
        """The criterion in words. An output that has one of the `keys` goes by that."""
        groups: dict[str, list[str]] = {}
        for name in self.judged:
            groups.setdefault(str(self.tolerances[name]), []).append(keys.get(name, name))
        if len(groups) == 1 and len(self.judged) == len(self.tolerances):
            return next(iter(groups))
        return "; ".join(f"{listed(names, 2)}: {bound}" for bound, names in groups.items())

    def by_scores(self) -> "Standard":
        """The same without the candidate's own texts, for where only the loss is wanted."""
        quick = copy.copy(self)
        quick.told = "none"
        return quick

    def passes(self, name: str, tally: Tally) -> bool:
        """A goal that had nothing to measure is not missed."""
        goals = self.tolerances[name].goals
        measures = tally.measures() if goals else {}
        return tally.is_near and all(goal.holds(measures) is not False for goal in goals)

    def failing(self, tallies: Tallies) -> list[str]:
        judged = (name for name in self.judged if name in tallies)
        return [name for name in judged if not self.passes(name, tallies[name])]

    def unmeasured(self, tallies: Tallies) -> list[tuple[str, Goal]]:
        """The goals that no sample gave a figure for."""
        return [(n, g) for n, g in self._goals if g.holds(tallies[n].measures()) is None]

    def aim_for(self, tallies: Tallies) -> Aim:
        """The aim for a candidate that did so. Caches count only where nothing else fails."""
        failing = self.failing(tallies)
        if failing and set(failing).isdisjoint(name for name, _ in self._goals):
            return Aim(tuple([name for name in failing if name not in self.caches] or failing))
        if not self.aim.loss(tallies):
            return self.by_error
        # Blame judges single steps, and those have no words.
        goals = ((n, _BY_KL if goal.measure == "wer" else goal) for n, goal in self._goals)
        return Aim(self.aim.outputs, tuple(goals))

    def _suits(self, measure: str, name: str) -> bool:
        return name == self.worded if measure == "wer" else self.meter.suits(measure, name)

    def _check_goals(self, tolerances: Tolerances, first: Sample) -> None:
        for keyword, (measure, _) in KEYWORDS.items():
            given = tolerances.given(keyword)
            if given and measure == "accuracy" and first.truth is None:
                raise InputError(
                    f"{option(keyword)}: needs the true class of each sample. "
                    f"Give {option('labels')}."
                )
            own = [name for name, goal in self._goals if goal.measure == measure]
            if unsuited := [name for name in own if not self._suits(measure, name)]:
                what = f"does not suit it: {self._holds(unsuited)}"
                given_for = option(keyword, {unsuited[0]: given[unsuited[0]]})
                raise InputError(f"{given_for}: {what}. Choose another measure.")
            if OTHERS in given and not own and self.judged:
                advice = "Choose another measure."
                if measure in ("top1", "kl"):
                    named = option(keyword, {self.judged[0]: given[OTHERS]})
                    advice = f"If it holds scores after all, name it: {named}."
                raise InputError(
                    f"{option(keyword)}: suits no output that is judged: "
                    f"{self._holds(self.judged)}. {advice}"
                )

    def _holds(self, names: Sequence[str]) -> str:
        readings = self.meter.readings
        return listed([f"{n} holds {_HOLDS.get(readings[n].kind, 'scores')}" for n in names])
