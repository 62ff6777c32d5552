"""Tells when the files of inputs are no longer those that the figures came from."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from inspector.base.files import expanded
from inspector.runtime.inputs.data.dataset import Dataset

# Each command looks at them all, and must still take less than a frame.
_MOST_FILES = 1000


class Stamps:
    """A file that comes into a folder later is not watched: it may be a result of ours."""

    def __init__(self, source: object) -> None:
        data = Dataset.of(source)
        inputs = data.inputs if isinstance(data.inputs, list | tuple) else [data.inputs]
        given = (*inputs, data.labels, data.preprocess)
        paths = [expanded(item) for item in given if isinstance(item, str | Path)]
        files = (file for path in paths for file in _files_at(path))
        self._stamps = {file: _stamp(file) for file in islice(files, _MOST_FILES)}

    def changed(self) -> bool:
        return any(_stamp(file) != stamp for file, stamp in self._stamps.items())


def _files_at(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    for folder, _, names in os.walk(path):
        yield from (Path(folder, name) for name in names)


def _stamp(file: Path) -> tuple[int, ...]:
    with suppress(OSError):
        status = file.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return ()
