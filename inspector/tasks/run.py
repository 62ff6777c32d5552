"""A run of one model, with all that there is to say about it."""

import itertools
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from inspector.analysis.statistics import Stats, array_stats
from inspector.base.progress import SILENT, Progress
from inspector.diff.measures.meter import Meter, as_table
from inspector.diff.measures.tally import Measures, Tally
from inspector.diff.wording.statements import words
from inspector.graph.model import Model
from inspector.graph.storage.skeleton import skeleton_of
from inspector.graph.value_type import ValueType, declared_type, name_of_dtype
from inspector.runtime.bodies.lookup import named_tensors
from inspector.runtime.decoding import Continuation
from inspector.runtime.inputs import (
    InputOptions,
    Inputs,
    Sample,
    absurd_values_warning,
    prepare_inputs,
)
from inspector.runtime.nonfinite import first_nonfinite, is_nonfinite
from inspector.runtime.options import RunOptions
from inspector.runtime.runs import run_tensors, running

SHOWN_SAMPLES = 8
# Inner tensors need a load for each group of samples.
_GROUP = 256


@dataclass(frozen=True, eq=False)
class Computed:
    name: str
    type: ValueType
    # None for a sample that is neither shown nor saved.
    value: Any
    stats: Stats | None
    # Of one row of scores: the class that wins, by its name if that is known.
    best: int | str | None = None


@dataclass(frozen=True, eq=False)
class Outcome:
    """What one sample gave."""

    label: str
    computed: tuple[Computed, ...]
    prompt: str | None = None
    # What decoding added to the prompt.
    text: str | None = None


@dataclass(frozen=True, eq=False)
class Run:
    model: str
    samples: tuple[Outcome, ...]
    # By output: its `accuracy` and `perplexity`, where it has them.
    measures: dict[str, Measures]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def values(self) -> dict[str, Any]:
        """By name. With several samples, the names of the later ones end in ":1", ":2"…"""
        return {
            f"{item.name}:{index}" if index else item.name: item.value
            for index, sample in enumerate(self.samples)
            for item in sample.computed
        }


def run_and_describe(
    model: Model,
    tensors: Sequence[str] | None,
    input_options: InputOptions,
    options: RunOptions,
    progress: Progress = SILENT,
    *,
    steps: int = 0,
    keeps_values: bool = False,
) -> Run:
    """The samples stream. Without `keeps_values`, the later ones leave only their figures."""
    inputs = prepare_inputs(model, input_options)
    notes: list[str] = []
    outcomes: list[Outcome] = []
    tallies: defaultdict[str, Tally] = defaultdict(Tally)
    meter = suspect = None
    with closing(_answered(inputs, tensors, steps, options, notes, progress)) as answers:
        for sample, text in answers:
            progress.report(f"Running {model.name}", len(outcomes), inputs.total(len(outcomes)))
            values = sample.expected or {}
            meter = meter or Meter(model, inputs, sample)
            for name, tally in meter.measured_alone(sample).items():
                tallies[name].absorb(tally)
            if suspect is None and _is_odd(inputs, sample):
                suspect = sample
            is_kept = keeps_values or len(outcomes) < SHOWN_SAMPLES
            computed = tuple(
                Computed(
                    n,
                    _seen_type(model, n, v),
                    v if is_kept else None,
                    array_stats(as_table(v)),
                    meter.best(n, v),
                )
                for n, v in values.items()
            )
            outcomes.append(Outcome(sample.label, computed, sample.text, text))
    assert meter is not None
    for name in meter.check_labels({}, must_hold=False):
        tallies[name].forget("accuracy")
    unknown, assumed = (map(words, each) for each in meter.classes.remarks())
    warnings = (*inputs.warnings, *unknown, *_oddities(inputs, suspect, options, progress))
    measures = {
        name: own
        for name, tally in tallies.items()
        if (own := {k: v["reference"] for k, v in tally.measures().items() if isinstance(v, dict)})
    }
    notes = [*inputs.notes, *dict.fromkeys(notes), *assumed]
    return Run(model.name, tuple(outcomes), measures, tuple(notes), warnings)


def _answered(
    inputs: Inputs,
    tensors: Sequence[str] | None,
    steps: int,
    options: RunOptions,
    notes: list[str],
    progress: Progress,
) -> Generator[tuple[Sample, str | None], None, None]:
    """Each sample with its values as `expected`, and the text that it decodes to."""
    model, greedy = inputs.model, Continuation(inputs, steps, tensors) if steps else None
    if tensors is None:
        with running(skeleton_of(model), options, progress) as run:
            for sample in inputs:
                if greedy is None:
                    yield replace(sample, expected=run(sample)), None
                else:
                    answer, texts = greedy.continued(run, sample)
                    yield answer, texts[0]
        return
    wanted, samples = named_tensors(model, tensors), iter(inputs)
    while group := list(itertools.islice(samples, _GROUP)):
        results, said = run_tensors(model, [s.feeds for s in group], wanted, options, progress)
        notes += said
        yield from ((replace(s, expected=r), None) for s, r in zip(group, results, strict=True))


def _is_odd(inputs: Inputs, sample: Sample) -> bool:
    values = sample.expected or {}
    return any(map(is_nonfinite, values.values())) or bool(absurd_values_warning(inputs, values))


def _oddities(
    inputs: Inputs, sample: Sample | None, options: RunOptions, progress: Progress
) -> Iterator[str]:
    if sample is None or sample.expected is None:
        return
    spoilt = [name for name, value in sample.expected.items() if is_nonfinite(value)]
    if spoilt and (found := first_nonfinite(inputs.model, sample.feeds, options, progress, spoilt)):
        yield found
    if absurd := absurd_values_warning(inputs, sample.expected):
        yield absurd


def _seen_type(model: Model, name: str, value: Any) -> ValueType:
    if isinstance(value, np.ndarray):
        return ValueType("tensor", name_of_dtype(value.dtype), value.shape)
    declared = declared_type(model.tensor(name))
    return declared if declared.element else ValueType("sequence", element=ValueType())
