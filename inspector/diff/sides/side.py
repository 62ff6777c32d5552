"""What every side of a comparison can do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from inspector.base.errors import InputError
from inspector.base.files import PathLike
from inspector.base.progress import Progress
from inspector.diff.findings import Findings
from inspector.diff.interface.interface import Interface
from inspector.diff.options import CompareOptions
from inspector.diff.verdict.workload import Sample, Values, Workload
from inspector.graph.model import Model
from inspector.runtime.inputs import Inputs, Partner

if TYPE_CHECKING:
    from inspector.diff.sides.onnx_model import ModelSide


class Side(ABC):
    """Something that gives outputs. A new kind needs `outputs` and `interface`.

    The methods that take a `reference` are asked of the candidate.
    """

    name: str
    # Its file, where that is not a model's.
    path: PathLike | None = None
    # The graph that its names refer to, if it has one.
    model: Model | None = None

    @abstractmethod
    def outputs(self, samples: Iterable[Sample], progress: Progress) -> Iterator[Values]:
        """The outputs for each sample, on one load. A sample is taken only when it is due."""

    @abstractmethod
    def interface(
        self, reference: ModelSide, options: CompareOptions, progress: Progress
    ) -> Interface:
        """Which of its inputs and outputs stand for which of the reference's."""

    def inputs(
        self,
        reference: ModelSide,
        interface: Interface,
        options: CompareOptions,
        progress: Progress,
    ) -> Inputs:
        """The inputs to judge on. Generated ones get samples that try to break the pair."""
        inputs = self.plain_inputs(reference, interface, options)
        # Decoding varies the sizes by itself.
        if self.model and inputs.made_up and reference.takes_any_sample and not options.steps:
            inputs.add_further(progress)
        return inputs

    def plain_inputs(
        self, reference: ModelSide, interface: Interface, options: CompareOptions
    ) -> Inputs:
        """The reference's inputs, of sizes that this side takes too."""
        dims = {**interface.dims, **options.inputs.dims}
        sources = {k.candidate: (k.reference, k.relation.axes) for k in interface.inputs}
        partner = None if self.model is None else Partner(self.model, sources)
        return reference.prepared(replace(options.inputs, dims=dims), partner)

    def workload(self, inputs: Inputs) -> Workload:
        return inputs

    def findings(
        self,
        reference: ModelSide,
        interface: Interface,
        sample: Sample,
        options: CompareOptions,
        progress: Progress,
    ) -> Findings:
        """What a look inside shows, on one sample. By default there is no inside."""
        return Findings()

    def value(self, name: str, sample: Sample, progress: Progress) -> Any:
        """An inner value, as the look inside saw it."""
        raise InputError(f"{self.name}: shows no inner values. Choose an output.")
