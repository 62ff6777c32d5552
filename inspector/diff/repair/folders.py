"""The folder that a repair writes: the models under the candidate's names, and their settings."""

import filecmp
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from inspector.base.errors import WriteError
from inspector.base.files import PathLike, expanded, write_atomically
from inspector.base.guard import MODEL, Target, guard, recording
from inspector.graph.model import Model

# Those of the model, of its tokenizer and of its processor.
_SETTINGS = (
    "*config.json",
    "*tokens*.json",
    "tokenizer*",
    "vocab*",
    "merges.txt",
    "normalizer.json",
)
_VOCABULARIES = ("*.model", "*.spm", "*.jinja")


class RepairFolder:
    """It is guarded when it is made, and so before the slow work."""

    def __init__(
        self, path: PathLike, reference: Model, candidates: Sequence[Model], reads: Sequence[object]
    ) -> None:
        self.path = expanded(path)
        self.models = [self.path / Path(model.name).name for model in candidates]
        # The candidate's folder may lack some.
        found = _settings_of(reference) | _settings_of(candidates[0])
        self._copies = {
            target: file
            for name, file in found.items()
            if not ((target := self.path / name).is_file() and filecmp.cmp(file, target, False))
        }
        forms = dict.fromkeys(self.models, MODEL) | dict.fromkeys(self._copies)
        self._targets = [Target(f, form, True, is_named=False) for f, form in forms.items()]
        guard(*self._targets, reads=reads)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """A block that writes the `models`."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise WriteError(f"{self.path}: {error.strerror}. Choose another place.") from error
        with recording(self._targets):
            yield
            for target, file in self._copies.items():
                write_atomically(target, file.read_bytes())

    def write(self, models: Sequence[Model]) -> None:
        """All is saved before anything takes its place, so that a stop leaves no half of it."""
        nearest = next(filter(Path.is_dir, (self.path, *self.path.absolute().parents)))
        try:
            with TemporaryDirectory(".partial", ".", nearest) as scratch:
                for model, path in zip(models, self.models, strict=True):
                    model.save(Path(scratch, path.name))
                for target, file in self._copies.items():
                    shutil.copyfile(file, Path(scratch, target.name))
                self.path.mkdir(parents=True, exist_ok=True)
                with recording(self._targets):
                    for file in list(Path(scratch).iterdir()):
                        file.replace(self.path / file.name)
        except OSError as error:
            raise WriteError(f"{self.path}: {error.strerror}. Choose another place.") from error


def _settings_of(model: Model) -> dict[str, Path]:
    if model.path is None:
        return {}
    beside = model.path.parent
    folders = [beside.parent, beside] if beside.name == "onnx" else [beside]
    patterns = *_SETTINGS, *_VOCABULARIES
    files = (file for folder in folders for pattern in patterns for file in folder.glob(pattern))
    return {file.name: file for file in files if file.is_file() and file.suffix != ".onnx"}
