"""Which sizes to try, most telling first."""

import bisect
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple, TypeAlias

from inspector.analysis.shapes.sizes import Expression, Size, symbols_in, value_of
from inspector.runtime.inputs.generator import Generator
from inspector.runtime.inputs.probes.graphs import Probed, Shapes
from inspector.runtime.inputs.probes.landmarks import LARGEST_SIZE
from inspector.runtime.inputs.sizes import Sizes

# Free dimensions that have one size in the first sample. They may have to, so they move together.
Knob: TypeAlias = tuple[str, ...]

_MOST_KNOBS = 8
_MOST_THRESHOLDS = 64
_LONGEST_PERIOD = 512
_MOST_REMAINDERS = 4
_LONG_SIZES = (521, 131)


class Setting(NamedTuple):
    """One size for some knobs. The others keep theirs."""

    knobs: tuple[Knob, ...]
    size: int

    @property
    def dims(self) -> dict[str, int]:
        return {symbol: self.size for knob in self.knobs for symbol in knob}

    @property
    def shown(self) -> dict[str, int]:
        """The sizes to name. Each layer of a cache may have a symbol of its own."""
        return {knob[0]: self.size for knob in self.knobs}


class ProbePlan:
    """The settings for one generator and the graphs that get its samples."""

    def __init__(self, generator: Generator, graphs: Sequence[Probed]) -> None:
        self._generator, self._graphs = generator, graphs
        self.shapes = cache(lambda setting: self.shapes_at(setting.dims))
        self._first = first = self._sizes({})
        groups: dict[int, list[str]] = {}
        for symbol, size in first.symbols.items():
            if symbol not in generator.dims and symbol not in first.fixed:
                groups.setdefault(size, []).append(symbol)
        self._knobs = {tuple(knob): size for size, knob in list(groups.items())[:_MOST_KNOBS]}
        self.has_knobs = bool(groups)
        self.start = Setting((), 0)
        self.batches = [knob for knob in self._knobs if knob[0] in first.batches]
        self._lengths = [knob for knob in self._knobs if knob not in self.batches]

    def crossings(self) -> tuple[list[Setting], list[Setting]]:
        """The sizes next to each threshold: those of one graph alone, and those of all."""
        found = [dict.fromkeys(self._crossings(graph)) for graph in self._graphs]
        counts = Counter(setting for settings in found for setting in settings)
        ordered = sorted(counts, key=lambda setting: setting.size)
        shared = [setting for setting in ordered if counts[setting] == len(found)]
        return [setting for setting in ordered if setting not in shared], shared

    def variations(self) -> Iterator[Setting]:
        """An empty cache; sizes that strides do not divide; larger ones that they do; and 1."""
        yield from (Setting((knob,), 0) for knob in self._knobs if knob[0] in self._first.pasts)
        for knob in self._knobs:
            yield from self._remainders(knob)
        yield from (Setting((k,), size + self._period(k)) for k, size in self._knobs.items())
        yield from (Setting((knob,), 1) for knob in self._knobs if self._period(knob) == 1)

    def long_ones(self) -> Iterator[list[Setting]]:
        """Long settings, for limits that no inference shows.

        Of each list, the first that is cheap will do.
        """
        # A long cache of noise only magnifies rounding.
        for knob in (knob for knob in self._lengths if knob[0] not in self._first.pasts):
            size, period = self._knobs[knob], self._period(knob)
            sizes = (long + (size - long) % period for long in _LONG_SIZES if long > 2 * size)
            yield [Setting((knob,), long) for long in sizes]

    def _crossings(self, graph: Probed) -> Iterator[Setting]:
        marks = graph.landmarks
        for gap in list(marks.thresholds)[:_MOST_THRESHOLDS]:
            knobs = self._moving(graph, gap, self._knobs)
            alone = [s for knob in knobs for s in self._around(graph, gap, (knob,))]
            yield from alone or self._around(graph, gap, tuple(knobs))
        # Small numbers that meet positions are mostly axes, and the first sample passes them.
        ahead = [gap for gap in marks.bounds if self._value(graph, gap, self.start) <= 0]
        # A batch meets them only as part of a shape, but a first axis need not be a batch.
        counted = [knob for knob in self._knobs if "batch" not in knob[0].lower()] or self._knobs
        for gap in ahead[:_MOST_THRESHOLDS]:
            for knob in self._moving(graph, gap, counted):
                yield from self._around(graph, gap, (knob,))

    def _moving(self, graph: Probed, size: Size, knobs: Iterable[Knob]) -> list[Knob]:
        """The knobs that a size depends on. None if it also depends on data."""
        symbols, first = symbols_in(size), graph.symbols(self.shapes(self.start))
        if not symbols <= set(first):
            return []
        moved = {knob: self.shapes(Setting((knob,), self._knobs[knob] + 100)) for knob in knobs}
        return [
            knob
            for knob, shapes in moved.items()
            if any(graph.symbols(shapes)[symbol] > first[symbol] + 50 for symbol in symbols)
        ]

    def _around(self, graph: Probed, gap: Expression, knobs: tuple[Knob, ...]) -> list[Setting]:
        """The first size past a threshold, the one that is on it, and the last before it."""

        def sign(size: int) -> int:
            return max(-1, min(self._value(graph, gap, Setting(knobs, size)), 1))

        before, after = sign(1), sign(LARGEST_SIZE)
        if not knobs or before == after:
            return []
        sizes = range(LARGEST_SIZE + 1)
        past = bisect.bisect_left(sizes, True, 1, key=lambda size: sign(size) == after)
        on = bisect.bisect_left(sizes, True, 1, past, key=lambda size: sign(size) != before)
        starts_before = all(self._knobs[knob] < on for knob in knobs)
        wanted = {past, min(on, past - 1) if starts_before else on, on - (not starts_before)}
        return [Setting(knobs, size) for size in sorted(wanted) if size > 0]

    def _remainders(self, knob: Knob) -> Iterator[Setting]:
        """Few sizes at which each division is exact, and just short of it.

        Two roundings of one quotient that differ anywhere differ at one of those.
        """
        divisions, first = self._divisions(knob), self._knobs[knob]

        def reached(size: int) -> set[tuple[int, int]]:
            value = partial(self._value, setting=Setting((knob,), size))
            rests = [(value(graph, top) % by, by) for graph, top, by in divisions]
            return {(n, rest) for n, (rest, by) in enumerate(rests) if rest in (0, by - 1)}

        seen = reached(first)
        gains = {size: reached(size) for size in range(first + 1, first + self._period(knob))}
        for _ in range(_MOST_REMAINDERS):
            best = max(gains, key=lambda size: len(gains[size] - seen), default=None)
            if best is None or gains[best] <= seen:
                return
            seen |= gains[best]
            yield Setting((knob,), best)

    def _divisions(self, knob: Knob) -> list[tuple[Probed, Size, int]]:
        return [
            (graph, top, by)
            for graph in self._graphs
            for top, by in list(graph.landmarks.divisions)[:_MOST_THRESHOLDS]
            if 1 < by <= _LONGEST_PERIOD and self._moving(graph, top, [knob])
        ]

    def _period(self, knob: Knob) -> int:
        """After how many sizes the remainders come round again."""
        divisors = [by for _, _, by in self._divisions(knob)]
        return period if (period := math.lcm(*divisors)) <= _LONGEST_PERIOD else max(divisors)

    def _value(self, graph: Probed, size: Size, setting: Setting) -> int:
        symbols = graph.symbols(self.shapes(setting))
        return value_of(size, lambda name: symbols.get(name, 0))

    def shapes_at(self, dims: dict[str, int]) -> Shapes:
        sizes = self._sizes(dims)
        return {name: sizes.shape(name) for name in self._generator.needs.types}

    def _sizes(self, dims: dict[str, int]) -> Sizes:
        needs = self._generator.needs
        sizes = Sizes(needs.types, {**self._generator.dims, **dims}, {})
        sizes.choose(needs)
        return sizes
