"""Conditions that differ, though both models went the same way.

A model that is laid flat no longer needs its conditions, so no region has them.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from inspector.base.progress import Progress
from inspector.diff.bodies.alignment import counterparts, go_alike
from inspector.diff.outputs.whole import ModelSides
from inspector.diff.sides.onnx_model import ModelSide
from inspector.diff.static.changes import changed_places
from inspector.runtime.bodies.flattener import Plan
from inspector.runtime.connection import CrashError, ModelError
from inspector.runtime.inputs.entries import Values
from inspector.runtime.inputs.generator import Generator
from inspector.runtime.inputs.probes.switches import Change, data_changes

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
    return any(ids & _deciding(side) for side, ids in zip(both, changed, strict=True))


def _deciding(side: ModelSide) -> set[str]:
    needed = {step.node.name for step in side.flow.steps}
    nodes = (node for node in side.model.graph.nodes if node.op != "Constant")
    return {side.flat.places[node.name].id for node in nodes if node.name not in needed}


def parting_inputs(
    sides: ModelSides, generator: Generator, progress: Progress
) -> Iterator[list[Change]]:
    """Inputs between those on which both models go one way, and those that lead another."""
    start = sides.worst.feeds

    def ways(changed: Values) -> tuple[list[int], bool]:
        sample = replace(sides.worst, feeds={**start, **changed})
        flats = (
            sides.reference.flattened(sample, progress, Plan()),
            sides.candidate.flattened(sides.interface.for_candidate(sample), progress, Plan()),
        )
        pairs = list(counterparts(*flats))
        return [own.outcome for own, _ in pairs], all(go_alike(flats, *pair) for pair in pairs)

    first, _ = ways({})
    data = {name: start[name] for name in generator.needs.roles if name in start}
    for _, far in data_changes(generator.needs, data):
        near, middle = start, far
        with suppress(ModelError, CrashError):
            for _ in range(_HALVINGS):
                way, are_alike = ways(middle)
                if not are_alike:
                    yield [("values at a condition", middle)]
                    return
                if way == first and middle is far:
                    break
                near, far = (middle, far) if way == first else (near, middle)
                middle = {k: np.asarray((near[k] + v) / 2, v.dtype) for k, v in far.items()}
