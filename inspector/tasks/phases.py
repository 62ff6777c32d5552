"""The two kinds of run that a decoder makes: over the prompt, and for one more token."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from inspector.base.progress import Progress
from inspector.graph.model import Model
from inspector.runtime.inputs import InputOptions, prepare_inputs
from inspector.runtime.inputs.decoder import decoder_of
from inspector.runtime.inputs.sizes import named_dims
from inspector.runtime.options import RunOptions
from inspector.runtime.runs import run_model

_PROMPT_TOKENS = 32


def decoder_phases(
    model: Model, request: InputOptions, options: RunOptions, progress: Progress
) -> list[Mapping[str, Any]]:
    """The feeds of both. There are none if it has no cache, or if the user chose its past."""
    decoder = decoder_of(model)
    if decoder is None or not decoder.caches:
        return []
    tokens = decoder.tokens
    axes = named_dims(tokens, decoder.types[tokens])
    pasts = {dim for name in decoder.caches for dim in named_dims(name, decoder.types[name])[1:]}
    if isinstance(axes[1], int) or any(request.dims.get(str(dim)) for dim in pasts):
        return []
    if request.source is None:
        usual = zip(axes, (1, _PROMPT_TOKENS), strict=True)
        sizes = {dim: size for dim, size in usual if isinstance(dim, str)} | dict(request.dims)
        made = prepare_inputs(model, replace(request, dims=sizes)).first.feeds
        # Tokens that are given start with an empty cache.
        request = replace(request, source={tokens: made[tokens]})
    prompt = prepare_inputs(model, request).first.feeds
    if any(prompt[name].size for name in decoder.caches):
        return []
    outputs = run_model(model, prompt, None, options, progress)
    return [prompt, decoder.advanced(prompt, outputs, prompt[tokens][:, -1])]
