"""The candidate in decoding: it gets the reference's tokens, and keeps its own cache."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from inspector.diff.outputs.standard import Standard
from inspector.diff.results import Decoding, Mismatch, StepResult
from inspector.runtime.decoding import Run
from inspector.runtime.inputs.entries import Sample, Values


class Transcripts(NamedTuple):
    """The text that each side comes to by itself, for each row of one sample."""

    reference: list[str]
    candidate: list[str]
    # The first step at which they choose differently, with the candidate's outputs.
    parting: tuple[Sample, Values] | None


class CandidateDecoding:
    """The candidate's run on the reference's samples, with the tokens that both chose."""

    def __init__(self, run: Run, standard: Standard) -> None:
        self._run, self._interface, self._greedy = run, standard.interface, standard.greedy
        self._told = standard.told
        # The latest step, and the candidate's outputs up to it.
        self._last: tuple[int, int] | None = None
        self._own: dict[str, Any] = {}
        # By a sample's index: its prompt, and the reference's choice at each step.
        self._prompts: dict[int, Sample] = {}
        self._choices: dict[int, list[NDArray[Any]]] = {}
        # Of the latest sample: where the two part, and that step as the candidate has it.
        self._parting: tuple[Sample, Values, Sample] | None = None
        self._parted: set[int] = set()
        # The candidate's own.
        self._texts: dict[int, list[str]] = {}

    def outputs(self, sample: Sample) -> Values:
        """The candidate's outputs, in the candidate's names.

        A step that comes alone gets the reference's cache.
        """
        greedy, fed, expected = self._greedy, sample, sample.expected or {}
        if greedy is None:
            return self._run(self._interface.for_candidate(sample))
        if self._last == (sample.index, sample.step - 1):
            fed = greedy.with_cache(sample, self._own)
        else:
            self._own, self._parting = {}, None
        self._last = None
        got = self._run(self._interface.for_candidate(fed))
        self._last, named = (sample.index, sample.step), self._named(got)
        # A merged decoder gives its encoder's cache at the first step only.
        self._own |= {name: value for name, value in named.items() if getattr(value, "size", 1)}
        if not sample.step and greedy.logits(expected) in named:
            self._prompts[sample.index] = replace(sample, expected=None)
            self._choices[sample.index] = []
        if sample.index in self._choices:
            self._choices[sample.index].append(choice := greedy.chosen(sample, expected))
            if self._parting is None and not np.array_equal(choice, greedy.chosen(sample, named)):
                self._parting = sample, got, replace(fed, expected=named)
                self._parted.add(sample.index)
        return got

    def transcripts(self) -> Transcripts | None:
        """Those of the sample whose last step has just run, if they are wanted."""
        greedy, index = self._greedy, self._last[0] if self._last else -1
        if not (self._told == "all" and greedy and index in self._choices):
            return None
        own = expected = greedy.texts(self._choices[index])
        if self._parting is not None:
            start = self._parting[2]
            own = greedy.continued(self._alone, start, self._choices[index][: start.step])[1]
        self._texts[index], self._last = own, None
        return Transcripts(expected, own, self._parting[:2] if self._parting else None)

    def decoding(
        self, sample: Sample, fails: bool, by_step: tuple[StepResult, ...], wer: float | None
    ) -> Decoding | None:
        """How decoding went for this step's prompt, with both sides' own texts."""
        greedy, prompt = self._greedy, self._prompts.get(sample.index)
        if greedy is None or prompt is None or self._told == "none":
            return None
        own = expected = greedy.texts(self._choices[sample.index])
        if sample.index in self._parted:
            own = self._texts.get(sample.index) or greedy.continued(self._alone, prompt)[1]
        first = Mismatch(sample.label, sample.step) if fails else None
        texts = sample.text, expected[0], own[0]
        return Decoding(greedy.steps, first, by_step, sample.label, *texts, wer)

    def _alone(self, sample: Sample) -> Values:
        return self._named(self._run(self._interface.for_candidate(sample)))

    def _named(self, got: Values) -> Values:
        """The candidate's outputs in the reference's names and layouts, and its own others."""
        pairs = self._interface.outputs
        named = {pair.reference: pair.relation.to_reference(got[pair.candidate]) for pair in pairs}
        known = {*named, *(pair.candidate for pair in pairs)}
        return named | {name: value for name, value in got.items() if name not in known}
