"""The sizes at which a graph starts to do something else, read from its shape arithmetic."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TypeAlias

from inspector.analysis.shapes.facts import NOTHING, Fact
from inspector.analysis.shapes.sizes import Expression, Size, TooComplex, atoms_in
from inspector.analysis.shapes.trace import ShapeTrace, TraceStep
from inspector.graph.graph import Function
from inspector.graph.tensor import Constant, Tensor
from inspector.runtime.inputs.roles import COMPARISONS, Role, table_rows

# The sizes that a tensor's elements count up to, as positions do. A constant has none.
Extents: TypeAlias = frozenset[Expression]

LARGEST_SIZE = 2**20
_MOST_EXTENTS = 8
_COUNTING_ROLES = ("positions", "lengths", "mask", "inverted mask", "additive mask")
# Fused operators, and the input that has a row for each position.
_POSITION_TABLES = {"GroupQueryAttention": 7, "EmbedLayerNormalization": 3, "RotaryEmbedding": -1}


class Landmarks:
    """What one graph compares its sizes with, and divides them by."""

    def __init__(self, trace: ShapeTrace, roles: Mapping[str, Role]) -> None:
        # Something changes where one of these changes its sign.
        self.thresholds: dict[Expression, None] = {}
        # The same, guessed from a number that meets a tensor of positions.
        self.bounds: dict[Expression, None] = {}
        # Numerators and divisors, such as a size and the stride of a window.
        self.divisions: dict[tuple[Size, int], None] = {}
        self.branches_on_data = False
        # Only for the tensors that do not depend on data.
        self._extents: dict[int, Extents] = {}
        self._seen: set[Expression] = set()
        for tensor, fact in zip(trace.graph.inputs, trace.inputs, strict=True):
            if roles[tensor.name].kind in _COUNTING_ROLES:
                self._extents[id(tensor)] = _expressions(fact.shape)
            elif fact.shape in ((), (1,)):
                self._extents[id(tensor)] = frozenset()
        for inner in trace.with_inner():
            for step in inner.steps:
                with suppress(TooComplex):
                    self._follow(step)
                    self._note_arithmetic(step)

    def _note_arithmetic(self, step: TraceStep) -> None:
        for fact in step.outputs:
            for size in _expressions(fact.shape) | _expressions(fact.values):
                self._note_atoms(size)
        if step.call.op in COMPARISONS or step.call.op == "Equal":
            first, second = (step.call.fact(index).values or () for index in (0, 1))
            count = max(len(first), len(second))
            for a, b in zip((first * count)[:count], (second * count)[:count], strict=False):
                if a is not None and b is not None:
                    self._note_threshold(_whole(a) - _whole(b))

    def _note_atoms(self, size: Expression) -> None:
        for atom in () if size in self._seen else atoms_in(size):
            if atom.kind in ("min", "max"):
                self._note_threshold(atom.operands[0] - atom.operands[1])
            elif atom.kind == "//" and isinstance(divisor := atom.operands[1], int):
                self.divisions[atom.operands[0], divisor] = None
        self._seen.add(size)

    def _note_threshold(self, gap: Size) -> None:
        if isinstance(gap, Expression):
            self.thresholds[gap] = None

    def _follow(self, step: TraceStep) -> None:
        """Inference knows no elements of a long tensor, so only their extents are passed on."""
        node, call = step.node, step.call
        read = [self._of(tensor, call.fact(slot)) for slot, tensor in enumerate(node.inputs)]
        extents = frozenset().union(*filter(None, read))
        self.branches_on_data |= call.op == "If" and None in read
        for body in step.bodies:
            if isinstance(body.trace.graph, Function):
                passed = zip(map(id, body.trace.graph.inputs), read, strict=False)
                self._extents.update((key, known) for key, known in passed if known is not None)
        if call.op in ("Shape", "Size", "CumSum"):
            extents, read = _expressions(call.fact(0).shape), []
        is_known = all(fact.values and None not in fact.values for fact in step.outputs)
        if None not in read and not step.bodies:
            kept = extents if len(extents) <= _MOST_EXTENTS else frozenset()
            self._extents.update((id(tensor), kept) for tensor in node.outputs)
        numbers = [*_limits(step)]
        if numbers:
            extents |= _expressions((call.fact(0).shape or ())[1:])
        if extents and not is_known:
            numbers += _numbers(step, read)
        for number in (n for n in numbers if 1 < n <= LARGEST_SIZE):
            gaps = (extent - number for extent in sorted(extents, key=str))
            self.bounds |= {gap: None for gap in gaps if isinstance(gap, Expression)}

    def _of(self, tensor: Tensor, fact: Fact) -> Extents | None:
        """The sizes that a tensor's values follow from. None for data."""
        if fact.values and None not in fact.values:
            return _expressions(fact.values)
        if isinstance(tensor, Constant) or not tensor.name:
            return frozenset()
        return self._extents.get(id(tensor))


def _limits(step: TraceStep) -> Iterator[int]:
    """The windows and tables inside a fused operator."""
    call = step.call
    yield from (n for name, n in call.attrs.items() if "window" in name and isinstance(n, int))
    if call.op in _POSITION_TABLES:
        slot = _POSITION_TABLES[call.op]
        table = call.fact(slot if call.domain or slot >= 0 else 1) or NOTHING
        yield from (rows for rows in (table.shape or ())[:1] if isinstance(rows, int))


def _numbers(step: TraceStep, read: list[Extents | None]) -> Iterator[int]:
    """The tables that counting operands look up, and the numbers that they are set against."""
    for slot, extents in enumerate(read):
        if extents and (rows := table_rows(step.node, slot)):
            yield rows
        values = step.call.fact(slot).values or ()
        is_number = len(values) == 1 and isinstance(values[0], int | float)
        if is_number and (None not in read or step.call.op == "Trilu"):
            yield abs(_whole(values[0]))  # type: ignore[arg-type]


def _whole(element: Size | float) -> Size:
    if isinstance(element, float):
        return int(element) if abs(element) < 2**62 else 0
    return element


def _expressions(items: tuple[object, ...] | None) -> Extents:
    return frozenset(item for item in items or () if isinstance(item, Expression))
