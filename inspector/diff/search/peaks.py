"""The search among the given samples, for those on which a tensor is largest.

Their outputs may look as good as any, so they are seldom the worst: on the CPU float16 does not
overflow, and one value past a bound is lost in the rounding of the rest.
"""

import itertools
from collections.abc import Sequence

from inspector.base.progress import Progress
from inspector.diff.sides.onnx_model import ModelSide
from inspector.runtime.gauges import overflows_float16, peaks
from inspector.runtime.inputs.entries import Sample, Workload


def peak_samples(
    reference: ModelSide,
    seen: Sample,
    workload: Workload,
    watched: Sequence[str],
    halved: Sequence[str],
    progress: Progress,
) -> list[Sample]:
    """Those that go beyond the one that was `seen`.

    They have the peak of a `watched` tensor, or most of the `halved` past the limit of float16.
    """
    floats = [name for name in dict.fromkeys((*watched, *halved)) if name in reference.flow.level]
    samples, fed = itertools.tee(itertools.chain([seen], workload))
    runs = peaks(reference.skeleton, floats, (s.feeds for s in fed), reference.options, progress)
    records: dict[int, tuple[float, Sample]] = {}
    for run, sample in zip(runs, samples, strict=False):
        progress.report("Looking for the largest values", sample.index)
        overflowing = sum(overflows_float16(run.get(name, 0)) for name in halved)
        for place, figure in enumerate([overflowing, *(run.get(name, 0) for name in watched)]):
            if place not in records or figure > records[place][0]:
                records[place] = figure, sample
    return list(
        {id(sample): sample for _, sample in records.values() if sample is not seen}.values()
    )
