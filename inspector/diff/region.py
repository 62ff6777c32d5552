"""A region: the nodes between paired tensors, in both models."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from inspector.diff.pairs import TensorPair
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.storage.skeleton import Skeleton
from inspector.runtime.foreign.setups import Setup
from inspector.runtime.options import RunOptions


class Excerpt(NamedTuple):
    """The model of a few nodes that showed a fault, and the run that its inputs came from."""

    skeleton: Skeleton
    setup: Setup
    whole: Model
    feeds: Mapping[str, Any]
    options: RunOptions


@dataclass(frozen=True, eq=False)
class Region:
    """Main-graph nodes, each side in an order in which it can run.

    The reference's side may be empty: a QuantizeLinear and DequantizeLinear that the candidate
    adds start and end at the same reference tensor.
    """

    # The nodes that may be at fault. These are the ones to show.
    reference_nodes: tuple[Node, ...]
    candidate_nodes: tuple[Node, ...]
    # Those, with the constants and shape arithmetic that they need: with its initializers, each
    # side computes `outputs` from `inputs`.
    reference_closure: tuple[Node, ...]
    candidate_closure: tuple[Node, ...]
    # Its borders, with their types. `inputs` has every pair that either closure reads.
    inputs: tuple[TensorPair, ...]
    outputs: tuple[TensorPair, ...]
    created: float
    # The same nodes in other passes or calls. They are restored together.
    repeats: "tuple[Region, ...]" = ()
    # Where the fault is another runtime's.
    excerpt: Excerpt | None = None

    @property
    def borders(self) -> tuple[TensorPair, ...]:
        return *self.inputs, *self.outputs

    def repeated_by(self, others: "Iterable[Region]") -> "Region":
        return replace(self, repeats=(*self.repeats, *others))


def labels(nodes: Iterable[Node]) -> tuple[str, ...]:
    return tuple(node.label for node in nodes)
