"""TopK and NMS choose by rank, so the least error before them can change what they choose."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence

from inspector.diff.results import Pair
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor

_SELECTORS = ("TopK", "NonMaxSuppression")
_MAGNIFIES = 10


def selection_notes(model: Model, pairs: Sequence[Pair], is_rounding: bool) -> Iterator[str]:
    """Of the first such node whose choice changes. `is_rounding`: no fault was found anywhere."""
    errors = {pair.reference: pair.error for pair in pairs}
    for node in model.graph.nodes:
        if node.op not in _SELECTORS:
            continue
        before = _nearest(node, errors, upstream=True)
        after = _nearest(node, errors, upstream=False)
        if before and after and after > _MAGNIFIES * before:
            yield (
                f"{node.op} {node.label} chooses by rank, which magnifies "
                f"{'rounding' if is_rounding else 'error'}: the error is {before:.2g} before it, "
                f"and {after:.2g} after it."
            )
            return


def _nearest(node: Node, errors: Mapping[str, float], upstream: bool) -> float | None:
    """The largest error of the first paired tensors on each way from the node."""
    waiting: deque[Tensor] = deque(node.inputs if upstream else node.outputs)
    seen, found = set(), []
    while waiting:
        if id(tensor := waiting.popleft()) in seen:
            continue
        seen.add(id(tensor))
        if tensor.name in errors:
            found.append(errors[tensor.name])
        elif upstream:
            waiting += tensor.producer.inputs if tensor.producer else ()
        else:
            waiting += (result for reader in tensor.consumers for result in reader.outputs)
    return max(found, default=None)
