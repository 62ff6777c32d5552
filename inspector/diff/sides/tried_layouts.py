"""The layouts of a candidate's ends that their shapes do not tell: each is tried by a run."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice, product

import numpy as np

from inspector.base.errors import InputError
from inspector.base.progress import Progress
from inspector.diff.interface.interface import Interface
from inspector.diff.interface.layouts import fitting_layouts
from inspector.diff.options import CompareOptions
from inspector.diff.pairs import Relation, TensorPair
from inspector.diff.sides.onnx_model import ModelSide
from inspector.diff.sides.side import Side
from inspector.runtime.connection import CrashError, ModelError
from inspector.runtime.worker.errors import relative_error

# Each combination of the inputs' layouts costs a run.
_MOST_RUNS = 27
# A fault spoils every layout. So the one that the graph hints at yields only to a clear gain.
_CLEAR = 0.5


def tried_layouts(
    reference: ModelSide,
    candidate: Side,
    interface: Interface,
    options: CompareOptions,
    progress: Progress,
) -> Interface:
    """For a format that keeps its channels last, so that moving them is no sign of a fault."""
    best = interface = replace(interface, moved=())
    if all(len(_choices(pair)) == 1 for pair in (*interface.inputs, *interface.outputs)):
        return best
    # The user's samples may come from an iterator, and made-up ones tell a layout as well.
    made_up = replace(options, inputs=replace(options.inputs, source=None))
    # If a side does not run on any sample, the run for the verdict says so.
    with suppress(InputError, ModelError, CrashError):
        sample = next(iter(candidate.plain_inputs(reference, interface, made_up)))
        with reference.loaded(progress) as run:
            expected = run(sample)
        least = math.inf
        with candidate.loaded(progress) as run:
            for inputs in islice(product(*map(_choices, interface.inputs)), _MOST_RUNS):
                got = run(replace(interface, inputs=inputs).for_candidate(sample))
                outputs = dict(_nearest(pair, expected, got) for pair in interface.outputs)
                if (error := sum(outputs.values())) < _CLEAR * least:
                    least, best = error, replace(interface, inputs=inputs, outputs=tuple(outputs))
    return best


def _choices(pair: TensorPair) -> list[TensorPair]:
    """The pair itself, and then in each other layout that fits."""
    shapes = pair.reference_type.shape, pair.candidate_type.shape
    fitting = fitting_layouts(shapes[0], shapes[1]) if shapes[0] and shapes[1] else []
    others = (axes for axes in fitting if axes != pair.relation.axes)
    return [pair, *(replace(pair, relation=Relation(axes)) for axes in others)]


def _nearest(
    pair: TensorPair, expected: Mapping[str, object], got: Mapping[str, object]
) -> tuple[TensorPair, float]:
    least = math.inf
    for choice in _choices(pair):
        value = choice.relation.to_reference(got[pair.candidate])
        if (error := relative_error(np.asarray(expected[pair.reference]), value)) < _CLEAR * least:
            least, pair = error, choice
    return pair, least
