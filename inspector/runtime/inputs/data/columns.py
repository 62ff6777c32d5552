"""Which columns of a table hold which of a model's inputs or outputs."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from inspector.base.errors import InputError
from inspector.base.text import listed, plural
from inspector.graph.value_type import ValueType, numpy_dtype
from inspector.runtime.inputs.data.numbers import number_in
from inspector.runtime.inputs.data.tables import TEXT_TITLE, Spreadsheet, plain_name
from inspector.runtime.inputs.elements import converted, is_float
from inspector.runtime.inputs.entries import Remarks

# The surest first: `y` and `category` may as well be features.
LABEL_NAMES = ("label", "labels", "target", "truth", "class", "y", "category")

_SURE_LABELS = LABEL_NAMES[:4]
_SECOND_TEXT = re.compile(
    r"textpair|passage|document|doc|context|hypothesis|positive|(text|sentence|question)[2b]"
)
# One odd cell sends this many rows the slow way.
_AT_ONCE = 1000
# Two words, or a stretch of a script that has no spaces.
_SENTENCE = re.compile(r"[^\W\d]\S*\s+[^\W\d]|[\u0e00-\u0eff\u3040-\u9fff]{6}")
_ROW_NAME = re.compile(r"|id|idx|index|row|rowid|sample|unnamed\d+|file|filename|name")


def row_shape(wanted: ValueType) -> tuple[int, ...]:
    """That of one row's values. -1 is for an axis that takes as many columns as there are."""
    if wanted.kind != "tensor" or wanted.shape is None:
        return 1, -1
    shape = [dim if isinstance(dim, int) else -1 for dim in wanted.shape]
    if shape and (shape[0] == -1 or len(shape) > 1):
        shape[0] = 1
    return tuple(shape)


def named_columns(
    table: Spreadsheet, shapes: Mapping[str, tuple[int, ...]]
) -> dict[str, list[int]]:
    """The columns of each input. `age` is for the tensor `age`, and `x_0`, `x_1`… are for `x`."""
    titles = list(map(plain_name, table.header))
    found = {}
    for name, shape in shapes.items():
        same = [i for i, title in enumerate(table.header) if title == name]
        same = same or [i for i, title in enumerate(titles) if title and title == plain_name(name)]
        numbered = sorted(
            (int(match[1]), i)
            for i, title in enumerate(titles)
            if (match := re.fullmatch(rf"{re.escape(plain_name(name))}(\d{{1,9}})", title))
        )
        if len(same) > 1 and math.prod(shape) == 1:
            raise InputError(f"{table.path}: has {len(same)} columns called {name!r}. Keep one.")
        if (columns := same or [i for _, i in numbered]) and holds(shape, len(columns)):
            found[name] = columns
    return found


def holds(shape: tuple[int, ...], count: int) -> bool:
    size = math.prod(shape)
    return shape.count(-1) < 2 and (count % size == 0 < count if size < 0 else count == size)


def names_rows(table: Spreadsheet, column: int) -> bool:
    """Whether it is an index, such as the one that pandas writes first."""
    title = plain_name(table.header[column])
    return (
        any(table.header) and _ROW_NAME.fullmatch(title) is not None and (column == 0 or title > "")
    )


def titled_column(table: Spreadsheet, names: Sequence[str]) -> int | None:
    """The column with the first of these names that any has."""
    titles = list(map(plain_name, table.header))
    return next((titles.index(name) for name in names if name in titles), None)


def has_only_words(table: Spreadsheet, types: Mapping[str, ValueType]) -> bool:
    """Whether it has words, and no column for any of these inputs."""
    shapes = {name: row_shape(wanted) for name, wanted in types.items()}
    is_titled = any(TEXT_TITLE.fullmatch(plain_name(title)) for title in table.header)
    return (is_titled or not all(table.numeric)) and not named_columns(table, shapes)


def text_columns(table: Spreadsheet) -> list[int]:
    """The column of texts, or the two of a pair. No other may hold sentences."""
    titles = list(map(plain_name, table.header))
    firsts = [i for i, title in enumerate(titles) if TEXT_TITLE.fullmatch(title)]
    # In "question,sentence" and "query,text", the one that asks comes first.
    firsts.sort(key=lambda i: not titles[i].startswith("que"))
    found = firsts + [i for i, title in enumerate(titles) if _SECOND_TEXT.fullmatch(title)]
    others = [
        column
        for column, title in enumerate(titles)
        if column not in found and not title.startswith(LABEL_NAMES[:5])
        if np.mean([bool(_SENTENCE.search(cell)) for cell in table.glance(column)] or 0) > 0.5
    ]
    if not firsts or found[2:] or others:
        raise InputError(
            f"{table.path}: which of {listed(list(map(table.title, range(len(titles)))), 6)} holds "
            "the texts? Call it 'text', and a second one 'text_pair'. Remove any other."
        )
    return found


