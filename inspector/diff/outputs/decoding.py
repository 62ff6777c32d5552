"""The candidate in decoding: it gets the reference's tokens, and keeps its own cache."""

from dataclasses import replace

from inspector.diff.outputs.standard import Standard
from inspector.diff.results import Decoding, Mismatch, StepResult
from inspector.runtime.decoding import Run
from inspector.runtime.inputs.entries import Sample, Values


class Follower:
    """The candidate's run on the reference's samples, with the tokens that both chose."""

    def __init__(self, run: Run, standard: Standard) -> None:
        self._run, self._interface, self._greedy = run, standard.interface, standard.greedy
        # The latest outputs, by their sample's index and step.
        self._last: dict[tuple[int, int], Values] = {}
        # By a sample's index: its prompt, and for its first row each side's choice at each step.
        self._prompts: dict[int, Sample] = {}
        self._tokens: dict[int, list[list[int]]] = {}

    def outputs(self, sample: Sample) -> Values:
        """The candidate's outputs, in the candidate's names.

        A step that comes alone gets the reference's cache.
        """
        greedy, feeds = self._greedy, sample.feeds
        if greedy is None:
            return self._run(self._interface.for_candidate(sample))
        if own := self._last.get((sample.index, sample.step - 1)):
            caches = greedy.decoder.caches.items()
            feeds = {**feeds, **{p: own[now] for p, now in caches if now in own and own[now].size}}
        got = self._run(self._interface.for_candidate(replace(sample, feeds=feeds)))
        self._last = {(sample.index, sample.step): (named := self._named(got))}
        if not sample.step:
            self._prompts[sample.index] = replace(sample, expected=None)
        expected = sample.expected or {}
        if greedy.logits(expected) in named:
            chosen = [int(greedy.chosen(sample, side)[0]) for side in (expected, named)]
            self._tokens.setdefault(sample.index, []).append(chosen)
        return got

    def decoding(
        self, sample: Sample, fails: bool, by_step: tuple[StepResult, ...]
    ) -> Decoding | None:
        """How decoding went for this step's prompt, with both sides' own texts."""
        greedy, prompt = self._greedy, self._prompts.get(sample.index)
        if greedy is None or prompt is None or sample.index not in self._tokens:
            return None
        expected, got = map(list, zip(*self._tokens[sample.index], strict=True))
        own = greedy.text(got) if expected == got else greedy.continued(self._alone, prompt)[1]
        return Decoding(
            greedy.steps,
            Mismatch(sample.label, sample.step) if fails else None,
            by_step,
            sample.label,
            sample.text,
            greedy.text(expected),
            own,
        )

    def _alone(self, sample: Sample) -> Values:
        return self._named(self._run(self._interface.for_candidate(sample)))

    def _named(self, got: Values) -> Values:
        """The candidate's outputs in the reference's names and layouts."""
        links = self._interface.outputs
        return {link.reference: link.relation.to_reference(got[link.candidate]) for link in links}
