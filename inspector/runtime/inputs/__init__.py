"""What a model is fed: read from files, fitted to its types, or generated from its graph."""

from inspector.runtime.inputs.entries import Sample
from inspector.runtime.inputs.needs import Partner
from inspector.runtime.inputs.samples import (
    InputOptions,
    Inputs,
    InputSource,
    absurd_values_warning,
    prepare_inputs,
)

__all__ = [
    "InputOptions",
    "InputSource",
    "Inputs",
    "Partner",
    "Sample",
    "absurd_values_warning",
    "prepare_inputs",
]
