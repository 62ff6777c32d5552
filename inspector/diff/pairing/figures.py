"""The figures of each pair, from a run of the candidate on its own."""

import math

from inspector.base.progress import Progress
from inspector.diff.links import Link
from inspector.diff.pairing.pairing import Pairing
from inspector.diff.pairing.trace import Trace
from inspector.diff.results import Pair
from inspector.helpers.distance import MISMATCH, Distance
from inspector.runtime.connection import ModelError
from inspector.runtime.evaluation import Evaluation
from inspector.runtime.held import Held


class Figures:
    """The figures of one link, which the child may still be working on."""

    def __init__(self, trace: Trace, link: Link, held: Held) -> None:
        self._link = link
        self._expected, self._got = trace.preview(link.reference), held.preview()
        expected, got = trace.held(link.reference), link.relation.held_to_reference(held)
        self._reply = None if got is expected else expected.figures_of(got)

    def pair(self, pairing: Pairing) -> Pair:
        link, expected = self._link, self._expected
        try:
            error, distance = 0.0, Distance(n=float(math.prod(expected.shape or ())))
            if self._reply is not None:
                error, *distances = self._reply.result()
                distance = Distance(*distances)
        except ModelError:
            error, distance = math.inf, MISMATCH
        is_named = link.reference == link.candidate and link.candidate not in pairing.given
        return Pair(
            link.reference,
            link.candidate,
            "name" if is_named else link.paired_by,
            *distance,
            error=error,
            created=pairing.created(link.candidate),
            reference_dtype=expected.dtype,
            candidate_dtype=self._got.dtype,
            reference_shape=expected.shape,
            candidate_shape=self._got.shape,
            axes=link.relation.axes,
        )


class OwnRun:
    """The candidate on its own values. It goes bit by bit, so that child and parent both work."""

    def __init__(
        self, trace: Trace, evaluation: Evaluation, pairing: Pairing, progress: Progress
    ) -> None:
        self._trace, self._evaluation = trace, evaluation
        self._pairing, self._progress = pairing, progress
        self._steps = evaluation.flow.varying_steps
        self._outputs = set(evaluation.flow.outputs)
        self._done = 0
        self._figures: dict[str, Figures] = {}

    def advance(self, share: float) -> None:
        """Up to this share of all steps."""
        for step in self._steps[self._done : round(share * len(self._steps))]:
            self._progress.report("Following the error", self._done, len(self._steps))
            self._done += 1
            self._evaluation.advance(step, keep=self._outputs, look=False)
            for name in step.outputs:
                link, held = self._pairing.links.get(name), self._evaluation.made(name)
                if link and held is not None and self._trace.is_pairable(link.reference):
                    self._figures[name] = Figures(self._trace, link, held)

    def pairs(self) -> dict[str, Pair]:
        """The pairs, by the candidate's name."""
        self.advance(1)
        return {name: figures.pair(self._pairing) for name, figures in self._figures.items()}
