"""Whether a model still holds together after an edit, and which declared types went stale."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from inspector.analysis.selection import downstream
from inspector.analysis.shapes.engine import trace_model
from inspector.analysis.shapes.table import shapes_from
from inspector.analysis.shapes.trace import DECLARED, ON_TRUST
from inspector.base.errors import InputError
from inspector.base.progress import SILENT
from inspector.base.text import did_you_mean
from inspector.edit.result import EditResult, refusal
from inspector.graph.model import Model
from inspector.graph.storage.skeleton import model_from_skeleton, skeleton_of
from inspector.graph.tensor import Tensor, Variable
from inspector.graph.value_type import UNKNOWN, Dimension, Shape, ValueType, declared_type


class _Retyped(NamedTuple):
    tensor: Tensor
    old: ValueType
    new: ValueType


class Inference:
    """One inference of a model: its shapes, its symbols and the nodes that it failed on."""

    def __init__(self, model: Model, dims: Mapping[str, int] | None = None) -> None:
        main, symbols = trace_model(model, dims or {}, SILENT)
        self.shapes = shapes_from(dims or {}, main)
        self.symbols = list(symbols.names)
        self.from_data = symbols.origins.keys()
        # By output names, which outlast the edits that shift ids.
        self._failures = {
            tuple(tensor.name for tensor in step.node.outputs): step
            for trace in main.with_inner()
            for step in trace.steps
            if step.failure
        }
        for name in dims or {}:
            if name not in self.symbols:
                raise unknown_symbol(model, name, self.symbols)

    def new_failure(self, before: "Inference") -> str | None:
        for key, step in self._failures.items():
            if key not in before._failures:
                return f"{step.node.op} node {step.node.label!r} would fail: {step.failure}"
        return None

    def lasting_type(self, tensor: Tensor) -> ValueType:
        """Without the symbols for sizes that depend on data, which are named after node ids."""
        known = self.shapes.of(tensor)
        if known.shape is None or not self.from_data:
            return known
        shape = tuple(
            size if self.from_data.isdisjoint(re.findall(r"\w+", str(size))) else None
            for size in known.shape
        )
        return ValueType(known.kind, known.dtype, shape)


def unknown_symbol(model: Model, name: str, symbols: list[str]) -> InputError:
    listed = f"It has {', '.join(symbols[:8])}." if symbols else "All its sizes are fixed."
    hint = did_you_mean(name, symbols, listed)
    return InputError(f"{model.name}: has no free dimension named {name!r}. {hint}")


def verified(source: Model, edited: Model, change: str, attempt: str) -> EditResult:
    """Refuse the `attempt` if it breaks a node. Otherwise bring the declared types up to date.

    Both models must have the same graphs.
    """
    before, after = Inference(source), Inference(edited)
    if failure := after.new_failure(before):
        raise refusal(source, f"cannot {attempt}: the {failure}. Mend it, or use the graph API.")
    updated = _with_fresh_types(edited, list(_retyped(source, edited, before, after)), after)
    outputs = zip(source.graph.outputs, updated.graph.outputs, strict=True)
    retyped = [
        f"The output {new.name!r} is now {declared_type(new)} (was {declared_type(old)})."
        for old, new in outputs
        if declared_type(old) != declared_type(new)
    ]
    return EditResult(updated, (change, *retyped))


def _retyped(
    source: Model, edited: Model, before: Inference, after: Inference
) -> Iterator[_Retyped]:
    for old_graph, graph in zip(source.graphs(), edited.graphs(), strict=True):
        twins = {tensor.name: tensor for tensor in old_graph.tensors()}
        for tensor in graph.tensors():
            old, new = before.lasting_type(twins[tensor.name]), after.lasting_type(tensor)
            if old != new:
                yield _Retyped(tensor, old, new)


def _with_fresh_types(edited: Model, changed: list[_Retyped], after: Inference) -> Model:
    # Past an operator that nobody knows, the sizes on file can no longer be vouched for.
    doubtful = [
        tensor
        for node in downstream(entry.tensor for entry in changed)
        for tensor in node.outputs
        if after.shapes.source(tensor) in (DECLARED, ON_TRUST)
    ]
    containers = {}
    for tensor, old, new in changed:
        in_main_graph = tensor.graph is edited.graph
        if in_main_graph and tensor.producer is None:
            continue  # The model's inputs are the cause, not an effect.
        if old.kind == new.kind == "tensor":
            _redeclare(tensor, old, new)
        elif in_main_graph:
            containers[tensor.name] = new
    for tensor in doubtful:
        _forget_sizes(tensor)
    if not containers:
        return edited
    # A Variable cannot say "sequence" or "optional", so those go straight into the proto.
    skeleton = skeleton_of(edited)
    for value in (*skeleton.proto.graph.output, *skeleton.proto.graph.value_info):
        if value.name in containers:
            value.type.CopyFrom(containers[value.name].to_proto())
    return model_from_skeleton(skeleton, like=edited)


def _redeclare(tensor: Tensor, old: ValueType, new: ValueType) -> None:
    declared = declared_type(tensor)
    if isinstance(tensor, Variable) and declared != UNKNOWN and declared.kind == "tensor":
        tensor.dtype = new.dtype or declared.dtype
        if declared.shape is not None:
            tensor.shape = _merged(declared.shape, old.shape, new.shape)


def _merged(declared: Shape, old: Shape | None, new: Shape | None) -> list[Dimension] | None:
    """Axes that the edit left alone keep the names that the file gave them."""
    if new is None:
        return None
    if old is None or not len(declared) == len(old) == len(new):
        return list(new)
    return [d if o == n else n for d, o, n in zip(declared, old, new, strict=True)]


def _forget_sizes(tensor: Tensor) -> None:
    declared = declared_type(tensor)
    if isinstance(tensor, Variable) and declared.kind == "tensor" and declared.shape:
        tensor.shape = [size if isinstance(size, str) else None for size in declared.shape]
