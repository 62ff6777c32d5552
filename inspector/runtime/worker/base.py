"""What every child can do, and what each runtime other than onnxruntime adds to it."""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from inspector.runtime.worker.wire import portable

# From the inputs by name to the outputs, by name or in order.
Runner: TypeAlias = Callable[[dict[str, Any]], Mapping[str, Any] | list[Any]]


class SettingError(Exception):
    """A fault of a provider or a library, not of the model. The message is for the user."""


class BaseService:
    """Each public method of a service is a call that the parent can make."""

    def __init__(self) -> None:
        self._folders: list[str] = []

    def reset(self) -> None:
        """Forget the last caller."""
        self.remove_folders()

    def adopt_folder(self, path: str) -> None:
        """The child removes this scratch folder if its parent is killed."""
        self._folders.append(path)

    def remove_folders(self) -> None:
        while self._folders:
            shutil.rmtree(self._folders.pop(), ignore_errors=True)


class ForeignService(BaseService, ABC):
    """A runtime that holds one model at a time. A new one needs only `open`."""

    _runner: Runner | None = None

    @abstractmethod
    def open(self, path: str, settings: dict[str, Any]) -> Runner:
        """Load a model's file."""

    def precision(self, settings: dict[str, Any]) -> str:
        """The type that it computes in with these settings, such as "bf16", if it tells."""
        return ""

    def reset(self) -> None:
        self._runner = None
        super().reset()

    def load(self, path: str, settings: dict[str, Any]) -> None:
        # The last model's memory is given back first.
        self._runner = None
        self._runner = self.open(path, settings)

    def run(self, feeds: dict[str, Any]) -> Any:
        assert self._runner is not None
        return portable(self._runner(feeds))
