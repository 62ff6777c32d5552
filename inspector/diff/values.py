"""The two values of a pair. A comparison keeps no activations, so they are computed again."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from inspector.base.errors import InputError, RunError
from inspector.base.progress import SILENT, Progress
from inspector.base.terms import option
from inspector.diff.pairing.evaluation import Evaluation
from inspector.diff.pairing.flow import Flow
from inspector.diff.regions import in_reference_layout
from inspector.diff.results import Comparison, OutputPair, Pair
from inspector.diff.sides import Side
from inspector.runtime.connection import open_worker
from inspector.runtime.runs import run_model
from inspector.runtime.sessions import explained
from inspector.runtime.stepper import Stepper


def pair_arrays(
    comparison: Comparison, pair: Pair, progress: Progress = SILENT
) -> tuple[NDArray[Any], NDArray[Any]]:
    """On the worst sample, and both in the reference's layout."""
    if comparison._reference_side is None:
        raise InputError(
            f"Nothing was run, so there are no values. Compare without {option('static')}."
        )
    # Each is computed as its figures were: an output whole, any other node by node.
    compute = _whole if isinstance(pair, OutputPair) else _stepwise
    sample = comparison.worst_sample
    expected = compute(comparison._reference_side, sample, pair.reference, progress)
    if comparison._sides is not None:
        got = compute(comparison._sides.candidate, sample, pair.candidate, progress)
    else:
        got = (comparison._saved or {})[pair.candidate]
    if not isinstance(expected, np.ndarray) or not isinstance(got, np.ndarray):
        raise InputError(f"{pair.reference!r} is not a tensor. Choose a pair of tensors.")
    return expected, in_reference_layout(got, pair.axes)


def _whole(side: Side, sample: int, name: str, progress: Progress) -> Any:
    return run_model(side.model, side.samples[sample], [name], side.options, progress)[name]


def _stepwise(side: Side, sample: int, name: str, progress: Progress) -> Any:
    flow = Flow(side.model)
    with explained(side.model.name), open_worker(progress) as worker:
        stepper = Stepper(worker, side.skeleton, side.options)
        evaluation = Evaluation.start(flow, stepper, side.samples[sample])
        steps, _ = flow.ancestors([name], evaluation.has)
        for done, step in enumerate(steps):
            if step.outputs[0] in flow.varying:
                progress.report(f"Running {side.model.name}", done, len(steps))
                evaluation.advance(step, keep=[name], look=False)
        if (held := evaluation.value(name)) is None:
            raise RunError(f"{side.model.name}: {name!r} cannot be computed. Choose another pair.")
        return held.fetch()
