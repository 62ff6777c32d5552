"""The search for a sample on which float16 overflows.

On the CPU such a sample's outputs look as good as any, so it is seldom the worst.
"""

import itertools

from inspector.analysis.shapes import infer_shapes
from inspector.base.progress import Progress
from inspector.diff.sides.onnx_model import ModelSide
from inspector.runtime.gauges import overflows_float16, peaks
from inspector.runtime.inputs.entries import Sample, Workload

_FLOAT_TENSOR = "tensor", "float32"


def overflowing_samples(
    reference: ModelSide, seen: Sample, workload: Workload, progress: Progress
) -> list[Sample]:
    """The sample with most tensors past the limit, if it has more than the one that was `seen`."""
    shapes = infer_shapes(reference.model, progress=progress)
    types = {name: shapes.of(reference.model.tensor(name)) for name in reference.flow.level}
    floats = [name for name, t in types.items() if (t.kind, t.dtype) == _FLOAT_TENSOR]
    samples, fed = itertools.tee(itertools.chain([seen], workload))
    runs = peaks(reference.skeleton, floats, (s.feeds for s in fed), reference.options, progress)
    worst, most = seen, 0
    for run, sample in zip(runs, samples, strict=False):
        progress.report("Looking for overflow", sample.index)
        if (count := sum(map(overflows_float16, run.values()))) > most:
            worst, most = sample, count
    return [] if worst is seen else [worst]
