"""The true class of each sample, from the user's list."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from inspector.base.errors import InputError
from inspector.base.files import expanded
from inspector.base.folders import TABLE_SUFFIXES
from inspector.base.terms import option
from inspector.base.text import listed, plural
from inspector.base.text_files import read_lines
from inspector.helpers.arrays import as_array
from inspector.runtime.inputs.data.dataset import Labels
from inspector.runtime.inputs.entries import Entry
from inspector.runtime.inputs.formats import read_json, read_npy

_FILE = r".+?\.[a-zA-Z][a-zA-Z0-9]{1,3}"
_FILE_AND_CLASS = re.compile(rf"({_FILE})[\s,;]+(.+)")


class Truth:
    """Classes by file name, or one for each row of the samples, in their order."""

    def __init__(self, labels: Labels, files: Sequence[Path]) -> None:
        """The classes in `labels`. `files` are those of the samples, as far as they are known."""
        self._name = option("labels")
        found: Any = labels
        if isinstance(labels, str | os.PathLike):
            self._name, found = str(labels), _read(expanded(labels), files)
        self._by_file: dict[str, Any] = {}
        self._in_order: list[Any] = []
        self._taken = 0
        self._unlisted: list[str] = []
        if isinstance(found, Mapping):
            self._by_file = {_key(str(file)): _of_row(label) for file, label in found.items()}
        elif isinstance(found, list | tuple) or as_array(found).ndim:
            self._in_order = list(classes_of(found))
        else:
            raise InputError(f"{self._name}: is not a list of classes. Give one for each sample.")

    @property
    def warnings(self) -> list[str]:
        warning = (
            f"{self._name}: has no label for {plural(len(self._unlisted), 'sample')}, which "
            f"accuracy leaves out: {listed(self._unlisted)}."
        )
        return [warning] if self._unlisted else []

    def take(self, entry: Entry, rows: int) -> tuple[Any, ...]:
        """The labels of an entry's rows. Entries come in order, the bad ones too."""
        if self._by_file:
            for key in _keys(str(entry.file or entry.label)):
                if key in self._by_file:
                    return (self._by_file[key],)
            self._unlisted.append(entry.label)
            return (None,)
        self._taken += rows
        if self._taken > len(self._in_order):
            self.check_count(self._taken, "at least ")
        return tuple(self._in_order[self._taken - rows : self._taken])

    def check_count(self, count: int | None = None, bound: str = "") -> None:
        """Refuse a wrong count of labels.

        By default against the rows so far. One label too many or too few shifts the others.
        """
        count = self._taken if count is None else count
        if not self._by_file and count != len(self._in_order):
            raise InputError(
                f"{self._name}: has {len(self._in_order):,} labels, for {bound}{count:,} samples. "
                "Give one for each, or a file name before each label."
            )


def classes_of(rows: Any) -> tuple[Any, ...]:
    """The label of each row: a class, or a tuple with one for each token or pixel."""
    return tuple(map(_of_row, rows if isinstance(rows, list | tuple) else as_array(rows).tolist()))


def _of_row(label: Any) -> Any:
    if label is None or isinstance(label, str | int | float):
        return class_of(label)
    try:
        classes = tuple(map(class_of, as_array(label).ravel().tolist()))
    except ValueError as error:
        raise InputError(f"{option('labels')}: has uneven lists. Give a class for each.") from error
    return classes[0] if len(classes) == 1 else classes


def class_of(label: Any) -> int | str | None:
    """A number where it reads as one, or else a name. None for a blank."""
    if label is None or type(label) is int:
        return label
    text = str(int(label) if isinstance(label, bool) else label).strip()
    if re.fullmatch(r"-?\d+([.,]\d*)?(e\+?\d\d?)?", text, re.IGNORECASE):
        number = float(text.replace(",", "."))
        return int(number) if number.is_integer() else text
    return None if text.lower() in ("", "nan", "n/a") else text


def _key(file: str) -> str:
    return file.replace("\\", "/").removeprefix("./").casefold()


def _keys(file: str) -> list[str]:
    """What a list may call a file, the most exact first: it may lack folders, or the suffix."""
    parts = _key(file).split("/")
    ends = ["/".join(parts[start:]) for start in range(len(parts))]
    return [*ends, *(os.path.splitext(end)[0] for end in ends)]  # noqa: PTH122


def _read(path: Path, files: Sequence[Path]) -> Any:
    suffix = path.suffix.lower()
    try:
        if suffix in TABLE_SUFFIXES:
            return _from_table(path, files)
        if suffix in (".npy", ".json"):
            return read_npy(path) if suffix == ".npy" else read_json(path)
        lines = [line for _, line in read_lines(path) if not line.startswith("#")]
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}. Check the path.") from error
    pairs = [(found[1], found[2]) for line in lines if (found := _FILE_AND_CLASS.fullmatch(line))]
    return dict(pairs) if len(pairs) * 2 > len(lines) else lines


def _from_table(path: Path, files: Sequence[Path]) -> Any:
    from inspector.runtime.inputs.data.columns import LABEL_NAMES, names_rows, titled_column
    from inspector.runtime.inputs.data.tables import read_table

    table = read_table(path, LABEL_NAMES)
    columns, rows = range(len(table.header)), range(len(table.lines))
    label = titled_column(table, LABEL_NAMES)
    named = [] if label is None else [label]

    def names_files(column: int) -> bool:
        if re.fullmatch(_FILE, table.cells(0)[column]):
            return True
        # A column with no title is the index that pandas writes.
        if not (files and table.header[column]) or column in named or not columns[1:]:
            return False
        cells = {_key(table.cells(row)[column]) for row in rows}
        return sum(not cells.isdisjoint(_keys(str(file))) for file in files) * 2 > len(files)

    keys = list(filter(names_files, columns))
    others = named or [c for c in columns if c not in keys and not names_rows(table, c)]
    if len(others) != 1:
        raise InputError(f"{table.path}: which column holds the classes? Call that one 'label'.")
    if keys:
        return dict(table.texts(row, [keys[0], *others]) for row in rows)
    return [table.texts(row, others)[0] for row in rows]
