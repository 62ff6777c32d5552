"""Conditions that differ, though both models went the same way.

A model that is laid flat no longer needs its conditions, so no region has them.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from inspector.base.progress import Progress
from inspector.diff.bodies.alignment import counterparts
from inspector.diff.outputs.whole import ModelSides
from inspector.diff.sides.onnx_model import ModelSide
from inspector.diff.static.changes import changed_places
from inspector.graph.node import Node
from inspector.runtime.connection import ModelError
from inspector.runtime.exposure import exposed
from inspector.runtime.inputs.entries import Sample
from inspector.runtime.inputs.generator import Generator
from inspector.runtime.inputs.probes.switches import Change, data_changes
from inspector.runtime.runs import running

# Thresholds that lie closer than this many halvings may differ by rounding alone.
_HALVINGS = 14


def conditions_differ(sides: ModelSides, progress: Progress) -> bool:
    """A recording has no conditions, and so differs in any that the candidate computes."""
    both = sides.reference, sides.candidate
    if sides.reference.recording is not None:
        return bool(sides.candidate.flat.choices and _deciding(sides.candidate))
    if not any(counterparts(both[0].flat, both[1].flat)):
        return False
    reference, candidate = (side.flat.original for side in both)
    changed = changed_places(reference, candidate, sides.interface, progress)
    return any(
        side.flat.places[node.name].id in ids
        for side, ids in zip(both, changed, strict=True)
        for node in _deciding(side)
    )


def _deciding(side: ModelSide) -> list[Node]:
    needed = {step.node.name for step in side.flow.steps}
    return [n for n in side.model.graph.nodes if n.op != "Constant" and n.name not in needed]


def parting_inputs(sides: ModelSides, generator: Generator, progress: Progress) -> Iterator[Change]:
    """Inputs on which one model goes the way of the worst sample, and the other does not."""
    start, converted = sides.worst.feeds, sides.interface.for_candidate
    data = {name: start[name] for name in generator.needs.roles if name in start}
    with (
        _keeping_to(sides.reference, sides.worst, progress) as own_keeps,
        _keeping_to(sides.candidate, converted(sides.worst), progress) as other_keeps,
    ):
        for _, far in data_changes(generator.needs, data):
            near, middle = start, far
            for _ in range(_HALVINGS):
                sample = replace(sides.worst, feeds={**start, **middle})
                if (keeps := own_keeps(sample)) != other_keeps(converted(sample)):
                    yield "values at a condition", middle
                    break
                if keeps and middle is far:
                    break
                near, far = (middle, far) if keeps else (near, middle)
                middle = {k: np.asarray((near[k] + v) / 2, v.dtype) for k, v in far.items()}


@contextmanager
def _keeping_to(
    side: ModelSide, start: Sample, progress: Progress
) -> Iterator[Callable[[Sample], bool]]:
    """Whether a sample gives a flat side the conditions and counts that `start` does."""
    computed = (tensor.name for node in side.model.graph.nodes for tensor in node.outputs)
    names = [name for name in computed if name and name in side.flat.conditions]
    with running(exposed(side.skeleton, names), side.options, progress) as run:

        def way(sample: Sample) -> list[object]:
            values = run(sample)
            return [np.asarray(values[name]).tolist() for name in names]

        def keeps(sample: Sample) -> bool:
            try:
                return way(sample) == first
            except ModelError:
                # A flat branch runs even where its condition would have kept the sample out.
                return False

        first = way(start)
        yield keeps
