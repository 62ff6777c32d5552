"""Which columns of a table hold which of a model's inputs or outputs."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from inspector.base.errors import InputError
from inspector.base.text import listed, plural
from inspector.graph.value_type import ValueType
from inspector.runtime.inputs.data.tables import Table, plain_name
from inspector.runtime.inputs.elements import is_float
from inspector.runtime.inputs.entries import Remarks

# The surest first: `y` and `category` may as well be features.
LABEL_NAMES = ("label", "labels", "target", "truth", "class", "y", "category")
TEXT_NAMES = ("text", "prompt", "sentence")

_ROW_NAME = re.compile(r"|id|idx|index|row|rowid|sample|unnamed\d+|file|filename|name")


def row_shape(wanted: ValueType) -> tuple[int, ...]:
    """That of one row's values. -1 is for an axis that takes as many columns as there are."""
    if wanted.kind != "tensor" or wanted.shape is None:
        return 1, -1
    shape = [dim if isinstance(dim, int) else -1 for dim in wanted.shape]
    if shape and (shape[0] == -1 or len(shape) > 1):
        shape[0] = 1
    return tuple(shape)


def named_columns(table: Table, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, list[int]]:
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


def names_rows(table: Table, column: int) -> bool:
    """Whether it is an index, such as the one that pandas writes first."""
    title = plain_name(table.header[column])
    return (
        any(table.header) and _ROW_NAME.fullmatch(title) is not None and (column == 0 or title > "")
    )


def titled_column(table: Table, names: Sequence[str]) -> int | None:
    """The column with the first of these names that any has."""
    titles = list(map(plain_name, table.header))
    return next((titles.index(name) for name in names if name in titles), None)


class Rows:
    """The rows of a table as inputs: by the names in its header, or else by position."""

    def __init__(
        self, table: Table, model_name: str, types: Mapping[str, ValueType], remarks: Remarks
    ) -> None:
        self._table, self._types, self._remarks = table, types, remarks
        self._shapes = {name: row_shape(wanted) for name, wanted in types.items()}
        self._columns = named_columns(table, self._shapes)
        how = "by name"
        if len(self._columns) < len(types):
            self._columns, how = self._by_position(model_name), "by position"
        used = {column for columns in self._columns.values() for column in columns}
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

    def read(self, row: int) -> dict[str, Any]:
        values = {}
        for name, columns in self._columns.items():
            dtype = self._types[name].dtype
            if dtype == "string":
                array = np.array(self._table.texts(row, columns), object)
            else:
                array = np.array(
                    self._table.numbers(row, columns), float if is_float(dtype) else None
                )
                if np.isnan(array).any():
                    self._remarks.note(f"{self._table.path.name}: missing values are fed as NaN.")
            # As a list, its type is fitted without a note.
            values[name] = array.reshape(self._shapes[name]).tolist()
        return values

    def _by_position(self, model_name: str) -> dict[str, list[int]]:
        table, sizes = self._table, [math.prod(shape) for shape in self._shapes.values()]
        if self._columns:
            absent = next(name for name in self._types if name not in self._columns)
            raise InputError(
                f"{table.path}: has no column for {absent!r}, an input of {model_name}. "
                "Name a column after it."
            )
        takes_text = any(wanted.dtype == "string" for wanted in self._types.values())
        usable = [c for c, numeric in enumerate(table.numeric) if numeric or takes_text]
        unindexed = [c for c in usable if not names_rows(table, c)]
        label = titled_column(table, LABEL_NAMES)
        features = [c for c in unindexed if c != label]
        fewest = [c for c in features if plain_name(table.header[c]) not in LABEL_NAMES]
        for columns in (features, fewest, unindexed):
            if len(sizes) == 1 and holds(next(iter(self._shapes.values())), len(columns)):
                return {next(iter(self._types)): columns}
            if min(sizes, default=0) > 0 and sum(sizes) == len(columns):
                parts = np.split(np.array(columns), np.cumsum(sizes)[:-1])
                return {name: p.tolist() for name, p in zip(self._types, parts, strict=True)}
        wanted = listed([f"{name} {wanted}" for name, wanted in self._types.items()])
        titles = f" ({listed([table.title(c) for c in features])})" if features else ""
        raise InputError(
            f"{table.path}: has {plural(len(features), 'column')} of values{titles}, but "
            f"{model_name} takes {wanted}. Keep only the columns that it takes."
        )
