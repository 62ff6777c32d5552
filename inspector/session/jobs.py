"""Slow work on threads: one job of each kind, with progress, and safe to cancel."""

import threading
import time
from collections.abc import Callable, Hashable
from contextvars import copy_context
from dataclasses import dataclass, field

from inspector.base.progress import Cancelled, Progress, Status

# Work may report thousands of steps a second. A screen needs ten.
_SECONDS_BETWEEN_REPORTS = 0.1


@dataclass(frozen=True)
class Activity:
    """A running job, as a status line shows it."""

    title: str
    step: Status | None = None

    @property
    def share(self) -> float | None:
        return self.step.done / self.step.total if self.step and self.step.total else None

    @property
    def text(self) -> str:
        if self.step is None or self.step.stage.casefold() == self.title.casefold():
            return self.title
        return f"{self.title}: {self.step.stage}"


@dataclass
class _Job:
    activity: Activity
    progress: Progress = field(init=False)
    reported_at: float = 0.0


class Jobs:
    """Runs work under keys. Its methods, and each `finish`, run with `lock` held.

    A job that was cancelled never calls its `finish`, even if its work came to an end.
    """

    def __init__(self, lock: threading.Condition, notify: Callable[[], None]) -> None:
        self._lock = lock
        self._notify = notify
        self._running: dict[Hashable, _Job] = {}
        self._threads: list[threading.Thread] = []

    @property
    def keys(self) -> list[Hashable]:
        return list(self._running)

    @property
    def activities(self) -> tuple[Activity, ...]:
        return tuple(job.activity for job in self._running.values())

    @property
    def threads(self) -> list[threading.Thread]:
        """Those of cancelled jobs too, which may still be cleaning up."""
        return [thread for thread in self._threads if thread.is_alive()]

    def start(
        self,
        key: Hashable,
        title: str,
        work: Callable[[Progress], object],
        finish: Callable[[object], None],
    ) -> None:
        """`finish` gets what `work` returned, or the exception that it raised."""
        job = self._running[key] = _Job(Activity(title))
        job.progress = Progress(lambda step: self._report(job, step))
        thread = threading.Thread(
            target=copy_context().run,
            args=(self._run, key, job, work, finish),
            name=title,
            daemon=True,
        )
        self._threads = [*self.threads, thread]
        thread.start()

    def cancel(self, key: Hashable) -> None:
        self._running.pop(key).progress.cancel()
        self._lock.notify_all()

    def _report(self, job: _Job, step: Status) -> None:
        job.activity = Activity(job.activity.title, step)
        if time.monotonic() - job.reported_at > _SECONDS_BETWEEN_REPORTS:
            job.reported_at = time.monotonic()
            self._notify()

    def _run(
        self,
        key: Hashable,
        job: _Job,
        work: Callable[[Progress], object],
        finish: Callable[[object], None],
    ) -> None:
        try:
            outcome = work(job.progress)
        except Cancelled:
            return
        except Exception as error:
            outcome = error
        with self._lock:
            if self._running.get(key) is not job:
                return
            del self._running[key]
            try:
                finish(outcome)
            finally:
                self._lock.notify_all()
        self._notify()
