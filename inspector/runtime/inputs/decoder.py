"""The inputs and outputs of a model that reads tokens, and how one step leads to the next."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from inspector.analysis.caches import cache_pairs
from inspector.graph.model import Model
from inspector.graph.value_type import ValueType
from inspector.runtime.inputs.elements import is_float
from inspector.runtime.inputs.needs import Needs


class Decoder(NamedTuple):
    """An encoder fits too: it has no cache, and is never advanced."""

    model_name: str
    types: Mapping[str, ValueType]
    tokens: str
    mask: str | None
    positions: tuple[str, ...]
    past_lengths: tuple[str, ...]
    # The switch of a merged decoder, which is true once there is a past.
    switches: tuple[str, ...]
    # For each input that is a cache, the output that holds it one step later.
    caches: Mapping[str, str]
    # The rows of its tables of tokens and of positions, where the graph shows them.
    vocabulary: int | None
    longest: int | None

    def counted(self, feeds: Mapping[str, Any]) -> NDArray[np.bool_]:
        """Which of the tokens that are fed are not padding."""
        shape = np.shape(feeds[self.tokens])
        if self.mask is None or feeds[self.mask].shape[-1] < shape[-1]:
            return np.ones(shape, bool)
        return np.asarray(feeds[self.mask][:, -shape[-1] :] != 0)

    def last_places(self, feeds: Mapping[str, Any]) -> NDArray[np.intp]:
        """The place of the last token of each row."""
        counted = self.counted(feeds)
        return np.asarray(counted.shape[1] - 1 - counted[:, ::-1].argmax(1))

    def advanced(
        self, feeds: Mapping[str, Any], outputs: Mapping[str, Any], tokens: NDArray[Any]
    ) -> dict[str, Any]:
        """The feeds of the next step. With no cache, that reads the whole text again."""

        def extended(name: str, column: Any, whole: bool = not self.caches) -> NDArray[Any]:
            before = feeds[name]
            after = np.broadcast_to(column, (*before.shape[:-1], 1)).astype(before.dtype)
            return np.concatenate((before, after), -1) if whole else after

        new = {self.tokens: extended(self.tokens, tokens[:, None])}
        last = self.last_places(feeds)[:, None]
        for name in self.positions:
            before = feeds[name]
            latest = np.take_along_axis(before, last, 1) if before.ndim == 2 else before[..., -1:]
            new[name] = extended(name, latest + 1)
        if self.mask is not None:
            new[self.mask] = extended(self.mask, 1, whole=True)
        new |= {n: extended(n, 0) for n in self.types if re.search("token_type|segment", n)}
        new |= {name: feeds[name] + feeds[self.tokens].shape[1] for name in self.past_lengths}
        new |= {name: np.ones_like(feeds[name]) for name in self.switches}
        # A merged decoder gives its encoder's cache at the first step only.
        new |= {
            past: outputs[now] for past, now in self.caches.items() if np.size(outputs.get(now, ()))
        }
        return {**feeds, **new}


def decoder_of(model: Model) -> Decoder | None:
    """The model's inputs and outputs as a decoder's. None if no input takes a batch of tokens."""
    needs, caches = Needs(model), cache_pairs(model)
    types, roles = needs.types, {n: role for n, role in needs.roles.items() if n not in caches}
    rows = [name for name in roles if len(types[name].shape or ()) == 2]
    whole = [name for name in rows if "int" in str(types[name].dtype)]
    whole = [name for name in whole if not re.search("position|mask|token_type|segment", name)]
    named = [name for name in whole if re.search(r"ids|token", name.lower())]
    indices = [name for name in whole if roles[name].kind == "indices"]
    if not (named or indices):
        return None
    tokens = (named or indices)[0]

    def of_kind(kind: str) -> tuple[str, ...]:
        return tuple(name for name, role in roles.items() if role.kind == kind)

    masks = [name for name in of_kind("mask") if name in rows and "encoder" not in name]
    masks += [name for name in rows if name == "attention_mask" and not is_float(types[name].dtype)]
    limits = [limit for name in of_kind("positions") if (limit := roles[name].limit)]
    return Decoder(
        model.name,
        types,
        tokens,
        mask=next(iter(masks), None),
        positions=of_kind("positions"),
        past_lengths=of_kind("past length"),
        switches=of_kind("condition") if caches else (),
        caches=caches,
        vocabulary=roles[tokens].limit,
        longest=min(limits, default=None),
    )
