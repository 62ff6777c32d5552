"""A `.tflite` or `.circle` file. It runs on its own runtime, and is looked into as ONNX nodes."""

import copy
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from inspector.base.errors import InputError, RunError
from inspector.base.progress import Progress
from inspector.base.terms import option
from inspector.diff.interface.interface import Interface, check_names, match_interfaces
from inspector.diff.options import CompareOptions
from inspector.diff.sides.onnx_model import ModelSide
from inspector.diff.sides.side import Side
from inspector.diff.sides.tried_layouts import tried_layouts
from inspector.diff.statement import Statement
from inspector.graph.model import Model
from inspector.graph.storage.skeleton import Skeleton, model_from_skeleton
from inspector.runtime.bodies.flat import Flat, Place, Scope
from inspector.runtime.bodies.flattener import Plan
from inspector.runtime.connection import CrashError, ModelError
from inspector.runtime.decoding import Run
from inspector.runtime.inputs.elements import is_float
from inspector.runtime.inputs.entries import Sample, Values
from inspector.runtime.lite.meaning import LiteStepper, checked_translation, operator_by_operator
from inspector.runtime.lite.runner import LiteRunner, program_of
from inspector.runtime.lite.translation import LiteTranslation
from inspector.runtime.options import RunOptions
from inspector.runtime.process import warm_up
from inspector.runtime.stepper import StepCache


class LiteSide(Side):
    """`model` has the file's own operators. To the pipeline, its quantised ends are real."""

    model: Model

    def __init__(self, model: Model, options: CompareOptions) -> None:
        if options.candidate_provider_options:
            given = option("candidate_provider_options")
            raise InputError(f"{model.name}: is no ONNX model, which {given} needs. Leave it out.")
        self.name, self.model, self._memory = model.name, model, options.memory_bytes
        self.program = program_of(model, options.candidate_provider)
        self._opset = 0
        # The level of the reference's, so that neither side is optimised before the look inside.
        self.translated_run = RunOptions(optimize=options.reference_run.optimize)
        warm_up(self.program.runtime)

    def interface(
        self, reference: ModelSide, options: CompareOptions, progress: Progress
    ) -> Interface:
        self._opset, graph = reference.model.opsets.get("", 0), self.program.graph
        check_names(options.mapping, reference.model, self.model)
        found = match_interfaces(reference.model, self._outline(), options.mapping)
        pairs = (*found.inputs, *found.outputs)
        whole = {pair.candidate for pair in pairs if not is_float(pair.reference_type.dtype)}
        ends = (*graph.inputs, *graph.outputs)
        if stored := {tensor for tensor in ends if tensor.grid and tensor.name in whole}:
            self.program.stored_ends = stored
            found = match_interfaces(reference.model, self._outline(), options.mapping)
        return tried_layouts(reference, self, found, options, progress)

    @contextmanager
    def loaded(self, progress: Progress) -> Iterator[Run]:
        def run(sample: Sample) -> Values:
            try:
                return runner.run(sample.feeds)
            except (CrashError, ModelError) as error:
                advice = self._advice(sample, progress)
                placed = error if advice else self._placed(error, sample, progress)
                title = self.program.runtime.title
                raise type(error)(f"{self.name}: {title} failed: {placed}.{advice}") from error

        with LiteRunner(self.program, progress) as runner:
            yield run

    def graph(self, sample: Sample, progress: Progress) -> ModelSide:
        checked = checked_translation(
            self.program, self.model, self._opset, sample.feeds, self._memory, progress
        )
        return TranslatedSide(self, *checked)

    def _outline(self) -> Model:
        """The unchecked translation. Its ends are real, and its Transposes hint at their layout."""
        try:
            skeleton = LiteTranslation(self.program, self._opset, {}, {}).skeleton(self.name)
        except ValueError as error:
            raise InputError(f"{self.name}: its graph is damaged. Convert it again.") from error
        return model_from_skeleton(skeleton, self.model)

    def _advice(self, sample: Sample, progress: Progress) -> str:
        """XNNPACK refuses some files that LiteRT's other kernels take."""
        other = copy.copy(self.program)
        other.kernels = "builtin"
        with suppress(RunError), LiteRunner(other, progress) as runner:
            if self.program.kernels == "xnnpack" and runner.run(sample.feeds):
                return f" It runs without XNNPACK: give {option('candidate_provider', 'builtin')}."
        return ""

    def _placed(self, error: RunError, sample: Sample, progress: Progress) -> RunError:
        """The failure with its operator's name, if one fails alone too."""
        try:
            for _ in operator_by_operator(self.program, sample.feeds, progress):
                pass
        except (CrashError, ModelError) as placed:
            return placed
        return error


class TranslatedSide(ModelSide):
    """The ONNX meaning of a file on one sample. Whole runs are still of the file."""

    editable = None

    def __init__(self, file: LiteSide, translation: LiteTranslation, model: Model) -> None:
        super().__init__(model, file.translated_run)
        self._file, scope = file, Scope()
        scope.names.update({t.name: placed.name for t, placed in translation.placed.items()})
        scope.names.update({t.name: t.name for t in (*model.graph.inputs, *model.graph.outputs)})
        places = {node: Place(scope, o.index, o.name) for node, o in translation.owners.items()}
        self.flat = Flat(file.model, model, places, scopes=(scope,))
        if opaque := [n.op for n in model.graph.nodes if n.domain == file.program.domain]:
            ops, runtime = list(dict.fromkeys(opaque)), file.program.runtime.title
            self.notes = (Statement("untranslated", ops=ops, runtime=runtime),)

    def flattened(self, sample: Sample, progress: Progress, plan: Plan) -> Flat:
        return self.flat

    def loaded(self, progress: Progress) -> AbstractContextManager[Run]:
        return self._file.loaded(progress)

    def stepper(self, cache: StepCache, skeleton: Skeleton) -> LiteStepper:
        return LiteStepper(cache, skeleton, self._file.program)
