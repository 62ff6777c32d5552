"""Given inputs and generated ones, joined into a stream of whole samples."""

import itertools
import math
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from inspector.analysis.statistics import array_stats
from inspector.base.errors import InputError, InspectorError
from inspector.base.files import PathLike
from inspector.base.progress import SILENT, Progress
from inspector.base.terms import option
from inspector.base.text import listed, plural
from inspector.graph.model import Model
from inspector.graph.signature import Signature
from inspector.runtime.inputs.data.dataset import Dataset
from inspector.runtime.inputs.data.labels import Truth
from inspector.runtime.inputs.data.sidecars import Preparation, Sidecars
from inspector.runtime.inputs.decoder import Decoder
from inspector.runtime.inputs.entries import Entry, Prepared, Remarks, Sample
from inspector.runtime.inputs.fitter import Fitter
from inspector.runtime.inputs.generator import Generator, MissingInputError
from inspector.runtime.inputs.needs import Needs, Partner
from inspector.runtime.inputs.sizes import check_dims
from inspector.runtime.inputs.sources import Sources, readable

InputSource: TypeAlias = PathLike | Mapping[str, Any] | Iterable[Any] | Dataset

_ABSURD = 1e6
# An iterable cannot be asked for a sample again, so its first ones are held, up to this size.
_HELD_BYTES = 128 * 10**6


@dataclass(frozen=True)
class InputOptions:
    source: InputSource | None = None
    dims: Mapping[str, int] = field(default_factory=dict)
    seed: int = 0


class _SampleOrigin(NamedTuple):
    """How to have a sample again."""

    label: str
    # None for one of an iterable that is no longer held.
    entry: Entry | None
    # Which of the entry's samples it is.
    part: int
    row: int
    truth: tuple[Any, ...] | None
    entry_number: int


