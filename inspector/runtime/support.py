"""What the installed onnxruntime lacks for a model."""

from collections.abc import Iterator
from typing import TypeAlias

from onnx import TensorProto, helper

from inspector.base.errors import ModelFileError, RunError
from inspector.base.progress import SILENT, Progress
from inspector.base.terms import option
from inspector.base.text import plural
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.operators import plain_domain
from inspector.graph.reader.other_formats import is_lite
from inspector.graph.storage.skeleton import Skeleton, skeleton_of
from inspector.runtime.connection import CrashError, ModelError, Worker, open_worker
from inspector.runtime.options import RunOptions
from inspector.runtime.runs import DEFAULT_OPTIONS
from inspector.runtime.sessions import LoadedModel

# The node, or None for the model as a whole, and a message that ends in a next step.
Lack: TypeAlias = tuple[Node | None, str]

_SAFE_IR_VERSION = 8
_SAFE_OPSET = 13


def runtime_version() -> str:
    """onnxruntime's version, from the worker: imported here, it would start its telemetry."""
    with open_worker(SILENT) as worker:
        return str(worker.call("version"))


def unsupported(
    model: Model, options: RunOptions = DEFAULT_OPTIONS, progress: Progress = SILENT
) -> list[Lack]:
    """Nothing, if it loads. Else every missing version and operator or, if none is, why not."""
    if is_lite(model.opsets):
        raise RunError(f"{model.name}: is for another runtime.")
    progress.report("Asking onnxruntime")
    try:
        with open_worker(progress) as worker:
            runtime = f"onnxruntime {worker.call('version')}"
            try:
                LoadedModel(worker, skeleton_of(model), options, keeps_names=True)
                return []
            except ModelFileError:
                refusals = []  # Weights that cannot be read are no lack of onnxruntime's.
            except ModelError as error:
                refusals = [_refusal(str(error), model, runtime)]
            lacks = [*_versions(worker, model, options, runtime)]
            if options.custom_ops is None:
                lacks += _operators(worker, model, runtime)
            return lacks or refusals
    except CrashError as error:
        return [(None, f"{error} while it loaded the model. Try {option('optimize', 'none')}.")]


def _versions(worker: Worker, model: Model, options: RunOptions, runtime: str) -> Iterator[Lack]:
    def accepts(ir_version: int, opsets: dict[str, int]) -> bool:
        x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1]) for name in "xy")
        graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "probe", [x], [y])
        imports = [helper.make_opsetid(*entry) for entry in {"": _SAFE_OPSET, **opsets}.items()]
        probe = helper.make_model(graph, ir_version=ir_version, opset_imports=imports)
        try:
            LoadedModel(worker, Skeleton(probe, {}), options)
        except ModelError:
            return False
        return True

    advice = "Export with a version that it has, or upgrade onnxruntime."
    if not accepts(model.ir_version, {}):
        yield None, f"{runtime} does not read IR version {model.ir_version}. {advice}"
    for domain, version in model.opsets.items():
        if not accepts(_SAFE_IR_VERSION, {domain: version}):
            yield None, f"{runtime} lacks opset {version} of {domain or 'ai.onnx'}. {advice}"


def _operators(worker: Worker, model: Model, runtime: str) -> Iterator[Lack]:
    known = {tuple(operator) for operator in worker.call("operators")}
    users: dict[tuple[str, str], list[Node]] = {}
    for graph in model.graphs():
        for node in graph.nodes:
            operator = (plain_domain(node.domain), node.op)
            if operator not in known and model.function(node) is None:
                users.setdefault(operator, []).append(node)
    for (domain, op), nodes in users.items():
        yield (
            nodes[0],
            f"{runtime} has no operator {op} in {domain or 'ai.onnx'} "
            f"({plural(len(nodes), 'node')}). Give its library with {option('custom_ops')}.",
        )


def _refusal(reason: str, model: Model, runtime: str) -> Lack:
    named = (n for n in model.graph.walk() if n.name and _mentions(reason, n.name))
    return next(named, None), f"{runtime} refuses the model: {reason}. Mend that, or upgrade it."


def _mentions(reason: str, name: str) -> bool:
    return f"'{name}'" in reason or f"({name})" in reason or f'"{name}"' in reason
