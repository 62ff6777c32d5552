"""The branches and bodies that no sample ran, and what they would have given."""

from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from inspector.analysis.shapes.trace import ShapeTrace
from inspector.base.progress import Progress
from inspector.base.walks import reachable
from inspector.diff.bodies.alignment import counterparts, go_alike
from inspector.diff.causes.cause import Cause
from inspector.diff.findings import UnrunBranch
from inspector.diff.outputs.whole import ModelSides, Outputs, judged
from inspector.diff.outputs.workload import answered
from inspector.diff.sides.onnx_model import FlatSide, ModelSide
from inspector.diff.static.changes import changed_places
from inspector.graph.graph import Graph
from inspector.graph.names import scope_name
from inspector.graph.node import Node, node_reads
from inspector.runtime.bodies.flat import Choice, Flat
from inspector.runtime.bodies.flattener import Plan
from inspector.runtime.connection import CrashError, ModelError
from inspector.runtime.inputs.entries import Sample

# Each costs a part of a run, and each trial a whole one.
_MOST_SAMPLES = 64
_MOST_TRIALS = 4
_MOST_FOUND = 3
# The share of the error that may be left when its cause is undone.
_LEFT = 0.1
# A branch that was only rewritten may round otherwise by this much.
_LEAST_ERROR = 1e-4

# On each side, outcomes by the key of their node.
_Forced = tuple[Mapping[str, int], Mapping[str, int]]


class _Course(NamedTuple):
    """How both sides ran on a sample, with the outcomes that were forced on each."""

    sample: Sample
    flats: tuple[Flat, Flat]
    forced: _Forced = ({}, {})


class _Gap(NamedTuple):
    """A graph that a side did not run. 0 is the reference."""

    side: int
    graph: str


