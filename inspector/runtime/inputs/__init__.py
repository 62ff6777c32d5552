"""What a model is fed: read from files, fitted to its types, or generated from its graph."""

from inspector.runtime.inputs.entries import Sample as Sample
from inspector.runtime.inputs.needs import Partner as Partner
from inspector.runtime.inputs.samples import InputOptions as InputOptions
from inspector.runtime.inputs.samples import Inputs as Inputs
from inspector.runtime.inputs.samples import InputSource as InputSource
from inspector.runtime.inputs.samples import absurd_values_warning as absurd_values_warning
from inspector.runtime.inputs.samples import prepare_inputs as prepare_inputs
