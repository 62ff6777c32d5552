"""Warnings about branches and bodies that differ between two models, and that no sample ran."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from inspector.base.errors import RunError
from inspector.base.progress import Progress
from inspector.base.terms import option
from inspector.diff.bodies.alignment import counterparts
from inspector.diff.sides.onnx_model import ModelSide, ModelSides
from inspector.diff.static.changes import changed_places
from inspector.diff.verdict.tolerances import Tolerances
from inspector.diff.verdict.verdict import judge
from inspector.diff.verdict.workload import Sample
from inspector.graph.names import scope_name
from inspector.graph.node import Node, node_reads
from inspector.runtime.bodies.flat import Choice, Flat
from inspector.runtime.bodies.flattener import Plan
from inspector.runtime.connection import SetupError

# Each costs a part of a run, and each trial a whole one.
_MOST_SAMPLES = 64
_MOST_TRIALS = 4


class _Course(NamedTuple):
    """How both sides ran on a sample, with the outcomes that were forced on each."""

    sample: Sample
    flats: tuple[Flat, Flat]
    forced: tuple[Mapping[str, int], Mapping[str, int]] = ({}, {})


class _Gap(NamedTuple):
    """A graph that a side did not run. 0 is the reference."""

    side: int
    graph: str


def branch_warnings(sides: ModelSides, tolerances: Tolerances, progress: Progress) -> Iterator[str]:
    """A branch that differs is forced on both sides. If they match then, it was only rewritten."""
    return _Search(sides, tolerances, progress).warnings()


class _Search:
    def __init__(self, sides: ModelSides, tolerances: Tolerances, progress: Progress) -> None:
        self._sides, self._tolerances, self._progress = sides, tolerances, progress
        self._both = sides.reference, sides.candidate
        self._gaps: dict[_Gap, tuple[_Course, Choice]] = {}
        self._settled: set[_Gap] = set()

    def warnings(self) -> Iterator[str]:
        sides = self._sides
        self._note(_Course(sides.worst, (sides.reference.flat, sides.candidate.flat)))
        samples = iter(sides.workload if self._gaps else ())
        for sample in islice(samples, _MOST_SAMPLES):
            if self._gaps and sample.label != sides.worst.label:
                self._note(self._course(sample, ({}, {})))
        none = "No sample" if next(samples, None) is None else f"None of {_MOST_SAMPLES} samples"
        trials = 0
        while self._gaps:
            gap, (course, choice) = next(iter(self._gaps.items()))
            trials += 1
            result = self._trial(gap, course, choice, may_run=trials <= _MOST_TRIALS)
            if result is not None:
                part = gap.graph.rpartition("/")[2]
                yield (
                    f"{none} ran the {part} of {choice.title}, and the models differ "
                    f"there{result}. "
                    f"Give inputs that lead there, with {option('inputs')}."
                )

    def _trial(self, gap: _Gap, course: _Course, choice: Choice, may_run: bool) -> str | None:
        """What forcing the branch shows, or None if the outputs match."""
        pairs = (both for both in counterparts(*course.flats) if both[gap.side] is choice)
        chosen = dict(enumerate(next(pairs, ()))) or {gap.side: choice}
        forced = dict(course.forced[0]), dict(course.forced[1])
        for side, each in chosen.items():
            if each.outcome == choice.outcome:
                forced[side][each.key] = int(not each.outcome)
                self._settle(_Gap(side, each.skipped or ""))
        if not may_run:
            return ""
        try:
            course = self._course(course.sample, forced)
            flat = [
                ModelSide(f.model, s.options) for f, s in zip(course.flats, self._both, strict=True)
            ]
            verdict = judge(
                flat[0],
                flat[1],
                self._sides.interface,
                [course.sample],
                self._tolerances,
                self._progress,
            )
        except SetupError:
            raise
        except RunError:
            return ""
        if verdict.match:
            self._note(course)
            return None
        error = max((pair.error for pair in verdict.outputs), default=0.0)
        return f": forced to run it, their outputs have an error of {error:.2g}"

    def _course(
        self, sample: Sample, forced: tuple[Mapping[str, int], Mapping[str, int]]
    ) -> _Course:
        converted = self._sides.interface.for_candidate(sample)
        flats = (
            self._both[0].flattened(sample, self._progress, Plan(forced[0])),
            self._both[1].flattened(converted, self._progress, Plan(forced[1])),
        )
        return _Course(sample, flats, forced)

    def _note(self, course: _Course) -> None:
        for side, flat in enumerate(course.flats):
            for choice in flat.choices.values():
                self._settle(_Gap(side, choice.taken or ""))
            for graph, choice in {c.skipped: c for c in flat.choices.values() if c.skipped}.items():
                gap = _Gap(side, graph)
                if (
                    gap not in self._settled
                    and gap not in self._gaps
                    and self._differs(gap, choice)
                ):
                    self._gaps[gap] = course, choice

    def _settle(self, gap: _Gap) -> None:
        self._settled.add(gap)
        self._gaps.pop(gap, None)

    @cached_property
    def _changed(self) -> tuple[set[str], set[str]]:
        reference, candidate = (side.flat.original for side in self._both)
        return changed_places(reference, candidate, self._sides.interface, self._progress)

    def _differs(self, gap: _Gap, choice: Choice) -> bool:
        """In the graph itself, in a function that it calls, or in what is computed for it alone."""
        side, changed = self._both[gap.side], self._changed[gap.side]
        model, places = side.flat.original, side.flat.places
        ran = {places[step.node.name].id for step in side.flow.steps}
        owner = model.node(choice.place.id)
        if owner.id in changed:
            return True
        graphs, seen = [owner.subgraphs[gap.graph.rpartition("/")[2]]], {owner.id}
        nodes: list[Node] = []
        while graphs or nodes:
            if graphs:
                graph = graphs.pop()
                if scope_name(graph) in changed:
                    return True
                nodes += [t.producer for t in graph.outputs if t.producer]
            elif (node := nodes.pop()).id not in seen:
                seen.add(node.id)
                if node.id in changed:
                    return True
                makers = (tensor.producer for tensor in node_reads(node))
                nodes += [m for m in makers if m and (m.graph is node.graph or m.id not in ran)]
                graphs += filter(None, (*node.subgraphs.values(), model.function(node)))
        return False
