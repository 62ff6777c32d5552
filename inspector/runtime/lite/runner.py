"""Runs of a file on its own runtime: whole, or one operator at a time."""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

from inspector.base.errors import InputError
from inspector.base.progress import Progress
from inspector.base.terms import option
from inspector.base.walks import reachable
from inspector.graph.model import Model
from inspector.graph.reader.lite_file import LiteGraph, LiteOperator, LiteTensor, read_lite_file
from inspector.graph.reader.lite_graph import lite_skeleton
from inspector.graph.storage.skeleton import skeleton_of
from inspector.graph.value_type import dtype_name
from inspector.helpers.grids import to_real, to_stored
from inspector.runtime.foreign.child import ForeignChild
from inspector.runtime.process import Runtime, require_installed
from inspector.runtime.worker.wire import portable

LITERT = Runtime(
    "LiteRT",
    "litert:LiteRtService",
    "ai_edge_litert",
    "Add the extra [litert]: `pip install ai-edge-litert`.",
)
ONERT = Runtime(
    "onert",
    "onert:OnertService",
    "onert",
    "Add the extra [circle], on Linux and in Python 3.12 or older: `pip install onert`.",
)
# The sets of kernels that can be chosen, and the runtime that has each.
KERNELS = {"xnnpack": LITERT, "builtin": LITERT, "reference": LITERT, "cpu": ONERT}
# By the format's domain.
DEFAULT_KERNELS = {"tflite": "xnnpack", "circle": "cpu"}


class LiteProgram:
    """A file's main graph, and the kernels that it runs on."""

    def __init__(self, path: Path, domain: str, graph: LiteGraph, kernels: str) -> None:
        self.path, self.domain, self.graph, self.kernels = path, domain, graph, kernels
        # The quantised inputs and outputs that the caller has as integers too.
        self.stored_ends: set[LiteTensor] = set()
        self.makers = {t: operator for operator in graph.operators for t in operator.outputs}

    @property
    def runtime(self) -> Runtime:
        return KERNELS[self.kernels]

    @cached_property
    def varying(self) -> set[LiteTensor]:
        """What depends on the inputs at all, if only on their shapes."""
        return self._below_inputs(skipped=())

    @cached_property
    def live(self) -> set[LiteTensor]:
        """What depends on the values of the inputs."""
        return self._below_inputs(skipped=("SHAPE", "RANK"))

    def fed(self, operator: LiteOperator) -> list[LiteTensor]:
        """What the operator must be given to run alone."""
        return [tensor for tensor in operator.reads if tensor in self.varying]

    def with_constants(self, operator: LiteOperator) -> list[int]:
        """Its index, after those that unpack its weights: a runtime picks its kernel by both."""

        def earlier(reader: LiteOperator) -> list[LiteOperator]:
            fixed = (tensor for tensor in reader.reads if tensor not in self.varying)
            return [self.makers[tensor] for tensor in fixed if tensor in self.makers]

        return sorted(found.index for found in reachable([operator], earlier))

    def _below_inputs(self, skipped: tuple[str, ...]) -> set[LiteTensor]:
        found = set(self.graph.inputs)
        for operator in self.graph.operators:
            if operator.op not in skipped and not found.isdisjoint(operator.reads):
                found.update(operator.outputs)
        return found


def program_of(model: Model, provider: str | None) -> LiteProgram:
    """A model that was loaded from such a file. `provider` names other kernels than the usual."""
    [domain], source = model.opsets, model._file
    if source is None or (path := source.path_for_runtime()) is None:
        raise InputError(
            f"{model.name}: its runtime reads the file as it is. Give the file's path."
        )
    file = read_lite_file(source, model.name)
    if lite_skeleton(file, domain, "").proto.graph.node != skeleton_of(model).proto.graph.node:
        raise InputError(f"{model.name}: was edited, and only its file can be run. Undo the edits.")
    kernels = (provider or DEFAULT_KERNELS[domain]).casefold()
    if kernels not in KERNELS:
        raise InputError(
            f"{option('candidate_provider', provider)}: {model.name} cannot run on it. "
            "Choose LiteRT's xnnpack, builtin or reference, or onert's cpu."
        )
    require_installed(KERNELS[kernels])
    program = LiteProgram(path, domain, file.graphs[0], kernels)
    if program.varying.isdisjoint(program.makers):
        raise InputError(f"{model.name}: computes nothing from its inputs. Convert it again.")
    return program


class LiteRunner(ExitStack):
    """A context for runs. A refusal raises ModelError, and a crash CrashError."""

    def __init__(self, program: LiteProgram, progress: Progress) -> None:
        super().__init__()
        self._program, self._progress = program, progress
        self._children: dict[Runtime, ForeignChild] = {}
        self._is_loaded = False

    def run(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        program = self._program
        child = self._child(program.runtime)
        if not self._is_loaded:
            child.load(program.path, {"kernels": program.kernels})
            self._is_loaded = True
        given = {t.name: stored(t, feeds[t.name]) for t in program.graph.inputs}
        got = zip(program.graph.outputs, child.run(given), strict=True)
        return {t.name: value if t in program.stored_ends else real(t, value) for t, value in got}

    def run_alone(
        self, operator: LiteOperator, values: Mapping[LiteTensor, Any], kernels: str
    ) -> dict[LiteTensor, Any]:
        """Its outputs as they are stored. The `values` may be stored or real."""
        program, child = self._program, self._child(KERNELS[kernels])
        feeds = {tensor.index: stored(tensor, values[tensor]) for tensor in program.fed(operator)}
        # onert tells a format by the suffix.
        files = str(program.path), str(child.folder / f"operator.{program.domain}")
        places = program.with_constants(operator)
        outputs = child.call("run_alone", *files, places, portable(feeds), {"kernels": kernels})
        return dict(zip(operator.outputs, outputs, strict=True))

    def _child(self, runtime: Runtime) -> ForeignChild:
        if runtime not in self._children:
            self._children[runtime] = self.enter_context(ForeignChild(runtime, self._progress))
        return self._children[runtime]


def real(tensor: LiteTensor, value: Any) -> Any:
    return value if tensor.grid is None else to_real(value, *tensor.grid)


def stored(tensor: LiteTensor, value: Any) -> Any:
    if tensor.grid is None or value.dtype.kind != "f":
        return value
    return to_stored(value, *tensor.grid, str(dtype_name(tensor.dtype)))
