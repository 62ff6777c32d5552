"""A size for every free dimension of the inputs."""

import bisect
import itertools
import re
from collections.abc import Iterator, Mapping
from typing import Any

from inspector.base.errors import InputError
from inspector.base.terms import option
from inspector.base.text import did_you_mean
from inspector.graph.model import Model
from inspector.graph.value_type import ValueType, declared_type
from inspector.runtime.inputs.formulas import evaluate, symbols_in
from inspector.runtime.inputs.needs import Needs, tensor_type

Dim = int | str

# Exporters make these up for each axis, so two of them often stand for one size.
_MADE_UP = re.compile(r"[su]\d+|unk_+\d+|.*_dynamic_axes_\d+|.*_dim_?\d+|Dynamic.*\d")
_BATCH = re.compile(r".*batch.*|n|b|bs", re.IGNORECASE)
_SEQUENCE = re.compile(r"seq|len|time|frames", re.IGNORECASE)
_PAST_SIZE = 5


def is_made_up(symbol: str) -> bool:
    return _MADE_UP.fullmatch(symbol) is not None


def named_dims(name: str, value_type: ValueType) -> tuple[Dim, ...]:
    """The declared shape with a name for each free axis. An unknown rank is taken to be 2."""
    shape = tensor_type(value_type).shape
    return tuple(
        f"{name}_dim{axis}" if dim is None or dim == "?" else dim
        for axis, dim in enumerate((None, None) if shape is None else shape)
    )


def fixed_dims(name: str, value_type: ValueType, dims: Mapping[str, int]) -> list[int | None]:
    """The size that the model or the user gives each axis."""
    return [d if isinstance(d, int) else dims.get(d) for d in named_dims(name, value_type)]


def check_dims(model: Model, dims: Mapping[str, int]) -> None:
    known = [
        symbol
        for tensor in (*model.graph.inputs, *model.graph.outputs)
        for dim in named_dims(tensor.name, declared_type(tensor))
        if isinstance(dim, str)
        for symbol in (*symbols_in(dim), dim)
    ]
    for name, size in dims.items():
        if name not in known:
            others = ", ".join(list(dict.fromkeys(known))[:8])
            advice = did_you_mean(name, known, f"It has {others or 'none'}.")
            raise InputError(
                f"{option('dims')} {name}: {model.name} has no such free dimension. {advice}"
            )
        if size < 0:
            raise InputError(
                f"{option('dims', {name: size})}: a size cannot be negative. Give 0 or more."
            )


def learn(sizes: dict[str, int], dim: str, size: int) -> None:
    """Work a size out from a formula: if `past + 1` is 9, `past` is 8."""
    sizes.setdefault(dim, size)
    unknown = [symbol for symbol in symbols_in(dim) if symbol not in sizes]
    if len(unknown) == 1:
        sizes[unknown[0]] = bisect.bisect_left(
            range(2**31), size, key=lambda n: evaluate(dim, sizes | {unknown[0]: n})
        )


