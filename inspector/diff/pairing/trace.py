"""The reference's run, with every live value kept, indexed for the search for partners."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

from inspector.analysis.operands import plain_op
from inspector.analysis.shapes import Shapes, infer_shapes
from inspector.base.progress import Progress
from inspector.diff.pairing.previews import (
    Form,
    form_of,
)
from inspector.diff.pairing.thresholds import (
    FUTURE,
    MOST_BELOW,
)
from inspector.diff.results import Pair
from inspector.runtime.evaluation import Evaluation
from inspector.runtime.flow import Flow, Step
from inspector.runtime.held import Held, Preview
from inspector.runtime.recording import Recording


class ReferenceTrace:
    """The reference's live values, by what makes them and by what lies below them.

    Exporters repeat nodes, and optimisers merge them. So equal tensors that one operator makes
    from the same inputs form a *group*, which its first member leads.
    """

    def __init__(
        self, evaluation: Evaluation, progress: Progress, recording: Recording | None = None
    ) -> None:
        self.evaluation = evaluation
        self.flow = flow = evaluation.flow
        # The graph, if it is the record of one run. It then knows the calls that it came from.
        self.recording = recording
        kept = {*flow.varying, *flow.outputs}
        with evaluation.stepper.remembering():
            for step in flow.varying_steps:
                progress.report("Tracing the reference", step.index, len(flow.steps))
                evaluation.advance(step, keep=kept)
        self._leaders: dict[str, str] = {}
        self._groups: dict[str, list[str]] = {}
        self._by_recipe: defaultdict[Any, list[str]] = defaultdict(list)
        self._by_values: defaultdict[Any, list[str]] = defaultdict(list)
        # Of each tensor that can be paired.
        self._form_of: dict[str, Form] = {}
        self._index()
        self.forms = set(self._form_of.values())
        self.ops = {step.op for step in flow.steps}
        self.families = {kind for _, kind in self.forms}

    def preview(self, name: str) -> Preview:
        return self.evaluation.previews[name]

    def held(self, name: str) -> Held:
        held = self.evaluation.value(name)
        assert held is not None
        return held

    def is_pairable(self, name: str) -> bool:
        preview = self.evaluation.previews.get(name)
        is_plain = name in self.flow.level and name not in self.flow.blocked
        return is_plain and preview is not None and preview.elements is not None

    def leader(self, name: str) -> str:
        return self._leaders.get(name, name)

    def group(self, name: str) -> Sequence[str]:
        return self._groups.get(self.leader(name), (name,))

    def twins(
        self, step: Step, output: str, partners: Iterable[str], preview: Preview
    ) -> Iterable[Sequence[str]]:
        """What the same operator makes from the `partners` of a candidate step's live inputs.

        First come those that look just like `preview`, which spares a search among thousands.
        """
        recipe = self._recipe(step, output, partners)
        yield self._by_values.get((recipe, preview.fingerprint), ())
        yield self._by_recipe.get(recipe, ())

    def made_by(self, op: str, source: str) -> Sequence[str]:
        """What an operator makes from one live tensor."""
        return self._by_recipe.get((op, 0, (self.leader(source),)), ())

    @cached_property
    def by_future(self) -> dict[tuple[int, Form], list[str]]:
        """The tensors that have one form, and after which the same operators come."""
        found = defaultdict(list)
        for name, form in self._form_of.items():
            found[self.flow.future(name, FUTURE), form].append(name)
        return dict(found)

    @cached_property
    def shapes(self) -> Shapes:
        """What the sizes can be on other inputs."""
        return infer_shapes(self.flow.model)

    def in_order(self, pairs: Iterable[Pair]) -> list[Pair]:
        maker = self.flow.maker
        return sorted(pairs, key=lambda p: maker[p.reference].index if p.reference in maker else -1)

    def below(self, sources: Iterable[str], hops: int) -> dict[Form, list[str]]:
        """The tensors that depend on any of `sources`, nearest first."""
        found: defaultdict[Form, list[str]] = defaultdict(list)
        wave = [member for source in sources for member in self.group(source)]
        seen = set(wave)
        for _ in range(hops):
            steps = [s for name in wave for s in self.flow.readers.get(name, ())[:MOST_BELOW]]
            made = dict.fromkeys(name for step in steps if step.live_reads for name in step.outputs)
            wave = [name for name in made if name not in seen]
            seen.update(wave)
            for name in filter(self._form_of.__contains__, wave):
                found[self._form_of[name]].append(name)
            if not wave or len(seen) > MOST_BELOW:
                break
        return found

    def region_size(self, name: str, is_paired: Callable[[str], bool], limit: int) -> int:
        """How many live steps lie between a tensor and those that have partners, up to `limit`."""
        steps: set[Step] = set()
        pending = [name]
        while pending and len(steps) < limit:
            step = self.flow.maker.get(pending.pop())
            if step is not None and step not in steps:
                steps.add(step)
                pending += [r for r in step.live_reads if not is_paired(r)]
        return len(steps)

    def _recipe(self, step: Step, output: str, live_reads: Iterable[str]) -> Any:
        # Sorted, so that a step with swapped inputs still finds its twin.
        sources = tuple(sorted(map(self.leader, live_reads)))
        op = plain_op(step.op) if step.op.startswith("Q") else step.op
        return op, step.outputs.index(output), sources

    def _index(self) -> None:
        first_with: dict[Any, str] = {}
        for step in self.flow.steps:
            for name in filter(self.is_pairable, step.outputs):
                preview = self.preview(name)
                recipe = self._recipe(step, name, step.live_reads)
                self._by_recipe[recipe].append(name)
                self._by_values[recipe, preview.fingerprint].append(name)
                self._form_of[name] = form_of(preview)
                leader = first_with.setdefault((recipe, preview.dtype, preview.fingerprint), name)
                if leader != name and self.held(leader).error_of(self.held(name)).result() == 0:
                    self._leaders[name] = leader
                    self._groups.setdefault(leader, [leader]).append(name)


def unequal_ops(*flows: Flow) -> set[str]:
    """The operators of which one model has more nodes than the other."""
    own, other = (
        Counter(plain_op(node.op) for graph in flow.model.graphs() for node in graph.nodes)
        for flow in flows
    )
    return {op for op in own | other if own[op] != other[op]}
