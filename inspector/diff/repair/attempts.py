"""Attempts: the candidate with some edits, run on the samples for fitting and judged."""

import copy
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from inspector.base.errors import EditError, RunError
from inspector.base.progress import Progress
from inspector.diff.interface.interface import Interface
from inspector.diff.measures.tally import Measures
from inspector.diff.outputs.standard import Standard
from inspector.diff.outputs.whole import ModelSides, Outputs, judged
from inspector.diff.remedies.working_copy import Edit
from inspector.diff.repair.before_after import figures_of, skeleton_bytes
from inspector.diff.repair.outcome import EditedFile
from inspector.diff.sides.onnx_model import ModelSide
from inspector.runtime.connection import CrashError, ModelError, open_worker
from inspector.runtime.decoding import Run
from inspector.runtime.inputs.entries import Sample, Values
from inspector.runtime.latency import is_processor
from inspector.runtime.options import RunOptions
from inspector.runtime.runs import session_source
from inspector.runtime.sessions import LoadedModel

# Windows counts processor time in steps, so a short run can take none.
_TICK = 1e-6
_PROBE_SAMPLES = 16
_TIMED_RUNS = 3
# What these put in another order must not be extrapolated.
_ORDERING = ("NonMaxSuppression", "TopK")


@dataclass(frozen=True, eq=False)
class Attempt:
    """A run of the candidate with these edits. The loss is infinite if it could not be made."""

    edits: tuple[Edit, ...]
    loss: float
    # Whether the goal holds with room to spare.
    met: bool = False
    # Only to be shown. It is infinite if the model did not run.
    seconds: float = math.inf
    bytes: int = 0
    # The error and the measures.
    figures: tuple[float, Measures] = math.inf, {}
    # Of an export's file, whose aim may be less: whether the goal itself holds.
    passes: bool = False

    @property
    def ran(self) -> bool:
        return self.seconds < math.inf


class Quiet(Progress):
    """Keeps the steps of an attempt from replacing the count of attempts."""

    def __init__(self, outer: Progress) -> None:
        super().__init__()
        self._outer = outer

    def check(self) -> None:
        self._outer.check()


class TimedSide:
    """A model that keeps its outputs, and is timed when the samples have ended.

    Its threads rest instead of spinning, so that other programs hardly change its processor time.
    """

    def __init__(self, side: ModelSide, decodes: bool) -> None:
        # A decoder is also asked for its own text, under the same keys.
        self._decodes = decodes
        self.name, self._skeleton, self._options = side.name, side.skeleton, side.options
        self.bytes = skeleton_bytes(self._skeleton.copy())
        self.got: dict[tuple[int, int], Values] = {}
        self.seconds = math.inf

    @contextmanager
    def loaded(self, progress: Progress) -> Iterator[Run]:
        ran: list[Sample] = []
        with open_worker(progress) as worker:
            next_session = session_source(
                worker, self._skeleton, self._options, threads=os.cpu_count()
            )

            def outputs(sample: Sample) -> Values:
                if (key := (sample.index, sample.step)) in self.got and not self._decodes:
                    return self.got[key]
                ran[:] = ran or [sample]
                session = next_session()
                values = session.outputs(session.start(sample.feeds))
                self.got.setdefault(key, values)
                return values

            yield outputs
            if ran and self.seconds == math.inf:
                self.seconds = _least_time(next_session(), ran[0], self._options)


def _least_time(session: LoadedModel, sample: Sample, options: RunOptions) -> float:
    times = session.time(sample.feeds, _TIMED_RUNS)
    return min(both[is_processor(options.provider)] for both in times) or _TICK


@dataclass
class _Worsened:
    """Outputs that are known already, each moved further from the reference's by `share`."""

    name: str
    got: Mapping[tuple[int, int], Values]
    interface: Interface
    share: float

    def loaded(self, progress: Progress) -> AbstractContextManager[Run]:
        return nullcontext(self._outputs)

    def _outputs(self, sample: Sample) -> Values:
        values = dict(self.got[sample.index, sample.step])
        for pair in self.interface.outputs:
            right = pair.relation.to_candidate((sample.expected or {})[pair.reference])
            values[pair.candidate] = _beyond(right, values[pair.candidate], self.share)
        return values


