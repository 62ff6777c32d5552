"""Both sides run as they are, and their outputs judged a sample at a time."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

from inspector.base.progress import Progress
from inspector.diff.interface.interface import Interface
from inspector.diff.measures.tally import Measures, Tallies
from inspector.diff.options import CompareOptions
from inspector.diff.outputs.batches import RowTallies, batches_of
from inspector.diff.outputs.decoding import CandidateDecoding
from inspector.diff.outputs.standard import Aim, Standard
from inspector.diff.outputs.tallies import CandidateTallies, summary
from inspector.diff.outputs.workload import (
    Refusal,
    Runnable,
    answered,
    read_ahead,
    refusing,
)
from inspector.diff.results import Decoding, OutputPair, SampleResult
from inspector.diff.sides.onnx_model import ModelSide
from inspector.diff.sides.side import Side
from inspector.runtime.connection import ModelError
from inspector.runtime.inputs import Inputs
from inspector.runtime.inputs.entries import Sample, Values, Workload


@dataclass(frozen=True)
class Outputs:
    """How a candidate's outputs did by a standard, and the sample that tells most."""

    standard: Standard
    passes: bool
    pairs: tuple[OutputPair, ...]
    # Each output's, over all samples.
    tallies: Tallies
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
    def error(self) -> float:
        return max((pair.error for pair in self.pairs), default=0.0)

    @property
    def measures(self) -> Measures:
        """The worst figure of the judged outputs, for each measure."""
        return summary(self.standard, self.tallies)[2]

    @property
    def aim(self) -> Aim:
        """What this candidate is judged on.

        `aim.loss(other.tallies)` says how another candidate does by what this one is judged on.
        """
        return self.standard.aim_for(self.tallies)

    @property
    def loss(self) -> float:
        """A smooth stand-in for the judged measures, by which to search. Errors add up in it."""
        return self.standard.aim.smooth_loss(self.tallies)


@dataclass(frozen=True, eq=False)
class ModelSides:
    """Two models and how their outputs did: what it takes to run them again, changed or not."""

    reference: ModelSide
    candidate: ModelSide
    interface: Interface
    workload: Workload
    outputs: Outputs

    @property
    def worst(self) -> Sample:
        return self.outputs.worst


def run_whole(
    reference: ModelSide,
    candidate: Side,
    workload: Workload,
    inputs: Inputs,
    interface: Interface,
    options: CompareOptions,
    progress: Progress,
    may_batch: bool = True,
) -> Outputs:
    """The outputs on a workload. `inputs` are those that the workload was made from."""
    # An input that the candidate cannot take is refused before anything runs.
    interface.for_candidate(inputs.first)
    greedy = reference.greedy(inputs, options)
    # Filled once the first answer has shown what the outputs hold.
    batches: list[Sample] = []
    samples = _counted(workload, batches, inputs, progress)
    with closing(answered(reference, samples, progress, greedy, inputs.skip)) as answers:
        first = next(answers)
        # A reference that is no graph has its outputs from the candidate's.
        graph = (inputs.model if inputs.model.graph.nodes else candidate.model) or inputs.model
        rerun = partial(_rerun, reference, first, progress)
        standard = Standard(graph, interface, options.tolerances, inputs, first, greedy, rerun)
        # An export that fails where its module runs has a size fixed, which a look inside finds.
        is_module = reference.editable is None
        # Another provider may choose its kernels by the size of the batch.
        is_plain = not (options.run.provider or options.candidate_provider or is_module)
        if may_batch and is_plain and workload is inputs and candidate.editable is candidate:
            batches += batches_of(inputs, standard, (reference.model, candidate.model))
        later = (replace(s, optional=True) if is_module and s.index else s for s in answers)
        stream = read_ahead(later if batches else itertools.chain([first], later))
        try:
            outputs = judged(candidate, stream, standard, progress, inputs if batches else None)
        except ModelError:
            if not batches:
                raise
            # Alone, the row that a model fails on is named, and the others go on.
            answers.close()
            return run_whole(
                reference, candidate, workload, inputs, interface, options, progress, False
            )
    if not batches:
        ran = {result._index for result in outputs.by_sample}
        inputs.keep_optional(ran - {sample.index for sample, _ in outputs.refused})
    # One sample that is looked into on its own says nothing of the labels.
    if outputs.samples > 1 or workload is inputs:
        _check_labels(outputs, inputs)
    if is_module and outputs.refused and all(pair.match for pair in outputs.pairs):
        return replace(outputs, worst=replace(outputs.refused[0][0], optional=False), got={})
    return outputs


def judged(
    candidate: Runnable,
    samples: Iterable[Sample],
    standard: Standard,
    progress: Progress,
    table: Inputs | None = None,
) -> Outputs:
    """The outputs on samples that have the reference's outputs as `expected`.

    With a `table`, each is a batch of its rows.
    """
    tallies = CandidateTallies(standard) if table is None else RowTallies(standard, table)
    with refusing(candidate, progress) as run:
        decoder = CandidateDecoding(run, standard)
        for sample in samples:
            progress.check()
            if not sample.step:
                tallies.close_sample(decoder.transcripts())
            try:
                tallies.add(sample, decoder.outputs(sample))
            except Refusal as refusal:
                tallies.refuse(sample, str(refusal))
        tallies.close_sample(decoder.transcripts())
        worst, got, fails = tallies.to_look_inside()
        if worst.step:
            # The look inside feeds both sides the reference's cache.
            got = run(standard.interface.for_candidate(worst))
        decoding = decoder.decoding(worst, fails, tallies.by_step(), tallies.wer())
    pairs, refused = tallies.pairs(), tuple(tallies.refused)
    passes = standard.is_complete and not refused and all(p.match for p in pairs if p.judged)
    pooled, by_sample = tallies.by_output(), tallies.by_sample()
    passes = passes and not standard.unmeasured(pooled)
    return Outputs(standard, passes, pairs, pooled, by_sample, decoding, worst, got, refused)


def _rerun(reference: ModelSide, like: Sample, progress: Progress, feeds: Values) -> Values | None:
    """The reference's outputs on other values, if it takes them."""
    samples = [replace(like, feeds=feeds, expected=None, optional=True)]
    answers = list(answered(reference, samples, progress)) if reference.takes_any_sample else []
    return answers[0].expected if answers else None


def _check_labels(outputs: Outputs, inputs: Inputs) -> None:
    """Refuses labels that cannot judge. Where none were asked for, their accuracy is withdrawn."""
    standard = outputs.standard
    goals = {name: goal.bound for name, goal in standard.aim.goals if goal.measure == "accuracy"}
    if dropped := standard.meter.check_labels(goals, inputs.labels_given):
        for name in dropped:
            outputs.tallies[name].forget("accuracy")
        pairs = (pair for pair in outputs.pairs if pair.reference in dropped)
        for measures in (*(p.measures for p in pairs), *(r.measures for r in outputs.by_sample)):
            measures.pop("accuracy", None)


def _counted(
    workload: Workload, batches: Sequence[Sample], inputs: Inputs, progress: Progress
) -> Iterator[Sample]:
    """The samples, or after the first of them the `batches`, if there are any by then."""
    for done, sample in enumerate(workload):
        progress.report("Running both models", done, inputs.total(done))
        yield sample
        if batches:
            break
    for batch in batches:
        progress.report("Running both models", batch.index, inputs.total(batch.index))
        yield batch
