"""A recording's weights in the terms of the module, which may keep them in another layout."""

import re
from collections.abc import Callable
from typing import Any

from inspector.base.text import listed
from inspector.diff.differences.weight_patterns import values_difference
from inspector.graph.model import Model
from inspector.runtime.recording import Origin, Recording

_ABOUT_LAYOUT = re.compile(r"\b(?:rows?|columns?|ax[ie]s|shape)\b")


def own_names(reference: Model, name: str) -> str:
    """What the user calls a weight of the reference, in quotes."""
    origin = _origin(reference, name)
    return listed([repr(own) for own in (origin.names if origin else [name])])


def weight_sentence(reference: Model, name: str, text: str) -> str:
    """`text` is what is said of the reference's weight `name`."""
    origin, names = _origin(reference, name), own_names(reference, name)
    if origin is None:
        return f"The weight {names} {text}."
    if origin.how == "transposed":
        which = "transpose of the weight" if _ABOUT_LAYOUT.search(text) else "weight"
        return f"The {which} {names} {text}."
    return f"The weight that is {origin.how} from {names} {text}."


def packed_sentence(recording: Recording, name: str, *readers: Callable[[], Any]) -> str | None:
    """Which of the parameters that a weight is packed from differ. Each side has a reader."""
    origin = recording.origins.get(name)
    if origin is None or not origin.places:
        return None
    expected, got = (read() for read in readers)
    if expected.shape != got.shape:
        return None
    found = {
        repr(own): difference.text
        for own, place in zip(origin.names, origin.places, strict=True)
        if (difference := values_difference(expected[place], got[place])) is not None
    }
    if len(found) > 1:
        return f"The weights {listed(list(found), 4)} differ."
    return next((f"The weight {own} {text}." for own, text in found.items()), None)


def _origin(reference: Model, name: str) -> Origin | None:
    return reference.origins.get(name) if isinstance(reference, Recording) else None
