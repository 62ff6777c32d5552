"""The sizes that the user gave the free dimensions, by name or through real inputs."""

import numpy as np

from inspector.analysis.shapes.symbols import named_input_type
from inspector.graph.model import Model
from inspector.runtime.inputs import InputOptions, prepare_inputs
from inspector.runtime.inputs.sizes import check_dims


def given_dims(model: Model, options: InputOptions) -> dict[str, int]:
    """Those of `options.dims`, and those of the first sample. Generated sizes do not count."""
    check_dims(model, options.dims)
    sizes: dict[str, int] = {}
    if options.source is not None:
        inputs = prepare_inputs(model, options)
        for tensor in model.graph.inputs:
            value, shape = inputs.first.feeds[tensor.name], named_input_type(tensor).shape
            if isinstance(value, np.ndarray) and shape and tensor.name not in inputs.generated:
                pairs = zip(shape, value.shape, strict=False)
                sizes.update((dim, size) for dim, size in pairs if isinstance(dim, str))
    return {**options.dims, **sizes}
