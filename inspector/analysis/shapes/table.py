"""The answer to "what shape has this tensor, and who says so?"."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import TypeAlias

from inspector.analysis.shapes.facts import Fact, contradicts, either
from inspector.analysis.shapes.symbols import named_input_type, shown_name
from inspector.analysis.shapes.trace import DECLARED, NOT_KNOWN, ON_TRUST, SYMBOLIC, ShapeTrace
from inspector.base.collector import paused_collector
from inspector.base.progress import SILENT, Progress
from inspector.graph.model import Model
from inspector.graph.names import tensor_address
from inspector.graph.tensor import Constant, Tensor
from inspector.graph.value_type import UNKNOWN, ValueType, declared_type

STORED = "stored"
RUN = "run"

Seen: TypeAlias = Mapping[str, tuple[str | None, Sequence[int] | None]]


@dataclass(frozen=True, eq=False)
class Shapes:
    """The type of each tensor of one model object, which must not change meanwhile."""

    dims: Mapping[str, int]
    _inferred: Mapping[int, tuple[ValueType, str]] = field(default_factory=dict)
    _seen: Seen = field(default_factory=dict)

    def of(self, tensor: Tensor) -> ValueType:
        return self._look_up(tensor)[0]

    def source(self, tensor: Tensor) -> str:
        """Where the shape came from, in a few words."""
        return self._look_up(tensor)[1]

    def observed(self, tensor: Tensor) -> tuple[int, ...] | None:
        """The shape in the last run. Other inputs may give another."""
        seen = self._seen.get(tensor_address(tensor)) if self._seen else None
        return None if seen is None or seen[1] is None else tuple(seen[1])

    def with_run(self, seen: Seen) -> "Shapes":
        """Add the element type and shape of tensors, by address, as a run gave them."""
        return replace(self, _seen={**self._seen, **seen})

    def _look_up(self, tensor: Tensor) -> tuple[ValueType, str]:
        known, source = self._inferred.get(id(tensor)) or self._declared(tensor)
        observed = self.observed(tensor)
        if observed is None or known.kind != "tensor":
            return known, source
        known = replace(known, dtype=self._seen[tensor_address(tensor)][0] or known.dtype)
        is_doubtful = source in (DECLARED, ON_TRUST) and tensor.producer is not None
        if known.shape is None or (is_doubtful and contradicts(known.shape, observed)):
            # One run tells the rank, but not which sizes would be the same in the next.
            return replace(known, shape=(None,) * len(observed)), RUN
        return known, source

    def _declared(self, tensor: Tensor) -> tuple[ValueType, str]:
        known = declared_type(tensor)
        if isinstance(tensor, Constant):
            return known, STORED
        if self.dims and known.shape:
            names = (known if tensor.producer else named_input_type(tensor)).shape or ()
            pairs = zip(names, known.shape, strict=True)
            shape = [self.dims.get(name, d) if isinstance(name, str) else d for name, d in pairs]
            known = replace(known, shape=tuple(shape))
        return known, NOT_KNOWN if known == UNKNOWN else DECLARED


# Only what the file says. It takes no time.
AS_DECLARED = Shapes({})


def infer_shapes(
    model: Model, dims: Mapping[str, int] | None = None, *, progress: Progress = SILENT
) -> Shapes:
    """`dims` gives symbols a size. Names in it that the model does not use are ignored."""
    # Many import this function, and few call it.
    from inspector.analysis.shapes.engine import trace_model

    main, _ = trace_model(model, dims or {}, progress)
    return shapes_from(dims or {}, main)


def shapes_from(dims: Mapping[str, int], main: ShapeTrace) -> Shapes:
    with paused_collector():
        return Shapes(dict(dims), _types(main))


def _types(main: ShapeTrace) -> dict[int, tuple[ValueType, str]]:
    facts: dict[int, tuple[Fact, str]] = {}

    def note(tensor: Tensor, fact: Fact, source: str) -> None:
        # A tensor in a function has the shape that all its calls agree on.
        earlier = facts.get(id(tensor))
        facts[id(tensor)] = (fact if earlier is None else either(earlier[0], fact)), source

    for trace in main.with_inner():
        if trace is not main:
            for tensor, fact in zip(trace.graph.inputs, trace.inputs, strict=True):
                note(tensor, fact, ON_TRUST if fact.on_trust else SYMBOLIC)
        for step in trace.steps:
            for found in zip(step.node.outputs, step.outputs, step.sources, strict=True):
                note(*found)
    shown = cache(lambda fact: fact.value_type(shown_name))
    return {key: (shown(fact), source) for key, (fact, source) in facts.items()}
