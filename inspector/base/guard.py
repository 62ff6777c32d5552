"""The one check that stands before every write: no result lands on a file that is read."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from inspector.base.errors import WriteError
from inspector.base.files import PathLike, expanded
from inspector.base.folders import Ends, files_to_prepare, tensor_sets

# A name with one of these promises a format. Any other, such as mktemp gives, promises nothing.
_PROMISES = frozenset(
    {".onnx", ".pb", ".json", ".ort", ".tflite", ".circle", ".gguf", ".safetensors"}
    | {".npy", ".npz", ".pt", ".pth", ".pkl", ".h5", ".mat", ".parquet", ".zip", ".gz", ".tar"}
    | {".csv", ".tsv", ".txt", ".jsonl", ".xlsx", ".xml", ".yaml", ".yml", ".md", ".py", ".ipynb"}
    | {".html", ".htm", ".pdf", ".svg", ".png", ".jpg", ".jpeg", ".dot", ".gv"}
)
# As exporters and the writer name a model's data file.
_WEIGHTS = re.compile(r"\.onnx(\.\d+)?[._]data(_\d+)?$", re.IGNORECASE)
# These are read from beside a model without being named.
_SETTINGS = ("tokenizer.json", "config.json")


@dataclass(frozen=True)
class Format:
    """What a file will hold, and the extensions whose readers can read it, the usual one first."""

    noun: str
    extensions: tuple[str, ...]
    # A file that starts so holds this format already, and may keep its name.
    start: bytes = b""


MODEL = Format("a model", (".onnx", ".pb", ".json"), start=b"\x08")
ARRAY = Format("a numpy array", (".npy", ".npz"))
ARCHIVE = Format("an archive of numpy arrays", (".npz", ".npy", ".zip"))
PAGE = Format("an HTML page", (".html", ".htm", ".txt", ".md", ".xml"))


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
        return expanded(self.path)


def reproducer_targets(folder: PathLike) -> list[Target]:
    """The reference's side, the candidate's side and their inputs."""
    formats = {"reference.onnx": MODEL, "candidate.onnx": MODEL, "inputs.npz": ARCHIVE}
    return [Target(Path(folder, name), form, makes_folder=True) for name, form in formats.items()]


def guard(*targets: Target, reads: Iterable[object]) -> None:
    """Raise WriteError unless all the targets can be written and nothing that is read is harmed.

    `reads` holds, nested in sequences: paths of files and folders, FILE.py:FUNCTION, and objects
    such as models, whose `_files()` gives more. Other things, such as None or arrays, are no
    files. A folder stands for the inputs in it, which a model's `_ends()` helps to tell. All this
    is gone through only if a target exists.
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
    key = _identity(expanded(first))
    return key is not None and key == _identity(expanded(second))


def _identity(path: Path) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return None


def _place(path: Path) -> Path:
    """For a file that may not exist yet. Windows and macOS do not tell letter cases apart."""
    return Path(os.path.realpath(path.parent).casefold(), path.name.casefold())


def _files_in(reads: Iterable[object]) -> Iterator[Path]:
    items = list(_flattened(reads))
    has_function = any(map(callable, items))
    paths = [expanded(item) for item in items if isinstance(item, str | os.PathLike)]
    for path in paths:
        yield path
        script, colon, _ = str(path).rpartition(".py:")
        if colon:
            has_function = True
            yield Path(f"{script}.py")
    if folders := list(filter(os.path.isdir, paths)):
        models = [ends for item in items if hasattr(item, "_ends") and (ends := item._ends())]
        for folder in folders:
            yield from _inputs_in(folder, models, has_function)


def _flattened(reads: Iterable[object]) -> Iterator[object]:
    for item in reads:
        yield item
        if callable(files := getattr(item, "_files", None)):
            yield from _flattened(files())
        elif isinstance(item, list | tuple | set | frozenset):
            yield from _flattened(item)


def _inputs_in(folder: Path, models: list[Ends], has_function: bool) -> Iterator[Path]:
    """A function may be for the folder or for something else, so both readings count."""
    with suppress(OSError):
        for by_function in {False, has_function}:
            yield from files_to_prepare(folder, by_function)[0]
        for ends in models or [Ends((), ())]:
            for _, files in tensor_sets(folder, ends):
                yield from files


def _check_place(target: Target) -> None:
    file, folder = target.file, target.file.parent
    try:
        while target.makes_folder and not os.path.lexists(folder):
            folder = folder.parent
        if str(target.path).endswith(("/", os.sep)) or (file.exists() and not file.is_file()):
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
        raise WriteError(f"{target.path}: is a name for a model's settings. Choose another name.")
    if _WEIGHTS.search(target.file.name):
        raise WriteError(f"{target.path}: is a name for a model's weights. Choose another name.")
    if form is None or extension in form.extensions or extension not in _PROMISES:
        return
    if not _starts_as(target.file, form):
        raise WriteError(
            f"{target.path}: would hold {form.noun}, which {extension} does not stand for. "
            f"End it in {form.extensions[0]}."
        )


def _starts_as(path: Path, form: Format) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return bool(form.start) and file.read(len(form.start)) == form.start
    return False
