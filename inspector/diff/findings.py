"""Findings: what a look inside both sides shows, on one sample."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from inspector.diff.links import Link
from inspector.diff.regions.region import Region
from inspector.diff.results import Amplifier, Coverage, Culprit, Pair
from inspector.graph.node import Node


class Suspect(NamedTuple):
    """A culprit, with the region that it names. Saved tensors have no region."""

    culprit: Culprit
    region: Region | None = None
    # It does more harm than its figures show.
    is_grave: bool = False
    # The reference's nodes that its cause lies in, and the names of such weights.
    at_fault: Sequence[Node] = ()
    weights: Sequence[str] = ()


@dataclass(frozen=True)
class Findings:
    """The pairs and the suspects, with what the look could not show."""

    # In the reference's order.
    pairs: Sequence[Pair] = ()
    # Worst first.
    suspects: Sequence[Suspect] = ()
    amplifiers: Sequence[Amplifier] = ()
    coverage: Coverage | None = None
    # What could not be looked at, and what a passing verdict would not show.
    warnings: Sequence[str] = ()
    alerts: Sequence[str] = ()
    # Both by the candidate's name, with the outputs that are not tensors.
    links: Mapping[str, Link] = field(default_factory=dict)
    created: Mapping[str, float | None] = field(default_factory=dict)
    # Where the reference's first NaN or infinity comes from, if an output has one.
    nonfinite: str | None = None
    # Each side's outputs when it ran node by node.
    expected: Mapping[str, Any] = field(default_factory=dict)
    got: Mapping[str, Any] = field(default_factory=dict)
