"""The two kinds of run that a decoder makes: over the prompt, and for one more token."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from inspector.graph.model import Model
from inspector.graph.value_type import declared_type
from inspector.runtime.inputs import InputOptions, prepare_inputs
from inspector.runtime.inputs.roles import role_of
from inspector.runtime.inputs.sizes import named_dims

_PROMPT_TOKENS = 32
_FOLLOW_THE_TOKENS = ("mask", "additive mask", "inverted mask", "positions", "past length")


def decoder_phases(model: Model, request: InputOptions) -> list[dict[str, Any]]:
    """The feeds of both. There are none if it is no decoder, or if the user chose its past."""
    types = {tensor.name: declared_type(tensor) for tensor in model.graph.inputs}
    kinds = {t.name: role_of(model, t, types[t.name]).kind for t in model.graph.inputs}
    dims = {name: named_dims(name, types[name]) for name in types}
    own = [name for name in types if not re.search("encoder|cross", name)]
    past_axes = {
        name: axis
        for name in own
        for axis, dim in enumerate(dims[name])
        if kinds[name] == "cache" and axis and isinstance(dim, str)
    }
    tokens = next((n for n in own if kinds[n] == "indices" or "embeds" in n), "")
    if not past_axes or len(dims.get(tokens, ())) < 2 or isinstance(dims[tokens][1], int):
        return []
    if any(request.dims.get(str(dims[name][axis])) for name, axis in past_axes.items()):
        return []
    if request.source is None:
        usual = zip(dims[tokens], (1, _PROMPT_TOKENS), strict=False)
        sizes = {dim: size for dim, size in usual if isinstance(dim, str)}
        request = replace(request, dims={**sizes, **request.dims})
    inputs = prepare_inputs(model, request)
    sample = inputs.first.feeds
    given = (name for name in past_axes if name not in inputs.generated)
    if any(sample[name].size for name in given):
        return []

    def feeds(new: Any, past: int) -> dict[str, Any]:
        kept = {
            n: v for n, v in sample.items() if n not in own or kinds[n] not in _FOLLOW_THE_TOKENS
        }
        kept |= {name: _filled(sample[name], axis, past) for name, axis in past_axes.items()}
        kept |= {n: np.full_like(sample[n], past > 0) for n in own if kinds[n] == "condition"}
        whole: Mapping[str, Any] = prepare_inputs(
            model, InputOptions(kept | {tokens: new})
        ).first.feeds
        return {**whole, **{n: np.ones_like(whole[n]) for n in own if kinds[n] == "mask"}}

    return [feeds(sample[tokens], 0), feeds(sample[tokens][:, -1:], sample[tokens].shape[1])]


def _filled(cache: Any, axis: int, past: int) -> Any:
    return np.zeros((*cache.shape[:axis], past, *cache.shape[axis + 1 :]), cache.dtype)
