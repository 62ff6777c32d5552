"""The child process of another runtime. A crash costs one call: the next starts a new child."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from inspector.base.progress import Progress
from inspector.runtime.connection import CrashError, Worker, open_worker
from inspector.runtime.process import Runtime
from inspector.runtime.worker.wire import portable


class ForeignChild(ExitStack):
    """A context in which one model at a time is loaded.

    A refusal or a failure raises ModelError, and a crash raises CrashError.
    """

    def __init__(self, runtime: Runtime, progress: Progress) -> None:
        super().__init__()
        self.runtime, self._progress = runtime, progress
        self._worker: Worker | None = None
        self._folder: Path | None = None
        # What `load` was last given, and whether the present child has it.
        self._model: tuple[str, dict[str, Any]] = "", {}
        self._is_loaded = False

    @property
    def folder(self) -> Path:
        """A folder for models that are made to be run. It goes with the child."""
        if self._folder is None:
            self._folder = self.enter_context(self._started().scratch_folder())
        return self._folder

    def load(self, path: Path, settings: Mapping[str, Any]) -> None:
        self._model, self._is_loaded = (str(path.absolute()), dict(settings)), False
        self.call("load", *self._model)
        self._is_loaded = True

    def run(self, feeds: Mapping[str, Any]) -> Any:
        """The outputs of the model that was loaded last, as its runtime gives them."""
        if not self._is_loaded:
            self.load(Path(self._model[0]), self._model[1])
        return self.call("run", portable(dict(feeds)))

    def call(self, method: str, *arguments: Any) -> Any:
        """Call any method of the runtime's service."""
        try:
            return self._started().call(method, *arguments)
        except CrashError:
            self.discard()
            raise

    def discard(self) -> None:
        """End the present child, which a model may have corrupted."""
        self._worker, self._folder, self._is_loaded = None, None, False
        self.__exit__(CrashError, CrashError(), None)

    def _started(self) -> Worker:
        if self._worker is None:
            self._worker = self.enter_context(open_worker(self._progress, self.runtime))
        return self._worker
