"""A sample, before and after it is read."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from inspector.graph.value_type import ValueType, numpy_dtype

# Tensors, sequences and maps, by name.
Values: TypeAlias = Mapping[str, Any]
Padding: TypeAlias = NDArray[np.bool_] | None
# The label of values that were given alone, and not as a file.
UNNAMED = "inputs"


class Prepared(dict[str, Any]):
    """Values that were made of a picture, a text or a sound. Nothing random goes beside them."""

    def __init__(self, values: Values, padding: Padding = None) -> None:
        super().__init__(values)
        self.padding = padding if padding is not None and padding.any() else None

    @classmethod
    def typed(
        cls, made: Values, types: Mapping[str, ValueType], padding: Padding = None
    ) -> "Prepared":
        """Those of a processor's results that the model takes, in its element types."""
        taken = {
            n: np.asarray(v, numpy_dtype(types[n].dtype)) for n, v in made.items() if n in types
        }
        return cls(taken, padding)


class Entry(NamedTuple):
    """Where a sample is. `read` gives its values by input name, anew at each call."""

    label: str
    read: Callable[[], Values]
    # One of many files or lines: if it is bad, the others go on.
    skippable: bool = False
    # What a person would recognise it by.
    file: Path | None = None
    text: str | None = None
    # The true class of each of its rows, if the source holds that too.
    truth: tuple[Any, ...] | None = None
    # It comes from an iterable, so its values last only while they are held.
    passing: bool = False

    @classmethod
    def holding(cls, label: str, values: Values, **others: Any) -> "Entry":
        return cls(label, lambda: values, **others)


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    """The inputs of one run, in the names, types and layouts of the model that gets it."""

    # Its file, a place in one, or "generated".
    label: str
    feeds: Values
    # A candidate is told what the reference gave.
    expected: Values | None = None
    # Counted from 0, without the entries that were skipped.
    index: int = 0
    # The rows that come before its first, those of skipped entries included.
    row: int = 0
    # In decoding. The prompt is step 0.
    step: int = 0
    # The true class of each row: a number, a name or None.
    truth: tuple[Any, ...] | None = None
    file: Path | None = None
    text: str | None = None
    # Generated to try a model, which may well not take it.
    optional: bool = False
    # The number of the entry that it comes from, counted from 0. One entry may give several.
    entry: int = 0
    # True where we padded, by [1, token], [1, frame of sound] or [1, row, column] of a picture.
    padding: Padding = None
    # At a later step of an export, whose feeds stay the encoder's: its `chain.Past`.
    past: Any = None

    @property
    def rows(self) -> int:
        """The size of its batch. A file is one row, whatever axis its values start with."""
        if self.file is not None:
            return 1
        return next((len(v) for v in self.feeds.values() if getattr(v, "ndim", 0) > 1), 1)

    @property
    def title(self) -> str:
        return f"{self.label}, step {self.step}" if self.step else self.label


# It is gone through more than once, and need not fit in memory.
Workload: TypeAlias = Iterable[Sample]


@dataclass(frozen=True)
class Remarks:
    """What there is to say about the inputs. Dicts as ordered sets: many samples say the same."""

    notes: dict[str, None] = field(default_factory=dict)
    warnings: dict[str, None] = field(default_factory=dict)

    def note(self, text: str) -> None:
        self.notes[text] = None

    def warn(self, text: str) -> None:
        self.warnings[text] = None
