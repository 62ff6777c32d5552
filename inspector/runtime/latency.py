"""The time of whole runs, taken until the figures settle."""

import math
from collections.abc import Mapping, Sequence
from statistics import median, quantiles
from typing import Any

from inspector.analysis.cost.results import Latency
from inspector.base.progress import Progress
from inspector.graph.storage.skeleton import Skeleton
from inspector.runtime.connection import open_worker
from inspector.runtime.options import RunOptions
from inspector.runtime.runs import load_session
from inspector.runtime.sessions import LoadedModel, explained

_TURN_SECONDS = 0.05
_TURN_RUNS = 8
_FEWEST_TURNS = 5
_MOST_TURNS = 40
# For each model, once it has had its fewest turns.
_PATIENCE_SECONDS = 2.0
# For all models together, where their times are a part of a larger report.
_BRIEF_SECONDS = 0.5
# The standard error of the median, as a share of it.
_SETTLED = 0.015
# The distance between the quartiles, as a share of the median.
_NOISY_SPREAD = 0.25
# A run that had a core for less of its time than this was waiting for other programs.
_STARVED = 0.8


class Stopwatch:
    """The runs of one session on one sample."""

    def __init__(
        self, name: str, session: LoadedModel, feeds: Mapping[str, Any], on_processor: bool
    ) -> None:
        self.name, self._session, self._feeds = name, session, feeds
        self._on_processor = on_processor
        self._times: list[tuple[float, float]] = []

    def take_turn(self) -> int:
        """Make some runs, and return how many. The very first only warms up."""
        count = round(_TURN_SECONDS / max(self._times[-1][0], 1e-6)) if self._times else 2
        count = min(max(count, 1), _TURN_RUNS)
        with explained(self.name):
            self._times += self._session.time(self._feeds, count)
        return count

    def reset(self) -> None:
        del self._times[1:]

    @property
    def spent(self) -> float:
        return sum(wall for wall, _ in self._times[1:])

    @property
    def latency(self) -> Latency:
        times = self._times[1:]
        low, middle, high = quantiles((wall for wall, _ in times), n=4, method="inclusive")
        starved = self._on_processor and median(busy / wall for wall, busy in times) < _STARVED
        noisy = starved or high - low > _NOISY_SPREAD * middle
        return Latency(middle, low, high, len(times), noisy)

    @property
    def is_settled(self) -> bool:
        found = self.latency
        # For a normal distribution, the median's standard error is 0.93 IQR / √n.
        return (found.high - found.low) / math.sqrt(found.runs) <= _SETTLED * found.seconds


def settle(
    watches: Sequence[Stopwatch],
    stage: str,
    progress: Progress,
    patience: float = _PATIENCE_SECONDS,
) -> list[Stopwatch]:
    """Time several models.

    They take turns, so that a busy moment slows them all. Returns whose each run was.
    """
    order: list[Stopwatch] = []
    for turn in range(1, _MOST_TURNS + 1):
        progress.report(stage)
        for watch in watches:
            order += [watch] * watch.take_turn()
        if turn >= _FEWEST_TURNS and (
            all(watch.is_settled for watch in watches)
            or sum(watch.spent for watch in watches) > patience * len(watches)
        ):
            break
    return order


def is_processor(provider: str | None) -> bool:
    return provider is None or provider.casefold().startswith("cpu")


def latencies(
    jobs: Sequence[tuple[Skeleton, RunOptions, Mapping[str, Any]]], progress: Progress
) -> list[Latency]:
    """That of each model on its feeds, taken side by side."""
    with open_worker(progress) as worker:
        watches = [
            Stopwatch(
                skeleton.name,
                load_session(worker, skeleton.copy(), options),
                feeds,
                is_processor(options.provider),
            )
            for skeleton, options, feeds in jobs
        ]
        settle(watches, "Timing", progress, _BRIEF_SECONDS / len(jobs))
    return [watch.latency for watch in watches]
