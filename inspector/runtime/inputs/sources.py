"""Whatever the user gives as inputs, as a list or a stream of entries."""

import operator
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np

from inspector.base.errors import InputError
from inspector.base.files import expanded
from inspector.base.folders import (
    IMAGE_SUFFIXES,
    SOUND_SUFFIXES,
    TABLE_SUFFIXES,
    TENSOR_SUFFIXES,
    files_to_prepare,
)
from inspector.base.functions import load_function, names_function, users_code
from inspector.base.notes import Aside
from inspector.base.terms import option
from inspector.base.text import listed, plural
from inspector.base.text_files import read_lines
from inspector.helpers.arrays import as_array
from inspector.runtime.inputs import tensor_files
from inspector.runtime.inputs.data.labels import class_of, classes_of
from inspector.runtime.inputs.data.sidecars import Preparation
from inspector.runtime.inputs.decoder import decoder_of
from inspector.runtime.inputs.entries import UNNAMED, Entry, Prepared, Values
from inspector.runtime.inputs.tensor_files import Loose, gathered, only_input

if TYPE_CHECKING:
    from inspector.runtime.inputs.data.columns import Rows

_FORMATS = (
    "a .txt or .csv file, or images, sound, .npz, .npy, .json, .jsonl or .pb, or a folder of those"
)


@contextmanager
def readable(what: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{error.filename or what}: cannot be read: {error.strerror}. Check the path."
        ) from error


