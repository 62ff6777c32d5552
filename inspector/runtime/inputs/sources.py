"""Whatever the user gives as inputs, as a list or a stream of entries."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from inspector.base.errors import InputError
from inspector.base.files import expanded
from inspector.base.folders import IMAGE_SUFFIXES, TENSOR_SUFFIXES, files_to_prepare
from inspector.base.functions import load_function, names_function, users_code
from inspector.base.terms import option
from inspector.base.text import listed, plural
from inspector.graph.model import Model
from inspector.helpers.arrays import as_array
from inspector.runtime.inputs import tensor_files
from inspector.runtime.inputs.data import images, tables
from inspector.runtime.inputs.data.columns import (
    TEXT_NAMES,
    Rows,
    named_columns,
    row_shape,
    titled_column,
)
from inspector.runtime.inputs.data.dataset import Dataset
from inspector.runtime.inputs.data.labels import class_of
from inspector.runtime.inputs.data.sidecars import Sidecars
from inspector.runtime.inputs.data.texts import Texts, read_lines
from inspector.runtime.inputs.decoder import decoder_of
from inspector.runtime.inputs.entries import Entry, Remarks
from inspector.runtime.inputs.signature import Signature
from inspector.runtime.inputs.tensor_files import Loose, gathered, only_input

_FORMATS = "a .txt or .csv file, or images, .npz, .npy, .json, .jsonl or .pb, or a folder of those"


@contextmanager
def readable(what: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{error.filename or what}: cannot be read: {error.strerror}. Check the path."
        ) from error


class Sources:
    """The entries for one model. Pictures, texts and rows are prepared as they are read."""

    def __init__(
        self,
        model: Model,
        types: Signature,
        dims: Mapping[str, int],
        data: Dataset,
        sidecars: Sidecars,
        remarks: Remarks,
    ) -> None:
        self._model, self._types, self._dims = model, types, dims
        self._data, self._sidecars, self._remarks = data, sidecars, remarks
        # Those that are each taken to hold one class.
        self.folders: set[str] = set()

    def entries(self) -> tuple[Iterable[Entry], int | None]:
        """The entries, with their count, where that is known beforehand."""
        source, texts = self._data.inputs, self._data.texts
        written = [self._text(f"text {n}", text, False) for n, text in enumerate(texts, 1)]
        if isinstance(source, str | os.PathLike | Mapping) or hasattr(source, "shape"):
            found = self._item("inputs", source)
        elif source is None or isinstance(source, Sequence):
            numbered = enumerate(source or (), 1)
            found = [e for n, item in numbered for e in self._item(f"sample {n}", item)]
        elif isinstance(source, Iterable):
            return self._passing(source, written), _length(source, len(written))
        else:
            found = self._item("inputs", source)
        self._check_image_flags()
        entries = [*gathered(found), *written]
        return entries, len(entries)

    def _passing(self, source: Iterable[Any], last: list[Entry]) -> Iterator[Entry]:
        for number, item in enumerate(source, 1):
            truth = None
            if isinstance(item, Mapping):
                keys = [key for key in ("label", "labels") if key in item.keys() - self._types]
                truth = _classes(item[keys[0]]) if keys else None
                item = {key: value for key, value in item.items() if key not in keys}
            for entry in gathered(self._item(f"sample {number}", item)):
                if not isinstance(item, str | os.PathLike):
                    entry = replace(entry, passing=True, truth=entry.truth or truth)
                yield entry
        yield from last

    def _item(self, label: str, item: Any) -> Sequence[Entry | Loose]:
        if isinstance(item, str | os.PathLike):
            with readable(item):
                return self._path(expanded(item))
        if self._function is not None:
            return [Entry(label, partial(self._called, label, item))]
        if isinstance(item, list | tuple) and len(item) == 2 and hasattr(item[0], "getbands"):
            return [Entry(label, partial(self._images.read, item[0]), truth=_classes(item[1]))]
        if hasattr(item, "getbands"):
            return [Entry(label, partial(self._images.read, item))]
        truth = None
        if self._is_batch(item) and len(item) == len(self._types.required) + 1:
            truth = _classes(item[-1])
            item = item if truth is None else tuple(item[:-1])
        return [Entry.holding(label, self._named(label, item), truth=truth)]

    def _is_batch(self, item: Any) -> bool:
        """Whether it has a tensor for each input, as a DataLoader gives them."""
        takes_tensors = all(wanted.kind == "tensor" for wanted in self._types.required.values())
        is_list = isinstance(item, list | tuple) and len(item) > 0
        return takes_tensors and is_list and getattr(item[0], "ndim", 0) > 0

    def _named(self, label: str, item: Any) -> dict[str, Any]:
        if isinstance(item, Mapping):
            return dict(item)
        wanted = self._types.required
        if self._is_batch(item) and len(item) == len(wanted):
            shape = next(iter(wanted.values())).shape
            if len(item) > 1 or shape is None or item[0].ndim == len(shape):
                return dict(zip(wanted, item, strict=True))
        return {only_input(label, self._types): item}

    def _path(self, path: Path) -> Sequence[Entry | Loose]:
        if path.is_dir():
            return self._folder(path)
        size, suffix = path.stat().st_size, path.suffix.lower()
        if suffix in IMAGE_SUFFIXES:
            return [self._file(path, True)]
        if size == 0 and path.is_file():
            raise InputError(f"{path}: is empty. Save the inputs again.")
        if suffix == ".txt":
            if not (lines := read_lines(path)):
                raise InputError(f"{path}: has only blank lines. Write a text on each line.")
            return [self._text(f"{path}:{number}", text, True) for number, text in lines]
        if suffix in tables.SUFFIXES:
            return self._rows(path)
        if self._function is not None:
            return [self._file(path, False)]
        if suffix in TENSOR_SUFFIXES:
            return tensor_files.in_file(path, self._types)
        raise InputError(
            f"{path}: is not a kind of input file that is known. Give {_FORMATS}, or "
            f"{option('preprocess', 'FILE.py:FUNCTION')}."
        )

    def _folder(self, folder: Path) -> list[Entry]:
        wanted, others = files_to_prepare(folder, by_function=self._function is not None)
        if others:
            names = listed([file.name for file in others])
            self._remarks.warn(f"Left out {plural(len(others), 'file')} of another kind: {names}.")
        if not wanted:
            if found := tensor_files.in_folder(folder, self._types):
                return found
            raise InputError(f"{folder}: holds no inputs. Give {_FORMATS}.")
        places = [file.relative_to(folder).parts for file in wanted]
        if min(map(len, places)) < 2 or len({place[0] for place in places}) < 2:
            return [self._file(file, True) for file in wanted]
        self.folders.update(place[0] for place in places)
        return [
            self._file(file, True, (class_of(place[0]),))
            for file, place in zip(wanted, places, strict=True)
        ]

    def _file(self, path: Path, skippable: bool, truth: tuple[Any, ...] | None = None) -> Entry:
        label = str(path)
        if self._function is None:
            return Entry(label, partial(self._images.read, path), skippable, path, truth=truth)
        return Entry(label, partial(self._called, label, path), skippable, path, truth=truth)

    def _text(self, label: str, text: str, skippable: bool) -> Entry:
        wanted = list(self._types.required.items())
        if self._function is not None:
            read = partial(self._called, label, text)
        elif len(wanted) == 1 and wanted[0][1].dtype == "string":
            value = np.full((1,) * len(wanted[0][1].shape or ()), text, object)
            return Entry.holding(label, {wanted[0][0]: value}, text=text)
        else:
            read = partial(self._texts.read, label, text)
        return Entry(label, read, skippable, text=text)

    def _rows(self, path: Path) -> list[Entry]:
        table = tables.read_table(path, [*self._types, *TEXT_NAMES, "label"])
        rows = range(len(table.lines))
        if passed := [f"line {line}" for line in table.passed_over]:
            self._remarks.note(
                f"{path.name}: passed over as titles, comments, units or totals: {listed(passed)}."
            )
        if table.header[0] == "0":
            self._remarks.note(f"{path.name}: the row 0, 1, 2… is taken for the header of pandas.")
        column = titled_column(table, TEXT_NAMES)
        if self._function is None and column is not None and self._takes_only_tokens(table):
            self._remarks.note(f"{path.name}: texts are from the column {table.title(column)!r}.")
            return [self._text(table.place(r), table.texts(r, [column])[0], True) for r in rows]
        if self._function is not None:
            titles = list(map(table.title, range(len(table.header))))

            def read(row: int) -> dict[str, Any]:
                cells = dict(zip(titles, table.cells(row), strict=True))
                return self._called(table.place(row), cells)
        else:
            read = Rows(table, self._model.name, self._types.required, self._remarks).read
        return [Entry(table.place(row), partial(read, row), True) for row in rows]

    def _takes_only_tokens(self, table: tables.Table) -> bool:
        """Whether the model reads text, and the table has no column for any input."""
        shapes = {name: row_shape(wanted) for name, wanted in self._types.required.items()}
        return not named_columns(table, shapes) and decoder_of(self._model) is not None

    def _called(self, label: str, item: Any) -> dict[str, Any]:
        assert self._function is not None
        with users_code(f"{label}: {option('preprocess')}"):
            result = self._function(item)
        return self._named(label, result)

    def _check_image_flags(self) -> None:
        data = self._data
        flags = {"mean": data.mean is not None, "std": data.std is not None, "bgr": data.bgr}
        if (unused := [name for name in flags if flags[name]]) and "_images" not in vars(self):
            raise InputError(f"{option(unused[0])}: is for image files only. Leave it out.")

    @cached_property
    def _function(self) -> Callable[[Any], Any] | None:
        given = self._data.preprocess
        function = load_function(str(given)) if names_function(given) else given
        if not callable(function):
            return None
        name = given if isinstance(given, str) else getattr(given, "__name__", "a function")
        self._remarks.note(f"Inputs: prepared by {name}.")
        return function

    @cached_property
    def _images(self) -> images.Images:
        model, types = self._model.name, self._types.required
        return images.Images(model, types, self._dims, self._data, self._sidecars, self._remarks)

    @cached_property
    def _texts(self) -> Texts:
        if (decoder := decoder_of(self._model)) is None:
            raise InputError(
                f"{self._model.name}: has no input that takes tokens. Turn each text into inputs "
                f"with {option('preprocess', 'FILE.py:FUNCTION')}."
            )
        return Texts(decoder, self._dims, self._sidecars, self._remarks)


def _classes(value: Any) -> tuple[Any, ...] | None:
    """The classes in a value. None unless it holds one whole number or name for each row."""
    array = as_array(value)
    is_flat = array.size == len(np.atleast_1d(array)) and array.dtype.kind in "iuU"
    return tuple(map(class_of, array.ravel().tolist())) if is_flat else None


def _length(source: Iterable[Any], more: int) -> int | None:
    try:
        return len(source) + more if isinstance(source, Sized) else None
    except TypeError:
        # A DataLoader has the method even where its data set lacks it.
        return None
