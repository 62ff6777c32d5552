"""Inputs for the whole models, made to bring out a difference that the given ones did not."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from inspector.base.errors import InputError
from inspector.base.progress import Progress
from inspector.diff.search.edges import edge_values
from inspector.runtime.inputs import Partner
from inspector.runtime.inputs.elements import integer_range, is_float
from inspector.runtime.inputs.entries import Values
from inspector.runtime.inputs.generator import Generator, as_mask
from inspector.runtime.inputs.needs import Needs
from inspector.runtime.inputs.probes import switches
from inspector.runtime.inputs.probes.samples import further_samples
from inspector.runtime.inputs.probes.switches import Change
from inspector.runtime.inputs.roles import Role
from inspector.runtime.inputs.sizes import named_dims

# Times the largest given value: far enough to pass the bounds that models have, such as the 6 of
# a Relu6 or a norm's epsilon. The mildest come first, as a quantised model clips the others.
_SCALES = {1: "other", 4: "larger", 0.03: "smaller", 30: "much larger", 1e3: "huge", 1e-3: "tiny"}
_DATA = ("plain", "quiet", "positive", "cache")
# A longer input may not fit in memory, and then only an index reaches a table's row.
_LONGEST = 4096
_MOST_OF_A_KIND = 8
_MISSING_SHARE = 0.3


class Changes:
    """Labelled changes to one sample. Some may be empty."""

    def __init__(self, generator: Generator, start: Values) -> None:
        self._generator, self._needs = generator, generator.needs
        self._roles = generator.needs.roles
        self._chance = np.random.default_rng(generator.seed)
        arrays = {k: v for k, v in start.items() if k in self._roles and isinstance(v, np.ndarray)}
        self._arrays: dict[str, Any] = {k: v for k, v in arrays.items() if v.size}
        self._floats = {k: v for k, v in self._arrays.items() if is_float(v.dtype.name)}
        self._data = {k: v for k, v in self._floats.items() if self._roles[k].kind in _DATA}

    def quick(self) -> list[Change]:
        """A few, in which each input has other values once."""
        flags = switches.flag_changes(self._needs, self._arrays)
        return [*flags, *self._each_input(), *self._compared_numbers(), next(self._other_values())]

    def thorough(
        self, partner: Partner, numbers: Sequence[int], progress: Progress
    ) -> Iterator[Iterable[Change]]:
        """Groups of them, the cheapest first. The last replace the whole sample."""
        generator, needs, arrays = self._generator, self._needs, self._arrays
        graphs: list[tuple[Needs, Mapping[str, str]]] = [
            (needs, {name: name for name in needs.types}),
            (
                Needs(partner.model),
                {name: source for name, (source, _) in partner.sources.items()},
            ),
        ]
        yield self._holding(numbers)
        yield [*switches.flag_changes(needs, arrays), *switches.number_changes(arrays, graphs)]
        yield [*self._each_input(), *self._compared_numbers()]
        yield self._other_values()
        # Not every input can be generated.
        with suppress(InputError):
            generated = generator.samples()
            known = [feeds for _, feeds in generated]
            yield [*generated, *further_samples(generator, known, partner, progress).samples]
            yield list(_long_enough(numbers, generator))

    def edges(self) -> Iterator[Change]:
        """Equal values make pairs hard to tell apart, so these are tried only on a lead."""
        return zip(("round numbers", "zeros"), edge_values(self._data), strict=False)

    def missing(self, marks: Mapping[str, float]) -> Iterator[Change]:
        """These inputs with what marks a value as missing: in some places, and in all."""
        arrays = {name: value for name, value in self._floats.items() if name in marks}
        for share, label in ((_MISSING_SHARE, "some values missing"), (1, "all values missing")):
            changed = {name: value.copy() for name, value in arrays.items()}
            for name, value in changed.items():
                value[self._chance.random(value.shape) < share] = marks[name]
            yield label, changed

    def _holding(self, numbers: Sequence[int]) -> Iterator[Change]:
        for name, value in self._arrays.items():
            role = self._roles[name]
            if value.dtype.kind in "iuf" and role.kind in ("indices", "positions", "plain"):
                stop = np.inf if name in self._floats else integer_range(value.dtype).stop
                limit = min(role.limit or np.inf, stop)
                for number in [number for number in numbers if number < limit][:_MOST_OF_A_KIND]:
                    yield f"{name} = {number}", {name: np.full_like(value, number)}

    def _compared_numbers(self) -> Iterator[Change]:
        """Data at the numbers that the reference compares it with, which chance never hits."""
        arrays = self._arrays
        data = (name for name in arrays if self._roles[name].kind in ("plain", "lengths"))
        firsts = {name: arrays[name].flat[:1] for name in data}
        changes = switches.number_changes(firsts, [(self._needs, {name: name for name in firsts})])
        for label, changed in itertools.islice(changes, _MOST_OF_A_KIND):
            yield label, {name: np.full_like(arrays[name], v[0]) for name, v in changed.items()}

    def _each_input(self) -> Iterator[Change]:
        """Other values for the inputs that are no data, such as a mask that hid nothing."""
        for name, value in self._arrays.items():
            role = self._roles[name]
            if "mask" in role.kind and value.ndim:
                kept = np.arange(value.shape[-1]) < max(value.shape[-1] // 2, 1)
                mask = np.broadcast_to(as_mask(role, kept), value.shape).astype(value.dtype)
                yield f"{name} with its second half masked", {name: mask}
            elif role.kind == "factor":
                yield f"{name} a quarter larger", {name: np.asarray(value * 1.25, value.dtype)}
            elif role.kind == "lengths":
                yield f"shorter {name}", {name: np.asarray((value + 1) // 2, value.dtype)}
            elif value.dtype.kind in "iub" and role.kind in ("indices", "positions", "plain"):
                yield f"other {name}", {name: _other_integers(value, role, self._chance)}
                if role.kind == "indices" and role.limit:
                    yield switches.last_row(name, value, role.limit)

    def _other_values(self) -> Iterator[Change]:
        data = self._data
        for scale, word in _SCALES.items():
            noise = {}
            for name, value in data.items():
                peak = float(np.abs(value[np.isfinite(value)]).max(initial=0)) or 1
                noise[name] = self._chance.standard_normal(value.shape) * scale * peak
            # Of one sign too: for an input that must be positive, or an If that looks at a sum.
            for label, sign in (("", 0), (" positive", 1), (" negative", -1)):
                signed = {k: np.copysign(v, sign or v) for k, v in noise.items()}
                with np.errstate(over="ignore"):
                    changed = {k: np.asarray(v).astype(data[k].dtype) for k, v in signed.items()}
                yield f"{word}{label} values", changed


def _other_integers(value: Any, role: Role, chance: np.random.Generator) -> Any:
    if value.dtype == bool:
        return np.asarray(chance.integers(0, 2, value.shape), bool)
    limits = integer_range(value.dtype)
    if role.kind != "plain":
        low, high = 0, role.limit or int(value.max()) + 2
    elif value.itemsize == 1:
        # Bytes are pixels or quantised values, which use their whole range.
        low, high = limits.start, limits.stop
    else:
        high = 30 * (int(np.abs(value).max()) + 1)
        low = max(-high, limits.start)
    return np.asarray(chance.integers(low, min(high, limits.stop), value.shape), value.dtype)


def _long_enough(rows: Sequence[int], generator: Generator) -> Iterator[Change]:
    """A table of positions is read as far as the input is long."""
    needs = generator.needs
    dims = (dim for name, declared in needs.types.items() for dim in named_dims(name, declared))
    free = [d for d in dict.fromkeys(dims) if isinstance(d, str) and d not in generator.dims]
    for row in sorted(row for row in rows if row < _LONGEST)[:1]:
        for symbol in free[:_MOST_OF_A_KIND]:
            sized = Generator(needs, {**generator.dims, symbol: row + 1}, generator.seed)
            yield f"{symbol}={row + 1}", sized.complete({})
