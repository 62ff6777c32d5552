"""The record of an inference: what it found at each node, in each scope that it entered."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from inspector.analysis.shapes.facts import Call, Dim, Fact
from inspector.base.walks import reachable
from inspector.graph.graph import Graph
from inspector.graph.node import Node

# Where a shape came from.
DECLARED = "declared"
ONNX = "onnx inference"
SYMBOLIC = "symbolic inference"
ON_TRUST = "inferred from a declaration"
NOT_KNOWN = "unknown"


class Body(NamedTuple):
    """A body or a called function, and how often its node runs it. None is not known."""

    trace: "ShapeTrace"
    repeats: Dim


class TraceStep(NamedTuple):
    node: Node
    call: Call
    outputs: Sequence[Fact]
    sources: Sequence[str]
    bodies: Sequence[Body]
    failure: str | None


@dataclass(eq=False)
class ShapeTrace:
    """One pass through a graph. Calls of a function with equal arguments share one."""

    graph: Graph
    inputs: Sequence[Fact]
    steps: list[TraceStep] = field(default_factory=list)
    outputs: Sequence[Fact] = ()

    def with_inner(self) -> Iterator["ShapeTrace"]:
        """This one and each that runs inside it, once."""
        return reachable([self], lambda trace: [b.trace for s in trace.steps for b in s.bodies])