class Attempts:
    """What runs the candidate with some edits, and says how it did. No set of edits is run twice.

    The `samples` have the reference's outputs. The last `kept` models stay built.
    """

    def __init__(
        self,
        sides: ModelSides,
        file: EditedFile,
        samples: Sequence[Sample],
        kept: int,
        progress: Progress,
    ) -> None:
        self._sides, self._samples, self._standard = sides, samples, sides.outputs.standard
        self._progress = Quiet(progress)
        starts = [place for place, sample in enumerate(samples) if not sample.step]
        self._probed = next((place for place in starts if place >= _PROBE_SAMPLES), len(samples))
        self._known: dict[tuple[frozenset[Edit], int], Attempt] = {}
        # The last model that ran: a probe is often judged next, and a judged one probed.
        self._last: tuple[frozenset[Edit], TimedSide] | None = None
        self._kept = kept
        self.edited = lru_cache(kept)(lambda edits: replace(file, edits=edits))
        # The goal has to hold on other samples too, so here it must with somewhat larger errors.
        orders = any(node.op in _ORDERING for node in sides.reference.model.graph.walk())
        counts_words = self._standard.told == "all"
        self._margin = 0 if orders or counts_words else min(1 / math.sqrt(len(starts) or 1), 0.5)

    def prepare(self, edits: tuple[Edit, ...]) -> None:
        """A hint that these may be tried next."""
        if self._kept > 1:
            _ = self.edited(edits).mended.skeleton

    def release(self) -> None:
        """Free the models and outputs that were kept for later attempts."""
        self.edited.cache_clear()
        self._last = None

    def probe(self, edits: Iterable[Edit]) -> Attempt:
        """On a few samples."""
        return self._attempt(tuple(edits), self._probed)

    def judge(self, edits: Iterable[Edit]) -> Attempt:
        """On all that are for fitting."""
        return self._attempt(tuple(edits), len(self._samples))

    def _attempt(self, edits: tuple[Edit, ...], count: int) -> Attempt:
        key = frozenset(edits), count
        if key not in self._known:
            try:
                self._known[key] = self._run(edits, self._samples[:count])
            except (EditError, ModelError, CrashError) as error:
                # With no edit to blame, it is the candidate that fails on the user's data.
                if not edits:
                    raise RunError(f"{self._sides.candidate.name}: {error}") from error
                self._known[key] = Attempt(edits, math.inf)
        return self._known[key]

    def _run(self, edits: tuple[Edit, ...], samples: Sequence[Sample]) -> Attempt:
        sides = self._sides
        if self._last is None or self._last[0] != frozenset(edits):
            self._last = None
            side = TimedSide(self.edited(edits).mended, self._standard.greedy is not None)
            self._last = frozenset(edits), side
        side = self._last[1]
        outputs = judged(side, samples, self._standard, self._progress)
        met = outputs.passes
        if met and self._margin and len(samples) == len(self._samples):
            worse = _Worsened(side.name, side.got, sides.interface, self._margin)
            met = judged(worse, samples, without_decoding(self._standard), self._progress).passes
        loss, figures = _steady_loss(outputs), figures_of(outputs)
        return Attempt(edits, loss, met, side.seconds, side.bytes, figures)


def _steady_loss(outputs: Outputs) -> float:
    """The geometric mean of the goal's loss and the squared error.

    On a few samples KL goes by one or two of them, and by the luck of their roundings.
    """
    squared = outputs.standard.by_error.smooth_loss(outputs.tallies)
    return math.sqrt(outputs.loss * squared) if 0 < squared < math.inf else outputs.loss


def without_decoding(standard: Standard) -> Standard:
    """Each step is then judged as it comes, and no text is decoded."""
    plain = copy.copy(standard)
    plain.greedy = None
    return plain


def _beyond(right: Any, value: Any, share: float) -> Any:
    are_alike = isinstance(value, np.ndarray) and np.shape(right) == value.shape
    if not are_alike or value.dtype.kind != "f":
        return value
    with np.errstate(all="ignore"):
        return np.where(right == value, value, value + share * (value - right)).astype(value.dtype)
