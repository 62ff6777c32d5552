"""The search for a sample that shows a fault, in models whose outputs pass on the given ones."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from inspector.base.progress import Progress
from inspector.diff.bodies.branches import Branches
from inspector.diff.causes.cause import Cause
from inspector.diff.evidence import Evidence
from inspector.diff.findings import Findings, UnrunBranch
from inspector.diff.outputs.whole import ModelSides, Outputs, judged
from inspector.diff.outputs.workload import answered
from inspector.diff.search.conditions import conditions_differ, parting_inputs
from inspector.diff.search.edges import NARROW_INTEGERS, missing_values
from inspector.diff.search.faults import with_faults
from inspector.runtime.connection import CrashError, ModelError
from inspector.runtime.inputs.entries import Sample, Values, Workload
from inspector.runtime.inputs.probes.switches import Change
from inspector.runtime.nonfinite import is_nonfinite

# A sample is looked into if its error is this many times that of the one it was made from.
_CLEARER = 3
_LEAST_ERROR = 1e-5
# Each look inside costs as much as the first.
_MOST_LOOKS = 8
# A quantised model clips made-up values, so its error does not tell which of them show a fault.
# So the mildest are all looked into: of mixed signs, and of each sign.
_MILDEST = 3


class Search:
    """It runs only where the look inside has left a lead, and is brief where that is faint."""

    def __init__(
        self,
        evidence: Evidence,
        workload: Workload,
        look: Callable[[ModelSides], Findings],
        progress: Progress,
    ) -> None:
        self._evidence, self._workload, self._progress = evidence, workload, progress
        self._index = self._last_given = max(r._index for r in evidence.outputs.by_sample)
        self._is_due = evidence.outputs.passes and not _shows_fault(evidence)
        self._look = look
        # The looks inside given samples, each of which has leads of its own.
        self._starts = [evidence]
        # The made-up samples on which the candidate is as it should be.
        self._sound: list[Sample] = []
        unrun, self._other_ways = self._branches(workload)
        self._unrun = list(filter(self._is_doubtful, unrun))

    def further_outputs(self) -> Iterator[Outputs]:
        """The outputs again, each time with another sample as the one to look into."""
        if not self._is_due:
            return
        with suppress(ModelError, CrashError):
            for sample in (*self._at_peaks()[:_MOST_LOOKS], *self._other_ways[:_MOST_LOOKS]):
                alone = self._alone(sample)
                yield replace(self._evidence.outputs, worst=alone.worst, got=alone.got)
        for start in self._starts if self._evidence.reference.takes_any_sample else ():
            yield from itertools.islice(self._made_up(start), _MOST_LOOKS)
        if self._unrun and self._sound:
            left, ways = self._branches(self._sound)
            places = {(branch.choice.place.id, branch.graph) for branch in left}
            self._unrun = [b for b in self._unrun if (b.choice.place.id, b.graph) in places]
            yield from (_with_sample(self._evidence.outputs, self._alone(way)) for way in ways)

    def confirmed(self, again: Evidence) -> Evidence | None:
        """The evidence from a further look inside, if that shows a fault."""
        if again.outputs.worst.index <= self._last_given:
            self._starts.append(again)
            return again if _shows_fault(again) else None
        causes = [cause for cause in again.findings.causes if not cause.is_rounding]
        if causes and all(map(again.is_allowed, causes)):
            self._sound.append(again.outputs.worst)
            return None
        # An output that fails needs no proof, unless it is only what the given samples showed.
        has_grown = _unexplained(again) > _CLEARER * _unexplained(self._evidence)
        if any(map(_holds_anywhere, again.failing_faults)) or (
            has_grown and not again.outputs.passes
        ):
            return replace(again, is_found=True)
        return None

    def concluded(self) -> Evidence:
        """The first evidence, with the differing branches that no sample has run."""
        return replace(self._evidence, unrun_branches=self._unrun)

    def _branches(self, workload: Workload) -> tuple[list[UnrunBranch], list[Sample]]:
        if self._evidence.flat is None:
            return [], []
        branches = Branches(replace(self._evidence.flat, workload=workload), self._progress)
        return branches.unrun(), branches.other_ways

    def _is_doubtful(self, branch: UnrunBranch) -> bool:
        """No tolerance passes a fault, and so a forced branch that passes is looked into."""
        sides = branch.forced
        if sides is None or not sides.outputs.passes:
            return True
        findings = self._look(sides) if self._is_due else Findings()
        findings = replace(findings, flats=(sides.reference.flat, sides.candidate.flat))
        forced = replace(self._evidence, outputs=sides.outputs, findings=findings, flat=sides)
        return any(map(_holds_anywhere, with_faults(forced).failing_faults))

    def _at_peaks(self) -> list[Sample]:
        evidence, outputs = self._evidence, self._evidence.outputs
        findings, reference = evidence.findings, evidence.reference.editable
        pairs = findings.pairs if evidence.candidate.editable else ()
        halved = [
            p.reference
            for p in pairs
            if (p.reference_dtype, p.candidate_dtype) == ("float32", "float16")
        ]
        watched = [name for lead in findings.unexercised for name in lead.tensors]
        if not (reference and outputs.samples > 1 and (halved or watched)):
            return []
        from inspector.diff.search.peaks import peak_samples

        workload, progress = self._workload, self._progress
        return peak_samples(reference, outputs.worst, workload, watched, halved, progress)

    def _made_up(self, evidence: Evidence) -> Iterator[Outputs]:
        # A step of decoding holds only with the cache that it was given.
        start = evidence.inputs.first if evidence.outputs.worst.step else evidence.outputs.worst
        for group in self._changes(evidence, start):
            self._progress.report("Searching for an input that shows a difference")
            with suppress(ModelError, CrashError):
                samples = [self._sample(label, feeds, start) for label, feeds in group if feeds]
                for sample in self._clearest(start, samples) if samples else ():
                    yield _with_sample(evidence.outputs, self._judged([sample]))

    def _changes(self, evidence: Evidence, start: Sample) -> Iterator[Iterable[Change]]:
        """The groups of changes to `start` that the leads call for."""
        findings, flat, progress = evidence.findings, evidence.flat, self._progress
        turns = flat is not None and conditions_differ(flat, progress)
        is_sure = findings.unexercised or self._unrun or evidence.open_faults or turns
        missing = missing_values(flat.reference.flow) if flat else {}
        if not (is_sure or findings.has_unprobed or missing):
            return
        from inspector.diff.search.samples import Changes

        interface = evidence.outputs.standard.interface
        if (partner := evidence.candidate.partner(interface)) is None:
            return
        generator = evidence.inputs.generator()
        # The candidate works these out for itself, so it cannot follow another value.
        changes = Changes(
            generator, {k: v for k, v in start.feeds.items() if k not in interface.counted}
        )
        yield changes.missing(missing)
        if any(lead.at_edges for lead in findings.unexercised):
            yield changes.edges()
        if is_sure:
            numbers = [number for lead in findings.unexercised for number in lead.numbers]
            yield from changes.thorough(partner, numbers, progress)
        elif findings.has_unprobed:
            yield changes.quick()
        if flat and turns and flat.reference.editable:
            yield parting_inputs(flat, generator, progress)

    def _sample(self, label: str, feeds: Values, start: Sample) -> Sample:
        self._index += 1
        feeds = {**start.feeds, **feeds}
        return Sample(f"found: {label}", feeds, index=self._index, optional=True, entry=start.entry)

    def _clearest(self, start: Sample, samples: Sequence[Sample]) -> list[Sample]:
        """The first that differ clearly more than `start`, and the one that differs most."""
        first, *others = answered(self._evidence.reference, [start, *samples], self._progress)
        answers = {sample.index: sample for sample in others if _is_in_domain(sample, first)}
        outputs = self._judged([first, *answers.values()])
        for sample, _ in outputs.refused:
            del answers[sample.index]
        results = {result._index: result for result in outputs.by_sample}
        least = max(_CLEARER * results[first.index].error, _LEAST_ERROR)
        self._sound += [sample for index, sample in answers.items() if results[index].match]
        clear = [i for i in answers if results[i].error > least or not results[i].match]
        worst = sorted(clear, key=lambda index: -results[index].error)
        count = _MILDEST if self._evidence.findings.unexercised else 1
        return [answers[index] for index in dict.fromkeys((*clear[:count], *worst[:1]))]

    def _alone(self, sample: Sample) -> Outputs:
        """As a first step, a decoded one is judged on what it is given."""
        first = replace(sample, step=0)
        outputs = self._judged(list(answered(self._evidence.reference, [first], self._progress)))
        return replace(outputs, worst=replace(outputs.worst, step=sample.step))

    def _judged(self, answers: Sequence[Sample]) -> Outputs:
        evidence = self._evidence
        return judged(evidence.candidate, answers, evidence.outputs.standard, self._progress)


def _shows_fault(evidence: Evidence) -> bool:
    return bool(evidence.failing_faults) or evidence.is_hidden


def _holds_anywhere(fault: Cause) -> bool:
    """Made-up values may pass a range or a float's limit that real ones never come near."""
    if fault.overflowing and fault.region.outputs[0].candidate_type.dtype in NARROW_INTEGERS:
        return True
    return fault.proof is None or {"range", "overflow"}.isdisjoint(fault.proof.kinds)


def _unexplained(evidence: Evidence) -> float:
    causes = (cause for cause in evidence.findings.causes if cause.kind == "unexplained")
    return max((c.region.created for c in causes if not evidence.is_allowed(c)), default=0)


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
    # A goal may have nothing to measure on it, as it has no label and shows no box.
    passes = all(pair.match for pair in alone.pairs if pair.judged)
    by_sample = (*alone.by_sample, *given.by_sample)
    return replace(
        given, passes=passes, pairs=pairs, by_sample=by_sample, worst=alone.worst, got=alone.got
    )
