"""The meter: it knows which measures suit each output, and takes them on one sample."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inspector.analysis.statistics import as_native
from inspector.base.errors import InputError
from inspector.base.terms import option
from inspector.base.text import listed
from inspector.diff.measures import scores
from inspector.diff.measures.detections import Detector, Rerun, UnreadBoxes, detector_of
from inspector.diff.measures.labels import Classes, aligned
from inspector.diff.measures.output_kinds import Reading, class_labels, reading_of
from inspector.diff.measures.padding import real_places, unpadded
from inspector.diff.measures.tally import Tally
from inspector.diff.measures.tolerances import OTHERS, Tolerances
from inspector.graph.model import Model
from inspector.runtime.inputs import Inputs, Sample
from inspector.runtime.inputs.data.labels import class_of

_SUITED = {
    "logits": ("top1", "kl", "cosine", "accuracy"),
    "probabilities": ("top1", "kl", "cosine", "accuracy"),
    "odds": ("top1", "kl", "cosine", "accuracy"),
    "classes": ("top1", "accuracy"),
    "features": ("cosine",),
    "detections": ("boxes",),
}
_NO_GOALS = Tolerances()

# An output of the reference, and the candidate's.
Pairs = dict[str, tuple[Any, Any]]


def map_keys(value: Any) -> list[Any]:
    """The classes of a ZipMap's output, which is a list of maps. Empty for anything else."""
    is_zipped = isinstance(value, list) and value and isinstance(value[0], dict)
    return list(value[0]) if is_zipped else []


def as_table(value: Any, keys: Sequence[Any] = ()) -> Any:
    """A ZipMap's output as an array with a column for each of `keys`. Others stay as they are."""
    own = map_keys(value)
    columns = keys or own
    wanted = set(columns)
    if not own or any(row.keys() != wanted for row in value):
        return value
    return np.array([[row[key] for row in value] for key in columns], np.float32).T.copy()