class Inputs:
    """The samples for one model, each with a value for every input that has no default.

    They are read as they are asked for, so notes and warnings grow until the last has been.
    """

    def __init__(self, model: Model, options: InputOptions, partner: Partner | None) -> None:
        data, types = Dataset.of(options.source), Signature(model)
        self.model, self._remarks = model, Remarks()
        self.sidecars = Sidecars(model.path, data.preprocess)
        needs = Needs(model, partner and partner.model)
        self._generator, self._partner = Generator(needs, options.dims, options.seed), partner
        self._first_optional = math.inf
        self._dropped: set[int] = set()
        self._fitter = Fitter(model.name, types, options.dims, self._remarks)
        self._places: list[_SampleOrigin] = []
        self._skipped: dict[str, InputError] = {}
        self._held_bytes = 0
        self._entry_numbers = itertools.count()
        self._table = None
        self.labels_given = data.labels is not None
        # Whether samples come from an iterable, which gives each only once.
        self.is_passing = False
        # Of the samples so far, the skipped ones included.
        self.rows = 0
        # The names of the folders that stand for classes, in alphabetical order.
        self.folders: list[str] = []
        self._latest: tuple[Entry, list[Sample]] | None = None
        # Whether nothing at all was given.
        self.made_up = data.inputs is None and not data.texts
        entries: Iterable[Entry]
        # For a progress bar: files may prove bad, or to hold several samples.
        self.expected_count: int | None
        if self.made_up:
            _check_unused(data)
            entries = [Entry.holding(*labelled) for labelled in self._generator.samples()]
            self.expected_count = len(entries)
        else:
            given = Preparation(model, types, options.dims, data, self.sidecars, self._remarks)
            sources = Sources(given)
            entries, self.expected_count = sources.entries()
            self._table = sources.table
            self.folders = sorted(sources.folders) if data.labels is None else []
        files = [e.file for e in entries if e.file] if isinstance(entries, list) else []
        self._truth = None if data.labels is None else Truth(data.labels, files)
        if self._truth and isinstance(entries, list) and all(e.file or e.text for e in entries):
            self._truth.check_count(len(entries))
        self._entries = iter(entries)
        self._unread = self._read(self._entries)
        if (first := next(self._unread, None)) is None:
            empty = InputError("inputs: there is no sample. Give at least one.")
            raise next(iter(self._skipped.values()), empty)
        self.first = first

    def __iter__(self) -> Iterator[Sample]:
        """The samples, in order.

        A second pass over an iterable has only the samples that are `available`.
        """
        for index in itertools.count():
            if index < len(self._places):
                if self._is_available(index):
                    yield self.sample(index)
            elif (sample := next(self._unread, None)) is not None:
                yield sample
            else:
                return

    def sample(self, index: int) -> Sample:
        """One that has been read before."""
        if index == 0:
            return self.first
        place = self._places[index]
        if place.entry is None:
            raise InputError(
                f"{place.label}: came from an iterable, and is no longer held. Give a list."
            )
        return self._sample(index, place.entry, self._fitted(place.entry)[place.part])

    def stacked(self) -> Sample | None:
        """All samples as one batch, if they are the rows of one table. Its row i is sample i."""
        if self._table is None or (found := self._table.stacked()) is None:
            return None
        feeds, bad = found
        for entry, at in zip(self._entries, self._entry_numbers, strict=False):
            if at in bad:
                self._pass_over(entry, bad[at])
                continue
            truth = None if self._truth is None else self._truth.take(entry, 1)
            self._places.append(_SampleOrigin(entry.label, entry, 0, self.rows, truth, at))
            self.rows += 1
        truths = tuple(place.truth[0] for place in self._places if place.truth)
        return Sample(plural(len(self.labels), "row"), feeds, truth=truths or None)

    def generator(self) -> Generator:
        """One for further samples, which leaves no trace in what is said of these."""
        own = self._generator
        return Generator(own.needs, own.dims, own.seed)

    def add_further(self, progress: Progress = SILENT) -> None:
        """Append optional samples, generated to show what those so far would hide."""
        from inspector.runtime.inputs.probes.samples import further_samples

        made = self._generator
        count = len(self.labels)
        if self.made_up:
            self._first_optional, added = 1, []
            known = [sample.feeds for sample in self]
        else:
            made = self.generator()
            self._first_optional, added = count, made.samples()
            known = [values for _, values in added]
        probes = further_samples(made, known, self._partner, progress)
        added += probes.samples
        self._unread = self._read(Entry.holding(*labelled) for labelled in added)
        self.expected_count = count + len(added)
        if probes.untried:
            sizes = " or ".join(option("dims", dims) for dims in probes.untried)
            self._remarks.note(
                "A threshold or a table that was found in only one graph would take long to reach. "
                f"To try it, give {sizes}."
            )

    def keep_optional(self, indices: Container[int]) -> None:
        """Make these optional samples like any other, and pass over the rest."""
        read = range(len(self._places))
        self._dropped |= {i for i in read if i >= self._first_optional and i not in indices}
        self._first_optional = math.inf

    def skip(self, sample: Sample, error: InspectorError) -> bool:
        """Leaves out a sample that a model cannot take, if it is a later one of many."""
        # A repair has samples of its own making too.
        own = (p.entry for p in self._places[sample.index :][:1] if p.label == sample.label)
        if not (sample.index and (entry := next(own, None)) and entry.skippable):
            return False
        self._skipped[sample.label] = InputError(str(error))
        self._dropped.add(sample.index)
        return True

    def total(self, done: int) -> int | None:
        """The count of samples for a progress bar, if there are several samples and their count
        still seems right.
        """
        count = self.expected_count
        return count if count is not None and max(done, 1) < count else None

    @property
    def skipped(self) -> int:
        return len(self._skipped)

    @property
    def available(self) -> list[int]:
        """The samples so far that `sample` can give."""
        return list(filter(self._is_available, range(len(self._places))))

    @cached_property
    def samples(self) -> tuple[dict[str, Any], ...]:
        """The feeds of all at once. Only for where they are known to be few."""
        return tuple(dict(sample.feeds) for sample in self)

    @property
    def decoder(self) -> Decoder | None:
        return self._generator.decoder

    @property
    def labels(self) -> tuple[str, ...]:
        """Where each sample came from. It reads to the end."""
        for _ in self._unread:
            pass
        return tuple(place.label for place in self._places)

    @property
    def generated(self) -> tuple[str, ...]:
        """The inputs whose values were made up."""
        return tuple(self._generator.described)

    @property
    def notes(self) -> tuple[str, ...]:
        return *self._remarks.notes, *self._generator.notes()

    @property
    def warnings(self) -> tuple[str, ...]:
        warnings = *self._remarks.warnings, *(self._truth.warnings if self._truth else ())
        if not self._skipped:
            return warnings
        first, *others = self._skipped
        also = f" The others: {listed(others, 20)}." if others else ""
        skipped = f"Skipped {plural(len(self._skipped), 'sample')}. {self._skipped[first]}{also}"
        return skipped, *warnings

    def _read(self, entries: Iterable[Entry]) -> Iterator[Sample]:
        for entry, at in zip(entries, self._entry_numbers, strict=False):
            try:
                rows = self._fitted(entry)
            except InputError as error:
                if not entry.skippable or isinstance(error, MissingInputError):
                    raise
                self._pass_over(entry, error)
                continue
            self.is_passing |= entry.passing
            kept = self._held(entry, rows) if entry.passing else entry
            for number, row in enumerate(rows):
                count = replace(row, file=entry.file).rows
                truth = entry.truth and (entry.truth[number:][:1] if rows[1:] else entry.truth)
                if self._truth is not None:
                    truth = self._truth.take(entry, count)
                self._places.append(_SampleOrigin(row.label, kept, number, self.rows, truth, at))
                self.rows += count
                yield self._sample(len(self._places) - 1, entry, row)
        if self._truth is not None and self._places:
            self._truth.check_count()

    def _pass_over(self, entry: Entry, error: InputError) -> None:
        # A copy, since the traceback would keep what was read.
        self._skipped[entry.label] = InputError(str(error))
        self.rows += 1
        if self._truth is not None:
            self._truth.take(entry, 1)

    def _is_available(self, index: int) -> bool:
        return index == 0 or (self._places[index].entry is not None and index not in self._dropped)

    def _sample(self, index: int, entry: Entry, row: Sample) -> Sample:
        place, values = self._places[index], self._generator.complete(row.feeds, index)
        facts = place.truth, entry.file, entry.text, index >= self._first_optional
        return Sample(
            place.label, values, None, index, place.row, 0, *facts, place.entry_number, row.padding
        )

    def _fitted(self, entry: Entry) -> list[Sample]:
        """An entry's samples. The last entry is remembered, since it may hold many rows."""
        if self._latest is None or self._latest[0] is not entry:
            with readable(entry.label):
                values = entry.read()
            given = Sample(entry.label, dict(values))
            rows = [given] if self.made_up else self._fitter.fit(given)
            if isinstance(values, Prepared):
                whole, padding = self._generator.beside, values.padding
                rows = [Sample(r.label, whole(r.feeds, padding), padding=padding) for r in rows]
            self._latest = entry, rows
        return self._latest[1]

    def _held(self, entry: Entry, rows: list[Sample]) -> Entry | None:
        """Copies the values, since an iterable may fill the same arrays again."""
        for number, row in enumerate(rows):
            arrays = {k: v.copy() for k, v in row.feeds.items() if isinstance(v, np.ndarray)}
            rows[number] = replace(row, feeds={**row.feeds, **arrays})
            self._held_bytes += sum(array.nbytes for array in arrays.values())
        if self._held_bytes > _HELD_BYTES:
            return None
        values = rows[0].feeds
        if rows[1:]:
            values = {name: np.concatenate([r.feeds[name] for r in rows]) for name in values}
        padding = rows[0].padding
        return Entry.holding(entry.label, values if padding is None else Prepared(values, padding))


