"""Workloads: the samples that both sides are run on, and the reference's answers to them."""

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Protocol, TypeAlias

from inspector.base.errors import InputError, RunError
from inspector.base.progress import Progress
from inspector.runtime.connection import ModelError, SetupError
from inspector.runtime.decoding import Greedy, Run
from inspector.runtime.inputs.entries import Sample, Values

__all__ = [
    "Refusal",
    "Runnable",
    "Sample",
    "Skip",
    "Values",
    "Workload",
    "answered",
    "loaded",
    "never",
    "read_ahead",
]

# It is gone through more than once, and need not fit in memory.
Workload: TypeAlias = Iterable[Sample]
# It is told of a sample that the reference fails on, and says whether the rest go on.
Skip: TypeAlias = Callable[[Sample, ModelError], bool]

_AHEAD_BYTES = 64 * 10**6
_AHEAD_SAMPLES = 2000


class Runnable(Protocol):
    """The part of a side that a verdict needs."""

    name: str

    def outputs(self, samples: Iterable[Sample], progress: Progress) -> Iterator[Values]: ...


class Refusal(RunError):
    """A side failed on an optional sample."""

    def __init__(self, sample: Sample, reason: str) -> None:
        super().__init__(f"{sample.label}: {reason}")
        self.sample, self.reason = sample, reason


@contextmanager
def loaded(side: Runnable, progress: Progress) -> Iterator[Run]:
    """The side as a function, for samples that depend on its earlier outputs.

    It raises Refusal for an optional sample that it fails on, and loads again for the next.
    """
    due: list[Sample] = []
    outputs: Iterator[Values] | None = None

    def run(sample: Sample) -> Values:
        nonlocal outputs
        due[:] = [sample]
        outputs = outputs or side.outputs(iter(lambda: due.pop() if due else None, None), progress)
        try:
            return next(outputs)
        except (RunError, InputError) as error:
            outputs = None
            if (
                isinstance(error, ModelError)
                and not sample.optional
                and (sample.index or sample.step)
            ):
                raise ModelError(f"{sample.title}: {error}") from error
            if not sample.optional or isinstance(error, SetupError):
                raise
            raise Refusal(sample, str(error.__cause__ or error)) from error

    try:
        yield run
        # Ended in good order, its process can serve the next caller.
        next(outputs or iter(()), None)
    finally:
        if isinstance(outputs, Generator):
            outputs.close()


def never(sample: Sample, error: ModelError) -> bool:
    return False


def answered(
    reference: Runnable,
    workload: Workload,
    progress: Progress,
    greedy: Greedy | None = None,
    skip: Skip = never,
) -> Generator[Sample, None, None]:
    """Each sample with the reference's outputs as `expected`, and after it its decoded steps."""
    with loaded(reference, progress) as run:
        for sample in workload:
            # What the reference does not take is no test of the candidate.
            try:
                expected = run(sample)
            except Refusal:
                continue
            except ModelError as error:
                if skip(sample, error):
                    continue
                raise
            answer = replace(sample, expected=expected)
            yield from [answer] if greedy is None else greedy.decoded(run, answer)


def read_ahead(samples: Iterator[Sample]) -> Iterator[Sample]:
    """The same samples, taken early.

    If the answers are small, the reference ends before the candidate loads: one is in memory.
    """
    ahead: deque[Sample] = deque()
    size = 0
    for sample in itertools.islice(samples, _AHEAD_SAMPLES):
        ahead.append(sample)
        values = (*sample.feeds.values(), *(sample.expected or {}).values())
        size += sum(getattr(value, "nbytes", 0) for value in values)
        if size > _AHEAD_BYTES and len(ahead) > 1:
            break
    while ahead:
        yield ahead.popleft()
    yield from samples
