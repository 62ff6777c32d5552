"""The further samples themselves, as many as are quick to run."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from inspector.base.progress import SILENT, Progress
from inspector.runtime.inputs.generator import Generator
from inspector.runtime.inputs.needs import Needs, Partner
from inspector.runtime.inputs.probes import switches
from inspector.runtime.inputs.probes.graphs import Probed, Shapes
from inspector.runtime.inputs.probes.plan import ProbePlan, Setting

MOST_PROBES = 24
# In multiply-adds: about a second on two cores. A large model gets twice its first sample's.
_WORK = 4 * 10**10
# A size that is tried with no reason in the graph may take this share of it.
_LONG_SHARE = 8
_LARGEST_TENSOR = 2**25
_NUMBERED = re.compile(r"(?:s|u|unk__)\d+")


@dataclass(frozen=True)
class Probes:
    samples: list[tuple[str, dict[str, Any]]]
    # For each threshold that would take too long, the least sizes that pass it.
    untried: list[dict[str, int]]


def further_samples(
    generator: Generator,
    known: Sequence[Mapping[str, Any]],
    partner: Partner | None = None,
    progress: Progress = SILENT,
) -> Probes:
    """The samples to add. `known` are the samples that the generator has made so far."""
    needs = generator.needs
    graphs = [Probed(needs, {name: (name, None) for name in needs.types}, progress)]
    if partner is not None:
        graphs.append(Probed(Needs(partner.model), partner.sources, progress))
    plan = ProbePlan(generator, graphs)
    changes, unpadded = [*_value_changes(graphs, known[0])], switches.mask_changes(needs, known[0])
    if not (changes or unpadded or plan.has_knobs):
        # Neither graph need be traced.
        return Probes([], [])
    progress.report("Choosing further samples")
    chosen = _Selection(generator, plan, graphs, known, progress)
    differing, shared = plan.crossings()
    for change in changes:
        chosen.add_values(*change)
    for setting in differing[: MOST_PROBES // 2]:
        chosen.add_sizes(setting, is_threshold=True)
    for setting in plan.variations():
        chosen.add_sizes(setting)
    for change in unpadded:
        chosen.add_values(*change)
    for settings in plan.long_ones():
        any(chosen.add_sizes(setting, share=_LONG_SHARE) for setting in settings)
    for setting in (*differing[MOST_PROBES // 2 :], *shared):
        chosen.add_sizes(setting, is_threshold=setting in differing)
    return Probes(chosen.samples, list(chosen.untried.values()))


def _value_changes(graphs: list[Probed], first: Mapping[str, Any]) -> Iterator[switches.Change]:
    needs = graphs[0].needs
    yield from switches.flag_changes(needs, first)
    yield from switches.number_changes(first, [(graph.needs, graph.sources) for graph in graphs])
    for other in graphs[1:]:
        yield from switches.index_changes(first, needs, other.needs, other.sources)
    if any(graph.branches_on_data for graph in graphs):
        yield from switches.data_changes(needs, first)


class _Selection:
    """The samples to add: each that is new, fits the declared shapes, and is quick enough."""

    def __init__(
        self,
        generator: Generator,
        plan: ProbePlan,
        graphs: list[Probed],
        known: Sequence[Mapping[str, Any]],
        progress: Progress,
    ) -> None:
        self._progress = progress
        self._generator, self._plan, self._graphs, self._known = generator, plan, graphs, known
        self.samples: list[tuple[str, dict[str, Any]]] = []
        self.untried: dict[object, dict[str, int]] = {}
        first = plan.shapes(plan.start)
        self._tried = [first]
        self._prices = [graph.price(first) for graph in graphs]
        self._broken = [graph.broken_dims(first) for graph in graphs]
        self._first_work = max(price.work for price in self._prices)
        self._budget = self._left = max(_WORK, 2 * self._first_work)
        self._largest = max(_LARGEST_TENSOR, *(price.largest * 5 // 4 for price in self._prices))

    def add_values(self, label: str, changed: dict[str, Any]) -> None:
        first = self._known[0]
        values = {**first, **changed}
        earlier = (*self._known, *(sample for _, sample in self.samples))
        is_new = not any(all(_same(values[name], old[name]) for name in values) for old in earlier)
        if is_new and self._spend(self._first_work):
            self.samples.append((label, values))

    def add_sizes(self, setting: Setting, *, share: int = 1, is_threshold: bool = False) -> bool:
        """A sample that is too dear as it is may do with a batch of one."""
        self._progress.check()
        alone = {symbol: 1 for knob in self._plan.batches for symbol in knob} | setting.dims
        for dims in (setting.dims, alone):
            shapes = self._plan.shapes_at(dims)
            if shapes in self._tried or not self._allows(shapes):
                return shapes in self._tried
            prices = [graph.price(shapes) for graph in self._graphs]
            if prices[0].vanished > self._prices[0].vanished:
                return False
            work = max(price.work for price in prices)
            fits = all(price.largest <= self._largest for price in prices)
            if fits and work * share <= self._budget and self._spend(work):
                self._tried.append(shapes)
                base = self._generator
                made = Generator(base.needs, {**base.dims, **dims}, base.seed)
                shown = (
                    {k[0]: 1 for k in self._plan.batches} if dims is alone else {}
                ) | setting.shown
                label = ", ".join(f"{_title(n, base.needs)}={size}" for n, size in shown.items())
                self.samples.append((label, made.complete({})))
                return True
        if is_threshold:
            self.untried.setdefault(setting.knobs, setting.shown)
        return False

    def _allows(self, shapes: Shapes) -> bool:
        both = zip(self._graphs, self._broken, strict=True)
        return all(graph.broken_dims(shapes) <= broken for graph, broken in both)

    def _spend(self, work: int) -> bool:
        if work > self._left or len(self.samples) >= MOST_PROBES:
            return False
        self._left -= work
        return True


def _title(symbol: str, needs: Needs) -> str:
    """A dimension that an exporter has only numbered goes by its place."""
    if _NUMBERED.fullmatch(symbol):
        for name, declared in needs.types.items():
            if symbol in (shape := declared.shape or ()):
                return f"{name}.shape[{shape.index(symbol)}]"
    return symbol


def _same(first: Any, second: Any) -> bool:
    return first is second or (isinstance(first, np.ndarray) and np.array_equal(first, second))
