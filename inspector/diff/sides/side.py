"""What a side of a comparison can do. Nothing outside this folder asks what kind it is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from inspector.base.errors import InputError, RunError
from inspector.base.files import PathLike
from inspector.base.progress import Progress
from inspector.diff.interface.interface import Interface
from inspector.diff.options import CompareOptions
from inspector.diff.pairs import TensorPair
from inspector.diff.statement import Statement
from inspector.graph.model import Model
from inspector.runtime.connection import open_worker
from inspector.runtime.decoding import Run
from inspector.runtime.inputs import Inputs, Partner
from inspector.runtime.inputs.entries import Sample, Values, Workload
from inspector.runtime.stepper import StepCache

if TYPE_CHECKING:
    from inspector.diff.results import Pair
    from inspector.diff.sides.onnx_model import ModelSide
    from inspector.runtime.foreign.ir import Ir
    from inspector.runtime.foreign.setups import Setup


class ValuePairs(NamedTuple):
    """The inner values of a side that found a partner in the reference."""

    # By the side's names.
    by_candidate: Mapping[str, TensorPair]
    # In the reference's order.
    pairs: Sequence[Pair]
    # All its values, in the shapes that they were paired in.
    values: Values


class Side(ABC):
    """Something that gives outputs. A new kind needs `loaded` and `interface`.

    With `inner_values` it also gets culprits, with `graph` their causes, and with `editable`
    blame and repair. The methods that take a `reference` are asked of the candidate.
    """

    name: str
    # Its file, where that is not a model's.
    path: PathLike | None = None
    # The graph that its names refer to, if it has one.
    model: Model | None = None
    # What a reader must know about how it was run.
    warnings: tuple[Statement, ...] = ()
    notes: tuple[Statement, ...] = ()
    # Of a side that holds one run's values: the inputs that may have been others in that run.
    guessed_inputs: tuple[str, ...] = ()
    # Where only it can tell the inputs, as when they are saved with it.
    own_inputs: Inputs | None = None
    # The runtime that `loaded` uses, if its settings and kernels can be tried.
    setup: Setup | None = None
    # The sample that this runtime last failed on, and how.
    failure: tuple[Sample, RunError] | None = None
    # The layers whose tensors `values` can show, where there is no `graph`.
    layers: Ir | None = None

    @abstractmethod
    def loaded(self, progress: Progress) -> AbstractContextManager[Run]:
        """A block with a function from a sample to the outputs by name, on one load."""

    @abstractmethod
    def interface(
        self, reference: ModelSide, options: CompareOptions, progress: Progress
    ) -> Interface:
        """Which of its inputs and outputs stand for which of the reference's."""

    def inner_values(self, sample: Sample, progress: Progress) -> Values | None:
        """The tensors that it computes on the way, by name, if it can show them."""
        return None

    def graph(self, sample: Sample, progress: Progress) -> ModelSide | None:
        """The side as ONNX nodes that run one by one, as far as this sample goes."""
        return self.editable

    @property
    def editable(self) -> ModelSide | None:
        """The side as one ONNX model for all samples, which can be changed and run again."""
        return None

    def with_setup(self, setup: Setup) -> Self:
        other = copy(self)
        other.setup = setup
        return other

    def inputs(
        self,
        reference: ModelSide,
        interface: Interface,
        options: CompareOptions,
        progress: Progress,
    ) -> Inputs:
        """The inputs to judge on. Generated ones get samples that try to break the pair."""
        if self.own_inputs is not None:
            return self.own_inputs
        inputs = self.plain_inputs(reference, interface, options)
        # Decoding varies the sizes by itself.
        if self.model and inputs.made_up and reference.takes_any_sample and not options.decodes:
            inputs.add_further(progress)
        return inputs

    def plain_inputs(
        self, reference: ModelSide, interface: Interface, options: CompareOptions
    ) -> Inputs:
        """The reference's inputs, of sizes that this side takes too."""
        dims = {**interface.dims, **options.inputs.dims}
        return reference.prepared(replace(options.inputs, dims=dims), self.partner(interface))

    def partner(self, interface: Interface) -> Partner | None:
        """Its graph, for inputs that are made to suit both sides."""
        sources = {k.candidate: (k.reference, k.relation.axes) for k in interface.inputs}
        return None if self.model is None else Partner(self.model, sources)

    def workload(self, inputs: Inputs) -> Workload:
        return inputs

    def values(self, names: Sequence[str], sample: Sample, progress: Progress) -> Values:
        """At least these inner values, as the look inside saw them."""
        if (values := self.inner_values(sample, progress)) is None:
            raise InputError(f"{self.name}: shows no inner values. Choose an output.")
        return values

    def value(self, name: str, sample: Sample, progress: Progress) -> Any:
        return self.values([name], sample, progress)[name]

    def value_pairs(
        self,
        reference: ModelSide,
        interface: Interface,
        sample: Sample,
        options: CompareOptions,
        progress: Progress,
    ) -> ValuePairs:
        """Its `inner_values` on a sample of the reference, with their partners."""
        values = self.inner_values(interface.for_candidate(sample), progress)
        if values is None:
            return ValuePairs({}, (), {})
        return paired_values(reference, sample, values, options, progress)


def paired_values(
    reference: ModelSide,
    sample: Sample,
    values: Values,
    options: CompareOptions,
    progress: Progress,
) -> ValuePairs:
    from inspector.diff.pairing.by_value import pair_by_value, with_batch_axes
    from inspector.diff.pairing.figures import PendingFigures
    from inspector.diff.pairing.trace import ReferenceTrace
    from inspector.runtime.sessions import explained

    with explained(reference.name), open_worker(progress) as worker:
        cache = StepCache(worker, options.memory_bytes)
        trace = ReferenceTrace(reference.evaluation(cache, sample), progress)
        values = with_batch_axes(trace, values)
        held = {key: trace.evaluation.stepper.hold(value) for key, value in values.items()}
        pairing = pair_by_value(trace, held, options.mapping)
        figures = [PendingFigures(trace, pair, held[key]) for key, pair in pairing.pairs.items()]
        pairs = trace.in_order(each.pair(pairing) for each in figures)
        return ValuePairs(pairing.pairs, pairs, values)
