"""A file's main graph as an ONNX model."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, ValueInfoProto, helper

from inspector.base.new_names import NamePool
from inspector.graph.reader.lite_file import LiteOperator, LiteTensor
from inspector.graph.reader.lite_graph import IR_VERSION, declaration
from inspector.graph.storage.skeleton import Skeleton
from inspector.runtime.lite.draft import OperatorDraft, Placed, Tensors, Untranslatable, plain
from inspector.runtime.lite.rules import FORMULAS, MOVERS, RULES
from inspector.runtime.lite.runner import LiteProgram

# HardSwish came with the first, and quantisation to 4 or 16 bits with the last.
_OPSETS = 14, 21
_WIDTHS_OF_LAST_OPSET = (TensorProto.INT4, TensorProto.UINT4, TensorProto.INT16)


class LiteTranslation:
    """An operator with no rule, or that is `opaque`, stays one node of the file's own domain.

    `opset` is the reference's: with the same one, their nodes can be compared setting by setting.
    `shapes` and `known` are what a run has shown, as in `Tensors`.
    """

    def __init__(
        self,
        program: LiteProgram,
        opset: int,
        shapes: Mapping[LiteTensor, tuple[int, ...]],
        known: Mapping[LiteTensor, NDArray[Any]],
        opaque: Collection[LiteOperator] = (),
    ) -> None:
        self._program, graph = program, program.graph
        types = {tensor.dtype for operator in graph.operators for tensor in operator.reads}
        opset = min(max(opset, _OPSETS[0]), _OPSETS[1])
        opset = opset if types.isdisjoint(_WIDTHS_OF_LAST_OPSET) else _OPSETS[1]
        names = NamePool(tensor.name for tensor in (*graph.inputs, *graph.outputs))
        self._tensors = Tensors(opset, names, shapes, known)
        self.placed = self._tensors.placed
        self.translated: list[LiteOperator] = []
        # By the name of each node.
        self.owners: dict[str, LiteOperator] = {}
        self._nodes: list[NodeProto] = []
        for tensor in graph.inputs:
            self._add_input(tensor)
        for operator in graph.operators:
            if all(tensor in known for tensor in operator.outputs):
                continue
            if operator in opaque or not self._translate(operator):
                self._keep(operator)
        for tensor in dict.fromkeys(graph.outputs):
            self._add_output(tensor)

    def skeleton(self, name: str) -> Skeleton:
        graph, tensors = self._program.graph, self._tensors
        read = {name for node in self._nodes for name in node.input}
        ends = (list(map(self._declaration, side)) for side in (graph.inputs, graph.outputs))
        weights = [weight for weight in tensors.initializers if weight.name in read]
        opsets = {"": tensors.opset, "com.microsoft": 1, self._program.domain: 1}
        proto = helper.make_model(
            helper.make_graph(self._nodes, "meaning", next(ends), next(ends), weights),
            ir_version=IR_VERSION,
            opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()],
        )
        return Skeleton(proto, tensors.blobs, name)

    def _declaration(self, tensor: LiteTensor) -> ValueInfoProto:
        declared = declaration(tensor)
        if tensor.grid and tensor not in self._program.stored_ends:
            declared.type.tensor_type.elem_type = TensorProto.FLOAT
        return declared

    def _translate(self, operator: LiteOperator) -> bool:
        # A rule fails on options and ranks that it does not know.
        with suppress(LookupError, ValueError, TypeError, ArithmeticError):
            draft = OperatorDraft(operator, self._tensors)
            results = RULES[operator.op](draft)
            results = results if isinstance(results, list) else [results]
            if (activation := operator.options.get("fused_activation_function", "NONE")) != "NONE":
                [(name, order)] = results
                results = [Placed(FORMULAS[activation](draft, name), order)]
            self._finish(draft, results, copied=draft.input(0) if operator.op in MOVERS else None)
            self.translated.append(operator)
            return True
        return False

    def _keep(self, operator: LiteOperator) -> None:
        draft, program = OperatorDraft(operator, self._tensors), self._program
        reads = [draft.read(operator.inputs.index(tensor)) for tensor in program.fed(operator)]
        settings: dict[str, Any] = {"operator": operator.index, "kernels": program.kernels}
        count = len(operator.outputs)
        names = draft.node_with(count, operator.op, *reads, domain=program.domain, **settings)
        orders = (plain(len(shape)) for shape in draft.output_shapes)
        self._finish(draft, list(map(Placed, names, orders)))

    def _finish(
        self, draft: OperatorDraft, results: list[Placed], copied: LiteTensor | None = None
    ) -> None:
        """Rounds the results, and names them as the file does."""
        placed = {}
        for tensor, (name, order) in zip(draft.operator.outputs, results, strict=True):
            if len(order) != len(self._tensors.shape(tensor)):
                raise Untranslatable("converters leave stale shapes")
            if tensor.grid and (draft.nodes or tensor.grid != draft.input(0).grid):
                name = _quantised(draft, name, copied if copied and copied.grid else tensor)
                name = _dequantised(draft, name, tensor)
            is_end = tensor in self._program.graph.outputs
            is_final = order == plain(len(order)) and tensor not in self._program.stored_ends
            own = tensor.name if is_end and is_final else self._tensors.names.claim(tensor.name)
            placed[tensor] = Placed(_renamed(draft, name, own), order)
        self.placed.update(placed)
        self._take(draft)

    def _add_input(self, tensor: LiteTensor) -> None:
        name, draft = tensor.name, self._end_draft(tensor)
        if tensor.grid:
            is_stored = tensor in self._program.stored_ends
            name = _dequantised(
                draft, name if is_stored else _quantised(draft, name, tensor), tensor
            )
        self.placed[tensor] = Placed(name, plain(len(draft.shape())))
        self._take(draft)

    def _add_output(self, tensor: LiteTensor) -> None:
        draft = self._end_draft(tensor)
        if tensor in self._program.stored_ends:
            real, order = self.placed[tensor]
            stored = next(node.input[0] for node in self._nodes if real in node.output)
            name = draft.moved(Placed(stored, order), plain(len(order)))
        else:
            name = draft.read(0)
        if name != tensor.name:
            _renamed(draft, name if draft.nodes else draft.node("Identity", name), tensor.name)
            self._take(draft)

    def _end_draft(self, tensor: LiteTensor) -> OperatorDraft:
        """What converts an input or an output counts with the operator next to it."""
        operators = self._program.graph.operators
        near = (operator for operator in operators if tensor in operator.reads)
        owner = self._program.makers.get(tensor) or next(near, operators[0])
        end = LiteOperator(owner.index, owner.name, owner.op, (tensor,), (tensor,), {})
        return OperatorDraft(end, self._tensors)

    def _take(self, draft: OperatorDraft) -> None:
        self._nodes += draft.nodes
        self.owners |= dict.fromkeys((node.name for node in draft.nodes), draft.operator)


def _quantised(draft: OperatorDraft, name: str, like: LiteTensor) -> str:
    assert like.scaling is not None
    return draft.node("QuantizeLinear", name, *draft.scaled(like, like.scaling))


def _dequantised(draft: OperatorDraft, name: str, like: LiteTensor) -> str:
    assert like.scaling is not None
    return draft.node("DequantizeLinear", name, *draft.scaled(like, like.scaling))


def _renamed(draft: OperatorDraft, old: str, new: str) -> str:
    """The name that a tensor has afterwards: only one that the draft makes can get another."""
    for node in draft.nodes:
        if old in node.output:
            node.output[list(node.output).index(old)] = new
            return new
    return old
