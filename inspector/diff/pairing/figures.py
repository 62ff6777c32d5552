"""The figures of each pair, from a run of the candidate on its own."""

import math

from inspector.base.progress import Progress
from inspector.diff.pairing.pairing import Pairing
from inspector.diff.pairing.trace import ReferenceTrace
from inspector.diff.pairs import TensorPair
from inspector.diff.results import Pair
from inspector.helpers.distance import MISMATCH, Distance
from inspector.runtime.connection import ModelError
from inspector.runtime.evaluation import Evaluation
from inspector.runtime.held import Held


class PendingFigures:
    """The figures of one pair, which the child may still be working on."""

    def __init__(self, trace: ReferenceTrace, pair: TensorPair, held: Held) -> None:
        self._pair = pair
        self._expected, self._got = trace.preview(pair.reference), held.preview()
        expected, got = trace.held(pair.reference), pair.relation.held_to_reference(held)
        self._reply = None if got is expected else expected.figures_of(got)

    def pair(self, pairing: Pairing) -> Pair:
        pair, expected = self._pair, self._expected
        try:
            error, distance = 0.0, Distance(n=float(math.prod(expected.shape or ())))
            if self._reply is not None:
                error, *distances = self._reply.result()
                distance = Distance(*distances)
        except ModelError:
            error, distance = math.inf, MISMATCH
        is_named = pair.reference == pair.candidate and pair.candidate not in pairing.given
        return Pair(
            pair.reference,
            pair.candidate,
            "name" if is_named else pair.paired_by,
            *distance,
            error=error,
            created=pairing.created(pair.candidate),
            reference_dtype=expected.dtype,
            candidate_dtype=self._got.dtype,
            reference_shape=expected.shape,
            candidate_shape=self._got.shape,
            axes=pair.relation.axes,
        )


def own_figures(
    trace: ReferenceTrace, evaluation: Evaluation, pairing: Pairing, progress: Progress
) -> dict[str, Pair]:
    """The pairs, by the candidate's name, from a run in which no value is replaced."""
    steps, outputs = evaluation.flow.varying_steps, set(evaluation.flow.outputs)
    figures = {}
    for done, step in enumerate(steps):
        progress.report("Following the error", done, len(steps))
        evaluation.advance(step, keep=outputs, look=False)
        for name in step.outputs:
            pair, held = pairing.pairs.get(name), evaluation.made(name)
            if pair and held is not None and trace.is_pairable(pair.reference):
                figures[name] = PendingFigures(trace, pair, held)
    return {name: each.pair(pairing) for name, each in figures.items()}
