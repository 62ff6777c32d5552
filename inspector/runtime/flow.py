"""A main graph as steps in order, and which of its tensors depend on the inputs."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from inspector.analysis.dependence import value_reads
from inspector.analysis.operands import COMMUTATIVE
from inspector.base.walks import reachable
from inspector.graph.model import Model
from inspector.graph.node import Node, feeders_of, node_reads
from inspector.graph.tensor import Constant, Tensor
from inspector.graph.weights import constant_of

_BIASED = ("Conv", "ConvTranspose", "Gemm")
_KEEP_SIZE = {
    *("Add", "Sub", "Mul", "Div", "Neg", "Identity", "Cast", "Concat", "Split", "Slice"),
    *("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"),
}
_BLOCKED_DOMAIN = "com.microsoft.nchwc"


@dataclass(frozen=True, eq=False, slots=True)
class Step:
    """A node in its place, with its tensors by name."""

    index: int
    node: Node
    op: str
    # Each name once, with what its bodies read.
    reads: tuple[str, ...]
    # Those whose values matter to it and depend on the inputs' values. Empty for plumbing.
    live_reads: tuple[str, ...]
    outputs: tuple[str, ...]


class Flow:
    """The steps that the outputs need, and those that make the `kept` tensors.

    A tensor is *live* if it depends on the values of the inputs. Only those are paired.
    The others are constants, or shape arithmetic, which converters fold and rebuild freely.
    What a loop `starts` from is live whatever it is, so that its first pass is like the others.
    """

    def __init__(
        self, model: Model, kept: Iterable[Tensor] = (), starts: Mapping[str, str] | None = None
    ) -> None:
        self.model = model
        # With the operator of each one's loop.
        self.starts = starts or {}
        self.outputs = [tensor.name for tensor in model.graph.outputs]
        self.constants: dict[str, Constant] = {}
        self.steps: list[Step] = []
        self.maker: dict[str, Step] = {}
        self.readers: defaultdict[str, list[Step]] = defaultdict(list)
        # For each live tensor, the longest way to it from an input.
        self.level = {tensor.name: 0 for tensor in model.graph.inputs}
        # What depends on the inputs at all, if only on their shapes.
        self.varying = set(self.level)
        # What onnxruntime keeps in blocks of channels. Its shape belies the order of its elements.
        self.blocked: set[str] = set()
        self._futures: dict[tuple[str, int], int] = {}
        self.constants.update((c.name, c) for c in model.graph.initializers)
        for node in _needed_nodes(model, kept):
            self._add(node)
        self.varying_steps = [step for step in self.steps if step.outputs[0] in self.varying]

    @cached_property
    def exposed(self) -> set[str]:
        """The outputs, and what reaches them at its own size. A large negative is no mask there."""
        names = set(self.outputs)
        for step in reversed(self.steps):
            if step.op in _KEEP_SIZE and not names.isdisjoint(step.outputs):
                names.update(step.live_reads)
        return names

    def ancestors(
        self, names: Iterable[str], stop: Callable[[str], bool], *, live_only: bool = False
    ) -> tuple[list[Step], list[str]]:
        """The steps that make `names`, in order, and the tensors at which the search stopped."""
        steps: set[Step] = set()
        border: dict[str, None] = {}
        pending = [self.maker[name] for name in names if name in self.maker]
        while pending:
            step = pending.pop()
            if step in steps:
                continue
            steps.add(step)
            for name in step.live_reads if live_only else step.reads:
                if stop(name):
                    border[name] = None
                elif name in self.maker:
                    pending.append(self.maker[name])
        return sorted(steps, key=lambda step: step.index), list(border)

    def steps_of(self, nodes: Iterable[Node]) -> list[Step]:
        """The steps of some nodes. A Constant has none."""
        names = (next((t.name for t in node.outputs if t.name), "") for node in nodes)
        return [self.maker[name] for name in names if name in self.maker]

    def future(self, name: str, depth: int) -> int:
        """A hash of the operators that come after a tensor, and of where they take it in."""
        if (name, depth) not in self._futures:
            readers = [step for step in self.readers.get(name, ()) if name in step.live_reads]
            marks = [self.outputs.index(name)] if name in self.outputs else []
            for step in readers if depth else ():
                slot = 0 if step.op in COMMUTATIVE else step.reads.index(name)
                marks.append(hash((step.op, slot, self.future(step.outputs[0], depth - 1))))
            self._futures[name, depth] = hash(tuple(sorted(marks)))
        return self._futures[name, depth]

    def op_of(self, name: str) -> str:
        return self.maker[name].op if name in self.maker else ""

    def reading_ops(self, name: str) -> set[str]:
        return {step.op for step in self.readers.get(name, ()) if step.live_reads}

    def has_bias(self, name: str) -> bool:
        """Whether the step that makes a tensor adds a bias too, and no Add of one follows."""
        return self._has_own_bias(name) and not self._is_read_by_bias(name)

    def awaits_bias(self, name: str) -> bool:
        return self._is_read_by_bias(name) and not self._has_own_bias(name)

    def _has_own_bias(self, name: str) -> bool:
        return self.op_of(name) in _BIASED and len(self.maker[name].reads) > 2

    def _is_read_by_bias(self, name: str) -> bool:
        readers = [step for step in self.readers.get(name, ()) if step.live_reads]
        return [(step.op, len(step.live_reads)) for step in readers] == [("Add", 1)]

    def _add(self, node: Node) -> None:
        if node.op == "Constant" and (constant := constant_of(node.outputs[0])) is not None:
            self.constants[node.outputs[0].name] = constant
            return
        tensors = node_reads(node)
        self.constants.update((t.name, t) for t in tensors if isinstance(t, Constant))
        names = [tensor.name for tensor in tensors]
        live = tuple(tensor.name for tensor in value_reads(node) if tensor.name in self.level)
        outputs = tuple(tensor.name for tensor in node.outputs if tensor.name)
        # No Identity of the other model is a twin of a start.
        op = "start" if outputs and outputs[0] in self.starts else node.op
        step = Step(len(self.steps), node, op, tuple(dict.fromkeys(names)), live, outputs)
        self.steps.append(step)
        for name in step.reads:
            self.readers[name].append(step)
        for name in outputs:
            self.maker[name] = step
            if live or name in self.starts:
                self.level[name] = 1 + max((self.level[read] for read in live), default=0)
                self.varying.add(name)
        is_blocked = node.domain == _BLOCKED_DOMAIN or not self.blocked.isdisjoint(live)
        if is_blocked and node.op != "ReorderOutput":
            self.blocked.update(outputs)
        if not self.varying.isdisjoint(names):
            self.varying.update(outputs)


def _needed_nodes(model: Model, kept: Iterable[Tensor]) -> list[Node]:
    """A node that no output depends on cannot be to blame."""
    makers = (tensor.producer for tensor in (*model.graph.outputs, *kept))
    needed = set(map(id, reachable(filter(None, makers), feeders_of)))
    return [node for node in model.graph.sorted_nodes() if id(node) in needed]
