"""Calls to the child process. They travel in batches, and are answered in order."""

import itertools
import re
import select
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, NoReturn

from inspector.base.errors import RunError
from inspector.base.meanwhile import work_meanwhile
from inspector.base.progress import SILENT, Cancelled, Progress
from inspector.base.terms import option
from inspector.base.text import visible
from inspector.runtime.process import ONNXRUNTIME, Child, Runtime, end_child, keep_child, take_child
from inspector.runtime.worker.wire import read_message, write_message

_BATCH_CALLS = 128
_CANCEL_SECONDS = 0.05
# A wait that is shorter than this is not worth a chore.
_BRIEF_MILLISECONDS = 1
_REASON_WIDTH = 400
# onnxruntime wraps the cause in status codes, source locations and C++ signatures.
_NOISE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : "
    r"|\S+\.(?:cc|cpp|h):\d+ (?:[^()]*::[^()]*\((?:[^()]|\([^()]*\))*\)(?: const)?"
    r"(?:::<lambda[^>]*>)?(?: \[with [^\]]*\])?|\w+) ?"
    r"|Exception during initialization: |Non-zero status code returned "
)


class ModelError(RunError):
    """A refusal of a model by a runtime, or a failure on it. The child lives on."""


class CrashError(RunError):
    """The child died."""


class SetupError(RunError):
    """The lack of a runtime, a provider or a library: no model would run."""


class Reply:
    """The answer to a call, which may still be on its way."""

    __slots__ = ("_answer", "_worker")

    def __init__(self, worker: "Worker") -> None:
        self._worker = worker
        self._answer: list[Any] | None = None

    @classmethod
    def of(cls, worker: "Worker", content: Any) -> "Reply":
        """An answer that is known without asking."""
        reply = cls(worker)
        reply._answer = [None, content]
        return reply

    def result(self) -> Any:
        if self._answer is None:
            self._worker.send()
        if self._answer is None:
            self._worker._queue_backlog()
            self._worker.send()
        if self._answer is None:
            self._worker._report_death()
        failure, content = self._answer
        if failure is None:
            return content
        raise ModelError(_reason(content))


class Worker:
    """One caller's use of a child. `Service` has the calls."""

    def __init__(self, child: Child, runtime: Runtime, progress: Progress) -> None:
        self._child = child
        self._runtime = runtime
        self._progress = progress
        self._keys = itertools.count()
        self._queued: list[tuple[tuple[Any, ...], Reply]] = []
        self._awaited = [Reply(self)] if child.is_ahead else []
        child.is_ahead = False
        self._unused: list[int] = []
        self._backlog: Iterator[object] | None = None

    def new_key(self) -> int:
        return next(self._keys)

    def release(self, key: int) -> None:
        """Free a session or a value along with the next call. Safe in a finaliser."""
        self._unused.append(key)

    def submit(self, method: str, *arguments: Any) -> Reply:
        if self._unused:
            unused, self._unused = self._unused, []
            self._queued.append((("drop", unused), Reply(self)))
        reply = Reply(self)
        self._queued.append(((method, *arguments), reply))
        if len(self._queued) >= _BATCH_CALLS:
            self.send()
        return reply

    def call(self, method: str, *arguments: Any) -> Any:
        return self.submit(method, *arguments).result()

    def send(self) -> None:
        """Let the child start on the calls so far."""
        # With one batch under way at a time, neither side can block on a full pipe.
        self._receive()
        if self._queued:
            queued, self._queued = self._queued, []
            self._awaited = [reply for _, reply in queued]
            with self._pipe():
                assert self._child.stdin is not None
                write_message(self._child.stdin, [call for call, _ in queued])

    @contextmanager
    def working_off(self, backlog: Iterator[object]) -> Iterator[None]:
        """A block in which the child does not idle while its caller weighs an answer.

        It gets the calls that the next item of `backlog` submits. The caller finishes the rest.
        """
        self._backlog = backlog
        try:
            yield
        finally:
            self._backlog = None

    @contextmanager
    def scratch_folder(self) -> Iterator[Path]:
        """A folder that whichever process outlives the other removes."""
        try:
            folder = tempfile.TemporaryDirectory(prefix="onnx-inspector-")
        except OSError as error:
            raise RunError(f"No temporary folder: {error.strerror}. Set TMPDIR.") from error
        with folder as path:
            self.call("adopt_folder", path)
            yield Path(path)

    def _queue_backlog(self) -> None:
        # The backlog may wait for answers too.
        backlog, self._backlog = self._backlog, None
        if backlog is not None:
            next(backlog, None)
        self._backlog = backlog

    def _receive(self) -> None:
        if not self._awaited:
            return
        with self._pipe():
            assert self._child.stdout is not None
            work_meanwhile(partial(_is_silent, self._child.stdout))
            answers = read_message(self._child.stdout)
        awaited, self._awaited = self._awaited, []
        for reply, answer in zip(awaited, answers, strict=True):
            reply._answer = answer
        for failure, content in answers:
            if failure is not None:
                _raise_if_fatal(self._runtime, failure, content)

    @contextmanager
    def _pipe(self) -> Iterator[None]:
        self._progress.check()
        try:
            yield
        except (EOFError, OSError):
            self._report_death()

    def _report_death(self) -> NoReturn:
        self._progress.check()
        end_child(self._child)
        code, title = self._child.returncode, self._runtime.title
        if code < 0 and -code == signal.SIGKILL:
            raise CrashError(f"{title} was killed, perhaps for lack of memory")
        how = signal.strsignal(-code) if code < 0 else f"exit code {code}"
        raise CrashError(f"{title} crashed ({how})")

    def _reset(self) -> bool:
        """Whether the child is fit for another caller."""
        self._queued.clear()
        try:
            self.call("reset")
        except RunError:
            return False
        return True


