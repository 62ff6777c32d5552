"""A cause: what is known of one region's error, as data."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from inspector.analysis.operands import converted_input, plain_op
from inspector.analysis.source_lines import Source
from inspector.diff.region import Region
from inspector.diff.results import CulpritKind
from inspector.diff.statement import Statement
from inspector.graph.node import Node

_PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "LSTM", "MatMul")


class PassedTrial(NamedTuple):
    """The trial that bore a cause out. Users see it as a `Proof`."""

    undone: Statement
    # What the region created in it.
    created: float
    kinds: tuple[str, ...]
    # The candidate's nodes that it altered.
    nodes: Sequence[Node] = ()


@dataclass(frozen=True, eq=False)
class Cause:
    """Why a region creates error. Once it is worded, users see it as a `Culprit`."""

    region: Region
    kind: CulpritKind
    statements: Sequence[Statement]
    proof: PassedTrial | None = None
    # With no proof: the differences that no trial bore out.
    untested: Sequence[Statement] = ()
    # The nodes that it lies in, where they are known. The first of them heads the culprit.
    reference: Sequence[Node] = ()
    candidate: Sequence[Node] = ()
    # The names of the reference's stored weights that it lies in.
    weights: tuple[str, ...] = ()
    # What was measured of its result, where the statements leave that open.
    symptom: Statement | None = None
    # The reference's tensor that a narrow type cannot hold.
    overflowing: str | None = None
    # The output whose channels it flattens, which is more harm than `created` shows.
    flattens: str | None = None
    # It is only that two kernels of float32 round in another order.
    is_noise: bool = False
    # Where the reference is a PyTorch module: the call at fault.
    source: Source | None = None
    # In a loop or a function: the passes or calls that have it, worst first, such as "#3".
    passes: tuple[str, ...] = ()

    @property
    def is_rounding(self) -> bool:
        return self.kind == "rounding"

    @property
    def is_meant(self) -> bool:
        """Whether converters do this on purpose."""
        return self.kind in ("rounding", "approximation")

    @property
    def in_candidate(self) -> bool:
        """Whether `node` is the candidate's."""
        return not self.reference and bool(self.candidate or not self.region.reference_nodes)

    @property
    def node(self) -> Node | None:
        """The node at fault. Failing one: the product, or the last that does more than convert."""
        nodes = self.region.reference_nodes or self.region.candidate_nodes
        working = [node for node in nodes if converted_input(node) is None]
        products = [node for node in working if plain_op(node.op) in _PRODUCTS]
        return next(
            iter(self.reference or self.candidate or products or working[::-1] or nodes), None
        )


def ends_of(causes: Iterable[Cause]) -> set[str]:
    """The candidate's tensors at which their regions end."""
    return {pair.candidate for cause in causes for pair in cause.region.outputs}
