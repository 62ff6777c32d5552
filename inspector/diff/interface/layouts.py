"""The layouts of inputs and outputs: whether the candidate keeps its channels elsewhere."""

from collections.abc import Sequence

from inspector.analysis.layouts import Axes, channel_moves, inverse, permuted
from inspector.diff.pairs import TensorPair
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor
from inspector.graph.value_type import Shape
from inspector.runtime.inputs.sizes import is_made_up


def fitting_layouts(reference: Shape, candidate: Shape) -> list[Axes]:
    """The layouts under which two shapes agree best: as they are, or with the channels moved."""
    if len(candidate) != len(reference):
        return [None] if {reference, candidate} == {(), (1,)} else []
    agreement: dict[Axes, int] = {}
    for axes in (None, *channel_moves(len(reference))):
        both = list(zip(reference, permuted(candidate, axes), strict=True))
        if not any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in both):
            agreement[axes] = sum(a == b and _has_meaning(a) for a, b in both)
    return [axes for axes, count in agreement.items() if count == max(agreement.values())]


def input_layout(*tensors: Tensor) -> Axes:
    """The layout that a Transpose hints at, if only one model starts with it."""
    reference, candidate = (
        next((_channel_move(node) for node in tensor.consumers if node.op != "Shape"), None)
        for tensor in tensors
    )
    return None if reference == candidate else candidate or inverse(reference)


def output_layout(*tensors: Tensor) -> Axes:
    reference, candidate = (_channel_move(tensor.producer) for tensor in tensors)
    return None if reference == candidate else reference or inverse(candidate)


def moved_on_one_end(
    inputs: Sequence[TensorPair], outputs: Sequence[TensorPair]
) -> list[TensorPair]:
    """The pairs whose transposition may be a fault, and not a layout.

    A classifier that declares its channels last has no output that could follow suit.
    """
    moved_in, moved_out = ([k for k in pairs if k.relation.axes] for pairs in (inputs, outputs))
    if moved_out:
        return [] if moved_in else moved_out
    ranks = {len(pair.reference_type.shape or ()) for pair in outputs}
    return [k for k in moved_in if len(k.relation.axes or ()) in ranks or not _is_declared(k)]


def _is_declared(pair: TensorPair) -> bool:
    reference, candidate = pair.reference_type.shape, pair.candidate_type.shape
    return bool(reference and candidate and None not in fitting_layouts(reference, candidate))


def _has_meaning(dim: int | str | None) -> bool:
    """Whether a dimension says which axis it is.

    Each export numbers its own symbols, so `unk__1` in two files need not be one axis.
    """
    return isinstance(dim, int) or (dim not in (None, "?") and not is_made_up(str(dim)))


def _channel_move(node: Node | None) -> Axes:
    order = tuple(node.attrs.get("perm", ())) if node and node.op == "Transpose" else None
    return order if order in channel_moves(4) else None
