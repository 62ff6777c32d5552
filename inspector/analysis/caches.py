"""A language model's key-value cache: the inputs that come back as outputs one step later."""

import os
import re
from collections.abc import Mapping, Sequence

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
    present = [t.name for t in model.graph.outputs if is_cache(t.name, declared_type(t).shape)]
    by_place = {_TENSE.sub("", name.lower()): name for name in present}
    pairs = {n: by_place[place] for n in past if (place := _TENSE.sub("", n.lower())) in by_place}
    if len(set(pairs.values())) < len(past) == len(present):
        return dict(zip(past, present, strict=True))
    return pairs


def is_cache(name: str, shape: Sequence[object] | None) -> bool:
    is_named = _CACHE.search(re.sub("represent", "", name, flags=re.IGNORECASE)) is not None
    return is_named and (shape is None or len(shape) >= 3)


def folded(shapes: Mapping[str, Sequence[object] | None]) -> dict[str, list[str]]:
    """The names that each row of a list stands for. A cache has one row, such as "present.*"."""
    cache = [name for name, shape in shapes.items() if is_cache(name, shape)]
    if len(cache) < _FOLDED_FROM:
        return {name: [name] for name in shapes}
    title = os.path.commonprefix(cache).rstrip("0123456789") + "*"  # noqa: RUF071
    inside = set(cache)
    return {name: [name] for name in shapes if name not in inside} | {title: cache}
