"""What an input is for, read from the nodes that use it and, after those, from its name."""

import re
from collections import deque
from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor
from inspector.graph.value_type import ValueType, declared_type
from inspector.graph.weights import constant_of
from inspector.runtime.inputs.elements import is_float

Kind: TypeAlias = Literal[
    "plain",
    "indices",
    "positions",
    "mask",
    "inverted mask",
    "additive mask",
    "lengths",
    "past length",
    "count",
    "target shape",
    "sample rate",
    "condition",
    "cache",
    "factor",
    "resize scales",
    "positive",
    "quiet",
]
Use: TypeAlias = tuple[str, int]

# The values at these inputs reach the output unchanged.
_FIRST_PASSES = {
    *("Cast", "CastLike", "Expand", "Flatten", "Gather", "GatherND", "Identity", "Pad", "Reshape"),
    *("OptionalGetElement", "SequenceAt", "Slice", "Split", "Squeeze", "Tile", "Transpose"),
    "Unsqueeze",
}
_INDEXING = {
    (op, 1)
    for op in (
        *("Gather", "GatherBlockQuantized", "GatherElements", "GatherND", "ScatterElements"),
        *("ScatterND", "SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss"),
    )
}
# The fused embedding of onnxruntime: the input that each kind of index looks up.
_EMBEDDING_TABLES = {0: 2, 1: 4, 8: 3}
_LENGTHS = {("LSTM", 4), ("GRU", 4), ("RNN", 4), ("ReverseSequence", 1)}
_COUNTS = {("Loop", 0), ("TopK", 1), ("Range", 1), ("Tile", 1), ("ConstantOfShape", 0)}
_MASKING = {("Where", 0), ("Sub", 1), ("And", 0), ("And", 1), ("EmbedLayerNormalization", 7)}
_NEEDS_POSITIVE = {("Div", 1), ("Mod", 1), ("Log", 0), ("Sqrt", 0), ("Reciprocal", 0)}
COMPARISONS = frozenset({"Less", "LessOrEqual", "Greater", "GreaterOrEqual"})
# Enough for any exporter's plumbing, and it bounds the work for each input.
_MAX_FOLLOWED = 500


class Role(NamedTuple):
    kind: Kind = "plain"
    # For indices and positions: the rows of the smallest table that they look up.
    limit: int | None = None


def role_of(model: Model, tensor: Tensor, value_type: ValueType) -> Role:
    readers = list(readers_of(model, tensor))
    uses = {(node.op, slot) for node, slot in readers}
    name = tensor.name.lower()
    rank = len(value_type.shape or ())
    if ("If", 0) in uses and value_type.shape in ((), (1,)):
        return Role("condition")
    if value_type.dtype == "bool":
        return Role(_bool_kind(name, rank, uses))
    if is_float(value_type.dtype):
        return Role(_float_kind(name, value_type, uses))
    if uses & _INDEXING or any(_table(node, slot) for node, slot in readers):
        limits = [rows for node, slot in readers if (rows := table_rows(node, slot))]
        return Role("positions" if "position" in name else "indices", min(limits, default=None))
    return Role(_integer_kind(name, rank, uses))


def _bool_kind(name: str, rank: int, uses: set[Use]) -> Kind:
    if ("Loop", 1) in uses:
        return "condition"
    if "padding_mask" in name:
        # torch's convention: true marks the padding.
        return "inverted mask"
    return "mask" if "mask" in name and rank else "plain"


def _float_kind(name: str, value_type: ValueType, uses: set[Use]) -> Kind:
    shape = value_type.shape or ()
    if "mask" in name and len(shape) > 1:
        return "additive mask" if ("Add", 1) in uses and not uses & _MASKING else "mask"
    if len(shape) >= 3 and re.search(r"past|cache|key_values", name):
        return "cache"
    if uses & {("Resize", 2), ("Upsample", 1)}:
        return "resize scales"
    is_setting = len(shape) == 1 and re.search(r"scale|speed|rate|temperature", name)
    if is_setting or value_type.shape in ((), (1,)):
        return "factor"
    if uses & _NEEDS_POSITIVE:
        return "positive"
    # Sound, and the vectors that condition a generator, are far smaller than a standard normal.
    quiet = re.search(r"style|speaker|voice|spk|ref_s$|audio|wav|pcm|speech", name)
    return "quiet" if quiet else "plain"


def _integer_kind(name: str, rank: int, uses: set[Use]) -> Kind:
    if "position" in name:
        return "positions"
    if rank > 1:
        is_mask = "mask" in name or (uses & _MASKING and rank == 2)
        return "mask" if is_mask else "positive" if uses & _NEEDS_POSITIVE else "plain"
    if re.fullmatch(r"sr|sampl\w+_rate", name):
        return "sample rate"
    if ("Reshape", 1) in uses:
        return "target shape"
    is_compared = rank == 1 and any(op in COMPARISONS for op, _ in uses)
    if uses & _LENGTHS or is_compared or re.search(r"len(gth)?s?($|_)", name):
        return "past length" if "past" in name else "lengths"
    if uses & _COUNTS:
        return "count"
    return "mask" if "mask" in name and rank else "positive" if uses & _NEEDS_POSITIVE else "plain"


def readers_of(model: Model, tensor: Tensor) -> Iterator[tuple[Node, int]]:
    """Each node that reads the tensor's values, and at which input, however they were moved."""
    waiting = deque([tensor])
    seen = {id(tensor)}
    while waiting and len(seen) < _MAX_FOLLOWED:
        current = waiting.popleft()
        for node in current.consumers:
            for slot, read in enumerate(node.inputs):
                if read is not current:
                    continue
                yield node, slot
                onward = [t for t in _carried_to(model, node, slot) if id(t) not in seen]
                seen.update(map(id, onward))
                waiting.extend(onward)


def _carried_to(model: Model, node: Node, slot: int) -> list[Tensor]:
    if (function := model.function(node)) is not None:
        return list(function.inputs[slot : slot + 1])
    passes = slot == 0 and node.op in _FIRST_PASSES
    if passes or node.op == "Concat" or (node.op == "Where" and slot > 0):
        return list(node.outputs)
    return []


def _table(node: Node, slot: int) -> Tensor | None:
    if (node.op, slot) in _INDEXING:
        return node.inputs[0]
    if node.op == "EmbedLayerNormalization" and slot in _EMBEDDING_TABLES:
        return node.inputs[_EMBEDDING_TABLES[slot]]
    return None


def table_rows(node: Node, slot: int) -> int | None:
    table = _table(node, slot)
    shape = stored_shape(table) if table is not None else None
    if not shape:
        return None
    if node.op.endswith("ND"):
        return min((size for size in shape if isinstance(size, int)), default=None)
    usual_axis = 1 if node.op.endswith("Loss") else 0
    axis = node.attrs.get("axis", node.attrs.get("gather_axis", usual_axis))
    rows = shape[axis] if isinstance(axis, int) and -len(shape) <= axis < len(shape) else None
    return rows if isinstance(rows, int) else None


def stored_shape(tensor: Tensor) -> tuple[int | str | None, ...] | None:
    """The shape that the file gives a tensor, or the weight that it is converted from."""
    for _ in range(4):
        source = tensor.producer
        if source is None or source.op not in ("Cast", "DequantizeLinear", "QuantizeLinear"):
            break
        tensor = source.inputs[0]
    return declared_type(constant_of(tensor) or tensor).shape
