"""The sizes that the user gave the free dimensions, by name or through real inputs."""

from inspector.analysis.shapes.symbols import input_sizes
from inspector.graph.model import Model
from inspector.runtime.inputs import InputOptions, prepare_inputs
from inspector.runtime.inputs.sizes import check_dims


def given_dims(model: Model, options: InputOptions) -> dict[str, int]:
    """Those of `options.dims`, and those of the first sample. Generated sizes do not count."""
    check_dims(model, options.dims)
    if options.source is None:
        return dict(options.dims)
    inputs = prepare_inputs(model, options)
    given = {name: v for name, v in inputs.first.feeds.items() if name not in inputs.generated}
    return {**options.dims, **input_sizes(model, given)}
