"""Workloads: the samples that both sides are run on, and the reference's answers to them."""

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from typing import Protocol, TypeAlias

from inspector.base.errors import InputError, RunError
from inspector.base.progress import Progress
from inspector.runtime.connection import ModelError, SetupError
from inspector.runtime.decoding import Greedy, Run
from inspector.runtime.inputs.entries import Sample, Values, Workload

# It is told of a sample that the reference fails on, and says whether the rest go on.
Skip: TypeAlias = Callable[[Sample, ModelError], bool]

_AHEAD_BYTES = 64 * 10**6
_AHEAD_SAMPLES = 2000


class Runnable(Protocol):
    """The part of a side that a whole run needs."""

    def loaded(self, progress: Progress) -> AbstractContextManager[Run]: ...


class Refusal(RunError):
    """A side failed on an optional sample, for this reason."""


@contextmanager
def refusing(side: Runnable, progress: Progress) -> Iterator[Run]:
    """The side's run, which raises Refusal for an optional sample that it fails on.

    The side is loaded when the first sample comes, and again after a failure.
    """
    with ExitStack() as stack:
        run: Run | None = None

        def outputs(sample: Sample) -> Values:
            nonlocal run
            try:
                run = run or stack.enter_context(side.loaded(progress))
                return run(sample)
            except (RunError, InputError) as error:
                run = None
                stack.__exit__(type(error), error, error.__traceback__)
                if sample.optional and not isinstance(error, SetupError):
                    raise Refusal(str(error.__cause__ or error)) from error
                if isinstance(error, ModelError) and (sample.index or sample.step):
                    raise ModelError(f"{sample.title}: {error}") from error
                raise

        yield outputs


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
    with refusing(reference, progress) as run:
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
        size += sample_bytes(sample)
        if size > _AHEAD_BYTES and len(ahead) > 1:
            break
    while ahead:
        yield ahead.popleft()
    yield from samples


def sample_bytes(sample: Sample) -> int:
    values = (*sample.feeds.values(), *(sample.expected or {}).values())
    return sum(getattr(value, "nbytes", 0) for value in values)