def prepare_inputs(model: Model, options: InputOptions, partner: Partner | None = None) -> Inputs:
    """Reads the first sample, so that inputs which suit the model in no way are refused at once.

    What is generated suits the `partner` too.
    """
    if options.seed < 0:
        raise InputError(
            f"{option('seed', options.seed)}: a seed cannot be negative. Give 0 or more."
        )
    check_dims(model, options.dims)
    return Inputs(model, options, partner)


def _check_unused(data: Dataset) -> None:
    for keyword, value in data._asdict().items():
        if keyword != "text" and value is not None and value is not False:
            raise InputError(f"{option(keyword)}: is for your own data. Give {option('inputs')}.")


def absurd_values_warning(inputs: Inputs, outputs: Mapping[str, Any]) -> str | None:
    """Says so when the outputs are too wild for figures about them to mean much."""
    for name, value in outputs.items():
        is_float = isinstance(value, np.ndarray) and value.dtype.kind in "fV"
        stats = array_stats(value) if is_float else None
        # Only the top of the range counts: masked logits are hugely negative on purpose.
        if stats is None or not (stats.nan or (stats.max or 0) > _ABSURD):
            continue
        reached = "NaN" if stats.nan else f"{stats.max:.1g}"
        if inputs.generated:
            return (
                f"The generated inputs drive {name!r} to {reached}, so the figures may say little "
                f"about real use. Give real inputs with {option('inputs')}."
            )
        return f"These inputs drive {name!r} to {reached}. Check their scale."
    return None
