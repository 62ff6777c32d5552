"""Where a repair writes: a file or a folder. Each is guarded when made, before the slow work."""

import filecmp
import itertools
import json
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeAlias

from inspector.base.errors import InputError, WriteError
from inspector.base.files import PathLike, expanded, write_atomically
from inspector.base.guard import MODEL, Target, guard, recording
from inspector.base.progress import SILENT, Progress
from inspector.diff.repair_results import ConverterCall
from inspector.graph.model import Model

_MOST_NAMES = 100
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


class RepairFile:
    """One model, under the name that the user gave."""

    def __init__(self, path: PathLike, reads: Sequence[object]) -> None:
        guard(Target(path, MODEL), reads=reads)
        self.path, self.reads = expanded(path), reads
        self.models = [self.path]
        # What other files are named after.
        self.namesake = self.path

    def write(self, models: Sequence[Model], progress: Progress) -> None:
        models[0].save(self.path, progress=progress)

    def write_unjudged(self, models: Sequence[Model]) -> Path:
        target = _beside(self, "unjudged", ".onnx")
        with recording([target]):
            models[0].save(target.file)
        return target.file


class RepairFolder:
    """The models under the candidate's names, and their settings."""

    def __init__(
        self, path: PathLike, reference: Model, candidates: Sequence[Model], reads: Sequence[object]
    ) -> None:
        self.path, self.reads, self._sources = expanded(path), reads, (reference, candidates)
        self.models = [self.path / Path(model.name).name for model in candidates]
        self.namesake = self.path / "converter"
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
        # A very large model brings a file of that name.
        if taken := [data for file in self.models if (data := Path(f"{file}.data")).exists()]:
            raise InputError(f"{taken[0]}: may be replaced. Move it, or choose another place.")

    def write(self, models: Sequence[Model], progress: Progress) -> None:
        """All is saved before anything takes its place, so that a stop leaves no half of it."""
        nearest = next(filter(Path.is_dir, (self.path, *self.path.absolute().parents)))
        try:
            with TemporaryDirectory(".partial", ".", nearest) as scratch:
                for model, path in zip(models, self.models, strict=True):
                    model.save(Path(scratch, path.name), progress=progress)
                for target, file in self._copies.items():
                    shutil.copyfile(file, Path(scratch, target.name))
                self.path.mkdir(parents=True, exist_ok=True)
                with recording(self._targets):
                    for file in list(Path(scratch).iterdir()):
                        file.replace(self.path / file.name)
        except OSError as error:
            raise WriteError(f"{self.path}: {error.strerror}. Choose another place.") from error

    def write_unjudged(self, models: Sequence[Model]) -> Path:
        folder = RepairFolder(f"{self.path}.unjudged", *self._sources, self.reads)
        folder.write(models, SILENT)
        return folder.path


Destination: TypeAlias = RepairFile | RepairFolder


def with_long_lists_written(
    calls: Sequence[ConverterCall], destination: Destination
) -> tuple[ConverterCall, ...]:
    """If one has a list that is too long for the screen, all their keywords go to a file."""
    if not any(call.long_lists for call in calls):
        return tuple(calls)
    target = _beside(destination, "settings", ".json")
    text = json.dumps([call.arguments for call in calls], indent=1)
    with recording([target]):
        write_atomically(target.file, f"{text}\n")
    return tuple(replace(call, file=target.file, _index=n) for n, call in enumerate(calls))


def _beside(destination: Destination, word: str, extension: str) -> Target:
    """As "fixed.settings.json" for "fixed.onnx", with a number if the user has such a file."""
    file = destination.namesake
    for number in itertools.chain([""], range(2, _MOST_NAMES)):
        target = Target(file.with_name(f"{file.stem}.{word}{number}{extension}"), is_named=False)
        with suppress(WriteError):
            guard(target, reads=destination.reads)
            return target
    guard(target, reads=destination.reads)
    return target


def _settings_of(model: Model) -> dict[str, Path]:
    if model.path is None:
        return {}
    beside = model.path.parent
    folders = [beside.parent, beside] if beside.name == "onnx" else [beside]
    patterns = *_SETTINGS, *_VOCABULARIES
    files = (file for folder in folders for pattern in patterns for file in folder.glob(pattern))
    return {file.name: file for file in files if file.is_file() and file.suffix != ".onnx"}
