"""The search for a sample that shows a fault, in models whose outputs pass on the given ones."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from inspector.base.progress import Progress
from inspector.diff.evidence import Evidence
from inspector.diff.outputs.whole import Outputs, judged
from inspector.diff.outputs.workload import answered
from inspector.diff.results import SampleResult
from inspector.diff.search.faults import failing_faults, is_hidden, open_faults
from inspector.runtime.connection import CrashError, ModelError
from inspector.runtime.inputs.entries import Sample, Values, Workload
from inspector.runtime.inputs.probes.switches import Change
from inspector.runtime.nonfinite import is_nonfinite

# A sample is looked into if its error is this many times that of the one it was made from.
_CLEARER = 3
_LEAST_ERROR = 1e-5
# Each look inside costs as much as the first.
_MOST_LOOKS = 6
# Made-up values may pass a range or a type's limit that real ones never come near.
_OF_RANGES = {"range", "overflow"}


class Search:
    """It runs only where the look inside has left a lead, and is brief where that is faint."""

    def __init__(self, evidence: Evidence, workload: Workload, progress: Progress) -> None:
        self._evidence, self._workload, self._progress = evidence, workload, progress
        self._index = max(result._index for result in evidence.outputs.by_sample)
        self._given_samples = self._index
        # The made-up samples on which the candidate is as it should be.
        self._sound: list[Sample] = []

    def suspects(self) -> Iterator[Outputs]:
        """The outputs again, each time with another sample as the one to look into."""
        evidence = self._evidence
        if not evidence.outputs.passes or failing_faults(evidence) or is_hidden(evidence):
            return
        with suppress(ModelError, CrashError):
            yield from self._overflowing()
        findings = evidence.findings
        is_seen = any(difference.is_seen for difference in findings.unexercised)
        is_sure = bool(is_seen or findings.unrun_branches or open_faults(evidence))
        if (is_sure or findings.unexercised) and evidence.reference.takes_any_sample:
            yield from itertools.islice(self._made_up(is_sure), _MOST_LOOKS)

    def confirmed(self, again: Evidence) -> Evidence | None:
        """The evidence from a suspect's look inside, if that shows a fault."""
        worst, faults = again.outputs.worst, failing_faults(again)
        if worst.index <= self._given_samples:
            return again if faults or is_hidden(again) else None
        faults = [c for c in faults if c.proof is None or _OF_RANGES.isdisjoint(c.proof.kinds)]
        causes = [cause for cause in again.findings.causes if not cause.is_rounding]
        if causes and all(map(again.is_allowed, causes)):
            self._sound.append(worst)
            return None
        # An output that fails needs no proof, unless rounding may be all that there is to it.
        is_unexplained = not again.outputs.passes and any(c.kind == "unexplained" for c in causes)
        return replace(again, is_found=True) if faults or is_unexplained else None

    def concluded(self) -> Evidence:
        """The first evidence, less the branches that a sound sample of the search has run."""
        evidence = self._evidence
        unrun = list(evidence.findings.unrun_branches)
        if unrun and self._sound and evidence.flat is not None:
            from inspector.diff.bodies.branches import Branches

            left = Branches(replace(evidence.flat, workload=self._sound), self._progress).unrun()
            places = {(branch.choice.place.id, branch.graph) for branch in left}
            unrun = [branch for branch in unrun if (branch.choice.place.id, branch.graph) in places]
        return replace(evidence, findings=replace(evidence.findings, unrun_branches=unrun))

    def _overflowing(self) -> Iterator[Outputs]:
        evidence, outputs = self._evidence, self._evidence.outputs
        is_half = any(pair.candidate_dtype == "float16" for pair in evidence.findings.pairs)
        reference = evidence.reference.editable
        if is_half and outputs.samples > 1 and reference and evidence.candidate.editable:
            from inspector.diff.search.overflow import overflowing_sample

            sample = overflowing_sample(reference, outputs.worst, self._workload, self._progress)
            if sample is not None:
                answers = list(answered(reference, [sample], self._progress))
                alone = self._judged(answers)
                yield replace(outputs, worst=alone.worst, got=alone.got)

    def _made_up(self, is_sure: bool) -> Iterator[Outputs]:
        from inspector.diff.search.samples import other_inputs, quick_inputs

        evidence, interface = self._evidence, self._evidence.outputs.standard.interface
        partner = evidence.candidate.partner(interface)
        if partner is None:
            return
        # A step of decoding holds only with the cache that it was given.
        start = evidence.inputs.first if evidence.outputs.worst.step else evidence.outputs.worst
        generator = evidence.inputs.generator()
        rows = [row for difference in evidence.findings.unexercised for row in difference.rows]
        # The candidate works these out for itself, so it cannot follow another value.
        varied = {k: v for k, v in start.feeds.items() if k not in interface.counted}
        groups: Iterable[list[Change]] = [quick_inputs(generator, varied)]
        if is_sure:
            groups = other_inputs(generator, partner, varied, rows, self._progress)
        for group in groups:
            self._progress.report("Searching for an input that shows a difference")
            samples = [self._sample(label, feeds, start) for label, feeds in group]
            with suppress(ModelError, CrashError):
                for sample in self._clearest(start, samples) if samples else ():
                    yield _with_sample(evidence.outputs, self._judged([sample]))

    def _sample(self, label: str, feeds: Values, start: Sample) -> Sample:
        self._index += 1
        feeds = {**start.feeds, **feeds}
        return Sample(f"found: {label}", feeds, index=self._index, optional=True, entry=start.entry)

    def _clearest(self, start: Sample, samples: Sequence[Sample]) -> list[Sample]:
        """The first that differs clearly more than `start`, and the one that differs most."""
        first, *others = answered(self._evidence.reference, [start, *samples], self._progress)
        answers = {sample.index: sample for sample in others if _is_in_domain(sample, first)}
        outputs = self._judged([first, *answers.values()])
        for sample, _ in outputs.refused:
            del answers[sample.index]
        results = {result._index: result for result in outputs.by_sample}
        least = max(_CLEARER * results[first.index].error, _LEAST_ERROR)

        def differs(result: SampleResult) -> bool:
            return result.error > least or not result.match

        self._sound += [sample for index, sample in answers.items() if results[index].match]
        clear = [index for index in answers if differs(results[index])]
        worst = sorted(clear, key=lambda index: -results[index].error)
        return [answers[index] for index in dict.fromkeys((*clear[:1], *worst[:1]))]

    def _judged(self, answers: Sequence[Sample]) -> Outputs:
        evidence = self._evidence
        return judged(evidence.candidate, answers, evidence.outputs.standard, self._progress)


def _is_in_domain(sample: Sample, start: Sample) -> bool:
    """Outside it, as below 0 for a Log, the reference itself gives mostly NaN or infinity."""

    def finite_share(sample: Sample) -> float:
        spoilt = filter(is_nonfinite, (sample.expected or {}).values())
        return min((float(np.isfinite(value).mean()) for value in spoilt), default=1.0)

    return finite_share(sample) >= finite_share(start) / 2 and finite_share(sample) > 0


def _with_sample(given: Outputs, alone: Outputs) -> Outputs:
    """One more sample. It has no say in the pooled measures, which are of the user's data."""
    pairs = tuple(
        pair if found.match else replace(found, measures=pair.measures)
        for pair, found in zip(given.pairs, alone.pairs, strict=True)
    )
    by_sample = (*alone.by_sample, *given.by_sample)
    return replace(
        given,
        passes=alone.passes,
        pairs=pairs,
        by_sample=by_sample,
        worst=alone.worst,
        got=alone.got,
    )
