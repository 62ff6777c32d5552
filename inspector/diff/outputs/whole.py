"""Both sides run as they are, and their outputs judged a sample at a time."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace

from inspector.base.progress import Progress
from inspector.diff.interface.interface import Interface
from inspector.diff.measures.tally import Measures
from inspector.diff.options import CompareOptions
from inspector.diff.outputs.decoding import Follower
from inspector.diff.outputs.sheet import Sheet, summary
from inspector.diff.outputs.standard import Aim, Marks, Standard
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
from inspector.runtime.decoding import Greedy
from inspector.runtime.inputs import Inputs
from inspector.runtime.inputs.entries import Sample, Values, Workload


@dataclass(frozen=True)
class Outputs:
    """How a candidate's outputs did by a standard, and the sample that tells most."""

    standard: Standard
    passes: bool
    pairs: tuple[OutputPair, ...]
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
) -> Outputs:
    """The outputs on a workload. `inputs` are those that the workload was made from."""
    # An input that the candidate cannot take is refused before anything runs.
    interface.for_candidate(inputs.first)
    greedy = Greedy(inputs, options.steps) if options.steps else None
    samples = _counted(workload, inputs, progress)
    with closing(answered(reference, samples, progress, greedy, inputs.skip)) as answers:
        first = next(answers)
        # A reference that is no graph has its outputs from the candidate's.
        graph = inputs.model if inputs.model.graph.nodes else candidate.model
        standard = Standard(
            graph or inputs.model, interface, options.tolerances, inputs, first, greedy
        )
        # An export that fails where its module runs has a size fixed, which a look inside finds.
        is_module = reference.editable is None
        later = (replace(s, optional=True) if is_module and s.index else s for s in answers)
        answered_samples = read_ahead(itertools.chain([first], later))
        outputs = judged(candidate, answered_samples, standard, progress)
    ran = {result._index for result in outputs.by_sample}
    inputs.keep_optional(ran - {sample.index for sample, _ in outputs.refused})
    if is_module and outputs.refused and all(pair.match for pair in outputs.pairs):
        return replace(outputs, worst=replace(outputs.refused[0][0], optional=False), got={})
    return outputs


def judged(
    candidate: Runnable, samples: Iterable[Sample], standard: Standard, progress: Progress
) -> Outputs:
    """The outputs on samples that have the reference's outputs as `expected`."""
    sheet = Sheet(standard)
    with refusing(candidate, progress) as run:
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
    pairs, refused = sheet.pairs(), tuple(sheet.refused)
    passes = standard.is_complete and not refused and all(p.match for p in pairs if p.judged)
    return Outputs(
        standard, passes, pairs, sheet.marks(), sheet.by_sample(), decoding, worst, got, refused
    )


def _counted(workload: Workload, inputs: Inputs, progress: Progress) -> Iterator[Sample]:
    for done, sample in enumerate(workload):
        progress.report("Running both models", done, inputs.total(done))
        yield sample
