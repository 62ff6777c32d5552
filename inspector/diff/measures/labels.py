"""True classes, as the numbers or names that a model gives."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from inspector.base.text import listed, plural
from inspector.runtime.inputs import Inputs
from inspector.runtime.inputs.data.labels import class_of


class Classes:
    """The classes that labels stand for.

    A label is a class's number or its name. What is neither is remembered, and not counted.
    """

    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self._unknown: dict[str, None] = {}
        self._in_folder_order = self._may_count_from_one = False
        self._numbers: dict[str, int] | None = None

    def numbers(
        self, truth: Sequence[Any], count: int | None, keys: Sequence[Any]
    ) -> list[int | None]:
        """The place of each among `count` scores, or among their `keys`, if it has one."""
        own = {class_of(key): place for place, key in enumerate(keys)}
        found = [self._number(label, count, own) for label in truth]
        unknown = [t for t, n in zip(truth, found, strict=True) if n is None and t is not None]
        self._unknown.update(dict.fromkeys(map(str, unknown)))
        self._may_count_from_one |= not own and count in unknown
        return found

    def name(self, number: int, keys: Sequence[Any]) -> Any:
        """A class's name, as far as it is known."""
        return keys[number] if number < len(keys) else self._names.get(number, number)

    @cached_property
    def _names(self) -> dict[int, str]:
        return {number: name for name, number in self._inputs.sidecars.class_names.items()}

    def remarks(self) -> tuple[list[str], list[str]]:
        """Warnings and notes."""
        order = "For accuracy, the folders in alphabetical order are taken to be classes 0, 1…"
        notes = [order] if self._in_folder_order else []
        if not self._unknown:
            return [], notes
        unknown = (
            f"Accuracy leaves out {plural(len(self._unknown), 'label')} that the model has no "
            f"class for: {listed(list(self._unknown))}. Give numbers, or id2label in config.json."
        )
        if self._may_count_from_one:
            return [f"{unknown} Classes count from 0: if yours do not, accuracy is wrong."], notes
        return ([], [*notes, unknown]) if self._inputs.folders else ([unknown], notes)

    def _number(self, label: Any, count: int | None, own: Mapping[Any, int]) -> int | None:
        if label in own or (own and isinstance(label, int)):
            return own.get(label)
        if not isinstance(label, str):
            return label if label is not None and (count is None or 0 <= label < count) else None
        if self._numbers is None:
            self._numbers = self._by_name(count)
        return self._numbers.get(_plain(label))

    def _by_name(self, count: int | None) -> dict[str, int]:
        named = self._inputs.sidecars.class_names
        # ImageNet's names are lists of synonyms.
        found = {_plain(part): n for name, n in named.items() for part in name.split(",")}
        found |= {_plain(name): number for name, number in named.items()}
        folders = self._inputs.folders
        if len(folders) != count or any(_plain(name) in found for name in folders):
            return found
        self._in_folder_order = True
        return {_plain(name): number for number, name in enumerate(folders)}


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()
