"""A language model's key-value cache: the inputs that come back as outputs one step later."""

import re
from collections.abc import Iterable, Sequence

from inspector.graph.model import Model
from inspector.graph.value_type import declared_type

_CACHE = re.compile(r"past|present|cache|key_values", re.IGNORECASE)
_TENSE = re.compile(
    r"past|present|key_values|cache|(?<![a-z])(?:new|next|in|out|input|output)(?![a-z])|[\W_]"
)
# Fewer rows say more as they are.
_FOLDED_FROM = 3


def cache_pairs(model: Model) -> dict[str, str]:
    """For each input of the cache, the output that follows it: by name, or else in order."""
    past = [
        tensor.name
        for tensor in model.graph.inputs
        if is_cache(tensor.name, declared_type(tensor).shape)
    ]
    present = cache_outputs(model)
    by_place = {_TENSE.sub("", name.lower()): name for name in present}
    pairs = {n: by_place[place] for n in past if (place := _TENSE.sub("", n.lower())) in by_place}
    if len(set(pairs.values())) < len(past) == len(present):
        return dict(zip(past, present, strict=True))
    return pairs


def cache_outputs(model: Model) -> list[str]:
    return [t.name for t in model.graph.outputs if is_cache(t.name, declared_type(t).shape)]


def is_cache(name: str, shape: Sequence[object] | None) -> bool:
    is_named = _CACHE.search(re.sub("represent", "", name, flags=re.IGNORECASE)) is not None
    return is_named and (shape is None or len(shape) >= 3)


def folded_name(names: Iterable[str]) -> str | None:
    """One name for the tensors of a cache, such as "present.*". None if they are few."""
    first, *others = sorted(names) or [""]
    if len(others) + 1 < _FOLDED_FROM:
        return None
    shared = next((i for i, c in enumerate(first) if others[-1][i : i + 1] != c), len(first))
    return f"{first[:shared].rstrip('0123456789')}*"
