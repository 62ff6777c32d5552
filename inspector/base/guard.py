"""The one check that stands before every write: no result lands on a file that is read."""

import itertools
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from inspector.base.errors import WriteError
from inspector.base.files import PathLike

# A name with one of these promises a format. Any other, such as mktemp gives, promises nothing.
_PROMISES = frozenset(
    {".onnx", ".pb", ".json", ".data", ".ort", ".tflite", ".circle", ".gguf", ".safetensors"}
    | {".npy", ".npz", ".pt", ".pth", ".pkl", ".h5", ".mat", ".parquet", ".zip", ".gz", ".tar"}
    | {".csv", ".tsv", ".txt", ".jsonl", ".xlsx", ".xml", ".yaml", ".yml", ".md", ".py", ".ipynb"}
    | {".html", ".htm", ".pdf", ".svg", ".png", ".jpg", ".jpeg", ".dot", ".gv"}
)
# These are read from beside a model without being named.
_SETTINGS = ("tokenizer.json", "config.json")


@dataclass(frozen=True)
class Format:
    """What a file will hold, and the extensions that say so, the usual one first."""

    noun: str
    extensions: tuple[str, ...]


MODEL = Format("a model", (".onnx", ".pb", ".json"))
ARRAY = Format("a numpy array", (".npy",))
ARCHIVE = Format("an archive of numpy arrays", (".npz",))
PAGE = Format("an HTML page", (".html", ".htm"))


@dataclass(frozen=True)
class Target:
    """A file that is about to be written."""

    path: PathLike
    # None where the extension chooses the format, and the writer checks it.
    format: Format | None = None
    # The writer makes the folder if it is missing.
    makes_folder: bool = False

    @property
    def file(self) -> Path:
        return _expanded(self.path)


def reproducer_targets(folder: PathLike) -> list[Target]:
    """The reference's side, the candidate's side and their inputs."""
    formats = {"reference.onnx": MODEL, "candidate.onnx": MODEL, "inputs.npz": ARCHIVE}
    return [Target(Path(folder, name), form, makes_folder=True) for name, form in formats.items()]


def guard(*targets: Target, reads: Iterable[object]) -> None:
    """Raise WriteError unless all the targets can be written and nothing that is read is harmed.

    `reads` holds, nested in sequences: paths of files and folders, FILE.py:FUNCTION, and objects
    such as models, whose `_files()` gives more. Other things, such as None or arrays, are no
    files. It is gone through only if a target exists.
    """
    existing = {key: target for target in targets if (key := _identity(target.file))}
    for file in _files_in(reads) if existing else ():
        if (target := existing.get(_identity(file) or (0, 0))) is not None:
            alias = "" if _place(file) == _place(target.file) else f" (as {file})"
            raise WriteError(
                f"{target.path}: is one of the input files{alias}. Choose another name."
            )
    for first, second in itertools.permutations(targets, 2):
        # A model may put its weights beside itself.
        names = [first.file, *[Path(f"{first.file}.data")] * (first.format is MODEL)]
        if any(_place(second.file).is_relative_to(_place(name)) for name in names):
            raise WriteError(f"{first.path}: is given for two results. Give each its own name.")
    for target in targets:
        _check_place(target)
        _check_name(target)


def same_file(first: PathLike, second: PathLike) -> bool:
    """Under any name: through links, or in another letter case."""
    key = _identity(_expanded(first))
    return key is not None and key == _identity(_expanded(second))


def _expanded(path: PathLike) -> Path:
    # Path.expanduser raises for a user that does not exist.
    return Path(os.path.expanduser(path))  # noqa: PTH111


def _identity(path: Path) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return None


def _place(path: Path) -> Path:
    """For a file that may not exist yet. Windows and macOS do not tell letter cases apart."""
    return Path(os.path.realpath(path.parent).casefold(), path.name.casefold())


def _files_in(reads: Iterable[object]) -> Iterator[Path]:
    waiting, seen = list(reads), set()
    while waiting:
        item = waiting.pop()
        if isinstance(item, str | os.PathLike):
            path = _expanded(item)
            yield path
            script, colon, _ = str(item).rpartition(".py:")
            if colon:
                yield _expanded(f"{script}.py")
            # Links can lead in a circle.
            with suppress(OSError):
                if path.is_dir() and (key := _identity(path)) not in seen:
                    seen.add(key)
                    waiting += path.iterdir()
        elif callable(files := getattr(item, "_files", None)):
            waiting += files()
        elif isinstance(item, list | tuple | set | frozenset):
            waiting += item


def _check_place(target: Target) -> None:
    file, folder = target.file, target.file.parent
    try:
        while target.makes_folder and not os.path.lexists(folder):
            folder = folder.parent
        if file.exists() and not file.is_file():
            problem = "is a folder or a device. Give the name of a file"
        elif not folder.exists():
            problem = "cannot be written: its folder does not exist. Make it first"
        elif not folder.is_dir():
            problem = f"cannot be written: {folder} is not a folder. Choose another place"
        elif not os.access(folder, os.W_OK):
            problem = "cannot be written: Permission denied in its folder. Choose another place"
        else:
            return
    except OSError as error:
        problem = f"cannot be written: {error.strerror}. Choose another place"
    raise WriteError(f"{target.path}: {problem}.")


def _check_name(target: Target) -> None:
    form, extension = target.format, target.file.suffix.lower()
    if target.file.name.lower().endswith(_SETTINGS) and target.file.exists():
        raise WriteError(f"{target.path}: is one of the input files. Choose another name.")
    if form is not None and extension in _PROMISES and extension not in form.extensions:
        raise WriteError(
            f"{target.path}: would hold {form.noun}, which {extension} does not stand for. "
            f"End it in {form.extensions[0]}."
        )
