"""An ONNX model on onnxruntime: a side that can also be run node by node."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from inspector.base.errors import RunError
from inspector.base.progress import Progress
from inspector.diff.interface.interface import Interface, check_names, match_interfaces
from inspector.diff.options import CompareOptions
from inspector.diff.sides.side import Side
from inspector.graph.model import Model
from inspector.graph.storage.skeleton import Skeleton, skeleton_of
from inspector.graph.tensor import Tensor
from inspector.runtime.bodies.flat import Flat
from inspector.runtime.bodies.flattener import Plan
from inspector.runtime.connection import open_worker
from inspector.runtime.decoding import Continuation, Greedy, Run, Spelling
from inspector.runtime.evaluation import Evaluation
from inspector.runtime.flow import Flow
from inspector.runtime.inputs import InputOptions, Inputs, Partner, prepare_inputs
from inspector.runtime.inputs.entries import Sample
from inspector.runtime.options import RunOptions
from inspector.runtime.runs import flat_model, optimized_model, running
from inspector.runtime.sessions import explained
from inspector.runtime.stepper import StepCache, Stepper

if TYPE_CHECKING:
    from inspector.runtime.recording import Recording


class ModelSide(Side):
    """A side that has a graph. Every reference is one."""

    model: Model
    # The run that its graph records, if it is one.
    recording: "Recording | None" = None
    # False where its nodes are made up, so that how they differ from others says nothing.
    knows_nodes = True
    # False where there are only saved values.
    takes_any_sample = True
    # By output: the key that a module returns it under, where that is not its name.
    keys: Mapping[str, str] = {}

    def __init__(self, model: Model, options: RunOptions) -> None:
        self.name, self.model, self.options = model.name, model, options
        # How `model` stands for the user's. Only a FlatSide's is another.
        self.flat = Flat(model, model)

    @property
    def whole(self) -> "ModelSide":
        """The side as it is when not laid flat."""
        return self

    @cached_property
    def skeleton(self) -> Skeleton:
        """The model without its weights. Every run shares it, so none may change it."""
        return skeleton_of(self.model)

    @cached_property
    def flow(self) -> Flow:
        return Flow(self.model)

    @property
    def level(self) -> str:
        """The level to look inside at.

        "all" adds to "extended" only a layout that cannot be paired.
        """
        return "extended" if self.options.optimize in (None, "all") else str(self.options.optimize)

    def runs_like(self, other: "ModelSide") -> bool:
        runs = self.options, other.options
        first, second = ((run.provider, run.optimize, run.provider_settings) for run in runs)
        return first == second

    def prepared(self, options: InputOptions, partner: Partner | None = None) -> Inputs:
        return self.own_inputs or prepare_inputs(self.model, options, partner)

    def greedy(self, inputs: Inputs, options: CompareOptions) -> Greedy | None:
        """How its outputs become text, where the options ask for that."""
        if not options.decodes:
            return None
        if inputs.decoder is None and not options.steps:
            return Spelling(inputs)
        return Continuation(inputs, options.steps)

    @property
    def editable(self) -> "ModelSide | None":
        return self

    def graph(self, sample: Sample, progress: Progress) -> "ModelSide":
        return self

    def optimized(self, progress: Progress) -> "ModelSide":
        """The graph that onnxruntime makes of it, as a side of its own."""
        model = optimized_model(self.model, replace(self.options, optimize=self.level), progress)
        return ModelSide(model, replace(self.options, optimize="none"))

    def flattened(self, sample: Sample, progress: Progress, plan: Plan) -> Flat:
        return flat_model(self.flat.original, sample.feeds, self.options, progress, plan)

    def loaded(self, progress: Progress) -> AbstractContextManager[Run]:
        return running(self.skeleton, self.options, progress)

    def evaluation(self, cache: StepCache, sample: Sample) -> Evaluation:
        """A run node by node, of which nothing has been done yet."""
        return Evaluation.start(self.flow, self.whole.stepper(cache, self.skeleton), sample.feeds)

    def stepper(self, cache: StepCache, skeleton: Skeleton) -> Stepper:
        """What runs its nodes, or those of its flat form."""
        return Stepper(cache, skeleton, self.options)

    def value(self, name: str, sample: Sample, progress: Progress) -> Any:
        with explained(self.name), open_worker(progress) as worker:
            evaluation = self.evaluation(StepCache(worker), sample)
            steps, _ = self.flow.ancestors([name], evaluation.has)
            for done, step in enumerate(steps):
                if step.outputs[0] in self.flow.varying:
                    progress.report(f"Running {self.name}", done, len(steps))
                    evaluation.advance(step, keep=[name], look=False)
            if (held := evaluation.value(name)) is None:
                raise RunError(f"{self.name}: {name!r} cannot be computed. Choose another pair.")
            return held.fetch()

    def interface(
        self, reference: "ModelSide", options: CompareOptions, progress: Progress
    ) -> Interface:
        interface = match_interfaces(reference.model, self.model, options.mapping)
        check_names(options.mapping, reference.model, self.model)
        return interface


class FlatSide(ModelSide):
    """A side whose `model` is laid flat for one sample. Whole runs are still of the original."""

    def __init__(self, whole: ModelSide, flat: Flat, kept: Iterable[Tensor] = ()) -> None:
        super().__init__(flat.model, whole.options)
        self.flat, self._whole, self._kept = flat, whole, kept

    @cached_property
    def flow(self) -> Flow:
        starts = {name: c.op for c in self.flat.choices.values() for name in c.starts}
        return Flow(self.model, self._kept, starts)

    @property
    def whole(self) -> ModelSide:
        return self._whole

    def loaded(self, progress: Progress) -> AbstractContextManager[Run]:
        return self._whole.loaded(progress)
