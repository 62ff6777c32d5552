"""The meaning of a file on one sample: a translation in which each operator has been checked.

Each operator runs alone on the real runtime, and its translation on the same values. Where the two
differ, either may be wrong. So the translation is dropped, and the real operator runs in its place.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper

from inspector.analysis.layouts import inverse
from inspector.base.errors import RunError
from inspector.base.progress import SILENT, Progress
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.reader.lite_file import LiteOperator, LiteTensor
from inspector.graph.storage.skeleton import Skeleton, model_from_skeleton
from inspector.runtime.connection import CrashError, ModelError, Reply, open_worker
from inspector.runtime.evaluation import Evaluation
from inspector.runtime.flow import Flow
from inspector.runtime.held import Held
from inspector.runtime.lite.pads import fold_pads
from inspector.runtime.lite.runner import LiteProgram, LiteRunner, real, stored
from inspector.runtime.lite.translation import LiteTranslation
from inspector.runtime.options import RunOptions
from inspector.runtime.stepper import StepCache, Stepper

# The relative error between two sound kernels, by the type of their result.
_ROOM: dict[int, float] = {TensorProto.FLOAT: 1e-4, TensorProto.FLOAT16: 1e-2}
# With int8 weights and float inputs, LiteRT rounds the inputs too. ONNX has no such product.
_HYBRID_ROOM = 0.05
# Integer kernels round on the way, which moves a result by up to two steps.
_STEPS = 2.5
# Past this, kernels overflow each in its own way.
_HUGE = 1e30
_FEW_ELEMENTS = 16


def checked_translation(
    program: LiteProgram,
    like: Model,
    opset: int,
    feeds: Mapping[str, Any],
    memory: int | None,
    progress: Progress,
) -> tuple[LiteTranslation, Model]:
    with open_worker(progress) as worker:
        cache = StepCache(worker, memory)
        shapes, known = {}, {}
        # What each tensor was, and what its readers were given.
        made: dict[LiteTensor, Held] = {}
        given: dict[LiteTensor, Held] = {}
        for tensor, value, passed in operator_by_operator(program, feeds, progress):
            shapes[tensor] = value.shape
            if tensor not in program.live and value.dtype.kind == "i" and not tensor.scaling:
                known[tensor] = value
            made[tensor] = given[tensor] = Held.of(worker, real(tensor, value))
            if passed is not value:
                given[tensor] = Held.of(worker, real(tensor, passed))
            worker.send()
        opaque: set[LiteOperator] = set()
        while True:
            translation = LiteTranslation(program, opset, shapes, known, opaque)
            skeleton = translation.skeleton(like.name)
            stepper = LiteStepper(cache, skeleton, program)
            evaluation = Evaluation(Flow(model_from_skeleton(skeleton, like)), stepper, {})
            # An operator that becomes opaque changes the layout in which others read its result.
            if not (wrong := set(_disagreeing(program, translation, evaluation, made, given))):
                break
            opaque |= wrong
    fold_pads(skeleton.proto.graph)
    return translation, model_from_skeleton(skeleton, like)


def operator_by_operator(
    program: LiteProgram, feeds: Mapping[str, Any], progress: Progress
) -> Iterator[tuple[LiteTensor, Any, Any]]:
    """Each tensor, what its operator makes when it runs alone, and what its readers get instead."""
    graph = program.graph
    readers = Counter(tensor for operator in graph.operators for tensor in operator.reads)
    values = {tensor: stored(tensor, feeds[tensor.name]) for tensor in graph.inputs}
    for tensor, value in values.items():
        values[tensor] = _telling(tensor, value)
        yield tensor, value, values[tensor]
    with LiteRunner(program, progress) as runner:
        for operator in graph.operators:
            progress.report("Checking operators", operator.index, len(graph.operators))
            # Weights are unpacked along with the operator that reads them.
            if operator.op in ("DEQUANTIZE", "DENSIFY") and not program.fed(operator):
                continue
            try:
                outputs = runner.run_alone(operator, values, program.kernels)
            except (CrashError, ModelError) as error:
                raise type(error)(f"at {operator.name}, {error}") from error
            for tensor, value in outputs.items():
                values[tensor] = _telling(tensor, value) if tensor in program.live else value
                yield tensor, value, values[tensor]
            readers.subtract(operator.reads)
            values = {tensor: value for tensor, value in values.items() if readers[tensor]}


def _telling(tensor: LiteTensor, value: Any) -> Any:
    """After a fault, values may be all alike or not finite, and any two operators would agree."""
    if value.size < _FEW_ELEMENTS or not (value.dtype.kind == "f" or tensor.grid):
        return value
    low, high = float(value.min()), float(value.max())
    if -_HUGE < low < high < _HUGE:
        return value
    noise = np.random.default_rng(tensor.index).uniform(0, 100 if tensor.grid else 1, value.shape)
    return noise.astype(value.dtype)


def _disagreeing(
    program: LiteProgram,
    translation: LiteTranslation,
    evaluation: Evaluation,
    made: Mapping[LiteTensor, Held],
    given: Mapping[LiteTensor, Held],
) -> Iterator[LiteOperator]:
    asked: list[tuple[LiteOperator, LiteTensor, Reply | None]] = []
    placed = translation.placed
    for operator in translation.translated:
        fed = ((given[t], placed[t]) for t in program.fed(operator) if t in placed)
        trial = evaluation.fork({name: _moved(held, order) for held, (name, order) in fed})
        for tensor in operator.outputs:
            name, order = placed[tensor]
            if tensor in made and (name in evaluation.flow.maker or trial.has(name)):
                figures = None
                if (got := trial.value(name)) is not None:
                    figures = made[tensor].figures_of(_moved(got, inverse(order) or ()))
                asked.append((operator, tensor, figures))
    return (operator for operator, tensor, reply in asked if not _agrees(operator, tensor, reply))


def _moved(held: Held, order: tuple[int, ...]) -> Held:
    return held if list(order) == sorted(order) else held.converted(held.type, order)


def _agrees(operator: LiteOperator, tensor: LiteTensor, reply: Reply | None) -> bool:
    with suppress(ModelError):
        if reply is None:
            return False
        error, largest = reply.result()[:2]
        if tensor.grid:
            return bool(error == 0 or largest <= _STEPS * tensor.grid[0])
        is_hybrid = len(operator.reads) > 1 and any(read.scaling for read in operator.reads)
        return bool(error <= (_HYBRID_ROOM if is_hybrid else _ROOM.get(tensor.dtype, 0)))
    return False


class LiteStepper(Stepper):
    """Runs the ONNX nodes on onnxruntime, and the opaque ones on the kernels that each names."""

    def __init__(self, cache: StepCache, skeleton: Skeleton, program: LiteProgram) -> None:
        super().__init__(cache, skeleton, RunOptions())
        self._program = program

    def run(
        self, node: Node, values: Mapping[str, Held], changed: NodeProto | None = None
    ) -> tuple[dict[str, Held], Reply]:
        program = self._program
        if node.domain != program.domain:
            return super().run(node, values, changed)
        proto = changed or self.proto_of(node)
        operator = program.graph.operators[node.attrs["operator"]]
        kernels = helper.get_node_attr_value(proto, "kernels").decode()
        arrays = (values[name].fetch() for name in proto.input)
        fed = dict(zip(program.fed(operator), arrays, strict=False))
        try:
            with LiteRunner(program, SILENT) as runner:
                outputs = runner.run_alone(operator, fed, kernels)
        except RunError as error:
            raise ModelError(str(error)) from error
        results = (self.hold(real(tensor, value)) for tensor, value in outputs.items())
        return dict(zip(proto.output, results, strict=True)), Reply.of(self.worker, None)
