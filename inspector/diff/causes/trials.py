"""Trials: one side of a region, run again on the reference's values with something changed."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from onnx import NodeProto, helper, numpy_helper

from inspector.base.errors import InspectorError, is_debugging
from inspector.diff.causes.lineup import Lineup
from inspector.diff.region import Region
from inspector.diff.regions.partition import Partition
from inspector.graph.node import Node
from inspector.graph.tensor import Constant
from inspector.graph.weights import read_values
from inspector.runtime.connection import ModelError
from inspector.runtime.evaluation import Evaluation
from inspector.runtime.flow import Step
from inspector.runtime.held import Held

# It gives a value, and may read those that the trial has so far. None if it cannot.
Supply: TypeAlias = Callable[["Trial"], Held | None]


@dataclass
class Alteration:
    """What a trial does otherwise than the model. Nodes are known by their `id()`."""

    # None removes the attribute, or leaves the input out.
    attributes: dict[tuple[int, str], Any] = field(default_factory=dict)
    inputs: dict[tuple[int, int], Supply | None] = field(default_factory=dict)
    # By tensor. It is asked after the tensor's own node has run, so it may build on that value.
    values: dict[str, Supply] = field(default_factory=dict)

    @classmethod
    def joined(cls, parts: Iterable[Alteration]) -> Alteration:
        whole = cls()
        for part in parts:
            whole.attributes |= part.attributes
            whole.inputs |= part.inputs
            whole.values |= part.values
        return whole


class Trial:
    """A run of some steps. What the alteration does not reach comes from `base`."""

    def __init__(self, base: Evaluation, steps: Sequence[Step], alteration: Alteration) -> None:
        self.base, self._alteration = base, alteration
        self.values: dict[str, Held | None] = {}
        made = {name for step in steps for name in step.outputs}
        self._supply(name for name in alteration.values if name not in made)
        edited = {node for node, _ in (*alteration.attributes, *alteration.inputs)}
        for step in steps:
            if id(step.node) in edited:
                self._run(step, *self._edited(step.node))
            elif (
                step.live_reads
                or step is steps[-1]
                or not self.values.keys().isdisjoint(step.reads)
            ):
                self._run(step, None, {})
            self._supply(name for name in step.outputs if name in alteration.values)

    def value(self, name: str) -> Held | None:
        return self.values[name] if name in self.values else self.base.value(name)

    def _supply(self, names: Iterable[str]) -> None:
        for name in names:
            self.values[name] = self._alteration.values[name](self)

    def _run(self, step: Step, proto: NodeProto | None, fed: Mapping[str, Held | None]) -> None:
        given = {name: self.values[name] for name in step.reads if name in self.values} | dict(fed)
        self.values |= dict.fromkeys(step.outputs) | self.base.tried(step, given, proto)

    def _edited(self, node: Node) -> tuple[NodeProto, dict[str, Held | None]]:
        proto = NodeProto()
        proto.CopyFrom(self.base.stepper.proto_of(node))
        for (owner, name), value in self._alteration.attributes.items():
            if owner == id(node):
                _set_attribute(proto, name, value)
                if name == "training_mode":
                    # In training a norm must give its statistics, and otherwise it must not.
                    proto.output[1:] = (
                        ["mean of the trial", "variance of the trial"] if value else []
                    )
        fed = {}
        for (owner, slot), supply in self._alteration.inputs.items():
            if owner == id(node):
                proto.input.extend([""] * (slot + 1 - len(proto.input)))
                proto.input[slot] = "" if supply is None else f"input {slot} of the trial"
                if supply is not None:
                    fed[proto.input[slot]] = supply(self)
        return proto, fed


class Trials:
    """One region, ready for trials of either side."""

    def __init__(self, region: Region, partition: Partition) -> None:
        self.region, self.partition, self.trace = region, partition, partition.trace
        # Forks, so that what the trials compute is freed with them.
        self.reference, self.candidate = self.trace.evaluation.fork(), partition.evaluation.fork()

    @cached_property
    def lineup(self) -> Lineup:
        return Lineup(self.region, self.reference.flow, self.candidate.flow)

    @cached_property
    def reference_steps(self) -> list[Step]:
        return self.reference.flow.steps_of(self.region.reference_closure)

    @cached_property
    def candidate_steps(self) -> list[Step]:
        return self.candidate.flow.steps_of(self.region.candidate_closure)

    def candidate_error(self, alteration: Alteration) -> float | None:
        """`created` with the candidate altered. None if it does not run so."""
        return self.error(self._expected(), self.candidate_results(alteration))

    def candidate_change(self, alteration: Alteration) -> float | None:
        """How far the candidate's own results move when it is altered."""
        return self.error(*map(self.candidate_results, (Alteration(), alteration)))

    def reference_error(self, alteration: Alteration) -> float | None:
        """How far the reference's own results move when it is altered."""
        trial = Trial(self.reference, self.reference_steps, alteration)
        return self.error(self._expected(), [trial.value(k.reference) for k in self.region.outputs])

    def reference_value(self, name: str, given: Mapping[str, Held]) -> Held | None:
        """What the reference's nodes make of the `given` values, and of the region's inputs."""
        if name in given:
            return given[name]
        borders = {pair.reference for pair in self.region.inputs}
        if name in borders:
            return self.reference.value(name)
        steps, _ = self.reference.flow.ancestors([name], lambda n: n in given or n in borders)
        made = {output for step in steps for output in step.outputs}
        values = {key: constantly(held) for key, held in given.items() if key not in made}
        return Trial(self.reference, steps, Alteration(values=values)).value(name)

    def result(self, name: str) -> Held | None:
        """What the candidate's nodes make for a tensor, of the reference's values."""
        return Trial(self.candidate, self.candidate_steps, Alteration()).value(name)

    def reference_on(self, values: Mapping[str, Held], steps: Iterable[Step]) -> Trial:
        """A run of those of the reference's steps that other `values` reach."""
        reached, due = set(values), []
        for step in steps:
            if not reached.isdisjoint(step.reads):
                reached.update(step.outputs)
                due.append(step)
        given = {name: constantly(held) for name, held in values.items()}
        return Trial(self.reference, due, Alteration(values=given))

    def fed(self, values: Mapping[str, Any]) -> tuple[list[Held | None], Alteration]:
        """The reference's results if its tensors, at the inputs or above, hold other arrays.

        With them comes what feeds the candidate's side likewise.
        """
        inputs, hold = self.region.inputs, self.reference.stepper.hold
        below = [pair.reference for pair in inputs if values and pair.reference not in values]
        above, _ = self.reference.flow.ancestors(below, values.__contains__)
        steps = dict.fromkeys((*above, *self.reference_steps))
        trial = self.reference_on({name: hold(value) for name, value in values.items()}, steps)
        feed = Alteration()
        for pair in (pair for pair in inputs if pair.reference in trial.values):
            feed.values[pair.candidate] = constantly(pair.stand_in(trial.value(pair.reference)))
        return [trial.value(pair.reference) for pair in self.region.outputs], feed

    def results_on(self, values: Mapping[str, Any]) -> list[Any]:
        """Each side's first result, if it is `fed` these. Both are laid out alike."""
        expected, feed = self.fed(values)
        return [fetched(expected[0]), fetched(self.candidate_results(feed)[0])]

    def array(self, name: str) -> Any:
        """A value of the reference, or None."""
        return fetched(self.reference.value(name))

    def _expected(self) -> list[Held | None]:
        return [self.reference.value(pair.reference) for pair in self.region.outputs]

    def candidate_results(self, alteration: Alteration) -> list[Held | None]:
        trial = Trial(self.candidate, self.candidate_steps, alteration)
        return [
            (held := trial.value(pair.candidate)) and pair.relation.held_to_reference(held)
            for pair in self.region.outputs
        ]

    def error(self, wanted: list[Held | None], results: list[Held | None]) -> float | None:
        errors = []
        for pair, expected, got in zip(self.region.outputs, wanted, results, strict=True):
            if expected is None or got is None:
                return None
            errors.append(expected.error_of(got, pair.candidate in self.candidate.flow.exposed))
        try:
            return max(math.inf if math.isnan(e := reply.result()) else e for reply in errors)
        except ModelError:
            return None


@contextmanager
def inconclusive_on_error() -> Iterator[None]:
    """A trial that breaks has shown nothing. That must not cost the user the whole report.

    A bug of ours gives a warning, which the tests turn into an error.
    """
    try:
        with np.errstate(all="ignore"):
            yield
    except ModelError:
        pass
    except Exception as error:
        if isinstance(error, InspectorError) or is_debugging():
            raise
        warnings.warn(f"A trial broke: {error!r}", RuntimeWarning, stacklevel=1)


def constantly(held: Held | None) -> Supply:
    return lambda _: held


def fetched(held: Held | None) -> Any:
    try:
        return None if held is None else held.fetch()
    except ModelError:
        return None


def _set_attribute(proto: NodeProto, name: str, value: Any) -> None:
    kept = [attribute for attribute in proto.attribute if attribute.name != name]
    if isinstance(value, Constant):
        value = read_values(value)
    if hasattr(value, "dtype"):
        value = numpy_helper.from_array(value)
    if value is not None and not (isinstance(value, list | tuple) and not value):
        kept.append(helper.make_attribute(name, value))
    del proto.attribute[:]
    proto.attribute.extend(kept)
