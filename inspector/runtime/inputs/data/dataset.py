"""The user's files, with how they become inputs."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from inspector.base.files import PathLike
from inspector.base.folders import TABLE_SUFFIXES, TENSOR_SUFFIXES

Preprocess: TypeAlias = PathLike | Callable[[Any], Any]
Channels: TypeAlias = float | Sequence[float]
Labels: TypeAlias = PathLike | Sequence[Any]


class Dataset(NamedTuple):
    """Inputs with their settings.

    It stands wherever `inputs` does, so callers need no more keywords.
    """

    inputs: Any = None
    text: str | Sequence[str] | None = None
    preprocess: Preprocess | None = None
    mean: Channels | None = None
    std: Channels | None = None
    bgr: bool = False
    labels: Labels | None = None
    chat: bool = False

    @classmethod
    def of(cls, source: Any) -> "Dataset":
        return source if isinstance(source, Dataset) else cls(source)

    @property
    def texts(self) -> Sequence[str]:
        return [self.text] if isinstance(self.text, str) else self.text or []

    def _files(self) -> list[object]:
        return [self.inputs, self.preprocess, self.labels]

    def with_inputs(self, path: Path) -> Any:
        """Other files, prepared in the same way as far as that can apply to them."""
        if path.suffix.lower() in TENSOR_SUFFIXES:
            return path
        if path.suffix.lower() in (".txt", *TABLE_SUFFIXES):
            return dataset(path, preprocess=self.preprocess, chat=self.chat)
        return dataset(path, preprocess=self.preprocess, mean=self.mean, std=self.std, bgr=self.bgr)


def dataset(inputs: Any, **settings: Any) -> Any:
    """The inputs with these settings of `Dataset`, or as they are if none is set."""
    given = {key: v for key, v in settings.items() if v is not None and v is not False}
    return Dataset.of(inputs)._replace(**given) if given else inputs
