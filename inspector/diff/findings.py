"""Findings: what a look inside both sides shows, on one sample. All of it is data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from inspector.diff.causes.cause import Cause
from inspector.diff.outputs.whole import ModelSides
from inspector.diff.pairs import TensorPair
from inspector.diff.region import labels
from inspector.diff.results import Amplifier, Coverage, Pair
from inspector.diff.statement import Statement
from inspector.graph.node import Node
from inspector.runtime.bodies.flat import Choice, Flat
from inspector.runtime.foreign.setups import Setup


class NodeFailure(NamedTuple):
    """The first node of a side that does not run on its own."""

    in_candidate: bool
    model: str
    node: str
    reason: str


class UnexercisedDifference(NamedTuple):
    """A difference between the graphs that the sample did not bring out."""

    # The label of its node, or the name of an input. Empty at an output.
    place: str
    statement: Statement
    # The values or sizes on which its region showed it, if it took a run to tell.
    shown_by: Statement | None = None
    # What an input may have to hold: a table's rows that differ, or a number past a type's limit.
    numbers: Sequence[int] = ()
    # The reference's float32 tensors whose values decide whether it shows.
    tensors: Sequence[str] = ()
    # It shows only at ties, halves or zeros.
    at_edges: bool = False


class UnrunBranch(NamedTuple):
    """A branch or a body that no sample ran, and in which the models differ."""

    choice: Choice
    graph: str
    # Both models laid flat and forced to run it, with their outputs. None if that cannot be done.
    forced: ModelSides | None
    # How many samples were looked at, if not all.
    samples: int | None


@dataclass(frozen=True)
class Findings:
    """The pairs and the causes, with what the look could not show."""

    # In the reference's order.
    pairs: Sequence[Pair] = ()
    # Worst first.
    causes: Sequence[Cause] = ()
    amplifiers: Sequence[Amplifier] = ()
    coverage: Coverage | None = None
    # Both by the candidate's name, with the outputs that are not tensors.
    by_candidate: Mapping[str, TensorPair] = field(default_factory=dict)
    created: Mapping[str, float | None] = field(default_factory=dict)
    # Each side's outputs when it ran node by node.
    expected: Mapping[str, Any] = field(default_factory=dict)
    got: Mapping[str, Any] = field(default_factory=dict)
    # Where the reference's first NaN or infinity comes from, if an output has one.
    nonfinite: str | None = None
    # The runtime's message, if there could be no look at all.
    error: str | None = None
    failures: Sequence[NodeFailure] = ()
    unexercised: Sequence[UnexercisedDifference] = ()
    # Some regions differ and could not be probed. They may well be harmless rewrites.
    has_unprobed: bool = False
    # The reference and the candidate laid flat, which is what the causes' nodes are of.
    flats: tuple[Flat, Flat] | None = None
    # The reference's If nodes of which the candidate has kept only the other branch.
    fixed_branches: Sequence[Choice] = ()
    # How another runtime was set up for the look, and what there is to say of that.
    setup: Setup | None = None
    remarks: Sequence[Statement] = ()

    def labels(self, nodes: Sequence[Node], in_candidate: bool) -> tuple[str, ...]:
        """What the user's model calls some nodes of a cause."""
        return self.flats[in_candidate].origins(labels(nodes)) if self.flats else labels(nodes)
