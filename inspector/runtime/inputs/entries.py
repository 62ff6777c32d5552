"""A sample, before and after it is read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True, slots=True, eq=False)
class Entry:
    """Where a sample is. `read` gives its values by input name, anew at each call."""

    label: str
    read: Callable[[], Mapping[str, Any]]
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
    def holding(cls, label: str, values: Mapping[str, Any], **others: Any) -> "Entry":
        return cls(label, lambda: values, **others)


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    """The values of one run."""

    # Its file, a place in one, or "generated".
    label: str
    values: dict[str, Any]
    # Counted from 0, without the entries that were skipped.
    index: int = 0
    # The true class of each row: a number or a name.
    truth: tuple[Any, ...] | None = None
    file: Path | None = None
    text: str | None = None


@dataclass(frozen=True)
class Remarks:
    """What there is to say about the inputs. Dicts as ordered sets: many samples say the same."""

    notes: dict[str, None] = field(default_factory=dict)
    warnings: dict[str, None] = field(default_factory=dict)

    def note(self, text: str) -> None:
        self.notes[text] = None

    def warn(self, text: str) -> None:
        self.warnings[text] = None