@contextmanager
def open_worker(progress: Progress, runtime: Runtime = ONNXRUNTIME) -> Iterator[Worker]:
    """A child for the length of the block. Cancelling `progress` kills it, even in mid-run."""
    progress.check()
    child = take_child(runtime)
    worker = Worker(child, runtime, progress)
    finished = threading.Event()
    watcher = threading.Thread(target=_kill_on_cancel, args=(child, progress, finished))
    watcher.daemon = True
    reusable = False
    try:
        watcher.start()
        yield worker
        reusable = True
    except ModelError:
        reusable = True
        raise
    finally:
        finished.set()
        try:
            if reusable:
                reusable = False
                watcher.join()
                reusable = worker._reset()
        finally:
            if reusable:
                keep_child(child, runtime)
            else:
                end_child(child)


def send_ahead(method: str, *arguments: Any) -> None:
    """Let the idle child start on a call whose answer is not needed, unless it has one already."""
    child = take_child(ONNXRUNTIME)
    try:
        if not child.is_ahead:
            worker = Worker(child, ONNXRUNTIME, SILENT)
            worker.submit(method, *arguments)
            worker.send()
            child.is_ahead = True
    except BaseException:
        end_child(child)
        raise
    keep_child(child, ONNXRUNTIME)


def _is_silent(pipe: IO[bytes]) -> bool:
    # Windows cannot wait on a pipe for a limited time.
    if sys.platform == "win32":
        return False
    watcher = select.poll()
    watcher.register(pipe, select.POLLIN)
    return not watcher.poll(_BRIEF_MILLISECONDS)


def _kill_on_cancel(child: Child, progress: Progress, finished: threading.Event) -> None:
    try:
        while not finished.wait(_CANCEL_SECONDS):
            progress.check()
    except Cancelled:
        child.kill()


def _raise_if_fatal(runtime: Runtime, failure: str, message: str) -> None:
    """Raise the failures that are no fault of one call, whether or not anyone asks."""
    if failure == "SettingError":
        raise SetupError(visible(message))
    if failure == "ImportError":
        raise SetupError(
            f"{runtime.title} cannot be imported: {_reason(message)}. {runtime.advice}"
        )
    if failure == "OSError":
        raise SetupError(
            f"{runtime.title}'s process could not use a file: {_reason(message)}. "
            f"Check the room in TMPDIR, or raise {option('memory')}."
        )


def _reason(message: str) -> str:
    reason = visible(" ".join(_NOISE.sub("", message).split())).rstrip(". ")
    if len(reason) > _REASON_WIDTH:
        return f"{reason[: _REASON_WIDTH // 2]} … {reason[-_REASON_WIDTH // 2 :]}"
    return reason or "it ran out of memory"