class Sizes:
    """The shapes of one sample: first what the user fixed, then what the graph needs."""

    def __init__(
        self,
        types: Mapping[str, ValueType],
        dims: Mapping[str, int],
        given: Mapping[str, Any],
    ) -> None:
        self._dims = {name: named_dims(name, value_type) for name, value_type in types.items()}
        self._sizes = dict(dims)
        self._shapes: dict[str, tuple[int, ...]] = {}
        self.past = 0
        # The symbols of the past, of batches, and those that the graph allows only one size.
        self.pasts: list[str] = []
        self.batches = {
            dim
            for dims in self._dims.values()
            for axis, dim in enumerate(dims)
            if isinstance(dim, str) and _is_batch(dim, axis, len(dims))
        }
        self.fixed: set[str] = set()
        # Whether the tokens were given.
        self.has_prompt = False
        # The shape of the user's data, where the rest is to go with that.
        self._like: tuple[int, ...] = ()
        for name, value in given.items():
            if name in types and hasattr(value, "shape"):
                self._learn(name, value.shape, dims)

    def shape(self, name: str) -> tuple[int, ...]:
        return self._shapes[name]

    def is_free(self, name: str, axis: int) -> bool:
        return axis < len(self._dims[name]) and isinstance(self._dims[name][axis], str)

    @property
    def symbols(self) -> dict[str, int]:
        """The size that each symbol got."""
        return {dim: size for dim, size in self._sizes.items() if symbols_in(dim) == (dim,)}

    def choose(self, needs: Needs, like: tuple[int, ...] = ()) -> None:
        roles, self._like = needs.roles, like
        tokens = next(
            (n for n, role in roles.items() if role.kind == "indices" and len(self._dims[n]) == 2),
            next((name for name in roles if "embeds" in name and len(self._dims[name]) == 3), None),
        )
        self.has_prompt = tokens in self._shapes or bool(like)
        self._fit_to_graph(needs)
        caches = [
            name
            for name, role in roles.items()
            if role.kind == "cache" and not re.search("encoder|cross", name)
        ]
        masks = [
            name
            for name, role in roles.items()
            if caches and "mask" in role.kind and "encoder" not in name
        ]
        if caches:
            self._choose_past(caches, masks, tokens, needs.one_prompt)
        for name in self._dims:
            if name not in self._shapes:
                new = self._resolved(tokens)[1] if tokens and name in masks else None
                self._shapes[name] = self._resolved(name, None if new is None else self.past + new)

    def _learn(self, name: str, shape: tuple[int, ...], fixed: Mapping[str, int]) -> None:
        self._shapes[name] = shape
        for dim, size in zip(self._dims[name], shape, strict=False):
            if isinstance(dim, int):
                continue
            if fixed.get(dim, size) != size:
                raise InputError(
                    f"{option('dims', {dim: fixed[dim]})}: the given input {name!r} has {size} "
                    "there. "
                    "Leave out one of the two."
                )
            learn(self._sizes, dim, size)

    def _fit_to_graph(self, needs: Needs) -> None:
        for name, dims in self._dims.items():
            axes = self._open_axes(name)
            if needs.roles[name].kind == "cache":
                # With one open axis, that is the past.
                fixed = needs.fixed_sizes(name, len(dims)) if axes[1:] else {}
            elif axes and name not in self._shapes:
                fixed = needs.fixed_sizes(name, len(dims))
            else:
                continue
            self.fixed |= {str(dims[axis]) for axis in fixed}
            for axis, size in (fixed | needs.suited_sizes(name, len(dims))).items():
                if isinstance(dim := dims[axis], str) and symbols_in(dim) == (dim,):
                    self._sizes.setdefault(dim, size)

    def _open_axes(self, name: str) -> list[int]:
        """The free axes other than the batch."""
        dims = self._dims[name]
        return [
            axis
            for axis, dim in enumerate(dims)
            if isinstance(dim, str) and not _is_batch(dim, axis, len(dims))
        ]

    def _choose_past(
        self, caches: list[str], masks: list[str], tokens: str | None, one_prompt: bool
    ) -> None:
        """Settle the length of the caches.

        All layers of a cache hold the same tokens, whatever their axes are called.
        """
        free = [[str(self._dims[n][axis]) for axis in self._open_axes(n)] for n in caches]
        growing = [[dim for dim in dims if dim not in self.fixed] for dims in free]
        pasts = self.pasts = list(dict.fromkeys(dims[-1] for dims in growing if dims))
        if not pasts:
            return
        totals = [dim for n in masks for dim in self._dims[n][-1:] if isinstance(dim, str)]
        batch, new = self._dims[tokens][:2] if tokens else (1, 0)
        if isinstance(new, str) and any(re.fullmatch(r"\w+ ?\+ ?1", dim) for dim in totals):
            # A mask of "past + 1" declares a step of one token.
            self._sizes.setdefault(new, 1)
        known = [self._sizes[dim] for dim in pasts if dim in self._sizes]
        covered = [self._sizes[dim] for dim in totals if dim in self._sizes and dim != new]
        if known:
            self.past = known[0]
        elif covered and tokens:
            if isinstance(new, str):
                self._sizes.setdefault(new, max(covered[0] - _PAST_SIZE, 1))
            self.past = max(covered[0] - self._resolved(tokens)[1], 0)
        else:
            rows = self._sizes.get(batch, 1) if isinstance(batch, str) else batch
            is_step = self._sizes.get(str(new), new) == 1
            starts = self.has_prompt or (one_prompt and rows > 1 and not is_step)
            self.past = 0 if starts else _PAST_SIZE
        if one_prompt and self.past and isinstance(batch, str):
            self._sizes.setdefault(batch, 1)
        for dim in pasts:
            learn(self._sizes, dim, self.past)

    def _resolved(self, name: str, last: int | None = None) -> tuple[int, ...]:
        """The shape of an input. `last` is for a free last axis, whatever it is called."""
        if name in self._shapes:
            return self._shapes[name]
        dims = self._dims[name]
        if last is not None and dims and isinstance(dims[-1], str):
            dims = (*dims[:-1], last)
        return tuple(self._size(dim, axis, len(dims)) for axis, dim in enumerate(dims))

    def _size(self, dim: Dim, axis: int, rank: int) -> int:
        if isinstance(dim, int):
            return dim
        if dim not in self._sizes:
            for symbol in symbols_in(dim):
                if symbol not in self._sizes:
                    self._sizes[symbol] = self._fresh(symbol, axis, rank)
            self._sizes[dim] = max(evaluate(dim, self._sizes), 0)
        return self._sizes[dim]

    def _fresh(self, symbol: str, axis: int, rank: int) -> int:
        if self._like:
            return self._like[axis if rank == len(self._like) else 0]
        if is_made_up(symbol):
            for dims in self._dims.values():
                twin = str(dims[axis]) if axis < len(dims) else ""
                if twin in self._sizes and (axis == 0 or is_made_up(twin)):
                    return self._sizes[twin]
        is_small = _is_batch(symbol, axis, rank) or "channel" in symbol.lower()
        sizes: Iterator[int] = itertools.count(2) if is_small else itertools.count(11, 2)
        taken = set(self._sizes.values())
        return next(size for size in sizes if size not in taken)


def _is_batch(symbol: str, axis: int, rank: int) -> bool:
    if "batch" in symbol.lower():
        return True
    looks_like_one = _BATCH.fullmatch(symbol) or (rank > 1 and not _SEQUENCE.search(symbol))
    return axis == 0 and bool(looks_like_one)