class Sources:
    """The entries for one model. The user's data is prepared as it is read."""

    def __init__(self, given: Preparation) -> None:
        self._given, self._model, self._types = given, given.model, given.types
        self._data, self._remarks = given.data, given.remarks
        self._readers: dict[str, Any] = {}
        # Those that are each taken to hold one class.
        self.folders: set[str] = set()
        # That whose rows are the only entries.
        self.table: Rows | None = None

    def entries(self) -> tuple[Iterable[Entry], int | None]:
        """The entries, with their count, where that is known beforehand."""
        source, texts = self._data.inputs, self._data.texts
        written = [self._text(f"text {n}", False, text) for n, text in enumerate(texts, 1)]
        is_one = isinstance(source, str | os.PathLike | Mapping) or hasattr(source, "shape")
        if is_one or not (source is None or isinstance(source, Iterable)):
            found = self._item(UNNAMED, source)
        elif source is None or isinstance(source, Sequence):
            numbered = enumerate(source or (), 1)
            found = [e for n, item in numbered for e in self._item(f"sample {n}", item)]
        else:
            count = operator.length_hint(source)
            return self._passing(source, written), count + len(written) if count else None
        self._check_flags()
        entries = self._with_shared([*gathered(found), *written])
        if self.table is not None and len(self.table) != len(entries):
            self.table = None
        return entries, len(entries)

    def _with_shared(self, entries: list[Entry]) -> list[Entry]:
        """Beside pictures, texts or sound, tensors for other inputs go into every sample."""
        fed = {reader.name for reader in self._readers.values()}
        shared: dict[str, Any] = {}
        own = []
        for entry in entries:
            is_data = not fed or entry.skippable or entry.text is not None
            if is_data or not fed.isdisjoint(values := entry.read()):
                own.append(entry)
            elif twice := shared.keys() & values:
                raise InputError(f"{entry.label}: gives {min(twice)!r} again. Keep one.")
            else:
                shared |= values
        return [e._replace(read=partial(_joined, e, shared)) for e in own] if shared else own

    def _passing(self, source: Iterable[Any], last: list[Entry]) -> Iterator[Entry]:
        for number, item in enumerate(source, 1):
            truth = None
            if isinstance(item, Mapping):
                keys = [key for key in ("label", "labels") if key in item.keys() - self._types]
                truth = _classes(item[keys[0]]) if keys else None
                item = {key: value for key, value in item.items() if key not in keys}
            for entry in gathered(self._item(f"sample {number}", item)):
                if not isinstance(item, str | os.PathLike):
                    entry = entry._replace(passing=True, truth=entry.truth or truth)
                yield entry
        yield from last

    def _item(self, label: str, item: Any) -> Sequence[Entry | Loose]:
        if isinstance(item, str | os.PathLike):
            with readable(item):
                return self._path(expanded(item))
        if self._function is not None:
            return [Entry(label, partial(self._called, label, item))]
        picture, *label_of = item if isinstance(item, list | tuple) and len(item) == 2 else [item]
        if hasattr(picture, "getbands"):
            classes = _classes(label_of[0]) if label_of else None
            return [Entry(label, partial(self._reader("images"), picture), True, truth=classes)]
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
        if suffix in IMAGE_SUFFIXES | SOUND_SUFFIXES:
            return [self._file(path, True)]
        if size == 0 and path.is_file():
            raise InputError(f"{path}: is empty. Save the inputs again.")
        if suffix == ".txt":
            if not (lines := read_lines(path)):
                raise InputError(f"{path}: has only blank lines. Write a text on each line.")
            return [self._text(f"{path}:{number}", True, text) for number, text in lines]
        if suffix in TABLE_SUFFIXES:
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
        read: Callable[[], Values] = partial(self._called, str(path), path)
        if self._function is None:
            is_sound = path.suffix.lower() in SOUND_SUFFIXES
            read = partial(self._reader("sounds" if is_sound else "images"), path)
        return Entry(str(path), read, skippable, path, truth=truth)

    def _text(self, label: str, skippable: bool, *texts: str) -> Entry:
        wanted, text = list(self._types.required.items()), " ‖ ".join(texts)
        if self._function is not None:
            read = partial(self._called, label, text)
        elif len(wanted) == 1 and wanted[0][1].dtype == "string":
            value = np.full((1,) * len(wanted[0][1].shape or ()), text, object)
            return Entry.holding(label, {wanted[0][0]: value}, text=text)
        elif self._data.chat and texts[1:]:
            raise InputError(f"{option('chat')}: {label} is a pair of texts. Give one for a turn.")
        else:
            read = partial(self._reader("texts"), label, *texts)
        return Entry(label, read, skippable, text=text)

    def _rows(self, path: Path) -> list[Entry]:
        from inspector.runtime.inputs.data.columns import Rows, has_only_words, text_columns
        from inspector.runtime.inputs.data.tables import read_table

        table, wanted = read_table(path, [*self._types, "label"]), self._types.required
        rows = range(len(table.lines))
        if passed := [f"line {line}" for line in table.passed_over]:
            self._remarks.note(
                f"{path.name}: passed over as titles, comments, units or totals: {listed(passed)}."
            )
        if table.header[0] == "0":
            self._remarks.note(f"{path.name}: the row 0, 1, 2… is taken for the header of pandas.")
        if self._function is None and has_only_words(table, wanted) and decoder_of(self._model):
            columns = text_columns(table)
            self._remarks.note(
                f"{path.name}: texts are from {' and '.join(map(table.title, columns))}."
            )
            return [self._text(table.place(r), True, *table.texts(r, columns)) for r in rows]
        if self._function is not None:
            titles = list(map(table.title, range(len(table.header))))

            def read(row: int) -> dict[str, Any]:
                cells = dict(zip(titles, table.cells(row), strict=True))
                return self._called(table.place(row), cells)
        else:
            self.table = Rows(table, self._model.name, wanted, self._remarks)
            read = self.table.read
        return [Entry(table.place(row), partial(read, row), True) for row in rows]

    def _called(self, label: str, item: Any) -> Prepared:
        assert self._function is not None
        with users_code(f"{label}: {option('preprocess')}"):
            result = self._function(item)
        return Prepared(self._named(label, result))

    def _check_flags(self) -> None:
        kinds = {"mean": "images", "std": "images", "bgr": "images", "chat": "texts"}
        for flag, kind in kinds.items():
            value = getattr(self._data, flag)
            if value is not None and value is not False and kind not in self._readers:
                raise InputError(f"{option(flag)}: applies to none of these inputs. Leave it out.")

    @cached_property
    def _function(self) -> Callable[[Any], Any] | None:
        given = self._data.preprocess
        function = load_function(str(given)) if names_function(given) else given
        if not callable(function):
            return None
        name = given if isinstance(given, str) else getattr(given, "__name__", "a function")
        self._remarks.note(Aside(f"Inputs: prepared by {name}."))
        return function

    def _reader(self, kind: Literal["images", "sounds", "texts"]) -> Callable[..., Prepared]:
        """Made on first use, so that settings which suit no sample are refused at once."""
        if kind not in self._readers:
            from inspector.runtime.inputs.data import images, sounds, texts

            readers = {"images": images.Images, "sounds": sounds.Sounds, "texts": texts.Texts}
            self._readers[kind] = readers[kind](self._given)
        return cast(Callable[..., Prepared], self._readers[kind].read)


def _joined(entry: Entry, shared: Values) -> Values:
    values = entry.read()
    return (
        Prepared({**values, **shared}, values.padding) if isinstance(values, Prepared) else values
    )


def _classes(value: Any) -> tuple[Any, ...] | None:
    """The classes in a value. None unless it holds whole numbers or names."""
    array = np.atleast_1d(as_array(value))
    return classes_of(array) if array.dtype.kind in "iuU" else None