class Branches:
    """Experiments on two flat sides, in which an If is forced to go the other way."""

    def __init__(self, sides: ModelSides, progress: Progress) -> None:
        self._sides, self._standard, self._progress = sides, sides.outputs.standard, progress
        self._both = sides.reference, sides.candidate
        self._worst = _Course(sides.worst, (sides.reference.flat, sides.candidate.flat))
        self._gaps: dict[_Gap, tuple[_Course, Choice]] = {}
        self._settled: set[_Gap] = set()
        # Filled by `unrun`: the first sample to run each differing graph that the worst did not.
        self.other_ways: list[Sample] = []

    def unrun(self) -> list[UnrunBranch]:
        """What differs and never ran. What agrees when it is forced was only rewritten."""
        if self._sides.reference.editable is None:
            return []  # A recording has only what ran.
        self._note(self._worst)
        samples = None if self._note_samples() else _MOST_SAMPLES
        found: list[UnrunBranch] = []
        trials = failing = 0
        while self._gaps and failing < _MOST_FOUND:
            gap, (course, choice) = next(iter(self._gaps.items()))
            outcomes = self._other_way(gap, course, choice)
            trials += 1
            forced = self._forced(course.sample, outcomes) if trials <= _MOST_TRIALS else None
            passes = forced is not None and forced.outputs.passes
            failing += not passes
            if forced is None or not passes or forced.outputs.error > _LEAST_ERROR:
                found.append(UnrunBranch(choice, gap.graph.rpartition("/")[2], forced, samples))
        return found

    def fixed(self, causes: Iterable[Cause]) -> list[Choice]:
        """The reference's If nodes that the candidate lacks, and whose other branch it computes."""
        flat = self._sides.reference.flat
        paired = {choice for choice, _ in counterparts(*self._worst.flats)}
        nodes = (n for c in causes if not c.is_rounding for n in c.region.reference_nodes)
        places = filter(None, (flat.places.get(node.label) for node in nodes))
        owners = {scope.owner for place in places for scope in place.scope.chain}
        lone = [c for c in flat.choices.values() if c.op == "If" and c not in paired]
        suspected = [choice for choice in lone if choice.place in owners]
        return list(filter(self._is_fixed, suspected[:_MOST_FOUND]))

    def _is_fixed(self, choice: Choice) -> bool:
        """Whether the candidate computes the branch that the reference did not take."""
        sample = self._worst.sample
        forced = self._forced(sample, ({choice.key: int(not choice.outcome)}, {}))
        if forced is None:
            return False
        # Any share of an infinite error would let the worst of branches pass.
        return forced.outputs.error < _LEFT * min(self._judged(self._worst).error, 1)

    def _note_samples(self) -> bool:
        """Whether it saw all that matter. Decoded steps are samples too."""
        sides, greedy = self._sides, self._standard.greedy
        steps = answered(sides.reference, sides.workload, self._progress, greedy)
        samples = sides.workload if greedy is None else steps
        with closing(steps):
            for done, sample in enumerate(samples if self._gaps else ()):
                if not self._gaps or done == _MOST_SAMPLES:
                    return not self._gaps
                if (sample.index, sample.step) != (sides.worst.index, sides.worst.step):
                    before = set(self._gaps)
                    with suppress(ModelError):
                        self._note(self._course(sample, ({}, {})))
                    if before - self._gaps.keys():
                        self.other_ways.append(sample)
        return True

    def _other_way(self, gap: _Gap, course: _Course, choice: Choice) -> _Forced:
        """The outcomes that lead into a gap, which is then settled on both sides."""
        pairs = (both for both in counterparts(*course.flats) if both[gap.side] is choice)
        forced = dict(course.forced[0]), dict(course.forced[1])
        both = next(pairs, None)
        is_alike = both is not None and go_alike(course.flats, *both)
        for side, each in enumerate(both) if both else [(gap.side, choice)]:
            if each.skipped and (is_alike or bool(each.outcome) == bool(choice.outcome)):
                forced[side][each.key] = int(not each.outcome)
                self._settle(_Gap(side, each.skipped))
        return forced

    def _forced(self, sample: Sample, forced: _Forced) -> ModelSides | None:
        """The sides with these branches forced. None if this sample cannot go that way."""
        try:
            course = self._course(sample, forced)
            outputs = self._judged(course)
        except (ModelError, CrashError):
            return None
        # Outside its domain, as below 0 for Log and Sqrt, any branch may give the same NaN.
        if outputs.passes and any(map(_is_all_nan, outputs.expected.values())):
            return None
        if outputs.passes:
            # The branch may have branches of its own.
            self._note(course)
        reference, candidate = map(FlatSide, (side.whole for side in self._both), course.flats)
        return replace(self._sides, reference=reference, candidate=candidate, outputs=outputs)

    def _judged(self, course: _Course) -> Outputs:
        both = zip(course.flats, self._both, strict=True)
        reference, candidate = (ModelSide(flat.model, side.options) for flat, side in both)
        # As a first step, it is judged on what it is given.
        answers = list(answered(reference, [replace(course.sample, step=0)], self._progress))
        return judged(candidate, answers, self._standard, self._progress)

    def _course(self, sample: Sample, forced: _Forced) -> _Course:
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
                is_new = gap not in self._settled and gap not in self._gaps
                if is_new and self._differs(gap, choice) and graph in self._reachable[side]:
                    self._gaps[gap] = course, choice

    def _settle(self, gap: _Gap) -> None:
        self._settled.add(gap)
        self._gaps.pop(gap, None)

    @cached_property
    def _changed(self) -> tuple[set[str], set[str]]:
        reference, candidate = (side.flat.original for side in self._both)
        return changed_places(reference, candidate, self._sides.interface, self._progress)

    @cached_property
    def _reachable(self) -> list[set[str]]:
        """The graphs that some input may run. Optimisers rightly drop the others."""
        from inspector.analysis.shapes.engine import trace_model

        def inner(trace: ShapeTrace) -> list[ShapeTrace]:
            return [body.trace for s in trace.steps for body in s.bodies if body.repeats != 0]

        mains = (trace_model(side.flat.original, {}, self._progress)[0] for side in self._both)
        return [{scope_name(trace.graph) for trace in reachable([main], inner)} for main in mains]

    def _differs(self, gap: _Gap, choice: Choice) -> bool:
        """Whether a branch differs: in the graph itself, in a function that it calls, or in what is
        computed for it alone.
        """
        side, changed = self._both[gap.side], self._changed[gap.side]
        model, places = side.flat.original, side.flat.places
        ran = {places[step.node.name].id for step in side.flow.steps}

        def needs(item: Graph | Node) -> list[Graph | Node]:
            if isinstance(item, Graph):
                return [tensor.producer for tensor in item.outputs if tensor.producer]
            makers = (tensor.producer for tensor in node_reads(item))
            own = (m for m in makers if m and (m.graph is item.graph or m.id not in ran))
            return [*own, *filter(None, (*item.subgraphs.values(), model.function(item)))]

        owner = model.node(choice.place.id)
        branch: list[Graph | Node] = [owner.subgraphs[gap.graph.rpartition("/")[2]]]
        ids = (scope_name(n) if isinstance(n, Graph) else n.id for n in reachable(branch, needs))
        return owner.id in changed or not changed.isdisjoint(ids)


def _is_all_nan(value: object) -> bool:
    is_float = isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.size > 0
    return is_float and bool(np.isnan(np.asarray(value)).all())
