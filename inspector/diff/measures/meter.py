"""The meter: it knows which measures suit each output, and takes them on one sample."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inspector.analysis.statistics import as_native
from inspector.diff.measures import scores
from inspector.diff.measures.detections import detector_of
from inspector.diff.measures.goals import Measure
from inspector.diff.measures.labels import Classes
from inspector.diff.measures.output_kinds import Reading, class_labels, reading_of
from inspector.diff.measures.tally import Tally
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


def map_keys(value: Any) -> list[Any]:
    """The classes of a ZipMap's output, which is a list of maps. Empty for anything else."""
    is_zipped = isinstance(value, list) and value and isinstance(value[0], dict)
    return list(value[0]) if is_zipped else []


def as_table(value: Any, keys: Sequence[Any] = ()) -> Any:
    """A ZipMap's output as an array with a column for each of `keys`. Others stay as they are."""
    own = map_keys(value)
    columns = keys or own
    if not own or any(row.keys() != set(columns) for row in value):
        return value
    return np.array([[row[key] for key in columns] for row in value], np.float32)


class Meter:
    """The measures of each output.

    It learns what each output holds from the first sample, and keeps to that.
    """

    def __init__(
        self,
        model: Model,
        inputs: Inputs,
        first: Sample,
        as_scores: Collection[str] = (),
        own: Mapping[str, Measure] = {},
    ) -> None:
        """A meter for a model's outputs.

        `first` has the model's outputs as `expected`. The user has called `as_scores` scores.
        """
        written = first.expected or {}
        self._keys = {name: map_keys(value) for name, value in written.items()}
        expected = {name: _plain(as_table(value)) for name, value in written.items()}
        tensors = {tensor.name: tensor for tensor in model.graph.outputs}
        self.readings = {
            name: reading_of(name, value, tensors.get(name), name in as_scores)
            for name, value in expected.items()
        }
        for name, reading in self.readings.items():
            if reading.has_scores and not self._keys[name]:
                self._keys[name] = class_labels(tensors.get(name), expected[name].shape[-1])
        free = {name: value for name, value in expected.items() if name not in as_scores}
        self.detector = detector_of(free, model)
        for name in self.detector.names if self.detector else ():
            self.readings[name] = Reading("detections")
        self.classes = Classes(inputs)
        self._decoder, self._own = inputs.decoder, own
        is_text = self._decoder is not None and self._decoder.tokens not in inputs.generated
        self._predictors = {
            n for n in expected if is_text and self._predicts(n, first, expected[n])
        }
        self._classifiers = {
            name
            for name, value in expected.items()
            if first.truth and "accuracy" in _SUITED.get(self.readings[name].kind, ())
            if self._chosen(name, value).size == len(first.truth)
        }

    def suits(self, measure: str, name: str) -> bool:
        kind = self.readings[name].kind
        if measure in self._own:
            wanted = self._own[measure].output
            return kind != "cache" if wanted is None else wanted == name
        return (
            name in self._classifiers if measure == "accuracy" else measure in _SUITED.get(kind, ())
        )

    def measured(
        self, sample: Sample, values: Mapping[str, tuple[Any, Any]]
    ) -> tuple[dict[str, Tally], dict[str, tuple[Any, Any]]]:
        """Each output's tally, and its two values as they should be compared element-wise."""
        pairs = {
            name: (_plain(as_table(expected)), _plain(as_table(got, self._keys[name])))
            for name, (expected, got) in values.items()
        }
        tallies = {name: Tally() for name in pairs}
        with np.errstate(all="ignore"):
            for name, (expected, got) in pairs.items():
                self._add_figures(tallies[name], name, sample, expected, got)
            if self.detector is not None and pairs.keys() >= set(self.detector.names):
                sides = [{name: both[side] for name, both in pairs.items()} for side in (0, 1)]
                matched, count, lined = self.detector.compared(*sides)
                pairs |= lined
                error = self.detector.score_error(*sides)
                tallies[self.detector.boxes].add("_squared_scores", error * error, 1)
                for name in self.detector.names:
                    tallies[name].add("boxes", matched, count)
        return tallies, pairs

    def measured_alone(self, sample: Sample) -> dict[str, Tally]:
        """The tallies of the outputs whose accuracy or perplexity needs no second model."""
        values, names = sample.expected or {}, self._classifiers | self._predictors
        return self.measured(sample, {n: (values[n], values[n]) for n in values if n in names})[0]

    def best(self, name: str, value: Any) -> int | str | None:
        """The class that wins in an output with one row of scores."""
        reading, table = self.readings[name], _plain(as_table(value, self._keys[name]))
        is_row = getattr(table, "ndim", 0) in (1, 2) and table.size and table.dtype != object
        if not (is_row and reading.has_scores and reading.axis == -1):
            return None
        [number, *others] = self._chosen(name, table).tolist()
        return None if others or number < 0 else self.classes.name(number, self._keys[name])

    def chosen_class(self, name: str, value: Any) -> int | str | None:
        """The class that an output gives for one row, or that wins among its scores."""
        if self.readings[name].kind != "classes" or np.size(value) != 1:
            return self.best(name, value)
        found = class_of(np.ravel(value).tolist()[0])
        return self.classes.name(found, ()) if isinstance(found, int) and found >= 0 else found

    def _add_figures(
        self, tally: Tally, name: str, sample: Sample, expected: Any, got: Any
    ) -> None:
        reading = self.readings[name]
        for title, measure in self._own.items():
            if self.suits(title, name):
                tally.add(title, float(measure.function(expected, got)), 1)
        if reading.kind in ("cache", "detections", "other") or not np.size(expected):
            return
        is_alike = isinstance(got, np.ndarray) and got.shape == expected.shape
        if reading.kind == "classes":
            tally.add("top1", (expected == got).sum() if is_alike else 0, expected.size)
        else:
            # Of another shape, or not numbers: it agrees in nothing.
            got = got if is_alike and got.dtype.kind in "fiub" else np.full(expected.shape, np.nan)
            self._add_scores(tally, name, sample, expected, got)
        if name in self._classifiers and sample.truth:
            self._add_accuracy(tally, name, sample.truth, expected, got)

    def _add_scores(
        self, tally: Tally, name: str, sample: Sample, expected: NDArray[Any], got: NDArray[Any]
    ) -> None:
        reading = self.readings[name]
        whole = [scores.rows_of(value, reading) for value in (expected, got)]
        rows = [table.reshape(-1, table.shape[-1]) for table in whole]
        counted = self._counted(sample, whole[0])
        if counted is not None and not counted.all():
            rows = [table[counted.ravel()] for table in rows]
        count = len(rows[0])
        if reading.has_scores:
            first, second = map(scores.winners, rows)
            tally.add("top1", ((first == second) & (first >= 0)).sum(), count)
        if reading.kind == "odds":
            # Without the column that `rows_of` puts before a single score.
            width = 1 if reading.is_column else expected.shape[reading.axis]
            own = (table[:, -width:] for table in rows)
            tally.add("kl", scores.independent_kl_sum(*own), count)
        elif self.suits("kl", name):
            follows = name in self._predictors and counted is not None and not sample.step
            following = self._following(sample, counted) if follows else np.full(count, -1)
            divergence, *surprises = scores.likelihood_sums(rows[0], rows[1], following, reading)
            tally.add("kl", divergence, count)
            for side, total in zip(("reference", "candidate"), surprises, strict=True):
                tally.add("perplexity", total, (following >= 0).sum(), side)
        tally.add("cosine", scores.cosine_sum(*rows), count)

    def _add_accuracy(
        self, tally: Tally, name: str, truth: Sequence[Any], expected: NDArray[Any], got: Any
    ) -> None:
        reading = self.readings[name]
        wanted: Sequence[Any] = truth
        if expected.dtype.kind not in "OU":
            count = scores.rows_of(expected, reading).shape[-1] if reading.has_scores else None
            wanted = self.classes.numbers(truth, count, self._keys[name])
        for side, value in (("reference", expected), ("candidate", got)):
            chosen = map(class_of, self._chosen(name, value).tolist())
            right = sum(a == b for a, b in zip(wanted, chosen, strict=False) if a is not None)
            tally.add("accuracy", right, sum(label is not None for label in wanted), side)

    def _chosen(self, name: str, value: Any) -> NDArray[Any]:
        reading = self.readings[name]
        return np.ravel(
            scores.winners(scores.rows_of(value, reading)) if reading.has_scores else value
        )

    def _counted(self, sample: Sample, rows: NDArray[Any]) -> NDArray[np.bool_] | None:
        """Where there is a row for each token: which are not padding."""
        if self._decoder is None or rows.ndim != 3:
            return None
        counted = self._decoder.counted(sample.feeds)
        return counted if counted.shape == rows.shape[:2] else None

    def _following(self, sample: Sample, counted: Any) -> NDArray[Any]:
        """The token after each one that is counted, or -1."""
        assert self._decoder is not None
        tokens = np.where(counted, sample.feeds[self._decoder.tokens], -1)
        return np.asarray(np.pad(tokens[:, 1:], ((0, 0), (0, 1)), constant_values=-1)[counted])

    def _predicts(self, name: str, sample: Sample, value: Any) -> bool:
        """Whether it scores the next token. A masked language model scores the same one."""
        decoder = self._decoder
        if decoder is None or not self.suits("kl", name) or self._counted(sample, value) is None:
            return False
        tokens = sample.feeds[decoder.tokens]
        if value.shape[-1] < 0.9 * (decoder.vocabulary or tokens.max() + 1):
            return False
        return bool(decoder.caches) or bool(np.mean(value.argmax(-1) == tokens) < 0.5)


def _plain(value: Any) -> Any:
    return as_native(value) if isinstance(value, np.ndarray) and value.dtype.kind != "O" else value
