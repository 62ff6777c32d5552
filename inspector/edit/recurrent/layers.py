"""Recurrent nodes become plain operators, step by step."""

import re
from collections.abc import Iterable, Mapping
from typing import overload

from onnx import ModelProto

from inspector.base.errors import InputError, InspectorError
from inspector.base.files import PathLike
from inspector.base.progress import SILENT, Progress
from inspector.base.terms import option
from inspector.base.text import plural
from inspector.edit.dimensions import with_sizes
from inspector.edit.recurrent.builder import StepBuilder
from inspector.edit.recurrent.cells import CELLS
from inspector.edit.recurrent.steps import Recurrence, Unroller
from inspector.edit.result import EditResult, refusal
from inspector.edit.soundness import Inference
from inspector.graph.loader import ModelLike, load
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.operators import plain_domain
from inspector.graph.storage.skeleton import model_from_skeleton, skeleton_of
from inspector.graph.value_type import Dimension, numpy_dtype

RECURRENT_OPS = ("RNN", "LSTM", "GRU")
# Over all nodes and directions. A step takes up to some 35 nodes, and the result must still open.
MAX_STEPS = 25_000


class UnfixedSizeError(InspectorError, NotImplementedError):
    """Unrolling needs a size that the model leaves open."""


@overload
def unroll(
    model: ModelProto, ops: Iterable[str] = ..., dims: Mapping[str, int] | None = ...
) -> ModelProto: ...
@overload
def unroll(
    model: Model | PathLike | bytes, ops: Iterable[str] = ..., dims: Mapping[str, int] | None = ...
) -> Model: ...
def unroll(
    model: ModelLike, ops: Iterable[str] = RECURRENT_OPS, dims: Mapping[str, int] | None = None
) -> ModelProto | Model:
    """A new model in which the main graph's `ops` are written out, after `dims` are fixed.

    A ModelProto gives a ModelProto. All else gives a Model, whose weights stay on disk.
    """
    unrolled = unroll_nodes(load(model), ops, dims or {}).model
    return unrolled.to_proto() if isinstance(model, ModelProto) else unrolled


def unroll_nodes(
    model: Model, ops: Iterable[str], dims: Mapping[str, int], progress: Progress = SILENT
) -> EditResult:
    ops = _known_ops(ops)
    inference = Inference(model, dims)
    plans = {
        position: (node, _recurrence(model, node, inference))
        for position, node in enumerate(model.graph.sorted_nodes())
        if _is_one_of(node, ops)
    }
    steps = sum(plan.steps * len(plan.directions) for _, plan in plans.values())
    if steps > MAX_STEPS:
        raise refusal(
            model,
            f"unrolls to {steps:,} steps, over the limit of {MAX_STEPS:,}. Fix a shorter length.",
        )
    skeleton = skeleton_of(with_sizes(model, dims) if dims else model, sort=True)
    build = StepBuilder(skeleton.proto)
    changes = [f"Fixed {name} at {size}." for name, size in dims.items()]
    added = 0
    for done, (position, (node, plan)) in enumerate(plans.items()):
        progress.report("Unrolling", done, len(plans))
        build.mark_for_deletion(skeleton.proto.graph.node[position + added])
        Unroller(build, position + added, plan).write()
        count = build.get_insert_id() - position - added
        added += count
        each_way = " each way" if len(plan.directions) > 1 else ""
        changes.append(
            f"Unrolled the {node.op} node {node.label!r}: "
            f"{plural(plan.steps, 'step')}{each_way}, {plural(count, 'node')}."
        )
    build.delete_marked_nodes()
    if not plans:
        changes.append(f"The main graph has no {' or '.join(sorted(ops))} node to unroll.")
    everywhere = sum(_is_one_of(node, ops) for graph in model.graphs() for node in graph.nodes)
    if left := everywhere - len(plans):
        changes.append(f"Left {plural(left, 'recurrent node')} inside bodies or functions.")
    return EditResult(model_from_skeleton(skeleton, like=model), tuple(changes))


def _known_ops(ops: Iterable[str]) -> set[str]:
    chosen = {ops} if isinstance(ops, str) else set(ops)
    if unknown := sorted(chosen - CELLS.keys()):
        raise InputError(f"Cannot unroll {unknown[0]!r}. Choose from {', '.join(RECURRENT_OPS)}.")
    return chosen


def _is_one_of(node: Node, ops: set[str]) -> bool:
    return node.op in ops and not plain_domain(node.domain)


def _recurrence(model: Model, node: Node, inference: Inference) -> Recurrence:
    subject = f"cannot unroll the {node.op} node {node.label!r}"
    if len(node.inputs) < 3 or not all(tensor.name for tensor in node.inputs[:3]):
        raise refusal(model, f"{subject}: it lacks X, W or R. Export the model again.")
    x, w, r = (inference.shapes.of(tensor) for tensor in node.inputs[:3])
    first, second, _ = x.shape if x.shape and len(x.shape) == 3 else (None, None, None)
    steps, batch = (second, first) if node.attrs.get("layout") else (first, second)
    if not isinstance(steps, int):
        hint = _how_to_fix(steps, inference)
        raise UnfixedSizeError(f"{model.name}: {subject}: its sequence length is {hint}")
    hidden = node.attrs.get("hidden_size") or (r.shape or (None,))[-1]
    dtype = numpy_dtype(x.dtype or w.dtype or r.dtype)
    if not isinstance(hidden, int) or dtype is None:
        raise UnfixedSizeError(
            f"{model.name}: {subject}: its hidden size or element type is unknown. Declare R."
        )
    if steps == 0:
        raise refusal(model, f"{subject}: its sequence is empty. Fix a length of 1 or more.")
    try:
        return Recurrence(
            node.op,
            scope=node.name or f"/{node.op}_{node.id[1:]}",
            inputs=[tensor.name for tensor in node.inputs],
            outputs=[tensor.name for tensor in node.outputs],
            attributes=node.attrs,
            dtype=dtype,
            steps=steps,
            batch=batch if isinstance(batch, int) else None,
            hidden=hidden,
        )
    except ValueError as error:
        raise refusal(model, f"{subject}: {error}. Mend that with set-attribute.") from error


def _how_to_fix(length: Dimension, inference: Inference) -> str:
    symbols = inference.symbols
    if length is None:
        return "unknown. Declare the shape of its input X."
    words = [str(length)] if length in symbols else re.findall(r"\w+", str(length))
    flags = option("dims", {word: "N" for word in words if word in symbols} or None)
    if not inference.from_data.isdisjoint(words):
        return f"{length}, which depends on data. For inputs that give one length, add {flags}."
    return f"{length}. Fix it with {flags}."
