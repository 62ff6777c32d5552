"""A model on a runtime other than onnxruntime: an ONNX file, or an OpenVINO IR."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from inspector.base.errors import InputError, ModelFileError
from inspector.base.files import PathLike, expanded
from inspector.base.progress import Progress
from inspector.base.terms import option
from inspector.diff.interface.interface import Interface, check_names, match_interfaces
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
from inspector.runtime.foreign.setups import OPENVINO, Setup, setup_of
from inspector.runtime.graphless import names_ir
from inspector.runtime.inputs.entries import Sample, Values
from inspector.runtime.process import warm_up


class ForeignSide(Side):
    """A file that a `setup` runs."""

    setup: Setup
    # A model with its inputs and outputs.
    _ends: Model

    def __init__(self, name: str, setup: Setup) -> None:
        self.name, self.setup = name, setup
        warm_up(setup.runtime)

    @contextmanager
    def loaded(self, progress: Progress) -> Iterator[Run]:
        graph = self._ends.graph
        inputs, outputs = ([t.name for t in ends] for ends in (graph.inputs, graph.outputs))
        is_loaded = False

        def run(sample: Sample) -> Values:
            nonlocal is_loaded
            # Some runtimes take their inputs by position.
            feeds = {name: sample.feeds[name] for name in inputs} | dict(sample.feeds)
            with self._in_its_name():
                try:
                    if not is_loaded:
                        child.load(self._file(child, progress), self.setup.settings)
                        is_loaded = True
                    return child.outputs(feeds, outputs)
                except (ModelError, CrashError) as error:
                    self.failure = sample, error
                    raise

        with ForeignChild(self.setup.runtime, progress) as child:
            yield run

    @contextmanager
    def _in_its_name(self) -> Iterator[None]:
        """Completes the runtime's reason with the file."""
        name, title = self._ends.name, self.setup.runtime.title
        try:
            yield
        except ModelError as error:
            raise ModelError(f"{name}: {title} failed: {error}.") from error
        except CrashError as error:
            raise CrashError(f"{name}: {error}.") from error

    @abstractmethod
    def _file(self, child: ForeignChild, progress: Progress) -> Path: ...


class RuntimeSide(ForeignSide):
    """An ONNX model. Its graph is looked into on onnxruntime first, as `plain`."""

    def __init__(self, source: object, plain: ModelSide, setup: Setup) -> None:
        super().__init__(f"{plain.name} on {setup.runtime.title}", setup)
        self.model, self._ends, self._plain = plain.model, plain.model, plain
        self.path = setup.fixed.get("function")
        path = expanded(source) if isinstance(source, str | Path) else None
        self._path = path if path and path.suffix.lower() == ".onnx" else None

    def interface(
        self, reference: ModelSide, options: CompareOptions, progress: Progress
    ) -> Interface:
        return self._plain.interface(reference, options, progress)

    def graph(self, sample: Sample, progress: Progress) -> ModelSide:
        return self._plain

    def values(self, names: Sequence[str], sample: Sample, progress: Progress) -> Values:
        skeleton = exposed(self._plain.skeleton, names)
        with ForeignChild(self.setup.runtime, progress) as child, self._in_its_name():
            return child.run_once(skeleton, self.setup.settings, sample.feeds)

    def _file(self, child: ForeignChild, progress: Progress) -> Path:
        """The user's very file, if there is one."""
        if self._path is not None:
            return self._path
        path = child.folder / "model.onnx"
        save_skeleton(self._plain.skeleton.copy(), path, None, progress)
        return path


class IrSide(ForeignSide):
    """An OpenVINO IR, which shows the values of the tensors that have kept their names."""

    layers: Ir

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
        self.layers = ir_of(self._read(progress), self.name, preferred)
        self._ends = self.layers.model
        check_names(options.mapping, reference.model, self._ends)
        return match_interfaces(reference.model, self._ends, options.mapping)

    def values(self, names: Sequence[str], sample: Sample, progress: Progress) -> Values:
        settings = {**self.setup.settings, "exposed": [self.layers.keys[name] for name in names]}
        with ForeignChild(self.setup.runtime, progress) as child, self._in_its_name():
            child.load(self._path, settings)
            return child.outputs(sample.feeds, names)

    def _file(self, child: ForeignChild, progress: Progress) -> Path:
        return self._path

    def _read(self, progress: Progress) -> Sequence[Mapping[str, Any]]:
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
