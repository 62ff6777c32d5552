"""The search for a sample on which float16 overflows.

On the CPU such a sample's outputs look as good as any, so it is seldom the worst.
"""

from dataclasses import replace
from itertools import islice

from inspector.analysis.shapes import infer_shapes
from inspector.base.errors import RunError
from inspector.base.progress import Progress
from inspector.diff.outputs.whole import ModelSides, Outputs, judged
from inspector.diff.outputs.workload import answered
from inspector.diff.sides.onnx_model import ModelSide
from inspector.runtime.gauges import overflows_float16, peaks
from inspector.runtime.inputs.entries import Sample

_MOST_SAMPLES = 32
_FLOAT_TENSOR = "tensor", "float32"


def verdict_at_overflow(sides: ModelSides, progress: Progress) -> Outputs | None:
    """The same verdict, about a sample on which more tensors pass the limit than on its worst."""
    outputs = sides.outputs
    others = (s for s in islice(sides.workload, _MOST_SAMPLES) if s.index != outputs.worst.index)
    samples = [outputs.worst, *others]
    try:
        counts = _counts_past_limit(sides.reference, samples, progress)
        if max(counts) == counts[0]:
            return None
        chosen = replace(samples[counts.index(max(counts))], optional=False)
        answers = list(answered(sides.reference, [chosen], progress))
        alone = judged(sides.candidate, answers, outputs.standard, progress)
    except RunError:
        return None
    return replace(outputs, worst=alone.worst, got=alone.got)


def _counts_past_limit(side: ModelSide, samples: list[Sample], progress: Progress) -> list[int]:
    shapes = infer_shapes(side.model, progress=progress)
    types = {name: shapes.of(side.model.tensor(name)) for name in side.flow.level}
    floats = [name for name, t in types.items() if (t.kind, t.dtype) == _FLOAT_TENSOR]
    runs = peaks(side.skeleton, floats, [s.feeds for s in samples], side.options, progress)
    return [sum(map(overflows_float16, run.values())) for run in runs]