class Rows:
    """The rows of a table as inputs: by the names in its header, or else by position."""

    def __init__(
        self, table: Spreadsheet, model_name: str, types: Mapping[str, ValueType], remarks: Remarks
    ) -> None:
        self._table, self._types, self._remarks = table, types, remarks
        self._shapes = {name: row_shape(wanted) for name, wanted in types.items()}
        self._columns = named_columns(table, self._shapes)
        how = "by name"
        if len(self._columns) < len(types):
            self._columns, how = self._by_position(model_name), "by position"
        used = {column for columns in self._columns.values() for column in columns}
        numeric = [self._columns[name] for name in types if types[name].dtype != "string"]
        self._numbers = sorted(set().union(*numeric))
        table.check_formats(self._numbers)
        given = [
            f"{name} from {listed([table.title(c) for c in columns])}"
            for name, columns in self._columns.items()
        ]
        spare = [table.title(c) for c in range(len(table.header)) if c not in used]
        remarks.note(
            f"{table.path.name}: columns are matched {how}"
            + (f": {listed(given)}." if any(table.header) and how != "by name" else ".")
            + (f" Left out: {listed(spare)}." if spare else "")
        )

    def __len__(self) -> int:
        return len(self._table.lines)

    def read(self, row: int) -> dict[str, Any]:
        values = self._values([row], [self._table.numbers(row, self._numbers)])
        # As a list, its type is fitted without a note.
        return {name: v.reshape(self._shapes[name]).tolist() for name, v in values.items()}

    def stacked(self) -> tuple[dict[str, Any], dict[int, InputError]] | None:
        """The good rows as one batch, and what is wrong with each other. None if they make none."""
        if any(shape[:1] != (1,) for shape in self._shapes.values()):
            return None
        bad, every = {}, range(len(self._table.lines))
        numbers = np.empty((len(every), len(self._numbers)))
        for rows in (every[start : start + _AT_ONCE] for start in every[::_AT_ONCE]):
            if (plain := self._table.plain_numbers(rows, self._numbers)) is not None:
                numbers[rows.start : rows.stop] = plain
                continue
            for row in rows:
                try:
                    numbers[row] = self._table.numbers(row, self._numbers)
                except InputError as error:
                    bad[row] = InputError(str(error))
        good = [row for row in every if row not in bad]
        values = self._values(good, numbers[good])
        try:
            for name, value in values.items():
                value = value.reshape(len(good), *self._shapes[name][1:])
                values[name] = converted(value, np.dtype(numpy_dtype(self._types[name].dtype)))
        except ValueError:
            # Row by row, the one that its type cannot hold is named.
            return None
        return values, bad

    def _values(self, rows: list[int], numbers: Any) -> dict[str, Any]:
        values, numbers = {}, np.asarray(numbers)
        if np.isnan(numbers).any():
            self._remarks.note(f"{self._table.path.name}: missing values are fed as NaN.")
        for name, columns in self._columns.items():
            dtype = self._types[name].dtype
            if dtype != "string":
                values[name] = numbers[:, np.searchsorted(self._numbers, columns)]
            # A float would round a long whole number.
            if dtype == "string" or (not is_float(dtype) and (abs(values[name]) >= 2**53).any()):
                values[name] = np.array([self._table.texts(row, columns) for row in rows], object)
        return values

    def _by_position(self, model_name: str) -> dict[str, list[int]]:
        table, shapes = self._table, list(self._shapes.values())
        if self._columns:
            absent = next(name for name in self._types if name not in self._columns)
            raise InputError(
                f"{table.path}: has no column for {absent!r}, an input of {model_name}. "
                "Name a column after it."
            )
        takes_text = any(wanted.dtype == "string" for wanted in self._types.values())
        titles, sizes = list(map(plain_name, table.header)), list(map(math.prod, shapes))
        values = [c for c, title in enumerate(titles) if title not in _SURE_LABELS]
        values = [c for c in values if not names_rows(table, c)]
        features = [c for c in values if table.numeric[c] or takes_text]
        choices, has_label = [features], not set(titles).isdisjoint(_SURE_LABELS)
        # A last column called `y` or `class` may be the label, but not beside one that is surely.
        if features and titles[features[-1]] in LABEL_NAMES and not has_label:
            is_place = titles[features[-1]] == "y" and "x" in titles and len(features) > 2
            choices += [] if is_place else [features[:-1]]
        if len(shapes) == 1:
            choices = [columns for columns in choices if holds(shapes[0], len(columns))]
        else:
            choices = [c for c in choices if min(sizes, default=0) > 0 and sum(sizes) == len(c)]
        if len(choices) == 1 and choices[0] != values and not has_label:
            # What is left out may be a feature, if a column of 0 and 1 at either end is the label.
            ends = {values[0], values[-1]}.intersection(choices[0])
            choices = [] if any(_is_yes_or_no(table, column) for column in ends) else choices
        if len(choices) == 1:
            parts = np.split(_by_their_numbers(table, choices[0]), np.cumsum(sizes[:-1], dtype=int))
            return {name: part.tolist() for name, part in zip(self._types, parts, strict=True)}
        wanted = listed([f"{name} {wanted}" for name, wanted in self._types.items()])
        names = f" ({listed([table.title(c) for c in values], 6)})" if values else ""
        raise InputError(
            f"{table.path}: has {plural(len(values), 'column')} of values{names}, but "
            f"{model_name} takes {wanted}. Keep only the columns that it takes, and call the "
            "true class 'label'."
        )


def _is_yes_or_no(table: Spreadsheet, column: int) -> bool:
    return {number_in(cell, ".") for cell in table.glance(column)} == {0, 1}


def _by_their_numbers(table: Spreadsheet, columns: list[int]) -> np.ndarray:
    """Titles that differ only in their numbers, such as f10 and f2, go in the order of those."""
    stems = {c: re.sub(r"\d", "", plain_name(table.header[c])) for c in columns}
    numbers = {c: [int(n) for n in re.findall(r"\d{1,9}", table.header[c])] for c in columns}
    places = np.argsort(list(stems.values()), kind="stable").argsort()
    return np.array(sorted(columns, key=lambda c: (stems[c], numbers[c])))[places]
