"""The reference, the candidate and its repair, each measured in the same way."""

from collections.abc import Iterable, Iterator

from inspector.base.progress import Progress
from inspector.diff.measures.tally import Measures
from inspector.diff.outputs.whole import ModelSides, Outputs, judged
from inspector.diff.outputs.workload import Skip, read_ahead
from inspector.diff.repair.samples import Answers
from inspector.diff.repair_results import Standing
from inspector.diff.sides.onnx_model import ModelSide
from inspector.graph.model import Model
from inspector.graph.storage.skeleton import Skeleton, skeleton_of
from inspector.runtime.inputs.entries import Sample, Workload
from inspector.runtime.latency import latencies

# What the reference scores against itself.
_PERFECT = {"top1": 1.0, "kl": 0.0, "cosine": 1.0, "boxes": 1.0, "wer": 0.0}


def standings(
    sides: ModelSides, repaired: Model, workload: Workload, progress: Progress, skip: Skip
) -> tuple[list[Standing], Outputs]:
    """The standings of the reference, the candidate and `repaired`, and the verdict on that."""
    every = [sides.reference, sides.candidate, ModelSide(repaired, sides.candidate.options)]
    figures, after = measured(sides, every[2], workload, progress, skip)
    first = next(iter(workload))
    feeds = [first.feeds, *[sides.interface.for_candidate(first).feeds] * 2]
    jobs = [
        (side.whole.skeleton, side.options, fed) for side, fed in zip(every, feeds, strict=True)
    ]
    sizes = *(file_bytes(side.flat.original) for side in every[:2]), model_bytes(repaired)
    return [
        Standing(*figure, size, latency.seconds, latency)
        for size, figure, latency in zip(sizes, figures, latencies(jobs, progress), strict=True)
    ], after


def measured(
    sides: ModelSides, repaired: ModelSide, workload: Workload, progress: Progress, skip: Skip
) -> tuple[list[tuple[float, Measures]], Outputs]:
    """The error and the measures of the three, and the outputs of `repaired`."""
    standard = sides.outputs.standard
    answers = Answers(sides.reference, workload, standard.greedy, progress, skip)
    before, after = (
        judged(side, read_ahead(_counted(answers, stage, progress)), standard, progress)
        for side, stage in zip(
            (sides.candidate, repaired),
            ("Judging the candidate", "Judging the repair"),
            strict=True,
        )
    )
    perfect = {
        name: figure["reference"] if isinstance(figure, dict) else _PERFECT[name]
        for name, figure in before.measures.items()
        if isinstance(figure, dict) or name in _PERFECT
    }
    return [(0.0, perfect), figures_of(before), figures_of(after)], after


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
