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


def quick_inputs(generator: Generator, start: Values) -> list[Change]:
    """A few labelled changes to `start`, in which each input has other values once."""
    needs = generator.needs
    arrays, chance = _arrays(start, needs), np.random.default_rng(generator.seed)
    changes = [
        *switches.flag_changes(needs, arrays),
        *_each_input(arrays, needs, chance),
        *_compared_numbers(arrays, needs),
        next(_other_values(arrays, needs, chance)),
    ]
    return [(label, changed) for label, changed in changes if changed]


def edge_inputs(generator: Generator, start: Values) -> list[Change]:
    """Equal values make pairs hard to tell apart, so these are tried only on a lead."""
    data = _data(_arrays(start, generator.needs), generator.needs)
    return [("zeros" if n else "round numbers", each) for n, each in enumerate(edge_values(data))]


def other_inputs(
    generator: Generator, partner: Partner, start: Values, rows: Sequence[int], progress: Progress
) -> Iterator[list[Change]]:
    """Groups of labelled changes to `start`, the cheapest first. Each is made when it is due.

    The last replace it whole by generated inputs. `rows` differ in some table.
    """
    needs = generator.needs
    arrays, chance = _arrays(start, needs), np.random.default_rng(generator.seed)
    graphs: list[tuple[Needs, Mapping[str, str]]] = [
        (needs, {name: name for name in needs.types}),
        (Needs.of(partner.model), {name: source for name, (source, _) in partner.sources.items()}),
    ]
    groups: list[Iterable[Change]] = [
        _asking_for(rows, arrays, needs),
        [*switches.flag_changes(needs, arrays), *switches.number_changes(arrays, graphs)],
        [*_each_input(arrays, needs, chance), *_compared_numbers(arrays, needs)],
        _other_values(arrays, needs, chance),
    ]
    for group in groups:
        yield [(label, changed) for label, changed in group if changed]
    # Not every input can be generated.
    with suppress(InputError):
        generated = generator.samples()
        known = [feeds for _, feeds in generated]
        yield [*generated, *further_samples(generator, known, partner, progress).samples]
        yield list(_long_enough(rows, generator))


def _arrays(feeds: Values, needs: Needs) -> dict[str, Any]:
    arrays = {k: v for k, v in feeds.items() if k in needs.roles and isinstance(v, np.ndarray)}
    return {name: value for name, value in arrays.items() if value.size}


def _data(arrays: Mapping[str, Any], needs: Needs) -> dict[str, Any]:
    floats = {name: value for name, value in arrays.items() if is_float(value.dtype.name)}
    return {name: value for name, value in floats.items() if needs.roles[name].kind in _DATA}


def _asking_for(rows: Sequence[int], arrays: Mapping[str, Any], needs: Needs) -> Iterator[Change]:
    for name, value in arrays.items():
        role = needs.roles[name]
        if value.dtype.kind in "iu" and role.kind in ("indices", "positions", "plain"):
            limit = min(role.limit or np.inf, integer_range(value.dtype).stop)
            for row in [row for row in rows if row < limit][:_MOST_OF_A_KIND]:
                yield f"{name} = {row}", {name: np.full_like(value, row)}


def _compared_numbers(arrays: Mapping[str, Any], needs: Needs) -> Iterator[Change]:
    """Data at the numbers that the reference compares it with, which chance never hits."""
    data = (name for name in arrays if needs.roles[name].kind in ("plain", "lengths"))
    firsts = {name: arrays[name].flat[:1] for name in data}
    changes = switches.number_changes(firsts, [(needs, {name: name for name in firsts})])
    for label, changed in itertools.islice(changes, _MOST_OF_A_KIND):
        yield label, {name: np.full_like(arrays[name], value[0]) for name, value in changed.items()}


def _each_input(
    arrays: Mapping[str, Any], needs: Needs, chance: np.random.Generator
) -> Iterator[Change]:
    """Other values for the inputs that are no data, such as a mask that hid nothing."""
    for name, value in arrays.items():
        role = needs.roles[name]
        if "mask" in role.kind and value.ndim:
            kept = np.arange(value.shape[-1]) < max(value.shape[-1] // 2, 1)
            mask = np.broadcast_to(as_mask(role, kept), value.shape).astype(value.dtype)
            yield f"{name} with its second half masked", {name: mask}
        elif role.kind == "factor":
            yield f"{name} a quarter larger", {name: np.asarray(value * 1.25, value.dtype)}
        elif role.kind == "lengths":
            yield f"shorter {name}", {name: np.asarray((value + 1) // 2, value.dtype)}
        elif value.dtype.kind in "iub" and role.kind in ("indices", "positions", "plain"):
            yield f"other {name}", {name: _other_integers(value, role, chance)}
            if role.kind == "indices" and role.limit:
                last = value.copy()
                last.flat[-1] = min(role.limit, integer_range(value.dtype).stop) - 1
                yield f"{name} up to {last.flat[-1]}", {name: last}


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


def _other_values(
    arrays: Mapping[str, Any], needs: Needs, chance: np.random.Generator
) -> Iterator[Change]:
    data = _data(arrays, needs)
    for scale, word in _SCALES.items():
        noise = {}
        for name, value in data.items():
            peak = float(np.abs(value[np.isfinite(value)]).max(initial=0)) or 1
            noise[name] = chance.standard_normal(value.shape) * scale * peak
        # Of one sign too: for an input that must be positive, or an If that looks at a sum.
        for sign, signed in (("", np.positive), (" positive", np.abs), (" negative", _negative)):
            with np.errstate(over="ignore"):
                changed = {k: np.asarray(signed(v)).astype(data[k].dtype) for k, v in noise.items()}
            yield f"{word}{sign} values", changed


def _negative(values: Any) -> Any:
    return -np.abs(values)


def _long_enough(rows: Sequence[int], generator: Generator) -> Iterator[Change]:
    """A table of positions is read as far as the input is long."""
    needs = generator.needs
    dims = (dim for name, declared in needs.types.items() for dim in named_dims(name, declared))
    free = [d for d in dict.fromkeys(dims) if isinstance(d, str) and d not in generator.dims]
    for row in sorted(row for row in rows if row < _LONGEST)[:1]:
        for symbol in free[:_MOST_OF_A_KIND]:
            sized = Generator(needs, {**generator.dims, symbol: row + 1}, generator.seed)
            yield f"{symbol}={row + 1}", sized.complete({})
