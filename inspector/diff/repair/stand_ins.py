"""What a reproducer holds in the place of the user's data."""

from typing import Any

import numpy as np
from google.protobuf.message import Message

from inspector.analysis.statistics import as_native
from inspector.runtime.inputs.elements import is_float

# Fewer values than this can be recognised in any order: they are a row of a table, say.
_CROWD = 256


def stand_in(value: Any, random: np.random.Generator) -> Any:
    """A value of the same type, shape and range, from which this one cannot be had back."""
    if isinstance(value, list):
        return [stand_in(item, random) for item in value]
    if isinstance(value, dict):
        return {key: stand_in(np.array(item), random).item() for key, item in value.items()}
    if value is None or not value.size:
        return value
    if value.dtype.kind in "OSU":
        return np.full(value.shape, "text", object)
    plain = as_native(value)
    if not is_float(plain.dtype.name):
        # Shuffled tokens would still be the prompt's words.
        made = random.integers(
            min(int(plain.min()), 0), int(plain.max()), value.size, endpoint=True
        )
    elif value.size >= _CROWD:
        # Sorted first: whoever knows the seed could undo a plain shuffle.
        made = random.permutation(np.sort(plain, axis=None))
    else:
        bound = 2.0 ** np.frexp(np.abs(plain[np.isfinite(plain)]).max(initial=0))[1]
        made = random.uniform(-bound if (plain < 0).any() else 0, bound, value.size)
    return made.astype(value.dtype).reshape(value.shape)


def drop_remarks(message: Message) -> None:
    """At any depth. Exporters put stack traces, with their paths, in doc strings and metadata."""
    for field, value in message.ListFields():
        if field.name in ("doc_string", "metadata_props"):
            message.ClearField(field.name)
        elif field.message_type is not None:
            for item in [value] if isinstance(value, Message) else value:
                drop_remarks(item)
