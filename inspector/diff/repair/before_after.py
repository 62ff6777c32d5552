"""The reference, the candidate and its repair, each measured in the same way."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from inspector.analysis.cost.results import Latency
from inspector.base.progress import Progress
from inspector.diff.measures.tally import Measures
from inspector.diff.outputs.standard import Standard
from inspector.diff.outputs.whole import Outputs, judged
from inspector.diff.outputs.workload import Skip, read_ahead
from inspector.diff.repair.samples import Answers
from inspector.diff.repair_results import Standing
from inspector.diff.sides.onnx_model import ModelSide
from inspector.graph.model import Model
from inspector.graph.storage.skeleton import Skeleton, skeleton_of
from inspector.runtime.inputs.entries import Sample, Values, Workload
from inspector.runtime.latency import latencies

# What the reference scores against itself.
_PERFECT = {"top1": 1.0, "kl": 0.0, "cosine": 1.0, "boxes": 1.0, "wer": 0.0}


class MeasuredModel(NamedTuple):
    """One of the three, which may have several files."""

    side: ModelSide
    files: Sequence[Model]
    # Its latency is that of these files on these feeds, one after the other.
    timed: Sequence[tuple[ModelSide, Values]]


def standings(
    three: Sequence[MeasuredModel],
    standard: Standard,
    workload: Workload,
    progress: Progress,
    skip: Skip,
) -> tuple[list[Standing], Outputs]:
    """The standings of the reference, the candidate and the repair, and the outputs of that."""
    reference, candidate, repaired = three
    answers = Answers(reference.side, workload, standard.greedy, progress, skip)
    stages = {"Judging the candidate": candidate.side, "Judging the repair": repaired.side}
    before, after = (
        judged(side, read_ahead(_counted(answers, stage, progress)), standard, progress)
        for stage, side in stages.items()
    )
    perfect = {
        name: figure["reference"] if isinstance(figure, dict) else _PERFECT[name]
        for name, figure in before.measures.items()
        if isinstance(figure, dict) or name in _PERFECT
    }
    figures = (0.0, perfect), figures_of(before), figures_of(after)
    sizes = [sum(map(file_bytes, each.files)) for each in (reference, candidate)]
    sizes.append(sum(map(model_bytes, repaired.files)))
    return [
        Standing(*figure, size, latency.seconds, latency)
        for figure, size, latency in zip(figures, sizes, _latencies(three, progress), strict=True)
    ], after


def _latencies(three: Sequence[MeasuredModel], progress: Progress) -> Iterator[Latency]:
    jobs = [(file.skeleton, file.options, feeds) for each in three for file, feeds in each.timed]
    times = iter(latencies(jobs, progress))
    for each in three:
        own = list(islice(times, len(each.timed)))
        sums = {n: sum(getattr(time, n) for time in own) for n in ("seconds", "low", "high")}
        yield Latency(**sums, runs=own[0].runs, noisy=any(time.noisy for time in own))


def _counted(samples: Iterable[Sample], stage: str, progress: Progress) -> Iterator[Sample]:
    for done, sample in enumerate(samples):
        progress.report(stage, done)
        yield sample


def figures_of(outputs: Outputs) -> tuple[float, Measures]:
    """The error of the judged outputs, and the candidate's measures."""
    sided = outputs.measures.items()
    measures = {name: f["candidate"] if isinstance(f, dict) else f for name, f in sided}
    return outputs.standard.by_error.loss(outputs.tallies), measures


def file_bytes(model: Model) -> int:
    """What its files take, if it has any."""
    files = {file.resolve() for file in model._files()} if model.path else set()
    return sum(file.stat().st_size for file in files) or model_bytes(model)


def model_bytes(model: Model) -> int:
    """What it would take as one file, or a few bytes more."""
    return skeleton_bytes(skeleton_of(model))


def skeleton_bytes(skeleton: Skeleton) -> int:
    """The same for a skeleton, which it spoils."""
    stored = 0
    for tensor, blob in skeleton.references():
        # The bytes take the place of their reference, behind a header of at most 6.
        stored += len(blob) + 6
        tensor.ClearField("external_data")
    return int(skeleton.proto.ByteSize()) + stored
