"""Which files in a folder are inputs. The readers and the guard both go by this."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

TENSOR_SUFFIXES = (".npz", ".npy", ".json", ".jsonl", ".pb")
TABLE_SUFFIXES = (".csv", ".tsv")
IMAGE_SUFFIXES = frozenset(
    (".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".avif")
) | {".ppm", ".pgm"}
SOUND_SUFFIXES = frozenset((".wav", ".flac", ".mp3", ".ogg", ".opus", ".aif", ".aiff"))

# What lies among the user's files without being one of them.
_CLUTTER = frozenset((".json", ".txt", ".csv", ".tsv", ".md", ".db", ".ini", ".xml", ".py"))
_RESULT = re.compile(r"(?<![a-z])(outputs?|out|expected|golden)(?![a-z])", re.IGNORECASE)


class Ends(NamedTuple):
    """The names of a model's inputs and outputs, after which files may be named."""

    inputs: Collection[str]
    outputs: Collection[str]


def files_to_prepare(folder: Path, by_function: bool) -> tuple[list[Path], list[Path]]:
    """Those that are a sample each, and those left out. Both are empty in a folder of tensors."""
    files = _files_under(folder)
    content = [file for file in files if file.suffix.lower() not in _CLUTTER]
    if by_function:
        return content or files, []
    tensors = sum(file.suffix.lower() in TENSOR_SUFFIXES for file in content)
    kinds = (IMAGE_SUFFIXES, SOUND_SUFFIXES)
    commonest = max(kinds, key=lambda kind: sum(file.suffix.lower() in kind for file in content))
    if len(wanted := [file for file in content if file.suffix.lower() in commonest]) > tensors:
        return wanted, [file for file in content if file.suffix.lower() not in commonest]
    return [], []


def tensor_sets(folder: Path, ends: Ends) -> Iterator[tuple[Path, list[Path]]]:
    """Each `test_data_set` in it, or else the folder itself, with its files that hold inputs."""
    entries = sorted(
        (entry for entry in folder.iterdir() if not entry.name.startswith(".")), key=_by_number
    )
    data_sets = [e for e in entries if e.is_dir() and e.name.lower().startswith("test_data_set")]
    for data_set in data_sets:
        yield from tensor_sets(data_set, ends)
    if not data_sets:
        files = [
            entry
            for entry in entries
            if entry.suffix.lower() in TENSOR_SUFFIXES
            and (entry.stem in ends.inputs or not entry.name.lower().startswith("output"))
        ]
        # Alone, `encoder_output.npy` may well be what a decoder takes.
        yield folder, [file for file in files if not _holds_results(file.stem, ends)] or files


def _holds_results(name: str, ends: Ends) -> bool:
    return name not in ends.inputs and bool(name in ends.outputs or _RESULT.search(name))


def _by_number(path: Path) -> list[str]:
    return [piece.zfill(12) for piece in re.split(r"(\d+)", path.name)]


def _files_under(folder: Path) -> list[Path]:
    """In the order of their names. Links to folders are followed, once each."""
    files: list[Path] = []
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        is_new = (real := os.path.realpath(parent)) not in seen
        seen.add(real)
        folders[:] = sorted(n for n in folders if is_new and not n.startswith((".", "__")))
        if is_new:
            found = (Path(parent, name) for name in names if not name.startswith("."))
            files += sorted(filter(Path.is_file, found), key=_by_number)
    return files
