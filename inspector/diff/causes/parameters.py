"""A weight in the terms of the user, whose PyTorch module may keep it in another layout."""

from collections.abc import Callable, Sequence
from typing import Any

from inspector.diff.differences.weight_patterns import WeightDifference, values_difference
from inspector.diff.statement import Statement
from inspector.runtime.recording import Recording


def own_names(recording: Recording | None, name: str) -> Sequence[str]:
    """What the user calls a weight of the reference."""
    origin = recording.origins.get(name) if recording else None
    return origin.names if origin else [name]


def weight_statement(recording: Recording | None, name: str, how: WeightDifference) -> Statement:
    origin, names = recording.origins.get(name) if recording else None, own_names(recording, name)
    if origin and origin.how != "transposed":
        return Statement("derived_weight", made=origin.how, names=names, how=how)
    if origin and how.names_axes:
        return Statement("transposed_weight", names=names, how=how)
    return Statement("weight", names=names, how=how)


def packed_statement(
    recording: Recording | None, name: str, *readers: Callable[[], Any]
) -> Statement | None:
    """Which of the parameters that a weight is packed from differ. Each side has a reader."""
    origin = recording.origins.get(name) if recording else None
    if origin is None or not origin.places:
        return None
    expected, got = (read() for read in readers)
    if expected.shape != got.shape:
        return None
    found = {
        own: how
        for own, place in zip(origin.names, origin.places, strict=True)
        if (how := values_difference(expected[place], got[place])) is not None
    }
    if len(found) > 1:
        return Statement("weights", names=list(found))
    return next((Statement("weight", names=[own], how=how) for own, how in found.items()), None)
