"""A run of one model, with all that there is to say about it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from inspector.analysis.statistics import Stats, array_stats
from inspector.base.progress import SILENT, Progress
from inspector.graph.model import Model
from inspector.graph.value_type import ValueType, declared_type, name_of_dtype
from inspector.runtime.bodies.lookup import named_tensors
from inspector.runtime.inputs import InputOptions, absurd_values_warning, prepare_inputs
from inspector.runtime.nonfinite import first_nonfinite, is_nonfinite
from inspector.runtime.options import RunOptions
from inspector.runtime.runs import run_samples, run_tensors


@dataclass(frozen=True, eq=False)
class Computed:
    name: str
    type: ValueType
    value: Any
    stats: Stats | None


@dataclass(frozen=True, eq=False)
class Run:
    model: str
    # For each sample, where it came from and what it gave.
    labels: tuple[str, ...]
    samples: tuple[tuple[Computed, ...], ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def values(self) -> dict[str, Any]:
        """By name. With several samples, the names of the later ones end in ":1", ":2"…"""
        return {
            f"{item.name}:{index}" if index else item.name: item.value
            for index, sample in enumerate(self.samples)
            for item in sample
        }


def run_and_describe(
    model: Model,
    tensors: Sequence[str] | None,
    input_options: InputOptions,
    options: RunOptions,
    progress: Progress = SILENT,
) -> Run:
    inputs = prepare_inputs(model, input_options)
    notes: list[str] = []
    if tensors is None:
        results = run_samples(model, inputs.samples, None, options, progress)
    else:
        wanted = named_tensors(model, tensors)
        results, notes = run_tensors(model, inputs.samples, wanted, options, progress)
    warnings = list(inputs.warnings)
    for feeds, values in zip(inputs.samples, results, strict=True):
        spoilt = [name for name, value in values.items() if is_nonfinite(value)]
        traced = first_nonfinite(model, feeds, options, progress, spoilt) if spoilt else None
        found = [traced and traced.sentence, absurd_values_warning(inputs, values)]
        if any(found):
            warnings += [text for text in found if isinstance(text, str)]
            break
    samples = tuple(
        tuple(
            Computed(name, _seen_type(model, name, value), value, array_stats(value))
            for name, value in values.items()
        )
        for values in results
    )
    return Run(model.name, inputs.labels, samples, (*inputs.notes, *notes), tuple(warnings))


def _seen_type(model: Model, name: str, value: Any) -> ValueType:
    if isinstance(value, np.ndarray):
        return ValueType("tensor", name_of_dtype(value.dtype), value.shape)
    declared = declared_type(model.tensor(name))
    return declared if declared.element else ValueType("sequence", element=ValueType())
