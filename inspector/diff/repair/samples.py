"""The samples of a repair: those to fit remedies to, and those held out to judge the goal."""

import itertools
import random
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from inspector.base.progress import Progress
from inspector.base.text import plural
from inspector.diff.options import CompareOptions
from inspector.diff.outputs.workload import Runnable, Skip, answered, sample_bytes
from inspector.diff.sides.onnx_model import ModelSide
from inspector.graph.model import Model
from inspector.graph.value_type import declared_type
from inspector.runtime.connection import ModelError
from inspector.runtime.decoding import Greedy, Run
from inspector.runtime.inputs import Inputs
from inspector.runtime.inputs.entries import Sample, Values, Workload
from inspector.runtime.options import RunOptions

_MOST_FITTED = 128
_GENERATED_SAMPLES = 16
_HELD_BYTES = 500 * 10**6
_MOST_BYTES = 2 * _HELD_BYTES
_REMEMBERED_BYTES, _MOST_REMEMBERED = 100 * 10**6, 2000
# Fewer samples than this are cut into rows, and into at most `_PIECES`.
_FEW, _PIECES = 8, 32


class Split:
    """The samples, in two parts.

    One sample of each few is `fitted`. Iterating gives the others, as a stream. Which one is a
    matter of chance, so that no pattern in the data's order tells the parts apart.
    """

    def __init__(
        self, given: Inputs, samples: Workload, seed: int, most: int | None = None
    ) -> None:
        """A split of `samples`, which are `given` or were generated like it."""
        self.given, self.notes, count = given, list[str](), given.expected_count
        most = most or _MOST_FITTED
        if given.is_passing:
            # Every model must be judged on the same samples, and an iterable gives them once.
            samples = held(samples)
            count = len(samples)
            if sum(map(sample_bytes, samples)) > _MOST_BYTES:
                used = plural(count, "sample")
                self.notes += [f"An iterable is read once, so only its first {used} were used."]
        first = list(itertools.islice(samples, _FEW))
        if len(first) < _FEW:
            pieces = [p for s in first for p in _rows(given.model, s, _PIECES // len(first))]
            if len(pieces) > len(first):
                samples = [replace(piece, index=index) for index, piece in enumerate(pieces)]
        self.samples = samples
        # For a `diff` of them all, where the source cannot be read again.
        self.spent = (given, samples) if given.is_passing else None
        self.fitted: list[Sample] = []
        stride, chance = max(2, (count or 0) // most), random.Random(seed)
        wanted, size = 0, 0
        for place, sample in enumerate(samples):
            if place == wanted:
                self.fitted.append(sample)
                size += sample_bytes(sample)
                if len(self.fitted) == most or size > _HELD_BYTES:
                    break
                wanted = len(self.fitted) * stride + chance.randrange(stride)
        self._digests = {_digest(sample.feeds) for sample in self.fitted}
        # The indices of the held-out samples so far that equal one for fitting.
        self.repeats: set[int] = set()

    def __iter__(self) -> Iterator[Sample]:
        fitted = {sample.index for sample in self.fitted}
        for sample in self.samples:
            if sample.index not in fitted:
                if _digest(sample.feeds) in self._digests:
                    self.repeats.add(sample.index)
                yield sample

    def skip(self, sample: Sample, error: ModelError) -> bool:
        """Leave out a held-out sample that the reference fails on, unless it is the last."""
        return self.given.skip(sample, error) and next(iter(self), None) is not None


def split_samples(
    reference: ModelSide,
    candidate: ModelSide,
    options: CompareOptions,
    progress: Progress,
    most: int | None = None,
) -> Split:
    interface, seed = candidate.interface(reference, options, progress), options.inputs.seed

    def inputs(seed: int) -> Inputs:
        seeded = replace(options, inputs=replace(options.inputs, seed=seed))
        return candidate.plain_inputs(reference, interface, seeded)

    given = inputs(seed)
    if not given.made_up:
        return Split(given, given, seed, most)
    samples = [replace(inputs(seed + n).first, index=n) for n in range(_GENERATED_SAMPLES)]
    return Split(given, samples, seed, most)


class RememberingSide(ModelSide):
    """A model that runs no sample twice: the final `diff` has those that were measured before."""

    def __init__(self, model: Model, options: RunOptions) -> None:
        super().__init__(model, options)
        self._known: dict[int, Values] = {}
        self._bytes = 0

    @contextmanager
    def loaded(self, progress: Progress) -> Iterator[Run]:
        with super().loaded(progress) as run:

            def outputs(sample: Sample) -> Values:
                # The caches of decoded steps would soon fill the room.
                if sample.step:
                    return run(sample)
                if (key := _digest(sample.feeds)) in self._known:
                    return dict(self._known[key])
                values = run(sample)
                self._bytes += sum(getattr(value, "nbytes", 0) for value in values.values())
                if self._bytes <= _REMEMBERED_BYTES and len(self._known) < _MOST_REMEMBERED:
                    self._known[key] = dict(values)
                return values

            yield outputs


class Answers:
    """The samples with the reference's outputs. It runs again if they are too large to keep."""

    def __init__(
        self,
        reference: Runnable,
        workload: Workload,
        greedy: Greedy | None,
        progress: Progress,
        skip: Skip,
    ) -> None:
        self._arguments = reference, workload, progress, greedy, skip
        self._kept: list[Sample] | None = None

    def __iter__(self) -> Iterator[Sample]:
        if self._kept is not None:
            yield from self._kept
            return
        kept, size = [], 0
        for sample in answered(*self._arguments):
            size += sample_bytes(sample)
            if size <= _HELD_BYTES:
                kept.append(sample)
            yield sample
        self._kept = kept if size <= _HELD_BYTES else None


def held(samples: Iterable[Sample]) -> list[Sample]:
    """As many samples as may be kept in memory, each with all its steps."""
    kept, size = list[Sample](), 0
    for sample in samples:
        if size > _MOST_BYTES and not sample.step:
            break
        kept.append(sample)
        size += sample_bytes(sample)
    return kept


def _digest(value: object) -> int:
    """Equal for equal feeds."""
    if isinstance(value, np.ndarray):
        content = tuple(value.flat) if value.dtype.hasobject else value.tobytes()
        return hash((value.shape, value.dtype, content))
    if isinstance(value, Mapping):
        return hash(frozenset((key, _digest(item)) for key, item in value.items()))
    return hash(tuple(map(_digest, value)) if isinstance(value, list | tuple) else repr(value))


def _rows(model: Model, sample: Sample, most: int) -> Iterator[Sample]:
    """A batch in pieces, if the first axis of every input is free and of the same size."""
    shapes = [declared_type(model.tensor(name)).shape or () for name in sample.feeds]
    sizes = {getattr(value, "shape", ())[:1] for value in sample.feeds.values()}
    is_batch = all(len(shape) > 1 and not isinstance(shape[0], int) for shape in shapes)
    if not is_batch or sizes != {(sample.rows,)} or sample.rows < 2:
        yield sample
        return
    size = -(-sample.rows // most)
    for start in range(0, sample.rows, size):
        rows = slice(start, start + size)
        feeds = {name: value[rows] for name, value in sample.feeds.items()}
        yield replace(sample, feeds=feeds, truth=sample.truth and sample.truth[rows])
