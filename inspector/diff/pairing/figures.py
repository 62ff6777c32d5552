"""The figures of each pair, from a run of the candidate on its own."""

import math
from collections.abc import Iterator

from inspector.base.progress import Progress
from inspector.diff.pairing.pairing import Pairing
from inspector.diff.pairing.trace import ReferenceTrace
from inspector.diff.pairs import TensorPair
from inspector.diff.results import Pair
from inspector.helpers.distance import MISMATCH, Distance
from inspector.runtime.connection import ModelError
from inspector.runtime.evaluation import Evaluation
from inspector.runtime.held import Held

# So many steps take the child about as long as the parent takes between two trials.
_STRETCH = 8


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


class OwnRun:
    """The candidate's run with no value replaced. Each item of `stretches` takes it further."""

    def __init__(self, trace: ReferenceTrace, evaluation: Evaluation, pairing: Pairing) -> None:
        self._trace, self.evaluation, self._pairing = trace, evaluation, pairing
        self._figures: dict[str, PendingFigures] = {}
        self.stretches = self._stretches()

    def pairs(self, progress: Progress) -> dict[str, Pair]:
        """By the candidate's name."""
        for done in self.stretches:
            progress.report("Following the error", done, len(self.evaluation.flow.varying_steps))
        return {name: each.pair(self._pairing) for name, each in self._figures.items()}

    def _stretches(self) -> Iterator[int]:
        trace, evaluation, flow = self._trace, self.evaluation, self.evaluation.flow
        outputs = set(flow.outputs)
        for done, step in enumerate(flow.varying_steps, 1):
            evaluation.advance(step, keep=outputs, look=False)
            for name in step.outputs:
                pair, held = self._pairing.pairs.get(name), evaluation.made(name)
                if pair and held is not None and trace.is_pairable(pair.reference):
                    self._figures[name] = PendingFigures(trace, pair, held)
            if done % _STRETCH == 0:
                yield done
