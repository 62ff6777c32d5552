"""An export: an encoder and its decoders, as one side whose only output is the next token's."""

import filecmp
from collections.abc import Container, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

from onnx import TensorProto, helper

from inspector.base.errors import InputError
from inspector.base.exports import ExportFiles, export_in
from inspector.base.progress import Progress
from inspector.base.terms import option
from inspector.diff.options import CompareOptions
from inspector.diff.sides.onnx_model import ModelSide
from inspector.graph.loader import load
from inspector.runtime.chain import LOGITS, Chain, HeldRun, Role, Translation
from inspector.runtime.connection import Worker
from inspector.runtime.decoding import Run
from inspector.runtime.generation import Generation
from inspector.runtime.inputs import InputOptions, Inputs, Partner
from inspector.runtime.inputs.data.dataset import Dataset
from inspector.runtime.inputs.data.sidecars import Sidecars
from inspector.runtime.inputs.entries import Sample, Values
from inspector.runtime.options import RunOptions

# With no --steps and no --max-wer: enough for each decoder to run, and for a cache to matter.
_STEPS = 16
# An encoder's output is kept for so many samples, since swaps and repairs run them again.
_KEPT_ENCODINGS = 32


class Export(NamedTuple):
    """The files that were taken from a folder."""

    name: str
    folder: Path
    files: Mapping[Role, ModelSide]

    @property
    def distinct(self) -> list[ModelSide]:
        return list(dict.fromkeys(self.files.values()))

    def file_name(self, file: ModelSide) -> str:
        return Path(file.name).relative_to(self.folder).as_posix()

    def _files(self) -> list[object]:
        return [self.folder, *(file.model for file in self.distinct)]


def exports_of(
    reference: object, candidate: object, options: CompareOptions
) -> tuple[Export, Export] | None:
    """None unless both are such folders."""
    first, second = export_in(reference), export_in(candidate)
    if first is None or second is None:
        return None
    for keyword in ("candidate_runtime", "mapping"):
        if getattr(options, keyword):
            raise InputError(f"{option(keyword)}: is for single files. Compare them one by one.")
    # Files of one kind can be compared node by node.
    is_merged = bool(first.merged and second.merged)
    return (
        _export(str(reference), first, is_merged, options.reference_run),
        _export(str(candidate), second, is_merged, options.candidate_run),
    )


def _export(name: str, found: ExportFiles, is_merged: bool, run: RunOptions) -> Export:
    paths: dict[Role, Path | None] = {"encoder": found.encoder}
    paths["first"] = found.merged if is_merged else found.first or found.merged
    paths["later"] = found.merged if is_merged else found.later or found.merged
    sides = {path: ModelSide(load(path), run) for path in set(paths.values()) if path}
    for path, side in sides.items():
        side.name = side.model.name = str(path)
    return Export(name, found.folder, {role: sides[path] for role, path in paths.items() if path})


def are_alike(reference: ModelSide, candidate: ModelSide) -> bool:
    """Whether they have the same bytes, and are run in the same way."""
    first, second = (sorted(side.model._files(), key=_size) for side in (reference, candidate))
    same = partial(filecmp.cmp, shallow=False)
    is_same = len(first) == len(second) and all(map(same, first, second))
    return is_same and reference.runs_like(candidate)


def _size(file: Path) -> int:
    return file.stat().st_size


class LoadedFiles:
    """Files in one child. Each is loaded once, and stays for as long as its side is in use."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._runs = WeakKeyDictionary[ModelSide, HeldRun]()
        self._encodings = WeakKeyDictionary[ModelSide, dict[int, Values]]()

    def run(self, export: Export, role: Role, sample: Sample) -> Values:
        file = export.files[role]
        if file not in self._runs:
            self._runs[file] = HeldRun(self._worker, file.skeleton, file.options)
        kept = self._encodings.setdefault(file, {})
        outputs = kept.get(sample.index) or self._runs[file](sample.feeds)
        if role == "encoder" and len(kept) < _KEPT_ENCODINGS:
            kept[sample.index] = outputs
        return outputs

    def clear(self) -> None:
        self._runs.clear()
        self._encodings.clear()


class ExportSide(ModelSide):
    """Its `model` has the encoder's inputs, the logits and no nodes."""

    editable = None

    def __init__(self, export: Export, generation: Generation, loaded: LoadedFiles) -> None:
        self.export, self._generation, self._loaded = export, generation, loaded
        self.encoder = export.files["encoder"]
        logits = helper.make_tensor_value_info(LOGITS, TensorProto.FLOAT, None)
        graph = self.encoder.skeleton.proto.graph
        weights = {tensor.name for tensor in graph.initializer}
        inputs = [value for value in graph.input if value.name not in weights]
        model = load(helper.make_model(helper.make_graph([], "export", inputs, [logits])))
        model.name = export.name
        super().__init__(model, self.encoder.options)

    def replacing(self, files: Mapping[ModelSide, ModelSide]) -> "ExportSide":
        return self._with({role: files.get(file, file) for role, file in self.export.files.items()})

    def swapping(self, files: Container[ModelSide], other: "ExportSide") -> "ExportSide":
        """With the other's in the roles of these files."""
        kept = {role: file for role, file in self.export.files.items() if file not in files}
        return self._with({**other.export.files, **kept})

    def _with(self, files: Mapping[Role, ModelSide]) -> "ExportSide":
        return ExportSide(self.export._replace(files=files), self._generation, self._loaded)

    def prepared(self, options: InputOptions, partner: Partner | None = None) -> Inputs:
        return self.encoder.prepared(options, partner)

    def greedy(self, inputs: Inputs, options: CompareOptions) -> Translation:
        return Translation(inputs, options.steps, self._generation)

    def loaded(self, progress: Progress) -> AbstractContextManager[Run]:
        models = {role: file.model for role, file in self.export.files.items()}
        run = partial(self._loaded.run, self.export)
        return nullcontext(Chain(models, self._generation.start, run))


def with_steps(options: CompareOptions) -> CompareOptions:
    """An export always decodes."""
    return options if options.decodes else replace(options, steps=_STEPS)


def generation_of(reference: Export, options: CompareOptions) -> Generation:
    """Both sides follow the reference's settings."""
    preprocess = Dataset.of(options.inputs.source).preprocess
    return Generation(Sidecars(reference.files["encoder"].model.path, preprocess), reference.name)
