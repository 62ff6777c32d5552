"""Predictions that another program saved as a table: a side with a row for each sample's row."""

import math
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from inspector.base.errors import InputError
from inspector.base.files import PathLike, expanded
from inspector.base.progress import Progress
from inspector.base.terms import option
from inspector.base.text import listed, plural
from inspector.diff.interface.interface import Interface
from inspector.diff.measures.meter import as_table, map_keys
from inspector.diff.options import CompareOptions
from inspector.diff.pairs import TensorPair
from inspector.diff.sides.onnx_model import ModelSide
from inspector.diff.sides.side import Side
from inspector.diff.statement import Statement
from inspector.runtime.decoding import Run
from inspector.runtime.inputs import Inputs
from inspector.runtime.inputs.data.columns import named_columns, names_rows
from inspector.runtime.inputs.data.tables import plain_name, read_table
from inspector.runtime.inputs.entries import Sample, Values, Workload
from inspector.runtime.inputs.sources import readable

_CLASS_TITLES = ("label", "prediction", "predicted", "pred", "class", "ypred", "predictedlabel")
# Enough to tell a column of classes from one of probabilities.
_GLANCE = 200


class PredictionsSide(Side):
    """Saved predictions. Columns go to the outputs by name, and then by kind and position."""

    def __init__(self, source: PathLike) -> None:
        self.path, file = source, expanded(source)
        self.name = file.name
        with readable(file):
            self._table = read_table(file, _CLASS_TITLES)

    def workload(self, inputs: Inputs) -> Workload:
        return _Counted(inputs, self.name, len(self._table.lines))

    def interface(
        self, reference: ModelSide, options: CompareOptions, progress: Progress
    ) -> Interface:
        inputs = self.own_inputs = reference.prepared(options.inputs)
        if inputs.made_up or options.steps:
            advice = f"Give the rows that made them with {option('inputs')}"
            raise InputError(f"{self.name}: holds predictions. {advice}, and no {option('steps')}.")
        with reference.loaded(progress) as run:
            first = run(inputs.first)
        rows = inputs.first.rows
        tables = {name: as_table(value) for name, value in first.items()}
        arrays = {n: v for n, v in tables.items() if isinstance(v, np.ndarray) and v.size >= rows}
        self._columns = self._matched(arrays, rows, options.mapping)
        for name, columns in self._columns.items():
            self._columns[name] = self._in_order(columns, map_keys(first[name]))
        title = self._table.title
        used = {column for columns in self._columns.values() for column in columns}
        spare = [title(column) for column in range(len(self._table.header)) if column not in used]
        if not used:
            wanted = [f"{name} ({value.size // rows})" for name, value in arrays.items()]
            raise InputError(
                f"{self.name}: its columns ({listed(spare)}) fit no output of {reference.name}: "
                f"{listed(wanted)}. Name them after the outputs."
            )
        titles = {name: list(map(title, columns)) for name, columns in self._columns.items()}
        self.notes = (Statement("columns", file=self.name, columns=titles, spare=spare),)
        return Interface(
            self.name,
            outputs=tuple(
                TensorPair(name, name, "column") for name in first if name in self._columns
            ),
            lost=tuple(name for name in first if name not in self._columns),
        )

    def loaded(self, progress: Progress) -> AbstractContextManager[Run]:
        return nullcontext(self._outputs)

    def _outputs(self, sample: Sample) -> Values:
        rows = range(sample.row, sample.row + sample.rows)
        found = {}
        for name, columns in self._columns.items():
            like = as_table((sample.expected or {})[name])
            is_text = like.dtype.kind in "OU"
            read = self._table.texts if is_text else self._table.numbers
            cells = np.array([read(row, columns) for row in rows], object if is_text else None)
            found[name] = cells.reshape(like.shape) if cells.size == like.size else cells
        return found

    def _matched(
        self, arrays: Mapping[str, Any], rows: int, mapping: Mapping[str, str]
    ) -> dict[str, list[int]]:
        table = self._table
        widths = {name: value.size // rows for name, value in arrays.items()}
        called = {mapping.get(name, name): name for name in arrays}
        named = named_columns(table, {title: (widths[name],) for title, name in called.items()})
        found = {called[title]: columns for title, columns in named.items()}

        def free() -> list[int]:
            used = {column for columns in found.values() for column in columns}
            columns = range(len(table.header))
            return [c for c in columns if c not in used and not names_rows(table, c)]

        for name, value in arrays.items():
            if name not in found and value.dtype.kind != "f" and widths[name] == 1:
                titled = [c for c in free() if plain_name(table.header[c]) in _CLASS_TITLES]
                fitting = titled or [c for c in free() if self._holds_classes(c, value.dtype.kind)]
                found |= {name: fitting} if len(fitting) == 1 else {}
        left = [name for name in arrays if name not in found and arrays[name].dtype.kind == "f"]
        numbers = [column for column in free() if table.numeric[column]]
        if sum(widths[name] for name in left) != len(numbers):
            left = [name for name in left if widths[name] == len(numbers)]
        if sum(widths[name] for name in left) == len(numbers):
            for name in left:
                found[name], numbers = numbers[: widths[name]], numbers[widths[name] :]
        return found

    def _holds_classes(self, column: int, kind: str) -> bool:
        table = self._table
        if not table.numeric[column]:
            return kind in "OU"
        values = (table.numbers(row, [column])[0] for row in range(min(len(table.lines), _GLANCE)))
        return all(math.isfinite(value) and value == int(value) for value in values)

    def _in_order(self, columns: list[int], keys: list[Any]) -> list[int]:
        """That of a ZipMap's classes, if each ends the title of one column."""
        titles = {column: plain_name(self._table.header[column]) for column in columns}
        found = [[c for c in columns if titles[c].endswith(plain_name(str(k)))] for k in keys]
        ordered = [fitting[0] for fitting in found if len(fitting) == 1]
        return ordered if sorted(ordered) == sorted(columns) else columns


class _Counted:
    """The inputs, which must have as many rows as the table: one less would shift all others."""

    def __init__(self, inputs: Inputs, name: str, rows: int) -> None:
        self._inputs, self._name, self._rows = inputs, name, rows

    def __iter__(self) -> Iterator[Sample]:
        # Past the table's end they are only counted.
        yield from (s for s in self._inputs if s.row + s.rows <= self._rows)
        if self._inputs.rows != self._rows:
            raise InputError(
                f"{self._name}: has {plural(self._rows, 'row')}, and the inputs have "
                f"{self._inputs.rows:,}. Give a prediction for each, in their order."
            )
