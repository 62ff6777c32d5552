"""True classes, as the numbers or names that a model gives, and whether they can judge it."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inspector.base.errors import InputError
from inspector.base.terms import option
from inspector.base.text import listed, plural, share_text
from inspector.diff.statement import Statement
from inspector.runtime.inputs import Inputs
from inspector.runtime.inputs.data.labels import class_of

# What PyTorch's losses pass over, such as the later pieces of a word.
_IGNORED = -100
_UNLABELLED = (None, -1)
# Of the way from chance to perfect: less than the first is chance, however many samples show it,
# and the second is not, however few. In between, it must be this many deviations above chance.
_SURELY_CHANCE, _SURELY_NOT, _DEVIATIONS = 0.05, 0.5, 3


@dataclass
class _Record:
    """What the labels were for one output, and what the reference made of them."""

    # The true class and the reference's, for each label that names a class.
    pairs: Counter[tuple[Any, Any]] = field(default_factory=Counter)
    unknown: Counter[Any] = field(default_factory=Counter)
    missing: int = 0
    classes: int | None = None

    @property
    def accuracy(self) -> float:
        return sum(n for (a, b), n in self.pairs.items() if a == b) / self.pairs.total()

    def chance(self) -> float | None:
        """What its choices would score in another order, if its accuracy is about that."""
        count, wanted, chosen = self.pairs.total(), Counter[Any](), Counter[Any]()
        for (a, b), n in self.pairs.items():
            wanted[a] += n
            chosen[b] += n
        shares = [(wanted[key] / count, chosen[key] / count) for key in wanted]
        chance = sum(p * q for p, q in shares)
        # That of Cohen's kappa, where labels and choices are independent.
        variance = chance + chance**2 - sum(p * q * (p + q) for p, q in shares)
        if len(wanted) == 1:
            chance = 1 / (self.classes or 2)
            variance = chance * (1 - chance)
        gain = self.accuracy - chance
        is_significant = gain > _DEVIATIONS * math.sqrt(max(variance, 0) / count)
        needed = _SURELY_CHANCE if is_significant else _SURELY_NOT
        return None if gain >= needed * (1 - chance) else chance


class Classes:
    """The classes that labels stand for. A label is a class's number or its name."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self._records: defaultdict[str, _Record] = defaultdict(_Record)
        self._by_name: dict[int | None, dict[str, int]] = {}
        self._warnings: list[Statement] = []
        self._notes: list[Statement] = []

    def numbers(self, truth: Sequence[Any], count: int | None, keys: Sequence[Any]) -> list[Any]:
        """The place of each among `count` scores, or among their `keys`, if it has one."""
        own = {class_of(key): place for place, key in enumerate(keys)}
        found = {label: self._number(label, count, own) for label in set(truth)}
        return [found[label] for label in truth]

    def name(self, number: int, keys: Sequence[Any]) -> Any:
        """A class's name, as far as it is known."""
        return keys[number] if number < len(keys) else self._names.get(number, number)

    def record(self, output: str, count: int | None, *columns: Sequence[Any]) -> None:
        """Notes each label, the class that it stands for, and the reference's choice."""
        record = self._records[output]
        record.classes = count
        for (label, wanted, chosen), times in Counter(zip(*columns, strict=True)).items():
            if wanted is not None:
                record.pairs[wanted, chosen] += times
            elif label in _UNLABELLED:
                record.missing += times
            elif label != _IGNORED:
                record.unknown[label] += times

    def check(self, goals: Mapping[str, float], must_hold: bool) -> list[str]:
        """The outputs whose accuracy means nothing. `goals` has the drop that each is allowed.

        It is an error where there is a goal, and with `must_hold` where no output is left.
        """
        refusals = {
            name: refusal for name in self._records if (refusal := self._refusal(name, goals))
        }
        is_lost = must_hold and len(refusals) == len(self._records)
        for name, refusal in refusals.items():
            if name in goals or is_lost:
                sound = [other for other in self._records if other not in refusals]
                if sound:
                    named = option("max_accuracy_drop", {sound[0]: goals[name]})
                    refusal = f"{refusal} If they are for {sound[0]} alone, give {named}."
                raise InputError(f"The labels cannot judge {name}: {refusal}")
        for name, drop in goals.items():
            if name in self._records and drop >= (accuracy := self._records[name].accuracy):
                raise InputError(
                    f"{option('max_accuracy_drop', drop)}: cannot fail, since the reference's "
                    f"accuracy is {share_text(accuracy)}. Give a smaller share, such as 0.01."
                )
        if refusals and len(refusals) == len(self._records):
            name, refusal = next(iter(refusals.items()))
            self._warnings.append(Statement("no_accuracy", name=name, refusal=refusal))
        for name in refusals:
            del self._records[name]
        return list(refusals)

    def remarks(self) -> tuple[list[Statement], list[Statement]]:
        """Warnings and notes."""
        warnings, notes = list(self._warnings), list(self._notes) if self._records else []
        for record in list(self._records.values())[:1]:
            if record.missing:
                warnings.append(Statement("missing_labels", count=record.missing))
            if record.unknown:
                notes.append(Statement("unknown_labels", labels=list(map(str, record.unknown))))
        return warnings, notes

    def _refusal(self, name: str, goals: Mapping[str, float]) -> str | None:
        record = self._records[name]
        known, lacking = record.pairs.total(), record.missing + record.unknown.total()
        is_strict = name in goals or self._inputs.labels_given
        if record.unknown and (is_strict or lacking >= known):
            advice = "Give numbers from 0, or the names that id2label in config.json has."
            if record.classes and not any(isinstance(label, str) for label in record.unknown):
                advice = f"Its classes count from 0 to {record.classes - 1}, and -1 is no label."
            return f"it has no class {listed(list(map(str, record.unknown)))}. {advice}"
        if lacking > known or not known:
            return f"{lacking:,} of {lacking + known:,} are missing. Give one for each sample."
        if (chance := record.chance()) is not None:
            return (
                f"the reference gets {share_text(record.accuracy)} of {plural(known, 'label')} "
                f"right, and chance gets {share_text(chance)}. Check their order, that classes "
                "count from 0, and how the inputs are prepared."
            )
        return None

    @cached_property
    def _names(self) -> dict[int, str]:
        return {number: name for name, number in self._inputs.sidecars.class_names.items()}

    def _number(self, label: Any, count: int | None, own: Mapping[Any, int]) -> int | None:
        if label is None or label in own or (own and isinstance(label, int)):
            return own.get(label)
        # A folder that is called "10" may well be the third class.
        if isinstance(label, str) or self._inputs.folders:
            if count not in self._by_name:
                self._by_name[count] = self._named(count)
            label = self._by_name[count].get(_plain(label), label)
        if not isinstance(label, int) or label == _IGNORED:
            return None
        # An output that gives the class itself may give -1, as a support vector machine does.
        return label if count is None or 0 <= label < count else None

    def _named(self, count: int | None) -> dict[str, int]:
        named = self._inputs.sidecars.class_names
        # ImageNet's names are lists of synonyms.
        found = {_plain(part): n for name, n in named.items() for part in name.split(",")}
        found |= {_plain(name): number for name, number in named.items()}
        folders = list(map(_plain, self._inputs.folders))
        if len(folders) != count or any(name in found or name.isdecimal() for name in folders):
            return found
        self._notes = [Statement("folder_order")]
        return {name: number for number, name in enumerate(folders)}


def aligned(truth: Sequence[Any], size: int, counted: NDArray[np.bool_] | None) -> list[Any] | None:
    """A label for each of `size` choices, or None if they do not fit.

    Where a row has several choices, its labels are for all of them, or for those `counted`.
    """
    if len(truth) == size:
        return None if any(isinstance(row, tuple) for row in truth) else list(truth)
    if size % len(truth) or not size:
        return None
    real = np.ones(size, bool) if counted is None else counted
    found: list[Any] = []
    for row, places in zip(truth, real.reshape(len(truth), -1), strict=True):
        if row is None:
            row = (None,) * len(places)
        elif not isinstance(row, tuple):
            row = tuple(map(class_of, str(row).split()))
        if len(row) not in (len(places), places.sum()):
            return None
        labels = iter(compress(row, places) if len(row) == len(places) else row)
        found += [next(labels) if is_real else _IGNORED for is_real in places.tolist()]
    return found


def _plain(name: object) -> str:
    return re.sub(r"[\s_-]+", " ", str(class_of(name))).strip().casefold()
