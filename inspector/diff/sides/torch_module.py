"""An eager PyTorch module: a reference whose graph is the recording of one run."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from onnx import GraphProto, ValueInfoProto, helper

from inspector.base.errors import InputError
from inspector.base.progress import Progress
from inspector.base.text import listed
from inspector.diff.measures.nearness import value_error
from inspector.diff.options import CompareOptions
from inspector.diff.sides.onnx_model import ModelSide
from inspector.diff.sides.recorded_run import RecordedSide
from inspector.diff.statement import Statement
from inspector.graph.loader import load
from inspector.graph.model import Model
from inspector.graph.value_type import declared_type
from inspector.helpers.dtypes import np_dtype_to_tensor_dtype
from inspector.runtime.decoding import Run
from inspector.runtime.inputs import Inputs, prepare_inputs
from inspector.runtime.inputs.data.dataset import Dataset
from inspector.runtime.inputs.entries import Sample, Values
from inspector.runtime.pytorch.arguments import Arguments, by_name, examples_in, signature_of
from inspector.runtime.pytorch.eager import Eager
from inspector.runtime.pytorch.trees import Path
from inspector.runtime.recording import Recording


class ModuleSide(ModelSide):
    """A PyTorch module as the reference.

    It takes the export's inputs, and its outputs go by the names that the export gave them. Until
    it is asked for its `graph` on a sample, its `model` has those and no nodes.
    """

    editable = None

    def __init__(
        self, module: Any, export: ModelSide, options: CompareOptions, progress: Progress
    ) -> None:
        self._eager = Eager(module, options.inputs.seed)
        self._export = export.model
        self.own_inputs = self._take_inputs(export.model, options, progress)
        first = self.own_inputs.first
        progress.report(f"Running {self._eager.name}")
        results = self._eager.outputs(self._arguments(first), first.feeds, progress)
        if not results:
            raise InputError(f"{self._eager.name}.forward: returns no tensor. Check the module.")
        self._first: tuple[Values, dict[Path, Any]] | None = first.feeds, results
        self._outputs = _output_names(results, export, first, options.mapping, progress)
        self.keys = {
            name: _own_name(path)
            for name, path in self._outputs.items()
            if _has_key(path) and _own_name(path) not in self._outputs
        }
        # Its inputs have the export's names already.
        self.mapping = {k: v for k, v in options.mapping.items() if v not in first.feeds}
        if len(results) > len(self._outputs):
            self.notes = (Statement("no_cache"),)
        super().__init__(self._outline(export.model, results), export.options)

    def loaded(self, progress: Progress) -> AbstractContextManager[Run]:
        return nullcontext(partial(self._run, progress=progress))

    def _run(self, sample: Sample, progress: Progress) -> Values:
        if self._first is not None and sample.feeds is self._first[0]:
            results, self._first = self._first[1], None
        else:
            results = self._eager.outputs(self._arguments(sample), sample.feeds, progress)
        if lost := [name for name, path in self._outputs.items() if path not in results]:
            raise InputError(
                f"{self.name}.forward: returns no {listed(lost)} for {sample.label}. "
                "Give inputs for which it returns the same outputs."
            )
        return {name: results[path] for name, path in self._outputs.items()}

    def graph(self, sample: Sample, progress: Progress) -> ModelSide:
        recording = self._eager.recording(
            self._arguments(sample), sample.feeds, self._outputs, self._export, progress
        )
        side = RecordedSide(recording, self.options, self.loaded)
        side.notes, side.warnings = self.notes, tuple(self._hazards(recording))
        return side

    def _hazards(self, recording: Recording) -> Iterator[Statement]:
        if unused := self._calls[0].unused:
            yield Statement("no_input", names=unused)
        modes = recording.training
        for kind, calls in (
            ("in_training", [call for call in modes if modes[call]]),
            ("ever_in_training", [call for call in modes if not modes[call]]),
            ("draws", recording.random),
        ):
            places = list(dict.fromkeys(call.place or call.module or call.code for call in calls))
            if any(places):
                yield Statement(kind, module=self.name, places=places)

    def _take_inputs(self, export: Model, options: CompareOptions, progress: Progress) -> Inputs:
        module, data = self._eager.module, Dataset.of(options.inputs.source)
        types = {tensor.name: declared_type(tensor) for tensor in export.graph.inputs}
        examples = [] if data.preprocess else examples_in(data.inputs, signature_of(module), types)
        self._calls = [Arguments(module, e, types, options.mapping) for e in examples or [()]]
        if examples:
            feeds = [call.feeds for call in self._calls]
            data = data._replace(inputs=feeds if isinstance(data.inputs, list) else feeds[0])
        inputs = prepare_inputs(export, replace(options.inputs, source=data))
        # Tracing fixes sizes and branches at those of one example, which is likely this one.
        if len(examples) == 1 and not options.steps:
            inputs.add_further(progress)
        return inputs

    def _arguments(self, sample: Sample) -> Arguments:
        """The module's arguments for a sample.

        Each example of a list keeps its own flags. Any other sample has those of the first.
        """
        return self._calls[sample.entry if sample.entry < len(self._calls) else 0]

    def _outline(self, export: Model, results: Mapping[Path, Any]) -> Model:
        inputs = [
            ValueInfoProto(name=tensor.name, type=declared_type(tensor).to_proto())
            for tensor in export.graph.inputs
        ]
        outputs = [
            helper.make_tensor_value_info(name, np_dtype_to_tensor_dtype(results[path].dtype), None)
            for name, path in self._outputs.items()
        ]
        model = load(helper.make_model(GraphProto(name="outline", input=inputs, output=outputs)))
        model.name = self._eager.name
        return model


def _output_names(
    results: Mapping[Path, Any],
    export: ModelSide,
    sample: Sample,
    mapping: Mapping[str, str],
    progress: Progress,
) -> dict[str, Path]:
    """The module's result for each output: by name, then in order as the exporters lay them out, or
    else by the nearest value.
    """
    own = {path: _own_name(path) for path in results}
    named = {name: path for path, name in own.items() if name in mapping}
    names = [t.name for t in export.model.graph.outputs if t.name not in map(mapping.get, named)]
    named |= by_name([path for path in results if path not in named.values()], names)
    names = [name for name in names if name not in named]
    left = [path for path in results if path not in named.values()]
    if len(names) <= len(plain := [path for path in left if not _is_cache(path)]):
        left = plain
    if len(left) == len(names):
        named |= zip(names, left, strict=True)
    elif names and left:
        with export.loaded(progress) as run:
            got = run(sample)
        gaps = sorted((value_error(results[p], got[n]), n, p) for n in names for p in left)
        for gap, name, path in gaps:
            if gap < 1 and name not in named and path not in named.values():
                named[name] = path
    found = {path: own[path] for path in left} | {path: name for name, path in named.items()}
    return {found[path]: path for path in results if path in found}


def _own_name(path: Path) -> str:
    return ".".join(path if path and not path[0].isdigit() else ("output", *path))


def _has_key(path: Path) -> bool:
    return not all(map(str.isdigit, path)) and not _is_cache(path)


def _is_cache(path: Path) -> bool:
    return "layers" in path and path[-1] in ("keys", "values")
