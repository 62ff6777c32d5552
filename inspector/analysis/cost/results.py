"""What `cost` returns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from inspector.analysis.modules import Module
from inspector.base.displayed import Report
from inspector.base.text import visible
from inspector.graph.node import Node


@dataclass(frozen=True, slots=True)
class Figures:
    """The cost of a node, an operator or a module.

    For a node, None is a figure that is not known. A group adds up what is known, and says in
    `uncounted` how many of its nodes fall short. `seconds` is None where nothing was timed.
    """

    nodes: int = 0
    uncounted: int = 0
    macs: int | None = 0
    elementwise: int | None = 0
    parameters: int = 0
    weight_bytes: int = 0
    activation_bytes: int | None = 0
    seconds: float | None = None


def total(parts: Iterable[Figures]) -> Figures:
    nodes = uncounted = macs = elementwise = parameters = weight_bytes = activation_bytes = 0
    seconds = None
    for part in parts:
        nodes += part.nodes
        uncounted += part.uncounted
        macs += part.macs or 0
        elementwise += part.elementwise or 0
        parameters += part.parameters
        weight_bytes += part.weight_bytes
        activation_bytes += part.activation_bytes or 0
        if part.seconds is not None:
            seconds = (seconds or 0.0) + part.seconds
    return Figures(
        nodes, uncounted, macs, elementwise, parameters, weight_bytes, activation_bytes, seconds
    )


@dataclass(frozen=True)
class Uncounted:
    """A node whose arithmetic or memory is missing from the totals."""

    id: str
    name: str
    op: str
    reason: str


@dataclass(frozen=True)
class Latency:
    """The median time of `runs` whole runs. Half of them took from `low` to `high`.

    `noisy` says that they varied too much, or waited for other programs, to be relied on.
    """

    seconds: float
    low: float
    high: float
    runs: int
    noisy: bool


@dataclass(frozen=True)
class Kernel:
    """What onnxruntime runs in the place of `nodes` (ids): its time in a run, with quartiles."""

    op: str
    nodes: tuple[str, ...]
    seconds: float
    low: float
    high: float
    # The id and the operator of each, or of each operator inside a call.
    _origins: tuple[tuple[str, str], ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class Profile:
    latency: Latency
    kernels: tuple[Kernel, ...]


@dataclass(frozen=True)
class LayerFigures:
    """A product or a look-up with a weight. None is a figure that was not measured.

    `clipped` is the share of its results that reach an end of their range, and `error` what it
    creates when it is fed the reference's values.
    """

    id: str
    name: str
    op: str
    # Of its weight.
    type: str
    # "tensor", "channel" or as in "block of 32". None for a weight of floats.
    granularity: str | None
    # What onnxruntime runs in its place, and whether that multiplies integers.
    kernel: str | None
    in_integers: bool | None
    clipped: float | None
    error: float | None


@dataclass(frozen=True, repr=False)
class Cost(Report):
    """The cost of one run, at the sizes in `dims`. Those also in `assumed` were not given.

    `by_op` is keyed by operator, `by_scope` by module path and `by_node` by node id.
    `seconds` adds up the `kernels`, and `latency` is that of runs with no profiler. A decoder's
    figures are those of its prompt, and `step` has those of one more token.
    """

    name: str
    macs: int
    elementwise: int
    parameters: int
    weight_bytes: int
    peak_activation_bytes: int
    seconds: float | None
    dims: Mapping[str, int]
    assumed: Mapping[str, int]
    uncounted: tuple[Uncounted, ...]
    by_op: Mapping[str, Figures]
    by_scope: Mapping[str, Figures]
    by_node: Mapping[str, Figures]
    notes: tuple[str, ...]
    _root: Module
    _nodes: Mapping[str, Node]
    _peak_node: Node | None
    latency: Latency | None = None
    kernels: tuple[Kernel, ...] = ()
    layers: tuple[LayerFigures, ...] | None = None
    step: "Cost | None" = None
    against: "Cost | None" = None

    def __repr__(self) -> str:
        return f"Cost ({visible(self.name)}): {self.macs:,} multiply-accumulates"
