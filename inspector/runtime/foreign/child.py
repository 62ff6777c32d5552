"""The child process of another runtime. A crash costs one call: the next starts a new child."""

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from inspector.base.progress import SILENT, Progress
from inspector.base.text import listed
from inspector.graph.storage.skeleton import Skeleton
from inspector.graph.writer.files import save_skeleton
from inspector.runtime.connection import CrashError, ModelError, Worker, open_worker
from inspector.runtime.process import Runtime
from inspector.runtime.sessions import widened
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

    def outputs(self, feeds: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
        """The same, by the `names` that the model has for them."""
        outputs = self.run({name: widened(value) for name, value in feeds.items()})
        if isinstance(outputs, list):
            if len(outputs) != len(names):
                raise ModelError(f"the model has {len(names)} outputs, and it gave {len(outputs)}")
            return dict(zip(names, outputs, strict=True))
        if missing := [name for name in names if name not in outputs]:
            raise ModelError(f"it gave {listed(list(outputs))}, and no {listed(missing)}")
        return {name: outputs[name] for name in names}

    def run_once(
        self, skeleton: Skeleton, settings: Mapping[str, Any], feeds: Mapping[str, Any]
    ) -> dict[str, Any]:
        """The outputs of a model that has no file. The skeleton is used up."""
        names = [value.name for value in skeleton.proto.graph.output]
        # Each model has a path of its own, since runtimes keep what they compile under its path.
        with tempfile.TemporaryDirectory(dir=self.folder, ignore_cleanup_errors=True) as folder:
            path = Path(folder, "part.onnx")
            save_skeleton(skeleton, path, None, SILENT)
            self.load(path, settings)
            return self.outputs(feeds, names)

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
