"""A model on a runtime other than onnxruntime: an ONNX file, or an OpenVINO IR."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from pathlib import Path
from typing import Any, Self

from inspector.base.errors import InputError, ModelFileError, RunError
from inspector.base.files import PathLike, expanded
from inspector.base.progress import Progress
from inspector.base.terms import option
from inspector.diff.interface.interface import Interface, match_interfaces
from inspector.diff.options import CompareOptions
from inspector.diff.sides.onnx_model import ModelSide
from inspector.diff.sides.side import Side
from inspector.graph.model import Model
from inspector.graph.writer.files import save_skeleton
from inspector.runtime.connection import CrashError, ModelError
from inspector.runtime.decoding import Run
from inspector.runtime.exposure import exposed
from inspector.runtime.foreign.child import ForeignChild
from inspector.runtime.foreign.ir import Ir, ir_of
from inspector.runtime.foreign.runs import in_name_of, run_loaded, run_once
from inspector.runtime.foreign.setups import OPENVINO, Setup, setup_of
from inspector.runtime.graphless import names_ir
from inspector.runtime.inputs.entries import Sample, Values
from inspector.runtime.process import warm_up


class ForeignSide(Side):
    """A file that a `setup` runs."""

    # The sample that it last failed on, and how.
    failure: tuple[Sample, RunError] | None = None

    def __init__(self, name: str, setup: Setup) -> None:
        self.name, self.setup = name, setup
        warm_up(setup.runtime)

    @property
    def foreign(self) -> "ForeignSide":
        return self

    def with_setup(self, setup: Setup) -> Self:
        other = copy(self)
        other.setup = setup
        return other

    @contextmanager
    def loaded(self, progress: Progress) -> Iterator[Run]:
        graph = self._ends.graph
        inputs, outputs = ([t.name for t in ends] for ends in (graph.inputs, graph.outputs))
        is_loaded = False

        def run(sample: Sample) -> Values:
            nonlocal is_loaded
            # Some runtimes take their inputs by position.
            feeds = {name: sample.feeds[name] for name in inputs} | dict(sample.feeds)
            with in_name_of(self._ends.name, self.setup):
                try:
                    if not is_loaded:
                        child.load(self._file(child, progress), self.setup.settings)
                        is_loaded = True
                    return run_loaded(child, feeds, outputs)
                except (ModelError, CrashError) as error:
                    self.failure = sample, error
                    raise

        with ForeignChild(self.setup.runtime, progress) as child:
            yield run

    @property
    @abstractmethod
    def _ends(self) -> Model:
        """A model with its inputs and outputs."""

    @abstractmethod
    def _file(self, child: ForeignChild, progress: Progress) -> Path: ...


class RuntimeSide(ForeignSide):
    """An ONNX model. Its graph is looked into on onnxruntime first, as `plain`."""

    def __init__(self, source: object, plain: ModelSide, setup: Setup) -> None:
        super().__init__(f"{plain.name} on {setup.runtime.title}", setup)
        self.model, self._plain = plain.model, plain
        self.path = setup.fixed.get("function")
        path = expanded(source) if isinstance(source, str | Path) else None
        self._path = path if path and path.suffix.lower() == ".onnx" else None

    def interface(
        self, reference: ModelSide, options: CompareOptions, progress: Progress
    ) -> Interface:
        return self._plain.interface(reference, options, progress)

    def graph(self, sample: Sample, progress: Progress) -> ModelSide:
        return self._plain

    def value(self, name: str, sample: Sample, progress: Progress) -> Any:
        part = exposed(self._plain.skeleton, [name])
        with (
            ForeignChild(self.setup.runtime, progress) as child,
            in_name_of(self._ends.name, self.setup),
        ):
            return run_once(child, self.setup, part, sample.feeds)[name]

    @property
    def _ends(self) -> Model:
        return self._plain.model

    def _file(self, child: ForeignChild, progress: Progress) -> Path:
        """The user's very file, if there is one."""
        if self._path is not None:
            return self._path
        path = child.folder / "model.onnx"
        save_skeleton(self._plain.skeleton.copy(), path, None, progress)
        return path


class IrSide(ForeignSide):
    """An OpenVINO IR, which shows the values of the tensors that have kept their names."""

    ir: Ir

    def __init__(self, source: PathLike, setup: Setup) -> None:
        self._path = expanded(source)
        super().__init__(self._path.name, setup)
        self.path = source
        if not self._path.is_file():
            raise ModelFileError(f"{source}: no such file. Check the path.")

    def interface(
        self, reference: ModelSide, options: CompareOptions, progress: Progress
    ) -> Interface:
        ends = (*reference.model.graph.inputs, *reference.model.graph.outputs)
        preferred = {*(tensor.name for tensor in ends), *options.mapping.values()}
        self.ir = ir_of(self._layers(progress), self.name, preferred)
        for reference_name, candidate_name in options.mapping.items():
            reference.model.tensor(reference_name)
            self.ir.model.tensor(candidate_name)
        return match_interfaces(reference.model, self.ir.model, options.mapping)

    @property
    def layered(self) -> "IrSide":
        return self

    def values(self, names: Sequence[str], sample: Sample, progress: Progress) -> Values:
        settings = {**self.setup.settings, "exposed": [self.ir.keys[name] for name in names]}
        with (
            ForeignChild(self.setup.runtime, progress) as child,
            in_name_of(self._ends.name, self.setup),
        ):
            child.load(self._path, settings)
            return run_loaded(child, sample.feeds, names)

    def value(self, name: str, sample: Sample, progress: Progress) -> Any:
        return self.values([name], sample, progress)[name]

    @property
    def _ends(self) -> Model:
        return self.ir.model

    def _file(self, child: ForeignChild, progress: Progress) -> Path:
        return self._path

    def _layers(self, progress: Progress) -> Sequence[Mapping[str, Any]]:
        try:
            with ForeignChild(self.setup.runtime, progress) as child:
                return list(child.call("layers", str(self._path.absolute())))
        except (ModelError, CrashError) as error:
            weights = self._path.with_suffix(".bin")
            advice = "Convert it again" if weights.exists() else f"Put {weights.name} beside it"
            raise ModelFileError(
                f"{self.name}: OpenVINO cannot read it: {error}. {advice}."
            ) from error


def checked_setup(source: object, options: CompareOptions) -> Setup:
    """How the candidate is to run: on `candidate_runtime`, and an IR on OpenVINO."""
    name = options.candidate_runtime or "openvino"
    setup = setup_of(name, options.candidate_provider, options.candidate_provider_options)
    if names_ir(source) and setup.runtime != OPENVINO:
        raise InputError(
            f"{source}: runs only on OpenVINO. Leave out {option('candidate_runtime')}."
        )
    return setup
