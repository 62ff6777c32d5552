"""The one check that stands before every write.

No result lands on a file that is read. A file that the user named gives way only to its own kind,
and any other only if we wrote it.
"""

import hashlib
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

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
# Lists the digest and name of each file that we wrote into its folder under a name of our own.
_LEDGER = ".onnx-inspector-written"
_HEAD_BYTES = 4096


class Format(NamedTuple):
    """What a file will hold, and the extensions whose readers can read it, the usual one first."""

    noun: str
    extensions: tuple[str, ...]
    # A pattern for the first bytes of a file that holds this format already.
    start: bytes


# The IR version and then another of a model's fields, or the graph; as protobuf, or as text.
_MODEL_START = (
    rb'\x08.[\x12\x1a"(2:Br]|:[\x80-\xff]{0,4}.[\n\x12]'
    rb'|(#[^\n]*\n|[\s{<"])*(ir_?[vV]ersion|graph)"?\s*:'
)
MODEL = Format("a model", (".onnx", ".pb", ".json"), _MODEL_START)
ARRAY = Format("a numpy array", (".npy", ".npz"), rb"\x93NUMPY")
ARCHIVE = Format("an archive of numpy arrays", (".npz", ".npy", ".zip"), rb"PK[\x03\x05]")
PAGE = Format(
    "an HTML page", (".html", ".htm", ".txt", ".md", ".xml"), rb"\s*<(?i:(!doctype )?html)"
)
_PICTURES = (
    Format("an SVG picture", (".svg",), rb"\s*(<[?!][^>]*>\s*)*<svg"),
    Format("a PNG picture", (".png",), rb"\x89PNG"),
    Format("a DOT graph", (".dot", ".gv"), rb"\s*(//[^\n]*\s*)?(strict )?(di)?graph\b"),
)


@dataclass(frozen=True)
class Target:
    """A file that is about to be written."""

    path: PathLike
    # None where the extension chooses the format, and the writer checks it.
    format: Format | None = None
    # The writer makes the folder if it is missing.
    makes_folder: bool = False
    # False where we chose the name. The writer then works inside `recording`.
    is_named: bool = True

    @property
    def file(self) -> Path:
        return expanded(self.path)


def reproducer_targets(folder: PathLike) -> list[Target]:
    """The reference's side, the candidate's side and their inputs."""
    formats = {"reference.onnx": MODEL, "candidate.onnx": MODEL, "inputs.npz": ARCHIVE}
    return [
        Target(Path(folder, name), form, makes_folder=True, is_named=False)
        for name, form in formats.items()
    ]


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
        names = [first.file, Path(f"{first.file}.data")] if first.format is MODEL else [first.file]
        if any(_place(second.file).is_relative_to(_place(name)) for name in names):
            raise WriteError(f"{first.path}: is given for two results. Give each its own name.")
    for target in targets:
        _check_place(target)
        _check_name(target)
        _check_content(target)


@contextmanager
def recording(targets: Iterable[Target]) -> Iterator[None]:
    """A block that writes these guarded files, which a later run may then replace."""
    try:
        yield
    finally:
        for target in targets:
            with suppress(OSError):
                if not _is_ours(target.file):
                    entry = _ledger_entry(target.file)
                    # Appended, since other runs may be writing into the same folder.
                    with target.file.with_name(_LEDGER).open("ab") as ledger:
                        ledger.write(entry)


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


def paths_in(reads: Iterable[object]) -> list[Path]:
    return [expanded(item) for item in _flattened(reads) if isinstance(item, str | os.PathLike)]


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
    if not _holds(target.file, form):
        raise WriteError(
            f"{target.path}: would hold {form.noun}, which {extension} does not stand for. "
            f"End it in {form.extensions[0]}."
        )


def _check_content(target: Target) -> None:
    file = target.file
    # An empty file, such as mktemp makes, has nothing to lose.
    if not (file.exists() and file.stat().st_size):
        return
    if not (target.is_named or _is_ours(file)):
        raise WriteError(
            f"{target.path}: would be replaced, and is not a file that an earlier run left. "
            "Move it, or choose another place."
        )
    form = target.format or next(
        (f for f in _PICTURES if file.suffix.lower() in f.extensions), None
    )
    if form is not None and not _holds(file, form):
        raise WriteError(
            f"{target.path}: exists, and is not {form.noun}. Choose another name, or delete it."
        )


def _holds(path: Path, form: Format) -> bool:
    with suppress(OSError), path.open("rb") as file:
        head = file.read(_HEAD_BYTES).removeprefix(b"\xef\xbb\xbf")
        is_alike = re.match(form.start, head, re.DOTALL) is not None
        return is_alike and (form is not ARCHIVE or _holds_only_arrays(path))
    return False


def _holds_only_arrays(path: Path) -> bool:
    """Under another name than .npz, it may be a folder of .npy files that the user has packed.

    Those have their dates, where numpy and we write the earliest that a zip can hold.
    """
    import zipfile

    with (
        suppress(zipfile.BadZipFile, NotImplementedError, ValueError),
        zipfile.ZipFile(path) as zipped,
    ):
        is_npz, members = path.suffix.lower() == ".npz", zipped.infolist()
        return all(
            m.filename.endswith(".npy") and (is_npz or m.date_time[0] == 1980) for m in members
        )
    return False


def _is_ours(path: Path) -> bool:
    with suppress(OSError):
        return _ledger_entry(path) in path.with_name(_LEDGER).read_bytes()
    return False


def _ledger_entry(path: Path) -> bytes:
    with path.open("rb") as file:
        return os.fsencode(f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {path.name}\n")