class Meter:
    """The measures of each output.

    It learns what each output holds from the first sample, and keeps to that.
    """

    def __init__(
        self,
        model: Model,
        inputs: Inputs,
        first: Sample,
        tolerances: Tolerances = _NO_GOALS,
        rerun: Rerun = lambda _: None,
    ) -> None:
        """A meter for a model's outputs, which `first` has as `expected`."""
        written = first.expected or {}
        self._keys = {name: map_keys(value) for name, value in written.items()}
        expected = {name: _plain(as_table(value)) for name, value in written.items()}
        self._tensors = {tensor.name: tensor for tensor in model.graph.outputs}
        self._decoder, self._own = inputs.decoder, tolerances.own_measures
        self.classes = Classes(inputs)
        self.readings: dict[str, Reading] = {}
        scored = {*tolerances.given("min_top1"), *tolerances.given("max_kl")}
        self._read(expected, as_scores=scored)

        self._needs_boxes = bool(tolerances.given("min_boxes") or tolerances.postprocess)
        self.detector: Detector | None = None
        free = {name: value for name, value in expected.items() if name not in scored}
        try:
            self.detector = detector_of(model, first.feeds, free, rerun, tolerances.postprocessor)
            self.readings |= dict.fromkeys(self.detector.layout.names, Reading("detections"))
        except UnreadBoxes:
            if self._needs_boxes:
                raise

        # A goal or labels say that there are scores. If no output shows it, one that may be does.
        unsure = {name: expected[name] for name, r in self.readings.items() if r.may_be_scores}
        if OTHERS in scored and not any(self.suits("top1", name) for name in expected):
            self._read(unsure, as_scores=[n for n, v in unsure.items() if v.size > len(v)])
        is_text = self._decoder is not None and self._decoder.tokens not in inputs.generated
        self._predictors = {
            n for n in expected if is_text and self._predicts(n, first, expected[n])
        }
        self._classifiers = self._labelled(first, expected)
        has_classes = inputs.labels_given or tolerances.given("max_accuracy_drop")
        if first.truth and not self._classifiers and (has_classes or len(inputs.folders) == 2):
            self._read(unsure, as_scores=unsure)
            self._classifiers = self._labelled(first, expected)
        if inputs.labels_given and first.truth and not self._classifiers:
            outputs = listed([f"{n} {list(np.shape(value))}" for n, value in expected.items()])
            raise InputError(
                f"{option('labels')}: fit no output of {model.name} ({outputs}). Give one for each "
                "row or token that it finds a class for, or leave them out."
            )

    def suits(self, measure: str, name: str) -> bool:
        kind = self.readings[name].kind
        if measure in self._own:
            wanted = self._own[measure].output
            return kind != "cache" if wanted is None else wanted == name
        return (
            name in self._classifiers if measure == "accuracy" else measure in _SUITED.get(kind, ())
        )

    @property
    def takes_batches(self) -> bool:
        """Whether it can tell the samples apart that are the rows of one batch."""
        return not (self.detector or self._own or (self._decoder and self._decoder.mask))

    def check_labels(self, goals: Mapping[str, float], must_hold: bool) -> list[str]:
        """As `Classes.check`. The outputs that it gives have no accuracy from then on."""
        dropped = self.classes.check(goals, must_hold)
        self._classifiers -= set(dropped)
        return dropped

    def measured(
        self, sample: Sample, values: Pairs, batch: int = 1
    ) -> tuple[dict[str, Tally], Pairs]:
        """Each output's tally, and its two values as they should be compared element-wise."""
        pairs = {}
        for name, (expected, got) in values.items():
            expected, got = _plain(as_table(expected)), _plain(as_table(got, self._keys[name]))
            places = self._real_places(name, sample, expected)
            if places and np.shape(got) == expected.shape:
                expected, got = unpadded(expected, places), unpadded(got, places)
            pairs[name] = expected, got
        tallies = {name: Tally(batch) for name in pairs}
        with np.errstate(all="ignore"):
            for name, (expected, got) in pairs.items():
                self._add_figures(tallies[name], name, sample, expected, got)
            if self.detector is not None and pairs.keys() >= set(self.detector.layout.names):
                pairs |= self._add_boxes(tallies, self.detector, sample, pairs)
        return tallies, pairs

    def measured_alone(self, sample: Sample) -> dict[str, Tally]:
        """The tallies of the outputs whose accuracy or perplexity needs no second model."""
        values, names = sample.expected or {}, self._classifiers | self._predictors
        return self.measured(sample, {n: (values[n], values[n]) for n in values if n in names})[0]

    def chosen_classes(self, name: str, value: Any, rows: int = 1) -> list[Any] | None:
        """The class that an output gives for each row, or that wins among its scores."""
        reading, table = self.readings[name], _plain(as_table(value, self._keys[name]))
        is_table = getattr(table, "ndim", 0) in (1, 2) and table.size and table.dtype != object
        if reading.kind != "classes" and not (is_table and reading.has_scores):
            return None
        if (chosen := self._chosen(name, table)).size != rows:
            return None
        found = chosen.tolist()
        named: dict[Any, Any] = {key: class_of(key) for key in set(found)}
        for key, number in named.items():
            if isinstance(number, int) and number >= 0:
                named[key] = self.classes.name(number, self._keys[name])
            elif reading.has_scores:
                named[key] = None
        return [named.get(key) for key in found]

    def best(self, name: str, value: Any) -> Any:
        """The class that wins in an output with one row of scores."""
        found = self.chosen_classes(name, value) if self.readings[name].has_scores else None
        return found[0] if found else None

    def _read(self, values: Mapping[str, Any], as_scores: Collection[str]) -> None:
        for name, value in values.items():
            tensor = self._tensors.get(name)
            reading = self.readings[name] = reading_of(name, value, tensor, name in as_scores)
            if reading.has_scores and not self._keys[name]:
                self._keys[name] = class_labels(tensor, value.shape[-1])

    def _real_places(self, name: str, sample: Sample, value: Any) -> dict[int, NDArray[np.bool_]]:
        if sample.padding is None or sample.step:
            return {}
        tokens = sample.feeds.get(self._decoder.tokens) if self._decoder else None
        are_tokens = getattr(tokens, "shape", None) == sample.padding.shape
        return real_places(name, value, self.readings[name], sample.padding, are_tokens)

    def _labelled(self, sample: Sample, values: Mapping[str, Any]) -> set[str]:
        """The outputs that choose a class for each label."""
        found = set()
        for name, value in values.items() if sample.truth else ():
            if "accuracy" in _SUITED.get(self.readings[name].kind, ()):
                real = unpadded(value, self._real_places(name, sample, value))
                if self._truth(name, sample, real):
                    found.add(name)
        return found

    def _add_boxes(
        self, tallies: Mapping[str, Tally], detector: Detector, sample: Sample, pairs: Pairs
    ) -> Pairs:
        sides = [{name: both[side] for name, both in pairs.items()} for side in (0, 1)]
        try:
            matched, count, lined = detector.compared(sample.feeds, *sides)
        except UnreadBoxes:
            if self._needs_boxes:
                raise
            return {}
        for name in detector.layout.names:
            tallies[name].add("boxes", matched, count)
        if error := detector.score_error(*sides):
            tallies[detector.layout.boxes].add("_squared_scores", error * error)
        return lined

    def _add_figures(
        self, tally: Tally, name: str, sample: Sample, expected: Any, got: Any
    ) -> None:
        reading = self.readings[name]
        for title, measure in self._own.items():
            if self.suits(title, name):
                tally.add(title, float(measure.function(expected, got)))
        if reading.kind in ("cache", "detections", "other") or not np.size(expected):
            return
        is_alike = isinstance(got, np.ndarray) and got.shape == expected.shape
        if not is_alike or (reading.kind != "classes" and got.dtype.kind not in "fiub"):
            # Of another shape, or not numbers: it agrees in nothing.
            got = np.full(expected.shape, np.nan)
        if reading.kind == "classes":
            tally.add("top1", expected == got)
        else:
            self._add_scores(tally, name, sample, expected, got)
        if name in self._classifiers and sample.truth:
            self._add_accuracy(tally, name, sample, expected, got)

    def _add_scores(
        self, tally: Tally, name: str, sample: Sample, expected: NDArray[Any], got: NDArray[Any]
    ) -> None:
        reading = self.readings[name]
        whole = [scores.rows_of(value, reading) for value in (expected, got)]
        rows = [table.reshape(-1, table.shape[-1]) for table in whole]
        counted = self._counted(sample, whole[0].shape[:-1])
        if counted is not None and not counted.all():
            rows = [table[counted.ravel()] for table in rows]
        if reading.has_scores:
            first, second = map(scores.winners, rows)
            tally.add("top1", (first == second) & (first >= 0))
        if reading.kind == "odds":
            # Without the column that `rows_of` puts before a single score.
            width = 1 if reading.is_column else expected.shape[reading.axis]
            tally.add("kl", scores.independent_kls(*(table[:, -width:] for table in rows)))
        elif self.suits("kl", name):
            following = np.full(len(rows[0]), -1)
            if name in self._predictors and counted is not None and not sample.step:
                tokens = np.where(counted, self._tokens(sample, counted.shape)[0], -1)
                following = np.pad(tokens[:, 1:], ((0, 0), (0, 1)), constant_values=-1)[counted]
            divergences, *surprises = scores.likelihoods(rows[0], rows[1], following, reading)
            tally.add("kl", divergences)
            if name in self._predictors:
                for side, figures in zip(("reference", "candidate"), surprises, strict=True):
                    tally.add("perplexity", figures, following >= 0, side)
        tally.add("cosine", scores.cosines(*rows))

    def _add_accuracy(
        self, tally: Tally, name: str, sample: Sample, expected: NDArray[Any], got: Any
    ) -> None:
        reading, truth = self.readings[name], self._truth(name, sample, expected)
        if truth is None:
            raise InputError(
                f"{sample.label}: its labels do not fit {name}, which chooses "
                f"{self._chosen(name, expected).size:,} classes. Give one for each."
            )
        count = scores.rows_of(expected, reading).shape[-1] if reading.has_scores else None
        sides = [self._chosen(name, value).tolist() for value in (expected, got)]
        wanted = truth
        if expected.dtype.kind in "OU":
            classes = {text: class_of(text) for text in {*sides[0], *sides[1]}}
            sides = [list(map(classes.get, chosen)) for chosen in sides]
        else:
            wanted = self.classes.numbers(truth, count, self._keys[name])
        self.classes.record(name, count, truth, wanted, sides[0])
        is_known = np.array([label is not None for label in wanted])
        for side, chosen in zip(("reference", "candidate"), sides, strict=True):
            right = np.array(wanted, object) == np.array(chosen, object)
            tally.add("accuracy", right & is_known, is_known, side)

    def _truth(self, name: str, sample: Sample, value: NDArray[Any]) -> list[Any] | None:
        reading = self.readings[name]
        shape = scores.rows_of(value, reading).shape[:-1] if reading.has_scores else value.shape
        return aligned(sample.truth or (), math.prod(shape), self._counted(sample, shape))

    def _chosen(self, name: str, value: Any) -> NDArray[Any]:
        reading = self.readings[name]
        return np.ravel(
            scores.winners(scores.rows_of(value, reading)) if reading.has_scores else value
        )

    def _counted(self, sample: Sample, shape: tuple[int, ...]) -> NDArray[np.bool_] | None:
        """Where there is a row for each token: which the user's mask lets count."""
        return self._tokens(sample, shape)[1] if self._decoder and len(shape) == 2 else None

    def _tokens(self, sample: Sample, shape: tuple[int, ...]) -> tuple[Any, Any]:
        """The tokens that an output of this shape has rows for, and which of them count."""
        assert self._decoder is not None
        tokens, counted = sample.feeds[self._decoder.tokens], self._decoder.counted(sample.feeds)
        if sample.padding is not None and sample.padding.shape == tokens.shape:
            counted = counted & ~sample.padding
            if shape != tokens.shape:
                real = ~sample.padding.all(0)
                tokens, counted = tokens[:, real], counted[:, real]
        return (tokens, counted) if tokens.shape == shape else (None, None)

    def _predicts(self, name: str, sample: Sample, value: Any) -> bool:
        """Whether it scores the next token. A masked language model scores the same one."""
        decoder = self._decoder
        if decoder is None or not self.suits("kl", name):
            return False
        if (counted := self._counted(sample, value.shape[:-1])) is None or not counted.any():
            return False
        tokens = sample.feeds[decoder.tokens]
        if value.shape[-1] < 0.9 * (decoder.vocabulary or tokens.max() + 1):
            return False
        return bool(decoder.caches) or bool(np.mean((value.argmax(-1) == tokens)[counted]) < 0.5)


def _plain(value: Any) -> Any:
    return as_native(value) if isinstance(value, np.ndarray) and value.dtype.kind != "O" else value
