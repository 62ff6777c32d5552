"""Given inputs and generated ones, joined into whole samples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from inspector.analysis.statistics import array_stats
from inspector.base.errors import InputError
from inspector.base.files import PathLike
from inspector.base.terms import option
from inspector.graph.model import Model
from inspector.runtime.inputs.fitter import Fitter
from inspector.runtime.inputs.generator import Generator
from inspector.runtime.inputs.signature import Signature
from inspector.runtime.inputs.sizes import check_dims
from inspector.runtime.inputs.sources import read_samples

InputSource: TypeAlias = PathLike | Mapping[str, Any] | Sequence[PathLike | Mapping[str, Any]]

_ABSURD = 1e6


@dataclass(frozen=True)
class InputOptions:
    source: InputSource | None = None
    dims: Mapping[str, int] = field(default_factory=dict)
    seed: int = 0


@dataclass(frozen=True)
class Inputs:
    samples: tuple[dict[str, Any], ...]
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    # For each sample, where it came from: a file, a place in one, or "generated".
    labels: tuple[str, ...] = ()
    generated: tuple[str, ...] = ()


def prepare_inputs(model: Model, options: InputOptions) -> Inputs:
    """At least one sample, each with a value for every input that has no default."""
    if options.seed < 0:
        raise InputError(
            f"{option('seed', options.seed)}: a seed cannot be negative. Give 0 or more."
        )
    check_dims(model, options.dims)
    types = Signature(model)
    generator = Generator(model, types.required, options.dims, options.seed)
    fitter = Fitter(model.name, types)
    if options.source is None:
        labelled = generator.samples()
    else:
        labelled = [
            (sample.label, generator.complete(sample.values))
            for found in read_samples(options.source, types)
            for sample in fitter.fit(found)
        ]
    return Inputs(
        samples=tuple(values for _, values in labelled),
        notes=(*fitter.notes, *generator.notes()),
        warnings=tuple(fitter.warnings),
        labels=tuple(label for label, _ in labelled),
        generated=tuple(generator.described),
    )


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
